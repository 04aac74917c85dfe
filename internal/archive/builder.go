package archive

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

// builder makes an Index from a tree and the places of its files' bytes. Until
// finish, the extents and split members of ix name files by inodeID.
type builder struct {
	*tree
	ix *Index
}

func newBuilder(format Format, sourceSize int64, limits Limits, modTime time.Time) *builder {
	return &builder{tree: newTree(limits, modTime), ix: &Index{format: format, sourceSize: sourceSize}}
}

func (b *builder) isLive(file inodeID) bool { return b.inodes[file].links > 0 }

// addExtent places bytes of a file in the stream. Calls come in stream order.
func (b *builder) addExtent(file inodeID, start, offset, length int64) {
	if length > 0 {
		b.ix.extents = append(b.ix.extents, extent{start: start, offset: offset, length: length, file: filetree.ID(file)})
	}
}

// addRawFile extends the stream with a file that lies unpacked in the source.
func (b *builder) addRawFile(file inodeID, part int, sourceOffset int64) {
	size := b.inodes[file].size
	b.addExtent(file, b.ix.streamSize, 0, size)
	b.ix.appendRaw(part, sourceOffset, size)
}

// finish numbers the entries and puts the index through the checks of Decode,
// so that whatever is built can be read back.
func (b *builder) finish() (*Index, error) {
	ix := b.ix
	b.children = nil // the largest part of the tree, freed before the records are made
	entryOf := b.writeRecords()

	ix.extents = slices.DeleteFunc(ix.extents, func(e extent) bool { return !b.isLive(inodeID(e.file)) })
	for i := range ix.extents {
		e := &ix.extents[i]
		e.file = entryOf[e.file]
		if r := &ix.records[e.file]; e.length == r.size {
			r.sparse = false
		}
	}
	for i := range ix.splits {
		ix.splits[i].file = entryOf[ix.splits[i].file]
	}
	ix.warnings = b.warnings
	if b.unlisted > 0 {
		ix.warnings = append(ix.warnings, fmt.Sprintf("and %d more warnings", b.unlisted))
	}
	if err := ix.validate(b.limits); err != nil {
		return nil, err
	}
	return ix, nil
}

// writeRecords lists the tree breadth-first, and returns the first entry of each inode.
func (b *builder) writeRecords() []filetree.ID {
	byParent, firstChild := b.sortNodes()
	entryOf := make([]filetree.ID, len(b.inodes))
	records := make([]record, 0, len(byParent)+1)
	queue := make([]nodeID, 1, len(byParent)+1)
	var text strings.Builder
	text.Grow(int(b.text))

	for id := filetree.ID(0); int(id) < len(queue); id++ {
		at := queue[id]
		n, in := &b.nodes[at], b.inodeOf(at)
		children := byParent[firstChild[at]:firstChild[at+1]]
		queue = append(queue, children...)

		r := record{nameAt: uint32(text.Len()), nameLength: uint8(len(n.name)), inode: entryOf[n.inode]}
		text.WriteString(n.name)
		if r.inode == 0 {
			r.inode, entryOf[n.inode] = id, id
			r.kind, r.size, r.seconds, r.nanos = in.kind, in.size, in.seconds, in.nanos
			r.count = uint32(len(children))
			r.sparse = in.kind == filetree.Regular && in.size > 0 // until one extent proves to cover it
			text.WriteString(in.target)
		}
		records = append(records, r)
	}
	b.ix.records, b.ix.text = records, text.String()
	return entryOf
}

// sortNodes orders the nodes by parent and name. The children of node n are
// byParent[firstChild[n]:firstChild[n+1]].
func (b *builder) sortNodes() (byParent []nodeID, firstChild []uint32) {
	byParent = make([]nodeID, 0, len(b.nodes))
	firstChild = make([]uint32, len(b.nodes)+1)
	for id := nodeID(1); int(id) < len(b.nodes); id++ {
		if b.inodeOf(id).kind != special {
			byParent = append(byParent, id)
			firstChild[b.nodes[id].parent+1]++
		} else {
			b.ix.specials++
		}
	}
	for i := range b.nodes {
		firstChild[i+1] += firstChild[i]
	}
	slices.SortFunc(byParent, func(i, j nodeID) int {
		x, y := &b.nodes[i], &b.nodes[j]
		if x.parent != y.parent {
			return cmp.Compare(x.parent, y.parent)
		}
		return strings.Compare(x.name, y.name)
	})
	return byParent, firstChild
}
