package cache

import (
	"archive/zip"
	"bytes"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/failpoint"
)

const (
	smallBudget = "yarnfs.fetch.memory-mb=16"
	indexLimit  = 8 * mib // half of that
	// crowdedZips have indexes of twice the limit.
	crowdedZips = 12
)

// crowdedZip has an index of about 1.4 MiB, and content only in smallFile.
func (n *node) crowdedZip(seed int) sample {
	f := files{smallFile: content(byte(seed), 5000)}
	var out bytes.Buffer
	w := zip.NewWriter(&out)
	add := func(name string) {
		member, err := w.CreateHeader(&zip.FileHeader{Name: name}) // stored, since packZip is slow for so many
		must(n.t, err)
		_, err = member.Write(f[name])
		must(n.t, err)
	}
	add(smallFile)
	for i := range 5000 {
		add(fmt.Sprint(strings.Repeat("n", 240), i))
	}
	must(n.t, w.Close())
	s := n.describe(fmt.Sprint(seed, ".zip"), resource.Archive, f)
	writeFile(n.t, s.path, out.Bytes())
	return s
}

func (n *node) leaseCrowdedZips(who remote.Identity) (all []held) {
	for i := range crowdedZips {
		all = append(all, n.ask(cacheapi.Request{ID: fmt.Sprint("crowded", i), Who: who, Fill: none}, n.crowdedZip(i)))
	}
	return all
}

// countLoads counts how often a resource's index is read from its disk.
func (n *node) countLoads(h held) *atomic.Int64 {
	loads := new(atomic.Int64)
	n.steps.Before("disk open .index", func(step failpoint.Step) error {
		if filepath.Base(step.Path) == fmt.Sprint(h.ID) {
			loads.Add(1)
		}
		return nil
	})
	return loads
}

func TestIndexesStayWithinTheBudgetAndComeBackFromDisk(t *testing.T) {
	t.Parallel()
	n := newNode(t, smallBudget)
	all := n.leaseCrowdedZips(bob)
	for _, h := range all {
		must(t, n.readFile(h, smallFile))
		must(t, os.Remove(h.sample.path))
	}
	for _, h := range all {
		must(t, n.readFile(h, smallFile))
		if taken := n.Totals().IndexMemoryBytes; taken < indexLimit/2 || taken > indexLimit {
			t.Fatalf("the indexes take %d bytes, with a limit of %d", taken, indexLimit)
		}
	}
}

func TestANeighboursIndexesLeaveAJobItsOwn(t *testing.T) {
	t.Parallel()
	n := newNode(t, smallBudget)
	own := n.lease("own", none, n.crowdedZip(100))
	n.lease("larger", none, n.crowdedZip(101))
	loads := n.countLoads(own)
	for _, h := range n.leaseCrowdedZips(bob) {
		must(t, n.readFile(h, smallFile))
	}
	must(t, n.readFile(own, smallFile))
	equal(t, "loads of the job's index", loads.Load(), 0)

	n.restart()
	must(t, n.readFile(own, smallFile))
	equal(t, "loads after a restart", loads.Load(), 1)
}

func TestADroppedIndexThatIsDamagedOnDiskIsFetchedAgain(t *testing.T) {
	t.Parallel()
	n := newNode(t, smallBudget)
	all := n.leaseCrowdedZips(bob)
	stored := n.glob("filecache/*.index", "usercache/*/filecache/*.index")
	equal(t, "stored indexes", len(stored), crowdedZips)
	for _, name := range stored {
		must(t, os.Truncate(name, 100))
	}
	runtime.GC() // a dropped index is found again until it has been collected
	before := n.fetched()
	for _, h := range all {
		must(t, n.readFile(h, smallFile))
	}
	if fetched := n.fetched() - before; fetched < mib {
		t.Errorf("%d bytes were fetched, which is less than one central directory", fetched)
	}
}

func TestARefusedArchiveKeepsNoMemory(t *testing.T) {
	forSamples(t, []string{"dir", "a.zip", "a.tar", "a.tgz"}, func(t *testing.T, name string) {
		n := newNode(t, archive.EntriesKey+"=8")
		_, err := n.try(cacheapi.Request{ID: "job"}, n.sample(name))
		wantError(t, err, archive.ErrLimit)
		eventually(t, "the memory is given back", func() bool { return n.Totals().IndexMemoryBytes == 0 })
	})
}
