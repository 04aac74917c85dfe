package viewfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
)

const parallelStats = 8

var errReadOnly = fmt.Errorf("%w: a mount table's own folders and mount points cannot be changed", fs.ErrPermission)

// view is the paths under one authority, as one identity sees them.
type view struct {
	backend *Backend
	root    url.URL
	who     remote.Identity
}

func (v *view) url(name string) *url.URL {
	u := v.root
	u.Path = name
	return &u
}

// named puts the view's URL before an error, which names at most the real one.
func (v *view) named(name string, err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("%s://%s%s: %w", v.root.Scheme, v.root.Host, name, err)
}

func (v *view) locate(ctx context.Context, name string) (place, error) {
	switch {
	case ctx.Err() != nil:
		return place{}, context.Cause(ctx)
	case !path.IsAbs(name):
		return place{}, fmt.Errorf("%s: %w", strconv.Quote(name), remote.ErrNotAbsolute)
	}
	return v.backend.locate(ctx, v.url(path.Clean(name)), v.who, nil)
}

func (v *view) Follow(ctx context.Context, name string) (remote.FS, string, error) {
	at, err := v.backend.locateReal(ctx, cleaned(v.url(name)), v.who)
	if err == nil && at.folder != nil {
		err = errReadOnly
	}
	if err != nil {
		return remote.FS{}, "", v.named(name, err)
	}
	on, err := v.backend.direct.Open(at.url, v.who)
	return on, at.url.Path, v.named(name, err)
}

func (v *view) IsOwnFolder(ctx context.Context, name string) (bool, error) {
	at, err := v.locate(ctx, name)
	return at.folder != nil, v.named(name, err)
}

func (v *view) Direct(target string) (remote.FS, string, error) {
	u, err := url.Parse(target)
	if err != nil {
		return remote.FS{}, "", err
	}
	if v.backend.direct[schemeOf(u)] == nil {
		return remote.FS{}, "", fmt.Errorf("%s: %w", target, remote.ErrIsDirectory) // a folder of a table
	}
	on, err := v.backend.direct.Open(u, v.who)
	return on, u.Path, err
}

// folderInfo has Hadoop's mode. Hadoop gives the time at which the client started, and we give a fixed one, so
// that all nodes agree. Its Target is a viewfs URL under an overloaded scheme too, so that it passes for no real folder.
func (v *view) folderInfo(name string) remote.Info {
	target := url.URL{Scheme: scheme.ViewFS.Name, Host: v.root.Host, Path: name}
	return remote.Info{Path: name, ModTime: time.Unix(1, 0), Mode: fs.ModeDir | 0o555, Target: target.String()}
}

// inView gives a file of a real file system its path in the view.
func inView(on remote.FS, info remote.Info, name string) remote.Info {
	info.Path, info.Target = name, on.URL(info.Path)
	return info
}

func (v *view) Stat(ctx context.Context, name string) (remote.Info, error) {
	info, err := v.stat(ctx, name)
	return info, v.named(name, err)
}

func (v *view) stat(ctx context.Context, name string) (remote.Info, error) {
	at, err := v.locate(ctx, name)
	if err != nil {
		return remote.Info{}, err
	}
	if at.folder != nil {
		return v.folderInfo(path.Clean(name)), nil
	}
	on, err := v.backend.direct.Open(at.url, v.who)
	if err != nil {
		return remote.Info{}, err
	}
	info, err := on.Stat(ctx, at.url.Path)
	if err != nil {
		return remote.Info{}, err
	}
	return inView(on, info, path.Clean(name)), nil
}

func (v *view) List(ctx context.Context, name string) (map[string]remote.Info, error) {
	children, err := v.list(ctx, name)
	return children, v.named(name, err)
}

func (v *view) list(ctx context.Context, name string) (map[string]remote.Info, error) {
	at, err := v.locate(ctx, name)
	if err != nil {
		return nil, err
	}
	dir := path.Clean(name)
	children, elsewhere, err := v.listReal(ctx, dir)
	if at.folder != nil {
		if err != nil && !errors.Is(err, fs.ErrNotExist) && !errors.Is(err, remote.ErrNotDirectory) {
			return nil, err
		}
		elsewhere = slices.AppendSeq(elsewhere, maps.Keys(at.folder.children))
	} else if err != nil {
		return nil, err
	}
	slices.Sort(elsewhere)
	elsewhere = slices.DeleteFunc(slices.Compact(elsewhere), func(child string) bool { return child == "" || child == "." || child == ".." })
	return children, v.addEach(ctx, children, dir, elsewhere)
}

