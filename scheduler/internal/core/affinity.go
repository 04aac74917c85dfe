package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	affinityKey = "yarnfs.scheduler.cache-affinity."

	// These keep a choice of node cheap. It counts only a container's maxWeighed largest resources. For each
	// of the maxFollowed largest it looks at up to maxLooks nodes that have it, and then at as many of the
	// emptiest nodes.
	maxWeighed, maxFollowed, maxLooks = 8, 2, 16
	// leastGain is the fewest bytes that are worth leaving the usual node for.
	leastGain = 1 << 20
	// guessedBytes stands for the size of a resource that no node has reported yet.
	guessedBytes = 16 << 20
	// fetchRate, in bytes a second, keeps a wait shorter than the fetch that it would save.
	fetchRate = 100e6
	// While other applications ask too, one waits for a cache only if all together ask for at most
	// maxAsksBeside containers. That bounds the search in canStepAside.
	maxAsksBeside = 64
)

// AffinityConfig rules cache-aware placement.
type AffinityConfig struct {
	Enabled bool
	// MaxWait is how long an application's asks may wait for nodes that have their resources.
	MaxWait time.Duration
}

func configureAffinity(r *hadoopconf.Reader) AffinityConfig {
	return AffinityConfig{
		Enabled: r.Bool(affinityKey+"enabled", true),
		MaxWait: time.Duration(r.Int(affinityKey+"max-wait-ms", 3000, 0, time.Hour.Milliseconds())) * time.Millisecond,
	}
}

type affinity struct {
	cacheIndex
	waiters []*app
}

type appAffinity struct {
	master, others needs
	// since is when its present asks first waited for a cache, if they have.
	since   time.Time
	waiting bool // in affinity.waiters
}

// needs is a container's resources.
type needs struct {
	keys []inventory.Key
	// largest has those that count, largest first, as known at weighedAt. total is their sum.
	largest   []need
	total     int64
	weighedAt time.Time
}

type need struct {
	key   inventory.Key
	bytes int64
}

// SetInventory says what a node's cache has.
func (s *Scheduler) SetInventory(id string, summary inventory.Summary) {
	if n := s.nodes[id]; n != nil && s.conf.Affinity.Enabled {
		s.affinity.replace(n, summary)
	}
}

// SetResources says what an application's master needs, or else each of its other containers.
func (s *Scheduler) SetResources(id api.AppID, master bool, keys []inventory.Key) {
	if a := s.apps[id]; a != nil {
		*a.affinity.needs(master) = needs{keys: slices.Compact(slices.Sorted(slices.Values(keys)))}
	}
}

func (a *appAffinity) needs(master bool) *needs {
	if master {
		return &a.master
	}
	return &a.others
}

// weigh gives nil if the container has no resource that counts.
func (s *Scheduler) weigh(a *app, master bool) *needs {
	w := a.affinity.needs(master)
	if len(w.keys) == 0 || !s.conf.Affinity.Enabled {
		return nil
	}
	if w.largest != nil && w.weighedAt.Equal(s.now) {
		return w
	}
	w.largest, w.total, w.weighedAt = w.largest[:0], 0, s.now
	for _, key := range w.keys {
		bytes := int64(guessedBytes)
		if size := s.affinity.rings[key].size; size != 0 {
			bytes = inventory.Item(size).Bytes()
		}
		w.largest = append(w.largest, need{key, bytes})
	}
	slices.SortStableFunc(w.largest, func(x, y need) int { return cmp.Compare(y.bytes, x.bytes) })
	w.largest = w.largest[:min(len(w.largest), maxWeighed)]
	for _, need := range w.largest {
		w.total += need.bytes
	}
	return w
}

// on gives the bytes of these resources that a node has or is expected to fetch, and the part that it has
// reported itself.
func (w *needs) on(n *node) (bytes, reported int64) {
	for _, need := range w.largest {
		if c := n.cached(need.key); c != nil && c.onlySent() {
			bytes += need.bytes
		} else if c != nil {
			bytes, reported = bytes+c.item.Bytes(), reported+c.item.Bytes()
		}
	}
	return bytes, reported
}

