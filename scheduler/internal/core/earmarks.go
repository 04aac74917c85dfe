package core

import (
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// earmark keeps room on a node for one container, which gets it as soon as it fits. It is of two kinds.
// A reservation waits for other containers to end by themselves. A promise has had some warned of their
// preemption.
type earmark struct {
	app     *app
	request *request // nil for the master
	node    *node
	size    api.Size
	promise bool
	inApp   int // its place in the application's list
}

type earmarkChecks struct {
	// recheck has the nodes with earmarks on which something has changed, so that one may now fit.
	recheck []*node
	// unchecked means that something has changed since checkedAt, so a limit may now forbid an earmark.
	unchecked bool
	checkedAt time.Time
}

// reserve keeps a node for a container that fits nowhere, so that smaller ones do not take each bit of
// room as it comes free. A full node is not reserved: it is soon enough to choose once it has some room.
func (s *Scheduler) reserve(a *app, r *request) bool {
	size, count := a.demand(r)
	if count <= *a.earmarkCount(r) || r != nil && r != a.open[0] || !s.policy.reserves(a, size) {
		return false
	}
	// A master stays while it waits for containers, so the room that masters use may never come free.
	suits := func(n *node) bool {
		return len(n.earmarks) == 0 && fits(s.counted(size), n.besideMasters()) && a.allows(r, n)
	}
	var n *node
	if r != nil && len(r.local) > 0 {
		for _, place := range r.places() {
			if n = s.places[place].find(s.counted(s.smallest), false, suits); n != nil {
				break
			}
		}
	}
	if n == nil && (r == nil || !r.strict) {
		n = s.anywhere.find(s.counted(s.smallest), false, suits)
	}
	if n != nil {
		s.addEarmark(&earmark{app: a, request: r, node: n, size: size})
	}
	return n != nil
}

func (n *node) besideMasters() api.Size { return larger(add(n.Total, n.masters, -1), api.Size{}) }

// earmarkCount points to the count of a request's earmarks.
func (a *app) earmarkCount(r *request) *int {
	if r == nil {
		return &a.masterEarmarks
	}
	return &r.earmarks
}

// unpromised counts the containers of a request for which no room is being made.
func (a *app) unpromised(r *request) int {
	_, count := a.demand(r)
	if r != nil {
		return count - r.promises
	}
	if slices.ContainsFunc(a.earmarks, func(e *earmark) bool { return e.request == nil && e.promise }) {
		return 0
	}
	return count
}

func (a *app) reservation(r *request) *earmark {
	if *a.earmarkCount(r) > 0 && (r == nil || r.earmarks > r.promises) {
		for _, e := range slices.Backward(a.earmarks) {
			if e.request == r && !e.promise {
				return e
			}
		}
	}
	return nil
}

func (e *earmark) book(sign int) {
	e.app.book(func(b *books) {
		b.usage.reserve(e.size, sign)
		if e.promise {
			b.promised = add(b.promised, e.size, sign)
		}
	})
}

func (s *Scheduler) countEarmark(e *earmark, sign int) {
	e.book(sign)
	*e.app.earmarkCount(e.request) += sign
	if e.promise && e.request != nil {
		e.request.promises += sign
	}
	s.update(e.node, func() { e.node.earmarked = add(e.node.earmarked, e.size, sign) })
	s.touch(e.app)
}

func (s *Scheduler) addEarmark(e *earmark) {
	e.inApp = len(e.app.earmarks)
	e.app.earmarks = append(e.app.earmarks, e)
	e.node.earmarks = append(e.node.earmarks, e)
	s.countEarmark(e, 1)
}

func (s *Scheduler) removeEarmark(e *earmark) {
	a, n := e.app, e.node
	a.earmarks[len(a.earmarks)-1].inApp = e.inApp
	a.earmarks = swapOut(a.earmarks, e.inApp)
	n.earmarks = slices.DeleteFunc(n.earmarks, func(other *earmark) bool { return other == e })
	s.countEarmark(e, -1)
	s.recheckEarmarks(n)
}

func (n *node) hasPromise() bool {
	return slices.ContainsFunc(n.earmarks, func(e *earmark) bool { return e.promise })
}

// dropEarmark gives an earmark up, and spares those who were warned for its sake.
func (s *Scheduler) dropEarmark(e *earmark) {
	s.removeEarmark(e)
	s.reopenAbove(e.app)
	s.wake(e.app)
	if e.promise {
		s.spare(e.node)
	}
}

func (s *Scheduler) dropEarmarks(a *app, unwanted func(*earmark) bool) {
	for _, e := range slices.Backward(a.earmarks) {
		if unwanted(e) {
			s.dropEarmark(e)
		}
	}
}

// trimEarmarks drops those that an application's asks no longer call for, reservations first. Only the
// first request keeps any reservation, since it could stand in the way of an earlier one.
func (s *Scheduler) trimEarmarks(a *app) {
	for _, promises := range [...]bool{false, true} {
		s.dropEarmarks(a, func(e *earmark) bool {
			size, count := a.demand(e.request)
			return e.promise == promises && (size != e.size || count < *a.earmarkCount(e.request) || !a.allows(e.request, e.node) ||
				!e.promise && e.request != nil && e.request != a.open[0])
		})
	}
}

// dropSurplus drops an earmark, a reservation if there is one, for which a request has no container left.
func (s *Scheduler) dropSurplus(a *app, r *request) {
	if _, count := a.demand(r); *a.earmarkCount(r) <= count {
		return
	}
	surplus := a.reservation(r)
	for i := len(a.earmarks) - 1; surplus == nil; i-- {
		if a.earmarks[i].request == r {
			surplus = a.earmarks[i]
		}
	}
	s.dropEarmark(surplus)
}

// allowsInstead asks the policy about a container that would take the place of an earmark, which may be nil.
func (s *Scheduler) allowsInstead(a *app, r *request, e *earmark) refusal {
	if e != nil {
		e.book(-1)
		defer e.book(1)
	}
	size, _ := a.demand(r)
	return s.policy.allows(a, size, r == nil)
}

func (s *Scheduler) recheckEarmarks(n *node) {
	if len(n.earmarks) > 0 && !n.recheck {
		n.recheck = true
		s.earmarks.recheck = append(s.earmarks.recheck, n)
	}
}

func (s *Scheduler) redeemEarmarks() {
	for i := 0; i < len(s.earmarks.recheck); i++ {
		n := s.earmarks.recheck[i]
		n.recheck = false
		for _, e := range slices.Clone(n.earmarks) {
			if slices.Contains(n.earmarks, e) {
				s.redeem(e)
			}
		}
	}
	s.earmarks.recheck = s.earmarks.recheck[:0]
}

// redeem turns an earmark into a container if it can, and drops it if it never will.
func (s *Scheduler) redeem(e *earmark) {
	a, n, size := e.app, e.node, s.counted(e.size)
	allowed := !s.allowsInstead(a, e.request, e).refused()
	switch {
	case !a.allows(e.request, n):
		s.dropEarmark(e)
	case allowed && !e.promise && n.hasPromise(): // the room is being made for another
	case allowed && fits(size, n.unused()):
		s.removeEarmark(e)
		s.grant(a, e.request, n)
		s.wake(a)
		if e.promise {
			s.spare(n)
		}
	case e.promise && n.doomed != (api.Size{}):
	case e.promise, !allowed, !fits(size, n.besideMasters()):
		s.dropEarmark(e)
	}
}

// checkEarmarks looks over all earmarks, as YARN does at each heartbeat: a queue may have reached its limit.
func (s *Scheduler) checkEarmarks() {
	if due := s.nextEarmarkCheck(); due.IsZero() || due.After(s.now) {
		if s.root.usage.ReservedContainers == 0 {
			s.earmarks.checkedAt = s.now
		}
		return
	}
	for _, n := range s.nodeList {
		s.recheckEarmarks(n)
	}
	s.earmarks.unchecked, s.earmarks.checkedAt = false, s.now
}

func (s *Scheduler) nextEarmarkCheck() time.Time {
	if !s.earmarks.unchecked || s.root.usage.ReservedContainers == 0 {
		return time.Time{}
	}
	return s.earmarks.checkedAt.Add(s.conf.Heartbeat)
}
