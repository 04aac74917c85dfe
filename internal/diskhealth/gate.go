package diskhealth

import (
	"context"
	"errors"
	"io"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/background"
)

// TimeoutKey is how long a disk may leave a probe unanswered.
const TimeoutKey = "yarnfs.disk.timeout"

// ticksPerTimeout are counted in place of time, so that a pause of this process is not blamed on a disk.
const ticksPerTimeout = 5

// ErrHung means a disk that has not answered within Rules.Timeout.
var ErrHung = errors.New("the disk does not answer")

// Gate keeps callers from waiting for a disk that hangs. A system call there cannot be interrupted, so
// each call runs in a goroutine of its own, and its caller leaves when the gate shuts.
//
// The gate opens again only when all of those calls have returned. So none of them can change the disk
// behind a later one.
type Gate struct {
	calls atomic.Pointer[background.Group] // stopped while the gate is shut
}

// NewGate returns an open gate. Only Watch shuts it.
func NewGate() *Gate {
	g := new(Gate)
	g.calls.Store(background.NewGroup())
	return g
}

// Hung reports whether the gate is shut.
func (g *Gate) Hung() bool { return g.calls.Load().Context().Err() != nil }

// Call runs work behind a gate. After ErrHung, work may still be running, and its context has ended. So
// work should give its results by returning them, and must hold no lock that another disk's users need. A result
// that comes too late is closed, if it is an io.Closer.
func Call[T any](ctx context.Context, g *Gate, work func(context.Context) (T, error)) (result T, err error) {
	type outcome struct {
		result T
		err    error
	}
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(ErrHung)
	calls, done := g.calls.Load(), make(chan outcome)
	calls.Go(func() {
		result, err := work(ctx)
		select {
		case done <- outcome{result, err}:
		case <-calls.Context().Done():
			if late, ok := any(result).(io.Closer); ok && err == nil {
				_ = late.Close()
			}
		}
	})
	select {
	case o := <-done:
		return o.result, o.err
	case <-calls.Context().Done():
		return result, ErrHung
	}
}

// Ask is Call for short work, which needs no context.
func Ask[T any](g *Gate, work func() (T, error)) (T, error) {
	return Call(context.Background(), g, func(context.Context) (T, error) { return work() })
}

// Do is Ask without a result.
func (g *Gate) Do(work func() error) error {
	_, err := Ask(g, func() (any, error) { return nil, work() })
	return err
}

// DoLong is Do for work that may take long, and that can spoil nothing if it ends late. The gate opens again
// without waiting for it.
func (g *Gate) DoLong(work func() error) error {
	_, err := Call(context.Background(), g, func(ctx context.Context) (any, error) {
		var err error
		ended := start(func() { err = work() })
		if background.Wait(ctx, ended) != nil {
			return nil, ErrHung
		}
		return nil, err
	})
	return err
}

// Watch repeats probe until ctx ends, and keeps the gate shut while that takes longer than timeout.
// changed is told each time that the gate has shut or opened.
func (g *Gate) Watch(ctx context.Context, timeout time.Duration, probe func(), changed func(hung bool)) {
	tick := timeout / ticksPerTimeout
	for {
		answered := start(probe)
		for range ticksPerTimeout {
			if background.WaitUpTo(ctx, answered, tick) != nil {
				return
			}
		}
		if !background.IsClosed(answered) && g.shutUntil(ctx, answered, changed) != nil {
			return
		}
		if background.Sleep(ctx, 2*tick) != nil {
			return
		}
	}
}

func (g *Gate) shutUntil(ctx context.Context, answered <-chan struct{}, changed func(hung bool)) error {
	calls := g.calls.Load()
	returned := start(func() { calls.Stop(ErrHung) })
	<-calls.Context().Done()
	changed(true)
	if err := errors.Join(background.Wait(ctx, answered), background.Wait(ctx, returned)); err != nil {
		return err
	}
	g.calls.Store(background.NewGroup())
	changed(false)
	return nil
}

func start(work func()) <-chan struct{} {
	done := make(chan struct{})
	go func() {
		defer close(done)
		work()
	}()
	return done
}

// Touch is a probe that waits while a file system takes no change, as when it is frozen. It needs no room,
// and it waits even where the change is then refused.
func Touch(dir string) error { return unix.Utimes(dir, nil) }
