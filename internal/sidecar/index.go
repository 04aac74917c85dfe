package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"path"

	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// Archive is one version of an archive, at its source.
type Archive struct {
	FS     remote.FS
	File   remote.Info
	Format archive.Format
}

// LoadIndex reads the index beside an archive. It gives nil, nil if there is none, and an error if
// there is one that must not be used.
func (t Trust) LoadIndex(ctx context.Context, a Archive, limits archive.Limits) (*archive.Index, error) {
	info, err := t.Find(ctx, a.FS, a.File, Index)
	if info == nil || err != nil {
		return nil, err
	}
	ix, err := archive.Decode(remoteFile{ctx, a.FS, *info}, info.Size, a.File.Version(), a.File.Size, limits)
	if err == nil && ix.Format() != a.Format {
		err = errors.New("it is for another format")
	}
	if errors.Is(err, archive.ErrOtherVersion) {
		return nil, fmt.Errorf("%s: %w; its owner can run `yarnfs index` on it", a.FS.URL(info.Path), archive.ErrOtherVersion)
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", a.FS.URL(info.Path), err)
	}
	return ix, nil
}

type remoteFile struct {
	ctx  context.Context
	src  remote.FS
	info remote.Info
}

func (f remoteFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.src.ReadAt(f.ctx, f.info, p, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}

// MakeIndex reads an archive, and makes the index for target: that same file, or a copy of its bytes.
func (a Archive) MakeIndex(ctx context.Context, target remote.Info, opt archive.Options) (*archive.Index, error) {
	opt.Name, opt.Version, opt.ModTime = path.Base(target.Path), target.Version(), target.ModTime
	ix, err := a.Format.Index(ctx, a, a.File.Size, opt)
	if err != nil && !errors.Is(err, archive.ErrCorrupt) {
		return nil, err
	}
	// The file may have been rewritten while it was read. Then the index is wrong, and bytes that
	// looked corrupt say nothing about either version.
	if changed := a.FS.Verify(ctx, a.File); changed != nil {
		return nil, changed
	}
	return ix, err
}

// ReadRange makes an Archive an archive.Input.
func (a Archive) ReadRange(ctx context.Context, _ int, offset, length int64) (io.ReadCloser, error) {
	return a.FS.ReadRange(ctx, a.File, offset, length)
}
