package archive

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"strings"

	"github.com/klauspost/compress/zstd"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

// Decode reads and validates an encoded index, with or without its windows, in
// two reads. It fails with ErrStale unless the index is bound to this version
// and size of the source.
func Decode(r io.ReaderAt, fileSize int64, version string, sourceSize int64, limits Limits) (*Index, error) {
	encoded, windowBytes, err := fetchTable(r, fileSize)
	if err != nil {
		return nil, fmt.Errorf("index: %w", err)
	}
	table := encoded[:len(encoded)-footerSize]
	// Pass a bytes.Reader, which zstd streams. It would decompress a bytes.Buffer whole, in unbounded memory.
	decoder, err := zstd.NewReader(bytes.NewReader(table), zstd.WithDecoderConcurrency(1),
		zstd.WithDecoderMaxWindow(tableLookback))
	if err != nil {
		return nil, err
	}
	defer decoder.Close()

	t := &tableReader{
		values:     values{r: decoder, buffer: make([]byte, 0, 2*maxVersion)},
		limits:     limits.withDefaults(),
		packedSize: len(table),
		version:    le.Uint32(encoded[len(table)+footerVersionAt:]),
		ix:         &Index{sourceSize: sourceSize, windowBytes: windowBytes},
	}
	if err := t.readTable(version); err != nil {
		return nil, fmt.Errorf("index: %w", err)
	}
	t.ix.decodedFrom.Store(&encodedTable{version, encoded})
	return t.ix, nil
}

// fetchTable returns the compressed table and the footer, once they have matched their checksum.
func fetchTable(r io.ReaderAt, fileSize int64) (encoded []byte, windowBytes int64, err error) {
	if fileSize < footerSize {
		return nil, 0, corruptf("the file is too short")
	}
	body := fileSize - footerSize
	footer := make([]byte, footerSize)
	if err := readAt(r, footer, body); err != nil {
		return nil, 0, err
	}
	if string(footer[footerMagicAt:]) != indexMagic {
		return nil, 0, corruptf("not an index, or a truncated one")
	}
	if v := le.Uint32(footer[footerVersionAt:]); v < firstVersion || v > secondVersion {
		return nil, 0, failf(ErrStale, "unknown format version %d", v)
	}
	windows, length := le.Uint64(footer[footerWindowsAt:]), le.Uint64(footer[footerTableAt:])
	if length == 0 || length > uint64(body) || windows > maxOffset ||
		(length != uint64(body) && windows+length != uint64(body)) {
		return nil, 0, corruptf("the footer does not fit the size of the file")
	}
	if length > maxTable {
		return nil, 0, tableTooLarge()
	}
	table := make([]byte, length, length+footerSize)
	if err := readAt(r, table, body-int64(length)); err != nil {
		return nil, 0, err
	}
	crc := crc32.Update(crc32.ChecksumIEEE(table), crc32.IEEETable, footer[:footerChecksumAt])
	if want := le.Uint32(footer[footerChecksumAt:]); crc != want {
		return nil, 0, badCRC(crc, want)
	}
	return append(table, footer...), int64(windows), nil
}

func readAt(r io.ReaderAt, data []byte, offset int64) error {
	if n, err := r.ReadAt(data, offset); n < len(data) {
		return fmt.Errorf("read at byte %d: %w", offset, err)
	}
	return nil
}

// tableReader parses the table as it is decompressed, so that memory is bounded
// by the limits and not by what the table claims. It checks single values and
// leaves their relations to validate.
type tableReader struct {
	values
	limits     Limits
	packedSize int
	version    uint32 // of the format
	ix         *Index
}

// count reads the length of a list. The capacity to allocate is bounded by the table's compressed size, since
// the length may be false.
func (t *tableReader) count(most int, refusal error) (length, capacity int) {
	n := t.number(maxOffset)
	if n > int64(most) {
		t.fail(refusal)
		return 0, 0
	}
	return int(n), min(int(n), 16*t.packedSize)
}

func (t *tableReader) readTable(version string) error {
	boundVersion, boundSize := string(t.take(t.number(maxVersion))), t.number(maxOffset)
	if t.err == nil && (boundVersion != version || boundSize != t.ix.sourceSize) {
		return failf(ErrStale, "it describes version %.200q of %d bytes, not %q of %d",
			boundVersion, boundSize, version, t.ix.sourceSize)
	}
	if t.ix.format = Format(t.number(int64(len(formats) - 1))); t.ix.format == Plain {
		t.fail(corruptf("it describes no archive"))
	}
	t.readEntries()
	t.readExtents()
	t.readChunks()
	t.readSplits()
	if t.version >= secondVersion && len(t.peek(1)) > 0 {
		t.ix.specials = int(t.number(filetree.MaxEntries))
	}
	if !t.atEnd() {
		t.fail(corruptf("the table does not end where it should"))
	}
	if t.err != nil {
		return t.err
	}
	return t.ix.validate(t.limits)
}

