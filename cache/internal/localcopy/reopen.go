package localcopy

import (
	"encoding/json"
	"errors"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/internal/sourcecopy"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/archive"
)

// ReadManifest reports false unless a valid one lies beside the folder.
func ReadManifest(folder *disk.Folder) (m record.Manifest, ok bool) {
	text, err := folder.ReadMeta(disk.Manifest)
	ok = err == nil && json.Unmarshal(text, &m) == nil && m.Valid()
	return m, ok
}

// Reopen takes up a copy that an earlier server left in one of these places, or gives nil if none can
// be believed. It prefers the one that the store knows. Another is there if the store was lost, or if
// the item moved just before the server ended. Of those it takes the newest.
func (p *Parent) Reopen(stored *record.Item, sameBoot bool, places []volume.Place) (newest *Copy) {
	open := func(place volume.Place, epoch int64, faults record.Faults) *Copy {
		c := p.newCopy(&volume.Reservation{Place: place})
		c.Totals, c.epoch = stored.Indexed.Totals, epoch
		c.restoreFaults(faults)
		if state := c.readMark(); state.IsSealed() {
			c.markSealed(state)
		}
		c.measureWindows()
		if c.State() != Durable && p.Spec.Format() != archive.Plain && c.Folder.HasMeta(disk.Source) {
			c.source.Store(sourcecopy.Reopen(c.Folder, p.Spec.Source.Size))
		}
		return c
	}
	for _, place := range places {
		if place.Volume.Dir != stored.LocalDir {
			continue
		}
		c := open(place, stored.Epoch, stored.Faults)
		if c.State().IsSealed() {
			return c
		}
		// Chunks are not synced, so their record is believed only until the machine restarts.
		if m, ok := ReadManifest(c.Folder); ok && m.Epoch == stored.Epoch && sameBoot && !stored.Sealed {
			c.Chunks.Load(stored.Present, stored.Resident)
			return c
		}
	}
	for _, place := range places {
		m, ok := ReadManifest(place.Disk.Folder(p.Spec.Dir(), p.Spec.Name))
		if !ok || newest != nil && m.Epoch <= newest.epoch {
			continue
		}
		if c := open(place, m.Epoch, m.Faults); c.State().IsSealed() || m.BootID == p.BootID {
			newest = c
		}
	}
	return newest
}

func (c *Copy) restoreFaults(f record.Faults) {
	if f.BadSplit != "" {
		c.splits.failure.Store(new(errors.New(f.BadSplit)))
	}
	for _, file := range f.Damaged {
		c.MarkDamaged(file)
	}
}
