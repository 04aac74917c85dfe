package localcopy

import (
	"cmp"
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

const sumBytes = 4

// target is what an extraction is for: a batch, or the repair of a file.
type target interface {
	// Run covers the chunks that are still wanted.
	Run() chunks.Run
	Wants(chunk int) bool
	// ClaimRest says that the archive will be read from its start, so that more may be wanted.
	ClaimRest()
	Write(file filetree.ID, offset int64, p []byte) error
	// Arrived follows the writes of a chunk, once its bytes are known to be of the item's version.
	Arrived(chunk int)
}

// extraction moves chunks from the source to a target. It is both ends of archive.Index.Extract.
type extraction struct {
	copy   *Copy
	lay    *Layout
	src    remote.FS
	target target
	// unsummed has the chunks that were written, but for which the index has no checksum.
	unsummed []chunkSum
}

type chunkSum struct {
	chunk int
	sum   uint32
}

func (c *Copy) extract(ctx context.Context, lay *Layout, to target) error {
	return c.parent.Origin.Do(ctx, func(src remote.FS) error {
		return (&extraction{copy: c, lay: lay, src: src, target: to}).run(ctx)
	})
}

func (x *extraction) run(ctx context.Context) error {
	run, top := x.target.Run(), x.lay.parts[0].Info
	if run.Empty() {
		return nil
	}
	err := x.lay.Extract(ctx, x, run.First, run.End, x)
	passing := ctx.Err() != nil || errors.Is(err, remote.ErrUnavailable) || errors.Is(err, remote.ErrCredentials)
	if errors.Is(err, archive.ErrWindow) && !passing {
		if gone := x.src.Verify(ctx, top); errors.Is(gone, fs.ErrNotExist) {
			return gone // the index was deleted with its archive
		}
		x.copy.parent.Log.Warn("the published index is gone; reading the archive from its start", "url", x.copy.parent.Spec.URL, "error", err)
		x.target.ClaimRest()
		err = x.lay.Extract(ctx, x, 0, x.target.Run().End, x)
	}
	if errors.Is(err, archive.ErrCorrupt) {
		err = cmp.Or(x.src.Verify(ctx, top), err) // the bytes may be those of a new version
	}
	if err != nil && !errors.Is(err, archive.ErrCorrupt) {
		return err
	}
	// The chunks before a corrupt one must arrive, since the first that has not gets the blame.
	return cmp.Or(x.storeSums(ctx), err)
}

func (x *extraction) Write(chunk int, file filetree.ID, offset int64, p []byte) error {
	if !x.target.Wants(chunk) {
		return nil
	}
	return disk.Fault(x.target.Write(file, offset, p))
}

func (x *extraction) Done(chunk int, sum uint32) error {
	switch {
	case !x.target.Wants(chunk):
	case x.lay.Chunk(chunk).HasSum:
		x.target.Arrived(chunk)
	default:
		x.unsummed = append(x.unsummed, chunkSum{chunk, sum})
	}
	return nil
}

// storeSums lets the unsummed chunks arrive, once their source is seen to be unchanged. It records the
// checksum of each, by which its bytes on disk can be checked later.
func (x *extraction) storeSums(ctx context.Context) error {
	if len(x.unsummed) == 0 {
		return nil
	}
	f, err := x.copy.Folder.OpenMeta(disk.Sums, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return err
	}
	defer f.Close()
	if x.copy.State() == Discarded {
		return ErrDiscarded
	}
	verified := -1
	for _, s := range x.unsummed {
		if part := x.lay.Chunk(s.chunk).Part; part != verified {
			if err := x.src.Verify(ctx, x.lay.parts[part].Info); err != nil {
				return err
			}
			verified = part
		}
		if _, err := f.WriteAt(binary.LittleEndian.AppendUint32(nil, s.sum), int64(s.chunk)*sumBytes); err != nil {
			return disk.Fault(err)
		}
		x.target.Arrived(s.chunk)
	}
	return nil
}

// sums returns the checksum that each chunk of a run had when it was fetched. One that is lost is 0, and
// so shows as damage.
func (c *Copy) sums(lay *Layout, run chunks.Run) (sum func(chunk int) uint32, err error) {
	stored := make([]byte, (run.End-run.First)*sumBytes)
	if f, err := c.Folder.OpenMeta(disk.Sums, os.O_RDONLY); err == nil {
		_, _ = f.ReadAt(stored, int64(run.First)*sumBytes)
		_ = f.Close()
	} else if disk.IsExhaustion(err) {
		return nil, err
	}
	return func(n int) uint32 {
		if chunk := lay.Chunk(n); chunk.HasSum {
			return chunk.Sum
		}
		return binary.LittleEndian.Uint32(stored[(n-run.First)*sumBytes:])
	}, nil
}

func (x *extraction) ReadRange(ctx context.Context, part int, offset, length int64) (io.ReadCloser, error) {
	return x.src.ReadRange(ctx, x.lay.parts[part].Info, offset, length)
}

// ReadIndex reads gzip windows: from beside the copy if this node made the index, and else from the
// published one. It need not trust either, since the table in memory has each window's checksum.
func (x *extraction) ReadIndex(ctx context.Context, offset, length int64) ([]byte, error) {
	p := make([]byte, length)
	if f, err := x.copy.Folder.OpenMeta(disk.Windows, os.O_RDONLY); err == nil {
		defer f.Close()
		_, err = f.ReadAt(p, offset)
		return p, err
	}
	if info := x.copy.published.Load(); info != nil && x.src.ReadAt(ctx, *info, p, offset) == nil {
		return p, nil
	}
	// Another node may have published the same index anew, which makes it another file.
	info, err := x.src.Stat(ctx, sidecar.Index.Path(x.lay.parts[0].Info.Path))
	if err != nil {
		return nil, err
	}
	if offset+length > info.Size {
		return nil, fmt.Errorf("%s: %w", x.src.URL(info.Path), remote.ErrChanged)
	}
	x.copy.published.Store(&info)
	return p, x.src.ReadAt(ctx, info, p, offset)
}
