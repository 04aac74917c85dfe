package hdfs

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/recent"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/block"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/erasure"
)

const (
	proofLifetime = 3 * time.Minute
	// doubtLifetime is how long a route is doubted after a failed probe. Its probes are then hasty: they ask each
	// DataNode only once. Otherwise each of a lease's many files would wait in full.
	doubtLifetime = 30 * time.Second
	// proofWait is how long a check waits for another's probe, whose file may lie on worse DataNodes.
	proofWait = time.Second
	// hastyTimeout is all that a probe of a doubted route takes.
	hastyTimeout = 500 * time.Millisecond
	maxRoutes    = 1024
)

// route is all that can make the way to one block's bytes differ from the way to another's, apart from the
// DataNodes that hold them.
type route struct {
	caller caller
	// pool tells the clusters behind a Router apart.
	pool string
	// key is that of the encryption zone.
	key    string
	policy erasure.Policy
	// storage has a bit for each type, such as SSD, that a replica lies on. A block's token names them.
	storage uint64
}

func (l *location) routeOf(b *block.Block, who caller) route {
	r := route{caller: who, pool: b.Pool}
	if l.zone != nil {
		r.key = l.zone.keyName
	}
	if b.Policy != nil {
		r.policy = *b.Policy
	}
	for _, replica := range b.Replicas {
		r.storage |= 1 << replica.Storage
	}
	return r
}

// proofs remembers the routes by which bytes have lately arrived.
type proofs struct {
	proven, doubted recent.Table[route, struct{}]
	probing         sync.Map // a route to the channel that closes when its probe ends
}

func (p *proofs) init(lifetime time.Duration) {
	p.proven = recent.New[route, struct{}](maxRoutes, lifetime)
	p.doubted = recent.New[route, struct{}](maxRoutes, doubtLifetime)
}

func (p *proofs) has(r route) bool {
	_, proven := p.proven.Get(r)
	return proven
}

func (p *proofs) confirm(r route) {
	p.proven.Put(r, struct{}{})
	p.doubted.Remove(r)
}

// withdraw drops the proofs of a whole cluster, since what failed for one user is likely to for the next.
func (p *proofs) withdraw(authority string) {
	for _, r := range p.proven.Keys() {
		if r.caller.authority == authority {
			p.proven.Remove(r)
		}
	}
}

// share runs probe unless the route is proven, or soon is by a probe that is under way.
func (p *proofs) share(ctx context.Context, r route, probe func() error) error {
	if p.has(r) {
		return nil
	}
	done := make(chan struct{})
	other, underWay := p.probing.LoadOrStore(r, done)
	if !underWay {
		defer close(done)
		defer p.probing.Delete(r)
	} else if !p.isDoubted(r) {
		if err := background.WaitUpTo(ctx, other.(chan struct{}), proofWait); err != nil {
			return err
		}
	}
	if p.has(r) {
		return nil
	}
	return probe()
}

func (p *proofs) isDoubted(r route) bool {
	_, doubted := p.doubted.Get(r)
	return doubted
}

func (h *hdfsFS) ProveData(ctx context.Context, file remote.Info, afresh bool) error {
	ctx, cancel := h.backend.bind(ctx)
	defer cancel(nil)
	return remote.OpError("read", h.url(file.Path), h.proveData(ctx, file, afresh))
}

func (h *hdfsFS) proveData(ctx context.Context, file remote.Info, afresh bool) error {
	known, err := h.locate(ctx, h.checkRetrier(file.Path), file)
	if err != nil {
		return err
	}
	for _, b := range known.blocks {
		if err := b.Check(); err != nil {
			return err
		}
	}
	for i, b := range known.blocks {
		probe := func() error { return h.probe(ctx, known, b) }
		if afresh && i == 0 {
			err = probe()
		} else {
			err = h.backend.proofs.share(ctx, known.routeOf(b, h.caller), probe)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

func (h *hdfsFS) probe(ctx context.Context, known *location, b *block.Block) error {
	proofs, way := &h.backend.proofs, known.routeOf(b, h.caller)
	timeout := h.backend.checkTimeout
	hasty := proofs.isDoubted(way)
	if hasty {
		timeout = min(timeout, hastyTimeout)
	}
	limited, stop := context.WithTimeoutCause(ctx, timeout, stallError(timeout))
	defer stop()
	err := block.Probe(limited, known.nodes, b, hasty)
	switch {
	case err == nil:
		proofs.confirm(way)
		return nil
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case !hasty:
		proofs.withdraw(h.authority)
		proofs.doubted.Put(way, struct{}{})
	}
	lack := "no DataNode gives a byte"
	if b.Policy != nil {
		lack = fmt.Sprintf("too few DataNodes for %v give a byte", b.Policy)
	}
	return fmt.Errorf("%w: the NameNode answers, but %s (%s); check the network, and that dfs.data.transfer.protection "+
		"is as on the cluster", remote.ErrUnavailable, lack, err.Error())
}
