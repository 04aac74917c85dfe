package cache

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/testing/failpoint"
)

const quickTimeout = diskhealth.TimeoutKey + "=500ms"

// hang holds the steps on a disk until thaw is called: those that write, and with reads the others too.
func (n *node) hang(i int, reads bool) (thaw func()) {
	thawed := make(chan struct{})
	n.steps.BeforeEach(func(name string, step failpoint.Step) {
		isRead := slices.Contains([]string{"disk read", "disk peek", "disk survey"}, name) || strings.HasPrefix(name, "disk open") && !strings.HasSuffix(name, ".tmp")
		if strings.HasPrefix(step.Path, n.dirs[i]+"/") && (reads || !isRead) {
			<-thawed
		}
	})
	thaw = sync.OnceFunc(func() { close(thawed) })
	n.t.Cleanup(thaw)
	return thaw
}

func (n *node) awaitDisks(states string) {
	n.t.Helper()
	eventually(n.t, "the disks are "+states, func() bool { return n.diskStates() == states })
}

func forHangs(t *testing.T, test func(t *testing.T, reads bool)) {
	t.Parallel()
	t.Run("frozen", func(t *testing.T) { test(t, false) })
	t.Run("dead", func(t *testing.T) { test(t, true) })
}

func TestHungDiskIsPassedOverUntilItAnswers(t *testing.T) {
	forHangs(t, func(t *testing.T, reads bool) {
		n := newNode(t, quickTimeout)
		thaw := n.hang(0, reads)
		equal(t, "disks", n.placements(3), "111")
		equal(t, "states", n.diskStates(), "hung good")
		thaw()
		n.awaitDisks("good good")
		equal(t, "disks", n.placements(2), "01")
		n.release("placed")
		n.wantAccountsRight()
		eventually(t, "what was begun there has gone", func() bool { return len(n.folders()) == 5 })
	})
}

func TestStoreLeavesAHungDisk(t *testing.T) {
	forHangs(t, func(t *testing.T, reads bool) {
		n := newNode(t, quickTimeout)
		thaw := n.hang(0, reads)
		n.awaitDisks("hung good")
		h := n.lease("job", none, n.sample("plain"))
		equal(t, "stores", len(n.glob("state.db")), 2)
		n.crash()
		thaw()
		n.open()
		equal(t, "leases", n.state(h).Leases, 1)
	})
}

func TestRunningJobsOutliveAHungDisk(t *testing.T) {
	forHangs(t, func(t *testing.T, reads bool) {
		n := newMachine(t, []string{quickTimeout}, 128*mib, 128*mib)
		n.open()
		var running []held
		for _, name := range allSamples {
			s := n.sample(name).as(resource.Application)
			for _, fill := range []resource.Fill{none, eager} {
				job := fmt.Sprint("job", len(running))
				h := n.ask(cacheapi.Request{ID: job, App: job, Fill: fill}, s)
				h.Path = n.state(h).Path // a job that is linked to the disk shares its fate
				equal(t, "disks", fmt.Sprint(n.diskOf(h))+n.placements(1), "01")
				running = append(running, h)
			}
		}
		n.hang(0, reads)
		must(t, together(len(running), func(i int) error { return n.readAll(running[i]) })())
	})
}

func TestCachedResourceOnAFrozenDiskIsLeased(t *testing.T) {
	t.Parallel()
	n := newNode(t, quickTimeout)
	h := n.warm(n.sample("a.zip"))
	must(t, os.Remove(h.sample.path))
	n.hang(0, false)
	n.awaitDisks("hung good")
	must(t, n.readAll(n.lease("job", none, h.sample.at(h.Timestamp))))
}

func TestCachedResourceOnADeadDiskIsFetchedAgain(t *testing.T) {
	t.Parallel()
	n := newNode(t, quickTimeout)
	h := n.warm(n.sample("a.zip"))
	n.hang(0, true)
	h = n.lease("job", none, h.sample.at(h.Timestamp))
	equal(t, "disk", n.diskOf(h), 1)
	must(t, n.readAll(h))
}

func TestServerStartsAndStopsBesideAHungDisk(t *testing.T) {
	forHangs(t, func(t *testing.T, reads bool) {
		n := newNode(t, quickTimeout)
		n.placements(1)
		h := n.lease("job", eager, n.sample("a.zip"))
		n.hang(0, reads)
		n.awaitDisks("hung good")
		n.restart()
		must(t, n.readAll(h))
		equal(t, "leases", n.state(h).Leases, 1)
		equal(t, "disks", n.placements(2), "11")
	})
}

func TestOnlyDiskIsWaitedFor(t *testing.T) {
	t.Parallel()
	n := newMachine(t, []string{diskhealth.TimeoutKey + "=1s"}, 64*mib)
	n.open()
	running := n.lease("running", none, n.sample("a.tar"))
	thaw := n.hang(0, false)
	must(t, n.readAll(running))
	s := n.sample("a.zip")
	join := together(1, func(int) error {
		_, err := n.try(cacheapi.Request{ID: "new", Fill: eager}, s)
		return err
	})
	time.Sleep(200 * time.Millisecond)
	thaw()
	must(t, join())
}

func TestDiskThatWasAwayAtTheStartKeepsItsTrees(t *testing.T) {
	t.Parallel()
	for name, store := range map[string]int{"with the store": 0, "without": 1} {
		t.Run(name, func(t *testing.T) {
			n := newSmallNode(t, []int64{16 * mib, 16 * mib})
			n.placements(store)
			h := n.lease("job", eager, n.sample("a.zip"))
			n.removeSources()
			n.stop(false)
			dir := n.dirs[store]
			must(t, unix.Mount("tmpfs", dir, "tmpfs", unix.MS_RDONLY, ""))
			n.open()
			n.Clean()
			must(t, unix.Unmount(dir, 0))
			eventually(t, "the resource is back", func() bool { return n.cached(h) && n.state(h).State == resource.Complete })
			n.Clean()
			must(t, n.readAll(h))
		})
	}
}

func TestCachedResourceOnAnOnlyDeadDiskIsServedFromItsSource(t *testing.T) {
	t.Parallel()
	n := newMachine(t, []string{quickTimeout}, 64*mib)
	n.open()
	h := n.warm(n.sample("a.zip"))
	thaw := n.hang(0, true)
	must(t, n.readAll(n.lease("job", none, h.sample.at(h.Timestamp))))
	thaw()
	must(t, n.readAll(n.lease("next", eager, h.sample)))
}

func TestCopyThatWasLeftOnAHungDiskIsNotTakenUpAgain(t *testing.T) {
	t.Parallel()
	n := newNode(t, quickTimeout)
	s := n.sample("a.zip")
	n.lease("first", none, s)
	thaw := n.hang(0, false)
	linked := n.lease("job", eager, s)
	equal(t, "disk", n.diskOf(linked), 1)
	thaw()
	eventually(t, "the old copy has lost its manifest", func() bool { return len(n.glob("filecache/*.json")) == 1 })
	n.wipe(n.dirs[1])
	n.restart()
	eventually(t, "the job's link leads to the mount", func() bool {
		target, _ := os.Readlink(linked.Path)
		return target == n.state(linked).Path
	})
}
