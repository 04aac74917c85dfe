package block

import (
	"context"
	"io"
	"slices"
	"sync"
)

// stripedStream reads a range of an erasure-coded block, one slice at a time.
type stripedStream struct {
	client    *Client
	ctx       context.Context
	nodes     Nodes
	block     *Block
	next, end int64 // the part of the range that has not been fetched

	cells *cells
	ready [][]byte // what is left of the last slice
}

// cells has room for a slice of each unit.
type cells [][]byte

var spareCells = sync.Pool{New: func() any { return new(cells) }}

func (s *stripedStream) Read(b []byte) (int, error) {
	if len(s.ready) == 0 {
		if err := s.fetchNext(); err != nil {
			return 0, err
		}
	}
	n := copy(b, s.ready[0])
	s.ready[0] = s.ready[0][n:]
	if len(s.ready[0]) == 0 {
		s.ready = s.ready[1:]
	}
	return n, nil
}

func (s *stripedStream) fetchNext() error {
	if s.next == s.end {
		return io.EOF
	}
	policy := s.block.Policy
	if s.cells == nil {
		s.cells = spareCells.Get().(*cells)
		*s.cells = slices.Grow((*s.cells)[:0], policy.Units())[:policy.Units()]
	}
	slice := policy.SliceAt(s.next, s.end-s.next)
	if err := s.client.fetchSlice(s.ctx, s.nodes, s.block, slice, *s.cells); err != nil {
		return err
	}
	s.ready = slices.Clone((*s.cells)[slice.First:][:slice.Count])
	s.next += slice.Size * int64(slice.Count)
	return nil
}

func (s *stripedStream) Close() {
	if s.cells != nil {
		spareCells.Put(s.cells)
	}
	s.cells, s.ready = nil, nil
}
