package archive

import (
	"bytes"
	"cmp"
	"context"
	"io"

	"golang.org/x/sync/errgroup"
)

// YARN unpacks a zip by its local headers, and never reads the central directory. Where the two disagree, an
// index would show another tree than YARN's. Reading every local header would fetch the whole zip, so the
// check reads those that are at hand, and those for which the directory leaves an odd amount of room.

const (
	// maxPreamble is how far into a zip Hadoop looks for the first local header.
	maxPreamble = 4096
	// A data descriptor follows a member's data. Its signature is optional, and zip64 widens its sizes.
	shortDescriptor, usualDescriptor, longDescriptor = 12, 16, 24
)

// localCheck holds the local headers of a zip against its central directory.
type localCheck struct {
	in     tailInput
	naming zipNaming
}

// run takes all members in source order, without overlaps.
func (c localCheck) run(ctx context.Context, dir zipDirectory, members []*zipMember) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(zipProbes)
	sampled := map[int64]bool{}
	end := dir.start
	var failure error
	for i := len(members) - 1; i >= 0 && failure == nil; i-- {
		m, next := members[i], end
		end = m.offset
		switch room := m.spareRoom(next); {
		case m.offset >= c.in.tail.offset:
			failure = c.checkMember(ctx, m, next)
		case (room < shortDescriptor-usualDescriptor || room > zipLocalSize) && !sampled[room]:
			// A writer leaves the same room at most members, for its extra fields, so one stands for all.
			sampled[room] = true
			group.Go(func() error { return c.checkMember(ctx, m, next) })
		}
	}
	if failure == nil {
		group.Go(func() error { return c.checkPrefix(ctx, dir, end) })
	}
	return cmp.Or(group.Wait(), failure)
}

// spareRoom is what lies between a member and the next, besides its header, name, data and descriptor.
func (m *zipMember) spareRoom(next int64) int64 {
	room := next - m.offset - zipLocalSize - int64(m.nameLength) - m.packedSize
	if m.hasDescriptor {
		room -= usualDescriptor
	}
	return room
}

// checkPrefix looks for members before the first that the directory lists.
func (c localCheck) checkPrefix(ctx context.Context, dir zipDirectory, first int64) error {
	if first <= zipLocalSize {
		return nil
	}
	length := min(first, maxPreamble)
	if dir.prefix > 0 && dir.hasTrailer {
		// With other bytes on both sides, this may be a zip that is stored in a truncated one, behind a long script.
		length = min(first, maxZipTail)
	}
	prefix, err := readBytes(ctx, c.in, 0, length)
	if err == nil && bytes.Contains(prefix, []byte(zipLocalMagic)) {
		return corruptf("the zip is truncated, or joined from several: its central directory does not list its first member")
	}
	return err
}

func (c localCheck) checkMember(ctx context.Context, m *zipMember, next int64) error {
	header, err := readBytes(ctx, c.in, m.offset, min(next-m.offset-m.packedSize, maxZipLocalHeader))
	if err != nil {
		return err
	}
	nameLength, extraLength := int(le.Uint16(header[26:])), int(le.Uint16(header[28:]))
	headerLength := zipLocalSize + nameLength + extraLength
	if string(header[:4]) != zipLocalMagic || headerLength > len(header) {
		return nil // this is damage, which costs only this member
	}
	flags, method, size := le.Uint16(header[6:]), le.Uint16(header[8:]), le.Uint32(header[22:])
	name := c.naming(header[zipLocalSize:][:nameLength], header[zipLocalSize+nameLength:headerLength], le.Uint16(header[4:]), flags)
	if name != m.name {
		return inMember(m.name, corruptf("its local header calls it %.300q", name))
	}
	hasSize := flags&zipHasDescriptor == 0 && size != inZip64
	if m.size > 0 && method != m.method || hasSize && int64(size) != m.size {
		return inMember(m.name, corruptf("its local header gives another size or method than the central directory"))
	}
	return c.checkGap(ctx, m, m.offset+int64(headerLength)+m.packedSize, next)
}

// checkGap looks for a member right behind m's data.
func (c localCheck) checkGap(ctx context.Context, m *zipMember, start, end int64) error {
	if end-start <= zipLocalSize {
		return nil
	}
	gap, err := readBytes(ctx, c.in, start, longDescriptor+int64(len(zipLocalMagic)))
	if err == nil && bytes.Contains(gap, []byte(zipLocalMagic)) {
		return corruptf("the central directory does not list the member after %.300q", m.name)
	}
	return err
}

func readBytes(ctx context.Context, in Input, offset, length int64) ([]byte, error) {
	source, err := openRange(ctx, in, 0, offset, offset+length)
	if err != nil {
		return nil, err
	}
	defer source.close()
	data := make([]byte, length)
	_, err = io.ReadFull(source, data)
	return data, err
}
