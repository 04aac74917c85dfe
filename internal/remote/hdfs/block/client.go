package block

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/datanode"
)

// Stream is a range of a block or of a replica. Close must not run beside a Read: end the context for that.
type Stream interface {
	io.Reader
	Close()
}

// Nodes is the way to the DataNodes of one cluster, with one user's login.
type Nodes interface {
	Read(ctx context.Context, from datanode.Replica, offset, length int64) (Stream, error)
	Checksum(ctx context.Context, of datanode.Replica) ([]byte, error)
}

// Client keeps what all reads learn of the DataNodes. It is safe for concurrent use.
type Client struct {
	hedges  *hedges
	shunned shunned
}

// NewClient lets up to maxHedges reads, which have each waited for hedgeAfter, ask further DataNodes.
func NewClient(hedgeAfter time.Duration, maxHedges int64, log *slog.Logger) *Client {
	return &Client{newHedges(hedgeAfter, maxHedges), newShunned(log)}
}

// Open streams length bytes from an offset in the block, until ctx ends. It asks for nothing before the first Read.
func (c *Client) Open(ctx context.Context, nodes Nodes, b *Block, offset, length int64) Stream {
	if b.Policy != nil {
		return &stripedStream{client: c, ctx: ctx, nodes: nodes, block: b, next: offset, end: offset + length}
	}
	return &replicaStream{client: c, ctx: ctx, nodes: nodes, replicas: b.Replicas, next: offset, end: offset + length}
}

// fill reads len(b) bytes from the first of the replicas that gives them, and says which that was.
func (c *Client) fill(ctx context.Context, nodes Nodes, replicas []Replica, b []byte, offset int64) (Replica, error) {
	var failures Error
	for _, replica := range c.shunned.last(replicas) {
		err := readAt(ctx, nodes, replica, b, offset)
		if err == nil || ctx.Err() != nil {
			return replica, err
		}
		c.noteFailure(err)
		failures = failures.with(err)
	}
	return Replica{}, failures
}

func readAt(ctx context.Context, nodes Nodes, replica Replica, b []byte, offset int64) error {
	stream, err := nodes.Read(ctx, replica.Replica, offset, int64(len(b)))
	if err != nil {
		return err
	}
	defer stream.Close()
	_, err = io.ReadFull(stream, b)
	return err
}

func (c *Client) noteFailure(err error) {
	if failure, ok := errors.AsType[*datanode.Error](err); ok && !failure.Answered {
		c.shunned.add(failure.Address, failure.Cause.Error())
	}
}

// Checksums returns the MD5 of the CRCs of the block, or of each unit that holds its data. It asks each replica once.
func Checksums(ctx context.Context, nodes Nodes, b *Block) ([][]byte, error) {
	if err := b.Check(); err != nil {
		return nil, err
	}
	sums := make([][]byte, b.unitsNeeded())
	for unit := range sums {
		var failures Error
		found := slices.ContainsFunc(b.replicasOf(unit), func(replica Replica) bool {
			var err error
			if sums[unit], err = nodes.Checksum(ctx, replica.Replica); err != nil {
				failures = failures.with(err)
			}
			return err == nil
		})
		if !found {
			return nil, cmp.Or(context.Cause(ctx), error(failures))
		}
	}
	return sums, nil
}
