package archive

import (
	"encoding/binary"
	"errors"
	"io"
)

// values reads the numbers and strings of a table. After the first error every value is zero. It
// has its own buffer, since a call to bufio for each byte would double the time to load an index.
type values struct {
	r      io.Reader
	buffer []byte
	next   int   // in buffer
	ended  error // what r gave after the bytes in buffer
	err    error
}

func (v *values) fail(err error) {
	if v.err == nil {
		v.stop(asCorrupt(err))
	}
}

// stop is fail for an error that is not the table's fault. It ignores nil.
func (v *values) stop(err error) {
	if err != nil {
		v.err, v.buffer, v.next = err, nil, 0
	}
}

// peek returns the buffered bytes, which are at least length unless the table ends before.
func (v *values) peek(length int) []byte {
	if len(v.buffer)-v.next < length && v.ended == nil && v.err == nil {
		kept := copy(v.buffer, v.buffer[v.next:])
		more := readSegment(v.r, v.buffer[kept:cap(v.buffer)])
		v.buffer, v.next, v.ended = v.buffer[:kept+len(more.data)], 0, more.err
	}
	return v.buffer[v.next:]
}

func (v *values) atEnd() bool { return len(v.peek(1)) == 0 && errors.Is(v.ended, io.EOF) }

func (v *values) unsigned() uint64 {
	if len(v.buffer)-v.next < binary.MaxVarintLen64 {
		v.peek(binary.MaxVarintLen64)
	}
	n, length := binary.Uvarint(v.buffer[v.next:])
	switch {
	case length > 0:
		v.next += length
	case length == 0 && v.ended != nil:
		v.fail(v.ended)
	default:
		v.fail(errors.New("a number has more than 64 bits"))
	}
	return n
}

func (v *values) number(most int64) int64 {
	if v.next < len(v.buffer) && int64(v.buffer[v.next]) <= min(most, 0x7f) {
		v.next++
		return int64(v.buffer[v.next-1])
	}
	n := v.unsigned()
	if most < 0 || n > uint64(most) {
		v.fail(corruptf("the value %d is out of range", n))
		return 0
	}
	return int64(n)
}

func (v *values) signed() int64 {
	n := v.unsigned()
	return int64(n>>1) ^ -int64(n&1)
}

// take returns bytes that are valid until the next read. They must fit the buffer.
func (v *values) take(length int64) []byte {
	data := v.buffer[v.next:]
	if len(data) < int(length) {
		if data = v.peek(int(length)); len(data) < int(length) {
			v.fail(v.ended)
			return nil
		}
	}
	v.next += int(length)
	return data[:length]
}

func (v *values) checksum() uint32 {
	if data := v.take(4); v.err == nil {
		return le.Uint32(data)
	}
	return 0
}
