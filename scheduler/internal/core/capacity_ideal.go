package core

import (
	"cmp"
	"slices"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// capacityIdeal is a queue's part in one round of YARN's ProportionalCapacityPreemptionPolicy.
type capacityIdeal struct {
	// wanted is what it asks for within its users' limits.
	wanted api.Size
	// Of what it holds over its guarantee, takable may be preempted and untouchable may not.
	takable, untouchable api.Size
	// assigned is what it would hold if room were handed out afresh, and keeps is what is left to it.
	assigned, keeps api.Size
	// quota is how much of a leaf may be doomed in this round.
	quota api.Size
}

func beyond(size, other api.Size) api.Size { return larger(add(size, other, -1), api.Size{}) }

// measureDemand works out from the leaves up what each queue wants, and what can be taken from it.
func (p *capacityPolicy) measureDemand(q *queue) {
	ideal, extra := &q.capacity.ideal, beyond(q.usage.Used, q.capacity.guarantee)
	*ideal = capacityIdeal{}
	if !q.conf.IsParent && !q.conf.Capacity.DisablePreemption {
		ideal.takable = extra
	}
	if !q.conf.IsParent && q.usage.PendingContainers > 0 {
		asked := map[*user]api.Size{}
		for a := range q.residents {
			if a.active {
				asked[a.user] = add(asked[a.user], a.usage.Pending, 1)
			}
		}
		for u, pending := range asked {
			ideal.wanted = add(ideal.wanted, smaller(pending, beyond(p.userLimit(u), u.usage.Used)), 1)
		}
	}
	for _, child := range q.children {
		p.measureDemand(child)
		ideal.wanted = add(ideal.wanted, child.capacity.ideal.wanted, 1)
		ideal.takable = add(ideal.takable, child.capacity.ideal.takable, 1)
	}
	ideal.takable, ideal.untouchable = smaller(ideal.takable, extra), beyond(extra, ideal.takable)
}

// assignIdeal divides what a queue is assigned among all below it, and sets the leaves' quotas.
func (p *capacityPolicy) assignIdeal(q *queue, perRound api.Size) {
	assignResource(q, func(size *api.Size) *int64 { return &size.MemoryMB })
	assignResource(q, func(size *api.Size) *int64 { return &size.VCores })
	var excess api.Size
	for _, child := range q.children {
		excess = add(excess, beyond(child.usage.Used, child.capacity.ideal.assigned), 1)
	}
	settings := &p.settings.Preemption
	pace := settings.NaturalTermination * min(1, fractionOf(p.dominant(perRound), p.dominant(excess)))
	for _, child := range q.children {
		ideal, used, guarantee := &child.capacity.ideal, child.usage.Used, child.capacity.guarantee
		ideal.keeps = larger(ideal.assigned, smaller(add(used, ideal.wanted, 1), guarantee))
		if child.conf.IsParent {
			p.assignIdeal(child, perRound)
		} else if !child.conf.Capacity.DisablePreemption && p.compare(used, timesDown(guarantee, 1+settings.DeadZone)) > 0 {
			ideal.quota = timesUp(beyond(used, ideal.keeps), pace)
		}
	}
}

// assignResource starts each child at what cannot be taken from it, and hands out the rest in proportion
// to the guarantees: up to them first, then beyond, and last to those who have none. A leaf gets no more
// than it holds or is guaranteed, so nothing is preempted to even out what is borrowed.
func assignResource(q *queue, of func(*api.Size) *int64) {
	in := func(size api.Size) int64 { return *of(&size) }
	left := in(q.capacity.ideal.assigned)
	for _, child := range q.children {
		c := &child.capacity
		*of(&c.ideal.assigned) = in(smaller(child.usage.Used, add(c.guarantee, c.ideal.untouchable, 1)))
		left -= in(c.ideal.assigned)
	}
	raise := func(peers []*queue, borrowing, guaranteed bool) {
		if left <= 0 {
			return
		}
		parts := make([]portion, len(peers))
		for i, child := range peers {
			c, used := &child.capacity, child.usage.Used
			has, most := in(c.ideal.assigned), in(smaller(add(used, c.ideal.wanted, 1), c.most))
			switch {
			case guaranteed != (in(c.guarantee) > 0):
				most = 0
			case !borrowing:
				most = min(most, in(c.guarantee))
			case !child.conf.IsParent:
				most = min(most, in(larger(used, c.guarantee)))
			}
			parts[i] = portion{float64(max(1, in(c.guarantee))), has, max(has, most)}
			left += has
		}
		for i, share := range divide(left, parts) {
			*of(&peers[i].capacity.ideal.assigned) = share
			left -= share
		}
	}
	tiers := priorityTiers(q)
	for _, stage := range [...]struct{ borrowing, guaranteed bool }{{false, true}, {true, true}, {true, false}} {
		for _, peers := range tiers {
			raise(peers, stage.borrowing, stage.guaranteed)
		}
	}
}

// priorityTiers groups a queue's children by priority, the highest first.
func priorityTiers(q *queue) (tiers [][]*queue) {
	if !q.conf.Capacity.ByPriority {
		return [][]*queue{q.children}
	}
	order := func(a, b *queue) int { return cmp.Compare(b.conf.Capacity.Priority, a.conf.Capacity.Priority) }
	for _, child := range slices.SortedStableFunc(slices.Values(q.children), order) {
		if last := len(tiers) - 1; last >= 0 && order(tiers[last][0], child) == 0 {
			tiers[last] = append(tiers[last], child)
		} else {
			tiers = append(tiers, []*queue{child})
		}
	}
	return tiers
}
