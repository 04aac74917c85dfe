package localcopy

import (
	"cmp"
	"context"
	"errors"
	"hash/crc32"
	"math"
	"slices"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// minLoanBytes is the least that is worth another request to the source, for the chunks behind it.
const minLoanBytes = 64 << 10

var errOtherBytes = errors.New("the donor has other bytes")

// borrow is extract with lenders. The chunks arrive in order, wherever they come from.
func (c *Copy) borrow(ctx context.Context, lay *Layout, lenders []lender, to target) error {
	run := to.Run()
	for _, l := range planLoans(lenders, lay, run) {
		if l.from == nil {
			if err := c.extractOwn(ctx, lay, &partOf{to, l.ours}); err != nil {
				return err
			}
			continue
		}
		r := newRelay(lay, l.ours, to)
		err := l.from.lend(ctx, l.theirs, r)
		c.parent.Counters.ReusedBytes.Add(r.sourceBytes)
		if err := cmp.Or(r.failure, context.Cause(ctx)); err != nil {
			return err
		}
		if err != nil || r.arrived < l.ours.End {
			c.parent.Log.Debug("a donor has failed", "id", c.parent.Spec.ID, "donor", l.from.ItemID(), "error", err)
			return c.extractOwn(ctx, lay, &partOf{to, chunks.Run{First: r.arrived, End: run.End}})
		}
	}
	return nil
}

// planLoans tiles a run.
func planLoans(lenders []lender, lay *Layout, run chunks.Run) (plan []loan) {
	lastFetch, lentSince := -1, int64(0)
	for !run.Empty() {
		next := bestLoan(lenders, lay, run)
		run.First = next.ours.End
		switch last := len(plan) - 1; {
		case next.from == nil && lastFetch >= 0 && lentSince < minLoanBytes:
			plan = plan[:lastFetch+1]
			plan[lastFetch].ours.End = next.ours.End
		case next.from != nil && next.from.Twin && last >= 0 && plan[last].from == next.from:
			plan[last].ours.End, plan[last].theirs.End = next.ours.End, next.theirs.End
		default:
			plan = append(plan, next)
		}
		if next.from == nil {
			lastFetch, lentSince = len(plan)-1, 0
			continue
		}
		for n := next.ours.First; n < next.ours.End; n++ {
			lentSince += lay.Chunk(n).SourceLength
		}
	}
	return plan
}

// partOf is the target that wants only one run of another's chunks.
type partOf struct {
	target
	run chunks.Run
}

func (p *partOf) Run() chunks.Run {
	whole := p.target.Run()
	return chunks.Run{First: max(whole.First, p.run.First), End: min(whole.End, p.run.End)}
}

func (p *partOf) Wants(n int) bool { return runTarget(p.run).Wants(n) && p.target.Wants(n) }

func (p *partOf) ClaimRest() {
	p.run = chunks.Run{End: math.MaxInt}
	p.target.ClaimRest()
}

// relay is the sink that cuts a lender's bytes into the borrower's chunks. The two differ where one zip has a
// large member stored, and the other has it deflated. It passes over the bytes before and after its run.
type relay struct {
	lay *Layout
	to  target
	// left starts with the chunk that is being written, and pieces is what that lacks.
	left     chunks.Run
	pieces   []archive.Piece
	crc, sum uint32
	// written has the chunks that wait until the lender has checked their bytes.
	written []chunkSum

	arrived     int   // the first chunk that has not
	sourceBytes int64 // of those that have
	failure     error // the target's
}

func newRelay(lay *Layout, run chunks.Run, to target) *relay {
	r := &relay{lay: lay, to: to, left: run, arrived: run.First}
	r.beginChunk()
	return r
}

func (r *relay) beginChunk() {
	for ; !r.left.Empty(); r.left.First++ {
		r.pieces, r.sum = slices.Collect(r.lay.Pieces(r.left.First)), 0
		if len(r.pieces) > 0 {
			return
		}
		r.written = append(r.written, chunkSum{chunk: r.left.First})
	}
}

func (r *relay) Write(_ int, _ filetree.ID, offset int64, p []byte) error {
	given := region{offset, p}
	for !r.left.Empty() {
		piece := &r.pieces[0]
		if piece.Offset < offset {
			return errOtherBytes
		}
		part := given.part(piece.Offset, piece.Offset+piece.Length)
		if len(part) == 0 {
			break
		}
		if r.to.Wants(r.left.First) {
			r.failure = disk.Fault(r.to.Write(r.left.First, piece.File, piece.Offset, part))
		}
		isLast := piece.Offset+int64(len(part)) == given.end()
		r.advance(part)
		if r.failure != nil || isLast {
			break
		}
	}
	return r.failure
}

func (r *relay) advance(part []byte) {
	piece := &r.pieces[0]
	r.crc = crc32.Update(r.crc, crc32.IEEETable, part)
	piece.Offset += int64(len(part))
	piece.Length -= int64(len(part))
	if piece.Length > 0 {
		return
	}
	r.sum += r.crc
	r.crc, r.pieces = 0, r.pieces[1:]
	if len(r.pieces) == 0 {
		r.written = append(r.written, chunkSum{r.left.First, r.sum})
		r.left.First++
		r.beginChunk()
	}
}

func (r *relay) Done(int, uint32) error {
	for _, w := range r.written {
		chunk := r.lay.Chunk(w.chunk)
		if chunk.HasSum && chunk.Sum != w.sum {
			return errOtherBytes
		}
		if r.to.Wants(w.chunk) {
			if r.failure = r.to.Arrived(w.chunk, w.sum); r.failure != nil {
				return r.failure
			}
			r.sourceBytes += chunk.SourceLength
		}
		r.arrived = w.chunk + 1
	}
	r.written = r.written[:0]
	return nil
}
