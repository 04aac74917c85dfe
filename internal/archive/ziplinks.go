package archive

import (
	"strings"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

// YARN makes each symlink of a zip a file that holds its target. A link that leads somewhere serves a job
// better than that. One that does not would fail a job that reads or copies its whole tree.

// flattenBadLinks makes files of the links that a job could not follow.
func (b *builder) flattenBadLinks(members []*zipMember) {
	var bad []*zipMember
	for _, m := range members {
		if m.kind == filetree.Symlink && b.node(m.node).inode == m.inode && !b.isGoodLink(m.node) {
			bad = append(bad, m)
		}
	}
	for _, m := range bad {
		b.warnf("the link %.300q leads to no other file of the zip, so it is a file that holds its target, as under YARN", m.name)
		m.kind, b.inode(m.inode).kind = filetree.Regular, filetree.Regular
	}
}

func (t *tree) isGoodLink(link nodeID) bool {
	hops := 0
	end, found := t.endOfLink(link, &hops)
	// A link to a directory that holds it makes the tree endless.
	for dir := link; found && dir != 0; {
		dir = t.node(dir).parent
		found = end != dir
	}
	return found
}

// endOfLink follows a link as the kernel would, and reports whether it leads to anything.
func (t *tree) endOfLink(link nodeID, hops *int) (nodeID, bool) {
	*hops++
	if *hops > maxSymlinkHops {
		return 0, false
	}
	at, target := t.node(link).parent, t.target(link)
	if target[0] == '/' {
		// This is how a virtual environment names its interpreter, without which it is of no use.
		return link, t.name(at) == "bin"
	}
	for name := range strings.SplitSeq(target, "/") {
		found := t.inodeOf(at).kind == filetree.Directory
		switch {
		case !found, name == "", name == ".":
		case name == "..":
			at, found = t.node(at).parent, at != 0
		default:
			at, found = t.child(childKey{at, name})
			if found && t.inodeOf(at).kind == filetree.Symlink {
				at, found = t.endOfLink(at, hops)
			}
		}
		if !found {
			return 0, false
		}
	}
	return at, true
}
