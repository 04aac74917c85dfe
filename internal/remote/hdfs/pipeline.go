package hdfs

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/block"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/datanode"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// writeBlockOp begins a request to write a block: the protocol's version, and the operation.
const writeBlockOp = "\x00\x1c\x50"

// pipelines dials the DataNodes for the library's writes of one file. It makes the login, and adds the types of
// storage to each request: the library names none, and a block token for an SSD is then refused.
type pipelines struct {
	byName bool

	// mu guards the rest, against cancellation.
	mu      sync.Mutex
	nodes   dataNodes
	token   wire.Message      // of the block that is being written
	storage map[string]uint64 // by DataNode, for that block
	conn    net.Conn
}

// expect takes the NameNode's LocatedBlockProto for the next pipeline. That of a recovery has only a new token.
func (p *pipelines) expect(located wire.Message, nodes dataNodes) error {
	const tokenField = 5
	next, err := block.Parse(located, nil, p.byName)
	if err != nil {
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	p.nodes, p.token = nodes, located.Bytes(tokenField)
	if len(next.Replicas) > 0 {
		p.storage = map[string]uint64{}
	}
	for _, replica := range next.Replicas {
		p.storage[replica.Address] = replica.Storage
	}
	return nil
}

func (p *pipelines) dial(ctx context.Context, address string) (net.Conn, error) {
	p.mu.Lock()
	nodes, token, storage := p.nodes, p.token, p.storage
	p.mu.Unlock()
	conn, err := nodes.client.Dial(ctx, nodes.login, datanode.Replica{Address: address, Token: token})
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() != nil {
		_ = conn.Close()
		return nil, context.Cause(ctx)
	}
	p.conn = conn
	return &pipelineConn{Conn: conn, address: address, storage: storage, byName: p.byName}, nil
}

// interrupt ends whatever the library is waiting for.
func (p *pipelines) interrupt() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn != nil {
		_ = p.conn.Close()
	}
}

// pipelineConn leads to the first DataNode of a pipeline. The library's first write is its whole request.
type pipelineConn struct {
	net.Conn
	address   string
	storage   map[string]uint64
	byName    bool
	requested bool
}

func (c *pipelineConn) Write(b []byte) (int, error) {
	if c.requested {
		return c.Conn.Write(b)
	}
	c.requested = true
	body, isRequest := bytes.CutPrefix(b, []byte(writeBlockOp))
	ops, err := wire.Split(body, 1)
	if !isRequest || err != nil || len(ops) == 0 {
		return 0, fmt.Errorf("the request to write a block: %w", wire.ErrMalformed)
	}
	if _, err := c.Conn.Write(wire.Join([]byte(writeBlockOp), c.withStorage(ops[0]))); err != nil {
		return 0, err
	}
	return len(b), nil
}

func (c *pipelineConn) withStorage(op wire.Message) wire.Message {
	const targetsField, storageField, targetStorageField, disk = 2, 11, 12, 1
	request := slices.Clone(op).WithUint(storageField, cmp.Or(c.storage[c.address], disk))
	for _, target := range op.All(targetsField) {
		request = request.WithUint(targetStorageField, cmp.Or(c.storage[block.Address(target, c.byName)], disk))
	}
	return request
}
