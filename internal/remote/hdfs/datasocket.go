package hdfs

import (
	"bufio"
	"encoding/binary"
	"errors"
	"io"
	"net"
	"time"
)

// dataSocket is a TCP connection to a DataNode. It follows the outline of an unencrypted block
// transfer, so that it knows where one ends and the next can begin.
type dataSocket struct {
	net.Conn
	address      string
	stallTimeout time.Duration
	in           *bufio.Reader

	framed    bool // a block's transfer is being followed
	responded bool // the response that comes before the packets has begun
	last      bool // the empty packet that ends the transfer has begun
	left      int  // of the response or packet that has begun
}

const (
	// maxFrame is Hadoop's own limit on a packet.
	maxFrame = 16 << 20
	// dataBufferSize gathers the small reads of headers and checksums. Most data goes past it.
	dataBufferSize = 16 << 10
)

var errBadFrame = errors.New("malformed block transfer")

func newDataSocket(conn net.Conn, address string, stallTimeout time.Duration) *dataSocket {
	return &dataSocket{
		Conn: conn, address: address, stallTimeout: stallTimeout,
		in: bufio.NewReaderSize(deadlineReader{conn, stallTimeout}, dataBufferSize),
	}
}

func (d *dataSocket) expectBlock() { d.framed, d.responded, d.last, d.left = true, false, false, 0 }

func (d *dataSocket) Read(b []byte) (int, error) {
	if !d.framed {
		return d.in.Read(b)
	}
	if d.left == 0 {
		if err := d.beginFrame(); err != nil {
			return 0, err
		}
	}
	n, err := d.in.Read(b[:min(len(b), d.left)])
	d.left -= n
	return n, err
}

func (d *dataSocket) beginFrame() error {
	if d.last {
		return io.EOF
	}
	// A packet starts with two lengths, in six bytes. A response to a read is never shorter.
	head, err := d.in.Peek(6)
	if err != nil {
		return err
	}
	var size uint64
	if d.responded {
		payload := uint64(binary.BigEndian.Uint32(head)) // counts its own four bytes
		size, d.last = payload+2+uint64(binary.BigEndian.Uint16(head[4:])), payload == 4
	} else if length, width := binary.Uvarint(head); width > 0 {
		size, d.responded = uint64(width)+length, true
	}
	if size == 0 || size > maxFrame {
		return errBadFrame
	}
	d.left = int(size)
	return nil
}

// acknowledge tells the DataNode that the transfer is over, after which it awaits another request.
func (d *dataSocket) acknowledge() error {
	const readStatusSuccess = "\x02\x08\x00"
	_ = d.SetWriteDeadline(time.Now().Add(d.stallTimeout))
	_, err := io.WriteString(d.Conn, readStatusSuccess)
	return err
}

// finishBlock reads the packet that ends a transfer, which no range has to wait for, and reports
// whether the connection is ready for another.
func (d *dataSocket) finishBlock() bool {
	const closingPacketLimit = 1024
	_, _ = io.CopyN(io.Discard, d, closingPacketLimit)
	d.framed = false
	return d.last && d.left == 0 && d.in.Buffered() == 0
}

// deadlineReader fails when the peer is silent for too long.
type deadlineReader struct {
	conn  net.Conn
	limit time.Duration
}

func (r deadlineReader) Read(b []byte) (int, error) {
	_ = r.conn.SetReadDeadline(time.Now().Add(r.limit))
	return r.conn.Read(b)
}
