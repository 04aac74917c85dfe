// Package datanode speaks to one DataNode at a time: it logs in, reads exact ranges of a replica and checks them,
// and reuses connections. The HDFS library cannot read one replica alone, nor end a request before the block does.
package datanode

import (
	"context"
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/idle"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

const (
	maxIdle = 64

	opWriteBlock    = 80
	opReadBlock     = 81
	opBlockChecksum = 85
)

// Replica is one block on one DataNode.
type Replica struct {
	Address string
	Block   wire.Message // ExtendedBlockProto
	Token   wire.Message // TokenProto
}

// header is the BaseHeaderProto that every request starts with.
func (r Replica) header() wire.Message {
	return wire.Message{}.WithBytes(1, r.Block).WithBytes(2, r.Token)
}

// Error is a failure of one DataNode.
type Error struct {
	Address string
	// Answered means that the DataNode works, and the fault lies with this replica or this request.
	Answered bool
	Cause    error
}

func (e *Error) Error() string { return fmt.Sprintf("DataNode %s: %v", e.Address, e.Cause) }

func (e *Error) Unwrap() error { return e.Cause }

// ErrChecksum means a replica whose bytes are not those that were written.
// Unlike Hadoop's client, we do not report such a replica to the NameNode.
var ErrChecksum = errors.New("a replica fails its checksum")

// refusal is an error that a DataNode has sent.
type refusal string

func (r refusal) Error() string { return string(r) }

// Client keeps the connections to all DataNodes. It is safe for concurrent use.
type Client struct {
	stallTimeout time.Duration
	idle         *idle.Pool[*conn]
}

// NewClient drops a connection that has been silent for stallTimeout, or unused for keepIdle.
func NewClient(stallTimeout, keepIdle time.Duration) *Client {
	return &Client{stallTimeout, idle.New(maxIdle, keepIdle, (*conn).close)}
}

// Close closes the idle connections, and each other one when its use ends.
func (c *Client) Close() { c.idle.Close() }

func (c *Client) dial(ctx context.Context, login Login, to Replica) (*conn, error) {
	socket, err := (&net.Dialer{Timeout: c.stallTimeout}).DialContext(ctx, "tcp", to.Address)
	if err != nil {
		return nil, err
	}
	opened := newConn(socket, to.Address, login.Owner, c.stallTimeout)
	defer context.AfterFunc(ctx, opened.close)()
	if err := opened.logIn(login, to); err != nil {
		opened.close()
		return nil, err
	}
	return opened, nil
}

// request sends an operation, and returns its BlockOpResponseProto and the connection, which is now the caller's.
func (c *Client) request(ctx context.Context, login Login, to Replica, op byte, body wire.Message) (*conn, wire.Message, error) {
	// An idle connection is closed only a moment after ctx ends, which a quick answer could beat.
	if ctx.Err() != nil {
		return nil, nil, context.Cause(ctx)
	}
	used, ok := c.idle.Take(func(other *conn) bool { return other.address == to.Address && other.owner == login.Owner })
	if ok {
		response, err := used.request(ctx, op, body)
		// A DataNode may have closed an idle connection, and be sound all the same.
		if !isHangUp(err) || ctx.Err() != nil {
			return used, response, c.explain(ctx, to.Address, err)
		}
	}
	fresh, err := c.dial(ctx, login, to)
	if err != nil {
		return nil, nil, c.explain(ctx, to.Address, err)
	}
	response, err := fresh.request(ctx, op, body)
	return fresh, response, c.explain(ctx, to.Address, err)
}

// explain makes an Error of a failure, unless ctx has ended.
func (c *Client) explain(ctx context.Context, address string, err error) error {
	if err == nil {
		return nil
	}
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	_, refused := errors.AsType[refusal](err)
	if refused || errors.Is(err, ErrChecksum) {
		return &Error{Address: address, Answered: true, Cause: err}
	}
	// What broke this connection has most likely broken the idle ones.
	c.idle.Drop(func(other *conn) bool { return other.address == address })
	if isHangUp(err) {
		err = errors.New("connection closed")
	} else if timeout, ok := errors.AsType[net.Error](err); ok && timeout.Timeout() {
		err = fmt.Errorf("no answer for %v", c.stallTimeout)
	}
	return &Error{Address: address, Cause: err}
}

// Checksum returns the MD5 of the CRCs that the DataNode keeps for a replica.
func (c *Client) Checksum(ctx context.Context, login Login, of Replica) ([]byte, error) {
	const checksumField, md5Field = 3, 3
	used, response, err := c.request(ctx, login, of, opBlockChecksum, wire.Message{}.WithBytes(1, of.header()))
	if err != nil {
		return nil, err
	}
	// A DataNode closes the connection after this operation.
	used.close()
	return response.Bytes(checksumField).Bytes(md5Field), nil
}
