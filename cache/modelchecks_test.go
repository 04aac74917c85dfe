package cache

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"runtime/pprof"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/background"
)

// accountSlack is by how much the account of a copy may differ from `du`, until the copy is at rest.
const accountSlack = 32 * kib

// check follows each step.
func (m *model) check() {
	m.compare()
	for _, h := range m.allHeld() {
		must(m.t, m.readAtRandom(h, m.rand))
	}
	m.awaitRight("the trees of linked jobs", m.checkLinked)
	m.awaitRight("the accounts", m.checkAccounts)
}

// awaitRight is for what the cache puts right by itself, within moments.
func (m *model) awaitRight(what string, check func() error) {
	m.t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(2 * time.Millisecond) {
		err := check()
		if err == nil {
			return
		}
		if time.Now().After(deadline) {
			_ = pprof.Lookup("goroutine").WriteTo(m.t.Output(), 1)
			m.t.Fatalf("%s stay wrong: %v", what, err)
		}
	}
}

func (m *model) allHeld() (all []held) {
	for _, id := range slices.Sorted(maps.Keys(m.live)) {
		all = append(all, m.live[id].held...)
	}
	return all
}

// readAtRandom reads through the mount, as any job may.
func (n *node) readAtRandom(h held, r *rand.Rand) error {
	names := append(h.sample.files.names(), h.sample.big())
	file := names[r.IntN(len(names))]
	return n.readRange(h, file, r.IntN(len(h.sample.files[file])+2), 1<<r.IntN(20))
}

// readers are the running jobs, which read while the model takes its steps.
type readers struct {
	mu    sync.RWMutex // held for writing to change held, and while there is no server
	held  []held
	reads atomic.Int64
}

func (m *model) startReaders(seed uint64) (stop func()) {
	ctx, cancel := context.WithCancel(m.t.Context())
	join := together(2, func(i int) error {
		r := rand.New(rand.NewPCG(seed, uint64(i)+1))
		for background.Sleep(ctx, time.Millisecond) == nil {
			m.readers.mu.RLock()
			if all := m.readers.held; len(all) > 0 {
				if err := m.readAtRandom(all[r.IntN(len(all))], r); err != nil {
					m.t.Errorf("a running job has failed: %v", err)
					cancel()
				}
				m.readers.reads.Add(1)
			}
			m.readers.mu.RUnlock()
		}
		return nil
	})
	return sync.OnceFunc(func() {
		cancel()
		_ = join()
	})
}

// withoutReaders is for a step that ends a lease or the server.
func (m *model) withoutReaders(step func()) {
	m.readers.mu.Lock()
	defer m.readers.mu.Unlock()
	step()
	m.readers.held = m.allHeld()
}

// A job that is linked straight to a tree reads it without the server, and so sees its damage until that is
// mended. checkLinked holds it to the right bytes from then on. Only a full or hung disk may put that off.
func (m *model) checkLinked() error {
	for _, h := range m.allHeld() {
		target, _ := os.Readlink(h.Path)
		if !h.direct() || strings.HasPrefix(target, mountPoint+"/") || m.isOnHungDisk(h.Path) || m.isShortOfRoom() {
			continue
		}
		if err := wrongFile(h); err != nil {
			m.items.Watch(true) // it would come round in some seconds
			return fmt.Errorf("%w, in %+v", err, m.state(h))
		}
	}
	return nil
}

func wrongFile(h held) error {
	for name, want := range h.sample.files {
		if got, err := os.ReadFile(filepath.Join(h.Path, name)); err != nil || !bytes.Equal(got, want) {
			return errors.Join(fmt.Errorf("%s is wrong", filepath.Join(h.Path, name)), err)
		}
	}
	return nil
}

// hasRoom reports whether a disk could take any sample, with its source copy.
func (m *model) hasRoom(i int) bool {
	var st unix.Statfs_t
	must(m.t, unix.Statfs(m.dirs[i], &st))
	return i != m.hung && int64(st.Bavail)*st.Frsize > 16*mib && st.Ffree > 200
}

func (m *model) isShortOfRoom() bool { return !m.hasRoom(0) || !m.hasRoom(1) }

func (m *model) checkAccounts() error {
	for it := range m.catalog.Listed {
		onDisk := it.Copy()
		if onDisk == nil || m.isOnHungDisk(onDisk.Folder.Path()) || !onDisk.Intact() {
			continue
		}
		s := it.Status()
		excess := m.usageOf(s) - it.Usage().OnDisk
		if onDisk.Folder.IsAside() { // the tree that it has replaced stays for the jobs that were linked to it
			former, _ := filepath.Glob(filepath.Join(filepath.Dir(s.DiskPath), ".former-*"))
			excess -= usage(m.t, append(former, filepath.Join(filepath.Dir(s.DiskPath), it.Spec().Name))...)
		}
		if excess > accountSlack || excess < -accountSlack && !m.spoilt[s.ID] {
			it.TryMend(onDisk.Remeasure) // which changes only an estimate
			return fmt.Errorf("du shows %d bytes more than the account of %+v", excess, s)
		}
	}
	for i, v := range m.volumes.All {
		ballast := usage(m.t, filepath.Join(cacheapi.DiskRoot(v.Dir), "promised"))
		if promised := v.Promised().Bytes; i != m.hung && ballast > promised+2*mib {
			return fmt.Errorf("%s has %d bytes of ballast, and has promised %d", v.Dir, ballast, promised)
		}
	}
	return nil
}

func (m *model) compare() {
	equal(m.t, "leases", len(m.Leases()), len(m.live))
	present := map[uint64]bool{}
	for _, s := range m.List(everyone) {
		present[s.ID] = true
		if m.known[s.ID] == "" { // of a lease that was refused another resource
			m.known[s.ID] = fmt.Sprint(s.URL, s.Visibility) + s.User + s.App
		}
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
	m.catchUp()
	for len(m.live) > 0 {
		m.dropLease()
	}
	m.EndApplication("app-1", everyone)
	m.EndApplication("app-2", everyone)
	for id := range m.spoilt {
		_ = m.Evict(id) // it may have gone
	}
	m.catchUp()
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
	m.wantAccountsRight()
	equal(m.t, "resident bytes", m.Totals().ResidentBytes, resident)
	equal(m.t, "folders", strings.Join(slices.Sorted(slices.Values(m.folders())), " "), strings.Join(slices.Sorted(slices.Values(folders)), " "))
	for _, s := range m.List(everyone) {
		err := m.Evict(s.ID)
		must(m.t, err)
	}
	m.stop(false)
	equal(m.t, "left on the disks", strings.Join(append(m.stored(), m.glob("trash/*", "usercache/*")...), " "), "")
	m.awaitRight("the open files", func() error {
		if open := openBelow(m.root); len(open) > 0 {
			return fmt.Errorf("%q", open)
		}
		return nil
	})
}
