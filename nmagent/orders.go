package nmagent

import (
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// announce queues a container's status for the resource manager. It needs agent.mu.
func (a *agent) announce(c *container) {
	a.news[c.ID] = c
	poke(a.hasNews)
}

func (a *agent) report(c *container) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.announce(c)
}

func (a *agent) gatherNews() (news []nodeapi.Report) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for _, c := range a.news {
		if news = append(news, c.Report); len(news) == maxNews {
			break
		}
	}
	return news
}

// delivered notes what the resource manager now knows. It needs agent.mu.
func (a *agent) delivered(reports []nodeapi.Report) {
	for _, r := range reports {
		c := a.containers[r.ID]
		if c == nil || c.State == api.Done && r.State != api.Done {
			continue
		}
		if delete(a.news, r.ID); c.app == nil || c.app.ended() {
			a.forget(c)
		}
	}
	if len(a.news) > 0 {
		poke(a.hasNews)
	}
}

// forget needs agent.mu.
func (a *agent) forget(c *container) {
	if c != nil && c.State == api.Done && !c.Forgotten {
		c.Forgotten = true
		a.save(c)
	}
}

// obey carries out the commands past done, and returns the number of the last.
func (a *agent) obey(commands []nodeapi.Command, done int64) int64 {
	durable := false
	for _, command := range commands {
		if command.Number <= done {
			continue
		}
		switch done = command.Number; {
		case command.Start != nil:
			a.startMaster(command.Start)
		case command.Stop != nil:
			a.stopByID(command.Stop.Container, ending{command.Stop.ExitCode, command.Stop.Diagnostics})
		case command.EndApp != nil:
			a.endApp(command.EndApp.App)
		default:
			a.mu.Lock()
			for _, id := range command.Forget {
				a.forget(a.containers[id])
			}
			if command.Keys != nil {
				a.terms.Keys = command.Keys
			}
			a.mu.Unlock()
			continue
		}
		durable = true
	}
	if durable { // a command that is said to be done is not sent again
		a.warn(a.store.Sync())
	}
	return done
}

func (a *agent) startMaster(start *nodeapi.StartMaster) {
	c, err := a.admit(start.Container, start.StartRequest, start.AppToken, start.MasterToken)
	switch {
	case err == nil:
		a.audit("start", "resourcemanager", nil, "container", c.ID, "user", c.User)
	case api.Refused(err, api.AlreadyStarted):
	case api.Refused(err, api.BadRequest):
		a.stopByID(start.Container, ending{api.ExitInvalid, "The master cannot be started: " + err.Error()})
	default:
		a.stopByID(start.Container, ending{api.ExitAborted, "The master cannot be started: " + err.Error()})
	}
}

// poke wakes whoever waits on a channel with room for one.
func poke(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}
