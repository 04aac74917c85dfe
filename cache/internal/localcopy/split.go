package localcopy

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// A split member is a large stored zip member. It is served by range, though its one CRC covers all of its
// chunks. That CRC is checked as soon as a job may have been given every chunk. So the read that would
// complete a bad member fails, as does each read of it from then on.
//
// A job may have been given chunks that this copy lacks: by the start pack, by an earlier copy, or by an
// earlier server that died before it stored its progress. The kernel keeps those pages, so the chunks count
// as served. On disk that is any entry of disk.Sums but 0, since a chunk's sum is written before it is served.

// servedMark stands in disk.Sums for a chunk that was served from elsewhere, until the chunk is fetched.
const servedMark = 0xffffffff

// splitMembers is what a copy knows of them.
type splitMembers struct {
	results  sync.Map              // a member's id to the result of its check
	failure  atomic.Pointer[error] // of any one
	lending  sync.Mutex            // held to check one for a borrower, who asks for several parts at once
	recalled atomic.Bool           // the chunk table knows all that has been served
}

// result reports whether a member has been checked against its CRC, and if so whether it has failed.
func (s *splitMembers) result(file filetree.ID) (checked bool, mismatch error) {
	stored, checked := s.results.Load(file)
	mismatch, _ = stored.(error)
	return checked, mismatch
}

// CheckSplit must pass before any read of a file of a partial copy is answered.
func (c *Copy) CheckSplit(ctx context.Context, lay *Layout, file filetree.ID) error {
	if !lay.IsSplit(file) {
		return nil
	}
	if checked, mismatch := c.splits.result(file); checked {
		return mismatch
	}
	run := lay.fileRun(file)
	if !c.Chunks.AllServed(lay.Index, run) {
		return nil
	}
	mismatch, err := c.sumSplit(lay, file)
	if mismatch != nil { // which may only mean that chunks are missing
		if err := c.Ensure(ctx, lay, run); err != nil {
			return err
		}
		mismatch, err = c.sumSplit(lay, file)
	}
	if mismatch != nil {
		err = c.confirmSums(ctx, lay, file)
	}
	if err != nil {
		return err
	}
	return c.settleSplit(file, mismatch)
}

// settleSplit keeps the result of a member's check, and returns it.
func (c *Copy) settleSplit(file filetree.ID, mismatch error) error {
	if _, raced := c.splits.results.LoadOrStore(file, mismatch); !raced && mismatch != nil {
		c.splits.failure.Store(&mismatch)
		c.parent.Item.Corrupted(c, file)
	}
	return mismatch
}

// sumSplit takes the chunks that are missing from the start pack, so that they need not be fetched.
func (c *Copy) sumSplit(lay *Layout, file filetree.ID) (mismatch, err error) {
	stored, err := c.sums(lay, lay.fileRun(file))
	if err != nil {
		return nil, err
	}
	var content []byte
	return lay.CheckSplit(file, func(n int) uint32 {
		if c.Chunks.Present(lay.Index, n) {
			return stored(n)
		}
		piece := lay.FirstPiece(n)
		content = slices.Grow(content[:0], int(piece.Length))[:piece.Length]
		if !c.parent.Item.ReadPack(c, lay, lay.Entry(file), content, piece.Offset) {
			return 0
		}
		return crc32.ChecksumIEEE(content)
	}), nil
}

// confirmSums makes sure that our own record of the checksums is right, before the archive is blamed.
func (c *Copy) confirmSums(ctx context.Context, lay *Layout, file filetree.ID) error {
	run := lay.fileRun(file)
	found, err := c.FindDamage(ctx, lay, nil, run)
	if err == nil && (len(found.Files) > 0 || c.Chunks.Count(lay.Index, run).Missing > 0) {
		return DamagedFile{error: errMismatch, File: file}
	}
	return err
}

// FirstPiece returns that of a chunk. A chunk of a split member has no other.
func (lay *Layout) FirstPiece(chunk int) (first archive.Piece) {
	for first = range lay.Pieces(chunk) {
		break
	}
	return first
}

// MarkServed notes the chunks of split members that a job may have read from elsewhere, and returns them.
func (c *Copy) MarkServed(lay *Layout, served func(chunk int) bool) (marked []int) {
	for file := range lay.SplitMembers() {
		run := lay.fileRun(file)
		for n := run.First; n < run.End; n++ {
			if served(n) {
				c.Chunks.MarkServed(lay.Index, n)
				marked = append(marked, n)
			}
		}
	}
	return marked
}

// StoreServed makes marks outlast this server. It is only for a new copy, which has fetched nothing, and
// runs behind its gate.
func (c *Copy) StoreServed(marked []int) error {
	if len(marked) == 0 {
		return nil
	}
	sums := make([]byte, (slices.Max(marked)+1)*sumBytes)
	for _, n := range marked {
		binary.LittleEndian.PutUint32(sums[n*sumBytes:], servedMark)
	}
	return c.Folder.WriteMeta(disk.Sums, func(w io.Writer) error {
		_, err := w.Write(sums)
		return err
	})
}

// recallServed reads the marks back, once.
func (c *Copy) recallServed(lay *Layout) error {
	if c.State().IsSealed() || c.splits.recalled.Load() {
		return nil
	}
	sum, err := c.sums(lay, lay.All())
	if err == nil {
		c.MarkServed(lay, func(n int) bool { return sum(n) != 0 })
		c.splits.recalled.Store(true)
	}
	return err
}

// inheritServed takes over what a job may have read from the copy that this one replaces, unless that has
// passed its check. Where nothing is known of the old copy, the job may have read anything.
func (c *Copy) inheritServed(lay *Layout, old *Copy) error {
	served := c.MarkServed(lay, func(n int) bool {
		if old == nil {
			return true
		}
		if checked, mismatch := old.splits.result(lay.FirstPiece(n).File); old.Folder.Linked() || checked && mismatch == nil {
			return false
		}
		return !old.splits.recalled.Load() || old.Chunks.AllServed(lay.Index, chunks.One(n))
	})
	return c.StoreServed(served)
}
