package cache

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/failpoint"
)

const modelTargetMB = 9

// TestModel runs random operations, and holds the cache to what a map of leases says. The seed fixes
// the operations, but not how the background work falls between them.
func TestModel(t *testing.T) {
	// A collection would close the files that were leaked.
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(256 * mib))
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	steps, until := 120, time.Time{}
	if _, soak := os.LookupEnv("YARNFS_SOAK"); soak {
		steps, until = 200, time.Now().Add(2*time.Minute)
	}
	for seed := uint64(1); (seed == 1 || time.Now().Before(until)) && !t.Failed(); seed++ {
		others := goleak.IgnoreCurrent()
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) { runModel(t, seed, steps) })
		goleak.VerifyNone(t, others)
	}
}

type modelLease struct {
	cacheapi.Request
	held []held
}

type model struct {
	*node
	rand    *rand.Rand
	samples []sample
	live    map[string]*modelLease
	known   map[uint64]string // every id ever given, and for what
	gone    map[uint64]bool
	ended   map[uint64]bool // of applications that have ended
	spoilt  map[uint64]bool // whose source copies may be damaged
	highest uint64
	serial  int
}

func runModel(t *testing.T, seed uint64, steps int) {
	m := &model{node: newNode(t, fmt.Sprint(targetKey, "=", modelTargetMB), graceKey+"=0", "yarnfs.unpack.delay=200"), rand: rand.New(rand.NewPCG(seed, 0)),
		live: map[string]*modelLease{}, known: map[uint64]string{}, gone: map[uint64]bool{}, ended: map[uint64]bool{}, spoilt: map[uint64]bool{}}
	for _, name := range allSamples {
		m.samples = append(m.samples, m.sample(name))
	}
	for _, s := range m.samples {
		if slices.Contains(packedSamples, filepath.Base(s.path)) {
			m.withPack(s)
		}
	}
	operations := slices.Concat(
		slices.Repeat([]func(){m.takeLease, m.dropLease}, 6), slices.Repeat([]func(){m.readSome}, 12),
		[]func(){m.takeLease, m.evictOne, m.endApp, m.cleanUp, m.loseFile, m.readSecured, m.readSecured, m.damageSourceCopy, m.restart, m.crashAndOpen, m.reboot})
	for step := 0; step < steps && !t.Failed(); step++ {
		pick(m, operations)()
		m.compare()
	}
	m.finish()
}

func pick[T any](m *model, from []T) T { return from[m.rand.IntN(len(from))] }

func (m *model) anyLease() *modelLease {
	if len(m.live) == 0 {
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
	grant, err := m.Lease(m.t.Context(), l.Request)
	must(m.t, err)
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
	}
	m.live[l.ID] = l
}

func (m *model) dropLease() {
	l := m.anyLease()
	equal(m.t, "failures under a lease", len(m.release(l.ID).Failures), 0)
	delete(m.live, l.ID)
}

func (m *model) readSome() {
	h := pick(m, m.anyLease().held)
	seed := m.rand.Uint64()
	must(m.t, together(1+m.rand.IntN(3), func(i int) error {
		r := rand.New(rand.NewPCG(seed, uint64(i)))
		names := append(h.sample.files.names(), h.sample.big())
		file := names[r.IntN(len(names))]
		if err := m.readRange(h, file, r.IntN(len(h.sample.files[file])+2), 1<<r.IntN(20)); err != nil {
			return err
		}
		return m.readLinked(h, file)
	})())
}

// loseFile deletes a file under a lease, and has it read again.
func (m *model) loseFile() {
	h := pick(m, m.anyLease().held)
	must(m.t, m.readRange(h, h.sample.big(), 0, 1))
	s := m.state(h)
	// A job that reads the disk itself would share its fate; and a seal may be under way.
	if !h.direct() && s.State == resource.Partial && s.ResidentBytes < s.Size && !m.filling(h.ID) {
		must(m.t, os.Remove(filepath.Join(s.DiskPath, h.sample.big())))
		m.items.Files.CloseAll()
		must(m.t, m.readRange(h, h.sample.big(), 2*mib, 1))
		must(m.t, m.readRange(h, h.sample.big(), 0, 1))
	}
}

// readSecured has the source fail every call about a resource that no longer needs it.
func (m *model) readSecured() {
	l := m.anyLease()
	h := pick(m, l.held)
	if l.Fill == none || m.spoilt[h.ID] {
		return
	}
	m.awaitSecured(h)
	m.steps.Before(readStep, func(step failpoint.Step) error {
		if strings.HasPrefix(step.Path, h.sample.path) {
			return remote.ErrUnavailable
		}
		return nil
	})
	defer m.steps.Before(readStep, nil)
	must(m.t, m.readRange(h, pick(m, h.sample.files.names()), 0, 3*mib))
}

