package archive

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	// special is a device or FIFO. It holds its name while the tree is built, and is then left out.
	special = filetree.Symlink + 1

	maxWarnings    = 20
	maxSymlinkHops = 40 // as on Linux
)

type (
	nodeID  uint32
	inodeID uint32
)

// node is a name in the tree.
type node struct {
	nameAt     uint32
	parent     nodeID
	inode      inodeID
	pathLength uint16
	nameLength uint8
}

// inode is what a name refers to. It is dead once no name does.
type inode struct {
	size     int64
	seconds  int64
	nanos    uint32
	links    uint32
	targetAt uint32
	kind     filetree.Kind
	// These are a directory's, which has only one name.
	hasChildren bool
	depth       uint16
}

func newInode(kind filetree.Kind, size int64, modTime time.Time) inode {
	return inode{kind: kind, size: size, seconds: modTime.Unix(), nanos: uint32(modTime.Nanosecond())}
}

// tree applies members one by one, as tar would to a file system.
type tree struct {
	tally
	meter   *meter
	implied inode // a directory that no member describes
	// onReplace, if set, is told before a regular file or a directory loses its name.
	onReplace func(path string) error

	nodes  pages[node]
	inodes pages[inode]
	names  textPages
	slots  []uint32 // see children.go
	// lastDir is the directory that the last path lay in, as it was spelled, and lastParent is where
	// that led. Most members lie beside the one before.
	lastDir    string
	lastParent nodeID

	dirs int // all that have been made

	warnings     []string
	unlisted     int // warnings past maxWarnings
	strippedRoot bool
}

func newTree(limits Limits, modTime time.Time) *tree {
	top := newInode(filetree.Directory, 0, modTime)
	t := &tree{tally: tally{limits: limits.withDefaults()}, meter: &meter{reserve: limits.Reserve}, implied: top}
	top.links = 1
	t.nodes.add(node{nameAt: t.names.add("")})
	t.inodes.add(top)
	return t
}

func (t *tree) warnf(format string, args ...any) {
	if len(t.warnings) == maxWarnings {
		t.unlisted++
		return
	}
	t.warnings = append(t.warnings, fmt.Sprintf(format, args...))
}

func (t *tree) node(id nodeID) *node { return t.nodes.at(uint32(id)) }

func (t *tree) inode(id inodeID) *inode { return t.inodes.at(uint32(id)) }

func (t *tree) inodeOf(id nodeID) *inode { return t.inode(t.node(id).inode) }

func (t *tree) name(id nodeID) string {
	n := t.node(id)
	return t.names.get(n.nameAt, int(n.nameLength))
}

// target is "" for all but a symlink.
func (t *tree) target(id nodeID) string {
	if in := t.inodeOf(id); in.kind == filetree.Symlink {
		return t.names.get(in.targetAt, int(in.size))
	}
	return ""
}

// path returns the path of a node, which passes through no symlink.
func (t *tree) path(id nodeID) string {
	names := make([]string, 0, 16)
	for ; id != 0; id = t.node(id).parent {
		names = append(names, t.name(id))
	}
	slices.Reverse(names)
	return strings.Join(names, "/")
}

// add puts a member in the tree, in place of any earlier one of that path.
func (t *tree) add(path string, member inode) (nodeID, error) {
	if err := t.countMember(member); err != nil {
		return 0, err
	}
	key, err := t.locate(path, true)
	if err != nil {
		return 0, err
	}
	if key.name == "" && member.kind == filetree.Directory {
		return 0, nil
	}
	if id, ok := t.child(key); ok && member.kind == filetree.Directory && t.inodeOf(id).kind == filetree.Directory {
		t.inodeOf(id).seconds, t.inodeOf(id).nanos = member.seconds, member.nanos
		return id, nil
	}
	return t.bindNew(key, member)
}

func (t *tree) addSymlink(path, target string, modTime time.Time) (nodeID, error) {
	if err := checkTarget(target); err != nil {
		return 0, err
	}
	if err := t.addText(len(target)); err != nil {
		return 0, err
	}
	if err := t.meter.take(int64(len(target))); err != nil {
		return 0, err
	}
	link := newInode(filetree.Symlink, int64(len(target)), modTime)
	link.targetAt = t.names.add(target)
	return t.add(path, link)
}

// link adds a hard link. It returns the node linked to and the new one, which
// are the same if the path already was such a link.
func (t *tree) link(path, target string) (from, to nodeID, err error) {
	if err := t.countMember(inode{}); err != nil {
		return 0, 0, err
	}
	key, err := t.locate(target, false)
	if err != nil {
		return 0, 0, fmt.Errorf("hard link to %.300q: %w", target, err)
	}
	from, ok := t.child(key)
	if !ok || t.inodeOf(from).kind == filetree.Directory {
		return 0, 0, corruptf("hard link to %q, which is not an earlier file", target)
	}
	if key, err = t.locate(path, true); err != nil {
		return 0, 0, err
	}
	if old, ok := t.child(key); ok && t.node(old).inode == t.node(from).inode {
		return from, from, t.addEntry(key.name)
	}
	to, err = t.bind(key, t.node(from).inode)
	return from, to, err
}

