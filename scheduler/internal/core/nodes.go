package core

import (
	"slices"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Node is a node as it registers.
type Node struct {
	ID, Host, Rack string
	Total          api.Size
}

// Container is room that an application has. The pointer is its handle.
type Container struct {
	App       api.AppID
	Node      string
	Size      api.Size
	Priority  int
	RequestID int64
	Master    bool
	Locality  Locality

	app    *app
	node   *node // nil once it is freed
	serial uint64
	// onNode and inApp are its places in their lists.
	onNode, inApp int

	fate   fate
	killAt time.Time
	// forPromise says that it was warned for the sake of a promise on its node.
	forPromise bool
}

type node struct {
	Node
	address string // the id as a blacklist spells it
	usable  bool
	// The standing's free room is what is neither used nor earmarked. masters and doomed are parts of used.
	standing
	used, earmarked, masters, doomed api.Size
	containers                       []*Container
	earmarks                         []*earmark
	recheck                          bool // in Scheduler.earmarks.recheck
	listed                           int  // its place in Scheduler.nodeList
	listings                         [3]listing
	affinity                         nodeAffinity
}

// placeNames goes from the narrowest to the widest.
func (n *node) placeNames() [3]string { return [3]string{n.Host, n.Rack, api.Anywhere} }

func isRack(place string) bool { return strings.HasPrefix(place, "/") }

// canonical is for the names of places, of which hosts' have no case.
func canonical(place string) string {
	switch place = strings.TrimSpace(place); {
	case place == "":
		return api.Anywhere
	case isRack(place):
		return place
	}
	return strings.ToLower(place)
}

// SetNode adds a usable node, or changes one, which keeps its containers.
func (s *Scheduler) SetNode(spec Node) {
	spec.Host, spec.Rack = canonical(spec.Host), "/"+strings.TrimPrefix(spec.Rack, "/")
	n := s.nodes[spec.ID]
	if n == nil {
		n = &node{address: canonical(spec.ID), listed: len(s.nodeList), standing: standing{lastGrant: s.tick()}}
		s.nodes[spec.ID] = n
		s.nodeList = append(s.nodeList, n)
		defer s.SetUsable(spec.ID, true)
	}
	if n.Node != spec {
		s.reshape(n, func() { n.Node = spec })
	}
	s.ExpectNode(spec.ID, spec.Total)
}

// ExpectNode notes the size of a node that may be away, so that an ask which only it could meet waits for it.
func (s *Scheduler) ExpectNode(id string, total api.Size) {
	if old, known := s.lastTotal[id]; known {
		s.sizes[old]--
		if s.sizes[old] == 0 {
			delete(s.sizes, old)
		}
	}
	s.lastTotal[id] = total
	s.sizes[total]++
}

// SetUsable says whether a node may get more containers.
func (s *Scheduler) SetUsable(id string, usable bool) {
	if n := s.nodes[id]; n != nil && n.usable != usable {
		s.reshape(n, func() { n.usable = usable })
	}
}

// RemoveNode frees a node's containers, and forgets it.
func (s *Scheduler) RemoveNode(id string) {
	s.SetUsable(id, false)
	if n := s.nodes[id]; n != nil {
		for _, c := range slices.Backward(n.containers) {
			s.Free(c)
		}
		s.affinity.forget(n)
		for i := range n.listings {
			n.listings[i].index.catchUp() // an index that nobody searches would otherwise keep the node in memory
		}
		last := s.nodeList[len(s.nodeList)-1]
		s.nodeList[n.listed], last.listed = last, n.listed
		s.nodeList = s.nodeList[:len(s.nodeList)-1]
		delete(s.nodes, id)
	}
}

// NodeUsed gives what a node's containers use.
func (s *Scheduler) NodeUsed(id string) (used api.Size, containers int) {
	if n := s.nodes[id]; n != nil {
		return n.used, len(n.containers)
	}
	return api.Size{}, 0
}

// reshape changes what a node is, or whether it is usable.
func (s *Scheduler) reshape(n *node, change func()) {
	for len(n.earmarks) > 0 {
		s.dropEarmark(n.earmarks[0])
	}
	count := func(sign int) {
		if n.usable {
			s.capacity, s.usableNodes = add(s.capacity, n.Total, sign), s.usableNodes+sign
		}
	}
	count(-1)
	s.update(n, func() {
		change()
		for i, name := range n.placeNames() {
			if s.places[name] == nil {
				s.places[name] = new(index)
			}
			n.listings[i].moveTo(s.places[name], n)
		}
	})
	count(1)
	s.gainedRoom(n)
	s.resize()
}

// unused is never negative, though a node may come back smaller than its containers.
func (n *node) unused() api.Size { return larger(add(n.Total, n.used, -1), api.Size{}) }

// update makes a change to a node, and keeps the indexes and sums true.
func (s *Scheduler) update(n *node, change func()) {
	before := n.free
	if n.usable {
		s.free = add(s.free, n.unused(), -1)
	} else {
		s.capacity = add(s.capacity, n.used, -1)
	}
	change()
	n.free = larger(add(n.unused(), n.earmarked, -1), api.Size{})
	for i := range n.listings {
		n.listings[i].outdate()
	}
	if n.usable {
		s.free = add(s.free, n.unused(), 1)
		if !fits(n.free, before) {
			s.gainedRoom(n)
		}
	} else {
		s.capacity = add(s.capacity, n.used, 1)
		s.resize()
	}
}

// Recover accounts for a container that already runs, whether or not it fits. A master's replaces
// the ask for one.
func (s *Scheduler) Recover(c Container) *Container {
	c.app, c.node, c.fate = s.apps[c.App], nil, running
	n := s.nodes[c.Node]
	switch {
	case n == nil:
		return &c
	case c.app == nil: // it has ended, and the room is taken until the container has too
		c.app = &app{ended: true, arrival: s.tick()}
		s.enter(c.app, s.leafOrFallback(""))
	case !c.app.active:
		s.transfer(c.app, c.app.queue, func() { c.app.active = true })
	}
	s.occupy(&c, n)
	return &c
}

func (s *Scheduler) occupy(c *Container, n *node) {
	a := c.app
	c.node, c.serial = n, s.tick()
	c.onNode, c.inApp = len(n.containers), len(a.containers)
	n.containers = append(n.containers, c)
	a.containers = append(a.containers, c)
	s.update(n, func() { n.used, n.lastGrant = add(n.used, c.Size, 1), c.serial })
	c.book(1)
	if c.Master {
		a.master = c
		s.dropMasterAsk(a)
	}
	s.touch(a)
}

// Free gives a container's room back. It may be repeated, and c may be nil.
func (s *Scheduler) Free(c *Container) {
	if c == nil || c.node == nil {
		return
	}
	a, n := c.app, c.node
	if c.doomed() {
		c.bookDoom(-1)
	}
	if c.fate == killed && s.rules.breaksDeadlocks {
		s.stall.victims--
	}
	c.book(-1)
	c.node = nil
	n.containers[len(n.containers)-1].onNode, a.containers[len(a.containers)-1].inApp = c.onNode, c.inApp
	n.containers = swapOut(n.containers, c.onNode)
	a.containers = swapOut(a.containers, c.inApp)
	s.update(n, func() { n.used = add(n.used, c.Size, -1) })
	if a.master == c {
		a.master = nil
	}
	s.recheckEarmarks(n)
	s.touch(a)
	s.reopenAbove(a)
	if a.ended {
		s.prune(a.user)
	}
}

// swapOut puts the last item in the place of another.
func swapOut[T any](list []*T, i int) []*T {
	last := len(list) - 1
	list[i], list[last] = list[last], nil
	return list[:last]
}

func (c *Container) book(count int) {
	c.app.book(func(b *books) { b.usage.use(c.Size, count) })
	if c.Master {
		c.node.masters = add(c.node.masters, c.Size, count)
		c.app.book(func(b *books) { b.masters.use(c.Size, count) })
	}
}
