package hdfs

import (
	"context"
	"sync"
)

// callsPerCaller bounds the connections that one caller has open to a NameNode.
const callsPerCaller = 8

// callLimit is a semaphore for each caller in use, so that one caller's stalled calls do not hold up another's.
type callLimit struct {
	mu       sync.Mutex
	byCaller map[caller]*callerCalls
}

type callerCalls struct {
	taken chan struct{}
	users int // holders and waiters
}

func (k *callLimit) acquire(ctx context.Context, key caller) (release func(), err error) {
	k.mu.Lock()
	if k.byCaller == nil {
		k.byCaller = map[caller]*callerCalls{}
	}
	s := k.byCaller[key]
	if s == nil {
		s = &callerCalls{taken: make(chan struct{}, callsPerCaller)}
		k.byCaller[key] = s
	}
	s.users++
	k.mu.Unlock()

	leave := func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		s.users--
		if s.users == 0 {
			delete(k.byCaller, key)
		}
	}
	select {
	case s.taken <- struct{}{}:
		return func() { <-s.taken; leave() }, nil
	case <-ctx.Done():
		leave()
		return nil, context.Cause(ctx)
	}
}
