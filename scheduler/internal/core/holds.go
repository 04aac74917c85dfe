package core

import (
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// hold keeps room on a node for one container, which gets it as soon as it fits. A reservation waits
// for containers to end; a promise has had some warned.
type hold struct {
	app     *app
	request *request // nil for the master
	node    *node
	size    api.Size
	promise bool
	inApp   int // its place in the application's list
}

type holdChecks struct {
	// ripe has the nodes with holds on which something has changed.
	ripe []*node
	// unchecked means that a limit may have overtaken a hold since checkedAt.
	unchecked bool
	checkedAt time.Time
}

// reserve keeps a node for a container that fits nowhere, so that smaller ones do not take each bit of
// room as it comes free. A node with no room needs no keeping: who gets it is decided when it has some.
func (s *Scheduler) reserve(a *app, r *request) bool {
	size, count := a.demand(r)
	if count <= *a.held(r) || r != nil && r != a.open[0] || !s.policy.reserves(a, size) {
		return false
	}
	// Masters stay for as long as they wait, so the room that they hold may never come.
	suits := func(n *node) bool {
		return len(n.holds) == 0 && fits(s.counted(size), n.besideMasters()) && a.allows(r, n)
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
		s.addHold(&hold{app: a, request: r, node: n, size: size})
	}
	return n != nil
}

func (n *node) besideMasters() api.Size { return larger(add(n.Total, n.masters, -1), api.Size{}) }

// held is the count of a request's holds.
func (a *app) held(r *request) *int {
	if r == nil {
		return &a.masterHolds
	}
	return &r.holds
}

// unheld counts the containers of a request for which no room is being made.
func (a *app) unheld(r *request) int {
	_, count := a.demand(r)
	if r != nil {
		return count - r.promises
	}
	if slices.ContainsFunc(a.holds, func(h *hold) bool { return h.request == nil && h.promise }) {
		return 0
	}
	return count
}

func (a *app) reservation(r *request) *hold {
	if *a.held(r) > 0 && (r == nil || r.holds > r.promises) {
		for _, h := range slices.Backward(a.holds) {
			if h.request == r && !h.promise {
				return h
			}
		}
	}
	return nil
}

func (h *hold) book(sign int) {
	h.app.book(func(b *books) {
		b.usage.reserve(h.size, sign)
		if h.promise {
			b.promised = add(b.promised, h.size, sign)
		}
	})
}

func (s *Scheduler) countHold(h *hold, sign int) {
	h.book(sign)
	*h.app.held(h.request) += sign
	if h.promise && h.request != nil {
		h.request.promises += sign
	}
	s.update(h.node, func() { h.node.held = add(h.node.held, h.size, sign) })
	s.touch(h.app)
}

func (s *Scheduler) addHold(h *hold) {
	h.inApp = len(h.app.holds)
	h.app.holds, h.node.holds = append(h.app.holds, h), append(h.node.holds, h)
	s.countHold(h, 1)
}

func (s *Scheduler) removeHold(h *hold) {
	a, n := h.app, h.node
	a.holds[len(a.holds)-1].inApp = h.inApp
	a.holds, n.holds = swapOut(a.holds, h.inApp), slices.DeleteFunc(n.holds, func(other *hold) bool { return other == h })
	s.countHold(h, -1)
	s.ripen(n)
}

func (n *node) hasPromise() bool {
	return slices.ContainsFunc(n.holds, func(h *hold) bool { return h.promise })
}

// dropHold gives a hold up, and spares those who were warned for its sake.
func (s *Scheduler) dropHold(h *hold) {
	s.removeHold(h)
	s.reopenAbove(h.app)
	s.wake(h.app)
	if h.promise {
		s.spare(h.node)
	}
}

func (s *Scheduler) dropHolds(a *app, unwanted func(*hold) bool) {
	for _, h := range slices.Backward(a.holds) {
		if unwanted(h) {
			s.dropHold(h)
		}
	}
}

// trimHolds drops those that an application's asks no longer call for, reservations first. Only the
// first request keeps any reservation, since it could stand in the way of an earlier one.
func (s *Scheduler) trimHolds(a *app) {
	for _, promises := range [...]bool{false, true} {
		s.dropHolds(a, func(h *hold) bool {
			size, count := a.demand(h.request)
			return h.promise == promises && (size != h.size || count < *a.held(h.request) || !a.allows(h.request, h.node) ||
				!h.promise && h.request != nil && h.request != a.open[0])
		})
	}
}

// dropSurplus drops a hold, a reservation if there is one, for which a request has no container left.
func (s *Scheduler) dropSurplus(a *app, r *request) {
	if _, count := a.demand(r); *a.held(r) <= count {
		return
	}
	surplus := a.reservation(r)
	for i := len(a.holds) - 1; surplus == nil; i-- {
		if a.holds[i].request == r {
			surplus = a.holds[i]
		}
	}
	s.dropHold(surplus)
}

// allowsInstead asks the policy about a container that would take the place of a hold, which may be nil.
func (s *Scheduler) allowsInstead(a *app, r *request, h *hold) refusal {
	if h != nil {
		h.book(-1)
		defer h.book(1)
	}
	size, _ := a.demand(r)
	return s.policy.allows(a, size, r == nil)
}

func (s *Scheduler) ripen(n *node) {
	if len(n.holds) > 0 && !n.ripe {
		n.ripe, s.holds.ripe = true, append(s.holds.ripe, n)
	}
}

func (s *Scheduler) redeemHolds() {
	for i := 0; i < len(s.holds.ripe); i++ {
		n := s.holds.ripe[i]
		n.ripe = false
		for _, h := range slices.Clone(n.holds) {
			if slices.Contains(n.holds, h) {
				s.redeem(h)
			}
		}
	}
	s.holds.ripe = s.holds.ripe[:0]
}

// redeem turns a hold into a container if it can, and drops it if it never will.
func (s *Scheduler) redeem(h *hold) {
	a, n, size := h.app, h.node, s.counted(h.size)
	allowed := !s.allowsInstead(a, h.request, h).refused()
	switch {
	case !a.allows(h.request, n):
		s.dropHold(h)
	case allowed && !h.promise && n.hasPromise(): // the room is being made for another
	case allowed && fits(size, n.unused()):
		s.removeHold(h)
		s.grant(a, h.request, n)
		s.wake(a)
		if h.promise {
			s.spare(n)
		}
	case h.promise && n.doomed != (api.Size{}):
	case h.promise, !allowed, !fits(size, n.besideMasters()):
		s.dropHold(h)
	}
}

// checkHolds looks over all holds, as YARN does at each heartbeat: a queue may have reached its limit.
func (s *Scheduler) checkHolds() {
	if due := s.nextHoldCheck(); due.IsZero() || due.After(s.now) {
		if s.root.usage.ReservedContainers == 0 {
			s.holds.checkedAt = s.now
		}
		return
	}
	for _, n := range s.nodeList {
		s.ripen(n)
	}
	s.holds.unchecked, s.holds.checkedAt = false, s.now
}

func (s *Scheduler) nextHoldCheck() time.Time {
	if !s.holds.unchecked || s.root.usage.ReservedContainers == 0 {
		return time.Time{}
	}
	return s.holds.checkedAt.Add(s.conf.Heartbeat)
}