func (t *tableReader) readEntries() {
	count, capacity := t.count(t.limits.Entries+1, t.limits.tooManyEntries())
	textSize, textCapacity := t.count(maxText, tooMuchText())
	records := make([]record, 0, capacity)
	var text strings.Builder
	text.Grow(textCapacity)
	var seconds int64
	for len(records) < count && text.Len() <= textSize && t.err == nil {
		r := record{nameAt: uint32(text.Len()), nameLength: uint8(t.number(maxName)), inode: filetree.ID(len(records))}
		text.Write(t.take(int64(r.nameLength)))
		switch tag := t.number(tagHardLink); tag {
		case tagHardLink:
			r.inode = filetree.ID(t.number(int64(len(records)) - 1))
			records = append(records, r)
			continue
		case tagDirectory:
			r.kind, r.count = filetree.Directory, uint32(t.number(int64(count)))
		case tagSymlink:
			r.kind, r.size = filetree.Symlink, t.number(maxPath)
			text.Write(t.take(r.size))
		default:
			r.size, r.sparse = t.number(maxOffset), tag == tagSparseFile
		}
		seconds += t.signed()
		r.seconds, r.nanos = seconds, uint32(t.number(1e9-1))
		records = append(records, r)
	}
	if text.Len() != textSize {
		t.fail(corruptf("the names do not have their stated length"))
	}
	t.ix.records, t.ix.text = records, text.String()
}

func (t *tableReader) readExtents() {
	ix := t.ix
	count, capacity := t.count(t.limits.fragments(), tooManyFragments(t.limits))
	ix.extents = make([]extent, 0, capacity)
	var file, end int64
	for len(ix.extents) < count && t.err == nil {
		file += t.signed()
		if file < 0 || file >= int64(len(ix.records)) {
			t.fail(corruptf("extent %d belongs to no entry", len(ix.extents)))
			return
		}
		e := extent{file: filetree.ID(file), start: end + t.number(maxOffset-end), length: ix.records[file].size}
		if ix.records[file].sparse {
			e.offset, e.length = t.number(maxOffset), t.number(maxOffset)
		}
		ix.extents = append(ix.extents, e)
		end = e.start + e.length
	}
}

func (t *tableReader) readChunks() {
	ix := t.ix
	count, capacity := t.count(t.limits.fragments(), tooManyFragments(t.limits))
	ix.chunks = make([]chunk, 0, capacity)
	if ix.format.HasWindows() {
		ix.windows = make([]window, 0, capacity)
	}
	var sourceEnd, windowEnd int64
	for len(ix.chunks) < count && t.err == nil {
		c := chunk{start: ix.streamSize, framing: framing(t.number(int64(lastFraming)))}
		ix.streamSize += t.number(maxOffset - ix.streamSize)
		c.sourceOffset = sourceEnd + t.signed()
		c.sourceLength = t.number(ix.sourceSize)
		if c.sourceOffset < 0 || c.sourceOffset > ix.sourceSize {
			t.fail(corruptf("chunk %d lies outside the archive", len(ix.chunks)))
		}
		if c.hasSum() {
			c.sum = t.checksum()
		}
		w := window{offset: windowEnd}
		if c.framing == framedGzipBlock {
			c.bit = uint8(t.number(math.MaxUint8))
			w.length, w.crc = uint32(t.number(min(maxPackedWindow, ix.windowBytes-windowEnd))), t.checksum()
		}
		if ix.format.HasWindows() {
			ix.windows = append(ix.windows, w)
		}
		ix.chunks = append(ix.chunks, c)
		sourceEnd, windowEnd = c.sourceEnd(), windowEnd+int64(w.length)
	}
}

func (t *tableReader) readSplits() {
	ix := t.ix
	for count := t.number(int64(len(ix.extents))); count > 0 && t.err == nil; count-- {
		ix.splits = append(ix.splits, splitMember{file: filetree.ID(t.number(int64(len(ix.records)) - 1)), crc: t.checksum()})
	}
}
