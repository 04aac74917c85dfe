package core

import "time"

// loop is the state of the allocation loop. Nothing sweeps over those who wait: an application that
// cannot be served says what it waits for, and gets no turn until that may have changed.
type loop struct {
	now  time.Time
	plan Plan

	shapes map[shape]shapes
	// full has the shapes for which no node has room.
	full shapes
	// shapeless wait for a shape that has no bit, and are woken by any change. missed counts their turns.
	shapeless []*app
	missed    int

	// watchers wait for room at a host or a rack, or anywhere.
	watchers map[string]map[*app]struct{}
	alarms   alarms[*app]
	// gains counts the times that a node has gained room.
	gains uint64

	// moved has the applications whose rank or wants have changed, and which flush has yet to reorder.
	moved []*app
	// stale means that the policy is yet to learn of the cluster's size.
	stale   bool
	changed bool
}

// Schedule places what can be placed. Call it after any change, and at the plan's Wake.
func (s *Scheduler) Schedule(now time.Time) Plan {
	if s.recovering {
		return Plan{}
	}
	s.now = now
	s.refresh()
	for a, at, due := s.alarms.pop(now); due; a, at, due = s.alarms.pop(now) {
		if a.wakeAt.Equal(at) {
			a.wakeAt = time.Time{}
			s.wake(a)
		}
	}
	s.reviewCacheWaits()
	s.checkEarmarks()
	s.allocate()
	if s.review() {
		s.allocate()
	}
	s.killOverdue()
	s.breakDeadlock()

	awake := s.alarms.next(func(a *app, at time.Time) bool { return a.wakeAt.Equal(at) })
	plan := s.plan
	plan.Wake = earliest(awake, s.nextEarmarkCheck(), s.nextPreemption(), s.stall.deadline)
	if !plan.Wake.IsZero() && !plan.Wake.After(now) {
		plan.Wake = now.Add(time.Millisecond)
	}
	s.plan = Plan{}
	return plan
}

func (s *Scheduler) allocate() {
	if s.changed {
		s.wakeShapeless()
	}
	for {
		s.refresh()
		s.redeemEarmarks()
		if !s.hasRoom(s.smallest) {
			break
		}
		s.flush()
		a := s.next()
		if a == nil {
			break
		}
		s.serve(a)
	}
	s.changed = false
}

// next gives the application whose turn it is, or nil.
func (s *Scheduler) next() *app {
	open := ^s.full
	for q := s.root; ; {
		open &^= q.barred
		if q.waiting.wanted()&open == 0 {
			return nil
		}
		if !q.conf.IsParent {
			return q.waiting.root.firstApp(open, nil).app
		}
		q = q.waiting.first(open).queue
	}
}

// outcome is what came of one request's turn.
type outcome int

const (
	served    outcome = iota // with a container or a reservation
	blocked                  // and the later requests wait with it
	limited                  // by a queue's or a user's limit
	elsewhere                // it waits for particular places
)

// serve gives an application one container or reservation, or else notes what it waits for.
func (s *Scheduler) serve(a *app) {
	a.wants = 0
	s.rerank(a)
	if a.wantedMaster != nil && s.try(a, nil) == served {
		a.wants = untried
		return
	}
	for i := a.passed; i < len(a.open); i++ {
		switch result := s.try(a, a.open[i]); {
		case result == served:
			a.wants = untried
			return
		case result == blocked, result == limited && !s.rules.passesLimited:
			return
		case result == elsewhere && i == a.passed:
			a.passed++
		}
	}
}

func (s *Scheduler) try(a *app, r *request) outcome {
	size, _ := a.demand(r)
	room, wanted := s.hasRoom(size), shape{size, r == nil, *a.earmarkCount(r) > 0}
	var swap *earmark // a reservation is given up for room elsewhere
	if room {
		swap = a.reservation(r)
	}
	if refusal := s.allowsInstead(a, r, swap); refusal.refused() {
		s.bar(refusal, s.await(a, wanted))
		return limited
	}
	if !room {
		if s.reserve(a, r) {
			return served
		}
		s.full |= s.await(a, wanted)
		return blocked
	}
	n, result := s.choose(a, r)
	if n == nil {
		return result
	}
	if swap != nil {
		s.dropEarmark(swap)
	}
	s.grant(a, r, n)
	return served
}

// await notes that an application waits for a shape, and returns that.
func (s *Scheduler) await(a *app, wanted shape) shapes {
	set := s.shapeOf(wanted)
	a.wants |= set
	if set == 0 {
		s.shapeless = append(s.shapeless, a)
	}
	return set
}

func (s *Scheduler) wakeShapeless() {
	for _, a := range s.shapeless {
		if !a.ended {
			s.wake(a)
		}
	}
	s.missed += len(s.shapeless)
	s.shapeless = nil
	// Only 63 shapes get a bit, and some may no longer be wanted. Deal the bits out anew once the extra turns
	// of the shapeless have cost more than that would.
	if s.missed > 8*(len(s.apps)+len(s.queues)) {
		s.missed = 0
		clear(s.shapes)
		s.reconsider()
	}
}

func (s *Scheduler) bar(r refusal, set shapes) {
	switch {
	case set == 0:
	case r.user != nil:
		if r.user.barred == 0 {
			r.user.queue.barredUsers = append(r.user.queue.barredUsers, r.user)
		}
		r.user.barred |= set
	default:
		r.queue.barred |= set
	}
}
