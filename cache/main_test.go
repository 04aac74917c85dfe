package cache

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"syscall"
	"testing"
	"time"

	"go.uber.org/goleak"
	"golang.org/x/sys/unix"
)

const ownMountsVariable = "YARNFS_TEST_OWN_MOUNTS"

// TestMain moves to a mount namespace of its own where it may, so that not even a test that is
// killed leaves a mount behind.
func TestMain(m *testing.M) {
	if !canMount() {
		runtime.LockOSThread() // the parent-death signal follows the thread
		again := exec.Command("/proc/self/exe", os.Args[1:]...)
		again.Env = append(os.Environ(), ownMountsVariable+"=1")
		again.Stdout, again.Stderr = os.Stdout, os.Stderr
		again.SysProcAttr = &syscall.SysProcAttr{Unshareflags: syscall.CLONE_NEWNS, Pdeathsig: syscall.SIGKILL}
		if again.Start() == nil {
			_ = again.Wait()
			os.Exit(again.ProcessState.ExitCode())
		}
		runtime.UnlockOSThread()
	}
	goleak.VerifyTestMain(m)
}

func canMount() bool { return os.Getenv(ownMountsVariable) != "" }

func needMounts(t *testing.T) {
	t.Helper()
	if canMount() {
		return
	}
	if os.Getenv("CI") == "true" {
		t.Fatal("this test mounts small disks, which needs root")
	}
	t.Skip("this test mounts small disks, which needs root")
}

func mountDisk(t *testing.T, dir string, size int64) {
	t.Helper()
	must(t, unix.Mount("tmpfs", dir, "tmpfs", 0, fmt.Sprintf("size=%d,mode=755", size)))
	t.Cleanup(func() { _ = unix.Unmount(dir, unix.MNT_DETACH) })
}

// openTempDir differs from t.TempDir in that all may enter it, as a PUBLIC source requires.
func openTempDir(t *testing.T) string {
	t.Helper()
	dir, err := os.MkdirTemp("", "yarnfs-cache-")
	must(t, err)
	must(t, os.Chmod(dir, 0o755))
	t.Cleanup(func() { removeTree(t, dir) })
	return dir
}

// unseal lets a user other than root change a complete tree.
func unseal(top string) {
	_ = filepath.WalkDir(top, func(name string, e fs.DirEntry, err error) error {
		if err == nil && e.Type() != fs.ModeSymlink && os.Geteuid() != 0 {
			_ = os.Chmod(name, 0o755)
		}
		return nil
	})
}

func removeTree(t *testing.T, top string) {
	t.Helper()
	unseal(top)
	must(t, os.RemoveAll(top))
}

func openBelow(dir string) (open []string) {
	links, _ := filepath.Glob("/proc/self/fd/*")
	for _, link := range links {
		if target, _ := os.Readlink(link); strings.HasPrefix(target, dir) && !strings.HasPrefix(filepath.Base(target), "disk") { // a loop disk holds its own root
			open = append(open, target)
		}
	}
	return open
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, kind error) {
	t.Helper()
	if !errors.Is(err, kind) {
		t.Fatalf("got the error %v, want %v", err, kind)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

func eventually(t *testing.T, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// together starts work n times at once, and returns the function that waits for the errors.
func together(n int, work func(i int) error) (join func() error) {
	results := make(chan error, n)
	for i := range n {
		go func() { results <- work(i) }()
	}
	return func() (err error) {
		for range n {
			err = errors.Join(err, <-results)
		}
		return err
	}
}
