package layer

import (
	"strings"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/mount/internal/kernel"
)

// strayGrace gives the job of a layer without a record the time to renew its lease.
const strayGrace = 2 * time.Minute

// strayMounts is the layers whose records are lost, or lie on a disk that hangs. A job may still read through one.
type strayMounts struct {
	mu    sync.Mutex           // guards only memory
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

func (m *strayMounts) remove(name string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	delete(m.since, name)
}

// sweep unmounts those whose job has no lease.
func (m *strayMounts) sweep(p *place) {
	for _, name := range m.takeUnused(p.cache) {
		err := p.amongTargets(func() error {
			kernel.RemoveLayer(p.mountPoint, name)
			return nil
		})
		if err != nil {
			m.add(name)
		}
	}
}

func (m *strayMounts) takeUnused(cache Cache) (unused []string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.since) == 0 {
		return nil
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
			unused = append(unused, name)
			delete(m.since, name)
		}
	}
	return unused
}
