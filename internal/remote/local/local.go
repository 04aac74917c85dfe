// Package local is the client of this machine's files. A root process reads them with each user's own rights.
package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"os"
	"path"
	"strconv"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/remote"
)

const aclAttribute = "system.posix_acl_access"

// Backend keeps what the users of local files share. The zero value is ready for use.
type Backend struct{ mounts mountTable }

// Open returns this machine's files, as who sees them.
func (b *Backend) Open(u *url.URL, who remote.Identity) (remote.ReadWriter, error) {
	if u.Host != "" && u.Host != "localhost" {
		return nil, fmt.Errorf("%s: a file URL with a host is %w; write file:///path", u.Redacted(), remote.ErrUnsupported)
	}
	return b.as(who), nil
}

func (b *Backend) as(who remote.Identity) *localFS {
	return &localFS{&b.mounts, account.Account{UID: who.UID, GID: who.GID, Groups: who.Groups}}
}

// Close makes later calls fail.
func (b *Backend) Close() { b.mounts.close() }

// localFS is this machine's files, as one user sees them.
type localFS struct {
	mounts *mountTable
	user   account.Account
}

// runLocal does work with the user's rights. It stops waiting when ctx ends, since a path may lie
// on a network file system that hangs.
func runLocal[T any](ctx context.Context, l *localFS, op, name string, work func() (T, error), discard func(T)) (T, error) {
	value, err := remote.Detach(ctx, func() (value T, err error) {
		err = l.user.Do(func() error {
			value, err = work()
			return err
		})
		return value, err
	}, discard)
	return value, remote.OpError(op, "file://"+name, err)
}

func (l *localFS) Stat(ctx context.Context, name string) (remote.Info, error) {
	info, err := runLocal(ctx, l, "stat", name, func() (remote.Info, error) { return l.stat(name) }, nil)
	if err != nil {
		return remote.Info{}, err
	}
	return accountNames{}.apply(info), nil
}

// stat leaves the owner and group as numbers.
func (l *localFS) stat(name string) (remote.Info, error) {
	at, err := l.resolve(name, true)
	if err != nil {
		return remote.Info{}, err
	}
	defer at.close()
	info, err := at.info()
	if err != nil {
		return remote.Info{}, err
	}
	size, err := unix.Lgetxattr(at.path, aclAttribute, nil)
	info.HasACL = err == nil && size > 0
	return info, nil
}

func (l *localFS) List(ctx context.Context, name string) (map[string]remote.Info, error) {
	children, err := runLocal(ctx, l, "list", name, func() (map[string]remote.Info, error) {
		dir, info, err := l.open(name)
		if err != nil {
			return nil, err
		}
		defer dir.Close()
		if !info.Mode.IsDir() {
			return nil, remote.ErrNotDirectory
		}
		names, err := dir.Readdirnames(0)
		if err != nil {
			return nil, err
		}
		children := make(map[string]remote.Info, len(names))
		for _, child := range names {
			info, err := l.stat(path.Join(info.Path, child))
			switch {
			case ctx.Err() != nil:
				return nil, context.Cause(ctx)
			case err == nil:
				children[child] = info
			case !errors.Is(err, fs.ErrNotExist): // Hadoop too leaves out dangling links
				return nil, fmt.Errorf("%s: %w", child, err)
			}
		}
		return children, nil
	}, nil)
	names := accountNames{}
	for child, info := range children {
		children[child] = names.apply(info)
	}
	return children, err
}

// open opens a regular file or a directory for reading.
func (l *localFS) open(name string) (*os.File, remote.Info, error) {
	at, err := l.resolve(name, true)
	if err != nil {
		return nil, remote.Info{}, err
	}
	defer at.close()
	// Look first, because merely opening a device can have effects.
	if _, err := at.info(); err != nil {
		return nil, remote.Info{}, err
	}
	file, err := at.open(unix.O_RDONLY|unix.O_NONBLOCK|unix.O_NOCTTY, 0)
	if err != nil {
		return nil, remote.Info{}, err
	}
	info, err := fileInfo(file)
	if err != nil {
		_ = file.Close()
		return nil, remote.Info{}, err
	}
	return file, info, nil
}

// openVersion finds a version at its path, or where a push has set it aside.
func (l *localFS) openVersion(ctx context.Context, file remote.Info) (*os.File, error) {
	return runLocal(ctx, l, "read", file.Path, func() (*os.File, error) {
		opened, err := l.openAt(file.Path, file)
		if err == nil {
			return opened, nil
		}
		aside, asideErr := l.openAt(remote.AsidePath(file), file)
		if asideErr != nil {
			return nil, err
		}
		return aside, nil
	}, func(opened *os.File) { _ = opened.Close() })
}

