package cache

import (
	"errors"
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"testing"

	"go.uber.org/goleak"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/failpoint"
	"github.com/yarnfs/yarnfs/internal/testing/loopdisk"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
)

const (
	modelTargetMB  = 9
	modelDiskBytes = 96 * mib
	modelInodes    = 2048
	modelLeases    = 6
	soakFaults     = 10_000
)

// TestModel runs random operations and faults on two real disks, under jobs that keep reading. It holds the
// cache to what a map of leases says. The seed fixes the steps, but not how the background work falls between them.
func TestModel(t *testing.T) {
	needMounts(t)
	// A collection would close the files that were leaked.
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(512 * mib))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	steps, wanted := 150, 1
	if soak.On() {
		steps, wanted = 250, soakFaults
	}
	sum := tally{kinds: map[string]int{}}
	for seed := *firstSeed; sum.faults() < wanted && !t.Failed(); seed++ {
		others := goleak.IgnoreCurrent()
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { runModel(t, seed, steps, &sum) })
		goleak.VerifyNone(t, others)
	}
	t.Logf("%d faults: %+v", sum.faults(), sum)
}

var firstSeed = flag.Uint64("seed", 1, "the model's first seed")

// tally is what the runs of the model have been through.
type tally struct {
	kinds                               map[string]int
	reads, leases, refused, reusedBytes int64
}

func (t *tally) faults() (all int) {
	for _, count := range t.kinds {
		all += count
	}
	return all
}

func (m *model) count(fault string, happened bool) {
	if happened {
		m.tally.kinds[fault]++
	}
}

type modelLease struct {
	cacheapi.Request
	held []held
}

type model struct {
	*node
	rand               *rand.Rand
	tally              *tally
	samples, oversized []sample
	uploads            int // the samples that have been uploaded again
	readers            readers

	disks     []*loopdisk.Disk
	hung      int // which disk, or -1
	hungSteps int // until it answers again
	thawReads func()

	live   map[string]*modelLease
	known  map[uint64]string // every id ever given, and for what
	gone   map[uint64]bool
	ended  map[uint64]bool // of applications that have ended
	spoilt map[uint64]bool // whose files may be damaged
	// spoiltSizes has the sizes of their sources.
	spoiltSizes map[int64]bool
	highest     uint64
	serial      int
}

func newModel(t *testing.T, seed uint64, sum *tally) *model {
	keys := []string{fmt.Sprint(targetKey, "=", modelTargetMB), graceKey + "=0", "yarnfs.unpack.delay=200", quickTimeout}
	m := &model{node: newMachine(t, keys), rand: rand.New(rand.NewPCG(seed, 0)), tally: sum, hung: -1,
		live: map[string]*modelLease{}, known: map[uint64]string{}, gone: map[uint64]bool{}, ended: map[uint64]bool{}, spoilt: map[uint64]bool{},
		spoiltSizes: map[int64]bool{}}
	for i := range 2 {
		dir := filepath.Join(m.root, fmt.Sprint("disk", i))
		must(t, os.Mkdir(dir, 0o755))
		m.dirs, m.disks = append(m.dirs, dir), append(m.disks, loopdisk.New(t, dir, modelDiskBytes, modelInodes))
	}
	m.addChecksums()
	m.open()
	for _, name := range allSamples {
		s := m.sample(name)
		if slices.Contains(packedSamples, name) {
			m.withPack(s)
		}
		m.samples = append(m.samples, s)
	}
	for _, name := range slices.Sorted(maps.Keys(oversizedArchives())) {
		s := m.describe(name, resource.Archive, nil)
		writeFile(t, s.path, oversizedArchives()[name])
		m.oversized = append(m.oversized, s)
	}
	return m
}

