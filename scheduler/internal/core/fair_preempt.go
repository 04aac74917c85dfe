package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// fairReview is one look at who is starved. As in YARN, what they may claim is counted in memory.
type fairReview struct {
	*fairPolicy
	now, again time.Time
	// busy says that the cluster is over the utilisation threshold.
	busy bool
	// hopeless has the claims for which a search of the whole cluster has found nothing.
	hopeless map[fairClaim]bool
}

type fairClaim struct {
	size       api.Size
	forMinimum bool
}

func (f *fairPolicy) preempt(now time.Time) time.Time {
	use := f.fractions(f.s.root.usage.Used)
	r := fairReview{fairPolicy: f, now: now, busy: max(use[0], use[1]) > f.conf.UtilizationThreshold, hopeless: map[fairClaim]bool{}}
	f.s.root.walk(func(q *queue) {
		conf := &q.conf.Fair
		if !q.conf.IsParent && q.usage.PendingContainers > 0 && (conf.MinShareTimeout != queues.Never || conf.FairShareTimeout != queues.Never) {
			r.relieve(q)
		}
	})
	return r.again
}

func (r *fairReview) relieve(q *queue) {
	least := min(q.fair.min.MemoryMB, q.fair.demand)
	underMinimum := r.overdue(&q.fair.starvedSince, q.usage.Used.MemoryMB < least, q.conf.Fair.MinShareTimeout)
	var claimants []*app
	due := map[*app]int64{}
	for a := range q.residents {
		if !a.active || a.usage.PendingContainers == 0 {
			continue
		}
		share := smaller(scaled(r.appShare(a), q.conf.Fair.FairShareThreshold), add(a.usage.Used, a.usage.Pending, 1))
		underShare := r.overdue(&a.fair.starvedSince, r.below(q, a.usage.Used, share), q.conf.Fair.FairShareTimeout)
		switch {
		case !r.busy || !underShare && !underMinimum:
		case a.wakeAt.After(r.now): // it lets room pass by choice, for a host or a cache
			r.again = earliest(r.again, a.wakeAt)
		case a.fair.nextClaim.After(r.now):
			r.again = earliest(r.again, a.fair.nextClaim)
		default:
			claimants = append(claimants, a)
			if underShare {
				due[a] = share.MemoryMB
			}
		}
	}
	slices.SortFunc(claimants, func(a, b *app) int { return cmp.Or(r.rankApp(a).compare(r.rankApp(b)), oldestFirst(a, b)) })
	for _, a := range claimants {
		r.claim(a, func() int64 { return due[a] - a.usage.Used.MemoryMB - a.promised.MemoryMB }, false)
	}
	if underMinimum {
		for _, a := range claimants {
			r.claim(a, func() int64 { return least - q.usage.Used.MemoryMB - q.promised.MemoryMB }, true)
		}
	}
}

// overdue keeps the time since which somebody is starved, and reports whether that is long enough.
func (r *fairReview) overdue(since *time.Time, starved bool, timeout time.Duration) bool {
	if !starved || timeout == queues.Never {
		*since = time.Time{}
		return false
	}
	if since.IsZero() {
		*since = r.now
	}
	end := since.Add(timeout)
	if end.After(r.now) && r.busy {
		r.again = earliest(r.again, end)
	}
	return !end.After(r.now)
}

// claim makes room for as many of an application's containers as fit in the gap.
func (r *fairReview) claim(a *app, gap func() int64, forMinimum bool) {
	requests := a.open
	if a.wantedMaster != nil {
		if !r.masterFits(a.queue, *a.wantedMaster) {
			return
		}
		requests = []*request{nil}
	}
	for _, request := range requests {
		size, _ := a.demand(request)
		for size.MemoryMB <= gap() && a.unpromised(request) > 0 && r.claimOne(a, request, fairClaim{size, forMinimum}) {
			a.fair.nextClaim = r.now.Add(r.conf.WaitBeforeKill + r.conf.StarvationRecheck)
		}
	}
}

func (r *fairReview) claimOne(a *app, request *request, c fairClaim) bool {
	if r.hopeless[c] {
		return false
	}
	// Under a queue that is at its maximum, only room that is taken within that queue is of any use.
	atMax := func() *queue {
		q := a.queue
		for q != nil && fits(add(add(add(q.usage.Used, q.doomed, -1), q.promised, 1), c.size, 1), q.fair.max) {
			q = q.parent
		}
		return q
	}
	confined := atMax()
	found := r.s.preemptFor(claim{
		app: a, request: request, enough: func() bool { return atMax() == nil },
		mayTake: func(victim *Container) bool {
			return (confined == nil || victim.app.queue.within(confined)) && r.canSpare(victim, c.forMinimum)
		},
	})
	if !found && confined == nil && len(a.blacklist) == 0 && (request == nil || !request.strict && len(request.local) == 0) {
		r.hopeless[c] = true
	}
	return found
}

// canSpare is true if the victim's application keeps its fair share. One leaf's minimum is not met from
// another's, or the two would take turns for ever.
func (r *fairReview) canSpare(victim *Container, forMinimum bool) bool {
	a, q := victim.app, victim.app.queue
	if !q.conf.Fair.Preemptable || forMinimum && q.usage.Used.MemoryMB-q.doomed.MemoryMB-victim.Size.MemoryMB < q.fair.min.MemoryMB {
		return false
	}
	return !r.below(q, add(add(a.usage.Used, a.doomed, -1), victim.Size, -1), r.appShare(a))
}
