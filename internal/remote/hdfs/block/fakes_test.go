package block

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"sync"
	"testing"
	"time"

	"github.com/klauspost/reedsolomon"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/datanode"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/erasure"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

const (
	threshold    = 500 * time.Millisecond
	stallTimeout = 20 * time.Second
)

// fault is what is wrong with one DataNode.
type fault int

const (
	sound fault = iota
	refuses
	corrupt
	silent
	breaksOff // after a few bytes of each request
	unlisted  // the NameNode knows that it is gone
	slow
)

// fakeNodes injects faults that real DataNodes cannot be made to have in every combination, on a virtual clock.
type fakeNodes struct {
	stored map[string][]byte
	faults map[string]fault

	mu       sync.Mutex
	asked    map[string]int64 // bytes
	requests int
}

func newClient() *Client { return NewClient(threshold, 4, slog.New(slog.DiscardHandler)) }

func address(n int) string { return fmt.Sprint("node", n) }

// newBlock stores data on one DataNode for each fault, striped if there is a policy.
func newBlock(size int, policy *erasure.Policy, faults ...fault) (*Block, *fakeNodes, []byte) {
	data := remotetest.RandomBytes(1, size)
	b := &Block{Size: int64(size), Policy: policy}
	nodes := &fakeNodes{stored: map[string][]byte{}, faults: map[string]fault{}, asked: map[string]int64{}}
	var units [][]byte
	if policy != nil {
		units = stripe(data, *policy)
	}
	for n, trouble := range faults {
		replica := Replica{Replica: datanode.Replica{Address: address(n)}}
		nodes.stored[replica.Address], nodes.faults[replica.Address] = data, trouble
		if policy != nil {
			replica.Unit, nodes.stored[replica.Address] = n, units[n]
		}
		if trouble != unlisted {
			b.Replicas = append(b.Replicas, replica)
		}
	}
	return b, nodes, data
}

func stripe(data []byte, p erasure.Policy) [][]byte {
	units := make([][]byte, p.Units())
	for offset, value := range data {
		unit := offset / int(p.CellSize) % p.Data
		units[unit] = append(units[unit], value)
	}
	padded := make([][]byte, len(units))
	for unit := range units {
		padded[unit] = make([]byte, len(units[0]))
		copy(padded[unit], units[unit])
	}
	coder, err := reedsolomon.New(p.Data, p.Parity, reedsolomon.WithCauchyMatrix())
	if err != nil || coder.Encode(padded) != nil {
		panic("cannot encode")
	}
	return append(units[:p.Data], padded[p.Data:]...)
}

func (f *fakeNodes) Read(ctx context.Context, from datanode.Replica, offset, length int64) (Stream, error) {
	f.mu.Lock()
	f.asked[from.Address] += length
	f.requests++
	f.mu.Unlock()
	stored := f.stored[from.Address]
	if length <= 0 || offset+length > int64(len(stored)) {
		panic(fmt.Sprintf("%d bytes from %d are not within the %d of %s", length, offset, len(stored), from.Address))
	}
	return &fakeStream{ctx: ctx, address: from.Address, fault: f.faults[from.Address], left: stored[offset:][:length]}, nil
}

func (*fakeNodes) Checksum(context.Context, datanode.Replica) ([]byte, error) {
	return nil, errors.ErrUnsupported
}

type fakeStream struct {
	ctx     context.Context
	address string
	fault   fault
	left    []byte
	begun   bool
}

func (s *fakeStream) Read(b []byte) (int, error) {
	if err := s.failure(); err != nil {
		clear(b) // a real one leaves unchecked bytes there
		return 0, err
	}
	if s.fault == breaksOff {
		b = b[:min(len(b), 3)]
	}
	n := copy(b, s.left)
	s.left, s.begun = s.left[n:], true
	return n, nil
}

func (s *fakeStream) failure() error {
	wait := map[fault]time.Duration{silent: stallTimeout, slow: 3 * threshold}[s.fault]
	switch {
	case background.Sleep(s.ctx, wait) != nil || s.ctx.Err() != nil:
		return context.Cause(s.ctx)
	case s.fault == corrupt:
		return &datanode.Error{Address: s.address, Answered: true, Cause: datanode.ErrChecksum}
	case s.fault == refuses || s.fault == silent || s.fault == breaksOff && s.begun:
		return &datanode.Error{Address: s.address, Cause: errors.New("no connection")}
	}
	return nil
}

func (*fakeStream) Close() {}

func readRange(tb testing.TB, c *Client, nodes Nodes, b *Block, offset, length int64) ([]byte, error) {
	stream := c.Open(tb.Context(), nodes, b, offset, length)
	defer stream.Close()
	return io.ReadAll(stream)
}

func wantRange(tb testing.TB, c *Client, nodes Nodes, b *Block, data []byte, offset, length int64) {
	tb.Helper()
	if got, err := readRange(tb, c, nodes, b, offset, length); err != nil || string(got) != string(data[offset:][:length]) {
		tb.Fatalf("%d bytes from %d of %d gave %d bytes that may be wrong, and %v", length, offset, len(data), len(got), err)
	}
}