// listReal lists the real directory behind dir. It gives only the names of the children that the tables lead
// somewhere else.
func (v *view) listReal(ctx context.Context, dir string) (children map[string]remote.Info, elsewhere []string, err error) {
	children = map[string]remote.Info{}
	at, err := v.backend.locateReal(ctx, v.url(dir), v.who)
	if err != nil || at.folder != nil {
		return children, nil, err
	}
	on, err := v.backend.direct.Open(at.url, v.who)
	if err != nil {
		return children, nil, err
	}
	found, err := on.List(ctx, at.url.Path)
	for child, info := range found {
		name := path.Join(dir, child)
		own, err := v.locate(ctx, name)
		if err == nil && own.folder == nil && own.url.String() == remote.Join(at.url.String(), child) {
			children[child] = inView(on, info, name)
		} else {
			elsewhere = append(elsewhere, child)
		}
	}
	return children, elsewhere, err
}

// addEach looks these children up one by one. A link that cannot be followed is shown as a folder, so that it
// spoils no listing, and whoever goes into it is told why.
func (v *view) addEach(ctx context.Context, children map[string]remote.Info, dir string, names []string) error {
	found := make([]remote.Info, len(names))
	err := background.ForEach(ctx, len(names), parallelStats, func(ctx context.Context, i int) (err error) {
		name := path.Join(dir, names[i])
		found[i], err = v.stat(ctx, name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			found[i] = v.folderInfo(name)
		}
		return context.Cause(ctx)
	})
	for i, info := range found {
		if info.Path != "" {
			children[names[i]] = info
		}
	}
	return err
}

// onFile calls do with the file as it is on its real file system. One without a Target was found by an hdfs URL
// when no table applied.
func (v *view) onFile(file remote.Info, do func(on remote.FS, file remote.Info) error) error {
	name, target := file.Path, file.Target
	if target == "" {
		target = v.url(name).String()
	}
	on, realPath, err := v.Direct(target)
	if err == nil {
		file.Path, file.Target = realPath, ""
		err = do(on, file)
	}
	return v.named(name, err)
}

func (v *view) CheckRead(ctx context.Context, file remote.Info) error {
	return v.onFile(file, func(on remote.FS, file remote.Info) error { return on.CheckRead(ctx, file) })
}

func (v *view) Verify(ctx context.Context, file remote.Info) error {
	return v.onFile(file, func(on remote.FS, file remote.Info) error { return on.Verify(ctx, file) })
}

func (v *view) ReadRange(ctx context.Context, file remote.Info, offset, length int64) (body io.ReadCloser, err error) {
	err = v.onFile(file, func(on remote.FS, file remote.Info) error {
		body, err = on.ReadRange(ctx, file, offset, length)
		return err
	})
	if err != nil {
		return nil, err
	}
	return namedBody{body, v, file.Path}, nil
}

type namedBody struct {
	io.ReadCloser
	view *view
	name string
}

func (b namedBody) Read(p []byte) (int, error) {
	n, err := b.ReadCloser.Read(p)
	if err == io.EOF { // only the bare error ends a stream
		return n, err
	}
	return n, b.view.named(b.name, err)
}

func (v *view) ProveData(ctx context.Context, file remote.Info, afresh bool) error {
	return v.onFile(file, func(on remote.FS, file remote.Info) error {
		if prover, ok := on.Reader.(remote.Prover); ok {
			return prover.ProveData(ctx, file, afresh)
		}
		return nil
	})
}

func (v *view) Checksum(ctx context.Context, file remote.Info) (sum string, err error) {
	err = v.onFile(file, func(on remote.FS, file remote.Info) error {
		sum, err = remote.Checksum(ctx, on.Reader, file)
		return err
	})
	return sum, err
}
