package block

import (
	"context"
	"log/slog"
	"slices"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/recent"
)

const (
	// After a hedge has lost, its slot stays taken for this many thresholds. All DataNodes may be slow,
	// and more requests would make them slower.
	lostHedgeRest = 10
	shunFor       = 30 * time.Second
	maxShunned    = 256
)

// hedges limits the reads that ask further DataNodes because the first is slow.
type hedges struct {
	after time.Duration // 0 turns them off
	slots *semaphore.Weighted
}

func newHedges(after time.Duration, limit int64) *hedges {
	if limit == 0 {
		after = 0
	}
	return &hedges{max(after, 0), semaphore.NewWeighted(limit)}
}

func (h *hedges) begin(ctx context.Context) error { return h.slots.Acquire(ctx, 1) }

// pace signals once a slot is taken, and after each further threshold, until ctx ends. It reports whether it took one.
func (h *hedges) pace(ctx context.Context, due chan<- struct{}) bool {
	if h.after == 0 || background.Sleep(ctx, h.after) != nil || h.begin(ctx) != nil {
		return false
	}
	for ctx.Err() == nil {
		select {
		case due <- struct{}{}:
			_ = background.Sleep(ctx, h.after)
		case <-ctx.Done():
		}
	}
	return true
}

func (h *hedges) end(helped bool) {
	if helped {
		h.slots.Release(1)
	} else {
		time.AfterFunc(lostHedgeRest*h.after, func() { h.slots.Release(1) })
	}
}

// shunned has the DataNodes that have lately failed, or been outrun. They are used only where no other will do.
type shunned struct {
	addresses recent.Table[string, struct{}]
	log       *slog.Logger
}

func newShunned(log *slog.Logger) shunned {
	return shunned{recent.New[string, struct{}](maxShunned, shunFor), log}
}

func (s shunned) has(replica Replica) bool {
	_, found := s.addresses.Get(replica.Address)
	return found
}

func (s shunned) add(address, cause string) {
	if _, known := s.addresses.Get(address); !known {
		s.log.Info("a DataNode is passed over", "datanode", address, "cause", cause, "for", shunFor)
	}
	s.addresses.Put(address, struct{}{})
}

func (s shunned) forgive(replica Replica) { s.addresses.Remove(replica.Address) }

// last keeps the NameNode's order, which has the nearest first, but moves the shunned replicas to the end.
func (s shunned) last(replicas []Replica) []Replica {
	var sound, others []Replica
	for _, replica := range replicas {
		if s.has(replica) {
			others = append(others, replica)
		} else {
			sound = append(sound, replica)
		}
	}
	return slices.Concat(sound, others)
}
