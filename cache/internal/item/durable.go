package item

import (
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
)

// MakeDurable syncs the disks that hold copies sealed at least age ago, and then marks those copies.
func (env *Env) MakeDurable(age time.Duration) {
	sealedBy := time.Now().Add(-age)
	due := map[volume.Place]map[*Item]*localcopy.Copy{}
	for _, e := range env.Catalog.Entries() {
		if c := e.Item.Copy(); c != nil && !e.Retired && c.SealedBefore(sealedBy) && c.Space.Working() {
			if due[c.Space.Place] == nil {
				due[c.Space.Place] = map[*Item]*localcopy.Copy{}
			}
			due[c.Space.Place][e.Item] = c
		}
	}
	var syncs sync.WaitGroup
	for place, copies := range due {
		syncs.Go(func() { env.sync(place, copies, sealedBy) })
	}
	syncs.Wait()
}

func (env *Env) sync(place volume.Place, copies map[*Item]*localcopy.Copy, sealedBy time.Time) {
	// The copies are marked behind the gate, since a sync may fail long after its caller has left.
	err := place.Volume.Writes.DoLong(func() error {
		err := place.Disk.Sync()
		if err != nil {
			env.Log.Warn("sync failed; these resources will not outlast a reboot", "dir", place.Disk.Path(), "error", err)
			for _, c := range copies {
				c.MarkUnsynced()
			}
		}
		return err
	})
	if err != nil {
		return
	}
	for it, c := range copies {
		it.TryMend(func() { c.MarkDurable(sealedBy) })
	}
}
