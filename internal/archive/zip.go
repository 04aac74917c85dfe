package archive

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	// maxWholeStored is the largest stored member that is fetched in one chunk.
	maxWholeStored = 2 << 20
	zipProbes      = 8 // ranges read at once
	// probeGap is less than maxGap. Probes run in parallel, so another range costs them less time.
	probeGap = 64 << 10
)

// readZip indexes a zip or jar of the given size from its central directory.
// Of the rest it reads only symlinks and a few local headers.
func readZip(ctx context.Context, source Input, size int64, opt Options) (*builder, error) {
	tail, dir, err := readZipEnd(ctx, source, size)
	if err != nil {
		return nil, err
	}
	in := tailInput{source, tail}
	b := newBuilder(Zip, size, opt.Limits, opt.ModTime)
	members, err := readZipMembers(ctx, in, dir, opt)
	if err != nil {
		return nil, err
	}
	inOrder, err := orderZipMembers(members, dir.start)
	if err != nil {
		return nil, err
	}
	if err := (localCheck{in, opt.zipNaming()}).run(ctx, dir, inOrder); err != nil {
		return nil, err
	}
	inOrder = slices.DeleteFunc(inOrder, func(m *zipMember) bool { return !m.wanted })
	if err := probeZipMembers(ctx, in, inOrder); err != nil {
		return nil, err
	}
	b.reserve(len(inOrder))
	for _, m := range inOrder {
		if err := b.addZipMember(m); err != nil {
			return nil, inMember(m.name, err)
		}
	}
	var jar nodeID
	if opt.JarName != "" {
		if jar, err = b.add(opt.JarName, newInode(filetree.Regular, size, opt.ModTime)); err != nil {
			return nil, fmt.Errorf("add the whole jar as %q: %w", opt.JarName, err)
		}
	}
	b.flattenBadLinks(inOrder)
	for _, m := range inOrder {
		b.placeZipMember(m)
	}
	if jar != 0 {
		b.addRawFile(b.nodes[jar].inode, 0, 0)
	}
	return b, nil
}

func readZipMembers(ctx context.Context, in Input, dir zipDirectory, opt Options) ([]zipMember, error) {
	budget := newTree(opt.Limits, opt.ModTime) // only counts, so that the limits apply before the members use up memory
	most := budget.limits.Entries + 1
	if dir.count > uint64(most) {
		return nil, budget.limits.tooManyEntries()
	}
	c, err := openCursor(ctx, in, 0, dir.start, dir.end)
	if err != nil {
		return nil, err
	}
	defer c.close()

	naming := opt.zipNaming()
	members := make([]zipMember, 0, min(int64(dir.count), (dir.end-dir.start)/zipCentralSize))
	for c.position() < dir.end {
		if len(members) == most {
			return nil, budget.limits.tooManyEntries()
		}
		m, err := c.readCentralHeader(naming)
		if err != nil {
			return nil, fmt.Errorf("record %d of the central directory: %w", len(members)+1, c.classify(err))
		}
		m.offset += dir.prefix
		m.wanted = opt.Pattern == nil || opt.Pattern.MatchString(m.name)
		if err := m.check(budget); err != nil {
			return nil, inMember(m.name, err)
		}
		members = append(members, m)
	}
	if uint16(len(members)) != uint16(dir.count) {
		return nil, corruptf("the central directory has %d members, expected %d", len(members), dir.count)
	}
	return members, nil
}

func (m *zipMember) check(budget *tree) error {
	if err := budget.addText(len(m.name)); err != nil {
		return err
	}
	switch {
	case !m.wanted || m.kind == filetree.Directory:
		return nil
	case m.encrypted:
		return corruptf("it is encrypted")
	case m.size > 0 && m.framing() == framedRaw:
		return corruptf("it uses compression method %d; only store, deflate, Deflate64, bzip2, shrink and implode are supported", m.method)
	case m.method == zipStore && m.size != m.packedSize:
		return corruptf("it is stored in %d bytes but its size is %d", m.packedSize, m.size)
	case m.size == 0 && m.crc != 0:
		return badCRC(0, m.crc)
	case m.kind == filetree.Symlink:
		return budget.addText(int(m.size))
	}
	return budget.addBytes(m.size)
}

// orderZipMembers returns the members in source order, each with its end.
// It refuses members that overlap, with which a small zip could unpack to petabytes.
func orderZipMembers(members []zipMember, end int64) ([]*zipMember, error) {
	inOrder := make([]*zipMember, len(members))
	for i := range members {
		inOrder[i] = &members[i]
	}
	slices.SortStableFunc(inOrder, func(a, b *zipMember) int { return cmp.Compare(a.offset, b.offset) })
	for _, m := range slices.Backward(inOrder) {
		if m.offset+zipLocalSize+m.packedSize > end {
			return nil, inMember(m.name, overlapsNext())
		}
		m.end = min(end, m.offset+maxZipLocalHeader+m.packedSize)
		end = m.offset
	}
	return inOrder, nil
}

