package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
)

// sentLife is how long a node counts as holding what it has been sent, unless it reports it.
const sentLife = 30 * time.Second

// holderIndex leads from a resource to its nodes. The holders of each form a ring, linked by the nodes'
// numbers, so an item costs 16 bytes, and gives the garbage collector nothing to follow.
type holderIndex struct {
	rings map[inventory.Key]ring
	// nodes is by number, from 1. spare has the numbers of those that have gone.
	nodes []*node
	spare []int32
	// sent is in order of expiry.
	sent []sending
}

type ring struct {
	head int32
	// size is the most that a node has reported, as in a inventory.Item, or 0.
	size uint8
}

type nodeAffinity struct {
	number int32
	held   []holding // in order of key
}

// holding has an item without a size while the resource is only sent.
type holding struct {
	item       inventory.Item
	prev, next int32
}

type sending struct {
	node  *node
	key   inventory.Key
	until time.Time
}

func (h *holding) onlySent() bool { return uint8(h.item) == 0 }

func (n *node) findHolding(key inventory.Key) (int, bool) {
	return slices.BinarySearchFunc(n.affinity.held, key, func(h holding, key inventory.Key) int { return cmp.Compare(h.item.Key(), key) })
}

func (n *node) holding(key inventory.Key) *holding {
	if i, found := n.findHolding(key); found {
		return &n.affinity.held[i]
	}
	return nil
}

// replace makes the summary what the node holds, beside what it has just been sent.
func (x *holderIndex) replace(n *node, summary inventory.Summary) {
	held := make([]holding, 0, len(summary))
	old := n.affinity.held
	passOld := func() {
		if old[0].onlySent() {
			held = append(held, old[0])
		} else {
			x.unlink(n, old[0])
		}
		old = old[1:]
	}
	for _, item := range summary {
		if uint8(item) == 0 {
			continue
		}
		for len(old) > 0 && old[0].item.Key() < item.Key() {
			passOld()
		}
		if len(old) == 0 || old[0].item.Key() != item.Key() {
			held = append(held, x.link(n, item))
			continue
		}
		if r := x.rings[item.Key()]; item > old[0].item && uint8(item) > r.size {
			x.rings[item.Key()] = ring{r.head, uint8(item)}
		}
		held, old = append(held, holding{item, old[0].prev, old[0].next}), old[1:]
	}
	for len(old) > 0 {
		passOld()
	}
	n.affinity.held = held
}

// link puts a node first in an item's ring. The caller stores the result in the node.
func (x *holderIndex) link(n *node, item inventory.Item) holding {
	me, key := x.numberOf(n), item.Key()
	r, known := x.rings[key]
	x.rings[key] = ring{me, max(r.size, uint8(item))}
	if !known {
		return holding{item, me, me}
	}
	first := x.nodes[r.head].holding(key)
	h := holding{item, first.prev, r.head}
	x.nodes[h.prev].holding(key).next, first.prev = me, me
	return h
}

// unlink leaves it to the caller to take the holding from the node.
func (x *holderIndex) unlink(n *node, h holding) {
	key := h.item.Key()
	if h.next == n.affinity.number {
		delete(x.rings, key)
		return
	}
	x.nodes[h.prev].holding(key).next, x.nodes[h.next].holding(key).prev = h.next, h.prev
	if r := x.rings[key]; r.head == n.affinity.number {
		x.rings[key] = ring{h.next, r.size}
	}
}

func (x *holderIndex) numberOf(n *node) int32 {
	if x.rings == nil {
		x.rings, x.nodes = map[inventory.Key]ring{}, []*node{nil}
	}
	if last := len(x.spare) - 1; n.affinity.number == 0 && last >= 0 {
		n.affinity.number, x.spare = x.spare[last], x.spare[:last]
		x.nodes[n.affinity.number] = n
	} else if n.affinity.number == 0 {
		n.affinity.number, x.nodes = int32(len(x.nodes)), append(x.nodes, n)
	}
	return n.affinity.number
}

func (x *holderIndex) forget(n *node) {
	for _, h := range n.affinity.held {
		x.unlink(n, h)
	}
	if number := n.affinity.number; number != 0 {
		x.nodes[number], x.spare = nil, append(x.spare, number)
	}
	n.affinity = nodeAffinity{}
}

func (x *holderIndex) send(n *node, key inventory.Key, now time.Time) {
	if i, found := n.findHolding(key); !found && len(n.affinity.held) < 2*inventory.Max {
		h := x.link(n, inventory.Item(key))
		n.affinity.held = slices.Insert(n.affinity.held, i, h)
		x.sent = append(x.sent, sending{n, key, now.Add(sentLife)})
	}
}

// expire drops what was sent and never reported.
func (x *holderIndex) expire(now time.Time) {
	for ; len(x.sent) > 0 && !x.sent[0].until.After(now); x.sent[0], x.sent = (sending{}), x.sent[1:] {
		n := x.sent[0].node
		if i, found := n.findHolding(x.sent[0].key); found && n.affinity.held[i].onlySent() {
			x.unlink(n, n.affinity.held[i])
			n.affinity.held = slices.Delete(n.affinity.held, i, i+1)
		}
	}
}

// visit shows up to most holders of a resource, until see returns false. The next visit starts after
// the last one shown, so that holders take turns.
func (x *holderIndex) visit(key inventory.Key, most int, see func(*node) bool) {
	r, known := x.rings[key]
	if !known {
		return
	}
	at := r.head
	for range most {
		n := x.nodes[at]
		at = n.holding(key).next
		if !see(n) || at == r.head {
			break
		}
	}
	x.rings[key] = ring{at, r.size}
}
