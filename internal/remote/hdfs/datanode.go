package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// dialBudget bounds the connections made for one read of the library, which can redial without end.
const dialBudget = 16

// readBlockOp begins a request to read a block: the protocol's version, and the operation.
const readBlockOp = "\x00\x1c\x51"

// transfer is what a reading session and its DataNode connections tell each other.
// Only the goroutine that reads touches it.
type transfer struct {
	wanted         int64 // the bytes that the range still lacks
	sequential     bool  // the range follows the last one, so another may follow it
	dials          int
	dialled        string   // the newest connection's DataNode
	cut            error    // why the newest connection broke
	anyUnreachable bool     // some replica was out of reach during this read
	bounded        bool     // the newest connection ends with the range
	avoid          string   // the DataNode that a hedge is racing
	evenIfSlow     bool     // the only replica on offer is to be asked, whatever hedges have found
	passedOver     []string // the slow DataNodes that were not dialled during this read
}

// dataConn is a DataNode connection as the library sees it.
type dataConn struct {
	*dataSocket
	session *session
	written bool
	// doneAt is the value of transfer.wanted at which a request of true length is used up.
	doneAt int64
}

func (s *session) dialDataNode(address string) (net.Conn, error) {
	ctx, retries := s.current()
	backend := s.fs.backend
	var socket *dataSocket
	if !s.writing {
		// A reader needs one connection, and the library does not close those that it gives up on.
		s.closeConns()
		s.dials++
		if s.dials > dialBudget || s.dials > 1 && retries.left() < 0 {
			s.anyUnreachable = true
			return nil, errors.Join(errors.New("gave up on the DataNodes"), s.cut)
		}
		if address == s.avoid || s.avoid == "" && !s.evenIfSlow && backend.isSlow(address) {
			s.passedOver, s.anyUnreachable = append(s.passedOver, address), true
			return nil, fmt.Errorf("DataNode %s was slow", address)
		}
		s.moveTo(address)
		s.dialled, s.cut, s.bounded = address, nil, false
		socket = backend.reuseDataSocket(ctx, address)
	}
	if socket == nil {
		conn, err := (&net.Dialer{Timeout: backend.stallTimeout}).DialContext(ctx, "tcp", address)
		if err != nil {
			if !s.writing {
				s.anyUnreachable = true
			}
			return nil, fmt.Errorf("DataNode %s: %w", address, err)
		}
		socket = newDataSocket(conn, address, backend.stallTimeout)
	}
	conn := &dataConn{dataSocket: socket, session: s}
	s.mu.Lock()
	defer s.mu.Unlock()
	if ctx.Err() != nil {
		_ = socket.Close()
		return nil, context.Cause(ctx)
	}
	s.conns[conn] = struct{}{}
	return conn, nil
}

func (s *session) closeConns() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for conn := range s.conns {
		_ = conn.dataSocket.Close()
	}
	clear(s.conns)
}

func (c *dataConn) Read(b []byte) (int, error) {
	if c.session.writing {
		// No deadline here, since acknowledgements pause whenever the writer does. hdfsWriter.step has the timeout.
		return c.Conn.Read(b)
	}
	n, err := c.dataSocket.Read(b)
	return n, c.broke(err)
}

func (c *dataConn) Write(b []byte) (int, error) {
	request := b
	if !c.session.writing {
		request = c.withTrueLength(b)
		c.written = true
	}
	_ = c.SetWriteDeadline(time.Now().Add(c.stallTimeout))
	if _, err := c.Conn.Write(request); err != nil {
		return 0, c.broke(err)
	}
	return len(b), nil
}

// broke notes a failure, and keeps the library from taking it for the end of the block.
func (c *dataConn) broke(err error) error {
	if err == nil || c.session.writing {
		return err
	}
	if errors.Is(err, io.EOF) {
		err = errors.New("connection closed")
	} else if errors.Is(err, os.ErrDeadlineExceeded) {
		err = stallError(c.stallTimeout)
	}
	s := c.session
	s.cut, s.anyUnreachable = fmt.Errorf("DataNode %s: %w", c.address, err), true
	s.fs.backend.dataSockets.Drop(func(idle *dataSocket) bool { return idle.address == c.address })
	return s.cut
}

// withTrueLength shortens a read request to the range. The library asks for the rest of the block,
// which wastes megabytes in flight and costs the connection. Signed or sealed requests pass as they are.
func (c *dataConn) withTrueLength(b []byte) []byte {
	s := c.session
	// After a SASL handshake the connection cannot take a second request. So sequential reads keep the long
	// request, and go on in its stream.
	afterSASL := c.written
	if len(b) < len(readBlockOp) || string(b[:len(readBlockOp)]) != readBlockOp || afterSASL && s.sequential {
		return b
	}
	ops, err := wire.Split(b[len(readBlockOp):], 1)
	if err != nil || len(ops) == 0 {
		return b
	}
	const lengthField = 3
	length := min(ops[0].Uint(lengthField), uint64(s.wanted))
	s.bounded, c.doneAt = true, s.wanted-int64(length)
	if !afterSASL {
		c.expectBlock()
	}
	return wire.Join([]byte(readBlockOp), slices.Clone(ops[0]).WithUint(lengthField, length))
}

// Close keeps a connection for reuse if its reply has been read whole, and closes any other.
func (c *dataConn) Close() error {
	s := c.session
	s.mu.Lock()
	_, open := s.conns[c]
	delete(s.conns, c)
	s.mu.Unlock()
	if !open {
		return nil
	}
	s.moveTo("")
	if c.framed && s.cut == nil && s.wanted == c.doneAt && c.acknowledge() == nil {
		s.fs.backend.dataSockets.Put(c.dataSocket)
		return nil
	}
	_ = c.dataSocket.Close()
	return nil
}

// SetDeadline ignores the library, which would clear ours.
func (*dataConn) SetDeadline(time.Time) error { return nil }

// reuseDataSocket may hand one user's socket to another: a request carries its own block token.
func (b *Backend) reuseDataSocket(ctx context.Context, address string) *dataSocket {
	socket, ok := b.dataSockets.Take(func(idle *dataSocket) bool { return idle.address == address })
	if !ok {
		return nil
	}
	stop := context.AfterFunc(ctx, func() { _ = socket.Close() })
	if finished := socket.finishBlock(); !stop() || !finished {
		_ = socket.Close()
		return nil
	}
	return socket
}
