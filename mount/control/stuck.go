package control

import (
	"context"
	"net"
	"net/http/httptrace"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
)

// stuckCheckInterval is how long a request waits before the client asks whether its server is still there.
const stuckCheckInterval = time.Second

// stuckWatch ends the requests that a stuck server has. Such a server has died while a disk hangs, and its
// connections stay open until that disk answers.
type stuckWatch struct {
	// stats asks on a new connection.
	stats func(context.Context) (Stats, error)

	mu      sync.Mutex // held while it asks, so that many waiting requests ask once
	askedAt time.Time
	latest  Stats
}

type datedConn struct {
	net.Conn
	dialled time.Time
}

// guard returns a request's context. If the request may be with a stuck server, it calls found and ends that.
func (w *stuckWatch) guard(ctx context.Context, found func()) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var conn atomic.Pointer[datedConn]
	watch := time.AfterFunc(stuckCheckInterval, func() {
		defer cancel()
		for !w.isStale(ctx, conn.Load()) {
			if background.Sleep(ctx, stuckCheckInterval) != nil {
				return
			}
		}
		found()
	})
	trace := &httptrace.ClientTrace{GotConn: func(got httptrace.GotConnInfo) { conn.Store(got.Conn.(*datedConn)) }}
	return httptrace.WithClientTrace(ctx, trace), func() {
		watch.Stop()
		cancel()
	}
}

// isStale is also true of a connection that was queued for the present server. Any request can be repeated.
func (w *stuckWatch) isStale(ctx context.Context, conn *datedConn) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if time.Since(w.askedAt) >= stuckCheckInterval {
		ctx, cancel := context.WithTimeout(ctx, stuckCheckInterval)
		defer cancel()
		w.latest, _ = w.stats(ctx) // no server may be ready yet
		w.askedAt = time.Now()
	}
	return conn != nil && w.latest.StuckServers > 0 && conn.dialled.Before(w.latest.ServerStarted)
}