func (m *model) damageSourceCopy() {
	h := pick(m, m.anyLease().held)
	if f, err := os.OpenFile(m.sourceCopy(h), os.O_WRONLY, 0); err == nil {
		_, err = f.WriteAt([]byte{0}, m.rand.Int64N(2*mib))
		must(m.t, errors.Join(err, f.Close()))
		m.spoilt[h.ID] = true
	}
}

func (m *model) filling(id uint64) bool { return m.catalog.Demand(id).Fill }

func (m *model) evictOne() {
	m.anyLease()
	s := pick(m, m.List(everyone))
	err := m.Evict(s.ID)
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
		if s.Visibility == resource.Application || s.Leases == 0 && s.State != resource.Complete {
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

func (m *model) crashAndOpen() {
	m.anyLease()
	_ = m.journal.Close(false)
	m.readSome() // progress that the store never learns of
	m.crash()
	m.openSound()
}

// openSound starts the cache, and checks every byte that it claims to have.
func (m *model) openSound() {
	m.open()
	for _, s := range m.List(everyone) {
		if v := m.verify(held{Localized: resource.Localized{ID: s.ID}}); v.Damaged != nil || v.Error != "" {
			m.t.Fatalf("%+v from verifying %+v", v, s)
		}
	}
}

func (m *model) reboot() {
	m.readSome()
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

func (m *model) compare() {
	equal(m.t, "leases", len(m.Leases()), len(m.live))
	present := map[uint64]bool{}
	for _, s := range m.List(everyone) {
		present[s.ID] = true
		equal(m.t, fmt.Sprint("leases of ", s.ID), s.Leases, m.holders(s.ID))
		if m.gone[s.ID] || m.ended[s.ID] && s.Leases == 0 || s.ResidentBytes < 0 || s.ResidentBytes > s.Size {
			m.t.Fatalf("gone %v, ended %v, and yet there is %+v", m.gone[s.ID], m.ended[s.ID], s)
		}
	}
	for id := range m.known {
		m.gone[id] = !present[id]
		if m.gone[id] && m.holders(id) > 0 {
			m.t.Fatalf("resource %d has left under a lease", id)
		}
	}
}

// finish checks the books against the disks, and that nothing stays there once all is evicted.
func (m *model) finish() {
	for len(m.live) > 0 {
		m.dropLease()
	}
	m.EndApplication("app-1", everyone)
	m.EndApplication("app-2", everyone)
	m.restart() // ends all fetching
	m.Clean()
	var resident int64
	var folders []string
	for _, s := range m.List(everyone) {
		folders = append(folders, filepath.Dir(s.DiskPath))
		var written int64
		eachFile(m.t, filepath.Dir(s.DiskPath), func(name string, _ int64) {
			p, err := os.ReadFile(name)
			must(m.t, err)
			written += int64(len(p) - bytes.Count(p, []byte{0}))
		})
		// A crash or a stopped fill leaves bytes that do not count.
		if written < s.ResidentBytes || s.State == resource.Complete && (written != s.Size || written != s.ResidentBytes) {
			m.t.Errorf("%d bytes are on disk of %+v", written, s)
		}
		v, err := m.Verify(m.t.Context(), s.ID, alice)
		if err != nil || v.Damaged != nil || v.Error != "" || v.CheckedBytes != s.ResidentBytes {
			m.t.Errorf("%+v, %v from verifying %+v", v, err, s)
		}
		var packBytes int64
		if info, err := os.Stat(filepath.Dir(s.DiskPath) + ".pack"); err == nil {
			packBytes = info.Size()
		}
		equal(m.t, "bytes of its start pack", s.PackBytes, packBytes)
		resident += s.ResidentBytes
	}
	var charged int64
	for it := range m.catalog.Listed {
		if it.Spec().Visibility != resource.Application {
			charged += it.Usage().OnDisk
		}
	}
	equal(m.t, "charged bytes", m.Totals().ChargedBytes, charged)
	equal(m.t, "resident bytes", m.Totals().ResidentBytes, resident)
	equal(m.t, "folders", strings.Join(slices.Sorted(slices.Values(m.folders())), " "), strings.Join(slices.Sorted(slices.Values(folders)), " "))
	for _, s := range m.List(everyone) {
		err := m.Evict(s.ID)
		must(m.t, err)
	}
	m.stop(false)
	equal(m.t, "left on the disks", strings.Join(append(m.stored(), m.glob("trash/*", "usercache/*")...), " "), "")
	eventually(m.t, "no file is left open", func() bool { return len(openBelow(m.root)) == 0 })
}
