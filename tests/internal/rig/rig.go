// Package rig runs the real yarnfs binary, on real mounts, for tests.
//
// Each test gets a Rig: a folder of its own, and an environment that holds nothing of the caller's
// Hadoop or yarnfs set-up. When the test ends the rig stops what it started, and fails the test if a
// process, a mount or a race report is left.
package rig

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"
)

const (
	// Patience bounds each wait. It is long, because it only has to tell slow from stuck.
	Patience = time.Minute
	// lifetime bounds a whole test. Killing its mounts frees a test that is stuck reading one.
	lifetime     = 5 * time.Minute
	pollInterval = 10 * time.Millisecond

	// Nobody is an ordinary user that every machine has.
	Nobody = 65534
)

// Rig is one test's share of the machine.
type Rig struct {
	tb testing.TB
	// Root holds all of the test's files. Every user can enter it.
	Root string
	// TmpDir and Home are $TMPDIR and $HOME of every command. Every user can write there.
	TmpDir, Home string
	// Env is the environment of every command. Tests may append to it.
	Env []string

	user      int      // whom commands run as by default
	namespace *Process // keeps the rig's mount namespace alive, if it has one
	watchdog  *time.Timer
}

// New makes a rig whose commands run as root. Call t.Parallel first.
func New(tb testing.TB) *Rig {
	tb.Helper()
	if os.Geteuid() != 0 {
		unavailable(tb, "mounting needs root")
	}
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		unavailable(tb, err.Error())
	}
	_ = device.Close()
	binary := Binary(tb)
	r := &Rig{tb: tb}
	r.Root, err = openTempDir("", "yarnfs-test-")
	Check(tb, err)
	r.watchdog = time.AfterFunc(lifetime, func() { r.killAll() })
	tb.Cleanup(func() {
		if !r.watchdog.Stop() {
			tb.Error("the test outlived its limit, and its processes were killed")
		}
		r.finish()
	})
	r.TmpDir, r.Home = r.sharedDir("tmp"), r.sharedDir("home")
	r.Env = []string{
		r.marker(), "TMPDIR=" + r.TmpDir, "HOME=" + r.Home, "LC_ALL=C.UTF-8",
		"PATH=" + filepath.Dir(binary) + ":/usr/bin:/bin:" + os.Getenv("PATH"),
		"GORACE=" + os.Getenv("GORACE") + " atexit_sleep_ms=0 log_path=" + filepath.Join(r.sharedDir("races"), "report"),
	}
	return r
}

// For returns the same rig for a subtest, to which its failures and clean-ups then belong.
func (r *Rig) For(tb testing.TB) *Rig {
	sub := *r
	sub.tb = tb
	return &sub
}

// Extend gives a long test that much more than the usual lifetime, from now.
func (r *Rig) Extend(by time.Duration) { r.watchdog.Reset(lifetime + by) }

// NewRootless makes a rig whose commands run as Nobody, who can mount there. Distributions make
// /dev/fuse 0666 but containers do not, so the commands share a mount namespace with such a node.
// The test itself cannot see into their mounts.
func NewRootless(tb testing.TB) *Rig {
	tb.Helper()
	Need(tb, "fusermount3")
	r := newInNamespace(tb, `mount -t tmpfs tmpfs "$1" && cp -a /dev/fuse "$1" && chmod 666 "$1/fuse" &&
		mount --bind "$1/fuse" /dev/fuse && umount -l "$1"`)
	r.user = Nobody
	return r
}

// NewIdle makes a rig whose commands are told that the cores are free, however many other tests run.
// The test itself sees into their mounts only through /proc/PID/root.
func NewIdle(tb testing.TB) *Rig {
	tb.Helper()
	return newInNamespace(tb, `echo '0.00 0.00 0.00 1/1 1' >"$1/loadavg" && mount --bind "$1/loadavg" /proc/loadavg`)
}

// newInNamespace makes a rig whose commands share a mount namespace. A script sets that up, with a folder as $1.
func newInNamespace(tb testing.TB, script string) *Rig {
	tb.Helper()
	Need(tb, "unshare", "nsenter")
	r := New(tb)
	holder := r.Command("unshare", "--mount", "--propagation", "private", "sh", "-c", script+" && echo ready && read _", "sh", r.Dir())
	r.namespace = holder.launch()
	r.namespace.Await("ready")
	return r
}

// Dir makes a fresh directory that every user can read, owned by the rig's user.
func (r *Rig) Dir() string {
	r.tb.Helper()
	dir, err := openTempDir(r.Root, "d")
	Check(r.tb, err)
	Check(r.tb, os.Chown(dir, r.user, r.user))
	return dir
}

// File writes a file that every user can read, into a fresh directory.
func (r *Rig) File(name string, content []byte) string {
	r.tb.Helper()
	path := filepath.Join(r.Dir(), name)
	Check(r.tb, os.WriteFile(path, content, 0o644))
	return path
}

// Wipe takes a folder away in one step, and then deletes it. A server that has it open may still write there.
func (r *Rig) Wipe(dir string) {
	r.tb.Helper()
	gone := dir + ".gone"
	Check(r.tb, os.Rename(dir, gone))
	Eventually(r.tb, gone+" to be deleted", func() bool { return os.RemoveAll(gone) == nil })
}

func (r *Rig) sharedDir(name string) string {
	dir := filepath.Join(r.Root, name)
	Check(r.tb, os.Mkdir(dir, 0o700))
	Check(r.tb, os.Chmod(dir, 0o777|os.ModeSticky))
	return dir
}

// procDir is a process from which the rig's mounts can be seen.
func (r *Rig) procDir() string {
	if r.namespace == nil {
		return "/proc/self"
	}
	return "/proc/" + strconv.Itoa(r.namespace.PID)
}

// Need skips the test if a program is missing, or fails it when CI=true.
func Need(tb testing.TB, programs ...string) {
	tb.Helper()
	for _, program := range programs {
		if _, err := exec.LookPath(program); err != nil {
			unavailable(tb, err.Error())
		}
	}
}

func unavailable(tb testing.TB, reason string) {
	tb.Helper()
	if os.Getenv("CI") == "true" {
		tb.Fatal(reason)
	}
	tb.Skip(reason)
}

// Check ends the test on an error.
func Check(tb testing.TB, err error) {
	tb.Helper()
	if err != nil {
		tb.Fatal(err)
	}
}

// Eventually ends the test if done does not become true. What completes "waiting for".
func Eventually(tb testing.TB, what string, done func() bool) {
	tb.Helper()
	if !poll(Patience, done) {
		tb.Fatalf("gave up waiting for %s", what)
	}
}

func poll(limit time.Duration, done func() bool) bool {
	for deadline := time.Now().Add(limit); !done(); time.Sleep(pollInterval) {
		if time.Now().After(deadline) {
			return false
		}
	}
	return true
}

// Mentions fails the test unless text holds each of the parts.
func Mentions(tb testing.TB, text string, parts ...string) {
	tb.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			tb.Errorf("no %q in:\n%s", part, clip(text))
		}
	}
}

func clip(text string) string {
	const kept = 4000
	if len(text) <= kept {
		return text
	}
	return fmt.Sprintf("[%d bytes left out]%s", len(text)-kept, text[len(text)-kept:])
}