func runModel(t *testing.T, seed uint64, steps int, sum *tally) {
	m := newModel(t, seed, sum)
	stopReaders := m.startReaders(seed)
	defer stopReaders()
	defer m.thaw()
	operations := slices.Concat(m.faults(), slices.Repeat([]func(){m.takeLease, m.dropLease}, 4),
		[]func(){m.takeLease, m.takeLease, m.evictOne, m.endApp, m.cleanUp, m.readSecured, m.uploadAgain, m.uploadAgain, m.interrupt})
	for step := 0; step < steps && !t.Failed(); step++ {
		m.hungSteps--
		if m.hungSteps == 0 {
			m.thaw()
		}
		operation := pick(m, operations)
		t.Log(step, runtime.FuncForPC(reflect.ValueOf(operation).Pointer()).Name())
		operation()
		m.spreadDamage()
		m.check()
	}
	stopReaders()
	sum.reads += m.readers.reads.Load()
	m.finish()
}

func pick[T any](m *model, from []T) T { return from[m.rand.IntN(len(from))] }

func (m *model) anyLease() *modelLease {
	if len(m.live) == 0 {
		m.thaw()
		m.freeDisks()
		m.takeLease()
	}
	return m.live[pick(m, slices.Sorted(maps.Keys(m.live)))]
}

func (m *model) holders(id uint64) (count int) {
	for _, l := range m.live {
		if slices.ContainsFunc(l.held, func(h held) bool { return h.ID == id }) {
			count++
		}
	}
	return count
}

func (m *model) takeLease() {
	if len(m.live) == modelLeases {
		m.dropLease()
	}
	m.serial++
	l := &modelLease{Request: cacheapi.Request{ID: fmt.Sprint("lease-", m.serial), Who: pick(m, []remote.Identity{alice, bob}),
		App: pick(m, []string{"app-1", "app-2"}), Fill: pick(m, []resource.Fill{none, none, filling, eager})}}
	var asked []sample
	for range 1 + m.rand.IntN(2) {
		s := pick(m, m.samples).as(pick(m, []resource.Visibility{"", resource.Public, resource.Private, resource.Application}))
		if info, err := os.Stat(s.path); err == nil && m.rand.IntN(2) == 0 {
			s = s.at(info.ModTime().UnixMilli())
		}
		asked, l.Resources = append(asked, s), append(l.Resources, s.Resource)
	}
	var grant *cacheapi.Grant
	var err error
	_, reused := m.cost(func() { grant, err = m.Lease(m.t.Context(), l.Request) })
	m.tally.reusedBytes += reused
	// YARN would not have started the job either.
	if (disk.IsFull(err) || disk.IsHung(err)) && !m.hasRoom(0) && !m.hasRoom(1) {
		m.tally.refused++
		return
	}
	must(m.t, err)
	m.tally.leases++
	highest := m.highest
	for i, got := range grant.Resources {
		h := held{got, asked[i]}
		l.held = append(l.held, h)
		identity := fmt.Sprint(h.URL, h.Visibility)
		if h.Visibility != resource.Public {
			identity += l.Who.User
		}
		if h.Visibility == resource.Application {
			identity += l.App
		}
		if was, seen := m.known[h.ID]; seen && was != identity || !seen && h.ID <= highest || m.gone[h.ID] || m.ended[h.ID] {
			m.t.Fatalf("id %d, once %q, is given for %q", h.ID, was, identity)
		}
		m.known[h.ID], m.highest = identity, max(m.highest, h.ID)
		if l.Fill == eager {
			equal(m.t, "state after an eager lease", m.state(h).State, resource.Complete)
		}
		if h.direct() {
			must(m.t, wrongFile(h))
		}
	}
	m.withoutReaders(func() { m.live[l.ID] = l })
}

func (m *model) dropLease() {
	l := m.anyLease()
	m.withoutReaders(func() { delete(m.live, l.ID) })
	equal(m.t, "failures under a lease", len(m.release(l.ID).Failures), 0)
}

// readSecured has the source fail every call about a resource that no longer needs it.
func (m *model) readSecured() {
	l := m.anyLease()
	h := pick(m, l.held)
	if l.Fill == none || m.spoilt[h.ID] || m.isShortOfRoom() {
		return
	}
	m.awaitSecured(h)
	m.withoutReaders(func() {
		m.steps.Before(readStep, func(step failpoint.Step) error {
			if strings.HasPrefix(step.Path, h.sample.path) {
				return remote.ErrUnavailable
			}
			return nil
		})
		defer m.steps.Before(readStep, nil)
		must(m.t, m.readRange(h, pick(m, h.sample.files.names()), 0, 3*mib))
	})
}

