package job

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"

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
	// Notify is given what the user should hear of, beside the command's own output.
	Notify func(message string)
	// Succeeded, if set, is called under the lease after a command that exits with 0.
	Succeeded func(*Session, *Held) error
}

// Run runs the job in a fresh working directory, which becomes this process's too. It returns the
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

	dir, err := makeWorkDir()
	if err != nil {
		return ExitFailed, err
	}
	defer func() { j.warn(workdir.Remove(dir)) }()
	session, err := Connect(ctx, j.Target)
	if err != nil {
		return ExitFailed, err
	}
	defer func() { j.warn(session.Close()) }()
	j.Lease.WorkDir = dir
	held, err := session.Hold(ctx, j.Conf, j.Lease)
	if errors.Is(err, control.ErrUnreachable) {
		return ExitFailed, fmt.Errorf("%w; start `yarnfs mount`, or give --local-dirs for a mount of the job's own", err)
	} else if err != nil {
		return ExitFailed, err
	}
	defer j.release(held)
	for _, w := range held.Warnings {
		j.Notify("warning: " + w)
	}
	if len(held.Layers) == 0 { // or the links lead nowhere yet
		if err := enter(dir, held.Lease); err != nil {
			return ExitFailed, err
		}
	}
	if stopWatching() != 0 {
		return ExitFailed, context.Canceled
	}
	p := &process{signals: signals, notify: j.Notify}
	if session.private != nil {
		p.unrelated = session.private.Keeper
	}
	if status, err = p.run(dir, held.Lease, j.Command); status != 0 || err != nil || j.Succeeded == nil {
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

// makeWorkDir returns the path as /proc will show it, since the mount may look for the job there.
func makeWorkDir() (string, error) {
	dir, err := filepath.Abs(os.TempDir())
	if err == nil {
		dir, err = filepath.EvalSymlinks(dir)
	}
	if err == nil {
		dir, err = os.MkdirTemp(dir, workdir.RunPrefix)
	}
	if err != nil {
		return "", fmt.Errorf("make a working directory under $TMPDIR: %w", err)
	}
	return dir, nil
}

// enter makes the links, and sets the directory and environment that the command inherits.
func enter(dir string, lease control.Lease) error {
	classPath, err := workdir.Link(dir, lease.Resources)
	if err != nil {
		return err
	}
	if len(classPath) > 0 {
		if inherited := os.Getenv("CLASSPATH"); inherited != "" {
			classPath = append(classPath, inherited)
		}
		err = os.Setenv("CLASSPATH", strings.Join(classPath, ":"))
	}
	return errors.Join(err, os.Chdir(dir), os.Setenv("PWD", dir), os.Setenv(control.LeaseEnv, lease.ID))
}
