package kernel

import (
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

// LayersRoot returns the directory beside a mount point, below which its writable layers are mounted.
func LayersRoot(mountPoint string) string { return mountPoint + "-rw" }

// RemoveLayerPoint removes a layer's mount point, and the directories that were made for it.
func RemoveLayerPoint(mountPoint, target string) {
	for dir := target; strings.HasPrefix(dir, LayersRoot(mountPoint)+"/") && os.Remove(dir) == nil; {
		dir = filepath.Dir(dir)
	}
}

// RemoveLayer unmounts the layer of this name, and removes its directories.
func RemoveLayer(mountPoint, name string) { removeBelow(filepath.Join(LayersRoot(mountPoint), name)) }

// RemoveLayers does that for all of a mount's layers. Their changes stay on the disks.
func RemoveLayers(mountPoint string) { removeBelow(LayersRoot(mountPoint)) }

// removeBelow deletes only empty directories, and looks into no mount.
func removeBelow(top string) {
	mounts, err := mountinfo.GetMounts(mountinfo.PrefixFilter(top))
	stays := map[string]bool{}
	for _, m := range mounts {
		stays[m.Mountpoint] = m.FSType != "overlay" || Detach(m.Mountpoint) != nil
	}
	if err != nil {
		return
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
