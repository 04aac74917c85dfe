package cache

import (
	"context"
	"path/filepath"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/item"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
)

func (l *localizer) readOnlyPath(it *item.Item) string {
	var direct string
	// The catalog's MayBeLinked relies on this: a lease is never linked straight to a tree that its layers should cover.
	if !l.change.Terms.Writes.Covers(it.Spec().Visibility) {
		direct = l.directPath(it)
	}
	if l.change.KeepInMount(it.Spec().ID, direct == "") {
		return l.cache.mountPath(it.Spec())
	}
	return direct
}

// directPath leads straight to a complete copy on disk. It is empty if the job needs the mount.
// A complete copy leaves the mount because no mode of FUSE is as fast as a native file system.
func (l *localizer) directPath(it *item.Item) string {
	onDisk := it.LinkTarget(l.req.Who.UID)
	if onDisk == nil {
		return ""
	}
	view, err := l.cache.directView(onDisk.Space.Place)
	if err != nil {
		l.cache.opts.Log.Warn("a complete resource is read through the mount, since its disk has no read-only view",
			"id", it.Spec().ID, "url", it.Spec().URL, "error", err)
		return ""
	}
	return filepath.Join(view, it.Spec().Dir(), it.Spec().Name)
}

func (c *Cache) directView(place volume.Place) (string, error) {
	return volume.Write(context.Background(), place.Volume, func(context.Context) (string, error) {
		return c.opts.DirectView(place.Disk.Path())
	})
}

func (c *Cache) mountPath(spec *record.Spec) string {
	return filepath.Join(c.opts.MountPoint, spec.Dir(), spec.Name)
}

// forward is item.Env.Forward. No record says which disk a job's link leads to, so each gets a symlink.
// That also tells a layer to leave the tree.
func (c *Cache) forward(spec *record.Spec, replaced bool) {
	if !c.catalog.MayUseTree(spec.ID) {
		return
	}
	c.volumes.Each(func(v *volume.Volume) {
		v.Revive()
		d := v.Working()
		if d == nil {
			return
		}
		made, err := volume.Write(context.Background(), v, func(context.Context) (bool, error) {
			folder := d.Folder(spec.Dir(), spec.Name)
			if !replaced && folder.Exists(true) {
				return false, nil
			}
			return folder.Forward(c.mountPath(spec))
		})
		if made && err == nil {
			_, err = c.directView(volume.Place{Volume: v, Disk: d}) // the last may show a folder that was deleted
		}
		if err != nil && !disk.IsHung(err) {
			c.opts.Log.Warn("jobs' links to a lost resource could not be led to the mount", "id", spec.ID, "url", spec.URL, "dir", v.Dir, "error", err)
		}
	})
}
