package manager

import (
	"context"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
)

// alarm is a timer whose function runs as a step, and never once it has been cancelled.
type alarm struct {
	timer *time.Timer
	// pending is the manager's alarms, which has this one until it rings or is cancelled.
	pending map[*alarm]bool
}

func (m *Manager) after(delay time.Duration, do func()) *alarm {
	a := &alarm{pending: m.alarms}
	a.pending[a] = true
	a.timer = time.AfterFunc(delay, func() {
		_ = m.step(func() error { // refused only once closed
			if a.pending[a] {
				delete(a.pending, a)
				do()
			}
			return nil
		})
	})
	return a
}

// repeat sets an alarm again that has just rung.
func (a *alarm) repeat(delay time.Duration) {
	a.pending[a] = true
	a.timer.Reset(delay)
}

func (a *alarm) cancel() {
	if a != nil {
		delete(a.pending, a)
		a.timer.Stop()
	}
}

// watch calls expire once *seen is older than limit. A heartbeat only sets *seen, which is
// cheaper than resetting a timer.
func (m *Manager) watch(seen *time.Time, limit time.Duration, expire func()) (a *alarm) {
	*seen = time.Now()
	a = m.after(limit, func() {
		if m.recovered != nil { // we have just restarted, so it could not have reached us
			*seen = time.Now()
		}
		if left := limit - time.Since(*seen); left > 0 {
			a.repeat(left)
		} else {
			expire()
		}
	})
	return a
}

// signal wakes long polls. Its methods need the manager's lock.
type signal struct{ ch chan struct{} }

func (s *signal) next() <-chan struct{} {
	if s.ch == nil {
		s.ch = make(chan struct{})
	}
	return s.ch
}

func (s *signal) fire() {
	if s.ch != nil {
		close(s.ch)
		s.ch = nil
	}
}

// pause is a long poll's wait. It returns at once if news is nil.
func pause(ctx context.Context, news <-chan struct{}, limit time.Duration) {
	if news != nil {
		_ = background.WaitUpTo(ctx, news, limit) // the reply is made whatever has ended the wait
	}
}
