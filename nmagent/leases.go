package nmagent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// mountTimeout bounds the calls that fetch nothing, so that a hung mount does not hold back an exit code.
const mountTimeout = 30 * time.Second

// ask sends one request about a container's lease, which has the container's id. It needs c.leasing.
func (a *agent) ask(ctx context.Context, c *container, req control.LeaseRequest) (control.Lease, error) {
	r := a.recordOf(c)
	req.User, req.App, req.Fill, req.Tokens = r.User, string(c.app.ID), r.Launch.Fill, r.Launch.Tokens
	req.Reader = strconv.Itoa(int(r.RunAs.UID))
	req.LogDirs = []string{filepath.Join(r.LogDir, req.App, string(c.ID))}
	lease, err := a.mount.Lease(ctx, string(c.ID), req)
	if errors.Is(err, control.ErrUnreachable) && a.mount.revive(ctx) == nil {
		lease, err = a.mount.Lease(ctx, string(c.ID), req)
	}
	c.cutOff = c.cutOff || err != nil && ctx.Err() != nil
	return lease, err
}

// lease adds resources to a container's lease. ctx must end with c.ctx.
func (a *agent) lease(ctx context.Context, c *container, resources []api.LocalResource) ([]resource.Localized, error) {
	c.leasing.Lock()
	defer c.leasing.Unlock()
	if err := c.ctx.Err(); err != nil { // its lease may have been released
		return nil, err
	}
	if !a.recordOf(c).Leased {
		a.update(c, func() { c.Leased = true })
		if err := a.store.Sync(); err != nil {
			return nil, err
		}
	}
	lease, err := a.ask(ctx, c, control.LeaseRequest{Resources: nodeapi.Bare(resources)})
	if err != nil {
		return nil, err
	}
	for _, w := range lease.Warnings {
		a.log.Warn("localization", "container", c.ID, "warning", w)
	}
	var ids []uint64
	for _, r := range lease.Resources {
		ids = append(ids, r.ID)
	}
	a.update(c, func() { c.Held = union(c.Held, ids) })
	poke(a.cacheUsed)
	a.share(c, resources, lease.Resources)
	return lease.Resources, nil
}

func mountRefused(err error, status int) bool {
	var refusal *control.Error
	return errors.As(err, &refusal) && refusal.Status == status
}

func mountIsDown(err error) bool {
	return errors.Is(err, control.ErrUnreachable) || mountRefused(err, http.StatusServiceUnavailable)
}

func union(a, b []uint64) []uint64 {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}

// localize links more resources into a running container. As under YARN, a failure does not end it.
func (a *agent) localize(ctx context.Context, c *container, resources []api.LocalResource) error {
	if err := nodeapi.CheckResources(resources); err != nil {
		return api.Errorf(api.BadRequest, "%v", err)
	}
	r := a.recordOf(c)
	notRunning := func() error {
		return api.Errorf(api.Conflict, "%s is %s; only one that is RUNNING takes more resources", c.ID, a.recordOf(c).State)
	}
	if r.State != api.Running || r.RunAs == nil {
		return notRunning()
	}
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(c.ctx, cancel)()
	leased, err := a.lease(ctx, c, resources)
	if err == nil {
		err = inWorkDir(c, r.RunAs, func(dir *os.Root) error { return workdir.Add(dir, leased) })
	}
	switch {
	case err == nil:
		return nil
	case c.ctx.Err() != nil:
		return notRunning()
	case mountIsDown(err):
		return api.Errorf(api.Unavailable, "%v", err)
	}
	err = fmt.Errorf("localization of more resources failed: %w", err)
	a.update(c, func() { c.Diagnostics = clip(joinLines([]string{c.Diagnostics, err.Error()})) })
	return api.Errorf(api.BadRequest, "%v", err)
}

// inWorkDir runs work with no more rights than the job has, and no way out of the application's folder.
func inWorkDir(c *container, user *unixUser, work func(dir *os.Root) error) error {
	return user.account().Do(func() error {
		app, err := os.OpenRoot(c.app.dirIn(c.LocalDir))
		if err != nil {
			return err
		}
		defer app.Close()
		dir, err := workdir.Enter(app, string(c.ID))
		if err != nil {
			return err
		}
		defer dir.Close()
		return work(dir)
	})
}

// release ends the lease of a container whose processes are gone, and describes its failed reads.
func (a *agent) release(c *container) (failures []string) {
	c.leasing.Lock()
	defer c.leasing.Unlock()
	if !a.recordOf(c).Leased {
		return nil
	}
	ctx, cancel := context.WithTimeout(a.life, mountTimeout)
	defer cancel()
	held, err := a.mount.Release(ctx, string(c.ID))
	// Otherwise tendLeases releases it again.
	if a.warn(err, "container", c.ID); err == nil && !c.cutOff {
		a.update(c, func() { c.Leased = false })
	}
	c.cutOff = false
	if len(held.Resources) > 0 {
		poke(a.cacheUsed)
	}
	return held.Failures
}

// tendLeases renews the leases of running containers, and ends those that could not be released.
func (a *agent) tendLeases() {
	var live, left []*container
	a.mu.Lock()
	for _, c := range a.containers {
		if c.State == api.Done && c.Leased {
			left = append(left, c)
		} else if len(c.Held) > 0 {
			live = append(live, c)
		}
	}
	a.mu.Unlock()
	for _, c := range live {
		a.renew(c)
	}
	for _, c := range left {
		a.release(c)
	}
}

func (a *agent) renew(c *container) {
	if !c.leasing.TryLock() { // a call that is under way renews it too
		return
	}
	defer c.leasing.Unlock()
	if c.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, mountTimeout)
	defer cancel()
	for ids := range slices.Chunk(a.recordOf(c).Held, resource.MaxPerLease) {
		if _, err := a.ask(ctx, c, control.LeaseRequest{Renew: ids}); c.ctx.Err() == nil {
			a.warn(err, "container", c.ID)
		}
	}
}
