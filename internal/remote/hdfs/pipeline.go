package hdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"slices"
	"sync"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/block"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/datanode"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/ipc"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// pipelineTries is how many pipelines one block may take. Each failure excludes one DataNode.
const pipelineTries = 8

// The fields of AddBlockRequestProto.
const addPath, addHolder, addExcluded, addFileID = 1, 2, 4, 5

// pipelines adds the blocks of one file. It sets each one's pipeline up before the library hears of the block, since
// the library cannot log in as a cluster asks, name a type of storage, or go round a DataNode that is down.
type pipelines struct {
	fs       *hdfsFS
	excluded []wire.Message // DatanodeInfoProtos; only add touches them

	mu   sync.Mutex // guards conn against cancellation
	conn net.Conn
}

// add answers the library's request to add a block with a LocatedBlockProto.
func (p *pipelines) add(ctx context.Context, retries *retrier, request wire.Message) (wire.Message, error) {
	nodes, err := p.fs.dataNodes(ctx, retries)
	if err != nil {
		return nil, err
	}
	var failures block.Error
	for range pipelineTries {
		located, err := p.fs.call(ctx, retries, "addBlock", p.withExcluded(request))
		if _, refused := errors.AsType[*ipc.RemoteError](err); refused && failures != nil {
			failures = append(failures, err)
			break // most likely no DataNode is left
		}
		if err != nil {
			return nil, err
		}
		err = p.open(ctx, nodes, located, request.Text(addHolder))
		if _, faulty := errors.AsType[*datanode.Error](err); !faulty {
			return located, err
		}
		failures = append(failures, err)
		if err := p.fs.abandonBlock(ctx, retries, request, located); err != nil {
			return nil, err
		}
	}
	return nil, fmt.Errorf("%w: no DataNode takes the block (%s)", remote.ErrUnavailable, failures.Error())
}

func (p *pipelines) withExcluded(request wire.Message) wire.Message {
	request = slices.Clone(request)
	for _, node := range p.excluded {
		request = request.WithBytes(addExcluded, node)
	}
	return request
}

// open excludes the DataNode that is to blame for a failure.
func (p *pipelines) open(ctx context.Context, nodes dataNodes, located wire.Message, holder string) error {
	const disk = 1
	b, err := block.Parse(located, nil, p.fs.backend.dataNodeHostnames)
	if err != nil || len(b.Replicas) == 0 {
		return cmp.Or(err, errors.New("the NameNode offers no DataNode"))
	}
	pipeline := datanode.Pipeline{First: b.Replicas[0].Replica, Holder: holder}
	for _, replica := range b.Replicas {
		pipeline.Nodes = append(pipeline.Nodes, replica.Node)
		pipeline.Storage = append(pipeline.Storage, cmp.Or(replica.Storage, disk))
	}
	conn, badLink, err := nodes.client.OpenPipeline(ctx, nodes.login, pipeline)
	if err != nil {
		blamed := slices.IndexFunc(pipeline.Nodes, func(node wire.Message) bool {
			return badLink == block.Address(node, false) || badLink == block.Address(node, true)
		})
		p.excluded = append(p.excluded, pipeline.Nodes[max(blamed, 0)])
		return err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if ctx.Err() != nil {
		_ = conn.Close()
		return context.Cause(ctx)
	}
	p.conn = conn
	return nil
}

// abandonBlock gives back the block that a request to add one has been granted.
func (h *hdfsFS) abandonBlock(ctx context.Context, retries *retrier, added, located wire.Message) error {
	const idField = 1
	request := wire.Message{}.WithBytes(1, located.Bytes(idField)).
		WithText(2, added.Text(addPath)).WithText(3, added.Text(addHolder)).WithUint(4, added.Uint(addFileID))
	_, err := h.call(ctx, retries, "abandonBlock", request)
	return err
}

// dial is the library's. It dials once after each block that it has added.
func (p *pipelines) dial(context.Context, string, string) (net.Conn, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn == nil {
		return nil, errors.New("no pipeline is open")
	}
	return p.conn, nil
}

// interrupt ends whatever the library is waiting for.
func (p *pipelines) interrupt() {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.conn != nil {
		_ = p.conn.Close()
	}
}
