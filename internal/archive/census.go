package archive

import (
	"strings"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

// tally counts what an archive holds against the limits. A member that is later replaced still counts,
// since it costs as much to unpack.
type tally struct {
	limits           Limits
	members, entries int
	bytes, text      int64
}

func (t *tally) addMember() error {
	t.members++
	if t.members > t.limits.Entries+1 { // one may be the top
		return t.limits.tooManyEntries()
	}
	return nil
}

func (t *tally) addEntry(name string) error {
	t.entries++
	if t.entries > t.limits.Entries {
		return t.limits.tooManyEntries()
	}
	return t.addText(len(name))
}

func (t *tally) addBytes(size int64) error {
	if size < 0 {
		return corruptf("negative size")
	}
	if size > t.limits.Bytes-t.bytes {
		return t.limits.tooManyBytes()
	}
	t.bytes += size
	return nil
}

func (t *tally) addText(length int) error {
	t.text += int64(length)
	if t.text > maxText {
		return tooMuchText()
	}
	return nil
}

// census counts the entries that a tree would have, without making it. It keeps only a hash of each
// directory and symlink. Where it cannot tell, as below a symlink, it counts too few, and the tree decides.
type census struct {
	tally
	meter *meter
	seen  hashSet
	// lastDir is the directory that the last path lay in, as it was spelled. Most members lie beside the one before.
	lastDir   string
	lastHash  uint64
	lastDepth int
}

func newCensus(limits Limits, m *meter) *census {
	return &census{tally: tally{limits: limits}, meter: m}
}

// addPath counts a member's entry, and the directories that it implies.
func (c *census) addPath(path string, kind filetree.Kind) error {
	var parent uint64
	depth, rest := 0, path
	if below, ok := strings.CutPrefix(path, c.lastDir); ok {
		parent, depth, rest = c.lastHash, c.lastDepth, below
	}
	for more := true; more && depth < maxDepth; {
		var name string
		name, rest, more = strings.Cut(rest, "/")
		if name == "" || name == "." {
			continue
		}
		if len(name) > maxName {
			return nil // the tree refuses it in the right words
		}
		if kind != filetree.Directory && strings.Trim(rest, "/.") == "" {
			return c.addLeaf(parent, name, kind)
		}
		parent = hashChild(parent, name) &^ symlinkBit
		depth++
		isSymlink, err := c.addDirectory(parent, name)
		if isSymlink || err != nil {
			return err
		}
		if more {
			c.lastDir, c.lastHash, c.lastDepth = path[:len(path)-len(rest)], parent, depth
		}
	}
	return nil
}

func (c *census) addDirectory(hash uint64, name string) (isSymlink bool, err error) {
	slot, isNew, err := c.seen.add(hash, c.meter)
	if err == nil && isNew {
		err = c.addEntry(name)
	}
	return err == nil && *slot&symlinkBit != 0, err
}

func (c *census) addLeaf(parent uint64, name string, kind filetree.Kind) error {
	if kind == filetree.Symlink {
		slot, _, err := c.seen.add(hashChild(parent, name)&^symlinkBit, c.meter)
		if err != nil {
			return err
		}
		*slot |= symlinkBit
		c.lastDir, c.lastHash, c.lastDepth = "", 0, 0 // the link may have taken that directory's place
	}
	return c.addEntry(name)
}

// symlinkBit marks a symlink in a hashSet.
const symlinkBit = 1

// hashSet takes about 10 bytes for each hash. It grows in parts, so that it never needs twice its size.
type hashSet [64]struct {
	slots []uint64 // 0 is empty
	used  int
}

// add returns the hash's slot, which is valid until the next call.
func (s *hashSet) add(hash uint64, m *meter) (slot *uint64, isNew bool, err error) {
	part := &s[hash>>1%uint64(len(s))]
	if 8*part.used >= 7*len(part.slots) {
		grown := len(part.slots)*3/2 + 8
		if err := m.take(sizeOf[uint64](grown - len(part.slots))); err != nil {
			return nil, false, err
		}
		old := part.slots
		part.slots = make([]uint64, grown)
		for _, h := range old {
			if h != 0 {
				*slotFor(part.slots, h&^symlinkBit) = h
			}
		}
	}
	slot = slotFor(part.slots, hash)
	isNew = *slot == 0
	if isNew {
		*slot = hash
		part.used++
	}
	return slot, isNew, nil
}

func slotFor(slots []uint64, hash uint64) *uint64 {
	at := int(hash >> 32 * uint64(len(slots)) >> 32)
	for slots[at] != 0 && slots[at]&^symlinkBit != hash {
		at = nextSlot(at, len(slots))
	}
	return &slots[at]
}
