package core

import "github.com/yarnfs/yarnfs/scheduler/api"

// index orders usable nodes by free memory, most first, and then by who has waited longest for a
// container. It is a treap in which each subtree knows its largest free room, so a search passes over
// those that have none. It catches up with its nodes only when searched, as most hosts and racks seldom are.
type index struct {
	root  *entry
	stale []*listing
}

// listing is a node's place in one index.
type listing struct {
	index *index
	node  *node
	entry *entry // nil while it is not in the treap
	stale bool
}

// entry has its own copy of what orders a node, so that each step of a search reads one cache line.
type entry struct {
	standing
	most        api.Size
	left, right *entry
	node        *node
}

type standing struct {
	free      api.Size
	lastGrant uint64 // no two nodes have the same
}

func (s *standing) before(other *standing) bool {
	if s.free.MemoryMB != other.free.MemoryMB {
		return s.free.MemoryMB > other.free.MemoryMB
	}
	return s.lastGrant < other.lastGrant
}

// balance is a hash, and has no say in the order.
func (e *entry) balance() uint64 {
	const odd = 0x9e3779b97f4a7c15
	h := e.lastGrant * odd
	return (h ^ h>>32) * odd
}

// outdate follows a change in the node.
func (l *listing) outdate() {
	if !l.stale {
		l.stale = true
		l.index.stale = append(l.index.stale, l)
	}
}

// moveTo takes the node out of any other index.
func (l *listing) moveTo(x *index, n *node) {
	if old := l.index; old != nil && old != x {
		old.catchUp()
		if l.entry != nil {
			old.root, _ = old.root.without(l.entry)
		}
		l.entry = nil
	}
	l.index, l.node = x, n
}

func (x *index) catchUp() {
	for i, l := range x.stale {
		e := l.entry
		x.stale[i], l.stale, l.entry = nil, false, nil
		if e != nil {
			x.root, _ = x.root.without(e)
		} else {
			e = new(entry)
		}
		if n := l.node; n.usable {
			*e = entry{standing: n.standing, node: n}
			l.entry, x.root = e, x.root.with(e)
		}
	}
	x.stale = x.stale[:0]
}

// find gives the emptiest node, or the fullest, that has room for size and is allowed. x may be nil.
func (x *index) find(size api.Size, fullest bool, allowed func(*node) bool) *node {
	if x == nil {
		return nil
	}
	x.catchUp()
	return x.root.find(size, fullest, allowed)
}

// has reports whether find would give a node, and stops at the first sign of one.
func (x *index) has(size api.Size) bool {
	x.catchUp()
	for e := x.root; e != nil && fits(size, e.most); {
		switch {
		case size.MemoryMB > e.free.MemoryMB:
			e = e.left
		case size.VCores <= e.free.VCores, e.left != nil && size.VCores <= e.left.most.VCores:
			return true
		default:
			e = e.right
		}
	}
	return false
}

func (e *entry) find(size api.Size, fullest bool, allowed func(*node) bool) *node {
	if e == nil || !fits(size, e.most) {
		return nil
	}
	first, last := e.left, e.right
	if fullest {
		first, last = last, first
	}
	if n := first.find(size, fullest, allowed); n != nil {
		return n
	}
	if fits(size, e.free) && allowed(e.node) {
		return e.node
	}
	return last.find(size, fullest, allowed)
}

func (e *entry) split(at *entry) (left, right *entry) {
	switch {
	case e == nil:
		return nil, nil
	case e.before(&at.standing):
		e.right, right = e.right.split(at)
		return e.measured(), right
	default:
		left, e.left = e.left.split(at)
		return left, e.measured()
	}
}

func join(left, right *entry) *entry {
	switch {
	case left == nil:
		return right
	case right == nil:
		return left
	case left.balance() > right.balance():
		left.most = larger(left.most, right.most)
		left.right = join(left.right, right)
		return left
	default:
		right.most = larger(left.most, right.most)
		right.left = join(left, right.left)
		return right
	}
}

func (e *entry) with(added *entry) *entry {
	switch {
	case e == nil || added.balance() > e.balance():
		added.left, added.right = e.split(added)
		return added.measured()
	case added.before(&e.standing):
		e.left = e.left.with(added)
	default:
		e.right = e.right.with(added)
	}
	e.most = larger(e.most, added.free)
	return e
}

// without also reports whether the subtree's largest room has shrunk.
func (e *entry) without(gone *entry) (rest *entry, shrunk bool) {
	most := e.most
	switch {
	case e == gone:
		rest = join(e.left, e.right)
		return rest, rest == nil || rest.most != most
	case gone.before(&e.standing):
		e.left, shrunk = e.left.without(gone)
	default:
		e.right, shrunk = e.right.without(gone)
	}
	return e, shrunk && e.measured().most != most
}

func (e *entry) measured() *entry {
	e.most = e.free
	if e.left != nil {
		e.most = larger(e.most, e.left.most)
	}
	if e.right != nil {
		e.most = larger(e.most, e.right.most)
	}
	return e
}