// preferred gives the node with room that has most of a container's resources, or a time until which a
// fuller one is worth waiting for, or neither. r is nil for a master, which never waits.
func (s *Scheduler) preferred(a *app, r *request, size api.Size, allowed func(*node) bool) (best *node, until time.Time) {
	w := s.weigh(a, r == nil)
	if w == nil {
		return nil, until
	}
	var most, mostOnFull int64
	// consider reports whether a better node may exist.
	consider := func(n *node) bool {
		if !n.usable || !allowed(n) {
			return true
		}
		switch bytes, reported := w.on(n); {
		case !s.fitsOn(size, n):
			if fits(s.counted(size), n.Total) {
				mostOnFull = max(mostOnFull, reported)
			}
		case bytes >= leastGain && (bytes > most || bytes == most && n.before(&best.standing) == (r != nil)):
			best, most = n, bytes
		}
		return most < w.total
	}
	for _, need := range w.largest[:min(len(w.largest), maxFollowed)] {
		if most < w.total {
			s.affinity.visit(need.key, maxLooks, consider)
		}
	}
	// In a busy cluster few nodes have room, so it is quicker to look at those.
	if most < w.total {
		looks := 0
		s.anywhere.find(s.counted(size), false, func(n *node) bool { looks++; return !consider(n) || looks == maxLooks })
	}
	if r != nil {
		if until = s.waitForCache(a, size, mostOnFull-most); !until.IsZero() {
			return nil, until
		}
	}
	return best, until
}

// waitForCache gives the end of a wait that may save so many bytes, or zero for no wait.
func (s *Scheduler) waitForCache(a *app, size api.Size, gain int64) time.Time {
	state := &a.affinity
	if gain < leastGain || !s.canStepAside(a, size) {
		return time.Time{}
	}
	since := cmp.Or(state.since, s.now)
	until := since.Add(time.Duration(min(float64(gain)/fetchRate, s.conf.Affinity.MaxWait.Seconds()) * float64(time.Second)))
	if !until.After(s.now) {
		return time.Time{}
	}
	state.since = since
	if !state.waiting {
		state.waiting = true
		s.affinity.waiters = append(s.affinity.waiters, a)
	}
	return until
}

// canStepAside reports whether nobody could take an application's room while it waits: no other that asks
// shares a queue's limit with it, and each container that is asked for could have a node to itself.
func (s *Scheduler) canStepAside(a *app, size api.Size) bool {
	top, own, all := a.queue, a.usage.PendingContainers, s.root.usage.PendingContainers
	for top.parent != nil && top.parent != s.root {
		top = top.parent
	}
	if top.usage.PendingContainers > own || all > own && all > maxAsksBeside {
		return false
	}
	return all == own || s.anywhere.find(s.counted(size), false, func(*node) bool { all--; return all == 0 }) != nil
}

// reviewCacheWaits gives each application that waits for a cache another turn, since any change may have
// made the wait pointless.
func (s *Scheduler) reviewCacheWaits() {
	s.affinity.expire(s.now)
	for _, a := range s.affinity.waiters {
		a.affinity.waiting = false
		if s.apps[a.ID] == a {
			s.wake(a)
		}
	}
	clear(s.affinity.waiters)
	s.affinity.waiters = s.affinity.waiters[:0]
}

// placed counts a container's resources as on its node from now on.
func (s *Scheduler) placed(c *Container, r *request, n *node) {
	a := c.app
	if w := s.weigh(a, r == nil); w != nil {
		for _, need := range w.largest {
			s.affinity.send(n, need.key, s.now)
		}
	}
	if a.usage.PendingContainers == 0 {
		a.affinity.since = time.Time{}
	}
}
