package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// Touch returns once a local dir's file system has taken a change, or has refused it. hook may be nil.
func Touch(localDir string, hook Hook) {
	root := cacheapi.DiskRoot(localDir)
	if hook != nil {
		_ = hook("touch", root)
	}
	if diskhealth.Touch(root) != nil {
		_ = diskhealth.Touch(localDir)
	}
}

// Peek returns once the device below a local dir has answered a read, or that has failed. hook may be nil.
func Peek(localDir string, hook Hook) {
	root := cacheapi.DiskRoot(localDir)
	if hook != nil {
		_ = hook("peek", root)
	}
	f, err := os.OpenFile(filepath.Join(root, versionFile), os.O_RDONLY|unix.O_DIRECT|unix.O_NOATIME|unix.O_NONBLOCK, 0)
	if err != nil {
		return
	}
	defer f.Close()
	buffer := readerBuffers.Get().(*[readerBytes]byte)
	defer readerBuffers.Put(buffer)
	_, _ = f.Read(buffer[:BlockBytes])
}

// Gone reports whether the path no longer leads to the folder that was opened.
func (d *Disk) Gone() bool {
	now, err := os.Stat(d.path)
	opened, openedErr := d.top.Stat()
	return err != nil || openedErr != nil || !os.SameFile(now, opened)
}

// Emptied reports whether something of what LayOut makes has been deleted.
func (d *Disk) Emptied() bool {
	return slices.ContainsFunc([]string{versionFile, trashDir}, func(name string) bool {
		_, err := d.root.Lstat(name)
		return errors.Is(err, fs.ErrNotExist)
	})
}

// Probe tries a write. A lack of space is no failure: a full disk still serves reads.
func (d *Disk) Probe() error {
	if d.Gone() {
		return fmt.Errorf("%s has vanished", d.path)
	}
	err := d.step("probe", "", func() error { return d.root.WriteFile("probe", []byte{0}, 0o600) })
	_ = d.root.Remove("probe")
	if IsFull(err) || IsExhaustion(err) {
		return nil
	}
	return err
}
