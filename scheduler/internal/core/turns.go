package core

import (
	"slices"
	"time"
)

// reopen lets the containers that a queue's limit has refused try again.
func (s *Scheduler) reopen(q *queue) {
	if q.barred != 0 {
		q.barred = 0
		s.relistQueue(q)
	}
	s.changed = true
}

func (s *Scheduler) reopenUser(u *user) {
	if u.barred != 0 {
		// The list is copied, since the policy may be ranging over it.
		u.barred = 0
		u.queue.barredUsers = slices.DeleteFunc(slices.Clone(u.queue.barredUsers), func(other *user) bool { return other == u })
		s.relistUser(u)
	}
	s.changed = true
}

func (s *Scheduler) reopenAbove(a *app) {
	s.reopenUser(a.user)
	for q := a.queue; q != nil; q = q.parent {
		s.reopen(q)
	}
}

// wake gives an application another turn.
func (s *Scheduler) wake(a *app) {
	a.wants, a.passed = untried, 0
	s.rerank(a)
}

// sleep wakes an application at that time, or before.
func (s *Scheduler) sleep(a *app, until time.Time) {
	if a.wakeAt.IsZero() || until.Before(a.wakeAt) {
		a.wakeAt = until
		s.alarms.push(a, until)
	}
}

// watch wakes an application when a node at that place gains room.
func (s *Scheduler) watch(a *app, place string) {
	s.rewatch(a)
	if _, watches := s.watchers[place][a]; !watches {
		a.watching = append(a.watching, place)
		a.lapsed = append(a.lapsed, place)
		s.rewatch(a)
	}
}

func (s *Scheduler) rewatch(a *app) {
	for _, place := range a.lapsed {
		if s.watchers[place] == nil {
			s.watchers[place] = map[*app]struct{}{}
		}
		s.watchers[place][a] = struct{}{}
	}
	a.lapsed = a.lapsed[:0]
}

func (s *Scheduler) unwatch(a *app) {
	for _, place := range a.watching {
		delete(s.watchers[place], a)
		if len(s.watchers[place]) == 0 {
			delete(s.watchers, place)
		}
	}
	a.watching, a.lapsed = nil, nil
	for _, r := range a.open {
		r.watched = false
	}
}

func (s *Scheduler) gainedRoom(n *node) {
	s.full, s.changed = 0, true
	s.gains++
	if len(s.watchers) == 0 {
		return
	}
	for _, place := range n.placeNames() {
		for a := range s.watchers[place] {
			a.lapsed = append(a.lapsed, place)
			s.wake(a)
		}
		delete(s.watchers, place)
	}
}

// touch follows each change in an application's books.
func (s *Scheduler) touch(a *app) {
	if a.usage.PendingContainers == 0 {
		a.wakeAt = time.Time{}
		s.unwatch(a)
	}
	s.stall.note(a)
	s.policy.changed(a)
	s.rerank(a)
	s.changed, s.earmarks.unchecked, s.preemption.unreviewed = true, true, true
}

// rerank has the ranks of an application and of all above it read again before the next turn.
func (s *Scheduler) rerank(a *app) {
	if !a.moved {
		a.moved = true
		s.moved = append(s.moved, a)
	}
}

func (s *Scheduler) flush() {
	for i := 0; i < len(s.moved); i++ {
		a := s.moved[i]
		a.moved, s.moved[i] = false, nil
		s.relist(a)
	}
	s.moved = s.moved[:0]
}

func (s *Scheduler) relist(a *app) {
	if a.wants == 0 || !a.active || a.ended || a.usage.PendingContainers == 0 {
		a.user.waiting.set(&a.member, rank{}, 0)
	} else {
		r := s.policy.rankApp(a)
		r.arrival = a.arrival
		a.user.waiting.set(&a.member, r, a.wants)
	}
	s.relistUser(a.user)
}

func (s *Scheduler) relistUser(u *user) {
	var r rank
	if first := u.waiting.first(^shapes(0)); first != nil {
		r = first.rank
	}
	u.queue.waiting.set(&u.member, r, u.waiting.wanted()&^u.barred)
	s.relistQueue(u.queue)
}

func (s *Scheduler) relistQueue(q *queue) {
	for ; q.parent != nil; q = q.parent {
		if wanted := q.waiting.wanted() &^ q.barred; wanted != 0 {
			q.parent.waiting.set(&q.member, s.policy.rankQueue(q), wanted)
		} else {
			q.parent.waiting.set(&q.member, rank{}, 0)
		}
	}
}

// resize has the policy work out its limits afresh before they are next used.
func (s *Scheduler) resize() { s.stale = true }

func (s *Scheduler) refresh() {
	if s.stale {
		s.stale = false
		s.policy.resized()
		s.reconsider()
	}
}

// reconsider forgets why anybody waits.
func (s *Scheduler) reconsider() {
	s.full = 0
	s.changed, s.earmarks.unchecked, s.preemption.unreviewed = true, true, true
	s.root.walk(func(q *queue) {
		for _, u := range q.barredUsers {
			u.barred = 0
		}
		q.barred, q.barredUsers = 0, nil
		for a := range q.residents {
			if a.usage.PendingContainers > 0 {
				s.wake(a)
			}
		}
	})
}
