package cache

import (
	"context"
	"errors"
	"fmt"
	"path"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/item"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// The mount makes the writable layers. This file has the cache's part: it says what each layer lies on,
// and lends the layers its disks.

// Knows reports whether a job may go on: its lease is held, or its application has not ended.
func (c *Cache) Knows(job cacheapi.Job) bool { return c.catalog.Knows(job) }

// TreeIfHere is Tree, but gives nil in place of mending or fetching anything.
func (c *Cache) TreeIfHere(id uint64) filetree.Tree {
	if it, err := c.catalog.Find(id); err == nil {
		if _, lay, err := it.Layout(); err == nil {
			return lay.Index
		}
	}
	return nil
}

// DirsWithRoom returns the local dirs that are good, or if there is none, those that are full.
func (c *Cache) DirsWithRoom() []string {
	byState := map[string][]string{}
	for _, v := range c.volumes.All {
		state := v.Describe().State
		byState[state] = append(byState[state], v.Dir)
	}
	if good := byState["good"]; len(good) > 0 {
		return good
	}
	return byState["full"]
}

// Gate returns what must guard all work on a local dir's disk. It is nil for any other directory.
func (c *Cache) Gate(localDir string) *diskhealth.Gate {
	if v := c.volumes.Find(localDir); v != nil {
		return v.Writes
	}
	return nil
}

// HasTree reports whether the tree that a cacheapi.Lower described is still the resource's. It does no I/O.
func (c *Cache) HasTree(id uint64, localDir string, epoch int64) bool {
	it, err := c.catalog.Find(id)
	if err != nil {
		return false
	}
	onDisk := it.Copy()
	return onDisk != nil && onDisk.Space.Volume.Dir == localDir && onDisk.Epoch() == epoch && onDisk.Space.Working() &&
		!onDisk.Space.Volume.Reads.Hung()
}

// DiscardLayer has a folder in a local dir's cacheapi.LayersDir deleted.
func (c *Cache) DiscardLayer(localDir, name string) {
	v := c.volumes.Find(localDir)
	if v == nil {
		return
	}
	if d, _ := v.Opened(); d != nil {
		v.Discard(d.Folder(path.Join(cacheapi.LayersDir, name), ""))
	}
}

// ChargeLayers counts what all layers now hold against the cache's target.
func (c *Cache) ChargeLayers(bytes int64) {
	if grown := c.catalog.ChargeLayers(bytes); grown {
		c.trim()
	}
}

func (l *localizer) owner() cacheapi.Owner {
	return cacheapi.Owner{UID: l.change.Terms.Who.UID, GID: l.change.Terms.Who.GID}
}

// lowerOf reports false if the job could not write in a layer on this item, since its files are another's.
func (l *localizer) lowerOf(it *item.Item) (cacheapi.Lower, bool) {
	spec, owner := it.Spec(), l.owner()
	lower := cacheapi.Lower{ID: spec.ID, Scope: spec.Scope(), Name: spec.Name}
	if onDisk := it.LayerTarget(owner); onDisk != nil {
		lower.LocalDir, lower.Epoch = onDisk.Space.Volume.Dir, onDisk.Epoch()
		return lower, true
	}
	return lower, owner.UID == 0 || owner.UID == spec.Owner().UID
}

// suits is false for a public item that the job should own, and cannot. The job then gets a new one.
func (l *localizer) suits(it *item.Item) bool {
	spec := it.Spec()
	if !l.ownsPublic(spec.Key) || spec.Owner().UID == l.owner().UID {
		return true
	}
	_, ok := l.lowerOf(it)
	return ok
}

// ownsPublic reports whether a public resource's files must be given to the job. Root needs no such gift.
func (l *localizer) ownsPublic(key record.Key) bool {
	uid := l.owner().UID
	return !cacheapi.WritesPrivate.Covers(key.Visibility) && l.change.Terms.Writes == cacheapi.WritesAll &&
		uid != cacheapi.MountOwner().UID
}

// cover gives a path in a layer to each resource that the job may change under YARN. Where that fails,
// the resource is refused if the request insists, and otherwise is left without a path.
func (l *localizer) cover(ctx context.Context) error {
	var covered []int
	var lowers []cacheapi.Lower
	for i, it := range l.items {
		if l.grant.Refused[i] != nil || !l.req.Writes.Covers(it.Spec().Visibility) && !l.req.Needs.Covers(it.Spec().Visibility) {
			continue
		}
		lower, err := l.lowerFor(it)
		if err == nil {
			covered, lowers = append(covered, i), append(lowers, lower)
		} else if err := l.uncovered(err, i); err != nil {
			return err
		}
	}
	if len(lowers) == 0 {
		return nil
	}
	paths, err := l.makeLayers(ctx, lowers)
	if err != nil {
		return l.uncovered(err, covered...)
	}
	for n, i := range covered {
		l.grant.Resources[i].Path = paths[n]
	}
	return nil
}

// makeLayers waits for a while for a disk that hangs, if no other takes the layers.
func (l *localizer) makeLayers(ctx context.Context, lowers []cacheapi.Lower) (paths []string, err error) {
	l.cache.volumes.RetryWhileHung(ctx, func() bool {
		paths, err = l.req.Cover(l.change.Terms.Job(l.req.ID), l.owner(), lowers)
		return errors.Is(err, cacheapi.ErrNoRoom) || errors.Is(err, diskhealth.ErrHung)
	})
	return paths, err
}

func (l *localizer) lowerFor(it *item.Item) (cacheapi.Lower, error) {
	visibility := it.Spec().Visibility
	switch {
	case !l.req.Writes.Covers(visibility):
		return cacheapi.Lower{}, l.req.NoLayers
	case !l.change.Terms.Writes.Covers(visibility):
		return cacheapi.Lower{}, fmt.Errorf("the lease %q was taken without layers", l.req.ID)
	}
	lower, ok := l.lowerOf(it)
	if !ok {
		return lower, fmt.Errorf("the cached files of %s belong to another user", it.Spec().URL)
	}
	return lower, nil
}

// uncovered warns of resources that get no layer, or refuses them. It returns an error if the whole request fails.
func (l *localizer) uncovered(cause error, which ...int) error {
	err := fmt.Errorf("%w: %w", cacheapi.ErrNoLayer, cause)
	switch {
	case l.req.Needs == cacheapi.WritesNone:
		warning := l.items[which[0]].Spec().URL + " is read-only"
		if others := len(which) - 1; others > 0 {
			warning += fmt.Sprintf(", like %d more of the job's resources", others)
		}
		l.grant.Warnings = append(l.grant.Warnings, fmt.Sprintf("%s: %v", warning, err))
	case l.req.BestEffort:
		for _, i := range which {
			l.grant.Refused[i] = err
		}
	default:
		return err
	}
	return nil
}