func (l *localFS) openAt(name string, file remote.Info) (*os.File, error) {
	opened, now, err := l.open(name)
	if err != nil {
		return nil, remote.GoneIfMissing(err)
	}
	if err := sameFile(file, now); err != nil {
		_ = opened.Close()
		return nil, err
	}
	return opened, nil
}

func sameFile(file, now remote.Info) error {
	switch err := remote.SameContent(file, now); {
	case err != nil:
		return err
	case now.Mode.IsDir():
		return remote.ErrIsDirectory
	case now.ChangeTime != file.ChangeTime && (accountNames{}).apply(now).Owner != file.Owner:
		// A deleted file's inode number is soon reused. The new file's owner could give it the old size and time.
		return fmt.Errorf("%w: it has another owner", remote.ErrChanged)
	}
	return nil
}

func (l *localFS) CheckRead(ctx context.Context, file remote.Info) error {
	opened, err := l.openVersion(ctx, file)
	if err != nil {
		return err
	}
	return opened.Close()
}

func (l *localFS) ReadRange(ctx context.Context, file remote.Info, offset, length int64) (io.ReadCloser, error) {
	if err := remote.CheckRange(file, offset, length); err != nil {
		return nil, remote.OpError("read", "file://"+file.Path, err)
	}
	opened, err := l.openVersion(ctx, file)
	if err != nil {
		return nil, err
	}
	return &localRange{ctx: ctx, file: opened, version: file, offset: offset, left: length}, nil
}

func (l *localFS) Verify(ctx context.Context, file remote.Info) error {
	_, err := runLocal(ctx, l, "verify", file.Path, func() (none struct{}, err error) {
		err = l.verifyInPlace(file)
		if err != nil && l.isAside(file) {
			return none, nil
		}
		return none, err
	}, nil)
	return err
}

func (l *localFS) verifyInPlace(file remote.Info) error {
	now, err := l.stat(file.Path)
	if err != nil {
		return remote.GoneIfMissing(err)
	}
	if err = remote.SameContent(file, now); err == nil && now.ChangeTime != file.ChangeTime {
		err = fmt.Errorf("%w: its content, permissions or links changed, though its modification time is the same", remote.ErrChanged)
	}
	return err
}

// isAside reports whether a push has set this version aside. That gave the file a new change time, but the
// folder's name vouches for the one that it had until then.
func (l *localFS) isAside(file remote.Info) bool {
	name := remote.AsidePath(file)
	now, err := l.stat(name)
	return err == nil && now.Path == name && sameFile(file, now) == nil
}

type localRange struct {
	ctx          context.Context
	file         *os.File
	version      remote.Info
	offset, left int64
}

func (r *localRange) Read(b []byte) (int, error) {
	if r.left == 0 {
		return 0, io.EOF
	}
	b = b[:min(int64(len(b)), r.left)]
	if err := r.readFull(b); err != nil {
		return 0, remote.OpError("read", "file://"+r.version.Path, err)
	}
	r.offset += int64(len(b))
	r.left -= int64(len(b))
	return len(b), nil
}

func (r *localRange) readFull(b []byte) error {
	if r.ctx.Err() != nil {
		return context.Cause(r.ctx)
	}
	_, err := r.file.ReadAt(b, r.offset)
	if errors.Is(err, io.EOF) {
		return fmt.Errorf("%w: it was truncated", remote.ErrChanged)
	}
	if err != nil || int64(len(b)) < r.left {
		return err
	}
	// Check the file again before giving out the last bytes, so that a range that was rewritten meanwhile fails.
	now, err := fileInfo(r.file)
	if err != nil {
		return err
	}
	return remote.SameContent(r.version, now)
}

func (r *localRange) Close() error { return r.file.Close() }

func fileInfo(file *os.File) (remote.Info, error) {
	var stat unix.Stat_t
	if err := unix.Fstat(int(file.Fd()), &stat); err != nil {
		return remote.Info{}, err
	}
	return localInfo(file.Name(), &stat)
}

func localInfo(name string, stat *unix.Stat_t) (remote.Info, error) {
	info := remote.Info{
		Path:       name,
		Size:       stat.Size,
		ModTime:    time.Unix(stat.Mtim.Unix()),
		Mode:       fs.FileMode(stat.Mode).Perm(),
		Owner:      strconv.FormatUint(uint64(stat.Uid), 10),
		Group:      strconv.FormatUint(uint64(stat.Gid), 10),
		FileID:     stat.Ino,
		ChangeTime: stat.Ctim.Nano(),
	}
	switch stat.Mode & unix.S_IFMT {
	case unix.S_IFREG:
	case unix.S_IFDIR:
		info.Mode, info.Size = info.Mode|fs.ModeDir, 0
	default:
		return remote.Info{}, fmt.Errorf("a pipe, socket or device is %w as a source", remote.ErrUnsupported)
	}
	return info, nil
}