func (t *tree) countMember(member inode) error {
	if err := t.addMember(); err != nil || member.kind == filetree.Symlink {
		return err
	}
	return t.addBytes(member.size)
}

// locate finds the directory and name of a member's path. The name of the top is "".
func (t *tree) locate(path string, makeParents bool) (childKey, error) {
	if err := checkMemberPath(path); err != nil {
		return childKey{}, err
	}
	if strings.HasPrefix(path, "/") && !t.strippedRoot {
		t.strippedRoot = true
		t.warnf("removed the leading / from member names, such as %q", path)
	}
	var key childKey
	rest, hops := path, 0
	if below, ok := strings.CutPrefix(path, t.lastDir); ok && strings.Trim(below, "/.") != "" {
		key.parent, rest = t.lastParent, below
	}
	for name := range strings.SplitSeq(rest, "/") {
		if name == "" || name == "." {
			continue
		}
		if key.name != "" {
			dir, err := t.enter(key, makeParents, &hops)
			if err != nil {
				return childKey{}, err
			}
			key.parent = dir
		}
		key.name = name
	}
	// A path through symlinks is not remembered, since they count against each path's limit.
	if dir, ok := strings.CutSuffix(path, key.name); ok && hops == 0 && strings.HasSuffix(dir, "/") && key.name != "" {
		t.lastDir, t.lastParent = dir, key.parent
	}
	return key, nil
}

// enter returns the directory that a name is or leads to.
func (t *tree) enter(key childKey, create bool, hops *int) (nodeID, error) {
	id, ok := t.child(key)
	switch {
	case !ok && create:
		return t.bindNew(key, t.implied)
	case !ok:
		return 0, corruptf("its path leads through %.300q, which does not exist", key.name)
	case t.inodeOf(id).kind == filetree.Directory:
		return id, nil
	case t.inodeOf(id).kind == filetree.Symlink:
		return t.follow(id, hops)
	}
	return 0, corruptf("%q is not a directory", t.path(id))
}

func (t *tree) follow(link nodeID, hops *int) (nodeID, error) {
	*hops++
	if *hops > maxSymlinkHops {
		return 0, corruptf("too many levels of symbolic links at %q", t.path(link))
	}
	dir, target := t.node(link).parent, t.target(link)
	for name := range strings.SplitSeq(target, "/") {
		switch {
		case target[0] == '/', name == ".." && dir == 0:
			return 0, failf(ErrUnsafe, "the symbolic link %q leads out of the archive, to %q", t.path(link), target)
		case name == "..":
			dir = t.node(dir).parent
		case name != "" && name != ".":
			var err error
			if dir, err = t.enter(childKey{dir, name}, false, hops); err != nil {
				return 0, err
			}
		}
	}
	return dir, nil
}

func (t *tree) bindNew(key childKey, member inode) (nodeID, error) {
	if err := t.meter.take(sizeOf[inode](1)); err != nil {
		return 0, err
	}
	if member.kind == filetree.Directory {
		t.dirs++
	}
	member.depth = t.inodeOf(key.parent).depth + 1
	return t.bind(key, inodeID(t.inodes.add(member)))
}

// bind makes a name refer to an inode.
func (t *tree) bind(key childKey, to inodeID) (nodeID, error) {
	if key.name == "" {
		return 0, corruptf("only a directory can be the top of the archive")
	}
	if err := t.addEntry(key.name); err != nil {
		return 0, err
	}
	if t.entries > maxUncountedEntries {
		if err := t.meter.takeCensus(); err != nil {
			return 0, err
		}
	}
	id, exists := t.child(key)
	var err error
	if exists {
		err = t.unbind(id)
	} else {
		id, err = t.newNode(key)
	}
	if err != nil {
		return 0, err
	}
	t.node(id).inode = to
	t.inode(to).links++
	return id, nil
}

func (t *tree) unbind(id nodeID) error {
	if t.inodeOf(id).hasChildren {
		return corruptf("it would replace a directory that is not empty")
	}
	t.lastDir, t.lastParent = "", 0
	old := t.inodeOf(id)
	old.links--
	if t.onReplace != nil && (old.kind == filetree.Regular || old.kind == filetree.Directory) {
		return t.onReplace(t.path(id))
	}
	return nil
}

func (t *tree) newNode(key childKey) (nodeID, error) {
	parent := t.inodeOf(key.parent)
	length := childPathLength(t.node(key.parent).pathLength, key.name)
	if err := checkPlace(key.name, length, int(parent.depth)+1); err != nil {
		return 0, err
	}
	if err := t.meter.take(sizeOf[node](1) + int64(len(key.name))); err != nil {
		return 0, err
	}
	if err := t.makeSlots(t.nodes.length); err != nil {
		return 0, err
	}
	parent.hasChildren = true
	n := node{nameAt: t.names.add(key.name), nameLength: uint8(len(key.name)), parent: key.parent, pathLength: uint16(length)}
	id := nodeID(t.nodes.add(n))
	t.listChild(id)
	return id, nil
}
