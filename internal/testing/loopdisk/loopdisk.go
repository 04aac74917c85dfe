// Package loopdisk gives a test a small ext4 disk of its own, which it can fill or freeze. It needs root.
package loopdisk

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// The ioctls of linux/fs.h.
const (
	fiFreeze = 0xc0045877
	fiThaw   = 0xc0045878
)

// guardScript thaws and unmounts the disk once it hears no more from the test. It cannot wait for the end
// of its input alone: a killed process with a thread on a frozen disk keeps its descriptors.
const guardScript = `
while read -r -t 15; do :; done
fsfreeze --unfreeze /proc/self/fd/3
umount --lazy --no-canonicalize "$1"`

// TB is the part of testing.TB that a disk needs.
type TB interface {
	Helper()
	Cleanup(func())
	Fatal(args ...any)
}

// Disk is a mounted file system on a loop device.
type Disk struct {
	// Dir is where it is mounted.
	Dir string

	tb   TB
	root *os.File
}

// New mounts an empty disk of size bytes at dir, which must exist, until the test ends. It has about the
// given number of inodes, or for 0 the usual number. No blocks are kept back for root.
func New(tb TB, dir string, size int64, inodes int) *Disk {
	tb.Helper()
	d := &Disk{Dir: dir, tb: tb}
	d.check(mount(dir, size, inodes))
	if err := d.startGuard(); err != nil {
		tb.Fatal(errors.Join(err, unix.Unmount(dir, unix.MNT_DETACH)))
	}
	return d
}

func (d *Disk) check(err error) {
	d.tb.Helper()
	if err != nil {
		d.tb.Fatal(fmt.Errorf("the disk at %s: %w", d.Dir, err))
	}
}

// mount leaves the image without a name, so that it and the loop device go with the mount.
func mount(dir string, size int64, inodes int) error {
	image, err := os.CreateTemp("", "yarnfs-loopdisk-")
	if err != nil {
		return err
	}
	defer os.Remove(image.Name())
	if err := errors.Join(image.Truncate(size), image.Close()); err != nil {
		return err
	}
	args := []string{"-q", "-F", "-b", "4096", "-m", "0", "-E", "nodiscard,lazy_journal_init=1"}
	if inodes > 0 {
		args = append(args, "-N", strconv.Itoa(inodes))
	}
	if err := run("mkfs.ext4", append(args, image.Name())...); err != nil {
		return err
	}
	return run("mount", "-t", "ext4", "-o", "loop,noinit_itable", image.Name(), dir)
}

func run(name string, args ...string) error {
	if output, err := exec.Command(name, args...).CombinedOutput(); err != nil {
		return fmt.Errorf("%s: %w: %s", name, err, output)
	}
	return nil
}

func (d *Disk) startGuard() (err error) {
	if d.root, err = os.Open(d.Dir); err != nil {
		return err
	}
	guard := exec.Command("bash", "-c", guardScript, "loopdisk-guard", d.Dir)
	guard.Dir, guard.ExtraFiles = "/", []*os.File{d.root}
	guard.SysProcAttr = &syscall.SysProcAttr{Setsid: true} // out of reach of what kills the test's group
	input, err := guard.StdinPipe()
	if err == nil {
		err = guard.Start()
	}
	if err != nil {
		return errors.Join(err, d.root.Close())
	}
	ended := make(chan struct{})
	go showLife(input, ended)
	d.tb.Cleanup(func() {
		close(ended)
		_ = input.Close()
		_ = guard.Wait() // it fails if the test has unmounted the disk itself
		_ = d.root.Close()
	})
	return nil
}

func showLife(guard io.Writer, ended <-chan struct{}) {
	for {
		select {
		case <-ended:
			return
		case <-time.After(time.Second):
			_, _ = io.WriteString(guard, "\n") // it fails only if the guard has gone
		}
	}
}

// Fill takes all the room that is left, as another program might, until the result is called.
func (d *Disk) Fill() (free func()) {
	d.tb.Helper()
	filler, err := os.CreateTemp(d.Dir, "filler-")
	d.check(err)
	defer filler.Close()
	// A large write fails while there is still room for smaller ones.
	for _, size := range []int{1 << 20, 4096} {
		for err = nil; err == nil; {
			_, err = filler.Write(make([]byte, size))
		}
		if !errors.Is(err, unix.ENOSPC) {
			d.check(err)
		}
		d.check(filler.Sync())
	}
	return func() { d.check(os.Remove(filler.Name())) }
}

// Freeze makes every change to the disk wait, in a way that no signal ends. Reads go on. The disk is thawed
// before the clean-ups that the test has registered so far.
func (d *Disk) Freeze() {
	d.tb.Helper()
	d.check(unix.IoctlSetInt(int(d.root.Fd()), fiFreeze, 0))
	d.tb.Cleanup(d.Thaw)
}

// Thaw does nothing to a disk that is not frozen.
func (d *Disk) Thaw() {
	d.tb.Helper()
	if err := unix.IoctlSetInt(int(d.root.Fd()), fiThaw, 0); !errors.Is(err, unix.EINVAL) {
		d.check(err)
	}
}
