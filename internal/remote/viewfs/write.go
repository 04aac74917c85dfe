package viewfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"

	"github.com/yarnfs/yarnfs/internal/remote"
)

var errAcrossLinks = fmt.Errorf("a rename from one file system to another is %w", remote.ErrUnsupported)

// change calls do for a path on a real file system.
func (v *view) change(ctx context.Context, name string, do func(on remote.FS, at place) error) error {
	at, err := v.locate(ctx, name)
	if err == nil && at.folder != nil {
		err = errReadOnly
	}
	if err != nil {
		return v.named(name, err)
	}
	on, err := v.backend.direct.Open(at.url, v.who)
	if err == nil {
		err = do(on, at)
	}
	return v.named(name, err)
}

// makeParent is for a new name in a folder of the table, which the fallback link's file system may not have yet.
func (v *view) makeParent(ctx context.Context, name string, on remote.FS, at place) error {
	if !at.byFallback {
		return nil
	}
	if own, err := v.IsOwnFolder(ctx, path.Dir(path.Clean(name))); !own {
		return err
	}
	return on.MkdirAll(ctx, path.Dir(at.url.Path), 0o755)
}

func (v *view) Create(ctx context.Context, name string, perm fs.FileMode) (file io.WriteCloser, err error) {
	err = v.change(ctx, name, func(on remote.FS, at place) error {
		if err := v.makeParent(ctx, name, on, at); err != nil {
			return err
		}
		file, err = on.Create(ctx, at.url.Path, perm)
		return err
	})
	return file, err
}

func (v *view) SetAccess(ctx context.Context, name string, perm fs.FileMode, owner, group string) error {
	return v.change(ctx, name, func(on remote.FS, at place) error { return on.SetAccess(ctx, at.url.Path, perm, owner, group) })
}

func (v *view) Rename(ctx context.Context, oldPath, newPath string) error {
	return v.change(ctx, oldPath, func(on remote.FS, from place) error {
		to, err := v.locate(ctx, newPath)
		switch {
		case err != nil:
			return err
		case from.mountPoint || to.mountPoint || to.folder != nil:
			return errReadOnly
		case to.url.Scheme != from.url.Scheme || to.url.Host != from.url.Host:
			return errAcrossLinks
		}
		if err := v.makeParent(ctx, newPath, on, to); err != nil {
			return err
		}
		return on.Rename(ctx, from.url.Path, to.url.Path)
	})
}

func (v *view) RemoveAll(ctx context.Context, name string) error {
	err := v.change(ctx, name, func(on remote.FS, at place) error {
		if at.mountPoint {
			return errReadOnly
		}
		return on.RemoveAll(ctx, at.url.Path)
	})
	if errors.Is(err, fs.ErrNotExist) { // no link leads there
		return nil
	}
	return err
}

func (v *view) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	if own, err := v.IsOwnFolder(ctx, name); own {
		return err
	}
	return v.change(ctx, name, func(on remote.FS, at place) error { return on.MkdirAll(ctx, at.url.Path, perm) })
}

func (v *view) Replicate(ctx context.Context, name string) (replicas int, err error) {
	err = v.change(ctx, name, func(on remote.FS, at place) error {
		replicas, err = on.Replicate(ctx, at.url.Path)
		return err
	})
	return replicas, err
}

func (v *view) ReplicateLike(ctx context.Context, name, model string) error {
	return v.change(ctx, name, func(on remote.FS, at place) error {
		like, err := v.locate(ctx, model)
		replicator, ok := on.Writer.(remote.Replicator)
		if err != nil || !ok || like.url.Scheme != at.url.Scheme || like.url.Host != at.url.Host {
			return err
		}
		return replicator.ReplicateLike(ctx, at.url.Path, like.url.Path)
	})
}
