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

// lookInterval is how long a request waits before the client asks whether its server is still there.
const lookInterval = time.Second

// lookout ends the requests that a stuck server has. Such a server has died while a disk hangs, and its
// connections stay open until that disk answers.
type lookout struct {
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
func (l *lookout) guard(ctx context.Context, found func()) (_ context.Context, stop func()) {
	ctx, cancel := context.WithCancel(ctx)
	var conn atomic.Pointer[datedConn]
	watch := time.AfterFunc(lookInterval, func() {
		defer cancel()
		for !l.isStale(ctx, conn.Load()) {
			if background.Sleep(ctx, lookInterval) != nil {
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
func (l *lookout) isStale(ctx context.Context, conn *datedConn) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	if time.Since(l.askedAt) >= lookInterval {
		ctx, cancel := context.WithTimeout(ctx, lookInterval)
		defer cancel()
		l.latest, _ = l.stats(ctx) // no server may be ready yet
		l.askedAt = time.Now()
	}
	return conn != nil && l.latest.StuckServers > 0 && conn.dialled.Before(l.latest.ServerStarted)
}