func (m *zipMember) isSplit() bool {
	return m.kind == filetree.Regular && m.method == zipStore && m.size > maxWholeStored
}

func (m *zipMember) probeEnd() int64 {
	if m.kind == filetree.Symlink {
		return m.end
	}
	return m.offset + zipLocalSize
}

// probeZipMembers fetches what the index needs and the central directory lacks.
func probeZipMembers(ctx context.Context, in Input, inOrder []*zipMember) error {
	var pending []*zipMember
	for _, m := range inOrder {
		if m.kind == filetree.Symlink || m.isSplit() {
			pending = append(pending, m)
		}
	}
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(zipProbes)
	for len(pending) > 0 {
		n := 1
		for n < len(pending) && pending[n].offset-pending[n-1].probeEnd() <= probeGap {
			n++
		}
		run := pending[:n]
		pending = pending[n:]
		group.Go(func() error { return probeRun(ctx, in, run) })
	}
	return group.Wait()
}

func probeRun(ctx context.Context, in Input, run []*zipMember) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	c, err := openCursor(ctx, in, 0, run[0].offset, run[len(run)-1].probeEnd())
	if err != nil {
		return err
	}
	defer c.close()
	for _, m := range run {
		probe := m.findData
		if m.kind == filetree.Symlink {
			probe = m.readTarget
		}
		if err := probe(c); err != nil {
			return inMember(m.name, c.classify(err))
		}
	}
	return nil
}

// findData moves the offset of a split member from its local header to its data.
func (m *zipMember) findData(c *cursor) (err error) {
	m.offset, _, err = c.readLocalHeader(m.offset)
	if err == nil && m.offset+m.size > m.end {
		return overlapsNext()
	}
	return err
}

func (m *zipMember) readTarget(c *cursor) error {
	content, err := c.openZipMember(m.framing(), m.offset, m.size)
	if err != nil {
		return err
	}
	target := c.scratch[:m.size]
	if _, err := io.ReadFull(content, target); err != nil {
		return err
	}
	if crc := crc32.ChecksumIEEE(target); crc != m.crc {
		return badCRC(crc, m.crc)
	}
	m.target = string(target)
	if checkTarget(m.target) != nil {
		m.kind = filetree.Regular
	}
	return c.endZipMember(m.framing(), content, m.end)
}

// reserve makes room for a known number of members.
func (b *builder) reserve(members int) {
	b.nodes = slices.Grow(b.nodes, members)
	b.inodes = slices.Grow(b.inodes, members)
	b.children = make(map[childKey]nodeID, members)
	b.ix.extents = make([]extent, 0, members)
	b.ix.chunks = make([]chunk, 0, members)
}

func (b *builder) addZipMember(m *zipMember) error {
	if m.kind == filetree.Directory {
		return b.addZipDirectory(m)
	}
	modTime := time.Unix(m.seconds, 0)
	member := newInode(filetree.Regular, m.size, modTime)
	if m.kind == filetree.Symlink {
		member = newSymlink(m.target, modTime)
	}
	id, err := b.add(withoutDetours(m.name), member)
	m.node, m.inode = id, b.nodes[id].inode
	return err
}

// addZipDirectory leaves out a directory that is in the way of a file or has no place, since YARN ignores them all.
func (b *builder) addZipDirectory(m *zipMember) error {
	name := withoutDetours(m.name)
	key, err := b.locate(name, true)
	if errors.Is(err, ErrLimit) {
		return err
	}
	id, taken := b.children[key]
	if err != nil || taken && b.inodeOf(id).kind != filetree.Directory {
		b.warnf("skipped the directory %.300q, which has no place in the tree", m.name)
		return nil
	}
	_, err = b.add(name, newInode(filetree.Directory, 0, time.Unix(m.seconds, 0)))
	return err
}

// placeZipMember extends the stream with a member's content.
func (b *builder) placeZipMember(m *zipMember) {
	ix := b.ix
	switch {
	case m.kind != filetree.Regular || m.size == 0 || !b.isLive(m.inode):
	case m.isSplit():
		ix.splits = append(ix.splits, splitMember{file: filetree.ID(m.inode), crc: m.crc})
		b.addRawFile(m.inode, 0, m.offset)
	default:
		b.addExtent(m.inode, ix.streamSize, 0, m.size)
		ix.chunks = append(ix.chunks, chunk{
			start:        ix.streamSize,
			sourceOffset: m.offset,
			sourceLength: m.end - m.offset,
			sum:          m.crc,
			framing:      m.framing(),
		})
		ix.streamSize += m.size
	}
}
