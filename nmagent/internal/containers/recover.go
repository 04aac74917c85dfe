package containers

import (
	"context"
	"errors"
	"sync"

	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/nmagent/internal/mountlink"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Recover goes on from where the last agent was, and counts the containers that had not ended. When it
// returns, those whose commands run are RUNNING, even if the store had not caught up with that.
func (t *Table) Recover() (live int, err error) {
	if err := t.endStrays(); err != nil {
		return 0, err
	}
	running := map[api.ContainerID]bool{}
	records := t.Records()
	for _, r := range records {
		if r.Live() {
			running[r.ID] = true
		}
	}
	t.opts.Logs.Recover(running)
	for _, r := range records {
		if r.Phase == Ended { // the last agent may have died before the logs had it
			t.opts.Logs.Ended(r.ID, summary(r.ExitCode, r.Diagnostics))
		}
	}
	logOwners := t.opts.Logs.Unfinished()

	defer t.finding.Wait()
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, c := range t.containers {
		if c.app != nil && !c.rec.Cleaned {
			if running[id] {
				t.finding.Add(1)
			}
			c.follow(c.resume)
		}
	}
	for id, user := range logOwners {
		if t.apps[id] == nil { // the store was lost; once it is listed, the resource manager will end it
			t.addApp(AppRecord{ID: id, User: user}).save()
		}
	}
	for _, app := range t.apps {
		if app.rec.Ended() && !app.rec.Cleaned {
			t.opts.Work.Go(app.clean)
		}
	}
	return len(running), nil
}

// resume takes over a live container from the last agent, and returns its end.
func (c *Container) resume() Ending {
	p, err := c.find()
	switch {
	case err == nil:
		return c.await(p)
	case errors.Is(err, executor.ErrNotStarted):
		return c.launchAndAwait()
	}
	return Ending{api.ExitLost, "The container could not be found after the node agent's restart: " + err.Error()}
}

// find asks the executor for the command, and brings the record up to date if that has started.
func (c *Container) find() (executor.Process, error) {
	defer c.table.finding.Done()
	p, err := c.table.opts.Executor.Recover(string(c.rec.ID))
	if errors.Is(err, executor.ErrNotStarted) && c.Record().Phase == Launched {
		return nil, errors.New("the record of its processes is gone")
	} else if err != nil {
		return nil, err
	}
	c.catchUp()
	c.update((*Record).markLaunched)
	return p, nil
}

// catchUp finds the user and the leased resources again, since the last agent may have died before it
// stored them.
func (c *Container) catchUp() {
	opts, r := &c.table.opts, c.Record()
	if r.RunAs == nil {
		user, err := opts.Sandbox.AccountFor(r.User)
		if err != nil {
			c.warn("cannot find the Unix user of a recovered container", err)
			return
		}
		c.update(func(r *Record) { r.RunAs = &unixUser{user.UID, user.GID, user.Groups} })
	}
	if r.Leased {
		ctx, cancel := context.WithTimeout(c.table.life, mountlink.Timeout)
		defer cancel()
		held, err := opts.Leases.Holding(ctx, string(r.ID))
		c.warn("cannot ask the mount for a recovered container's lease", err)
		c.update(func(r *Record) { r.Held = union(r.Held, held.Resources) })
	}
}

// endStrays ends the commands that the store does not know, as after its loss. The resource manager will
// take them for lost and run their work again, which must not overlap with them.
func (t *Table) endStrays() error {
	ids, err := t.opts.Executor.Recorded()
	var strays sync.WaitGroup
	for _, id := range ids {
		if t.Find(api.ContainerID(id)) == nil {
			t.opts.Log.Warn("ending a container that the node's store does not know", "container", id)
			strays.Go(func() { t.warn("cannot clean up after an unknown container", t.endStray(id), "container", id) })
		}
	}
	strays.Wait()
	return err
}

// endStray leaves the executor's record after a failure, so that the next agent tries again.
func (t *Table) endStray(id string) error {
	if p, err := t.opts.Executor.Recover(id); err == nil {
		p.Stop()
		<-p.Done()
	} else if !errors.Is(err, executor.ErrNotStarted) {
		return err
	}
	ctx, cancel := context.WithTimeout(t.life, mountlink.Timeout)
	defer cancel()
	if _, err := t.opts.Leases.Release(ctx, id); err != nil {
		return err
	}
	return t.opts.Executor.Forget(id)
}
