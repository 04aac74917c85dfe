package core

import (
	"cmp"
	"math"
	"math/rand/v2"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// rank is a place in the order of service. The fields count in turn, and the lowest goes first.
type rank struct {
	class         int
	first, second float64
	arrival       uint64
}

func (r rank) compare(other rank) int {
	return cmp.Or(cmp.Compare(r.class, other.class), cmp.Compare(r.first, other.first), cmp.Compare(r.second, other.second))
}

// shapes is a set of kinds of container, each a size for a master or for another. It lets a search
// pass over all who wait for what cannot be had, however many they are.
type shapes uint64

// untried is what an application waits for until it has been found to wait for something else.
const untried shapes = 1 << 63

type shape struct {
	size   api.Size
	master bool
	// earmarked sets apart those who have an earmark already, so that the others get a turn to reserve.
	earmarked bool
}

// shapeOf gives the set of that one shape, or the empty set if there are too many to tell apart.
func (s *Scheduler) shapeOf(key shape) shapes {
	set, known := s.shapes[key]
	if next := shapes(1) << len(s.shapes); !known && next != untried {
		set, s.shapes[key] = next, next
	}
	return set
}

// order has those who wait below a queue or a user, by rank. It is a treap in which each subtree knows
// the shapes that it waits for.
type order struct{ root *member }

// member is the place of a queue, a user or an application in an order.
type member struct {
	rank rank
	// own is what it waits for. It is in the order only if that is not empty.
	own, all    shapes
	left, right *member
	balance     uint32 // has no say in the order

	queue *queue
	user  *user
	app   *app
}

func (m *member) before(other *member) bool {
	switch a, b := &m.rank, &other.rank; {
	case a.class != b.class:
		return a.class < b.class
	case a.first != b.first:
		return a.first < b.first
	case a.second != b.second:
		return a.second < b.second
	case a.arrival != b.arrival:
		return a.arrival < b.arrival
	}
	return m.queue != nil && m.queue.conf.Name < other.queue.conf.Name
}

func (o *order) wanted() shapes {
	if o.root == nil {
		return 0
	}
	return o.root.all
}

// set moves a member to its rank, or takes it out if it waits for nothing.
func (o *order) set(m *member, r rank, own shapes) {
	if math.IsNaN(r.first) || math.IsNaN(r.second) { // a share of an empty cluster
		r.first, r.second = 0, 0
	}
	if m.own == own && m.rank == r {
		return
	}
	if m.own != 0 && own != 0 && m.rank == r {
		m.own = own
		o.root.resum(m)
		return
	}
	if m.own != 0 {
		o.root = o.root.without(m)
	}
	m.rank, m.own = r, own
	m.left, m.right = nil, nil
	if own != 0 {
		m.balance = rand.Uint32()
		o.root = o.root.with(m)
	}
}

// first gives the first member that waits for one of the shapes, or nil.
func (o *order) first(open shapes) *member {
	for m := o.root; m != nil; {
		switch {
		case m.left != nil && m.left.all&open != 0:
			m = m.left
		case m.own&open != 0:
			return m
		default:
			m = m.right
		}
	}
	return nil
}

// firstApp searches a leaf's users, each of which has the rank of its first application.
func (m *member) firstApp(open shapes, best *member) *member {
	if m == nil || m.all&open == 0 {
		return best
	}
	if best = m.left.firstApp(open, best); best != nil && best.before(m) {
		return best
	}
	if m.own&open != 0 {
		if found := m.user.waiting.first(open & m.own); best == nil || found.before(best) {
			best = found
		}
	}
	return m.right.firstApp(open, best)
}

func (m *member) with(added *member) *member {
	switch {
	case m == nil || added.balance > m.balance:
		added.left, added.right = m.split(added)
		return added.summed()
	case added.before(m):
		m.left = m.left.with(added)
	default:
		m.right = m.right.with(added)
	}
	m.all |= added.own
	return m
}

func (m *member) without(gone *member) *member {
	switch {
	case m == gone:
		return m.left.join(m.right)
	case gone.before(m):
		m.left = m.left.without(gone)
	default:
		m.right = m.right.without(gone)
	}
	return m.shrunk()
}

// resum follows a change in what a member waits for.
func (m *member) resum(changed *member) {
	switch {
	case m == changed:
	case changed.before(m):
		m.left.resum(changed)
	default:
		m.right.resum(changed)
	}
	m.summed()
}

func (m *member) split(at *member) (left, right *member) {
	switch {
	case m == nil:
		return nil, nil
	case m.before(at):
		m.right, right = m.right.split(at)
		return m.shrunk(), right
	default:
		left, m.left = m.left.split(at)
		return left, m.shrunk()
	}
}

func (m *member) join(right *member) *member {
	switch {
	case m == nil:
		return right
	case right == nil:
		return m
	case m.balance > right.balance:
		m.all |= right.all
		m.right = m.right.join(right)
		return m
	default:
		right.all |= m.all
		right.left = m.join(right.left)
		return right
	}
}

// shrunk follows the loss of members below. It seldom has to read the children, each a cache miss.
func (m *member) shrunk() *member {
	if m.own == m.all {
		return m
	}
	return m.summed()
}

func (m *member) summed() *member {
	m.all = m.own
	if m.left != nil {
		m.all |= m.left.all
	}
	if m.right != nil {
		m.all |= m.right.all
	}
	return m
}
