package hdfs

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/recent"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/block"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/datanode"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/idle"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/kerberos"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/kms"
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
	dataNodes     *datanode.Client
	blocks        *block.Client

	locations    recent.Table[fileKey, *location]
	pools        recent.Table[fileVersion, string]  // the block pool that each file was opened in
	defaults     recent.Table[string, wire.Message] // by authority
	transferKeys recent.Table[caller, keyAnswer]
	placeable    recent.Table[caller, int] // how many replicas of a block the cluster can place

	proofs proofs

	calls         callLimit
	failover      *failover
	nameNodeCalls atomic.Int64

	login           *kerberos.Login
	withoutKerberos sync.Map // the authorities with which a Kerberos configuration has fallen back to simple logins
	kms             *kms.Client
	keys            recent.Table[heldKey, []byte]
}

// New checks the keys that the client uses. It does no I/O.
func New(conf *hadoopconf.Config, log *slog.Logger) (*Backend, error) {
	settings, err := readSettings(conf)
	if err != nil {
		return nil, err
	}
	b := &Backend{settings: settings, conf: conf, log: log, failover: newFailover()}
	b.ctx, b.cancel = context.WithCancel(context.Background())
	b.login = kerberos.NewLogin(settings.keytab, settings.principal)
	b.kms = kms.NewClient(conf)
	b.keys = recent.New[heldKey, []byte](1024, keyLifetime)
	b.nameNodeConns = idle.New(64, 5*time.Second, func(c *nameNodeConn) { _ = c.socket.Close() })
	b.dataNodes = datanode.NewClient(settings.stallTimeout, settings.dataSocketIdle)
	b.blocks = block.NewClient(settings.hedgeAfter, settings.maxHedges, log)
	b.locations = recent.New[fileKey, *location](512, time.Minute)
	b.pools = recent.New[fileVersion, string](4096, 24*time.Hour)
	b.transferKeys = recent.New[caller, keyAnswer](256, time.Minute)
	b.defaults = recent.New[string, wire.Message](256, time.Minute)
	b.placeable = recent.New[caller, int](256, time.Minute)
	b.proofs.init(proofLifetime)
	return b, nil
}

// NameNodeCalls counts the calls sent to NameNodes, repeats included.
func (b *Backend) NameNodeCalls() int64 { return b.nameNodeCalls.Load() }

// Close ends the HDFS calls in flight and closes every connection. Close delegations first.
func (b *Backend) Close() {
	b.cancel()
	b.dataNodes.Close()
	b.nameNodeConns.Close()
	b.kms.Close()
	b.login.Close()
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
