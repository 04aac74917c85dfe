package layer

import (
	"errors"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/mount/internal/kernel"
)

const (
	tendInterval = 2 * time.Second
	// restFactor keeps the measuring of large layers to a small part of a core.
	restFactor = 50
	// strayGrace gives the job of a layer without a record the time to renew its lease.
	strayGrace = 2 * time.Minute
)

// Resume takes up the layers that an earlier server left. newMount says that the kernel's mount is new,
// so that those which lay on the old one are dead.
func (s *Set) Resume(cache Cache, newMount bool) error {
	bootID, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
	if err != nil {
		return fmt.Errorf("read the boot id: %w", err)
	}
	s.cache, s.bootID = cache, strings.TrimSpace(string(bootID))
	known := map[string]bool{}
	for _, r := range s.readRecords() {
		if r.Bytecode != nil {
			s.bytecode.put(r.Bytecode)
		}
		if l := r.Layer; l != nil {
			known[l.Name] = true
			s.bytecode.lend(l.Bytecode)
			j := s.lockJob(l.Job)
			s.add(j, l)
			s.unlockJob(l.Job, j)
			if newMount && l.LowerDir == "" {
				_ = s.unmount(l) // if it stays, so does the error that its next user gets
			}
		}
	}
	points, _ := os.ReadDir(kernel.LayersRoot(s.mountPoint)) // there may be none
	for _, point := range points {
		if !known[point.Name()] {
			s.strays.add(point.Name())
		}
	}
	for _, key := range s.jobKeys() { // before a new lease can take the id of one that has ended
		s.settle(key)
	}
	return nil
}

// Remount follows Resume, once the server answers the kernel. It brings back the layers that are not
// mounted, with their changes, so that the links of a job that has outlasted the last mount lead somewhere.
func (s *Set) Remount() {
	var all []*layer
	for _, key := range s.jobKeys() {
		all = append(all, s.settle(key)...)
	}
	if err := s.mount(all); err != nil {
		s.log.Warn("some layers are mounted only at their jobs' next leases", "error", err)
	}
}

// Close unmounts every layer, at the end of the mount. Those of applications that go on keep their changes.
func (s *Set) Close() {
	s.trials.end()
	for _, key := range s.jobKeys() {
		s.settle(key)
	}
	s.bytecode.sweep()
	kernel.RemoveLayers(s.mountPoint)
}

// Tend removes what is no longer needed, and measures the rest, for as long as the server runs.
func (s *Set) Tend() {
	_ = s.Problem() // so that the first lease need not wait for the answer
	for {
		began := time.Now()
		s.Sweep()
		time.Sleep(max(tendInterval, restFactor*time.Since(began)))
	}
}

// Sweep does that once.
func (s *Set) Sweep() {
	var bytes int64
	for _, key := range s.jobKeys() {
		for _, l := range s.settle(key) {
			bytes += diskUsage(l.folder)
		}
	}
	bytes += s.bytecode.sweep()
	s.strays.sweep(s.mountPoint, s.cache)
	s.bytes.Store(bytes)
	s.cache.ChargeLayers(bytes)
}

// Settle removes a job's layers if it has ended.
func (s *Set) Settle(key cacheapi.Job) { s.settle(key) }

// SettleApplication does that for each user's application of this name.
func (s *Set) SettleApplication(app string) {
	for _, key := range s.jobKeys() {
		if key.App == app {
			s.settle(key)
		}
	}
}

// settle also removes the layers whose resources have all been evicted. It returns those that stay.
func (s *Set) settle(key cacheapi.Job) []*layer {
	j := s.lockJob(key)
	defer s.unlockJob(key, j)
	ended := !s.cache.Knows(key)
	for _, l := range slices.Clone(j.layers) {
		if ended || !slices.ContainsFunc(slices.Collect(maps.Keys(l.Members)), s.isCached) {
			s.end(j, l)
		}
	}
	return slices.Clone(j.layers)
}

// end leaves a layer that is still being mounted to the next sweep. Its helper may be waiting for this
// server to start.
func (s *Set) end(j *job, l *layer) {
	unlock, err := lockFolder(l.path(), unix.LOCK_NB)
	if errors.Is(err, unix.EWOULDBLOCK) {
		return
	} else if err == nil {
		defer unlock()
	}
	if err := s.bytecode.keep(l); err != nil {
		s.log.Warn("a job's bytecode is not kept", "layer", l.Name, "error", err)
	}
	s.drop(j, l)
	s.remove(l)
}

func (p *place) isCached(id uint64) bool {
	_, err := p.cache.Listing(id)
	return err == nil
}

// remove unmounts a layer, and has its changes deleted.
func (s *Set) remove(l *layer) {
	defer s.bytecode.giveBack(l.Bytecode)
	if l.Name == "" { // it never got a folder
		return
	}
	if err := s.unmount(l); err != nil {
		s.log.Warn("a layer stays mounted for now", "error", err)
		s.strays.add(l.Name)
	}
	s.cache.DiscardLayer(l.LocalDir, l.Name)
}

// strayMounts is the layers whose folders are lost. A job may still read through one.
type strayMounts struct {
	mu    sync.Mutex
	since map[string]time.Time // by the layer's name
}

func (m *strayMounts) add(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.since == nil {
		m.since = map[string]time.Time{}
	}
	m.since[name] = time.Now()
}

// sweep unmounts those whose job has no lease.
func (m *strayMounts) sweep(mountPoint string, cache Cache) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.since) == 0 {
		return
	}
	leased := map[string]bool{}
	for _, l := range cache.Leases() {
		leased[jobTag(l.Job)] = true
	}
	for name, since := range m.since {
		tag, _, _ := strings.Cut(name, "-")
		if leased[tag] {
			m.since[name] = time.Time{} // its lease is known, so it can go as soon as that has
		} else if time.Since(since) > strayGrace {
			kernel.RemoveLayer(mountPoint, name)
			delete(m.since, name)
		}
	}
}
