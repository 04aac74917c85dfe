package block

import (
	"context"
	"io"
	"slices"
	"time"
)

const (
	// A range is hedged when it has waited for the threshold within this many bytes, so that a
	// replica that trickles counts as well as one that is silent.
	hedgeStretch = 1 << 20
	// hedgeBytes is all that a hedge asks for. The range moves to its replica only if it wins.
	hedgeBytes = 32 << 10
)

// replicaStream reads from one replica, and goes on with another when that fails or is outrun.
type replicaStream struct {
	client    *Client
	ctx       context.Context
	nodes     Nodes
	replicas  []Replica
	next, end int64

	visit   *visit        // nil between two replicas
	waited  time.Duration // within the last stretch of hedgeStretch bytes
	stretch int
}

// visit is a stream's time at one replica.
type visit struct {
	replica Replica
	ctx     context.Context
	end     context.CancelFunc
	stream  Stream // nil until the first read
}

func (s *replicaStream) Read(b []byte) (int, error) {
	if s.next == s.end {
		return 0, io.EOF
	}
	b = b[:min(int64(len(b)), s.end-s.next)]
	untried := s.replicas
	var failures Error
	for len(untried) > 0 {
		if s.visit == nil {
			s.visit = &visit{replica: s.client.shunned.last(untried)[0]}
			s.visit.ctx, s.visit.end = context.WithCancel(s.ctx)
		}
		address := s.visit.replica.Address
		n, err := s.readHedged(b)
		if err == nil {
			s.next += int64(n)
			return n, nil
		}
		s.Close()
		if s.ctx.Err() != nil {
			return 0, context.Cause(s.ctx)
		}
		s.client.noteFailure(err)
		failures = failures.with(err)
		untried = without(untried, address)
	}
	return 0, failures
}

func without(replicas []Replica, address string) []Replica {
	return slices.DeleteFunc(slices.Clone(replicas), func(r Replica) bool { return r.Address == address })
}

func (s *replicaStream) read(b []byte) (n int, err error) {
	at := s.visit
	if at.stream == nil {
		if at.stream, err = s.nodes.Read(at.ctx, at.replica.Replica, s.next, s.end-s.next); err != nil {
			return 0, err
		}
	}
	return at.stream.Read(b)
}

// readHedged reads from the visit's replica and, if that is slow, from another too. The visit ends if the other is first.
func (s *replicaStream) readHedged(b []byte) (int, error) {
	threshold, at, began := s.client.hedges.after, s.visit, time.Now()
	if threshold == 0 || len(s.replicas) == 1 {
		return s.read(b)
	}
	ctx, cancel := context.WithCancel(context.Background())
	defer cancel()
	result := make(chan []byte, 1)
	timer := time.AfterFunc(threshold-s.waited, func() {
		got := s.hedge(ctx, at.replica, min(len(b), hedgeBytes))
		if got != nil {
			at.end()
		}
		result <- got
	})
	n, err := s.read(b)
	if timer.Stop() {
		s.waited += time.Since(began)
		s.stretch += n
		if s.stretch >= hedgeStretch {
			s.waited, s.stretch = 0, 0
		}
		return n, err
	}
	cancel()
	s.waited, s.stretch = 0, 0
	if got := <-result; got != nil {
		s.Close()
		return copy(b, got), nil
	}
	return n, err
}

// hedge returns the range's next bytes from another replica than slow, or nil.
func (s *replicaStream) hedge(ctx context.Context, slow Replica, size int) []byte {
	hedges, shunned := s.client.hedges, s.client.shunned
	if hedges.begin(ctx) != nil {
		return nil
	}
	got := make([]byte, size)
	winner, err := s.client.fill(ctx, s.nodes, without(s.replicas, slow.Address), got, s.next)
	// If an earlier hedge outran this winner, both replicas are slow.
	hedges.end(err == nil && !shunned.has(winner))
	if err != nil {
		return nil
	}
	shunned.forgive(winner)
	shunned.add(slow.Address, "another replica was faster")
	return got
}

func (s *replicaStream) Close() {
	if s.visit == nil {
		return
	}
	if s.visit.stream != nil {
		s.visit.stream.Close()
	}
	s.visit.end()
	s.visit = nil
}
