package job

import (
	"context"
	"errors"
	"fmt"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/mount/control"
)

// Exit statuses of our own, as env and timeout use them.
const (
	ExitFailed        = 125
	exitCannotExecute = 126
	exitNotFound      = 127
	exitSignalBase    = 128
)

// Job is a command, with the resources that it needs.
type Job struct {
	Target  Target
	Conf    *hadoopconf.Config
	Lease   control.LeaseRequest
	Command []string
	// WorkDir, if set, is a directory of the user's, which takes the place of a fresh one.
	WorkDir string
	// Notify is given what the user should hear of, beside the command's own output.
	Notify func(message string)
	// Succeeded, if set, is called under the lease after a command that exits with 0.
	Succeeded func(*Session, *Held) error
}

// Run runs the job in its working directory, which becomes this process's too. It returns the
// status to exit with, and an error if the command did not start.
func (j *Job) Run() (status int, err error) {
	if err := workdir.Check(j.Lease.Resources); err != nil {
		return ExitFailed, err
	}
	signals := catchSignals()
	ctx, stopWatching := signals.cancelOnEnd()
	defer func() {
		if sig := stopWatching(); sig != 0 {
			status, err = exitSignalBase+int(sig), nil
		}
	}()

	at, err := j.makePlace()
	if err != nil {
		return ExitFailed, err
	}
	defer func() { j.warn(at.remove()) }()
	session, err := Connect(ctx, j.Target)
	if err != nil {
		return ExitFailed, err
	}
	defer func() { j.warn(session.Close()) }()
	at.describe(&j.Lease)
	held, err := session.Hold(ctx, j.Conf, j.Lease)
	if errors.Is(err, control.ErrUnreachable) && session.private == nil {
		return ExitFailed, fmt.Errorf("%w; start `yarnfs mount`, or give --local-dirs for a mount of the job's own", err)
	} else if err != nil {
		return ExitFailed, err
	}
	defer j.release(held)
	if err := checkTargets(ctx, j.Conf, held.Resources); err != nil {
		return ExitFailed, err
	}
	for _, w := range held.Warnings {
		j.Notify("warning: " + w)
	}
	at.Lease, at.Holder = held.Lease, session.socket+" "+j.Lease.App
	if at.sharesLinks() {
		leave, err := at.Kept.Join(ctx, control.LeaseEnv+"="+held.ID)
		if err != nil {
			return ExitFailed, fmt.Errorf("--workdir: %w", err)
		}
		defer func() { j.warn(leave()) }()
	}
	p := &process{signals: signals, notify: j.Notify}
	if len(held.Layers) > 0 { // the links lead nowhere until those are mounted
		p.needsNamespace = errWritable
	} else if err := at.enter(); errors.Is(err, workdir.ErrRelayTaken) {
		p.needsNamespace = err
	} else if err != nil {
		return ExitFailed, err
	}
	if stopWatching() != 0 {
		return ExitFailed, context.Canceled
	}
	if session.private != nil {
		p.unrelated = session.private.Keeper
	}
	if status, err = p.run(at, j.Command); status != 0 || err != nil || j.Succeeded == nil {
		return status, err
	}
	if err := j.Succeeded(session, held); err != nil {
		return ExitFailed, err
	}
	return 0, nil
}

func (j *Job) warn(err error) {
	if err != nil {
		j.Notify("warning: " + err.Error())
	}
}

func (j *Job) release(held *Held) {
	failures, err := held.Release()
	for _, f := range failures {
		j.Notify(f)
	}
	j.warn(err)
}
