package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// fate is how far a container's preemption has come.
type fate uint8

const (
	running fate = iota
	warned
	killed
)

type preemption struct {
	kills alarms[*Container]
	// unreviewed means that something has changed since reviewedAt. again is the policy's own alarm.
	unreviewed        bool
	reviewedAt, again time.Time
	// hand is where in the list of nodes the next search for victims starts.
	hand int
}

func (c *Container) doomed() bool { return c.fate != running }

// cheapestFirst puts first the container that has least to lose.
func cheapestFirst(a, b *Container) int {
	if a.Master != b.Master {
		if a.Master {
			return 1
		}
		return -1
	}
	return cmp.Compare(b.serial, a.serial)
}

// review lets the policy preempt, if it is time, and reports whether it was.
func (s *Scheduler) review() bool {
	if due := s.nextReview(); due.IsZero() || due.After(s.now) {
		return false
	}
	p := &s.preemption
	p.unreviewed, p.reviewedAt = false, s.now
	p.again = s.policy.preempt(s.now)
	return true
}

func (s *Scheduler) nextReview() time.Time {
	p := &s.preemption
	if s.rules.reviewEvery <= 0 || s.root.usage.PendingContainers == 0 && s.root.doomed == (api.Size{}) {
		return time.Time{}
	}
	soonest := p.reviewedAt.Add(s.rules.reviewEvery)
	if !p.again.IsZero() && p.again.After(p.reviewedAt) && (!p.unreviewed || p.again.Before(soonest)) {
		return p.again
	}
	if p.unreviewed || !p.again.IsZero() {
		return soonest
	}
	return time.Time{}
}

func (s *Scheduler) nextPreemption() time.Time {
	return earliest(s.nextReview(), s.preemption.kills.next((*Container).diesAt))
}

func (c *Container) diesAt(at time.Time) bool {
	return c.node != nil && c.fate == warned && c.killAt.Equal(at)
}

func (c *Container) bookDoom(sign int) {
	c.node.doomed = add(c.node.doomed, c.Size, sign)
	c.app.book(func(b *books) { b.doomed = add(b.doomed, c.Size, sign) })
}

// warn has a container killed unless it ends within the grace period.
// Warnings are not stored, so a restart begins the grace period again.
func (s *Scheduler) warn(c *Container) {
	if c.node != nil && !c.doomed() {
		c.fate, c.killAt, c.forPromise = warned, s.now.Add(s.rules.grace), false
		c.bookDoom(1)
		s.preemption.kills.push(c, c.killAt)
		s.plan.Spared = slices.DeleteFunc(s.plan.Spared, func(other *Container) bool { return other == c })
		s.plan.Warned = append(s.plan.Warned, c)
	}
}

// pardon withdraws a warning.
func (s *Scheduler) pardon(c *Container) {
	if c.node == nil || c.fate != warned {
		return
	}
	c.fate = running
	c.bookDoom(-1)
	s.recheckEarmarks(c.node)
	if i := slices.Index(s.plan.Warned, c); i >= 0 {
		s.plan.Warned = slices.Delete(s.plan.Warned, i, i+1)
	}
	s.plan.Spared = append(s.plan.Spared, c)
}

func (s *Scheduler) pardonAll() {
	for _, n := range s.nodeList {
		for _, c := range n.containers {
			s.pardon(c)
		}
	}
}

// spare pardons the containers on a node without whose room its promises can be kept.
func (s *Scheduler) spare(n *node) {
	var victims []*Container
	for _, c := range n.containers {
		if c.fate == warned && c.forPromise {
			victims = append(victims, c)
		}
	}
	slices.SortFunc(victims, cheapestFirst)
	for _, c := range slices.Backward(victims) {
		if fits(s.counted(c.Size), n.prospect()) || !n.hasPromise() {
			s.pardon(c)
		}
	}
}

func (s *Scheduler) killOverdue() {
	kills := &s.preemption.kills
	for c, at, due := kills.pop(s.now); due; c, at, due = kills.pop(s.now) {
		if c.diesAt(at) {
			c.fate = killed
			s.plan.Preempt = append(s.plan.Preempt, c)
		}
	}
}

// prospect is the room that a node will have once its doomed containers have gone and its promises are kept.
func (n *node) prospect() api.Size {
	room := add(add(n.Total, n.used, -1), n.doomed, 1)
	for _, e := range n.earmarks {
		if e.promise {
			room = add(room, e.size, -1)
		}
	}
	return larger(room, api.Size{})
}

// claim is a search for room for one container of a request, or for the master if that is nil.
type claim struct {
	app     *app
	request *request
	// While these run, the books count the victims that have been picked so far as doomed.
	mayTake func(*Container) bool
	// enough may call for more victims than the node does, to get under a limit.
	enough func() bool
}

// preemptFor warns containers on one node, and promises their room to the application. It takes the node
// that costs the fewest masters, and among those prefers the request's places.
func (s *Scheduler) preemptFor(c claim) bool {
	a, r := c.app, c.request
	if a.unpromised(r) <= 0 {
		return false
	}
	var best *node
	var victims []*Container
	fewest := 0
	free := func(n *node) bool { // reports whether a node has been found that costs no master
		if taken, masters, found := s.victimsOn(n, c); found && (best == nil || masters < fewest) {
			best, victims, fewest = n, taken, masters
		}
		return best != nil && fewest == 0
	}
	done := r != nil && len(r.local) > 0 && slices.ContainsFunc(r.places(), func(place string) bool {
		return r.local[place].count > 0 && s.places[place].find(api.Size{}, false, free) != nil
	})
	hand := &s.preemption.hand
	for left := len(s.nodeList); !done && left > 0 && (r == nil || !r.strict); left-- {
		*hand %= len(s.nodeList)
		if free(s.nodeList[*hand]) {
			break
		}
		*hand++
	}
	if best == nil {
		return false
	}
	size, _ := a.demand(r)
	for _, victim := range victims {
		s.warn(victim)
		victim.forPromise = true
	}
	s.addEarmark(&earmark{app: a, request: r, node: best, size: size, promise: true})
	s.dropSurplus(a, r)
	s.recheckEarmarks(best)
	return true
}

func (s *Scheduler) victimsOn(n *node, c claim) (victims []*Container, masters int, found bool) {
	size, _ := c.app.demand(c.request)
	if size = s.counted(size); !n.usable || !fits(size, n.Total) || !c.app.allows(c.request, n) {
		return nil, 0, false
	}
	satisfied := func() bool { return fits(size, n.prospect()) && c.enough() }
	if satisfied() {
		return nil, 0, true
	}
	eligible := func(victim *Container) bool {
		return !victim.doomed() && victim.app != c.app && !victim.app.ended && c.mayTake(victim)
	}
	if !slices.ContainsFunc(n.containers, eligible) {
		return nil, 0, false
	}
	for _, victim := range slices.SortedFunc(slices.Values(n.containers), cheapestFirst) {
		if eligible(victim) {
			victim.bookDoom(1)
			victims = append(victims, victim)
			if found = satisfied(); found {
				break
			}
		}
	}
	// A large victim may have made the smaller ones before it needless.
	for i, victim := range slices.Backward(victims) {
		victim.bookDoom(-1)
		if found && satisfied() {
			victims = slices.Delete(victims, i, i+1)
		} else {
			victim.bookDoom(1)
		}
	}
	for _, victim := range victims {
		victim.bookDoom(-1)
		if victim.Master {
			masters++
		}
	}
	return victims, masters, found
}
