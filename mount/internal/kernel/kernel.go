// Package kernel makes and removes mounts: the FUSE mount, the read-only view of each disk, and the
// directory below which layers are mounted.
package kernel

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"github.com/moby/sys/mountinfo"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/unixsock"
)

const (
	fsType      = "fuse.yarnfs"
	fusermount  = "fusermount3"
	commonFlags = unix.MS_RDONLY | unix.MS_NOSUID | unix.MS_NODEV
)

// Attach mounts, and returns the descriptor that the requests come from.
func Attach(mountPoint string) (*os.File, error) {
	if os.Geteuid() != 0 {
		return attachAsUser(mountPoint)
	}
	// Not os.Open, which would make the descriptor non-blocking.
	fd, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, fmt.Errorf("open /dev/fuse: %w; load the fuse module, or give the container that device", err)
	}
	device := os.NewFile(uintptr(fd), "/dev/fuse")
	options := fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=%d,default_permissions,allow_other", fd, os.Getegid())
	if err := unix.Mount("yarnfs", mountPoint, fsType, commonFlags, options); err != nil {
		if errors.Is(err, unix.EPERM) {
			err = fmt.Errorf("%w; in a container, root needs CAP_SYS_ADMIN to mount", err)
		}
		return nil, errors.Join(fmt.Errorf("mount %s: %w", mountPoint, err), device.Close())
	}
	return device, nil
}

// attachAsUser has the setuid helper mount, and pass the descriptor back over a socket.
func attachAsUser(mountPoint string) (*os.File, error) {
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_SEQPACKET|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return nil, err
	}
	defer unix.Close(pair[0])
	theirs := os.NewFile(uintptr(pair[1]), "fusermount")
	cmd := exec.Command(fusermount, "-o", "ro,nosuid,nodev,default_permissions,fsname=yarnfs,subtype=yarnfs", "--", mountPoint)
	cmd.Env, cmd.ExtraFiles = []string{"_FUSE_COMMFD=3"}, []*os.File{theirs}
	output, err := cmd.CombinedOutput()
	_ = theirs.Close()
	if err != nil {
		return nil, fmt.Errorf("mount %s: %w: %s (an ordinary user needs the fuse3 package, and /dev/fuse with mode 0666)",
			mountPoint, err, bytes.TrimSpace(output))
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(pair[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC)
	if err == nil {
		if files, _ := unixsock.ParseFiles(control[:n], "/dev/fuse"); len(files) == 1 {
			return files[0], nil
		}
	}
	return nil, errors.Join(fmt.Errorf("mount %s: %s passed no descriptor", mountPoint, fusermount), err, Detach(mountPoint))
}

// Detach takes a mount out of the tree, also while it is in use.
func Detach(mountPoint string) error {
	if os.Geteuid() == 0 {
		return unix.Unmount(mountPoint, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	}
	if output, err := exec.Command(fusermount, "-u", "-z", "--", mountPoint).CombinedOutput(); err != nil {
		return fmt.Errorf("unmount %s: %w: %s", mountPoint, err, bytes.TrimSpace(output))
	}
	return nil
}

// topMount returns the uppermost mount at a path without symlinks, or nil. It does not touch the path.
func topMount(path string) (*mountinfo.Info, error) {
	mounts, err := mountinfo.GetMounts(func(m *mountinfo.Info) (skip, stop bool) { return m.Mountpoint != path, false })
	if len(mounts) == 0 {
		return nil, err
	}
	return mounts[len(mounts)-1], err
}

// PrepareMountPoint makes the directory, clears a mount whose processes were all killed, and returns the
// path as the kernel will list it.
func PrepareMountPoint(path string) (resolved string, cleared bool, err error) {
	if err := os.MkdirAll(filepath.Dir(path), 0o755); err != nil {
		return "", false, err
	}
	if resolved, err = filepath.EvalSymlinks(path); err != nil { // missing, or a dead mount
		parent, err := filepath.EvalSymlinks(filepath.Dir(path))
		if err != nil {
			return "", false, err
		}
		resolved = filepath.Join(parent, filepath.Base(path))
	}
	for {
		m, err := topMount(resolved)
		if err != nil {
			return "", false, err
		}
		if m == nil || m.FSType != fsType {
			return resolved, cleared, os.MkdirAll(resolved, 0o755)
		}
		// Unlike stat, statfs is never answered from the kernel's cache.
		if err := unix.Statfs(resolved, new(unix.Statfs_t)); !errors.Is(err, unix.ENOTCONN) && !errors.Is(err, unix.ECONNABORTED) {
			return "", false, fmt.Errorf("yarnfs is already mounted at %s; stop that mount, or give another mount point", resolved)
		}
		if err := Detach(resolved); err != nil {
			return "", false, fmt.Errorf("clear the stale mount at %s: %w", resolved, err)
		}
		cleared = true
	}
}

// Visible tells whether this process has a yarnfs mount at mountPoint. It does not touch the mount.
func Visible(mountPoint string) (bool, error) {
	m, err := topMount(mountPoint)
	return m != nil && m.FSType == fsType, err
}

// Ended tells whether the device's mount has been unmounted or aborted.
func Ended(device *os.File) bool {
	fds := []unix.PollFd{{Fd: int32(device.Fd())}}
	_, err := unix.Poll(fds, 0)
	return err == nil && fds[0].Revents&unix.POLLERR != 0
}

// Unmount closes the device, and detaches its mount.
func Unmount(mountPoint string, device *os.File) error {
	ours, err := Visible(mountPoint)
	// If someone else has unmounted or aborted the mount, the path may be a newer mount's by now.
	ended := Ended(device)
	// Closing first fails the requests that still wait, and the helper's own look at the path too.
	_ = device.Close()
	if ours && (!ended || unix.Statfs(mountPoint, new(unix.Statfs_t)) != nil) {
		return abort(mountPoint)
	}
	return err
}

// abort is Detach that also fails the waiting requests while a stuck server has the device open. Only root may.
func abort(mountPoint string) error {
	if os.Geteuid() == 0 && unix.Unmount(mountPoint, unix.MNT_FORCE|unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW) == nil {
		return nil
	}
	return Detach(mountPoint)
}
