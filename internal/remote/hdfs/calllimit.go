package hdfs

import (
	"context"
	"sync"

	"golang.org/x/sync/semaphore"
)

// callsPerCaller bounds the connections that one caller has open to a NameNode.
const callsPerCaller = 8

// callLimit is a semaphore for each caller in use, so that one caller's stalled calls do not hold up another's.
type callLimit struct {
	mu       sync.Mutex
	byCaller map[caller]*callerCalls
}

type callerCalls struct {
	slots *semaphore.Weighted
	users int // holders and waiters
}

// acquire refuses a context that has ended, even if a slot is free.
func (k *callLimit) acquire(ctx context.Context, key caller) (release func(), err error) {
	k.mu.Lock()
	if k.byCaller == nil {
		k.byCaller = map[caller]*callerCalls{}
	}
	s := k.byCaller[key]
	if s == nil {
		s = &callerCalls{slots: semaphore.NewWeighted(callsPerCaller)}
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
	if s.slots.Acquire(ctx, 1) != nil {
		leave()
		return nil, context.Cause(ctx)
	}
	return func() {
		s.slots.Release(1)
		leave()
	}, nil
}
