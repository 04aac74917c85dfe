package faults

import (
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func (n *node) cached() string {
	n.t.Helper()
	var names []string
	for _, r := range n.mount.List() {
		names = append(names, filepath.Base(r.URL))
	}
	slices.Sort(names)
	return strings.Join(names, " ")
}

// awaitEmpty waits until nothing is cached, and the disks have their space back.
func (n *node) awaitEmpty() {
	n.t.Helper()
	rig.Eventually(n.t, "the cache to be empty", func() bool {
		_, bytes := n.diskUse()
		return n.cached() == "" && bytes < mib
	})
}

// gc also looks for dead callers.
func (n *node) gc() {
	n.t.Helper()
	_, err := n.mount.Client.Clean(n.mount.Context())
	rig.Check(n.t, err)
}

func TestLeaseLastsWhileItsJobDoes(t *testing.T) {
	n := localNode(t, targetKey+"0", cleanupKey+"50")
	r := n.reader("--archives", eachFormat(n.archive, 3))
	r.read(part(0))
	n.killServer(syscall.SIGKILL)
	n.gc()
	r.read(part(1))

	// The rig closes the input of a command that has ended, so this job reads a pipe of its own.
	self, err := os.Executable()
	rig.Check(t, err)
	pipe := filepath.Join(n.Dir(), "patterns")
	rig.Check(t, syscall.Mkfifo(pipe, 0o600))
	patterns, err := os.OpenFile(pipe, os.O_RDWR, 0)
	rig.Check(t, err)
	defer patterns.Close()
	orphan := n.mount.Run("--fill", "none", "--archives", n.archive("orphan.zip", 2)).
		Script(`"$1" `+readerCommand+` "$3" <"$2" & wait`, self, pipe, rereadPause().String()).Start()
	orphan.Await(n.TmpDir)
	orphan.Signal(syscall.SIGKILL)
	orphan.Wait()
	r.finish()
	for i := range 2 {
		n.gc()
		equal(t, "what is cached", n.cached(), "orphan.zip")
		_, err = patterns.WriteString(part(i) + "\n")
		rig.Check(t, err)
		rig.Eventually(t, "the orphan to read", func() bool { return strings.Count(orphan.Stdout(), "\n"+passed) > i })
		n.killServer(syscall.SIGKILL)
	}
	equal(t, "the orphan's errors", orphan.Stderr(), "")
	rig.Check(t, patterns.Close())
	n.awaitEmpty()
	rig.Mentions(t, n.mount.Log(), "reap")
	left, _ := filepath.Glob(filepath.Join(n.TmpDir, "*"))
	equal(t, "working directories", len(left), 0)
}

// lease is an agent's, which is bound to no process.
func (n *node) lease(id, app string, visibility resource.Visibility, archive string) string {
	n.t.Helper()
	lease, err := n.mount.Client.Lease(n.mount.Context(), id, control.LeaseRequest{App: app, Fill: resource.FillNone,
		Resources: []resource.Resource{{URL: "file://" + archive, Type: resource.Archive, Visibility: visibility}}})
	rig.Check(n.t, err)
	return lease.Resources[0].Path
}

func (n *node) release(id string) {
	n.t.Helper()
	_, err := n.mount.Client.Release(n.mount.Context(), id)
	rig.Check(n.t, err)
}

func TestAgentsLeaseSurvivesTheWholeMount(t *testing.T) {
	n := localNode(t, targetKey+"0", cleanupKey+"50")
	path := n.lease("container_1", "", resource.Private, n.archive("a.tar.gz", 3))
	abort := func() {
		n.mount.Signal(syscall.SIGTERM)
		n.mount.Signal(syscall.SIGINT)
		n.mount.Wait()
	}
	for i, stop := range []func(){n.mount.KillBoth, abort, nil} {
		n.gc()
		r := n.reader()
		r.read(filepath.Join(path, strconv.Itoa(i), "*"))
		r.finish()
		if stop != nil {
			stop()
			n.mount.Start()
		}
	}
	n.release("container_1")
	n.awaitEmpty()
}

func TestEvictionTakesTheOldestThatIsNotLeased(t *testing.T) {
	n := localNode(t, targetKey+"8") // three archives, and the timer is far off
	held := n.reader("--archives", n.archive("held.zip", 2))
	held.read(part(0))
	use := func(archive string) { n.mount.Run("--fill", "eager", "--archives", archive, "--", "true").Output() }
	first := n.archive("1.tar", 2)
	use(first)
	use(n.archive("2.tar", 2))
	use(first)
	n.killServer(syscall.SIGKILL) // the order of use is kept
	use(n.archive("3.tar", 2))
	equal(t, "what is cached", n.cached(), "1.tar 3.tar held.zip")

	large := n.reader("--archives", n.archive("large.tar", 8)) // the target refuses no lease
	large.read("*/*/*")
	equal(t, "what is cached", n.cached(), "held.zip large.tar")
	n.mount.Yarnfs("cache", "evict", strconv.FormatUint(n.mount.Resource("held.zip").ID, 10)).Run().Want(1, "is in use")
	held.read(part(1))
	held.finish()
	large.finish()
}

func TestApplicationResourcesGoWithTheApplication(t *testing.T) {
	n := localNode(t)
	flags := []string{"--app", "application_1_0001", "--visibility", "application", "--archives", n.archive("run.zip", 3)}
	first, second := n.reader(flags...), n.reader(flags...)
	first.read(part(0))
	first.finish()
	n.killServer(syscall.SIGKILL)
	second.read(part(1))
	second.finish()
	n.awaitEmpty()

	// An agent ends the application itself. What a container still holds waits for it.
	const app = "application_1_0002"
	n.lease("container_1", app, resource.Application, n.archive("idle.zip", 1))
	n.release("container_1")
	path := n.lease("container_2", app, resource.Application, n.archive("held.zip", 1))
	equal(t, "what is cached", n.cached(), "held.zip idle.zip")
	rig.Check(t, n.mount.Client.EndApplication(n.mount.Context(), app))
	n.killServer(syscall.SIGKILL)
	equal(t, "what is cached", n.cached(), "held.zip")
	r := n.reader()
	r.read(path + "/0/*")
	r.finish()
	n.release("container_2")
	n.awaitEmpty()
}

func TestDeletionIsDelayedAndResumes(t *testing.T) {
	n := localNode(t, targetKey+"0", "yarn.nodemanager.delete.debug-delay-sec=3600")
	n.mount.Run("--fill", "eager", "--archives", n.archive("a.tar", 2), "--", "true").Output()
	n.killServer(syscall.SIGKILL)
	n.gc()
	equal(t, "what is cached", n.cached(), "")
	if _, bytes := n.diskUse(); bytes < 2*mib {
		t.Errorf("only %.0f bytes were kept for debugging", bytes)
	}
	n.mount.KillBoth()
	n.mount.Define = []string{"yarn.nodemanager.delete.debug-delay-sec=1"}
	n.mount.Start()
	n.awaitEmpty()
}
