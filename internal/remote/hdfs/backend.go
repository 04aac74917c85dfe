// Package hdfs is the client of HDFS. It drives colinmarc/hdfs through sockets of its own, which adds
// what the library lacks: logins by token, exact ranges, shared connections, retries and hedged reads.
package hdfs

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/recent"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/idle"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

var errClosed = errors.New("the HDFS client is closed")

// Backend keeps what the users of all clusters share: connections, open files and logins.
// It is safe for concurrent use.
type Backend struct {
	settings
	conf   *hadoopconf.Config
	log    *slog.Logger
	ctx    context.Context // ends with Close
	cancel context.CancelFunc

	nameNodeConns *idle.Pool[*nameNodeConn]
	dataSockets   *idle.Pool[*dataSocket]
	readers       *idle.Pool[*blockReader]

	locations recent.Table[fileKey, *location]
	defaults  recent.Table[caller, wire.Message] // the reply that each new library client would ask for
	placeable recent.Table[caller, int]          // how many replicas of a block the cluster can place
	slowNodes recent.Table[string, struct{}]     // DataNodes that a hedge has outrun

	proofs proofs

	hedges        *semaphore.Weighted
	calls         callLimit
	answering     sync.Map // authority to the index of the NameNode that last answered
	nameNodeCalls atomic.Int64
	login         kerberosLogin
}

// New checks the keys that the client uses. It does no I/O.
func New(conf *hadoopconf.Config, log *slog.Logger) (*Backend, error) {
	settings, err := readSettings(conf)
	if err != nil {
		return nil, err
	}
	b := &Backend{settings: settings, conf: conf, log: log}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.login.keytab, b.login.principal = settings.keytab, settings.principal
	b.nameNodeConns = idle.New(64, 5*time.Second, func(c *nameNodeConn) { _ = c.socket.Close() })
	b.dataSockets = idle.New(64, settings.dataSocketIdle, func(s *dataSocket) { _ = s.Close() })
	b.readers = idle.New(128, 5*time.Second, (*blockReader).close)
	b.locations = recent.New[fileKey, *location](512, time.Minute)
	b.defaults = recent.New[caller, wire.Message](256, time.Minute)
	b.placeable = recent.New[caller, int](256, time.Minute)
	b.slowNodes = recent.New[string, struct{}](64, slowNodeMemory)
	b.proofs.init(proofLifetime)
	b.hedges = semaphore.NewWeighted(settings.maxHedges)
	return b, nil
}

// NameNodeCalls counts the calls sent to NameNodes, repeats included.
func (b *Backend) NameNodeCalls() int64 { return b.nameNodeCalls.Load() }

// Close ends the HDFS calls in flight and closes every connection. Close delegations first.
func (b *Backend) Close() {
	b.cancel()
	b.readers.Close()
	b.dataSockets.Close()
	b.nameNodeConns.Close()
	b.login.close()
}

// bind returns a context that also ends when the Backend closes.
func (b *Backend) bind(ctx context.Context) (context.Context, context.CancelCauseFunc) {
	ctx, cancel := context.WithCancelCause(ctx)
	if b.ctx.Err() != nil {
		cancel(errClosed)
	}
	stop := context.AfterFunc(b.ctx, func() { cancel(errClosed) })
	return ctx, func(cause error) {
		stop()
		cancel(cause)
	}
}
