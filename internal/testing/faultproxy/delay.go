package faultproxy

import (
	"io"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

const (
	chunkSize = 256 << 10
	// chunksInFlight is the window of a delayed connection.
	chunksInFlight = 64
)

type chunk struct {
	data [chunkSize]byte
	size int
	due  time.Time
}

var chunks = sync.Pool{New: func() any { return new(chunk) }}

// Delay makes the bytes of each new connection take d longer in either direction, as on a long
// wire: many are under way at once, so the rate stays what it was.
func (p *Proxy) Delay(d time.Duration) { p.delay.Store(int64(d)) }

// forward copies until either side fails. The caller must then close from.
func (p *Proxy) forward(to io.Writer, from io.Reader, delay time.Duration) {
	if delay == 0 {
		_, _ = io.Copy(to, from)
		return
	}
	wire, stopped := make(chan *chunk, chunksInFlight), make(chan struct{})
	defer close(stopped)
	p.running.Go(func() {
		defer close(wire)
		for err := error(nil); err == nil; {
			c := chunks.Get().(*chunk)
			c.size, err = from.Read(c.data[:])
			c.due = time.Now().Add(delay)
			select {
			case wire <- c:
			case <-stopped:
				return
			}
		}
	})
	for c := range wire {
		sleepUntil(c.due)
		if _, err := to.Write(c.data[:c.size]); err != nil {
			return
		}
		chunks.Put(c)
	}
}

// sleepUntil asks the kernel, because Go's timers may be a whole millisecond late.
func sleepUntil(due time.Time) {
	for wait := time.Until(due); wait > 0; wait = time.Until(due) {
		span := unix.NsecToTimespec(int64(wait))
		_ = unix.Nanosleep(&span, nil) // the loop goes on after a signal
	}
}
