package keeper

import (
	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/mount/internal/handoff"
	"github.com/yarnfs/yarnfs/mount/internal/kernel"
)

// cleanUp is the end of every mount, and the only place that unmounts. A server that ends without a keeper
// comes here too, as a stand-in. After a failure the layers and the disks' views stay, since the jobs that are linked to
// them can go on.
func (k *keeper) cleanUp(failed bool) {
	k.endSpare()
	removeFromSystemd()
	if err := kernel.Unmount(k.opts.MountPoint, k.held.device); err != nil {
		k.log.Error("unmount failed", "error", err)
	}
	if k.served && !failed { // otherwise the disks may be another mount's
		k.removeLayersAndViews()
		k.log.Info("unmounted", "mount_point", k.opts.MountPoint)
	} else if k.served {
		kernel.UnmountEmptyLayersRoot(k.opts.MountPoint)
	}
	k.memory.CleanedUp.Store(1)
	k.socket.remove() // last, since callers take that for the end
}

// removeLayersAndViews leaves the empty mount points while a disk hangs. Removing one there would keep this
// process from ending.
func (k *keeper) removeLayersAndViews() {
	kernel.UnmountLayers(k.opts.MountPoint)
	for _, dir := range k.opts.LocalDirs {
		kernel.UnmountView(cacheapi.DiskRoot(dir))
	}
	if handoff.Server.Stuck(k.held.memory) > 0 {
		return
	}
	kernel.RemoveLayerPoints(k.opts.MountPoint)
	for _, dir := range k.opts.LocalDirs {
		kernel.RemoveViewPoint(cacheapi.DiskRoot(dir))
	}
}

// isOver reports whether the mount that this keeper has come to needs only its clean-up.
func (k *keeper) isOver() bool {
	if handoff.Server.Holder(k.held.memory) != 0 {
		return false
	}
	visible, err := kernel.Visible(k.opts.MountPoint)
	return k.memory.Finished.Load() != 0 || kernel.Ended(k.held.device) || err == nil && !visible
}
