package hdfs

import (
	"context"
	"sync"
)

// callsPerAccount bounds the connections that one account has open to a NameNode.
const callsPerAccount = 8

// callLimit is a semaphore for each account in use, so that one account's stalled calls do not hold up another's.
type callLimit struct {
	mu        sync.Mutex
	byAccount map[account]*accountCalls
}

type accountCalls struct {
	taken chan struct{}
	users int // holders and waiters
}

func (k *callLimit) acquire(ctx context.Context, key account) (release func(), err error) {
	k.mu.Lock()
	if k.byAccount == nil {
		k.byAccount = map[account]*accountCalls{}
	}
	s := k.byAccount[key]
	if s == nil {
		s = &accountCalls{taken: make(chan struct{}, callsPerAccount)}
		k.byAccount[key] = s
	}
	s.users++
	k.mu.Unlock()

	leave := func() {
		k.mu.Lock()
		defer k.mu.Unlock()
		s.users--
		if s.users == 0 {
			delete(k.byAccount, key)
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
