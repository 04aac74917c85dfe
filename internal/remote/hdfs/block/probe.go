package block

import (
	"cmp"
	"context"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/datanode"
)

// probeStagger is each replica's head start on the next.
const probeStagger = 200 * time.Millisecond

// Probe gets one byte from a replica, or from as many units as a read of the whole block needs. It tries until ctx ends,
// or if hasty asks all at once and only once. It does not rely on hedges, which may be turned off or used up.
func Probe(ctx context.Context, nodes Nodes, b *Block, hasty bool) error {
	ctx, stop := context.WithCancel(ctx)
	var workers sync.WaitGroup
	defer workers.Wait()
	defer stop()

	replicas, needed := b.filled(), b.unitsNeeded()
	results := make(chan unitResult, len(replicas))
	for i, replica := range replicas {
		workers.Go(func() {
			if !hasty {
				_ = background.Sleep(ctx, time.Duration(max(i+1-needed, 0))*probeStagger)
			}
			results <- unitResult{replica.Unit, probeReplica(ctx, nodes, replica, hasty)}
		})
	}
	answered := map[int]bool{}
	var failures Error
	for range replicas {
		if result := <-results; result.err != nil {
			failures = failures.with(result.err)
		} else {
			answered[result.unit] = true
		}
		if len(answered) == needed {
			return nil
		}
	}
	return failures
}

func probeReplica(ctx context.Context, nodes Nodes, replica Replica, once bool) error {
	pauses := background.Backoff(100*time.Millisecond, time.Second)
	var failure error
	for ctx.Err() == nil {
		err := readAt(ctx, nodes, replica, make([]byte, 1), 0)
		if err != nil && ctx.Err() != nil {
			break
		}
		if err == nil || once {
			return err
		}
		failure = err
		_ = background.Sleep(ctx, pauses.NextBackOff())
	}
	return cmp.Or(failure, error(&datanode.Error{Address: replica.Address, Cause: context.Cause(ctx)}))
}
