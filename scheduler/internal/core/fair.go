package core

import (
	"math"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// fairPolicy follows YARN's FairScheduler.
type fairPolicy struct {
	s    *Scheduler
	conf *queues.FairConfig
	// users has the running applications of each user, in all queues.
	users map[string]*fairUser
	// freed has the lines whose limit may have room again.
	freed []*line
	// These leaves have refused a master, by a limit that follows their share or the free room.
	shortOfShare, shortOfRoom []*queue
}

type fairQueue struct {
	min, max api.Size
	// asked is the memory that those below it use and ask for, and demand is that cut to its maximum.
	asked, demand int64
	// active says that its parent's division counts it.
	active        bool
	share, steady api.Size
	// divided is the share that its children's shares add up to, unless they are outdated.
	divided  api.Size
	outdated bool
	line     line

	// The rest is a leaf's. weights is the sum over its active applications, and oldest the first of them or nil.
	weights                   int64
	oldest                    *app
	shortOfShare, shortOfRoom bool
	freeWhenRefused           api.Size
	starvedSince              time.Time
}

type fairApp struct {
	weight                  int64 // in units of 1/weightUnit, so that sums do not drift
	line                    *line
	starvedSince, nextClaim time.Time
}

const weightUnit = 1 << 20

func newFairPolicy(s *Scheduler) *fairPolicy {
	return &fairPolicy{s: s, conf: &s.conf.Queues.Fair, users: map[string]*fairUser{}}
}

func (f *fairPolicy) rules() rules {
	r := rules{step: f.conf.Increment, passesLimited: true, grace: f.conf.WaitBeforeKill}
	if f.conf.Preemption {
		r.reviewEvery = max(f.conf.UpdateInterval, time.Millisecond)
	}
	return r
}

func (f *fairPolicy) resized() { f.measure(f.s.root) }

func (f *fairPolicy) measure(q *queue) {
	q.fair.min, q.fair.max = q.conf.Fair.Min.Of(f.s.capacity), q.conf.Fair.MaxOf(f.s.capacity)
	q.fair.asked, q.fair.outdated = 0, true
	for _, child := range q.children {
		f.measure(child)
		q.fair.asked += child.fair.demand
	}
	q.updateDemand()
}

func (q *queue) updateDemand() (change int64) {
	if !q.conf.IsParent {
		q.fair.asked = q.usage.Used.MemoryMB + q.usage.Pending.MemoryMB
	}
	change = min(q.fair.asked, q.fair.max.MemoryMB) - q.fair.demand
	q.fair.demand += change
	return change
}

func (f *fairPolicy) queueChanged(q *queue, added bool) {
	if added {
		f.measure(q)
	}
}

func (*fairPolicy) priority(spec App, _ *queues.Queue) (int, error) { return spec.Priority, nil }

func (f *fairPolicy) changed(a *app) {
	f.weigh(a)
	for q := a.queue; q.parent != nil; q = q.parent {
		q.parent.fair.asked += q.updateDemand()
	}
	if a.usage.PendingContainers == 0 {
		a.fair.starvedSince = time.Time{}
		if a.queue.usage.PendingContainers == 0 {
			a.queue.fair.starvedSince = time.Time{}
		}
	}
	// This runs after each grant too, so a leaf is reopened only if more is free than when it last refused.
	kept := f.shortOfRoom[:0]
	for _, q := range f.shortOfRoom {
		if q.barred != 0 && fits(f.s.free, q.fair.freeWhenRefused) {
			kept = append(kept, q)
		} else {
			q.fair.shortOfRoom = false
			f.s.reopen(q)
		}
	}
	f.shortOfRoom = kept
}

// weigh keeps an application's weight, and its leaf's sum, true.
func (f *fairPolicy) weigh(a *app) {
	var weight int64
	switch {
	case !a.active || a.ended:
	case f.conf.SizeBasedWeight:
		weight = int64(weightUnit * math.Log2(1+float64(a.usage.Used.MemoryMB+a.usage.Pending.MemoryMB)))
	default:
		weight = weightUnit
	}
	a.queue.fair.weights += weight - a.fair.weight
	a.fair.weight = weight
}

func (f *fairPolicy) rankQueue(q *queue) rank {
	least := q.fair.min
	if q.parent.conf.Fair.Order != queues.OrderDRF {
		least.MemoryMB = min(least.MemoryMB, q.fair.demand)
	}
	return f.rank(q.parent.conf.Fair.Order, q.usage.Used, least, q.conf.Fair.Weight)
}

func (f *fairPolicy) rankApp(a *app) rank {
	return f.rank(a.queue.conf.Fair.Order, a.usage.Used, api.Size{}, float64(a.fair.weight)/weightUnit)
}

// rank puts first those under their minimum, by how far under; then the others by use over weight; then
// those of no weight, by use. drf goes by the dominant resource and then the other, and fair by memory.
func (f *fairPolicy) rank(order queues.Order, used, least api.Size, weight float64) rank {
	const needy, weighted, weightless = 0, 1, 2
	if order == queues.OrderFIFO {
		return rank{}
	}
	use, floor := [2]float64{float64(used.MemoryMB)}, [2]float64{float64(least.MemoryMB)}
	share := use
	if order == queues.OrderDRF {
		use[1], floor[1] = float64(used.VCores), float64(least.VCores)
		if share = f.fractions(used); share[0] < share[1] {
			use, floor, share = [2]float64{use[1], use[0]}, [2]float64{floor[1], floor[0]}, [2]float64{share[1], share[0]}
		}
	}
	switch {
	case use[0] < floor[0] && order == queues.OrderDRF:
		return rank{class: needy, first: use[0] / floor[0], second: use[1] / max(floor[1], math.SmallestNonzeroFloat32)}
	case use[0] < floor[0] && weight > 0: // those equally far under go by use over weight
		return rank{class: needy, first: use[0] / floor[0], second: use[0] / weight}
	case use[0] < floor[0]:
		return rank{class: needy, first: use[0] / floor[0], second: math.MaxFloat64}
	case weight > 0:
		return rank{class: weighted, first: share[0] / weight, second: share[1] / weight}
	}
	return rank{class: weightless, first: share[0], second: share[1]}
}

// fractions gives a size's share of the cluster's memory, and of its vcores.
func (f *fairPolicy) fractions(size api.Size) [2]float64 {
	total := larger(f.s.capacity, api.Size{MemoryMB: 1, VCores: 1})
	return [2]float64{float64(size.MemoryMB) / float64(total.MemoryMB), float64(size.VCores) / float64(total.VCores)}
}

func (f *fairPolicy) delays(*app, *request) (rack, anywhere time.Duration) {
	rack, anywhere = f.conf.NodeDelay, f.conf.RackDelay
	if !f.conf.Continuous {
		offers := func(threshold float64) time.Duration {
			return time.Duration(min(threshold, 1) * float64(f.s.conf.Heartbeat))
		}
		rack, anywhere = offers(f.conf.NodeThreshold), offers(f.conf.RackThreshold)
	}
	if rack < 0 || anywhere < 0 {
		return 0, 0
	}
	return rack, anywhere
}

// reserves is true of a large container for an application that is under its share.
func (f *fairPolicy) reserves(a *app, size api.Size) bool {
	q := a.queue
	if float64(len(a.earmarks)) >= math.Ceil(float64(f.s.usableNodes)*f.conf.ReservableNodes) ||
		f.below(q, size, scaled(f.conf.Increment, f.conf.ReservationThreshold)) {
		return false
	}
	return q.usage.Used.MemoryMB+q.usage.Reserved.MemoryMB < q.fair.min.MemoryMB ||
		f.below(q, add(a.usage.Used, a.usage.Reserved, 1), f.appShare(a))
}

// below compares two sizes as a leaf does: by memory, or under drf by their dominant shares.
func (f *fairPolicy) below(leaf *queue, a, b api.Size) bool {
	if leaf.conf.Fair.Order != queues.OrderDRF {
		return a.MemoryMB < b.MemoryMB
	}
	x, y := f.fractions(a), f.fractions(b)
	return max(x[0], x[1]) < max(y[0], y[1])
}

func (f *fairPolicy) headroom(a *app) api.Size {
	q := a.queue
	room := smaller(f.s.free, add(q.fair.max, q.usage.Used, -1))
	unused := add(f.share(q), q.usage.Used, -1)
	if q.conf.Fair.Order != queues.OrderDRF {
		unused.VCores = room.VCores
	}
	return larger(smaller(room, unused), api.Size{})
}

func (f *fairPolicy) describe(q *queue, view *api.Queue) {
	if q.parent == nil {
		q.fair.steady = f.s.capacity
		f.divideSteadily(q)
		var fill func(*api.Queue)
		fill = func(view *api.Queue) {
			view.SteadyShare = f.s.queues[view.Path].fair.steady
			for i := range view.Children {
				fill(&view.Children[i])
			}
		}
		fill(view)
	}
	conf := q.conf.Fair
	view.Policy, view.Weight, view.Preemptable = string(conf.Order), conf.Weight, conf.Preemptable
	view.Min, view.Share, view.Max = q.fair.min, f.share(q), smaller(q.fair.max, f.s.capacity)
	if conf.MaxRunningApps < queues.Unlimited {
		view.MaxRunningApps = &conf.MaxRunningApps
	}
	if view.Leaf && conf.MaxAMShare >= 0 {
		view.MasterMax = f.masterLimit(q)
	} else if view.Leaf {
		view.MasterMax = view.Max
	}
}