// uploadAgain gives a sample's bytes a new URL, and moves the old source to the trash.
func (m *model) uploadAgain() {
	s := &m.samples[m.rand.IntN(len(m.samples))]
	old, base := s.path, filepath.Base(s.path)
	m.uploads++
	switch name := fmt.Sprint("upload", m.uploads, "/", base); {
	case base == "dir":
		return
	case base == "plain":
		*s = m.plain(name, s.files[""])
	case filepath.Ext(base) == ".zip":
		*s = m.upload(m.uploads, libsZip, tree)
	default:
		*s = m.sample(name)
	}
	writeFile(m.t, old+trashedSuffix, nil)
}

// spreadDamage marks the resources that may share a file with a spoilt one, or have taken it over.
func (m *model) spreadDamage() {
	all := m.List(everyone)
	for _, s := range all {
		m.spoiltSizes[s.SourceSize] = m.spoiltSizes[s.SourceSize] || m.spoilt[s.ID]
	}
	for _, s := range all {
		if m.spoiltSizes[s.SourceSize] && strings.Contains(s.URL, "/upload") {
			m.spoilt[s.ID] = true
		}
	}
}

func (m *model) evictOne() {
	m.anyLease()
	s := pick(m, m.List(everyone))
	err := m.Evict(s.ID)
	if errors.Is(err, cacheapi.ErrNotFound) && m.holders(s.ID) == 0 { // it has just made room for a job
		return
	}
	if m.holders(s.ID) > 0 {
		wantError(m.t, err, cacheapi.ErrConflict)
		return
	}
	must(m.t, err)
	_, err = m.Listing(s.ID)
	wantError(m.t, err, cacheapi.ErrNotFound)
}

func (m *model) endApp() {
	app := m.anyLease().App
	for _, s := range m.List(everyone) {
		if s.App == app {
			m.ended[s.ID] = true
		}
	}
	m.EndApplication(app, everyone)
}

func (m *model) cleanUp() {
	m.Clean()
	// A fetch that was under way may have landed since, so only what is settled is added up.
	var charged int64
	idle := 0
	for _, s := range m.List(everyone) {
		if s.Visibility == resource.Application || m.spoilt[s.ID] || s.Leases == 0 && s.State != resource.Complete {
			continue
		}
		charged += s.Size + s.PackBytes
		if s.Leases == 0 {
			idle++
		}
	}
	if resources, _ := m.Clean(); resources == 0 && idle > 0 && charged > modelTargetMB*mib {
		m.t.Fatalf("%d idle resources are left, with %d bytes charged", idle, charged)
	}
}

// interrupt ends the server, in one way or another, and starts the next.
func (m *model) interrupt() {
	m.catchUp()
	m.withoutReaders(pick(m, []func(){m.restart, m.crashAndOpen, m.reboot}))
}

// catchUp does at once what follows the return of a disk within a second.
func (m *model) catchUp() {
	m.thaw()
	m.freeDisks()
	m.volumes.Each((*volume.Volume).Revive)
	m.journal.Tidy()
	m.volumes.Each(m.discardStrays) // or the next server would take them up
}

func (m *model) crashAndOpen() {
	_ = m.journal.Close(false)
	for _, h := range m.allHeld() { // progress that the store never learns of
		must(m.t, m.readAtRandom(h, m.rand))
	}
	m.crash()
	m.openSound()
}

// openSound starts the cache, and checks every byte that it claims to have.
func (m *model) openSound() {
	m.open()
	for _, s := range m.List(everyone) {
		if m.spoilt[s.ID] {
			continue
		}
		if v := m.verify(held{Localized: resource.Localized{ID: s.ID}}); v.Damaged != nil || v.Error != "" {
			m.t.Fatalf("%+v from verifying %+v", v, s)
		}
	}
}

func (m *model) reboot() {
	if m.rand.IntN(3) == 0 {
		m.crash()
	} else {
		m.stop(true)
	}
	m.powerCycle()
	clear(m.live)
	clear(m.ended) // only the store knew
	m.openSound()
}
