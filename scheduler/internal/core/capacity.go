package core

import (
	"cmp"
	"fmt"
	"math"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// capacityPolicy is YARN's Capacity scheduler: the queue that has least of its guarantee goes first, and
// may borrow up to its maximum.
type capacityPolicy struct {
	*Scheduler
	settings *queues.CapacityConfig

	// parallel counts each user's runnable applications. overParallel has the others, oldest first.
	parallel     map[string]int
	overParallel []*app
	// vacated is the leaf that an application has just left in a move. Its place is filled only once the
	// application is in its new leaf, so that it does not lose that place to another.
	vacated *queue
}

type capacityQueue struct {
	guarantee, most api.Size
	// fraction and mostFraction are those as parts of the cluster's memory, before rounding.
	fraction, mostFraction float64
	// tie orders siblings that use as much of their guarantees.
	tie      uint64
	runnable int

	leafUsers
	leafMasters
	ideal capacityIdeal
}

type capacityUser struct {
	userShare
	userMasters
}

type capacityApp struct {
	// A runnable application is within max-parallel-apps. It is active once its master is charged.
	runnable bool
	charge   api.Size
	asking   bool // counted in userShare.asking
}

func newCapacityPolicy(s *Scheduler) *capacityPolicy {
	return &capacityPolicy{Scheduler: s, settings: &s.conf.Queues.Capacity, parallel: map[string]int{}}
}

func (p *capacityPolicy) rules() rules {
	r := rules{memoryOnly: !p.settings.Dominant}
	if preemption := p.settings.Preemption; preemption.Enabled {
		r.grace, r.reviewEvery = preemption.WaitBeforeKill, preemption.Interval
	}
	return r
}

func (p *capacityPolicy) resized() {
	p.sizeQueues()
	p.root.walk(func(q *queue) {
		if !q.conf.IsParent {
			p.recountUsers(q)
			p.startMasters(q)
		}
	})
}

func (p *capacityPolicy) queueChanged(*queue, bool) { p.resize() }

func (p *capacityPolicy) priority(spec App, leaf *queues.Queue) (int, error) {
	return min(cmp.Or(spec.Priority, leaf.Capacity.DefaultPriority), p.settings.MaxPriority), nil
}

func (p *capacityPolicy) rankQueue(q *queue) rank {
	r := rank{second: float64(float32(p.usedCapacity(q))), arrival: q.capacity.tie}
	if q.capacity.fraction == 0 {
		r.class, r.second = 2, p.dominant(q.charged())
	}
	if q.parent.conf.Capacity.ByPriority {
		r.first = -float64(q.conf.Capacity.Priority)
		if r.second >= 1 {
			r.class++
		}
	}
	return r
}

func (p *capacityPolicy) usedCapacity(q *queue) float64 {
	if q.capacity.fraction == 0 || p.capacity.MemoryMB == 0 {
		return 0
	}
	return p.dominant(q.charged()) / p.dominant(p.greater(q.capacity.guarantee, p.conf.Min))
}

func (*capacityPolicy) rankApp(a *app) rank {
	conf := &a.queue.conf.Capacity
	if !conf.FairOrder {
		return rank{class: -a.priority}
	}
	used := float64(a.usage.Used.MemoryMB)
	if conf.SizeBasedWeight && used > 0 {
		used /= math.Log2(1 + used + float64(a.usage.Pending.MemoryMB))
	}
	return rank{first: used}
}

// charged is what counts against limits. Room that is both promised and still in use counts once.
func (b *books) charged() api.Size {
	return add(add(b.usage.Used, b.usage.Reserved, 1), smaller(b.doomed, b.promised), -1)
}

// allows leaves the root out: the nodes bound it, and a container for which the cluster has no room
// left should reserve some.
func (p *capacityPolicy) allows(a *app, size api.Size, _ bool) refusal {
	// allowsInstead takes an earmark off the books while it asks. A container that replaces an earmark
	// passed the user's limit when that was made, and need not pass it again.
	newcomer := len(a.earmarks) == a.usage.ReservedContainers
	if newcomer && p.overUserLimit(a.user) {
		return refusal{user: a.user}
	}
	for q := a.queue; q.parent != nil; q = q.parent {
		if p.overMaximum(q, size) || newcomer && p.savesUp(q) {
			return refusal{queue: q}
		}
	}
	return refusal{}
}

func (p *capacityPolicy) overMaximum(q *queue, size api.Size) bool {
	return !p.within(add(q.charged(), size, 1), q.capacity.most) && q.capacity.most != p.capacity
}

// savesUp reports whether a container is waiting for room under the queue's maximum. As in YARN, the
// containers behind it then wait too, or small ones would starve it. They do not if the queue's masters
// alone leave it too little room, since it might then wait for ever.
func (p *capacityPolicy) savesUp(q *queue) bool {
	if q.barred == 0 {
		return false
	}
	for wanted, set := range p.shapes {
		if q.barred&set != 0 && p.overMaximum(q, wanted.size) && p.within(add(q.masters.Used, wanted.size, 1), q.capacity.most) {
			return true
		}
	}
	return false
}

func (p *capacityPolicy) whyRefused(a *app, size api.Size, master bool) string {
	if !a.active {
		return p.whyInactive(a)
	}
	q := p.allows(a, size, master).queue
	if q == nil {
		return p.whyUserLimit(a.user)
	}
	why := fmt.Sprintf("queue %s holds %s, and may have %s (%s)",
		q.conf.Path, p.spell(q.charged()), p.spell(q.capacity.most), capacityKey(p.bounding(q), "maximum-capacity"))
	if !p.overMaximum(q, size) {
		why += "; the rest is kept for a larger container that comes first"
	}
	return why
}

// bounding gives the queue whose own setting a queue's maximum comes from.
func (*capacityPolicy) bounding(q *queue) *queue {
	for q.parent.parent != nil && q.capacity.most == q.parent.capacity.most {
		q = q.parent
	}
	return q
}

func capacityKey(q *queue, name string) string {
	return "yarn.scheduler.capacity." + q.conf.Path + "." + name
}

// delays turns YARN's missed offers into time: each node makes one in a heartbeat.
func (p *capacityPolicy) delays(_ *app, r *request) (rack, anywhere time.Duration) {
	if p.settings.NodeDelay < 0 || p.usableNodes == 0 {
		return 0, 0
	}
	nodes := float64(p.usableNodes)
	offers := float64(p.settings.NodeDelay) + float64(p.settings.RackDelay)
	if p.settings.RackDelay < 0 {
		offers = float64(r.total) * min(1, float64(len(r.local))/nodes)
	}
	wait := func(offers float64) time.Duration {
		return time.Duration(min(1, offers/nodes) * float64(p.conf.Heartbeat))
	}
	rack = wait(min(offers, float64(p.settings.NodeDelay)))
	return rack, wait(offers) - rack
}

// reserves checks the limits again: the container may have been allowed only in place of a reservation.
func (p *capacityPolicy) reserves(a *app, size api.Size) bool {
	return !p.allows(a, size, false).refused()
}

// reach is the most that a queue could hold beside what the others do.
func (p *capacityPolicy) reach(q *queue) api.Size {
	if q.parent == nil {
		return p.capacity
	}
	left := add(add(p.reach(q.parent), q.parent.charged(), -1), q.charged(), 1)
	return p.roundDown(larger(smaller(left, q.capacity.most), api.Size{}))
}

func (p *capacityPolicy) headroom(a *app) api.Size {
	room := smaller(add(p.userLimit(a.user), a.user.charged(), -1), add(p.reach(a.queue), a.queue.charged(), -1))
	room = p.roundDown(larger(smaller(room, p.free), api.Size{}))
	if !p.settings.Dominant { // memory alone sets the bound
		room.VCores = max(room.VCores, room.MemoryMB/p.conf.Min.MemoryMB*p.conf.Min.VCores)
	}
	return room
}
