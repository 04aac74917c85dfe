package localcopy

import (
	"encoding/json"
	"errors"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/archive"
)

// ReadManifest gives nil unless a valid one lies beside the folder.
func ReadManifest(place volume.Place, dir string) *record.Manifest {
	return volume.Ask(place.Volume, func() *record.Manifest {
		var m record.Manifest
		text, err := place.Disk.Folder(dir, "").ReadMeta(disk.Manifest)
		if err != nil || json.Unmarshal(text, &m) != nil || !m.Valid() {
			return nil
		}
		return &m
	})
}

// Reopen takes up a copy that an earlier server left in one of these places, or gives nil if none can
// be believed. It prefers the one that the store knows. Another is there if the store was lost, or if
// the item moved just before the server ended. Of those it takes the newest.
func (p *Parent) Reopen(stored *record.Item, sameBoot bool, places []volume.Place) (newest *Copy) {
	for _, place := range places {
		if place.Volume.Dir != stored.LocalDir {
			continue
		}
		c := p.reopenAt(place, stored.Indexed.Totals, stored.Progress)
		if c != nil && c.State().IsSealed() {
			return c
		}
		// Chunks are not synced, so their record is believed only until the machine restarts.
		if m := ReadManifest(place, p.Spec.Dir()); c == nil || m == nil || m.Epoch != stored.Epoch || !sameBoot {
			continue
		}
		if stored.Sealed { // only its mark is lost, and jobs may be linked to it
			c.markSealed(Sealed)
			c.tree.doubted.Store(true)
			c.footprint.measured.Store(false)
		} else {
			c.Chunks.Load(stored.Present, stored.Resident)
		}
		return c
	}
	for _, place := range places {
		m := ReadManifest(place, p.Spec.Dir())
		if m == nil || newest != nil && m.Epoch <= newest.epoch {
			continue
		}
		c := p.reopenAt(place, stored.Indexed.Totals, record.Progress{Epoch: m.Epoch, Aside: m.Aside, Faults: m.Faults})
		if c != nil && (c.State().IsSealed() || m.BootID == p.BootID) {
			newest = c
		}
	}
	return newest
}

// FindAgain looks for a copy on the disks that have come back since the start, or gives nil.
func (p *Parent) FindAgain(totals record.Totals) *Copy {
	var places []volume.Place
	for _, v := range p.Volumes.All {
		place := volume.Place{Volume: v, Disk: v.Working()}
		if place.Disk == nil {
			continue
		}
		if m := ReadManifest(place, p.Spec.Dir()); m != nil && m.Key == p.Spec.Key && m.Version == p.Spec.Version {
			places = append(places, place)
		}
	}
	c := p.Reopen(&record.Item{Indexed: record.Indexed{Totals: totals}}, false, places)
	if c == nil || !c.Intact() {
		return nil
	}
	return c
}

// reopenAt gives nil if the disk hangs.
func (p *Parent) reopenAt(place volume.Place, totals record.Totals, known record.Progress) *Copy {
	return volume.Ask(place.Volume, func() *Copy {
		c := p.newCopy(&volume.Reservation{Place: place}, known.Aside)
		c.Totals, c.epoch = totals, known.Epoch
		c.restoreFaults(known.Faults)
		c.tree.scrubbed.Store(known.Scrubbed)
		if state := c.readMark(); state.IsSealed() {
			c.markSealed(state)
		}
		c.restoreFootprint(known)
		c.measureWindows()
		if c.State() != Durable && p.Spec.Format() != archive.Plain && c.Folder.HasMeta(disk.Source) {
			c.reopenSourceCopy()
		}
		return c
	})
}

// restoreFootprint believes a measure only of a durable copy. Any other may have been written or repaired since.
func (c *Copy) restoreFootprint(known record.Progress) {
	sealed := c.State().IsSealed()
	switch {
	case known.DiskBytes > 0 && sealed == known.Sealed:
		c.footprint.set(disk.Room{Bytes: known.DiskBytes, Inodes: known.Inodes})
		c.footprint.measured.Store(c.State() == Durable && known.Measured)
	case sealed:
		c.footprint.set(wholeRoom(c.Totals))
	default:
		c.footprint.set(metaRoom(c.Totals.Entries).Plus(disk.Room{Bytes: known.Resident}))
	}
}

func (c *Copy) restoreFaults(f record.Faults) {
	if f.BadSplit != "" {
		c.splits.failure.Store(new(errors.New(f.BadSplit)))
	}
	for _, file := range f.Damaged {
		c.markDamaged(file)
	}
}
