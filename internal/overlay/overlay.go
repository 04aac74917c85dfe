// Package overlay mounts the kernel's overlayfs, for the mount's server and for `yarnfs run --writable`.
package overlay

import (
	"errors"
	"fmt"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/mount/control"
)

// source is what the table of mounts calls a layer.
const source = "yarnfs-layer"

const flags = unix.MS_NOSUID | unix.MS_NODEV

// The options, best first. A kernel refuses those that it does not know.
//
//   - volatile (Linux 5.10) spares an unmount the sync of the whole disk. No layer outlives a reboot.
//   - metacopy (4.19) lets chmod leave a file's content below, where it may not have been fetched.
//   - redirect_dir lets a directory be renamed.
//   - userxattr (5.11) is for a user namespace, and rules out metacopy and redirect_dir.
var (
	rootOptions = []string{
		"index=off,redirect_dir=on,metacopy=on,volatile",
		"index=off,redirect_dir=on,metacopy=on",
		"index=off,redirect_dir=on",
	}
	userOptions = []string{"index=off,userxattr,volatile"}
)

// Mount is for root. It asks the lower file systems, and so must not run in a process that serves one of them.
func Mount(layer control.Layer) error { return mount(layer, rootOptions) }

// MountAsUser is for a process with every capability in a user namespace.
func MountAsUser(layer control.Layer) error { return mount(layer, userOptions) }

// mount names the folders by descriptor, since a comma or colon in a user's name would pass for syntax.
func mount(layer control.Layer, choices []string) (err error) {
	var names []string
	devices := map[uint64]bool{}
	for _, dir := range append([]string{layer.Upper, layer.Work}, layer.Lowers...) {
		fd, err := unix.Open(dir, unix.O_PATH|unix.O_DIRECTORY|unix.O_CLOEXEC, 0)
		if err != nil {
			return fmt.Errorf("open %s: %w", dir, err)
		}
		defer unix.Close(fd)
		var stat unix.Stat_t
		if err := unix.Fstat(fd, &stat); err != nil {
			return fmt.Errorf("stat %s: %w", dir, err)
		}
		devices[stat.Dev] = true
		names = append(names, fmt.Sprint("/proc/self/fd/", fd))
	}
	folders := fmt.Sprintf("upperdir=%s,workdir=%s,lowerdir=%s,", names[0], names[1], strings.Join(names[2:], ":"))
	if len(devices) > 1 {
		folders += "xino=on," // all files then show one device and lasting inode numbers, as `du -x` expects
	}
	for _, options := range choices {
		err = unix.Mount(source, layer.Target, "overlay", flags, folders+options)
		if !errors.Is(err, unix.EINVAL) {
			break
		}
	}
	if err != nil {
		return fmt.Errorf("mount overlayfs with its changes in %s: %w", layer.Upper, err)
	}
	return nil
}

// Forget has a layer drop the names and files that it has looked at, and that no process is using.
func Forget(target string) error { return unix.Mount("", target, "", unix.MS_REMOUNT|flags, "") }

// Detach takes a layer out of the tree, also while it is in use.
func Detach(target string) error {
	// The last to let go of a mount waits while the kernel takes it apart. This leaves that to the background.
	fd, err := unix.Open(target, unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return err
	}
	defer func() { go unix.Close(fd) }()
	return unix.Unmount(target, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
}
