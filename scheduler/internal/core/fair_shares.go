package core

import (
	"math"
	"slices"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// share gives a queue's instantaneous fair share. The order of service does not depend on shares, so
// they are worked out only when asked for, and only along the way from the root.
func (f *fairPolicy) share(q *queue) api.Size {
	parent := q.parent
	switch {
	case parent == nil:
		return f.s.capacity
	case q.activeApps == 0:
		return api.Size{}
	}
	if total := f.share(parent); parent.fair.outdated || total != parent.fair.divided {
		active := slices.DeleteFunc(slices.Clone(parent.children), func(child *queue) bool { return child.activeApps == 0 })
		for i, share := range divideAmong(active, total, parent.conf.Fair.Order) {
			active[i].fair.share = share
		}
		parent.fair.divided, parent.fair.outdated = total, false
	}
	return q.fair.share
}

// noteActivity follows a change in the number of applications that run in a leaf.
func (f *fairPolicy) noteActivity(leaf *queue) {
	if leaf.fair.active == (leaf.activeApps > 0) {
		return
	}
	for q := leaf; q.parent != nil && q.fair.active != (q.activeApps > 0); q = q.parent {
		q.fair.active, q.parent.fair.outdated = q.activeApps > 0, true
	}
	for _, q := range f.shortOfShare {
		q.fair.shortOfShare = false
		f.s.reopen(q)
	}
	f.shortOfShare = nil
}

// divideSteadily works out the shares that the queues below would have if none were idle.
func (f *fairPolicy) divideSteadily(q *queue) {
	for i, share := range divideAmong(q.children, q.fair.steady, q.conf.Fair.Order) {
		q.children[i].fair.steady = share
		f.divideSteadily(q.children[i])
	}
}

// appShare is an active application's part of its leaf's share.
func (f *fairPolicy) appShare(a *app) api.Size {
	q := a.queue
	total := f.share(q)
	if q.conf.Fair.Order == queues.OrderFIFO {
		if q.fair.oldest == nil {
			for other := range q.residents {
				if other.active && (q.fair.oldest == nil || other.arrival < q.fair.oldest.arrival) {
					q.fair.oldest = other
				}
			}
		}
		if a != q.fair.oldest {
			return api.Size{}
		}
		return total
	}
	if a.fair.weight == 0 {
		return api.Size{}
	}
	part := func(n int64) int64 {
		return int64(math.Ceil(float64(n) * float64(a.fair.weight) / float64(q.fair.weights)))
	}
	if q.conf.Fair.Order != queues.OrderDRF {
		total.VCores = 0
	}
	return api.Size{MemoryMB: part(total.MemoryMB), VCores: part(total.VCores)}
}

// divideAmong shares out memory, and under drf vcores too.
func divideAmong(children []*queue, total api.Size, order queues.Order) []api.Size {
	shares, parts := make([]api.Size, len(children)), make([]portion, len(children))
	for i, q := range children {
		parts[i] = portion{q.conf.Fair.Weight, q.fair.min.MemoryMB, q.fair.max.MemoryMB}
	}
	for i, share := range divide(total.MemoryMB, parts) {
		shares[i].MemoryMB = share
	}
	if order == queues.OrderDRF {
		for i, q := range children {
			parts[i].min, parts[i].max = q.fair.min.VCores, q.fair.max.VCores
		}
		for i, share := range divide(total.VCores, parts) {
			shares[i].VCores = share
		}
	}
	return shares
}

// portion is the terms on which one queue shares one resource.
type portion struct {
	weight   float64
	min, max int64
}

func (p portion) at(level float64) int64 {
	return int64(min(max(p.weight*level, float64(p.min)), float64(p.max)))
}

// divide finds the level at which the portions cover the total. It searches as YARN does, and so gives
// the same figures, whose sum may be a little over.
func divide(total int64, parts []portion) []int64 {
	var most int64
	var runs []portion // dynamic queues are many, and alike
	var lengths []int64
	for i, p := range parts {
		if i == 0 || p != parts[i-1] {
			runs = append(runs, p)
			lengths = append(lengths, 0)
		}
		lengths[len(runs)-1]++
		if p.weight > 0 {
			most += p.max
		} else {
			most += p.at(0)
		}
	}
	total = min(total, most)
	taken := func(level float64) (sum int64) {
		for i, p := range runs {
			sum += lengths[i] * p.at(level)
		}
		return sum
	}
	low, high := 0.0, 1.0
	for taken(high) < total && high < math.MaxFloat64/2 {
		high *= 2
	}
	for range 25 {
		middle := (low + high) / 2
		sum := taken(middle)
		if sum < total {
			low = middle
			continue
		}
		high = middle
		if sum == total {
			break
		}
	}
	shares := make([]int64, len(parts))
	for i, p := range parts {
		shares[i] = p.at(high)
	}
	return shares
}
