package runahead

import (
	"context"
	"errors"
	"sync/atomic"
	"time"
)

const (
	// A node that had a free core this recently is not full. It may be our own work that has taken that since.
	freeMemory = 200 * time.Millisecond
	// The cores are looked at this often while one is likely to come free, and otherwise a tenth as often.
	corePoll = time.Millisecond
	// maxCoreWait is how long a guess is worth keeping. By then the job has passed it.
	maxCoreWait = 2 * time.Second
)

var errNoCore = errors.New("no core is free")

// cores keeps a runner off the cores that jobs want. A lower priority would not do: see cpu.Rest.
type cores struct {
	spare    func() int
	lastFree atomic.Int64 // in Unix nanoseconds
}

// await returns when one more worker may start. workers tells how many are at work and how many may be, and
// changed that this has changed.
func (c *cores) await(ctx context.Context, changed <-chan struct{}, workers func() (busy, most int)) error {
	for began := time.Now(); ; {
		busy, most := workers()
		var poll <-chan time.Time
		switch {
		case busy >= most:
			began = time.Now()
		case c.admits(busy, time.Now()):
			return nil
		case time.Since(began) > maxCoreWait:
			return errNoCore
		case time.Since(began) < freeMemory:
			poll = time.After(corePoll)
		default:
			poll = time.After(10 * corePoll)
		}
		select {
		case <-changed:
		case <-poll:
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
}

// awaitOne is await for a goroutine that works alone.
func (c *cores) awaitOne(ctx context.Context) error {
	return c.await(ctx, nil, func() (busy, most int) { return 0, 1 })
}

// admits reports whether a worker may start beside those that are busy.
func (c *cores) admits(busy int, now time.Time) bool {
	spare := c.spare()
	if spare >= 0 {
		c.lastFree.Store(now.UnixNano())
	}
	return now.Sub(time.Unix(0, c.lastFree.Load())) < freeMemory && (spare >= 0 || busy == 0)
}
