package fleet

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/cmd/yarnfs/internal/lookup"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// maxKeptNamed is how many resources that stay are named for one node.
const maxKeptNamed = 10

// Each step passes its results on for one node at a time, keeps none, and leaves the nodes' failures to Err.

// List passes on the resources that the user may see.
func (f *Fleet) List(ctx context.Context, use func(node string, all []resource.Status)) {
	f.each(ctx, "list", parallelCalls, func(ctx context.Context, v visit) error {
		all, err := v.Resources(ctx)
		if err == nil {
			v.deliver(func() { use(v.id, all) })
		}
		return err
	})
}

// Warm has parallel nodes fetch at a time.
func (f *Fleet) Warm(ctx context.Context, req api.WarmRequest, parallel int, use func(node string, last api.WarmReport)) {
	f.each(ctx, "warm", parallel, func(ctx context.Context, v visit) error {
		var counted int64
		count := func(report api.WarmReport) {
			v.heard()
			f.mu.Lock()
			defer f.mu.Unlock()
			// The figures fall when an archive gets its index, and when the lease ends. Progress does not.
			f.shares[v.id] = max(f.shares[v.id], min(float64(report.DoneBytes)/float64(max(report.TotalBytes, 1)), 0.99))
			f.progress.Bytes += max(report.DoneBytes-counted, 0)
			counted = max(counted, report.DoneBytes)
		}
		last, err := v.Warm(ctx, req, count)
		if err == nil {
			count(last)
			v.deliver(func() { use(v.id, last) })
		}
		return err
	})
}

// Evict passes on what it has evicted. A resource that stays fails its node, unless the choice takes all: it
// is then counted in kept. As on one node, nothing is evicted if a word names nothing, which is the error.
func (f *Fleet) Evict(ctx context.Context, choice *lookup.Choice, use func(node string, evicted []resource.Status)) (kept int, err error) {
	if !choice.TakesAll() {
		// What a word means depends on all the lists. They are fetched again below, so that none need be kept.
		f.List(ctx, func(_ string, all []resource.Status) { choice.Consider(all) })
		if ctx.Err() != nil {
			return 0, nil
		} else if err := choice.Err(); err != nil {
			return 0, err
		}
	}
	f.each(ctx, "evict", parallelCalls, func(ctx context.Context, v visit) error {
		all, err := v.Resources(ctx)
		if err != nil {
			return err
		}
		evicted, reasons, err := v.evict(ctx, choice.Pick(all))
		v.deliver(func() {
			use(v.id, evicted)
			kept += len(reasons)
		})
		if err != nil || len(reasons) == 0 || choice.TakesAll() {
			return err
		}
		if more := len(reasons) - maxKeptNamed; more > 0 {
			reasons = append(reasons[:maxKeptNamed], fmt.Sprintf("and %d more stay", more))
		}
		return errors.New(strings.Join(reasons, "\n"))
	})
	return kept, nil
}

// evict gives a reason for each resource that stays.
func (v visit) evict(ctx context.Context, chosen []resource.Status) (evicted []resource.Status, reasons []string, err error) {
	for batch := range slices.Chunk(chosen, api.MaxEvictions) {
		var ids []uint64
		for _, r := range batch {
			ids = append(ids, r.ID)
		}
		v.heard()
		answers, err := v.Evict(ctx, ids)
		if err != nil {
			return evicted, reasons, err
		}
		for _, r := range batch {
			i := slices.IndexFunc(answers, func(e api.Eviction) bool { return e.ID == r.ID })
			if i >= 0 && answers[i].Kept != "" {
				reasons = append(reasons, answers[i].Kept)
			} else { // one that was passed over has gone meanwhile, perhaps by an earlier try of this call
				evicted = append(evicted, r)
			}
		}
	}
	return evicted, reasons, nil
}
