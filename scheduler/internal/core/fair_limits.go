package core

import (
	"fmt"
	"math"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

func (f *fairPolicy) admit(spec App, leaf *queues.Queue, moved *app) error {
	if moved != nil {
		return f.admitMove(moved, leaf)
	}
	if spec.MasterSize == (api.Size{}) {
		return nil
	}
	// A maximum that is a share of the cluster may yet grow.
	size, huge := f.s.round(spec.MasterSize, leaf), api.Size{MemoryMB: queues.Unbounded, VCores: queues.Unbounded}
	if most := leaf.Fair.MaxOf(huge); !fits(size, most) {
		return api.Errorf(api.InvalidResourceRequest, "a master of %s can never run in %s, which may have %s (maxResources)",
			describe(size), leaf.Path, describe(smaller(most, f.s.conf.Max)))
	}
	return nil
}

func (f *fairPolicy) admitMove(a *app, leaf *queues.Queue) error {
	for q := f.s.queues[leaf.Path]; !a.queue.within(q); q = q.parent {
		conf := q.conf
		if q.activeApps >= conf.Fair.MaxRunningApps {
			return api.Errorf(api.BadRequest, "%s cannot move to %s: %s already runs %s (maxRunningApps)", a.ID, leaf.Path, conf.Path, applications(q.activeApps))
		}
		if most := q.fair.max; !fits(add(q.usage.Used, a.usage.Used, 1), most) {
			return api.Errorf(api.BadRequest, "%s cannot move to %s: with its %s, %s would have more than %s (maxResources)",
				a.ID, leaf.Path, describe(a.usage.Used), conf.Path, describe(smaller(most, f.s.capacity)))
		}
	}
	return nil
}

func (f *fairPolicy) allows(a *app, size api.Size, master bool) refusal {
	if q := a.queue.overMax(size); q != nil {
		return refusal{queue: q}
	}
	if q := a.queue; master && !f.masterFits(q, size) {
		if !q.fair.shortOfShare {
			q.fair.shortOfShare = true
			f.shortOfShare = append(f.shortOfShare, q)
		}
		f.awaitRoom(q, size)
		return refusal{queue: q}
	}
	return refusal{}
}

// overMax gives the first queue, from this one up, that has no room for the size under its maximum.
func (q *queue) overMax(size api.Size) *queue {
	for q != nil && fits(add(q.usage.Used, size, 1), q.fair.max) {
		q = q.parent
	}
	return q
}

func (f *fairPolicy) masterFits(q *queue, size api.Size) bool {
	return q.conf.Fair.MaxAMShare < 0 || fits(add(q.masters.Used, size, 1), f.masterLimit(q))
}

// masterLimit is a part of the leaf's share or, for a resource of which it has none, of the free room.
func (f *fairPolicy) masterLimit(q *queue) api.Size {
	share, spare := f.share(q), smaller(f.s.free, q.fair.max)
	part := func(share, spare int64) int64 {
		if share == 0 {
			share = spare
		}
		// YARN reads a float, in which 0.2 is a little more than that.
		return int64(math.Ceil(float64(share) * float64(float32(q.conf.Fair.MaxAMShare))))
	}
	return api.Size{MemoryMB: part(share.MemoryMB, spare.MemoryMB), VCores: part(share.VCores, spare.VCores)}
}

// awaitRoom has a leaf reopened when room comes free, if that alone could let a master start.
func (f *fairPolicy) awaitRoom(q *queue, size api.Size) {
	share, limit, needed := f.share(q), f.masterLimit(q), add(q.masters.Used, size, 1)
	if share.MemoryMB > 0 && needed.MemoryMB > limit.MemoryMB || share.VCores > 0 && needed.VCores > limit.VCores {
		return
	}
	if !q.fair.shortOfRoom {
		q.fair.shortOfRoom = true
		q.fair.freeWhenRefused = f.s.free
		f.shortOfRoom = append(f.shortOfRoom, q)
	}
	q.fair.freeWhenRefused = smaller(q.fair.freeWhenRefused, f.s.free)
}

func (f *fairPolicy) whyRefused(a *app, size api.Size, _ bool) string {
	if !a.active {
		return f.whyInactive(a)
	}
	if q := a.queue.overMax(size); q != nil {
		return fmt.Sprintf("queue %s holds %s, and with %s more would pass its maximum of %s (maxResources)",
			q.conf.Path, describe(q.usage.Used), describe(size), describe(smaller(q.fair.max, f.s.capacity)))
	}
	return fmt.Sprintf("its master needs %s; masters in queue %s hold %s, and may have %s (maxAMShare)",
		describe(size), a.Queue, describe(a.queue.masters.Used), describe(f.masterLimit(a.queue)))
}
