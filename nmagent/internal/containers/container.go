package containers

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"slices"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/nmagent/internal/health"
	"github.com/yarnfs/yarnfs/nmagent/internal/logs"
	"github.com/yarnfs/yarnfs/nmagent/internal/sandbox"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Container is one container on record.
type Container struct {
	table *Table
	app   *application // nil for one that is Barred
	// rec is guarded by Table.mu, but for its ID and User, which never change.
	rec Record
	// ctx ends with a stop, with the container or with the agent.
	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{}

	// leasing orders the calls to the mount about its lease, and is taken before Table.mu.
	leasing sync.Mutex
	// cutOff, which leasing guards, says that a call was abandoned, so the mount may still take the lease.
	cutOff bool
}

// addContainer needs mu.
func (t *Table) addContainer(r Record) *Container {
	c := &Container{table: t, rec: r, done: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancel(t.life)
	t.containers[r.ID] = c
	if id, _ := r.ID.Owner(); r.Phase != Barred && t.apps[id] != nil {
		c.app = t.apps[id]
		c.app.containers[r.ID] = c
	}
	if r.Stop != nil || !r.Live() {
		c.cancel()
	}
	if !r.Live() {
		close(c.done)
	}
	return c
}

// Record returns a copy of the container's record.
func (c *Container) Record() Record {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	return c.rec
}

// save needs Table.mu.
func (c *Container) save() {
	c.table.opts.Store.Put(containerBucket, string(c.rec.ID), &c.rec)
	c.table.opts.Store.Flush()
}

func (c *Container) update(change func(*Record)) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	change(&c.rec)
	c.save()
}

func (c *Container) warn(message string, err error) {
	c.table.warn(message, err, "container", c.rec.ID)
}

// AwaitStored returns once the record is on disk. If it cannot be stored, the launch fails too, unless the
// disk recovers first, so it then waits for the container's end.
func (c *Container) AwaitStored(ctx context.Context) {
	if diskhealth.Insist(ctx, c.table.syncOrFail) != nil {
		_ = background.Wait(ctx, c.done) // a caller who has gone needs no answer
	}
}

// Stop begins to end the container. The first reason that is given stands.
func (c *Container) Stop(why Ending) {
	c.table.mu.Lock()
	defer c.table.mu.Unlock()
	c.stop(why)
}

// stop needs Table.mu.
func (c *Container) stop(why Ending) {
	if c.rec.Live() && c.rec.Stop == nil {
		c.rec.State, c.rec.Stop = api.Killing, &why
		c.save()
		c.cancel()
	}
}

// follow starts the container's goroutine. That calls run if the container is live, records the end that run
// returns, and cleans up. It needs Table.mu.
func (c *Container) follow(run func() Ending) {
	live := c.rec.Live()
	if live {
		c.app.running.Add(1)
	}
	c.app.cleaning.Add(1)
	c.table.opts.Work.Go(func() {
		if live {
			end := run()
			if c.table.life.Err() == nil {
				c.finish(end)
			}
			c.app.running.Done()
		}
		c.clean()
	})
}

func (c *Container) launchAndAwait() Ending {
	p, err := c.launch()
	if err != nil {
		return c.failedLaunch(err)
	}
	c.update((*Record).markLaunched)
	return c.await(p)
}

