package kernel

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"
)

// layersRootSource is what the table of mounts calls the tmpfs of MakeLayersRoot.
const layersRootSource = "yarnfs-layers"

// mountingRoot keeps a second such tmpfs from hiding the layers in the first.
var mountingRoot sync.Mutex

// LayersRoot returns the directory beside a mount point, below which its writable layers are mounted.
func LayersRoot(mountPoint string) string { return mountPoint + "-rw" }

// RemoveLayerPoint removes a layer's mount point, and the directories that were made for it.
func RemoveLayerPoint(mountPoint, target string) {
	for dir := target; strings.HasPrefix(dir, LayersRoot(mountPoint)+"/") && os.Remove(dir) == nil; {
		dir = filepath.Dir(dir)
	}
}

// MakeLayersRoot makes that directory. With inMemory it mounts a tmpfs there, unless the directory is in use.
// Then a layer's mount point needs nothing of the disk below, which may be full or hang.
func MakeLayersRoot(mountPoint string, inMemory bool) error {
	root := LayersRoot(mountPoint)
	info, err := os.Lstat(root) // first, since even a mkdir that fails waits for a frozen disk
	if errors.Is(err, fs.ErrNotExist) {
		_ = os.Mkdir(root, 0o711) // another may have been quicker
		info, err = os.Lstat(root)
	}
	if err != nil {
		return fmt.Errorf("make %s: %w", root, err)
	}
	if !info.IsDir() || int(info.Sys().(*syscall.Stat_t).Uid) != os.Geteuid() || info.Mode()&0o022 != 0 {
		return fmt.Errorf("%s must be a directory of uid %d, which nobody else can write", root, os.Geteuid())
	}
	if !inMemory || isInMemory(root) {
		return nil
	}
	mountingRoot.Lock()
	defer mountingRoot.Unlock()
	if points, err := os.ReadDir(root); err == nil && len(points) == 0 && !isInMemory(root) {
		_ = unix.Mount(layersRootSource, root, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=711") // or the disk has to do
	}
	return nil
}

// LayersRootIsInMemory reports whether the layers' mount points need no disk.
func LayersRootIsInMemory(mountPoint string) bool { return isInMemory(LayersRoot(mountPoint)) }

func isInMemory(dir string) bool {
	var st unix.Statfs_t
	return unix.Statfs(dir, &st) == nil && st.Type == unix.TMPFS_MAGIC
}

// RemoveLayer unmounts the layer of this name, and removes its directories.
func RemoveLayer(mountPoint, name string) {
	top := filepath.Join(LayersRoot(mountPoint), name)
	unmountBelow(top)
	removeBelow(top)
}

// UnmountLayers unmounts all of a mount's layers. Their changes stay on the disks.
func UnmountLayers(mountPoint string) { unmountBelow(LayersRoot(mountPoint)) }

// UnmountEmptyLayersRoot unmounts the tmpfs of MakeLayersRoot, unless a layer is mounted in it.
func UnmountEmptyLayersRoot(mountPoint string) {
	mounts, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(LayersRoot(mountPoint))) // in doubt it stays
	if len(mounts) == 1 && mounts[0].Source == layersRootSource {
		_ = Detach(mounts[0].Mountpoint)
	}
}

// RemoveLayerPoints follows UnmountLayers.
func RemoveLayerPoints(mountPoint string) { removeBelow(LayersRoot(mountPoint)) }

func unmountBelow(top string) {
	mounts, _ := mountinfo.GetMounts(mountinfo.PrefixFilter(top)) // what stays mounted is not removed either
	for _, m := range slices.Backward(mounts) {
		if m.FSType == "overlay" || m.Source == layersRootSource {
			_ = Detach(m.Mountpoint)
		}
	}
}

// removeBelow deletes only empty directories, and looks into no mount.
func removeBelow(top string) {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(top))
	if err != nil {
		return
	}
	stays := map[string]bool{}
	for _, m := range mounts {
		stays[m.Mountpoint] = true
	}
	var dirs []string
	_ = filepath.WalkDir(top, func(name string, entry fs.DirEntry, err error) error {
		if stays[name] {
			return fs.SkipDir
		}
		if err == nil && entry.IsDir() {
			dirs = append(dirs, name)
		}
		return nil
	})
	for _, dir := range slices.Backward(dirs) {
		_ = os.Remove(dir)
	}
}
