package core

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// leafMasters and userMasters count a master from when its application becomes active until that ends.
type leafMasters struct {
	mastersCharged api.Size
	// queuing has the users with applications that wait for the masters' limit, and onlyQueuing counts
	// those of them who have no other.
	queuing     []*user
	onlyQueuing int
}

type userMasters struct {
	mastersCharged api.Size
	started        int
	// queued is in order of service. No master in it is smaller than smallestQueued.
	queued         []*app
	smallestQueued api.Size
}

func (p *capacityPolicy) admit(spec App, leaf *queues.Queue, moved *app) error {
	refuse := func(format string, args ...any) error { return api.Errorf(api.Forbidden, format, args...) }
	if leaf.Capacity.Stopped {
		stopped := leaf
		for stopped.Parent != nil && stopped.Parent.Capacity.Stopped {
			stopped = stopped.Parent
		}
		return refuse("queue %s is STOPPED, and takes no applications (yarn.scheduler.capacity.%s.state)", leaf.Path, stopped.Path)
	}
	if moved == nil && p.root.apps >= p.settings.MaxApps {
		return refuse("the cluster already has %d applications (yarn.scheduler.capacity.maximum-applications)", p.root.apps)
	}
	q := p.queues[leaf.Path]
	if q == nil {
		for leaf.Parent != nil && q == nil {
			leaf, q = leaf.Parent, p.queues[leaf.Parent.Path]
		}
		if len(q.children) >= leaf.Capacity.MaxChildren {
			return refuse("queue %s already has %d queues below it (its max-queues)", leaf.Path, len(q.children))
		}
		return nil
	}
	most, mostPerUser := p.maxApps(q)
	if q.apps >= most {
		return refuse("queue %s already has %d applications (%s, by default its capacity's part of the cluster's)",
			leaf.Path, q.apps, capacityKey(q, "maximum-applications"))
	}
	usersApps := 0
	if u := q.users[spec.User]; u != nil {
		usersApps = u.apps
	}
	if usersApps >= mostPerUser {
		return refuse("queue %s already has %d applications from user %s (%s times its minimum-user-limit-percent and user-limit-factor)",
			leaf.Path, usersApps, spec.User, capacityKey(q, "maximum-applications"))
	}
	return nil
}

func (p *capacityPolicy) maxApps(q *queue) (most, perUser int) {
	conf := &q.conf.Capacity
	switch {
	case conf.MaxApps >= 0:
		most = conf.MaxApps
	case p.capacity.MemoryMB == 0 && conf.Guarantee.Memory.Unit == queues.InAbsolute: // a part of nothing yet
		most = conf.SharedApps
	default:
		most = int(floorOf(float64(conf.SharedApps) * q.capacity.fraction))
	}
	if conf.UserLimitFactor < 0 {
		return most, most
	}
	return most, int(min(int64(most), floorOf(float64(most)*conf.MinUserPercent/100*conf.UserLimitFactor)))
}

func (p *capacityPolicy) added(a *app) {
	if a.MasterSize != (api.Size{}) {
		a.capacity.charge = p.round(a.MasterSize, a.queue.conf)
	}
	switch {
	case a.active:
		p.countRunnable(a, 1)
		p.charge(a, 1)
	case p.mayRun(a):
		p.enqueue(a)
	default:
		p.overParallel = insertSorted(p.overParallel, a, oldestFirst)
	}
	if left := p.vacated; left != nil {
		p.vacated = nil
		p.fillVacancy(left)
	}
	p.startMasters(a.queue)
}

func (p *capacityPolicy) removed(a *app) {
	switch {
	case !a.capacity.runnable:
		p.overParallel = deleteSorted(p.overParallel, a, oldestFirst)
		return
	case a.active:
		p.charge(a, -1)
	default:
		p.dequeue(a)
	}
	p.countRunnable(a, -1)
	if a.ended {
		p.fillVacancy(a.queue)
	} else {
		p.vacated = a.queue
	}
}

func insertSorted(apps []*app, a *app, order func(a, b *app) int) []*app {
	i, _ := slices.BinarySearchFunc(apps, a, order)
	return slices.Insert(apps, i, a)
}

func deleteSorted(apps []*app, a *app, order func(a, b *app) int) []*app {
	i, _ := slices.BinarySearchFunc(apps, a, order)
	if i > 0 {
		return slices.Delete(apps, i, i+1)
	}
	apps[0] = nil
	return apps[1:]
}

func (p *capacityPolicy) countRunnable(a *app, sign int) {
	a.capacity.runnable = sign > 0
	p.parallel[a.User] += sign
	if p.parallel[a.User] == 0 {
		delete(p.parallel, a.User)
	}
	for q := a.queue; q != nil; q = q.parent {
		q.capacity.runnable += sign
	}
}

func (*capacityPolicy) atParallelLimit(q *queue) *queue {
	for q != nil && q.capacity.runnable < q.conf.Capacity.ParallelApps {
		q = q.parent
	}
	return q
}

func (p *capacityPolicy) mayRun(a *app) bool {
	return p.atParallelLimit(a.queue) == nil && p.parallel[a.User] < p.settings.UserParallelApps(a.User)
}

// fillVacancy follows the departure of a runnable application. That frees one place in its queues and
// one of its user's, so at most two can follow it.
func (p *capacityPolicy) fillVacancy(q *queue) {
	for range 2 {
		i := slices.IndexFunc(p.overParallel, p.mayRun)
		if i < 0 {
			break
		}
		a := p.overParallel[i]
		p.overParallel = deleteSorted(p.overParallel, a, oldestFirst)
		p.enqueue(a)
		p.startMasters(a.queue)
	}
	p.startMasters(q)
}

