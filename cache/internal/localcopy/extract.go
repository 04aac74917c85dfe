package localcopy

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"os"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/sourcecopy"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/remote"
)

const sumBytes = 4

// target is what an extraction is for: a batch, the repair of a file, or a read that cannot be stored.
type target interface {
	// Run covers the chunks that are still wanted.
	Run() chunks.Run
	Wants(chunk int) bool
	// ClaimRest says that the archive will be read from its start, so that more may be wanted.
	ClaimRest()
	Write(chunk int, file filetree.ID, offset int64, p []byte) error
	// Arrived follows the writes of a chunk, once its bytes are known to be of the item's version.
	Arrived(chunk int, sum uint32) error
}

// runTarget is the part of a target that wants one run, whatever else is read.
type runTarget chunks.Run

func (r runTarget) Run() chunks.Run  { return chunks.Run(r) }
func (r runTarget) Wants(n int) bool { return n >= r.First && n < r.End }
func (runTarget) ClaimRest()         {}

// input is where an extraction gets the archive's bytes: at the source, or in the source copy.
type input interface {
	archive.IndexedInput
	// confirm makes sure that what has been read of a part is of the item's version.
	confirm(ctx context.Context, part int) error
	// withoutWindows says why the archive should not be read from its start, now that a window has failed.
	withoutWindows(ctx context.Context, failure error) error
}

// extraction moves chunks from an input to a target. It is the sink of archive.Index.Extract.
type extraction struct {
	copy   *Copy
	lay    *Layout
	from   input
	target target
	// unsummed has the chunks that were written, but for which the index has no checksum.
	unsummed []chunkSum
}

type chunkSum struct {
	chunk int
	sum   uint32
}

// extract asks the source only for what this node does not have.
func (c *Copy) extract(ctx context.Context, lay *Layout, to target) error {
	if !c.source.Load().Whole() {
		if lenders := c.lenders(lay); len(lenders) > 0 {
			return c.borrow(ctx, lay, lenders, to)
		}
	}
	return c.extractOwn(ctx, lay, to)
}

// extractOwn asks the source only for what the source copy cannot give.
func (c *Copy) extractOwn(ctx context.Context, lay *Layout, to target) error {
	run := func(from input) error { return (&extraction{copy: c, lay: lay, from: from, target: to}).run(ctx) }
	if file := c.source.Load(); file != nil {
		err := run(fromSourceCopy{c, file})
		if errors.Is(err, sourcecopy.ErrDamaged) {
			c.distrustSourceCopy(file, err)
		} else if !errors.Is(err, sourcecopy.ErrMissing) {
			return err
		}
	}
	return c.parent.Origin.Do(ctx, func(src remote.FS) error { return run(nearWindows{fromSource{c, lay, src}, c, lay.Index}) })
}

func (x *extraction) run(ctx context.Context) error {
	run := x.target.Run()
	if run.Empty() {
		return nil
	}
	err := x.lay.Extract(ctx, x.from, run.First, run.End, x)
	if errors.Is(err, archive.ErrWindow) && ctx.Err() == nil {
		if err := x.from.withoutWindows(ctx, err); err != nil {
			return err
		}
		x.copy.parent.Log.Warn("the archive's index is gone or has changed, so the archive is read from its start",
			"url", x.copy.parent.Spec.URL, "error", err)
		x.target.ClaimRest()
		err = x.lay.Extract(ctx, x.from, 0, x.target.Run().End, x)
	}
	if errors.Is(err, archive.ErrCorrupt) {
		err = cmp.Or(x.from.confirm(ctx, 0), err) // the bytes may be those of a new version
	}
	if err != nil && !errors.Is(err, archive.ErrCorrupt) {
		return err
	}
	// The chunks before a corrupt one must arrive, since the first that has not gets the blame.
	return cmp.Or(x.confirmUnsummed(ctx), err)
}

func (x *extraction) Write(chunk int, file filetree.ID, offset int64, p []byte) error {
	if !x.target.Wants(chunk) {
		return nil
	}
	return disk.Fault(x.target.Write(chunk, file, offset, p))
}

func (x *extraction) Done(chunk int, sum uint32) error {
	switch {
	case !x.target.Wants(chunk):
	case x.lay.Chunk(chunk).HasSum:
		return x.target.Arrived(chunk, sum)
	default:
		x.unsummed = append(x.unsummed, chunkSum{chunk, sum})
	}
	return nil
}

// confirmUnsummed lets the unsummed chunks arrive, once their source is seen to be unchanged.
func (x *extraction) confirmUnsummed(ctx context.Context) error {
	verified := -1
	for _, s := range x.unsummed {
		if part := x.lay.Chunk(s.chunk).Part; part != verified {
			if err := x.from.confirm(ctx, part); err != nil {
				return err
			}
			verified = part
		}
		if err := x.target.Arrived(s.chunk, s.sum); err != nil {
			return err
		}
	}
	return nil
}

// storeSum records the checksum of a chunk for which the index has none. By that, its bytes on disk can be checked.
func (c *Copy) storeSum(lay *Layout, chunk int, sum uint32) error {
	if lay.Chunk(chunk).HasSum {
		return nil
	}
	f, err := c.Folder.OpenMeta(disk.Sums, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	defer f.Close()
	if c.State() == Discarded {
		return ErrDiscarded
	}
	_, err = f.WriteAt(binary.LittleEndian.AppendUint32(nil, sum), int64(chunk)*sumBytes)
	return disk.Fault(err)
}

// sums returns the checksum that each chunk of a run had when it was fetched. One that is lost is 0, and
// so shows as damage.
func (c *Copy) sums(lay *Layout, run chunks.Run) (sum func(chunk int) uint32, err error) {
	stored := make([]byte, (run.End-run.First)*sumBytes)
	if err := c.readMeta(disk.Sums, stored, int64(run.First)*sumBytes); disk.IsExhaustion(err) || disk.IsHung(err) {
		return nil, err
	}
	return func(n int) uint32 {
		if chunk := lay.Chunk(n); chunk.HasSum {
			return chunk.Sum
		}
		return binary.LittleEndian.Uint32(stored[(n-run.First)*sumBytes:])
	}, nil
}
