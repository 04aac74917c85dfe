package archive

import (
	"context"
	"fmt"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

// maxUncountedDirectory is the largest central directory whose members are kept while they are counted.
// It has room for 700,000. A larger one is read twice.
const maxUncountedDirectory = 32 << 20

// readZipMembers returns the records of the central directory, once they are known to be within the limits.
func readZipMembers(ctx context.Context, in Input, dir zipDirectory, opt Options, memory *meter) ([]zipMember, error) {
	limits := opt.Limits.withDefaults()
	if dir.count > uint64(limits.Entries+1) {
		return nil, limits.tooManyEntries()
	}
	size := dir.end - dir.start
	count := int(min(int64(dir.count), size/zipCentralSize))
	counts := newCensus(limits, memory)
	check := func(m *zipMember) error { return m.count(counts) }
	if size > maxUncountedDirectory && !limits.Admitted {
		if err := dir.walk(ctx, in, opt, check); err != nil {
			return nil, err
		}
		count = counts.members
		counts = newCensus(limits, memory)
		check = func(m *zipMember) error { return m.check(&counts.tally) }
	}
	const perMember = 8 // its place in source order
	if err := memory.take(sizeOf[zipMember](count) + int64(count)*perMember); err != nil {
		return nil, err
	}
	members := make([]zipMember, 0, count)
	err := dir.walk(ctx, in, opt, func(m *zipMember) error {
		if err := check(m); err != nil {
			return err
		}
		bytes := int64(len(m.name))
		if m.kind == filetree.Symlink {
			bytes += m.size
		}
		if len(members) >= count {
			bytes += sizeOf[zipMember](1) + perMember
		}
		members = append(members, *m)
		return memory.take(bytes)
	})
	if err == nil && uint16(len(members)) != uint16(dir.count) {
		err = corruptf("the central directory has %d members, expected %d", len(members), dir.count)
	}
	return members, err
}

// walk reads the records. visit must not keep the pointer.
func (dir zipDirectory) walk(ctx context.Context, in Input, opt Options, visit func(*zipMember) error) error {
	c, err := openCursor(ctx, in, 0, dir.start, dir.end)
	if err != nil {
		return err
	}
	defer c.close()
	naming := opt.zipNaming()
	var m zipMember
	for n := 1; c.position() < dir.end; n++ {
		m, err = c.readCentralHeader(naming)
		if err != nil {
			return fmt.Errorf("record %d of the central directory: %w", n, c.classify(err))
		}
		m.offset += dir.prefix
		m.wanted = opt.Pattern == nil || opt.Pattern.MatchString(m.name)
		if err := visit(&m); err != nil {
			return inMember(m.name, err)
		}
	}
	return nil
}

// count is check, with the entries that the member makes.
func (m *zipMember) count(c *census) error {
	if err := m.check(&c.tally); err != nil || !m.wanted {
		return err
	}
	text := c.text // check has counted the whole path
	err := c.addPath(withoutDetours(m.name), m.kind)
	c.text = text
	return err
}

func (m *zipMember) check(counts *tally) error {
	if err := counts.addMember(); err != nil {
		return err
	}
	if err := counts.addText(len(m.name)); err != nil {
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
		return counts.addText(int(m.size))
	}
	return counts.addBytes(m.size)
}
