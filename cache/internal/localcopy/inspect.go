package localcopy

import (
	"context"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
)

// Jobs read a complete tree without the server, so it is checked before a job gets it. Reading it back each
// time would take too long. So it has a stamp: a time after which all of it was found right. The kernel gives
// an entry a later ctime at any change, and a directory at any change of its names. A survey that finds none
// vouches for the tree. Otherwise the tree is inspected, and gets a new stamp.
//
// The stamp is the modification time of disk.Complete.

// maxInspections bounds the rounds of an inspection, each of which may put entries right.
const maxInspections = 3

// treeNameBytes of memory hold the names of about a dozen Python environments, for their surveys.
const treeNameBytes = 12 << 20

// treeCheck is what is known of a sealed tree.
type treeCheck struct {
	stamp    atomic.Int64 // in Unix nanoseconds; 0 until it has been read
	doubted  atomic.Bool
	scrubbed atomic.Int64 // see record.Progress

	mu    sync.Mutex // held for a survey
	began time.Time  // of the last one
}

// stamp runs behind a gate.
func (c *Copy) stamp() time.Time {
	if known := c.tree.stamp.Load(); known != 0 {
		return time.Unix(0, known)
	}
	stored := c.Folder.MetaTime(disk.Complete)
	if stored.IsZero() || stored.After(time.Now()) { // the clock has been set back
		stored = time.Unix(0, 1)
	}
	c.tree.stamp.CompareAndSwap(0, stored.UnixNano())
	return stored
}

// restamp runs behind the gate for writes.
func (c *Copy) restamp(stamp time.Time) {
	c.tree.stamp.Store(stamp.UnixNano())
	c.tree.doubted.Store(false)
	_ = c.Folder.SetMetaTime(disk.Complete, stamp) // otherwise the next server inspects it again
}

// Doubted reports whether a sealed tree has changed since its stamp, as far as is known.
func (c *Copy) Doubted() bool { return c.tree.doubted.Load() }

// Unchanged surveys a sealed tree. Those who ask together share a survey that began after they did.
func (c *Copy) Unchanged() bool {
	t, asked := &c.tree, time.Now()
	t.mu.Lock()
	defer t.mu.Unlock()
	if c.Doubted() || t.began.After(asked) {
		return !c.Doubted()
	}
	t.began = time.Now()
	unchanged := volume.Ask(c.Space.Volume, c.survey)
	if !unchanged {
		t.doubted.Store(true)
	}
	return unchanged
}

// treeKey names a tree as it was at one stamp.
type treeKey struct {
	item         uint64
	epoch, stamp int64
}

// survey runs behind a gate.
func (c *Copy) survey() (unchanged bool) {
	stamp := c.stamp()
	key := treeKey{c.parent.Spec.ID, c.epoch, stamp.UnixNano()}
	known, _ := c.parent.treeNames.Get(key)
	found, names, err := c.Folder.Survey(known)
	unchanged = err == nil && found.Entries == c.Totals.Entries && !found.Changed.After(stamp)
	if unchanged && known == nil && found.Entries > 1 && names.Memory < treeNameBytes/2 {
		c.parent.treeNames.Put(key, names)
	}
	return unchanged
}

// Inspect compares all of a Doubted tree with its index. It puts right what needs no source, and marks the
// files that do, for Repair. It returns the paths of the entries that it has put right.
func (c *Copy) Inspect(lay *Layout) (mended []string, err error) {
	return volume.Write(c.parent.Life, c.Space.Volume, func(ctx context.Context) ([]string, error) {
		found, err := c.inspect(ctx, lay, c.treeOwner())
		if err != nil {
			return nil, err
		}
		if len(found.Files) == 0 {
			c.restamp(found.stamp)
			c.measure()
		}
		c.Distrust(lay, found.Damage)
		return found.mended, nil
	})
}

// inspection vouches for a tree from stamp on, unless it has found damaged files.
type inspection struct {
	*Damage
	stamp  time.Time
	mended []string
}

// inspect runs behind the gate for writes.
func (c *Copy) inspect(ctx context.Context, lay *Layout, owner cacheapi.Owner) (found inspection, err error) {
	for range maxInspections {
		if c.State() == Discarded { // the tree may be a later copy's
			return found, ErrDiscarded
		}
		found.stamp = disk.NextStamp()
		amiss, err := c.Folder.Audit(lay.Index)
		if err != nil {
			return found, err
		}
		if found.Damage, err = c.FindDamage(ctx, lay, nil, lay.All()); err != nil || len(found.Files) > 0 || len(amiss) == 0 {
			return found, err
		}
		c.parent.NoteRepair("files of a resource were changed on disk, and are restored", len(amiss), "first", amiss[0])
		found.mended = append(found.mended, amiss...)
		if err := c.Folder.Seal(lay.Index, owner); err != nil {
			return found, err
		}
	}
	return found, disk.Fault(fmt.Errorf("%s keeps changing while it is checked; no other program may write in the cache", c.Folder.Path()))
}

// ScrubbedAt returns when all of the content was last read back from the disk, or else when the copy was begun.
func (c *Copy) ScrubbedAt() time.Time { return time.Unix(0, max(c.tree.scrubbed.Load(), c.epoch)) }

// NoteScrubbed sets that to now.
func (c *Copy) NoteScrubbed() {
	c.tree.scrubbed.Store(time.Now().UnixNano())
	c.parent.Item.Changed()
}
