package archive

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

// builder makes an Index from a tree and the places of its files' bytes. Until
// finish, its extents and the split members of ix name files by inodeID.
type builder struct {
	*tree
	ix      *Index
	extents rows[extent]
}

func newBuilder(format Format, sourceSize int64, limits Limits, modTime time.Time) *builder {
	return &builder{tree: newTree(limits, modTime), ix: &Index{format: format, sourceSize: sourceSize}}
}

func (b *builder) isLive(file inodeID) bool { return b.inode(file).links > 0 }

// addExtent places bytes of a file in the stream. Calls come in stream order.
func (b *builder) addExtent(file inodeID, start, offset, length int64) {
	if length > 0 {
		b.extents.add(extent{start: start, offset: offset, length: length, file: filetree.ID(file)})
	}
}

// addRawFile extends the stream with a file that lies unpacked in the source.
func (b *builder) addRawFile(file inodeID, part int, sourceOffset int64) {
	size := b.inode(file).size
	b.addExtent(file, b.ix.streamSize, 0, size)
	b.ix.appendRaw(part, sourceOffset, size)
}

// finish numbers the entries and puts the index through the checks of Decode,
// so that whatever is built can be read back.
func (b *builder) finish() (*Index, error) {
	ix := b.ix
	b.slots = nil
	if err := b.meter.take(b.finishingBytes()); err != nil {
		return nil, err
	}
	entryOf := b.writeRecords()
	b.writeExtents(entryOf)
	for i := range ix.splits {
		ix.splits[i].file = entryOf[ix.splits[i].file]
	}
	ix.warnings = b.warnings
	if b.unlisted > 0 {
		ix.warnings = append(ix.warnings, fmt.Sprintf("and %d more warnings", b.unlisted))
	}
	limits := b.limits
	*b = builder{} // so that the tree can be freed while the index is packed
	if err := ix.validate(limits); err != nil {
		return nil, err
	}
	ix.pack()
	return ix, nil
}

func (b *builder) finishingBytes() int64 {
	const lists = 5 // of a number for each node, in writeRecords and validate
	nodes := b.nodes.length
	return sizeOf[record](nodes) + sizeOf[uint32](lists*nodes) + b.text + sizeOf[extent](b.extents.len())
}

func (b *builder) writeExtents(entryOf []filetree.ID) {
	extents := make([]extent, 0, b.extents.len())
	for _, e := range b.extents.all {
		if !b.isLive(inodeID(e.file)) {
			continue
		}
		e.file = entryOf[e.file]
		if r := &b.ix.records.plain[e.file]; e.length == r.size {
			r.sparse = false
		}
		extents = append(extents, e)
	}
	b.ix.extents.plain = extents
}

// writeRecords lists the tree breadth-first, and returns the first entry of each inode.
func (b *builder) writeRecords() []filetree.ID {
	byParent, firstChild := b.sortNodes()
	entryOf := make([]filetree.ID, b.inodes.length)
	records := make([]record, 0, len(byParent)+1)
	queue := make([]nodeID, 1, len(byParent)+1)
	var text strings.Builder
	text.Grow(int(b.text))

	for id := filetree.ID(0); int(id) < len(queue); id++ {
		at := queue[id]
		n, in := b.node(at), b.inodeOf(at)
		children := byParent[firstChild[at]:firstChild[at+1]]
		queue = append(queue, children...)

		r := record{nameAt: uint32(text.Len()), nameLength: n.nameLength, inode: entryOf[n.inode]}
		text.WriteString(b.name(at))
		if r.inode == 0 {
			r.inode, entryOf[n.inode] = id, id
			r.kind, r.size, r.seconds, r.nanos = in.kind, in.size, in.seconds, in.nanos
			r.count = uint32(len(children))
			r.sparse = in.kind == filetree.Regular && in.size > 0 // until one extent proves to cover it
			text.WriteString(b.target(at))
		}
		records = append(records, r)
	}
	b.ix.records.plain, b.ix.text = records, text.String()
	return entryOf
}

// sortNodes orders the nodes by parent and name. The children of node n are
// byParent[firstChild[n]:firstChild[n+1]].
func (b *builder) sortNodes() (byParent []nodeID, firstChild []uint32) {
	nodes := nodeID(b.nodes.length)
	firstChild = make([]uint32, nodes+1)
	for id := nodeID(1); id < nodes; id++ {
		if b.inodeOf(id).kind != special {
			firstChild[b.node(id).parent]++
		} else {
			b.ix.specials++
		}
	}
	for id := range nodes {
		firstChild[id+1] += firstChild[id]
	}
	// Each directory's number is now the end of its children, and comes down to their start as they are placed.
	byParent = make([]nodeID, firstChild[nodes])
	for id := nodes - 1; id > 0; id-- {
		if b.inodeOf(id).kind != special {
			first := &firstChild[b.node(id).parent]
			*first--
			byParent[*first] = id
		}
	}
	byName := func(x, y nodeID) int { return strings.Compare(b.name(x), b.name(y)) }
	for id := range nodes {
		slices.SortFunc(byParent[firstChild[id]:firstChild[id+1]], byName)
	}
	return byParent, firstChild
}
