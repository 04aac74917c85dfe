package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
)

// sentLife is how long a node is assumed to have the resources of a container that was sent to it. By
// then its own inventory should list them.
const sentLife = 30 * time.Second

// cacheIndex leads from a resource to the nodes that have it. Those form a ring, linked by the nodes'
// numbers, so an item costs 16 bytes, and gives the garbage collector nothing to follow.
type cacheIndex struct {
	rings map[inventory.Key]ring
	// nodes is by number, from 1. spare has the numbers of those that have gone.
	nodes []*node
	spare []int32
	// sent is in order of expiry.
	sent []sending
}

type ring struct {
	head int32
	// size is the most that a node has reported, as in an inventory.Item, or 0.
	size uint8
}

type nodeAffinity struct {
	number int32
	items  []cachedItem // in order of key
}

// cachedItem is a resource on one node. It has no size while it is only assumed: see sentLife.
type cachedItem struct {
	item       inventory.Item
	prev, next int32
}

type sending struct {
	node  *node
	key   inventory.Key
	until time.Time
}

func (c *cachedItem) onlySent() bool { return uint8(c.item) == 0 }

func (n *node) findCached(key inventory.Key) (int, bool) {
	return slices.BinarySearchFunc(n.affinity.items, key, func(c cachedItem, key inventory.Key) int { return cmp.Compare(c.item.Key(), key) })
}

func (n *node) cached(key inventory.Key) *cachedItem {
	if i, found := n.findCached(key); found {
		return &n.affinity.items[i]
	}
	return nil
}

// replace sets what the node has to the summary, and keeps what it is only assumed to have.
func (x *cacheIndex) replace(n *node, summary inventory.Summary) {
	items := make([]cachedItem, 0, len(summary))
	old := n.affinity.items
	passOld := func() {
		if old[0].onlySent() {
			items = append(items, old[0])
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
			items = append(items, x.link(n, item))
			continue
		}
		if r := x.rings[item.Key()]; item > old[0].item && uint8(item) > r.size {
			x.rings[item.Key()] = ring{r.head, uint8(item)}
		}
		items = append(items, cachedItem{item, old[0].prev, old[0].next})
		old = old[1:]
	}
	for len(old) > 0 {
		passOld()
	}
	n.affinity.items = items
}

// link puts a node first in an item's ring. The caller stores the result in the node.
func (x *cacheIndex) link(n *node, item inventory.Item) cachedItem {
	me, key := x.numberOf(n), item.Key()
	r, known := x.rings[key]
	x.rings[key] = ring{me, max(r.size, uint8(item))}
	if !known {
		return cachedItem{item, me, me}
	}
	first := x.nodes[r.head].cached(key)
	c := cachedItem{item, first.prev, r.head}
	x.nodes[c.prev].cached(key).next, first.prev = me, me
	return c
}

// unlink leaves it to the caller to take the item from the node.
func (x *cacheIndex) unlink(n *node, c cachedItem) {
	key := c.item.Key()
	if c.next == n.affinity.number {
		delete(x.rings, key)
		return
	}
	x.nodes[c.prev].cached(key).next, x.nodes[c.next].cached(key).prev = c.next, c.prev
	if r := x.rings[key]; r.head == n.affinity.number {
		x.rings[key] = ring{c.next, r.size}
	}
}

func (x *cacheIndex) numberOf(n *node) int32 {
	if x.rings == nil {
		x.rings, x.nodes = map[inventory.Key]ring{}, []*node{nil}
	}
	if last := len(x.spare) - 1; n.affinity.number == 0 && last >= 0 {
		n.affinity.number, x.spare = x.spare[last], x.spare[:last]
		x.nodes[n.affinity.number] = n
	} else if n.affinity.number == 0 {
		n.affinity.number = int32(len(x.nodes))
		x.nodes = append(x.nodes, n)
	}
	return n.affinity.number
}

func (x *cacheIndex) forget(n *node) {
	for _, c := range n.affinity.items {
		x.unlink(n, c)
	}
	if number := n.affinity.number; number != 0 {
		x.nodes[number] = nil
		x.spare = append(x.spare, number)
	}
	n.affinity = nodeAffinity{}
}

func (x *cacheIndex) send(n *node, key inventory.Key, now time.Time) {
	if i, found := n.findCached(key); !found && len(n.affinity.items) < 2*inventory.Max {
		c := x.link(n, inventory.Item(key))
		n.affinity.items = slices.Insert(n.affinity.items, i, c)
		x.sent = append(x.sent, sending{n, key, now.Add(sentLife)})
	}
}

// expire drops what was sent and never reported.
func (x *cacheIndex) expire(now time.Time) {
	for len(x.sent) > 0 && !x.sent[0].until.After(now) {
		n, key := x.sent[0].node, x.sent[0].key
		x.sent[0] = sending{}
		x.sent = x.sent[1:]
		if i, found := n.findCached(key); found && n.affinity.items[i].onlySent() {
			x.unlink(n, n.affinity.items[i])
			n.affinity.items = slices.Delete(n.affinity.items, i, i+1)
		}
	}
}

// visit shows up to most nodes that have a resource, until see returns false. The next visit starts after
// the last one shown, so that they take turns.
func (x *cacheIndex) visit(key inventory.Key, most int, see func(*node) bool) {
	r, known := x.rings[key]
	if !known {
		return
	}
	at := r.head
	for range most {
		n := x.nodes[at]
		at = n.cached(key).next
		if !see(n) || at == r.head {
			break
		}
	}
	x.rings[key] = ring{at, r.size}
}
