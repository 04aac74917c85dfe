package archive

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io"
)

const (
	zipEndMagic       = "PK\x05\x06"
	zip64LocatorMagic = "PK\x06\x07"
	zip64EndMagic     = "PK\x06\x06"

	zipEndSize       = 22
	zip64LocatorSize = 20
	zip64EndSize     = 56

	// zipTailSize holds the end records behind the longest comment, and the whole directory of most jars.
	zipTailSize = 128 << 10
	// maxZipTail is searched when that is not enough, as after padding to a large block.
	maxZipTail = 4 << 20
	// inZip64 stands in for a value that is in a zip64 record.
	inZip64 = 0xffffffff
)

var errNoDirectory = corruptf("not a zip archive, or a truncated one: it has no central directory")

// zipDirectory is where the central directory lies.
type zipDirectory struct {
	start, end int64
	// prefix is the length of what was put before the zip without adjusting its offsets.
	prefix int64
	// count is modulo 65,536 when a writer without zip64 had more members.
	count uint64
	// hasTrailer says that other bytes than zeros follow the zip.
	hasTrailer bool
}

// zipTail is the last bytes of a zip.
type zipTail struct {
	data   []byte
	offset int64
}

// readZipEnd finds the central directory, and returns the tail that it has read for that.
func readZipEnd(ctx context.Context, in Input, size int64) (tail zipTail, dir zipDirectory, err error) {
	for _, length := range []int64{zipTailSize, maxZipTail} {
		tail.offset = max(size-length, 0)
		tail.data, err = readBytes(ctx, in, tail.offset, size-tail.offset)
		if err != nil {
			break
		}
		dir, err = tail.findDirectory()
		if !errors.Is(err, errNoDirectory) || tail.offset == 0 {
			break
		}
	}
	return tail, dir, err
}

// explainNoDirectory looks at the file's start, to tell an archive with the wrong suffix from a truncated zip.
func explainNoDirectory(ctx context.Context, in Input, size int64) error {
	head, err := readBytes(ctx, in, 0, min(size, tarBlockSize))
	hint := describeContent(head)
	if err != nil || hint == "" || bytes.HasPrefix(head, []byte(zipLocalMagic)) {
		return errNoDirectory
	}
	return corruptf("not a zip archive%s", hint)
}

// findDirectory tries end records from the last, since a comment may hold the same magic.
func (t zipTail) findDirectory() (zipDirectory, error) {
	var refusal error
	for at := len(t.data); ; {
		if at = bytes.LastIndex(t.data[:at], []byte(zipEndMagic)); at < 0 {
			break
		}
		if at+zipEndSize > len(t.data) {
			continue
		}
		end := at + zipEndSize + int(le.Uint16(t.data[at+20:]))
		if end > len(t.data) {
			continue
		}
		dir, err := t.parseEnd(at)
		if err != nil {
			refusal = cmp.Or(refusal, err)
			continue
		}
		dir.hasTrailer = !isZeros(t.data[end:])
		if refusal != nil && dir.prefix > 0 && dir.hasTrailer {
			break // this zip is stored within the one that was refused
		}
		return dir, nil
	}
	return zipDirectory{}, cmp.Or(refusal, errNoDirectory)
}

func isZeros(data []byte) bool { return len(bytes.TrimLeft(data, "\x00")) == 0 }

func (t zipTail) parseEnd(at int) (zipDirectory, error) {
	end := t.data[at:]
	disk, count := uint32(le.Uint16(end[4:])), uint64(le.Uint16(end[10:]))
	size, offset := uint64(le.Uint32(end[12:])), uint64(le.Uint32(end[16:]))

	if locator := at - zip64LocatorSize; locator >= zip64EndSize && bytes.HasPrefix(t.data[locator:], []byte(zip64LocatorMagic)) {
		// The locator's own offset is wrong when there is a prefix.
		at = bytes.LastIndex(t.data[:locator-zip64EndSize+len(zip64EndMagic)], []byte(zip64EndMagic))
		if at < 0 {
			return zipDirectory{}, corruptf("the zip64 end record is missing")
		}
		end = t.data[at:]
		disk, count, size, offset = le.Uint32(end[16:]), le.Uint64(end[32:]), le.Uint64(end[40:]), le.Uint64(end[48:])
	}
	if disk != 0 {
		return zipDirectory{}, corruptf("the zip is one part of a split archive")
	}
	position := uint64(t.offset) + uint64(at)
	if size > position || offset > position-size {
		return zipDirectory{}, corruptf("the central directory lies outside the file")
	}
	start := position - size
	return zipDirectory{start: int64(start), end: int64(position), prefix: int64(start - offset), count: count}, nil
}

// tailInput serves from memory the ranges that lie in a tail already fetched.
type tailInput struct {
	Input
	tail zipTail
}

func (in tailInput) ReadRange(ctx context.Context, part int, offset, length int64) (io.ReadCloser, error) {
	if offset < in.tail.offset {
		return in.Input.ReadRange(ctx, part, offset, length)
	}
	return io.NopCloser(bytes.NewReader(in.tail.data[offset-in.tail.offset:][:length])), nil
}
