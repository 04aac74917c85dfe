package archive

import (
	"hash/maphash"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

// A tree finds a directory's child in a hash table of 4-byte slots, where a map would take ten times that.
// A slot holds a node's id, and above it a few bits of the hash, which spare most looks at other nodes.
// An empty one is 0, since the top is nobody's child.

const idMask = 2*filetree.MaxEntries - 1

// hashSeed is random, so that no archive can be made to collide. No index depends on it.
var hashSeed = maphash.MakeSeed()

type childKey struct {
	parent nodeID
	name   string
}

// hashChild hashes a name within its parent, which any number may stand for.
func hashChild(parent uint64, name string) uint64 {
	const odd = 0x9e3779b97f4a7c15
	h := (maphash.String(hashSeed, name) + parent*odd) * odd
	return h ^ h>>29
}

func (t *tree) firstSlot(key childKey) (at int, tag uint32) {
	h := hashChild(uint64(key.parent), key.name)
	return int(h >> 32 * uint64(len(t.slots)) >> 32), uint32(h) &^ idMask
}

func (t *tree) child(key childKey) (nodeID, bool) {
	if len(t.slots) == 0 {
		return 0, false
	}
	at, tag := t.firstSlot(key)
	for ; t.slots[at] != 0; at = nextSlot(at, len(t.slots)) {
		id := nodeID(t.slots[at] & idMask)
		if t.slots[at]&^idMask == tag && t.node(id).parent == key.parent && t.name(id) == key.name {
			return id, true
		}
	}
	return 0, false
}

func nextSlot(at, slots int) int {
	if at+1 == slots {
		return 0
	}
	return at + 1
}

// listChild enters a new node, for which there must be room.
func (t *tree) listChild(id nodeID) {
	at, tag := t.firstSlot(childKey{t.node(id).parent, t.name(id)})
	for t.slots[at] != 0 {
		at = nextSlot(at, len(t.slots))
	}
	t.slots[at] = tag | uint32(id)
}

// makeSlots sees to it that so many nodes fill at most three quarters of the slots.
func (t *tree) makeSlots(nodes int) error {
	if 4*nodes <= 3*len(t.slots) {
		return nil
	}
	slots := 2*nodes + 8
	if err := t.meter.take(sizeOf[uint32](slots - len(t.slots))); err != nil {
		return err
	}
	t.slots = make([]uint32, slots)
	for id := 1; id < t.nodes.length; id++ {
		t.listChild(nodeID(id))
	}
	return nil
}
