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
	if errors.Is(err, errNoDirectory) {
		return nil, explainNoDirectory(ctx, tailInput{source, tail}, size)
	}
	if err != nil {
		return nil, err
	}
	in := tailInput{source, tail}
	b := newBuilder(Zip, size, opt.Limits, opt.ModTime)
	members, err := readZipMembers(ctx, in, dir, opt, b.meter)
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
	if err := b.reserve(len(inOrder)); err != nil {
		return nil, err
	}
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
		b.addRawFile(b.node(jar).inode, 0, 0)
	}
	return b, nil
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
func (b *builder) reserve(members int) error {
	if err := b.meter.take(sizeOf[chunk](members)); err != nil {
		return err
	}
	b.ix.chunks.plain = make([]chunk, 0, members)
	return b.makeSlots(members)
}

func (b *builder) addZipMember(m *zipMember) (err error) {
	if m.kind == filetree.Directory {
		return b.addZipDirectory(m)
	}
	name, modTime := withoutDetours(m.name), time.Unix(m.seconds, 0)
	if m.kind == filetree.Symlink {
		m.node, err = b.addSymlink(name, m.target, modTime)
	} else {
		m.node, err = b.add(name, newInode(filetree.Regular, m.size, modTime))
	}
	m.inode = b.node(m.node).inode
	return err
}

// addZipDirectory leaves out a directory that is in the way of a file or has no place, since YARN ignores them all.
func (b *builder) addZipDirectory(m *zipMember) error {
	name := withoutDetours(m.name)
	key, err := b.locate(name, true)
	if err != nil && !errors.Is(err, ErrCorrupt) && !errors.Is(err, ErrUnsafe) {
		return err
	}
	id, taken := b.child(key)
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
		ix.chunks.plain = append(ix.chunks.plain, chunk{
			start:        ix.streamSize,
			sourceOffset: m.offset,
			sourceLength: m.end - m.offset,
			sum:          m.crc,
			framing:      m.framing(),
		})
		ix.streamSize += m.size
	}
}
