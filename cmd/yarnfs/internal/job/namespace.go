package job

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"runtime"
	"slices"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/overlay"
	"github.com/yarnfs/yarnfs/mount/control"
)

// An ordinary user can mount layers only in a user namespace. So the job starts as this binary, in such a
// namespace, and becomes its command once it has mounted them.

// EnterCommand is the hidden subcommand that must call Enter.
const EnterCommand = "run-in-layers"

// leaseFD is where that process reads its lease.
const leaseFD = 3

// overlayCapabilities are what overlayfs needs to mount, and to copy a file up.
var overlayCapabilities = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN}

// startInLayers returns the pid of the process that will become the command.
func startInLayers(dir string, lease control.Lease, command []string) (int, error) {
	fd, err := unix.MemfdCreate("yarnfs-lease", unix.MFD_CLOEXEC)
	if err != nil {
		return 0, err
	}
	file := os.NewFile(uintptr(fd), "lease")
	defer file.Close()
	text, err := json.Marshal(lease)
	if err == nil {
		_, err = file.WriteAt(text, 0)
	}
	if err != nil {
		return 0, err
	}
	same := func(id int) []syscall.SysProcIDMap {
		return []syscall.SysProcIDMap{{ContainerID: id, HostID: id, Size: 1}}
	}
	pid, err := syscall.ForkExec("/proc/self/exe", slices.Concat([]string{os.Args[0], EnterCommand, dir}, command), &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2, leaseFD: file.Fd()},
		Sys: &syscall.SysProcAttr{
			Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS, AmbientCaps: overlayCapabilities,
			UidMappings: same(os.Geteuid()), GidMappings: same(os.Getegid()),
		},
	})
	if err != nil {
		return 0, fmt.Errorf("--writable needs a user namespace, and none can be made: %w; use a mount that root runs, with --socket", err)
	}
	return pid, nil
}

// Enter mounts the lease's layers, makes the links in dir, and becomes the command. It returns only if that fails.
func Enter(dir string, command []string) (status int, err error) {
	runtime.LockOSThread() // capabilities belong to a thread
	var lease control.Lease
	file := os.NewFile(leaseFD, "lease")
	if err := errors.Join(json.NewDecoder(file).Decode(&lease), file.Close()); err != nil {
		return ExitFailed, fmt.Errorf("this command is for `yarnfs run` to start: %w", err)
	}
	for _, layer := range lease.Layers {
		if err := overlay.MountAsUser(layer); err != nil {
			return ExitFailed, fmt.Errorf("%w; --writable needs Linux 5.11, and a cache on a file system with extended attributes", err)
		}
	}
	if err := enter(dir, lease); err != nil {
		return ExitFailed, err
	}
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return ExitFailed, fmt.Errorf("give up the capabilities: %w", err)
	}
	return execute(command, func(program string, args []string) error { return syscall.Exec(program, args, os.Environ()) })
}
