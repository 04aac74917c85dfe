package core

import (
	"maps"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Locality is how near a container is to the places that it was asked for at.
type Locality int

// The localities. Anywhere is that of a container for which no place was named.
const (
	Anywhere Locality = iota
	NodeLocal
	RackLocal
	OffSwitch
)

// delay is how far from its hosts a request will go by now. It goes further the longer it waits.
type delay struct {
	reach Locality
	// since is when it first let room pass at this reach.
	since time.Time
}

func anyNode(*node) bool { return true }

// counted gives the part of a size that a node must have.
func (s *Scheduler) counted(size api.Size) api.Size {
	if s.rules.memoryOnly {
		size.VCores = 0
	}
	return size
}

func (s *Scheduler) fitsOn(size api.Size, n *node) bool { return fits(s.counted(size), n.free) }

func (s *Scheduler) hasRoom(size api.Size) bool { return s.anywhere.has(s.counted(size)) }

// allows reports whether the request may have a container on the node, however full that is.
func (a *app) allows(r *request, n *node) bool {
	if r == nil {
		return true
	}
	if len(a.blacklist) > 0 && (a.blacklist[n.Host] || a.blacklist[n.Rack] || a.blacklist[n.address]) {
		return false
	}
	if r.local[n.Host].count > 0 {
		return true
	}
	if rack, asked := r.local[n.Rack]; asked {
		return !rack.strict
	}
	return !r.strict
}

// choose finds a node for a container for which some node has room: among its hosts, then in its racks,
// then anywhere. Without one, it has the application woken when that may change.
func (s *Scheduler) choose(a *app, r *request) (*node, outcome) {
	if r == nil {
		return s.chooseForMaster(a), blocked
	}
	size, allowed := s.counted(r.size), func(n *node) bool { return a.allows(r, n) }
	if len(r.local) > 0 {
		n, until := s.chooseNear(a, r, allowed)
		if n != nil {
			return n, served
		}
		if !until.IsZero() {
			s.sleep(a, until)
			s.watchPlaces(a, r)
			if s.rules.passesLimited || r.strict {
				return nil, elsewhere
			}
			return nil, blocked
		}
	}
	if r.strict {
		if s.reserve(a, r) {
			return nil, served
		}
		s.watchPlaces(a, r)
		return nil, elsewhere
	}
	var n *node
	if len(r.local) == 0 {
		var until time.Time
		if n, until = s.preferred(a, r, r.size, allowed); n == nil && until.After(s.now) {
			s.sleep(a, until)
			return nil, blocked
		}
	}
	if n == nil {
		n = s.anywhere.find(size, false, allowed)
	}
	if n == nil {
		s.watch(a, api.Anywhere)
	}
	return n, blocked
}

// chooseForMaster takes the fullest node. Masters stay long, and spread out they would leave no node
// whole for a large container.
func (s *Scheduler) chooseForMaster(a *app) *node {
	size, allowed := s.counted(*a.wantedMaster), func(n *node) bool { return !slices.Contains(a.avoid, n.ID) }
	n, _ := s.preferred(a, nil, *a.wantedMaster, allowed)
	if n == nil {
		n = s.anywhere.find(size, true, allowed)
	}
	if n == nil {
		n = s.anywhere.find(size, true, anyNode)
	}
	return n
}

// chooseNear gives a node at a request's places that has room and is within its reach. Otherwise it says
// until when the request waits for one, which is zero if it waits no more.
func (s *Scheduler) chooseNear(a *app, r *request, allowed func(*node) bool) (*node, time.Time) {
	n := s.nearest(r, allowed)
	needed := OffSwitch
	switch {
	case n != nil:
		needed = r.locality(n)
	case r.strict:
		needed = NodeLocal // it will never go further, so no delay is timed
	}
	if until := s.giveWay(a, r, needed); !until.IsZero() {
		return nil, until
	}
	return n, time.Time{}
}

// nearest gives the emptiest node at the first of a request's places that has room.
func (s *Scheduler) nearest(r *request, allowed func(*node) bool) (best *node) {
	const few = 16
	places, size := r.places(), s.counted(r.size)
	if r.searched != s.gains {
		r.searched, r.crowded = s.gains, 0
	}
	// In a busy cluster few nodes have room, so it is quicker to look at those than at each place.
	if len(places)-r.crowded > few {
		seen := 0
		s.anywhere.find(size, false, func(n *node) bool {
			if near := r.locality(n); near < OffSwitch && (best == nil || near < r.locality(best)) && allowed(n) {
				best = n
			}
			seen++
			return seen > few
		})
		if seen <= few {
			return best
		}
	}
	for ; r.crowded < len(places); r.crowded++ {
		place := places[r.crowded]
		if ask := r.local[place]; ask.count > 0 && (!isRack(place) || !ask.strict) {
			if n := s.places[place].find(size, false, allowed); n != nil {
				return n
			}
		}
	}
	return nil
}

// giveWay widens a request's reach as far as needed, or else says when it next widens.
func (s *Scheduler) giveWay(a *app, r *request, needed Locality) time.Time {
	d := &r.delay
	d.reach = max(d.reach, NodeLocal)
	if r.hosts == 0 {
		d.reach = max(d.reach, RackLocal)
	}
	if d.reach >= needed {
		return time.Time{}
	}
	if d.since.IsZero() {
		d.since = s.now
	}
	toRack, toAnywhere := s.policy.delays(a, r)
	for ; d.reach < needed; d.reach++ {
		wait := toAnywhere
		if d.reach == NodeLocal {
			wait = toRack
		}
		end := d.since.Add(max(wait, 0))
		if end.After(s.now) {
			return end
		}
		d.since = end
	}
	d.since = time.Time{}
	return time.Time{}
}

// places gives a request's hosts and then its racks. Some may have been satisfied since.
func (r *request) places() []string {
	if r.order == nil {
		names := slices.Sorted(maps.Keys(r.local))
		r.order = slices.DeleteFunc(slices.Clone(names), isRack)
		r.order = append(r.order, slices.DeleteFunc(names, func(name string) bool { return !isRack(name) })...)
		r.crowded = 0
	}
	return r.order
}

func (s *Scheduler) watchPlaces(a *app, r *request) {
	s.rewatch(a)
	if !r.watched {
		r.watched = true
		for place := range r.local {
			s.watch(a, place)
		}
	}
}

// grant gives a container on the node, and counts it against each ask that the node meets.
func (s *Scheduler) grant(a *app, r *request, n *node) {
	size, _ := a.demand(r)
	c := &Container{App: a.ID, Node: n.ID, Size: size, Master: r == nil, app: a}
	if r != nil {
		c.Priority, c.RequestID, c.Locality = r.priority, r.id, r.locality(n)
		a.take(r, n, c.Locality)
	}
	s.occupy(c, n)
	s.dropSurplus(a, r)
	s.placed(c, r, n)
	s.plan.Granted = append(s.plan.Granted, c)
}

func (r *request) locality(n *node) Locality {
	switch {
	case len(r.local) == 0:
		return Anywhere
	case r.local[n.Host].count > 0:
		return NodeLocal
	case r.local[n.Rack].count > 0:
		return RackLocal
	}
	return OffSwitch
}

func (a *app) take(r *request, n *node, locality Locality) {
	if r.local[n.Rack].strict { // once that ask is met, the rack's other nodes may be open to it
		r.crowded = 0
	}
	a.edit(r, func() {
		if locality != Anywhere {
			for _, place := range [...]string{n.Host, n.Rack} {
				r.setLocal(place, localAsk{r.local[place].count - 1, r.local[place].strict})
			}
		}
		r.total--
	})
	a.want(r.size, -1)
	if locality <= r.delay.reach { // as in YARN, after a near container it insists on near ones again
		r.delay = delay{reach: locality}
	}
	if r.total == 0 {
		r.delay = delay{}
		i, _ := slices.BinarySearchFunc(a.open, r, compareRequests)
		copy(a.open[1:], a.open[:i])
		a.open[0], a.open = nil, a.open[1:]
		if i < a.passed {
			a.passed--
		}
	}
}