// launch takes the container from its record to its first instruction.
func (c *Container) launch() (executor.Process, error) {
	opts, began := &c.table.opts, time.Now()
	_ = opts.Health.RetryWhileHung(c.ctx, c.leaveHungDirs) // otherwise the launch fails below, and says why
	if err := diskhealth.Insist(c.ctx, c.table.syncOrFail); err != nil {
		return nil, err
	}
	c.report()
	r := c.Record()
	localDirs, problem := opts.Health.LocalDirs()
	if problem != "" || r.LocalDir == "" || r.LogDir == "" {
		return nil, fmt.Errorf("%w: %s", health.ErrDisks, problem)
	}
	user, err := opts.Sandbox.AccountFor(r.User)
	if err != nil {
		return nil, fmt.Errorf("the container cannot be run for %s: %w", r.User, err)
	}
	c.update(func(r *Record) { r.RunAs = &unixUser{user.UID, user.GID, user.Groups} })
	box := sandbox.Container{WorkDir: r.workDir(), RunAs: user, Size: r.Size, Launch: r.Launch, LocalDirs: localDirs, MasterToken: r.MasterToken}
	writer := logs.Container{ID: r.ID, RequestID: r.RequestID, Master: r.Master, User: r.User, UID: user.UID, GID: user.GID}
	err = opts.Health.RetryWhileHung(c.ctx, func() (err error) {
		box.LogDir, err = opts.Logs.Create(r.LogDir, writer)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", health.ErrDisks, err)
	}
	// This comes after the log folder, with which the reason for a refusal is kept.
	if box.Docker, err = c.chooseRuntime(); err != nil {
		return nil, err
	}
	if len(r.Launch.Resources) > 0 {
		if box.Leased, err = c.lease(c.ctx, r.Launch.Resources); err != nil {
			return nil, fmt.Errorf("localization failed: %w", err)
		}
	}
	box.AppToken = c.app.record().Token
	spec, err := c.buildSandbox(&box)
	if err != nil {
		return nil, err
	}
	defer closeStreams(spec)
	// A start cannot be given up, since the command would run when the disk is back. So look first.
	if err := cmp.Or(diskhealth.Insist(c.ctx, opts.Health.StateAnswers), c.ctx.Err()); err != nil {
		return nil, err
	}
	p, err := opts.Executor.Start(spec)
	if err != nil {
		return nil, health.MarkDiskFailure(fmt.Errorf("start the container: %w", err))
	}
	opts.OnLaunch(time.Since(began))
	opts.Log.Info("container started", "container", r.ID, "user", r.User, "uid", user.UID, "took", time.Since(began))
	return p, nil
}

// chooseRuntime returns nil for a plain process.
func (c *Container) chooseRuntime() (*executor.Docker, error) {
	docker, err := c.table.opts.Sandbox.Policy.Choose(c.rec.ID, c.Record().Launch)
	if docker != nil && os.Geteuid() != 0 {
		// The engine cannot enter an ordinary user's mount. A complete resource is served from the disk.
		c.update(func(r *Record) { r.Launch.Fill = resource.FillEager })
	}
	return docker, err
}

func (c *Container) buildSandbox(box *sandbox.Container) (spec executor.Spec, err error) {
	opts := &c.table.opts
	err = opts.Health.RetryWhileHung(c.ctx, func() (err error) {
		spec, err = opts.Sandbox.Build(box)
		if err != nil {
			closeStreams(spec)
		}
		return err
	})
	return spec, err
}

func closeStreams(spec executor.Spec) {
	_ = spec.Stdout.Close() // either may be nil
	_ = spec.Stderr.Close()
}

// leaveHungDirs moves a container that was given its dirs before one of them was known to hang, or got none.
func (c *Container) leaveHungDirs() error {
	disks := c.table.opts.Health
	for r := c.Record(); r.LocalDir == "" || disks.Answers(r.LocalDir, r.LogDir) != nil; r = c.Record() {
		localDir, logDir := disks.NextDirs()
		if localDir == "" {
			break
		}
		c.update(func(r *Record) { r.LocalDir, r.LogDir = localDir, logDir })
	}
	return disks.Stalled()
}

// failedLaunch chooses the exit code. ExitDisksFailed and ExitAborted do not count against the application.
func (c *Container) failedLaunch(err error) Ending {
	switch stop := c.Record().Stop; {
	case stop != nil:
		return *stop
	case errors.Is(err, health.ErrDisks), mountRefused(err, http.StatusInsufficientStorage):
		c.table.opts.Health.RecheckDisks()
		return Ending{api.ExitDisksFailed, err.Error()}
	case mountIsDown(err):
		// The node must be unhealthy before the end is reported, or the next container would come here too.
		c.table.opts.Leases.CheckHealth(c.table.life)
		return Ending{api.ExitAborted, err.Error()}
	}
	return Ending{api.ExitInvalid, err.Error()}
}

// await passes on a stop, and returns when the command has ended or the agent stops.
func (c *Container) await(p executor.Process) Ending {
	opts := &c.table.opts
	if background.Wait(c.ctx, p.Done()) != nil {
		if c.Record().Stop != nil {
			_ = c.table.syncOrFail() // the reason should outlast a crash, but a failed disk must not prevent a stop
			p.Stop()
		}
		if background.Wait(c.table.life, p.Done()) != nil {
			return Ending{}
		}
	}
	result := p.Result()
	if stop := c.Record().Stop; stop != nil && result.Stopped {
		return *stop
	}
	lines := []string{result.Diagnostics}
	if result.Code > 0 && result.Code != api.ExitLost {
		lines = append(lines, nonZeroExit(result.Code))
	}
	if result.Code != 0 {
		if tail := opts.Logs.Tail(c.rec.ID, "stderr", opts.stderrTail); tail != "" {
			lines = append(lines, nodeapi.StderrHeading(opts.stderrTail), tail)
		}
	}
	return Ending{result.Code, joinLines(lines)}
}

// finish releases the lease, and records and reports the end.
func (c *Container) finish(end Ending) {
	opts := &c.table.opts
	c.cancel()
	failedReads := c.release()
	opts.Logs.Ended(c.rec.ID, summary(end.Code, slices.Concat(failedReads, []string{end.Diagnostics})...))
	// After a crash, the executor still knows that a launched container has ended. Any other would be launched again.
	launched := c.Record().Phase == Launched
	if !launched && c.forbidLaunch(end) != nil {
		return
	}
	c.update(func(r *Record) { r.markEnded(end, failedReads) })
	if !launched {
		_ = c.table.Sync() // this only spares the next agent a try
	}
	c.report()
	close(c.done)
	opts.OnEnd(end.Code)
	opts.Log.Info("container ended", "container", c.rec.ID, "exit_code", end.Code)
}

// forbidLaunch stores the end as a stop, which the next agent obeys. The record stays live meanwhile, so
// that nobody hears of the end too soon. It fails only if the agent stops first.
func (c *Container) forbidLaunch(end Ending) error {
	c.update(func(r *Record) { r.Stop = cmp.Or(r.Stop, &end) })
	return diskhealth.Insist(c.table.life, c.table.Sync)
}
