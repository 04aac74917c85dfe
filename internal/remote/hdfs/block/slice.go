package block

import (
	"cmp"
	"context"
	"slices"
	"sync"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/erasure"
)

// unitState is how far a fetch has come with one unit.
type unitState int

const (
	unasked unitState = iota
	asked
	overdue // still asked, but no longer counted on
	arrived
	lost
)

// sliceFetch gets one slice of an erasure-coded block. It asks the units that hold the slice. If one of those is lost,
// shunned or slow, it asks for the same range of others, until it has the slice or enough to rebuild it.
// A rebuild reads as many units as the policy has for data, which multiplies the cost of a small range.
type sliceFetch struct {
	client *Client
	nodes  Nodes
	block  *Block
	slice  erasure.Slice
	cells  [][]byte // by unit; one that is asked belongs to its worker

	states   []unitState
	failures Error
	results  chan unitResult
	workers  sync.WaitGroup
}

type unitResult struct {
	unit int
	err  error
}

// fetchSlice leaves the slice in its units' cells, whose capacity it reuses.
func (c *Client) fetchSlice(ctx context.Context, nodes Nodes, b *Block, slice erasure.Slice, cells [][]byte) error {
	f := &sliceFetch{
		client: c, nodes: nodes, block: b, slice: slice, cells: cells,
		states: make([]unitState, len(cells)), results: make(chan unitResult, len(cells)),
	}
	ctx, stop := context.WithCancel(ctx)
	due, hedged := make(chan struct{}), false
	f.workers.Go(func() { hedged = c.hedges.pace(ctx, due) })
	err := f.gather(ctx, due)
	stop()
	f.workers.Wait()
	rebuild := err == nil && !f.hasSlice()
	if hedged {
		c.hedges.end(rebuild)
	}
	if !rebuild {
		return err
	}
	f.shunOverdue()
	return f.rebuild()
}

func (f *sliceFetch) gather(ctx context.Context, due <-chan struct{}) error {
	f.begin(ctx)
	for !f.hasSlice() && f.count(arrived) < f.block.Policy.Data {
		if f.count(asked)+f.count(overdue) == 0 {
			return cmp.Or(context.Cause(ctx), error(f.failures))
		}
		select {
		case result := <-f.results:
			f.note(result)
		case <-due:
			f.markOverdue()
		}
		f.askOthers(ctx)
	}
	return nil
}

// begin asks for the slice's own units, but for shunned ones that the others can stand in for.
func (f *sliceFetch) begin(ctx context.Context) {
	sound := 0
	for unit := range f.states {
		if f.isSound(unit) {
			sound++
		}
	}
	for unit := range f.states {
		if f.slice.Has(unit) && (f.isSound(unit) || sound < f.block.Policy.Data) {
			f.ask(ctx, unit)
		}
	}
	f.askOthers(ctx)
}

// askOthers makes sure that enough for a rebuild is on its way, unless the slice itself is.
func (f *sliceFetch) askOthers(ctx context.Context) {
	isExpected := func(state unitState) bool { return state == asked || state == arrived }
	if f.allOwn(isExpected) {
		return
	}
	for _, unit := range f.byPreference() {
		if f.states[unit] == unasked && f.count(asked)+f.count(arrived) < f.block.Policy.Data {
			f.ask(ctx, unit)
		}
	}
}

// byPreference lists the units that are known to be zeros, then the sound ones, and then the rest.
func (f *sliceFetch) byPreference() []int {
	var zeros, sound, others []int
	for unit := range f.states {
		switch {
		case f.storedSize(unit) == 0:
			zeros = append(zeros, unit)
		case f.isSound(unit):
			sound = append(sound, unit)
		default:
			others = append(others, unit)
		}
	}
	return slices.Concat(zeros, sound, others)
}

func (f *sliceFetch) isSound(unit int) bool {
	return f.storedSize(unit) == 0 || slices.ContainsFunc(f.block.Replicas, func(r Replica) bool {
		return r.Unit == unit && !f.client.shunned.has(r)
	})
}

// storedSize is less than the slice's size where a unit ends within it.
func (f *sliceFetch) storedSize(unit int) int64 {
	return min(max(f.block.unitSize(unit)-f.slice.Offset, 0), f.slice.Size)
}

func (f *sliceFetch) ask(ctx context.Context, unit int) {
	cell := slices.Grow(f.cells[unit][:0], int(f.slice.Size))[:f.slice.Size]
	f.cells[unit] = cell
	stored := f.storedSize(unit)
	clear(cell[stored:])
	if stored == 0 {
		f.states[unit] = arrived
		return
	}
	f.states[unit] = asked
	f.workers.Go(func() {
		replica, err := f.client.fill(ctx, f.nodes, f.block.replicasOf(unit), cell[:stored], f.slice.Offset)
		if err == nil {
			f.client.shunned.forgive(replica)
		}
		f.results <- unitResult{unit, err}
	})
}

func (f *sliceFetch) note(result unitResult) {
	if result.err == nil {
		f.states[result.unit] = arrived
		return
	}
	f.states[result.unit] = lost
	f.failures = f.failures.with(result.err)
}

func (f *sliceFetch) markOverdue() {
	for unit, state := range f.states {
		if state == asked {
			f.states[unit] = overdue
		}
	}
}

func (f *sliceFetch) shunOverdue() {
	for unit, state := range f.states {
		if replicas := f.block.replicasOf(unit); state == overdue && len(replicas) > 0 {
			f.client.shunned.add(f.client.shunned.last(replicas)[0].Address, "a rebuild from parity was faster")
		}
	}
}

func (f *sliceFetch) rebuild() error {
	for unit, state := range f.states {
		if state != arrived {
			f.cells[unit] = f.cells[unit][:0]
		}
	}
	return f.block.Policy.Rebuild(f.cells, f.slice)
}

func (f *sliceFetch) hasSlice() bool {
	return f.allOwn(func(state unitState) bool { return state == arrived })
}

// allOwn reports whether each of the slice's own units is in such a state.
func (f *sliceFetch) allOwn(such func(unitState) bool) bool {
	own := f.states[f.slice.First:][:f.slice.Count]
	return !slices.ContainsFunc(own, func(state unitState) bool { return !such(state) })
}

func (f *sliceFetch) count(wanted unitState) (n int) {
	for _, state := range f.states {
		if state == wanted {
			n++
		}
	}
	return n
}
