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
)

// An ordinary user can mount layers only in a user namespace. So the job starts as this binary, in such a
// namespace, and becomes its command once it has mounted them. A job that cannot share the relay of a kept working
// directory starts in the same way, and mounts a relay of its own.

var errWritable = errors.New("--writable mounts its own layers")

// EnterCommand is the hidden subcommand that must call Enter.
const EnterCommand = "run-in-layers"

// placeFD is where that process reads its place.
const placeFD = 3

// overlayCapabilities are what overlayfs needs to mount, and to copy a file up.
var overlayCapabilities = []uintptr{unix.CAP_SYS_ADMIN, unix.CAP_DAC_OVERRIDE, unix.CAP_FOWNER, unix.CAP_CHOWN}

// startInNamespace returns the pid of the process that will become the command.
func startInNamespace(at place, command []string, why error) (int, error) {
	fd, err := unix.MemfdCreate("yarnfs-place", unix.MFD_CLOEXEC)
	if err != nil {
		return 0, err
	}
	file := os.NewFile(uintptr(fd), "place")
	defer file.Close()
	text, err := json.Marshal(at)
	if err == nil {
		_, err = file.WriteAt(text, 0)
	}
	if err != nil {
		return 0, err
	}
	pid, err := syscall.ForkExec("/proc/self/exe", slices.Concat([]string{os.Args[0], EnterCommand}, command), &syscall.ProcAttr{
		Env: os.Environ(), Files: []uintptr{0, 1, 2, placeFD: file.Fd()}, Sys: namespaceFor(at),
	})
	if errors.Is(why, errWritable) && err != nil {
		return 0, fmt.Errorf("--writable needs a user namespace, and none can be made: %w; use a mount that root runs, with --socket", err)
	} else if err != nil {
		return 0, fmt.Errorf("%w, and no namespace can be made to keep them apart: %w; give this run a --workdir of its own", why, err)
	}
	return pid, nil
}

// namespaceFor spares root a user namespace, unless it is to mount an ordinary user's layers.
func namespaceFor(at place) *syscall.SysProcAttr {
	if os.Geteuid() == 0 && len(at.Lease.Layers) == 0 {
		return &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWNS}
	}
	same := func(id int) []syscall.SysProcIDMap {
		return []syscall.SysProcIDMap{{ContainerID: id, HostID: id, Size: 1}}
	}
	return &syscall.SysProcAttr{
		Cloneflags: unix.CLONE_NEWUSER | unix.CLONE_NEWNS, AmbientCaps: overlayCapabilities,
		UidMappings: same(os.Geteuid()), GidMappings: same(os.Getegid()),
	}
}

// mountOwnRelay covers the relay in this namespace alone.
func mountOwnRelay(relay string) error {
	err := unix.Mount("", "/", "", unix.MS_REC|unix.MS_SLAVE, "")
	if err == nil {
		err = unix.Mount("yarnfs-links", relay, "tmpfs", unix.MS_NOSUID|unix.MS_NODEV, "mode=700")
	}
	if err != nil {
		return fmt.Errorf("mount a folder for the job's links at %s: %w; give it a --workdir of its own", relay, err)
	}
	return nil
}

// Enter mounts what the job needs, makes its links, and becomes the command. It returns only if that fails.
func Enter(command []string) (status int, err error) {
	runtime.LockOSThread() // capabilities belong to a thread
	var at place
	file := os.NewFile(placeFD, "place")
	if err := errors.Join(json.NewDecoder(file).Decode(&at), file.Close()); err != nil {
		return ExitFailed, fmt.Errorf("this command is for `yarnfs run` to start: %w", err)
	}
	for _, layer := range at.Lease.Layers {
		if err := overlay.MountAsUser(layer); err != nil {
			return ExitFailed, fmt.Errorf("%w; --writable needs Linux 5.11, and a cache on a file system with extended attributes", err)
		}
	}
	if at.sharesLinks() {
		if err := mountOwnRelay(at.Kept.Relay); err != nil {
			return ExitFailed, err
		}
	}
	if err := at.enter(); err != nil {
		return ExitFailed, err
	}
	if err := unix.Prctl(unix.PR_CAP_AMBIENT, unix.PR_CAP_AMBIENT_CLEAR_ALL, 0, 0, 0); err != nil {
		return ExitFailed, fmt.Errorf("give up the capabilities: %w", err)
	}
	return execute(command, func(program string, args []string) error { return syscall.Exec(program, args, os.Environ()) })
}
