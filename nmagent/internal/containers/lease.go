package containers

import (
	"context"
	"errors"
	"net/http"
	"path/filepath"
	"slices"
	"strconv"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/nmagent/internal/mountlink"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Leases is what containers need of the mount. A container's lease has the container's id.
type Leases interface {
	Lease(ctx context.Context, id string, req control.LeaseRequest) (control.Lease, error)
	Holding(ctx context.Context, id string) (resource.Holding, error)
	Release(ctx context.Context, id string) (resource.Holding, error)
	EndApplication(ctx context.Context, app string) error
	// CheckHealth makes the node unhealthy if the mount takes no leases.
	CheckHealth(ctx context.Context)
}

// ask sends one request about the container's lease. It needs leasing.
func (c *Container) ask(ctx context.Context, req control.LeaseRequest) (control.Lease, error) {
	r := c.Record()
	req.User, req.App = r.User, string(c.app.rec.ID)
	req.Fill, req.Tokens = r.Launch.Fill, r.Launch.Tokens
	req.Reader = strconv.Itoa(int(r.RunAs.UID))
	req.LogDirs = []string{filepath.Join(r.LogDir, req.App, string(r.ID))}
	lease, err := c.table.opts.Leases.Lease(ctx, string(r.ID), req)
	c.cutOff = c.cutOff || err != nil && ctx.Err() != nil
	return lease, err
}

// lease adds resources to the container's lease. ctx must end with c.ctx.
func (c *Container) lease(ctx context.Context, resources []api.LocalResource) ([]resource.Localized, error) {
	c.leasing.Lock()
	defer c.leasing.Unlock()
	if err := c.ctx.Err(); err != nil { // the lease may have been released, and must not be taken again
		return nil, err
	}
	if !c.Record().Leased { // stored first, so that the next agent releases it after a crash
		c.update(func(r *Record) { r.Leased = true })
		if err := c.table.syncOrFail(); err != nil {
			return nil, err
		}
	}
	lease, err := c.ask(ctx, control.LeaseRequest{Resources: nodeapi.Bare(resources)})
	if err != nil {
		return nil, err
	}
	for _, w := range lease.Warnings {
		c.table.opts.Log.Warn("the mount warns of a container's resource", "container", c.rec.ID, "warning", w)
	}
	var ids []uint64
	for _, r := range lease.Resources {
		ids = append(ids, r.ID)
	}
	c.update(func(r *Record) { r.Held = union(r.Held, ids) })
	c.app.share(resources, lease.Resources)
	return lease.Resources, nil
}

// release ends the lease of a container whose processes are gone, and describes its failed reads.
func (c *Container) release() (failures []string) {
	c.leasing.Lock()
	defer c.leasing.Unlock()
	if !c.Record().Leased {
		return nil
	}
	ctx, cancel := context.WithTimeout(c.table.life, mountlink.Timeout)
	defer cancel()
	held, err := c.table.opts.Leases.Release(ctx, string(c.rec.ID))
	c.warn("cannot release a container's lease yet", err)
	if err == nil && !c.cutOff { // otherwise TendLeases releases it again
		c.update(func(r *Record) { r.Leased = false })
	}
	c.cutOff = false
	return held.Failures
}

// renew takes the lease's resources again, in case the mount has lost its store.
func (c *Container) renew() {
	if !c.leasing.TryLock() { // a call that is under way renews it too
		return
	}
	defer c.leasing.Unlock()
	if c.ctx.Err() != nil {
		return
	}
	ctx, cancel := context.WithTimeout(c.ctx, mountlink.Timeout)
	defer cancel()
	for ids := range slices.Chunk(c.Record().Held, resource.MaxPerLease) {
		if _, err := c.ask(ctx, control.LeaseRequest{Renew: ids}); err != nil && c.ctx.Err() == nil {
			c.warn("cannot renew a container's lease", err)
		}
	}
}

// TendLeases renews the leases of running containers, and releases those that outlasted their containers.
func (t *Table) TendLeases() {
	var live, left []*Container
	t.mu.Lock()
	for _, c := range t.containers {
		if !c.rec.Live() && c.rec.Leased {
			left = append(left, c)
		} else if len(c.rec.Held) > 0 {
			live = append(live, c)
		}
	}
	t.mu.Unlock()
	for _, c := range live {
		c.renew()
	}
	for _, c := range left {
		c.release()
	}
}

func mountRefused(err error, status int) bool {
	refusal, ok := errors.AsType[*control.Error](err)
	return ok && refusal.Status == status
}

func mountIsDown(err error) bool {
	return errors.Is(err, control.ErrUnreachable) || mountRefused(err, http.StatusServiceUnavailable)
}

func union(a, b []uint64) []uint64 {
	return slices.Compact(slices.Sorted(slices.Values(slices.Concat(a, b))))
}
