package hdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

const (
	// probeStagger is each replica's head start on the next.
	probeStagger = 200 * time.Millisecond
	// hastyPatience is all that a probe of a doubted route takes.
	hastyPatience = 500 * time.Millisecond
)

// errProven ends a probe that has succeeded.
var errProven = errors.New("a replica has answered")

// probe reads one byte of a block, from whichever replica gives it first. It does not rely on hedges, which
// may be turned off or used up.
func (h *hdfsFS) probe(caller context.Context, file remote.Info, known *location, b *block) error {
	proofs, patience, stagger := &h.backend.proofs, h.backend.patience, probeStagger
	hasty := proofs.isDoubted(b.route)
	if hasty {
		patience, stagger = min(patience, hastyPatience), 0
	}
	limited, stop := context.WithTimeoutCause(caller, patience, stallError(patience))
	defer stop()
	ctx, end := context.WithCancelCause(limited)
	defer end(nil)

	faults := make([]string, len(b.replicas))
	var racers sync.WaitGroup
	for i, replica := range b.replicas {
		racers.Go(func() {
			_ = background.Sleep(ctx, time.Duration(i)*stagger)
			final, fault := h.askReplica(ctx, file, known.withOnly(b, replica, file.Size), b.offset, hasty)
			if final {
				end(fault)
			}
			faults[i] = describeFault(replica, fault)
		})
	}
	racers.Wait()
	cause := context.Cause(ctx)
	_, timedOut := errors.AsType[stallError](cause)
	switch {
	case errors.Is(cause, errProven):
		proofs.confirm(b.route)
		return nil
	case caller.Err() != nil:
		return context.Cause(caller)
	case cause != nil && !timedOut:
		return cause
	case !hasty:
		proofs.withdraw(h.authority)
		proofs.doubted.Put(b.route, struct{}{})
	}
	slices.Sort(faults)
	return fmt.Errorf("%w: the NameNode answers, but no DataNode gives a byte (%s); check the network, and that "+
		"dfs.data.transfer.protection and dfs.encrypt.data.transfer are as on the cluster", remote.ErrUnavailable, strings.Join(faults, "; "))
}

// askReplica tries until ctx ends, or only once. Its outcome is final if no other replica could change it.
func (h *hdfsFS) askReplica(ctx context.Context, file remote.Info, only *location, offset int64, once bool) (final bool, outcome error) {
	pauses := background.Backoff(100*time.Millisecond, time.Second)
	for ctx.Err() == nil {
		err := h.readByte(ctx, file, only, offset)
		_, transient := errors.AsType[dataNodeFault](err)
		switch {
		case err == nil:
			return true, errProven
		case ctx.Err() != nil:
		case !transient || once:
			return !transient, err
		default:
			outcome = err
			_ = background.Sleep(ctx, pauses.NextBackOff())
		}
	}
	return false, cmp.Or(outcome, context.Cause(ctx))
}

func (h *hdfsFS) readByte(ctx context.Context, file remote.Info, only *location, offset int64) error {
	r, err := h.open(ctx, h.fullRetrier(file.Path), file, only)
	if err != nil {
		return err
	}
	defer r.close()
	r.evenIfSlow = true
	_, err = r.read(make([]byte, 1), offset, 1)
	if err == nil {
		r.dropStream() // which keeps the connection for the reads that follow
	}
	return err
}

func (l *location) withOnly(b *block, replica wire.Message, fileSize int64) *location {
	replies := maps.Clone(l.replies)
	replies[locateMethod] = b.replyFor(replica, fileSize)
	return &location{replies: replies}
}

func describeFault(replica wire.Message, fault error) string {
	if strings.HasPrefix(fault.Error(), "DataNode ") {
		return fault.Error()
	}
	return fmt.Sprintf("DataNode %s: %v", replicaAddress(replica), fault)
}
