package archive

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"sync"

	"github.com/klauspost/compress/zstd"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	indexMagic = "yarnfsix"

	firstVersion = 1
	// secondVersion adds the framings from framedZipBzip2 on, and the count of specials. Only an index that has
	// either is given it, so older releases read the others.
	secondVersion = 2

	// Places within the footer. The version and magic come last, where a
	// reader finds them whatever size a later footer has.
	footerWindowsAt  = 0
	footerTableAt    = 8
	footerChecksumAt = 16
	footerVersionAt  = 20
	footerMagicAt    = 24
	footerSize       = 32

	maxTable      = 256 << 20 // compressed
	maxVersion    = 64 << 10
	tableLookback = 1 << 20 // zstd's window
)

// The tags of encoded entries.
const (
	tagFile = iota
	tagDirectory
	tagSymlink
	tagSparseFile
	tagHardLink
)

// encodedTable is a compressed table with its footer.
type encodedTable struct {
	version string
	data    []byte
}

// EncodeTable writes the index of an archive without its windows, bound to
// version. Its window offsets still refer to the file that Scan wrote.
func (ix *Index) EncodeTable(w io.Writer, version string) (err error) {
	table := ix.decodedFrom.Swap(nil)
	if table == nil || table.version != version {
		if table, err = ix.encode(version); err != nil {
			return err
		}
	}
	if _, err := w.Write(table.data); err != nil {
		return fmt.Errorf("write the index: %w", err)
	}
	return nil
}

// ForgetTable frees the bytes that Decode has kept for EncodeTable.
func (ix *Index) ForgetTable() { ix.decodedFrom.Store(nil) }

func (ix *Index) encode(version string) (*encodedTable, error) {
	if ix.format == Plain {
		return nil, errors.New("only the index of an archive can be encoded")
	}
	if len(version) > maxVersion {
		return nil, failf(ErrLimit, "the source's version is longer than %d bytes", maxVersion)
	}
	level := zstd.SpeedDefault
	if !ix.format.NeedsPass() {
		level = zstd.SpeedFastest // a lease waits for this index, and it is never published
	}
	var table bytes.Buffer
	encoder, err := tableEncoder(level)
	if err != nil {
		return nil, err
	}
	defer tableEncoders[level].Put(encoder)
	encoder.Reset(&table)
	defer encoder.Reset(nil) // so that the pool does not keep the table
	t := tableWriter{bufio.NewWriter(encoder)}
	t.writeTable(ix, version)
	if err := errors.Join(t.w.Flush(), encoder.Close()); err != nil {
		return nil, fmt.Errorf("compress the index: %w", err)
	}
	if table.Len() > maxTable {
		return nil, tableTooLarge()
	}
	return &encodedTable{version, appendFooter(table.Bytes(), ix.windowBytes, ix.formatVersion())}, nil
}

// formatVersion is the oldest that can hold this index.
func (ix *Index) formatVersion() uint32 {
	if ix.specials > 0 {
		return secondVersion
	}
	for _, c := range ix.chunks.all {
		if c.framing >= framedZipBzip2 {
			return secondVersion
		}
	}
	return firstVersion
}

// tableEncoders has a pool for each level. An encoder takes half a megabyte, however small the table.
var tableEncoders [zstd.SpeedDefault + 1]sync.Pool

func tableEncoder(level zstd.EncoderLevel) (*zstd.Encoder, error) {
	if encoder, ok := tableEncoders[level].Get().(*zstd.Encoder); ok {
		return encoder, nil
	}
	return zstd.NewWriter(nil, zstd.WithEncoderConcurrency(1), zstd.WithWindowSize(tableLookback),
		zstd.WithEncoderCRC(false), zstd.WithEncoderLevel(level))
}

func tableTooLarge() error {
	return failf(ErrLimit, "the index's table is larger than %d MiB", maxTable>>20)
}

func appendFooter(table []byte, windowBytes int64, formatVersion uint32) []byte {
	out := le.AppendUint64(table, uint64(windowBytes))
	out = le.AppendUint64(out, uint64(len(table)))
	out = le.AppendUint32(out, crc32.ChecksumIEEE(out))
	out = le.AppendUint32(out, formatVersion)
	return append(out, indexMagic...)
}

// tableWriter leaves errors to Flush, for which bufio keeps the first.
type tableWriter struct{ w *bufio.Writer }

func (t tableWriter) number(n int64) {
	_, _ = t.w.Write(binary.AppendUvarint(t.w.AvailableBuffer(), uint64(n)))
}

func (t tableWriter) signed(n int64) {
	_, _ = t.w.Write(binary.AppendVarint(t.w.AvailableBuffer(), n))
}

func (t tableWriter) checksum(n uint32) {
	_, _ = t.w.Write(le.AppendUint32(t.w.AvailableBuffer(), n))
}

func (t tableWriter) text(s string) {
	t.number(int64(len(s)))
	_, _ = t.w.WriteString(s)
}

func (t tableWriter) writeTable(ix *Index, version string) {
	t.text(version)
	t.number(ix.sourceSize)
	t.number(int64(ix.format))
	t.writeEntries(ix)
	t.writeExtents(ix)
	t.writeChunks(ix)
	t.number(int64(len(ix.splits)))
	for _, member := range ix.splits {
		t.number(int64(member.file))
		t.checksum(member.crc)
	}
	if ix.specials > 0 {
		t.number(int64(ix.specials))
	}
}

func (t tableWriter) writeEntries(ix *Index) {
	t.number(int64(ix.records.len()))
	t.number(int64(len(ix.text)))
	var seconds int64
	for i, r := range ix.records.all {
		id := filetree.ID(i)
		t.text(ix.name(id))
		switch {
		case r.inode != id:
			t.number(tagHardLink)
			t.number(int64(r.inode))
			continue
		case r.kind == filetree.Directory:
			t.number(tagDirectory)
			t.number(int64(r.count))
		case r.kind == filetree.Symlink:
			t.number(tagSymlink)
			t.text(ix.target(id))
		case r.sparse:
			t.number(tagSparseFile)
			t.number(r.size)
		default:
			t.number(tagFile)
			t.number(r.size)
		}
		t.signed(r.seconds - seconds)
		t.number(int64(r.nanos))
		seconds = r.seconds
	}
}

func (t tableWriter) writeExtents(ix *Index) {
	t.number(int64(ix.extents.len()))
	var previous extent
	for _, e := range ix.extents.all {
		t.signed(int64(e.file) - int64(previous.file))
		t.number(e.start - (previous.start + previous.length))
		if ix.record(e.file).sparse {
			t.number(e.offset)
			t.number(e.length)
		}
		previous = e
	}
}

func (t tableWriter) writeChunks(ix *Index) {
	t.number(int64(ix.chunks.len()))
	var sourceEnd int64
	for n, c := range ix.chunks.all {
		t.number(int64(c.framing))
		t.number(ix.chunkEnd(n) - c.start)
		t.signed(c.sourceOffset - sourceEnd)
		t.number(c.sourceLength)
		if c.hasSum() {
			t.checksum(c.sum)
		}
		if c.framing == framedGzipBlock {
			t.number(int64(c.bit))
			t.number(int64(ix.windows[n].length))
			t.checksum(ix.windows[n].crc)
		}
		sourceEnd = c.sourceEnd()
	}
}
