package startpack

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"math"
	"sync"

	"github.com/klauspost/compress/zstd"
)

const (
	// FrameSize is the content of every frame but the last.
	FrameSize = 1 << 20
	// MaxBytes bounds the content of any pack.
	MaxBytes = 4 << 30

	magic          = "yarnfspk"
	formatVersion  = 1
	prefixSize     = len(magic) + 12
	maxRanges      = 1 << 16
	maxTableBytes  = 8 << 20
	maxPackedFrame = FrameSize + 4096 // room for zstd's framing of what does not compress
)

// The ways in which a file is no pack that can be used.
var (
	ErrCorrupt = errors.New("the start pack is damaged")
	ErrStale   = errors.New("the start pack is stale: it is for another version of the archive")
	ErrNewer   = errors.New("the start pack is of a newer format")
)

// File is a regular file of the archive. A pack names it by path, so it stays valid when the archive is indexed again.
type File struct {
	Path string
	Size int64
}

// Range is a run of bytes in a file.
type Range struct {
	File           uint32
	Offset, Length int64
}

// Header says what a pack holds.
type Header struct {
	// Version is the archive's, as remote.Info.Version gives it.
	Version string
	// Automatic is false for a pack that a person recorded.
	Automatic bool
	// Ranges are in the order of the content, and name their files by their place in Files.
	Files  []File
	Ranges []Range

	frames  []frame
	encoded []byte
}

type frame struct {
	packed int
	sum    uint32 // of its content
}

// Size returns the length of the content.
func (h *Header) Size() (bytes int64) {
	for _, r := range h.Ranges {
		bytes += r.Length
	}
	return bytes
}

// Frames returns the number of frames.
func (h *Header) Frames() int { return len(h.frames) }

// Encoded returns the bytes that come before the frames.
func (h *Header) Encoded() []byte { return h.encoded }

// PackedSize returns the length of the whole pack.
func (h *Header) PackedSize() int64 {
	bytes := int64(len(h.encoded))
	for _, f := range h.frames {
		bytes += int64(f.packed)
	}
	return bytes
}

func (h *Header) table() []byte {
	var b []byte
	number := func(n int64) { b = binary.AppendUvarint(b, uint64(n)) }
	text := func(s string) {
		number(int64(len(s)))
		b = append(b, s...)
	}
	text(h.Version)
	if h.Automatic {
		number(1)
	} else {
		number(0)
	}
	number(int64(len(h.Files)))
	for _, f := range h.Files {
		text(f.Path)
		number(f.Size)
	}
	number(int64(len(h.Ranges)))
	for _, r := range h.Ranges {
		number(int64(r.File))
		number(r.Offset)
		number(r.Length)
	}
	for _, f := range h.frames {
		number(int64(f.packed))
		b = binary.LittleEndian.AppendUint32(b, f.sum)
	}
	return b
}

func withPrefix(packedTable []byte) []byte {
	b := binary.LittleEndian.AppendUint32([]byte(magic), formatVersion)
	b = binary.LittleEndian.AppendUint32(b, uint32(len(packedTable)))
	b = binary.LittleEndian.AppendUint32(b, crc32.ChecksumIEEE(packedTable))
	return append(b, packedTable...)
}

var tableDecoder = sync.OnceValues(func() (*zstd.Decoder, error) {
	return zstd.NewReader(nil, zstd.WithDecoderConcurrency(1), zstd.WithDecoderMaxMemory(maxTableBytes))
})

// ReadHeader reads up to the first frame of a pack for this version of an archive.
func ReadHeader(r io.Reader, version string) (*Header, error) {
	encoded := make([]byte, prefixSize)
	if err := readFull(r, encoded); err != nil {
		return nil, err
	}
	field := func(n int) uint32 { return binary.LittleEndian.Uint32(encoded[len(magic)+4*n:]) }
	switch {
	case string(encoded[:len(magic)]) != magic || field(0) == 0:
		return nil, fmt.Errorf("%w: it does not start as one", ErrCorrupt)
	case field(0) > formatVersion:
		return nil, fmt.Errorf("%w: version %d, and this release knows %d", ErrNewer, field(0), formatVersion)
	case field(1) > maxTableBytes:
		return nil, fmt.Errorf("%w: its table is too large", ErrCorrupt)
	}
	encoded = append(encoded, make([]byte, field(1))...)
	if err := readFull(r, encoded[prefixSize:]); err != nil {
		return nil, err
	}
	if crc32.ChecksumIEEE(encoded[prefixSize:]) != field(2) {
		return nil, fmt.Errorf("%w: its table fails its checksum", ErrCorrupt)
	}
	decoder, err := tableDecoder()
	if err != nil {
		return nil, err
	}
	table, err := decoder.DecodeAll(encoded[prefixSize:], nil)
	if err != nil {
		return nil, fmt.Errorf("%w: its table: %w", ErrCorrupt, err)
	}
	h, ok := parseTable(table)
	switch {
	case !ok:
		return nil, fmt.Errorf("%w: its table is malformed", ErrCorrupt)
	case h.Version != version:
		return nil, ErrStale
	}
	h.encoded = encoded
	return h, nil
}

func readFull(r io.Reader, p []byte) error {
	_, err := io.ReadFull(r, p)
	if err == io.EOF || err == io.ErrUnexpectedEOF { // a wrapped one is a broken connection
		return fmt.Errorf("%w: it is truncated", ErrCorrupt)
	}
	return err
}

func parseTable(table []byte) (*Header, bool) {
	c := &cursor{rest: table}
	h := &Header{Version: c.text(), Automatic: c.number(0, 1) == 1}
	h.Files = make([]File, c.number(1, maxRanges))
	for i := range h.Files {
		h.Files[i] = File{c.text(), c.number(1, math.MaxInt64)}
	}
	h.Ranges = make([]Range, c.number(1, maxRanges))
	var size int64
	for i := range h.Ranges {
		file := c.number(0, int64(len(h.Files)-1))
		offset := c.number(0, h.Files[file].Size-1)
		h.Ranges[i] = Range{uint32(file), offset, c.number(1, min(h.Files[file].Size-offset, MaxBytes-size))}
		size += h.Ranges[i].Length
	}
	h.frames = make([]frame, (size+FrameSize-1)/FrameSize)
	for i := range h.frames {
		h.frames[i] = frame{int(c.number(1, maxPackedFrame)), binary.LittleEndian.Uint32(c.bytes(4))}
	}
	return h, !c.bad && len(c.rest) == 0
}

// cursor reads a table. After a fault it gives the least values that were asked for.
type cursor struct {
	rest []byte
	bad  bool
}

func (c *cursor) number(least, most int64) int64 {
	value, n := binary.Uvarint(c.rest)
	c.bad = c.bad || n <= 0 || int64(value) < least || int64(value) > most
	if c.bad {
		return least
	}
	c.rest = c.rest[n:]
	return int64(value)
}

func (c *cursor) bytes(n int64) (p []byte) {
	c.bad = c.bad || n > int64(len(c.rest))
	if c.bad {
		return make([]byte, n)
	}
	p, c.rest = c.rest[:n], c.rest[n:]
	return p
}

func (c *cursor) text() string { return string(c.bytes(c.number(0, int64(len(c.rest))))) }
