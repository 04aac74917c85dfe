package cache

import (
	"context"
	"errors"
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

// localize pins g's resources for a lease, and fills g in once each can be read.
func (c *Cache) localize(ctx context.Context, l *lease, t *terms, r *resolver, req *Request, g *Grant) error {
	items, warnings := make([]*item, len(g.Resources)), make([][]string, len(g.Resources))
	forEach := func(work func(ctx context.Context, i int) error) error {
		return inParallel(ctx, len(items), func(ctx context.Context, i int) error {
			if g.Refused[i] != nil {
				return nil
			}
			err := work(ctx, i)
			if req.BestEffort && ctx.Err() == nil {
				g.Refused[i], err = err, nil
			}
			return err
		})
	}
	held := c.heldBy(l)
	var checked atomic.Bool
	err := forEach(func(ctx context.Context, i int) (err error) {
		res := g.Resources[i].Resource
		for _, k := range possibleKeys(res, t) {
			if items[i] = held[k]; items[i] != nil {
				return nil
			}
		}
		if items[i], err = c.pinKnown(l, t, res); items[i] == nil && err == nil {
			checked.Store(true)
			items[i], warnings[i], err = c.pinChecked(ctx, l, t, r, res)
		}
		return err
	})
	if err != nil {
		return err
	}
	if checked.Load() {
		c.evictToTarget() // only now, or it could take what this lease is about to ask for
	}
	if t.Fill == resource.FillEager {
		err := forEach(func(ctx context.Context, i int) error {
			if err := c.fill(ctx, items[i], forJob); err != nil {
				return fmt.Errorf("fetch %s: %w", items[i].URL, err)
			}
			return nil
		})
		if err != nil {
			return err
		}
	}
	if checked.Load() && t.App != "" {
		c.awaitStagedIndexes(ctx, l, held)
	}
	for i, it := range items {
		if g.Refused[i] != nil {
			continue
		}
		g.Warnings = append(g.Warnings, warnings[i]...)
		if w := packingWarning(&it.manifest); w != "" {
			g.Warnings = append(g.Warnings, w)
		}
		res := &g.Resources[i]
		res.ID, res.Path, res.Timestamp, res.Visibility = it.ID, c.handOut(l, it, t.Who.UID), it.Timestamp, it.Visibility
	}
	return nil
}

// heldBy returns what a lease holds, with the newest version for each key.
func (c *Cache) heldBy(l *lease) map[key]*item {
	c.mu.Lock()
	defer c.mu.Unlock()
	held := make(map[key]*item, len(l.items))
	for _, it := range l.items {
		if other := held[it.key]; other == nil || other.ID < it.ID {
			held[it.key] = it
		}
	}
	return held
}

// possibleKeys returns the keys that res may have, or none if only its source can tell.
func possibleKeys(res resource.Resource, t *terms) []key {
	switch {
	case res.Timestamp == 0:
		return nil
	case res.Visibility != "":
		return []key{keyOf(res, t)}
	}
	public, private := res, res
	public.Visibility, private.Visibility = resource.Public, resource.Private
	return []key{keyOf(public, t), keyOf(private, t)}
}

// handOut starts an item's fill and returns its path. A lease that was given the path in the mount
// keeps it: a recovering NodeManager must find its containers' links as they are.
func (c *Cache) handOut(l *lease, it *item, reader uint32) string {
	target, mounted := c.linkTarget(it, reader), c.mountPath(it)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.adjustFill(it)
	if target == mounted || l.inMount[it.ID] {
		l.inMount[it.ID] = true
		return mounted
	}
	return target
}

func inParallel(ctx context.Context, n int, work func(ctx context.Context, i int) error) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelResources)
	for i := range n {
		group.Go(func() error { return work(ctx, i) })
	}
	return group.Wait()
}

// pinKnown takes a complete copy without asking the source, as YARN does, if the request gives the
// timestamp and this user has leased the copy before. It returns nil otherwise.
func (c *Cache) pinKnown(l *lease, t *terms, res resource.Resource) (*item, error) {
	for _, k := range possibleKeys(res, t) {
		c.mu.Lock()
		it := c.current[k]
		known := it != nil && slices.Contains(it.proven, lessee{t.Who.User, t.Who.UID})
		c.mu.Unlock()
		if !known || !it.complete() || !it.replica.Load().whole() {
			continue
		}
		c.mu.Lock()
		if c.current[it.key] != it { // evicted meanwhile
			c.mu.Unlock()
			continue
		}
		err := c.pin(l, it)
		c.mu.Unlock()
		c.hits.Add(1)
		return it, err
	}
	return nil, nil
}

// pinChecked checks the source, then takes the cached copy of that version or has one made.
func (c *Cache) pinChecked(ctx context.Context, l *lease, t *terms, r *resolver, res resource.Resource) (*item, []string, error) {
	found, err := r.resolve(ctx, res)
	if err != nil {
		return nil, nil, err
	}
	it, created, err := c.pinVersion(l, t, found)
	if err != nil {
		return nil, nil, err
	}
	if err := wait(ctx, it.ready); err != nil {
		return nil, nil, err
	}
	if it.buildErr != nil {
		return nil, nil, it.buildErr
	}
	if created {
		c.misses.Add(1)
		return it, slices.Clone(it.warnings), nil
	}
	c.hits.Add(1)
	if rep := it.replica.Load(); !rep.intact() {
		err = c.replace(it, rep, diskError{errors.New("its copy is gone, or on a failed disk")})
	}
	return it, nil, err
}

func (c *Cache) pinVersion(l *lease, t *terms, found *resolved) (it *item, created bool, err error) {
	k, version := keyOf(found.Resource, t), versionOf(found.parts)
	var gone []*item
	defer func() { c.discard(gone) }()
	c.mu.Lock()
	defer c.mu.Unlock()
	if l.ctx.Err() != nil {
		return nil, false, context.Cause(l.ctx)
	}
	if it = c.current[k]; it != nil && it.Version != version {
		gone, it = c.retire(it), nil
	}
	if it == nil {
		creator := t.Who
		creator.Tokens = nil
		m := manifest{Format: manifestVersion, ID: c.opts.LastID.Add(1), key: k, Source: found.parts[0].Info, Version: version, Creator: creator}
		m.Name = path.Base(m.location().Path)
		it, created = c.newItem(m), true
		if t.RecordStart && it.takesPack() {
			it.recording.Store(&recording{lease: l.id, trace: startpack.Trace{Limit: c.packLimit}})
		}
		if !c.spawn(func() { c.prepare(it, found.parts) }) {
			return nil, false, ErrClosed
		}
		c.items[it.ID], c.current[k] = it, it
	}
	it.prove(t.Who)
	c.dirtyItems[it.ID] = struct{}{}
	return it, created, c.pin(l, it)
}

func (c *Cache) mountPath(it *item) string {
	return filepath.Join(c.opts.MountPoint, it.dir(), it.Name)
}

// linkTarget leads straight to a complete copy where reader can use that, and else into the mount.
func (c *Cache) linkTarget(it *item, reader uint32) string {
	rep := it.replica.Load()
	if rec := it.recording.Load(); rec != nil && rec.lease != "" || !rep.whole() || !rep.copy.Readable(reader) {
		return c.mountPath(it)
	}
	if c.opts.DirectView == nil {
		return rep.copy.Path()
	}
	view, err := c.opts.DirectView(rep.copy.Disk().Path())
	if err != nil {
		c.log.Warn("a complete resource stays in the mount", "id", it.ID, "error", err)
		return c.mountPath(it)
	}
	return filepath.Join(view, it.dir(), it.Name)
}
