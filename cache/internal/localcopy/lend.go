package localcopy

import (
	"context"
	"hash/crc32"
	"sync"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// A lender gives what it has on its disk, and checks it on the way. It fetches nothing and repairs nothing.

const lendBytes = 256 << 10

var lendBuffers = sync.Pool{New: func() any { return new([lendBytes]byte) }}

// loan is the chunks of a borrower that one run of a lender's chunks has.
type loan struct {
	ours, theirs chunks.Run
	from         *lender // nil if no lender has them
}

// bestLoan covers the first chunk of a run, and perhaps more.
func bestLoan(lenders []lender, lay *Layout, wanted chunks.Run) loan {
	for i := range lenders {
		if offer, has := lenders[i].offer(lay, wanted); has {
			return offer
		}
	}
	return loan{ours: chunks.One(wanted.First)}
}

// offer reports whether the lender has the first chunk of a run.
func (l *lender) offer(lay *Layout, wanted chunks.Run) (offer loan, has bool) {
	n := wanted.First
	if l.Twin {
		one := chunks.One(n)
		// Another release may have cut the same bytes into other chunks.
		return loan{one, one, l}, l.lay.Chunks() == lay.Chunks() && l.lay.Chunk(n) == lay.Chunk(n) && l.has(one)
	}
	first := lay.FirstPiece(n)
	theirs, found := l.sameMember(lay, first.File)
	if !found || lay.IsSplit(first.File) && l.isSlowToEnter(theirs) {
		return loan{}, false
	}
	ours := chunks.Run{First: n, End: min(wanted.End, lay.fileRun(first.File).End)}
	last := lay.FirstPiece(ours.End - 1)
	// It must have all of the member, since only that can be held against its CRC.
	return loan{ours, l.lay.Run(theirs, first.Offset, last.Offset+last.Length-first.Offset), l}, l.has(l.lay.fileRun(theirs))
}

// isSlowToEnter reports whether a part of a large member would take reading all of it: each time if it is one
// chunk, and else once for its check.
func (l *lender) isSlowToEnter(file filetree.ID) bool {
	const largeBytes = 4 * chunks.BatchBytes
	checked, _ := l.splits.result(file)
	return l.lay.Entry(file).Size > largeBytes && (!l.lay.IsSplit(file) || !checked && !l.State().IsSealed())
}

func (l *lender) has(run chunks.Run) bool {
	source := l.source.Load()
	if l.lay.Format().HasWindows() && l.windowBytes.Load() == 0 {
		source = nil
	}
	for n := run.First; n < run.End; n++ {
		if chunk := l.lay.Chunk(n); !l.inTree(n) && !source.Has(chunk.SourceOffset, chunk.SourceLength) {
			return false
		}
	}
	return true
}

func (l *lender) inTree(n int) bool {
	return l.lay.Chunk(n).Size == 0 || l.Chunks.Present(l.lay.Index, n)
}

// lend is give for a borrower. One that is no twin may have a sound member where the lender's is corrupt.
func (l *lender) lend(ctx context.Context, run chunks.Run, out archive.Sink) error {
	if !l.Twin {
		if err := l.checkSplit(ctx, l.lay.FirstPiece(run.First).File); err != nil {
			return err
		}
	}
	return l.give(ctx, run, out)
}

func (l *lender) checkSplit(ctx context.Context, file filetree.ID) error {
	if !l.lay.IsSplit(file) || l.State().IsSealed() {
		return nil
	}
	l.splits.lending.Lock()
	defer l.splits.lending.Unlock()
	if checked, mismatch := l.splits.result(file); checked {
		return mismatch
	}
	sums := sumSink{}
	if err := l.give(ctx, l.lay.fileRun(file), sums); err != nil {
		return err
	}
	return l.settleSplit(file, l.lay.CheckSplit(file, func(n int) uint32 { return sums[n] }))
}

// sumSink keeps only the chunks' checksums.
type sumSink map[int]uint32

func (sumSink) Write(int, filetree.ID, int64, []byte) error { return nil }

func (s sumSink) Done(chunk int, sum uint32) error {
	s[chunk] = sum
	return nil
}

// give is archive.Index.Extract from the tree, and from the source copy where the tree lacks a chunk.
func (l *lender) give(ctx context.Context, run chunks.Run, out archive.Sink) (err error) {
	for !run.Empty() && err == nil {
		part, inTree := chunks.One(run.First), l.inTree(run.First)
		for part.End < run.End && l.inTree(part.End) == inTree {
			part.End++
		}
		if inTree {
			err = l.giveFromTree(ctx, part, out)
		} else {
			err = l.lay.Extract(ctx, fromSourceCopy{l.Copy, l.source.Load()}, part.First, part.End, out)
		}
		run.First = part.End
	}
	return err
}

func (l *lender) giveFromTree(ctx context.Context, run chunks.Run, out archive.Sink) error {
	want, err := l.sums(l.lay, run)
	if err != nil {
		return err
	}
	for n := run.First; n < run.End; n++ {
		var sum uint32
		for piece := range l.lay.Pieces(n) {
			crc, err := l.givePiece(ctx, n, piece, out)
			if err != nil {
				return err
			}
			sum += crc
		}
		if l.lay.Chunk(n).Size > 0 && sum != want(n) {
			return errMismatch
		}
		if err := out.Done(n, sum); err != nil {
			return err
		}
	}
	return nil
}

// givePiece writes to out only outside the lender's gate, so that a read which hangs can never do so later.
func (l *lender) givePiece(ctx context.Context, chunk int, piece archive.Piece, out archive.Sink) (crc uint32, err error) {
	files, buffer := l.parent.Files, lendBuffers.Get().(*[lendBytes]byte)
	for done := int64(0); done < piece.Length; done += lendBytes {
		p, offset := buffer[:min(lendBytes, piece.Length-done)], piece.Offset+done
		if !files.ReadCached(l.Folder, l.lay.Index, piece.File, p, offset) {
			if err := l.Space.Volume.Look(func() error { return files.ReadAt(l.Folder, l.lay.Index, piece.File, p, offset) }); err != nil {
				return 0, err // without the buffer, which a read that hangs may still fill
			}
		}
		if ctx.Err() != nil {
			return 0, context.Cause(ctx)
		}
		crc = crc32.Update(crc, crc32.IEEETable, p)
		if err := out.Write(chunk, piece.File, offset, p); err != nil {
			return 0, err
		}
	}
	lendBuffers.Put(buffer)
	return crc, nil
}
