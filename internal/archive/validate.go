package archive

import "github.com/yarnfs/yarnfs/internal/filetree"

// validate checks an index and derives the fields that are not encoded. Once it
// has passed, no accessor can panic or loop, whoever wrote the index.
func (ix *Index) validate(limits Limits) error {
	if len(ix.chunks.plain) > limits.fragments() || len(ix.extents.plain) > limits.fragments() {
		return tooManyFragments(limits)
	}
	if err := ix.validateTree(); err != nil {
		return err
	}
	if err := ix.validateInodes(limits); err != nil {
		return err
	}
	if err := ix.validateExtents(); err != nil {
		return err
	}
	return ix.validateChunks()
}

func tooManyFragments(limits Limits) error {
	return failf(ErrLimit, "more than %d chunks or extents", limits.fragments())
}

// validateTree hands out the entries, in order, to the directories that claim children.
func (ix *Index) validateTree() error {
	if len(ix.records.plain) == 0 || ix.name(0) != "" || (ix.format != Plain && ix.records.plain[0].kind != filetree.Directory) {
		return corruptf("the top is not a directory")
	}
	type place struct{ pathLength, depth uint16 }
	places := make([]place, len(ix.records.plain))
	next := 1
	for id := range ix.records.plain {
		dir := &ix.records.plain[id]
		if id >= next {
			return corruptf("entry %d has no parent", id)
		}
		if dir.kind != filetree.Directory {
			continue
		}
		if int(dir.count) > len(ix.records.plain)-next {
			return corruptf("entry %d has children that do not exist", id)
		}
		dir.first, dir.links = uint32(next), 1
		previous := ""
		for range dir.count {
			name := ix.name(filetree.ID(next))
			if !isEntryName(name) || name <= previous {
				return corruptf("the name %q is invalid, repeated or out of order", name)
			}
			length, depth := childPathLength(places[id].pathLength, name), places[id].depth+1
			if err := checkPlace(name, length, int(depth)); err != nil {
				return err
			}
			places[next] = place{uint16(length), depth}
			ix.records.plain[next].parent = filetree.ID(id)
			if ix.records.plain[next].kind == filetree.Directory {
				dir.links++
			}
			previous = name
			next++
		}
	}
	return nil
}

// validateInodes counts links, and gives each hard link the attributes of its inode.
func (ix *Index) validateInodes(limits Limits) error {
	var bytes int64
	for i := range ix.records.plain {
		id, r := filetree.ID(i), &ix.records.plain[i]
		if r.inode > id || ix.records.plain[r.inode].inode != r.inode {
			return corruptf("entry %d is a hard link to no earlier file", id)
		}
		in := &ix.records.plain[r.inode]
		in.links++
		switch {
		case r.inode != id && in.kind == filetree.Directory:
			return corruptf("entry %d is a hard link to a directory", id)
		case r.inode != id:
			r.kind, r.size, r.seconds, r.nanos = in.kind, in.size, in.seconds, in.nanos
		case r.kind == filetree.Symlink:
			if err := checkTarget(ix.target(id)); err != nil {
				return err
			}
		case r.kind == filetree.Regular:
			bytes += r.size
			if bytes > limits.Bytes {
				return limits.tooManyBytes()
			}
		}
	}
	return nil
}

func (ix *Index) validateExtents() error {
	var previous extent
	for i, e := range ix.extents.plain {
		r := &ix.records.plain[e.file]
		if r.kind != filetree.Regular || r.inode != e.file || e.length <= 0 || e.offset+e.length > r.size {
			return corruptf("extent %d is not within a file", i)
		}
		if e.start < previous.start+previous.length || e.start+e.length > ix.streamSize {
			return corruptf("extent %d overlaps another or is not within the archive", i)
		}
		if r.count == 0 {
			r.first = uint32(i)
		} else if previous.file != e.file || e.offset < previous.offset+previous.length {
			return corruptf("the extents of %q overlap or are out of order", ix.Path(e.file))
		}
		r.count++
		ix.size += e.length
		previous = e
	}
	for i := range ix.records.plain {
		id, r := filetree.ID(i), &ix.records.plain[i]
		if r.kind == filetree.Regular && r.inode == id && r.size > 0 && !r.sparse && r.count == 0 {
			return corruptf("%q has no content", ix.Path(id))
		}
	}
	return nil
}

func (ix *Index) validateChunks() error {
	if len(ix.chunks.plain) == 0 && ix.streamSize != 0 {
		return corruptf("no chunk holds the content")
	}
	extents := ix.extents.plain
	for n := range ix.chunks.plain {
		c, end := &ix.chunks.plain[n], ix.chunkEnd(n)
		pieces := 0
		for ; len(extents) > 0 && extents[0].start < end; extents = extents[1:] {
			e := &extents[0]
			c.size += min(e.start+e.length, end) - max(e.start, c.start)
			pieces++
			if e.start+e.length > end {
				break
			}
		}
		if !ix.isValidChunk(n, pieces) {
			return corruptf("chunk %d does not fit the archive", n)
		}
	}
	var next uint32 // of the extents
	for _, member := range ix.splits {
		r := &ix.records.plain[member.file]
		if ix.format != Zip || r.kind != filetree.Regular || r.count != 1 || r.first < next {
			return corruptf("the CRC of entry %d is misplaced", member.file)
		}
		next = r.first + 1
	}
	return nil
}

// isValidChunk reports whether Extract can rely on chunk n.
func (ix *Index) isValidChunk(n, pieces int) bool {
	c := &ix.chunks.plain[n]
	length := ix.chunkEnd(n) - c.start
	if length <= 0 || c.sourceOffset < 0 || c.sourceLength <= 0 || c.bit > 7 {
		return false
	}
	if ix.format != Plain && c.sourceEnd() > ix.sourceSize {
		return false
	}
	switch ix.format {
	case Plain:
		return c.framing == framedRaw
	case Tar:
		return c.framing == framedRaw && c.sourceOffset == c.start && c.sourceLength == length
	case Zip:
		fits := c.framing.isZipMember() || (c.framing == framedRaw && c.sourceLength == length)
		return fits && pieces == 1 && c.size == length
	case TarGzip:
		if n == 0 {
			return c.framing == framedGzipMember && c.sourceOffset == 0
		}
		before := &ix.chunks.plain[n-1]
		return (c.framing == framedGzipMember || c.framing == framedGzipBlock) &&
			before.sourceOffset <= c.sourceOffset && c.sourceOffset <= before.sourceEnd() &&
			before.sourceEnd() <= c.sourceEnd()
	}
	return false
}
