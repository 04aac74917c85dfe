package engine

import (
	"errors"
	"fmt"
	"os"
	"runtime"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/nmagent/internal/process/supervisor"
)

// mountInto shows a folder of the node's in a running container, at the same path. The engine has no call for that.
func mountInto(process supervisor.Record, folder *os.File) error {
	if os.Geteuid() != 0 {
		return errors.New("only a node agent that is root can add resources to a running container")
	}
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/mnt", process.PID))
	if err == nil {
		defer namespace.Close()
	}
	if err != nil || !process.Runs() { // asked after the open, so that the pid was still the container's
		return errors.New("its first process has ended, or the node agent cannot see it")
	}
	tree, err := unix.OpenTree(int(folder.Fd()), "", unix.OPEN_TREE_CLONE|unix.OPEN_TREE_CLOEXEC|unix.AT_EMPTY_PATH)
	if err != nil {
		return fmt.Errorf("bind %s, which takes Linux 5.2: %w", folder.Name(), err)
	}
	defer unix.Close(tree)
	done := make(chan error)
	go func() {
		// Never unlocked: the thread moves into the container, and ends with this goroutine.
		runtime.LockOSThread()
		done <- attach(namespace, tree, folder.Name())
	}()
	return <-done
}

// attach leaves its thread in the namespace. Links in the image then cannot lead out of the container.
func attach(namespace *os.File, tree int, path string) error {
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return os.NewSyscallError("unshare", err)
	}
	if err := unix.Setns(int(namespace.Fd()), unix.CLONE_NEWNS); err != nil {
		return os.NewSyscallError("setns", err)
	}
	unix.Umask(0o022)
	// Nothing can be mounted on a folder that has been deleted, so an earlier mount goes first. Open files stay good.
	_ = unix.Unmount(path, unix.MNT_DETACH|unix.UMOUNT_NOFOLLOW)
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	if err := unix.MoveMount(tree, "", unix.AT_FDCWD, path, unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return &os.PathError{Op: "mount", Path: path, Err: err}
	}
	return os.NewSyscallError("mount", unix.Mount("", path, "", unix.MS_PRIVATE, ""))
}
