package remote

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
)

// Files is every file system, addressed by URL and used with one identity's rights.
type Files struct {
	client Client
	who    Identity
}

// File is an Info with the URL that it was found by. Its Path has the symlinks resolved.
type File struct {
	Info
	URL string
}

// As gives the files as who sees them.
func (c Client) As(who Identity) Files { return Files{c, who} }

// As gives the same files with another's rights.
func (f Files) As(who Identity) Files { return f.client.As(who) }

// At returns the file system that a URL lies on, and its path there.
func (f Files) At(location string) (FS, string, error) {
	u, err := url.Parse(location)
	if err != nil {
		return FS{}, "", err
	}
	on, err := f.client.Open(u, f.who)
	return on, u.Path, err
}

// Follow is At for the file system and path that a mount table leads to, if one applies.
func (f Files) Follow(ctx context.Context, location string) (FS, string, error) {
	on, path, err := f.At(location)
	if err != nil {
		return FS{}, "", err
	}
	return on.Follow(ctx, path)
}

func (f Files) at(location string, do func(on FS, path string) error) error {
	on, path, err := f.At(location)
	if err != nil {
		return err
	}
	return do(on, path)
}

// Stat follows symlinks.
func (f Files) Stat(ctx context.Context, location string) (info File, err error) {
	err = f.at(location, func(on FS, path string) error {
		info.Info, err = on.Stat(ctx, path)
		return err
	})
	info.URL = location
	return info, err
}

// List describes a directory's children, by name. It follows symlinks.
func (f Files) List(ctx context.Context, dir string) (map[string]File, error) {
	children := map[string]File{}
	return children, f.at(dir, func(on FS, path string) error {
		found, err := on.List(ctx, path)
		for name, info := range found {
			children[name] = File{info, Join(dir, name)}
		}
		return err
	})
}

// ReadRange streams exactly length bytes of this version of a file, or fails.
func (f Files) ReadRange(ctx context.Context, file File, offset, length int64) (body io.ReadCloser, err error) {
	err = f.at(file.URL, func(on FS, _ string) error {
		body, err = on.ReadRange(ctx, file.Info, offset, length)
		return err
	})
	return body, err
}

// Copy writes the whole of a file to w, and fails if it has changed since it was described.
func (f Files) Copy(ctx context.Context, w io.Writer, file File) error {
	return f.at(file.URL, func(on FS, _ string) error {
		body, err := on.ReadRange(ctx, file.Info, 0, file.Size)
		if err != nil {
			return err
		}
		defer body.Close()
		if _, err := io.Copy(w, body); err != nil {
			return err
		}
		return on.Verify(ctx, file.Info)
	})
}

// Write is FS.Write.
func (f Files) Write(ctx context.Context, location string, perm fs.FileMode, content func(io.Writer) error) error {
	return f.at(location, func(on FS, path string) error { return on.Write(ctx, path, perm, content) })
}

// Replicate is FS.Replicate.
func (f Files) Replicate(ctx context.Context, location string) error {
	return f.at(location, func(on FS, path string) error {
		_, err := on.Replicate(ctx, path)
		return err
	})
}

// Touch makes an empty file. It gives fs.ErrExist if the name is taken.
func (f Files) Touch(ctx context.Context, location string, perm fs.FileMode) error {
	return f.Write(ctx, location, perm, func(io.Writer) error { return nil })
}

// Rename replaces a file or an empty directory at to, which must be on the same file system.
func (f Files) Rename(ctx context.Context, from, to string) error {
	target, err := url.Parse(to)
	if err != nil {
		return err
	}
	return f.at(from, func(on FS, path string) error { return on.Rename(ctx, path, target.Path) })
}

// RemoveAll deletes a tree, if it is there.
func (f Files) RemoveAll(ctx context.Context, location string) error {
	return f.at(location, func(on FS, path string) error { return on.RemoveAll(ctx, path) })
}

// Discard is FS.Discard.
func (f Files) Discard(ctx context.Context, location string) {
	if on, path, err := f.At(location); err == nil {
		on.Discard(ctx, path)
	}
}

// SetAccess sets permissions, fs.ModeSticky among them, and the group unless it is empty.
func (f Files) SetAccess(ctx context.Context, location string, perm fs.FileMode, group string) error {
	return f.at(location, func(on FS, path string) error { return on.SetAccess(ctx, path, perm, "", group) })
}

// MakeDir describes a directory, which it first makes if it is missing: with exactly perm whatever
// the umask, and below parents that anyone may enter.
func (f Files) MakeDir(ctx context.Context, dir string, perm fs.FileMode) (File, error) {
	info, err := f.Stat(ctx, dir)
	if err == nil && !info.Mode.IsDir() {
		err = fmt.Errorf("%w: %s is a file, where a directory is needed", fs.ErrInvalid, dir)
	}
	if !errors.Is(err, fs.ErrNotExist) || Join(dir, "..") == dir {
		return info, err
	}
	if _, err := f.MakeDir(ctx, Join(dir, ".."), 0o755); err != nil {
		return info, err
	}
	if err := f.at(dir, func(on FS, path string) error { return on.MkdirAll(ctx, path, perm) }); err != nil {
		return info, err
	}
	// Another user may have made it at the same moment. Then we may not set its permissions, and that user will.
	if err := f.SetAccess(ctx, dir, perm, ""); err != nil && !errors.Is(err, fs.ErrPermission) {
		return info, err
	}
	return f.Stat(ctx, dir)
}

// NameIn gives the name by which dir's file system knows this identity. Where a ticket or token
// decides that, only making a file in dir can show it.
func (f Files) NameIn(ctx context.Context, dir File) (string, error) {
	on, _, err := f.Follow(ctx, dir.URL)
	if err != nil {
		return "", err
	}
	if namer, ok := on.Reader.(Namer); ok && namer.UserName() != "" {
		return namer.UserName(), nil
	}
	probe := Join(dir.URL, ProbePrefix+rand.Text())
	if err := f.Touch(ctx, probe, 0o600); err != nil {
		return "", err
	}
	defer f.Discard(ctx, probe)
	info, err := f.Stat(ctx, probe)
	return info.Owner, err
}
