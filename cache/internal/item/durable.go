package item

import (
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
	for place, copies := range due {
		err := place.Disk.Sync()
		if err != nil {
			env.Log.Warn("sync failed; these resources will not outlast a reboot", "dir", place.Disk.Path(), "error", err)
		}
		for it, c := range copies {
			if err != nil {
				c.MarkUnsynced()
			} else {
				it.TryMend(func() { c.MarkDurable(sealedBy) })
			}
		}
	}
}
