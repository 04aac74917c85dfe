package uplink

import (
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/nmagent/internal/containers"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// obey carries out the commands past done, and returns the number of the last. After an error they are
// not to be reported as done. They then come again, which does no harm.
func (l *Link) obey(commands []nodeapi.Command, done int64) (int64, error) {
	mustStore := false
	for _, command := range commands {
		if command.Number <= done {
			continue
		}
		done = command.Number
		switch {
		case command.Start != nil:
			l.startMaster(command.Start)
		case command.Stop != nil:
			l.Containers.Stop(command.Stop.Container, containers.Ending{Code: command.Stop.ExitCode, Diagnostics: command.Stop.Diagnostics})
		case command.EndApp != nil:
			l.Containers.EndApp(command.EndApp.App)
		default: // if a crash loses these, the next registration makes up for it
			l.Containers.Forget(command.Forget)
			if command.Keys != nil {
				l.Containers.SetKeys(command.Keys)
			}
			continue
		}
		mustStore = true
	}
	if mustStore { // the resource manager does not repeat a command that is reported as done
		return done, l.Containers.Sync()
	}
	return done, nil
}

// startMaster reports a master that cannot be started as ended, since a command has no other answer.
func (l *Link) startMaster(start *nodeapi.StartMaster) {
	c, err := l.Containers.Admit(start.Container, start.StartRequest, start.AppToken, start.MasterToken)
	code := api.ExitAborted
	switch {
	case err == nil:
		l.Audit("start", "resourcemanager", nil, "container", start.Container, "user", c.Record().User)
		return
	case api.Refused(err, api.AlreadyStarted):
		return
	case api.Refused(err, api.BadRequest):
		code = api.ExitInvalid
	}
	l.Containers.Stop(start.Container, containers.Ending{Code: code, Diagnostics: "The master cannot be started: " + err.Error()})
}
