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
	seen hashSet
	// lastDir is the directory that the last path lay in, as it was spelled. Most members lie beside the one before.
	lastDir   string
	lastHash  uint64
	lastDepth int
}

func newCensus(limits Limits, m *meter) *census {
	return &census{tally: tally{limits: limits}, seen: hashSet{meter: m, most: limits.Entries}}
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
	slot, isNew, err := c.seen.add(hash)
	if err == nil && isNew {
		err = c.addEntry(name)
	}
	return err == nil && *slot&symlinkBit != 0, err
}

func (c *census) addLeaf(parent uint64, name string, kind filetree.Kind) error {
	if kind == filetree.Symlink {
		slot, _, err := c.seen.add(hashChild(parent, name) &^ symlinkBit)
		if err != nil {
			return err
		}
		*slot |= symlinkBit
		c.lastDir, c.lastHash, c.lastDepth = "", 0, 0 // the link may have taken that directory's place
	}
	return c.addEntry(name)
}