func byPriority(a, b *app) int { return cmp.Or(cmp.Compare(b.priority, a.priority), oldestFirst(a, b)) }

// editMasters makes a change to a user's count of started or queued applications.
func (u *user) editMasters(change func(*userMasters)) {
	m := &u.capacity.userMasters
	if m.started == 0 && len(m.queued) > 0 {
		u.queue.capacity.onlyQueuing--
	}
	change(m)
	if m.started == 0 && len(m.queued) > 0 {
		u.queue.capacity.onlyQueuing++
	}
}

func (p *capacityPolicy) enqueue(a *app) {
	p.countRunnable(a, 1)
	a.user.editMasters(func(m *userMasters) {
		if len(m.queued) == 0 {
			m.smallestQueued = a.capacity.charge
			a.queue.capacity.queuing = append(a.queue.capacity.queuing, a.user)
		}
		m.queued, m.smallestQueued = insertSorted(m.queued, a, byPriority), smaller(m.smallestQueued, a.capacity.charge)
	})
}

func (*capacityPolicy) dequeue(a *app) {
	a.user.editMasters(func(m *userMasters) {
		m.queued = deleteSorted(m.queued, a, byPriority)
		if len(m.queued) == 0 {
			leaf := &a.queue.capacity
			leaf.queuing = slices.DeleteFunc(leaf.queuing, func(u *user) bool { return u == a.user })
		}
	})
}

func (*capacityPolicy) charge(a *app, sign int) {
	a.queue.capacity.mastersCharged = add(a.queue.capacity.mastersCharged, a.capacity.charge, sign)
	a.user.editMasters(func(m *userMasters) {
		m.mastersCharged, m.started = add(m.mastersCharged, a.capacity.charge, sign), m.started+sign
	})
}

// startMasters activates the applications whose masters are within the limits. One that is too large
// holds up no other.
func (p *capacityPolicy) startMasters(q *queue) {
	for c := &q.capacity; len(c.queuing) > 0 && !p.stale; {
		var next *app
		limit := p.masterLimit(q)
		for _, u := range c.queuing {
			m := &u.capacity.userMasters
			if next != nil && byPriority(next, m.queued[0]) < 0 || !p.masterFits(m.smallestQueued, c.mastersCharged, limit) {
				continue
			}
			userLimit := p.userMasterLimit(u, limit)
			allowed := func(size api.Size) bool {
				return p.masterFits(size, c.mastersCharged, limit) && p.masterFits(size, m.mastersCharged, userLimit)
			}
			if !allowed(m.smallestQueued) {
				continue
			}
			i := slices.IndexFunc(m.queued, func(a *app) bool { return allowed(a.capacity.charge) })
			if i >= 0 && (next == nil || byPriority(m.queued[i], next) < 0) {
				next = m.queued[i]
			}
		}
		if next == nil {
			return
		}
		p.dequeue(next)
		p.charge(next, 1)
		p.activate(next)
		p.touch(next)
	}
}

// masterFits lets the first master start however large it is.
func (p *capacityPolicy) masterFits(size, charged, limit api.Size) bool {
	return size == api.Size{} || charged == api.Size{} || p.within(add(charged, size, 1), limit)
}

// masterLimit is a part of all that the queue could have now, and not only of its guarantee.
func (p *capacityPolicy) masterLimit(q *queue) api.Size {
	base := q.capacity.guarantee
	if reach := p.reach(q); p.within(base, reach) {
		base = reach
	}
	return p.roundUp(timesUp(base, q.conf.Capacity.MasterShare))
}

func (p *capacityPolicy) userMasterLimit(u *user, queueLimit api.Size) api.Size {
	conf, c := &u.queue.conf.Capacity, &u.queue.capacity
	share := conf.MasterShare
	if conf.UserLimitFactor >= 0 {
		part := max(conf.MinUserPercent/100, 1/float64(max(1, c.activeUsers+c.onlyQueuing)))
		share *= min(1, part*u.weight()) * conf.UserLimitFactor
	}
	return p.lesser(p.roundUp(timesUp(c.guarantee, share)), queueLimit)
}

func (p *capacityPolicy) whyInactive(a *app) string {
	q, limit := a.queue, p.masterLimit(a.queue)
	switch full := p.atParallelLimit(q); {
	case !a.capacity.runnable && full != nil:
		return fmt.Sprintf("queue %s may run %s at once (%s)", full.conf.Path, applications(full.conf.Capacity.ParallelApps), capacityKey(full, "max-parallel-apps"))
	case !a.capacity.runnable:
		return fmt.Sprintf("user %s may run %s at once (yarn.scheduler.capacity.user.%[1]s.max-parallel-apps)", a.User, applications(p.settings.UserParallelApps(a.User)))
	case p.masterFits(a.capacity.charge, q.capacity.mastersCharged, limit) && a.user.capacity.started > 0:
		return fmt.Sprintf("the masters of user %s in queue %s have %s, and may have %s (%s, within the user's limit)", a.User, q.conf.Path,
			p.spell(a.user.capacity.mastersCharged), p.spell(p.userMasterLimit(a.user, limit)), capacityKey(q, "maximum-am-resource-percent"))
	}
	return fmt.Sprintf("the masters of queue %s have %s, and may have %s (%s)", q.conf.Path,
		p.spell(q.capacity.mastersCharged), p.spell(limit), capacityKey(q, "maximum-am-resource-percent"))
}
