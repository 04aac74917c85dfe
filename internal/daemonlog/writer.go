package daemonlog

import (
	"io"
	"sync"
	"time"
)

const (
	// logTimeout is how long a caller waits for its line to be written.
	logTimeout = time.Second
	// maxLogBacklog bounds the bytes that wait for a log which hangs. Further lines are dropped.
	maxLogBacklog = 1 << 20
)

// writer keeps a log that hangs, as on a frozen disk, from stopping all who log. It is for one caller
// at a time, as slog's handlers are.
type writer struct {
	out io.Writer

	mu      sync.Mutex // guards only memory
	backlog []byte
	busy    bool // a goroutine is writing
}

func (w *writer) Write(line []byte) (int, error) {
	if late := w.queue(line); late {
		return len(line), nil
	}
	written := make(chan struct{})
	go func() {
		defer close(written)
		for text := w.take(); len(text) > 0; text = w.take() {
			_, _ = w.out.Write(text) // there is nowhere to report it
		}
	}()
	select {
	case <-written:
	case <-time.After(logTimeout):
	}
	return len(line), nil
}

// queue reports whether an earlier line is still being written.
func (w *writer) queue(line []byte) (late bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if len(w.backlog) < maxLogBacklog {
		w.backlog = append(w.backlog, line...)
	}
	late = w.busy
	w.busy = true
	return late
}

func (w *writer) take() (text []byte) {
	w.mu.Lock()
	defer w.mu.Unlock()
	text, w.backlog = w.backlog, nil
	w.busy = len(text) > 0
	return text
}
