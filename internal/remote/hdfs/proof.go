package hdfs

import (
	"context"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/recent"
	"github.com/yarnfs/yarnfs/internal/remote"
)

const (
	proofLifetime = 3 * time.Minute
	// doubtLifetime is how long a failed probe makes those of the same route hasty. Otherwise each of a
	// lease's many files would wait in full.
	doubtLifetime = 30 * time.Second
	// proofWait is how long a check waits for another's probe, whose file may lie on worse DataNodes.
	proofWait = time.Second
	maxRoutes = 1024
)

// proofs remembers the routes by which bytes have lately arrived.
type proofs struct {
	proven, doubted recent.Table[route, struct{}]
	probing         sync.Map // a route to the channel that closes when its probe ends
}

func (p *proofs) init(lifetime time.Duration) {
	p.proven, p.doubted = recent.New[route, struct{}](maxRoutes, lifetime), recent.New[route, struct{}](maxRoutes, doubtLifetime)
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
	known, err := h.locate(ctx, file)
	if err != nil {
		return err
	}
	for i := range known.blocks {
		if err := known.blocks[i].checkReplicas(); err != nil {
			return err
		}
	}
	for i := range known.blocks {
		b := &known.blocks[i]
		probe := func() error { return h.probe(ctx, file, known, b) }
		if afresh && i == 0 {
			err = probe()
		} else {
			err = h.backend.proofs.share(ctx, b.route, probe)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// locate asks the NameNode only if CheckRead has not just done so.
func (h *hdfsFS) locate(ctx context.Context, file remote.Info) (*location, error) {
	known, ok := h.backend.locations.Get(h.fileKey(file))
	if ok {
		return known, nil
	}
	r, err := h.open(ctx, h.checkRetrier(file.Path), file, nil)
	if err != nil {
		return nil, err
	}
	defer r.close()
	return r.location, nil
}
