package cache

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/item"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/resolve"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

// How long a sidecar's upload may delay others.
const (
	// indexWait is for the end of a lease whose rights the upload uses.
	indexWait = 10 * time.Second
	// stagedIndexWait is for a container. The upload is of use only to other nodes.
	stagedIndexWait = 3 * time.Second
	// twinIndexWait is stagedIndexWait for an archive that this node had already, as other nodes may have.
	twinIndexWait = 150 * time.Millisecond
	// packWait is for a release or a shutdown that would cut the upload off.
	packWait = 2 * time.Second
)

// Lease holds the resources, and returns once each can be read. If the request fails, the lease is
// left as it was. A request may be repeated: it then gives the same resources and paths.
func (c *Cache) Lease(ctx context.Context, req cacheapi.Request) (*cacheapi.Grant, error) {
	if err := validate(&req); err != nil {
		return nil, fmt.Errorf("%w: %w", cacheapi.ErrInvalid, err)
	}
	req.Who = req.Who.WithoutOtherSecrets()
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)
	endWith := func(other context.Context) func() bool {
		return context.AfterFunc(other, func() { cancel(context.Cause(other)) })
	}
	defer endWith(c.work.Context())()
	change, err := c.catalog.Begin(ctx, &req)
	if err != nil {
		return nil, err
	}
	defer endWith(change.Context())()
	l := &localizer{cache: c, req: &req, change: change}
	l.resolver = &resolve.Resolver{Files: c.opts.Sources.As(change.Terms.Who), MaxEntries: c.settings.limits.Entries, Cached: l.cached}
	held, err := l.run(ctx)
	// A request that ended early may have failed in any way, so the reason for its end comes first.
	if err := cmp.Or(context.Cause(c.work.Context()), context.Cause(change.Context()), err); err != nil {
		change.Abort()
		return nil, err
	}
	if err := change.Commit(held); err != nil {
		return nil, err
	}
	c.Flush()
	return &l.grant, nil
}

// Release ends a lease, and returns what it held and what went wrong under it. It may be repeated.
func (c *Cache) Release(ctx context.Context, id string) resource.Holding {
	l, found := c.catalog.Lease(id)
	if !found {
		return resource.Holding{ID: id}
	}
	// The caller may cancel its tokens, or delete the archive's folder, as soon as we answer.
	items := c.itemsOf(l)
	awaitUploads(ctx, items, sidecar.Index, l.User, indexWait)
	awaitChecksums(ctx, items)
	ended, found := c.catalog.Release(l)
	if !found {
		return resource.Holding{ID: id}
	}
	if len(ended.Who.Tokens) > 0 { // an upload that lost them could not even remove its temporary file
		awaitUploads(ctx, items, sidecar.Pack, "", packWait)
	}
	c.Flush()
	return ended.Holding
}

func (c *Cache) itemsOf(l cacheapi.Lease) (items []*item.Item) {
	for _, id := range l.Resources {
		if it, err := c.catalog.Find(id); err == nil {
			items = append(items, it)
		}
	}
	return items
}

func awaitUploads(ctx context.Context, items []*item.Item, kind sidecar.Kind, user string, limit time.Duration) {
	ctx, cancel := context.WithTimeout(ctx, limit)
	defer cancel()
	for _, it := range items {
		it.Origin.AwaitUpload(ctx, kind, user)
	}
}

func awaitChecksums(ctx context.Context, items []*item.Item) {
	ctx, cancel := context.WithTimeout(ctx, item.ChecksumWait)
	defer cancel()
	for _, it := range items {
		it.AwaitChecksum(ctx)
	}
}

// FindLease describes one lease.
func (c *Cache) FindLease(id string) (cacheapi.Lease, bool) { return c.catalog.Lease(id) }

// Leases describes every lease, in the order of their ids.
func (c *Cache) Leases() []cacheapi.Lease { return c.catalog.Leases() }

// Applications describes those that the caller may see, in the order of their ids.
func (c *Cache) Applications(may cacheapi.Filter) []resource.App {
	visible := []resource.App{}
	for _, app := range c.catalog.Applications() {
		if may.AdmitsResource(resource.Application, app.Reader) {
			visible = append(visible, app)
		}
	}
	slices.SortFunc(visible, func(a, b resource.App) int { return cmp.Compare(a.ID, b.ID) })
	return visible
}

// Idle reports whether there is no lease. It takes the catalog's lock, and so shows that this is free.
func (c *Cache) Idle() bool {
	leases, _ := c.catalog.Counts()
	return leases == 0
}

// PublishPacks publishes what has been read under a lease with RecordStart, as the start pack of each
// of its archives.
func (c *Cache) PublishPacks(ctx context.Context, id string) (packs []resource.Pack, err error) {
	l, _ := c.catalog.Lease(id)
	for _, it := range c.itemsOf(l) {
		if it.Pack.RecordsFor() != id {
			continue
		}
		made, err := it.Pack.PublishRecording(ctx, id, l.Who)
		if err != nil {
			return nil, err
		}
		packs = append(packs, made)
	}
	if len(packs) == 0 {
		return nil, fmt.Errorf("%w: nothing was recorded under the lease %q; that takes record_start, an archive "+
			"that is new to the node, and a server that has not restarted since", cacheapi.ErrConflict, id)
	}
	return packs, nil
}
