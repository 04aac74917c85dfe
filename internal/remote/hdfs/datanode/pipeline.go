package datanode

import (
	"bytes"
	"context"
	"errors"
	"io"
	"net"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// The library computes its checksums in this way.
const writeChecksumType, writeChunkSize = 2, 512

// Hadoop's own limits on the setting up of a pipeline. Each DataNode waits a little longer than the next,
// so that the one nearest to a fault reports it.
const setupLimit, setupLimitPerNode = time.Minute, 5 * time.Second

// Pipeline is the DataNodes that a new block is to pass through.
type Pipeline struct {
	First Replica
	// Nodes has the DatanodeInfoProto of each, and Storage its StorageTypeProto, which a block token must allow.
	Nodes   []wire.Message
	Storage []uint64
	// Holder is the client that has the file's lease.
	Holder string
}

func (p Pipeline) request() wire.Message {
	const (
		headerField, targetsField, stageField, sizeField, checksumField = 1, 2, 4, 5, 9
		minReceivedField, maxReceivedField, generationField             = 6, 7, 8
		storageField, targetStorageField                                = 11, 12
		stageCreate                                                     = 6
	)
	request := wire.Message{}.
		WithBytes(headerField, wire.Message{}.WithBytes(1, p.First.header()).WithText(2, p.Holder)).
		WithUint(stageField, stageCreate).WithUint(sizeField, uint64(len(p.Nodes))).
		WithUint(minReceivedField, 0).WithUint(maxReceivedField, 0).WithUint(generationField, 0).
		WithBytes(checksumField, wire.Message{}.WithUint(1, writeChecksumType).WithUint(2, writeChunkSize)).
		WithUint(storageField, p.Storage[0])
	for i := 1; i < len(p.Nodes); i++ {
		request = request.WithBytes(targetsField, p.Nodes[i]).WithUint(targetStorageField, p.Storage[i])
	}
	return request
}

// OpenPipeline returns a connection on which the library can write the block. If the first DataNode blames another,
// badLink is the address by which it knows that one.
func (c *Client) OpenPipeline(ctx context.Context, login Login, p Pipeline) (_ net.Conn, badLink string, _ error) {
	const badLinkField = 2
	opened, err := c.dial(ctx, login, p.First)
	if err != nil {
		return nil, "", c.explain(ctx, p.First.Address, err)
	}
	opened.socket.setReadLimit(setupLimit + time.Duration(len(p.Nodes))*setupLimitPerNode)
	response, err := opened.request(ctx, opWriteBlock, p.request())
	if err != nil {
		return nil, response.Text(badLinkField), c.explain(ctx, p.First.Address, err)
	}
	// Acknowledgements pause whenever the writer does.
	opened.socket.setReadLimit(0)
	in := io.MultiReader(bytes.NewReader(wire.Join(nil, response)), opened.in)
	return &pipelineConn{Conn: opened.socket.Conn, in: in, out: opened.out}, "", nil
}

// pipelineConn lets the library believe that it sets the pipeline up. It drops the library's request, which is its
// first write, and repeats the DataNode's response.
type pipelineConn struct {
	net.Conn
	in        io.Reader
	out       io.Writer
	requested bool
}

func (c *pipelineConn) Read(b []byte) (int, error) { return c.in.Read(b) }

func (c *pipelineConn) Write(b []byte) (int, error) {
	if c.requested {
		return c.out.Write(b)
	}
	c.requested = true
	if !bytes.HasPrefix(b, []byte{0, protocolVersion, opWriteBlock}) {
		return 0, errors.New("the library has not asked to write a block")
	}
	return len(b), nil
}

// SetDeadline ignores the library, which would clear the limit on a write.
func (*pipelineConn) SetDeadline(time.Time) error { return nil }
