package datanode

import (
	"bufio"
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"syscall"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

const (
	protocolVersion = 28
	// maxFrame is Hadoop's own limit on a packet.
	maxFrame = 16 << 20
	// bufferSize gathers the small reads of headers and checksums. Most data goes past it.
	bufferSize = 16 << 10
)

var errMalformed = errors.New("malformed block transfer")

var statusNames = map[uint64]string{1: "the request has failed", 3: "invalid request", 5: "the block token is refused", 7: "unsupported request"}

// conn is a connection that serves one request at a time. in and out carry plain text, whatever the login has chosen.
type conn struct {
	socket  *timedSocket
	address string
	owner   any
	in      *bufio.Reader
	out     io.Writer
	// trailerDue means that the empty packet which ends a transfer is still unread. No range has to wait for it.
	trailerDue bool
	// head and packet are kept for their room.
	head, packet []byte
}

func newConn(socket net.Conn, address string, owner any, stallTimeout time.Duration) *conn {
	timed := &timedSocket{Conn: socket, readLimit: stallTimeout, writeLimit: stallTimeout}
	return &conn{socket: timed, address: address, owner: owner, in: bufio.NewReaderSize(timed, bufferSize), out: timed}
}

func (c *conn) close() { _ = c.socket.Close() }

// request closes the connection if it fails.
func (c *conn) request(ctx context.Context, op byte, body wire.Message) (wire.Message, error) {
	defer context.AfterFunc(ctx, c.close)()
	response, err := c.exchange(op, body)
	if err != nil {
		c.close()
	}
	return response, err
}

func (c *conn) exchange(op byte, body wire.Message) (wire.Message, error) {
	const statusField, messageField = 1, 5
	if _, err := c.out.Write(wire.Join([]byte{0, protocolVersion, op}, body)); err != nil {
		return nil, err
	}
	if c.trailerDue {
		trailer, err := c.readPacketHeader()
		if err != nil {
			return nil, err
		}
		if trailer.dataSize+trailer.sumsSize != 0 {
			return nil, errMalformed
		}
		c.trailerDue = false
	}
	response, err := c.readMessage()
	if status := response.Uint(statusField); err == nil && status != 0 {
		name := cmp.Or(statusNames[status], fmt.Sprint("status ", status))
		return response, refusal(strings.TrimSuffix(fmt.Sprintf("%s: %.300q", name, response.Text(messageField)), `: ""`))
	}
	return response, err
}

// readMessage reads a protobuf message behind its length.
func (c *conn) readMessage() (wire.Message, error) {
	const maxMessage = 1 << 20
	size, err := binary.ReadUvarint(c.in)
	if err != nil {
		return nil, err
	}
	if size == 0 || size > maxMessage {
		return nil, errMalformed
	}
	message := make([]byte, size)
	_, err = io.ReadFull(c.in, message)
	return message, err
}

func isHangUp(err error) bool {
	return errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

// timedSocket fails when the peer is silent for too long.
type timedSocket struct {
	net.Conn
	readLimit, writeLimit time.Duration
}

func (s *timedSocket) Read(b []byte) (int, error) {
	if s.readLimit > 0 {
		_ = s.SetReadDeadline(time.Now().Add(s.readLimit))
	}
	return s.Conn.Read(b)
}

func (s *timedSocket) Write(b []byte) (int, error) {
	_ = s.SetWriteDeadline(time.Now().Add(s.writeLimit))
	return s.Conn.Write(b)
}

// setReadLimit takes 0 for none.
func (s *timedSocket) setReadLimit(limit time.Duration) {
	s.readLimit = limit
	_ = s.SetReadDeadline(time.Time{})
}
