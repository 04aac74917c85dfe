package localcopy

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/sourcecopy"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

// fromSource is the input that reads the source, with one lessee's rights.
type fromSource struct {
	copy *Copy
	lay  *Layout
	src  remote.FS
}

func (in fromSource) ReadRange(ctx context.Context, part int, offset, length int64) (io.ReadCloser, error) {
	return in.src.ReadRange(ctx, in.lay.parts[part].Info, offset, length)
}

// ReadIndex reads gzip windows: from beside the copy if they are there, and else from the published index.
// It need not trust either, since the table in memory has each window's checksum.
func (in fromSource) ReadIndex(ctx context.Context, offset, length int64) ([]byte, error) {
	if p, err := in.copy.readWindows(offset, length); err == nil {
		return p, nil
	}
	p := make([]byte, length)
	if info := in.copy.published.Load(); info != nil && in.src.ReadAt(ctx, *info, p, offset) == nil {
		return p, nil
	}
	// Another node may have published the same index anew, which makes it another file.
	info, err := sidecar.FindWindows(ctx, in.src, in.lay.parts[0].Info)
	if err != nil {
		return nil, err
	}
	if offset+length > info.Size {
		return nil, fmt.Errorf("%s: %w", in.src.URL(info.Path), remote.ErrChanged)
	}
	in.copy.published.Store(&info)
	return p, in.src.ReadAt(ctx, info, p, offset)
}

func (in fromSource) confirm(ctx context.Context, part int) error {
	return in.src.Verify(ctx, in.lay.parts[part].Info)
}

func (in fromSource) withoutWindows(ctx context.Context, failure error) error {
	if errors.Is(failure, remote.ErrUnavailable) || errors.Is(failure, remote.ErrCredentials) {
		return failure
	}
	if gone := in.confirm(ctx, 0); errors.Is(gone, fs.ErrNotExist) {
		return gone // the index was deleted with its archive
	}
	return nil
}

// fromSourceCopy is the input that needs nothing outside the node.
type fromSourceCopy struct {
	copy *Copy
	file *sourcecopy.File
}

func (in fromSourceCopy) ReadRange(_ context.Context, _ int, offset, length int64) (io.ReadCloser, error) {
	return in.file.ReadRange(offset, length)
}

func (in fromSourceCopy) ReadIndex(_ context.Context, offset, length int64) ([]byte, error) {
	return in.copy.readWindows(offset, length)
}

// confirm has nothing to do: a source copy gives only bytes that were confirmed when they arrived.
func (fromSourceCopy) confirm(context.Context, int) error { return nil }

func (in fromSourceCopy) withoutWindows(_ context.Context, failure error) error {
	switch {
	case disk.IsExhaustion(failure):
		return failure
	case !in.file.Whole(), disk.IsHung(failure):
		return sourcecopy.ErrMissing
	}
	return nil
}

// readMeta reads from a file beside the copy. After disk.IsHung, p must not be used.
func (c *Copy) readMeta(meta disk.Meta, p []byte, offset int64) error {
	return c.Space.Volume.Look(func() error {
		f, err := c.Folder.OpenMeta(meta, os.O_RDONLY)
		if err != nil {
			return err
		}
		defer f.Close()
		_, err = f.ReadAt(p, offset)
		return err
	})
}

func (c *Copy) readWindows(offset, length int64) ([]byte, error) {
	if c.Folder == nil {
		return nil, fs.ErrNotExist
	}
	p := make([]byte, length)
	if err := c.readMeta(disk.Windows, p, offset); err != nil {
		return nil, err
	}
	return p, nil
}
