package datanode

import (
	"context"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"io"
	"slices"

	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

const (
	clientName = "yarnfs"
	crcSize    = 4
	// readDone is the ClientReadStatusProto after which a DataNode awaits another request.
	readDone = "\x02\x08\x00"
)

// crcTables has the types of ChecksumTypeProto. A file that was written without CRCs has no table.
var crcTables = map[uint64]*crc32.Table{0: nil, 1: crc32.IEEETable, 2: crc32.MakeTable(crc32.Castagnoli)}

// Stream is one range of a replica. It hands out no byte before its checksum has matched.
type Stream struct {
	client  *Client
	ctx     context.Context
	conn    *conn // nil once the range has ended, or failed
	unwatch func() bool

	crcs      *crc32.Table
	chunkSize int   // of the bytes that one CRC covers
	arrived   int64 // the offset in the block at which the next packet starts
	next, end int64 // the part of the range that has not been handed out
	checked   []byte
}

// Read asks for length bytes, which must be more than none, from offset. The stream ends when ctx does.
func (c *Client) Read(ctx context.Context, login Login, from Replica, offset, length int64) (*Stream, error) {
	header := wire.Message{}.WithBytes(1, from.header()).WithText(2, clientName)
	request := wire.Message{}.WithBytes(1, header).WithUint(2, uint64(offset)).WithUint(3, uint64(length))
	used, response, err := c.request(ctx, login, from, opReadBlock, request)
	if err != nil {
		return nil, err
	}
	s := &Stream{client: c, ctx: ctx, conn: used, next: offset, end: offset + length}
	s.unwatch = context.AfterFunc(ctx, used.close)
	if err := s.begin(response); err != nil {
		return nil, s.fail(err)
	}
	return s, nil
}

func (s *Stream) begin(response wire.Message) error {
	const infoField, checksumField, firstChunkField, typeField, chunkSizeField = 4, 1, 2, 1, 2
	info := response.Bytes(infoField)
	kind, chunkSize := info.Bytes(checksumField).Uint(typeField), info.Bytes(checksumField).Uint(chunkSizeField)
	crcs, known := crcTables[kind]
	if !known {
		return fmt.Errorf("checksums of type %d are not supported", kind)
	}
	// The transfer starts at the chunk that the range starts in.
	first := info.Uint(firstChunkField)
	if chunkSize == 0 || chunkSize > maxFrame || first > uint64(s.next) || uint64(s.next)-first >= chunkSize {
		return errMalformed
	}
	s.crcs, s.chunkSize, s.arrived = crcs, int(chunkSize), int64(first)
	return nil
}

// Read gives io.EOF only after the whole range. After any other error, the stream is closed.
func (s *Stream) Read(b []byte) (int, error) {
	if s.next == s.end {
		return 0, io.EOF
	}
	if s.conn == nil {
		return 0, io.ErrClosedPipe
	}
	n, err := s.read(b[:min(int64(len(b)), s.end-s.next)])
	if err != nil {
		return 0, s.fail(err)
	}
	s.next += int64(n)
	if s.next == s.end {
		s.release()
	}
	return n, nil
}

func (s *Stream) read(b []byte) (int, error) {
	for len(s.checked) == 0 {
		header, err := s.conn.readPacketHeader()
		if err != nil {
			return 0, err
		}
		if header.offset != s.arrived || header.dataSize == 0 || header.sumsSize != s.sumsSize(header.dataSize) {
			return 0, errMalformed
		}
		s.arrived += int64(header.dataSize)
		if header.offset == s.next && header.dataSize <= len(b) {
			return header.dataSize, s.readPacket(header, b[:header.dataSize])
		}
		s.conn.packet = resize(s.conn.packet, header.dataSize)
		if err := s.readPacket(header, s.conn.packet); err != nil {
			return 0, err
		}
		s.checked = s.conn.packet[min(s.next-header.offset, int64(header.dataSize)):]
	}
	n := copy(b, s.checked)
	s.checked = s.checked[n:]
	return n, nil
}

func (s *Stream) sumsSize(dataSize int) int {
	if s.crcs == nil {
		return 0
	}
	return (dataSize + s.chunkSize - 1) / s.chunkSize * crcSize
}

func (s *Stream) readPacket(header packetHeader, data []byte) error {
	sums, err := s.conn.readHead(header.sumsSize)
	if err != nil {
		return err
	}
	if _, err := io.ReadFull(s.conn.in, data); err != nil || s.crcs == nil {
		return err
	}
	for chunk := range slices.Chunk(data, s.chunkSize) {
		if crc32.Checksum(chunk, s.crcs) != binary.BigEndian.Uint32(sums) {
			return ErrChecksum
		}
		sums = sums[crcSize:]
	}
	return nil
}

// release keeps the connection of a range that is complete.
func (s *Stream) release() {
	used := s.conn
	s.conn = nil
	_, err := io.WriteString(used.out, readDone)
	if !s.unwatch() || err != nil {
		used.close()
		return
	}
	used.trailerDue = true
	s.client.idle.Put(used)
}

func (s *Stream) fail(err error) error {
	address := s.conn.address
	s.Close()
	return s.client.explain(s.ctx, address, err)
}

// Close abandons what is left of the range. It must not run beside a Read: end the context for that.
func (s *Stream) Close() {
	if s.conn != nil {
		s.unwatch()
		s.conn.close()
		s.conn = nil
	}
}

// packetHeader comes before a packet's checksums, and those before its data.
type packetHeader struct {
	offset             int64
	sumsSize, dataSize int
}

func (c *conn) readPacketHeader() (packetHeader, error) {
	const lengthsSize, offsetField, dataSizeField = 6, 1, 4
	lengths, err := c.readHead(lengthsSize)
	if err != nil {
		return packetHeader{}, err
	}
	payloadSize := int64(binary.BigEndian.Uint32(lengths)) - 4 // the number counts its own four bytes
	header, err := c.readHead(int(binary.BigEndian.Uint16(lengths[4:])))
	if err != nil {
		return packetHeader{}, err
	}
	dataSize := int64(wire.Message(header).Uint(dataSizeField))
	if payloadSize > maxFrame || dataSize < 0 || dataSize > payloadSize {
		return packetHeader{}, errMalformed
	}
	return packetHeader{int64(wire.Message(header).Uint(offsetField)), int(payloadSize - dataSize), int(dataSize)}, nil
}

// readHead reads some of what comes before a packet's data. The next call overwrites it.
func (c *conn) readHead(size int) ([]byte, error) {
	c.head = resize(c.head, size)
	_, err := io.ReadFull(c.in, c.head)
	return c.head, err
}

func resize(b []byte, size int) []byte { return slices.Grow(b[:0], size)[:size] }
