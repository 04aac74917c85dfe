package archive

import "math"

// skim is the census of a table. It finds one that is past the limits, or that has less than it claims, and
// keeps only a bit for each entry.
func (t *tableReader) skim() error {
	t.take(t.number(maxVersion))
	t.number(maxOffset) // the source's size
	t.number(maxOffset) // its format
	sparse := t.skimEntries()
	t.skimExtents(sparse)
	t.skimChunks()
	return t.err
}

// skimEntries returns a bitmap of the sparse files.
func (t *tableReader) skimEntries() (sparse []byte) {
	count := t.count(t.limits.Entries+1, t.limits.tooManyEntries())
	text := int64(t.count(maxText, tooMuchText()))
	sparse = make([]byte, count/8+1)
	counts := tally{limits: t.limits}
	for id := 0; id < count && text >= 0 && t.err == nil; id++ {
		text -= int64(len(t.take(t.number(maxName))))
		tag := t.number(tagHardLink)
		value := t.number(maxOffset)
		switch tag {
		case tagHardLink:
			continue
		case tagSymlink:
			text -= int64(len(t.take(min(value, maxPath))))
		case tagSparseFile:
			sparse[id/8] |= 1 << (id % 8)
			t.stop(counts.addBytes(value))
		case tagFile:
			t.stop(counts.addBytes(value))
		}
		t.signed()          // seconds
		t.number(maxOffset) // nanoseconds
	}
	if text != 0 {
		t.fail(wrongTextSize())
	}
	return sparse
}

func (t *tableReader) skimExtents(sparse []byte) {
	var file int64
	for count := t.count(t.limits.fragments(), tooManyFragments(t.limits)); count > 0 && t.err == nil; count-- {
		file += t.signed()
		t.number(maxOffset) // the gap
		if file < 0 || file/8 >= int64(len(sparse)) {
			t.fail(corruptf("an extent belongs to no entry"))
		} else if sparse[file/8]&(1<<(file%8)) != 0 {
			t.number(maxOffset) // its offset
			t.number(maxOffset) // its length
		}
	}
}

func (t *tableReader) skimChunks() {
	for count := t.count(t.limits.fragments(), tooManyFragments(t.limits)); count > 0 && t.err == nil; count-- {
		c := chunk{framing: framing(t.number(int64(lastFraming)))}
		t.number(maxOffset) // its length in the stream
		t.signed()          // its offset in the source
		t.number(maxOffset) // its length there
		if c.hasSum() {
			t.checksum()
		}
		if c.framing == framedGzipBlock {
			t.number(math.MaxUint8)
			t.number(maxPackedWindow)
			t.checksum()
		}
	}
}
