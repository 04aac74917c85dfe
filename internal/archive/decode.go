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
	limits = limits.withDefaults()
	memory := &meter{reserve: limits.Reserve}
	encoded, windowBytes, err := fetchTable(r, fileSize, memory)
	if err != nil {
		return nil, fmt.Errorf("index: %w", err)
	}
	if !limits.Admitted {
		memory.census = func() error {
			return withTable(encoded, limits, func(t *tableReader) error { return t.skim() })
		}
	}
	ix := &Index{sourceSize: sourceSize, windowBytes: windowBytes}
	err = withTable(encoded, limits, func(t *tableReader) error {
		t.ix, t.meter = ix, memory
		return t.readTable(version)
	})
	if err != nil {
		return nil, fmt.Errorf("index: %w", err)
	}
	ix.pack()
	ix.decodedFrom.Store(&encodedTable{version, encoded})
	return ix, nil
}

func withTable(encoded []byte, limits Limits, read func(*tableReader) error) error {
	table := encoded[:len(encoded)-footerSize]
	// Pass a bytes.Reader, which zstd streams. It would decompress a bytes.Buffer whole, in unbounded memory.
	decoder, err := zstd.NewReader(bytes.NewReader(table), zstd.WithDecoderConcurrency(1),
		zstd.WithDecoderMaxWindow(tableLookback))
	if err != nil {
		return err
	}
	defer decoder.Close()
	return read(&tableReader{
		values:  values{r: decoder, buffer: make([]byte, 0, 2*maxVersion)},
		limits:  limits,
		version: le.Uint32(encoded[len(table)+footerVersionAt:]),
	})
}

// fetchTable returns the compressed table and the footer, once they have matched their checksum.
func fetchTable(r io.ReaderAt, fileSize int64, memory *meter) (encoded []byte, windowBytes int64, err error) {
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
	if err := memory.take(int64(length)); err != nil {
		return nil, 0, err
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
	limits  Limits
	meter   *meter
	version uint32 // of the format
	ix      *Index
}

// count reads the length of a list.
func (t *tableReader) count(most int, refusal error) int {
	n := t.number(maxOffset)
	if n > int64(most) {
		t.fail(refusal)
		return 0
	}
	return int(n)
}

// reserve reports whether memory that the table asks for may be allocated.
func (t *tableReader) reserve(bytes int64) bool {
	if t.err == nil {
		t.stop(t.meter.take(bytes))
	}
	return t.err == nil
}

func (t *tableReader) readTable(version string) error {
	boundVersion, boundSize := string(t.take(t.number(maxVersion))), t.number(maxOffset)
	if t.err == nil && (boundVersion != version || boundSize != t.ix.sourceSize) {
		return ErrOtherVersion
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
	count := t.count(t.limits.Entries+1, t.limits.tooManyEntries())
	textSize := t.count(maxText, tooMuchText())
	if textSize > count*(maxName+maxPath) {
		t.fail(wrongTextSize())
	}
	if !t.reserve(sizeOf[record](count) + sizeOf[uint32](count) + int64(textSize)) {
		return
	}
	records := make([]record, 0, count)
	var text strings.Builder
	text.Grow(textSize)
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
		t.fail(wrongTextSize())
	}
	t.ix.records.plain, t.ix.text = records, text.String()
}

func wrongTextSize() error { return corruptf("the names do not have their stated length") }

func (t *tableReader) readExtents() {
	ix := t.ix
	count := t.count(t.limits.fragments(), tooManyFragments(t.limits))
	if !t.reserve(sizeOf[extent](count)) {
		return
	}
	ix.extents.plain = make([]extent, 0, count)
	var file, end int64
	for len(ix.extents.plain) < count && t.err == nil {
		file += t.signed()
		if file < 0 || file >= int64(len(ix.records.plain)) {
			t.fail(corruptf("extent %d belongs to no entry", len(ix.extents.plain)))
			return
		}
		e := extent{file: filetree.ID(file), start: end + t.number(maxOffset-end), length: ix.records.plain[file].size}
		if ix.records.plain[file].sparse {
			e.offset, e.length = t.number(maxOffset), t.number(maxOffset)
		}
		ix.extents.plain = append(ix.extents.plain, e)
		end = e.start + e.length
	}
}

func (t *tableReader) readChunks() {
	ix := t.ix
	count := t.count(t.limits.fragments(), tooManyFragments(t.limits))
	if !t.reserve(sizeOf[chunk](count) + sizeOf[window](count)) {
		return
	}
	ix.chunks.plain = make([]chunk, 0, count)
	if ix.format.HasWindows() {
		ix.windows = make([]window, 0, count)
	}
	var sourceEnd, windowEnd int64
	for len(ix.chunks.plain) < count && t.err == nil {
		c := chunk{start: ix.streamSize, framing: framing(t.number(int64(lastFraming)))}
		ix.streamSize += t.number(maxOffset - ix.streamSize)
		c.sourceOffset = sourceEnd + t.signed()
		c.sourceLength = t.number(ix.sourceSize)
		if c.sourceOffset < 0 || c.sourceOffset > ix.sourceSize {
			t.fail(corruptf("chunk %d lies outside the archive", len(ix.chunks.plain)))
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
		ix.chunks.plain = append(ix.chunks.plain, c)
		sourceEnd, windowEnd = c.sourceEnd(), windowEnd+int64(w.length)
	}
}

func (t *tableReader) readSplits() {
	ix := t.ix
	for count := t.number(int64(len(ix.extents.plain))); count > 0 && t.err == nil; count-- {
		ix.splits = append(ix.splits, splitMember{file: filetree.ID(t.number(int64(len(ix.records.plain)) - 1)), crc: t.checksum()})
	}
}
