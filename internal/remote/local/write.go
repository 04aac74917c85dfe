package local

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/remote"
)

func (l *localFS) change(ctx context.Context, op, name string, work func() error) error {
	_, err := runLocal(ctx, l, op, name, func() (struct{}, error) { return struct{}{}, work() }, nil)
	return err
}

func (l *localFS) Create(ctx context.Context, name string, perm fs.FileMode) (io.WriteCloser, error) {
	file, err := runLocal(ctx, l, "create", name, func() (*os.File, error) {
		at, err := l.resolve(name, false)
		if err != nil {
			return nil, err
		}
		defer at.close()
		file, err := at.open(unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, perm)
		if err != nil {
			return nil, err
		}
		// The umask may have taken some of the permissions away.
		if err := file.Chmod(perm.Perm()); err != nil {
			_ = file.Close()
			return nil, err
		}
		return file, nil
	}, func(file *os.File) { _ = file.Close() })
	if err != nil {
		return nil, err
	}
	return localWriter{ctx, file}, nil
}

type localWriter struct {
	ctx  context.Context
	file *os.File
}

func (w localWriter) Write(b []byte) (n int, err error) {
	if err = context.Cause(w.ctx); err == nil {
		n, err = w.file.Write(b)
	}
	return n, remote.OpError("write", "file://"+w.file.Name(), err)
}

func (w localWriter) Close() error {
	err := context.Cause(w.ctx)
	if err == nil {
		err = w.file.Sync()
	}
	return remote.OpError("write", "file://"+w.file.Name(), errors.Join(err, w.file.Close()))
}

func (l *localFS) SetAccess(ctx context.Context, name string, perm fs.FileMode, owner, group string) error {
	uid, gid, err := accountNumbers(owner, group)
	if err != nil {
		return remote.OpError("set access to", "file://"+name, err)
	}
	return l.change(ctx, "set access to", name, func() error {
		file, _, err := l.open(name)
		if err != nil {
			return err
		}
		defer file.Close()
		// Shut others out while the group and the ACL change.
		if err := file.Chmod(perm & 0o700); err != nil {
			return err
		}
		err = unix.Fremovexattr(int(file.Fd()), aclAttribute)
		if err != nil && !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOTSUP) {
			return err
		}
		if err := file.Chown(uid, gid); err != nil {
			return err
		}
		return file.Chmod(perm & (fs.ModePerm | fs.ModeSticky))
	})
}

func (l *localFS) Rename(ctx context.Context, oldPath, newPath string) error {
	return l.changeNames(ctx, "rename", oldPath, newPath, unix.Renameat)
}

func (l *localFS) Link(ctx context.Context, oldPath, newPath string) error {
	return l.changeNames(ctx, "link", oldPath, newPath, func(oldDir int, oldName string, newDir int, newName string) error {
		return unix.Linkat(oldDir, oldName, newDir, newName, 0)
	})
}

func (l *localFS) changeNames(ctx context.Context, op, oldPath, newPath string, call func(int, string, int, string) error) error {
	return l.change(ctx, op, oldPath, func() error {
		from, err := l.resolve(oldPath, false)
		if err != nil {
			return err
		}
		defer from.close()
		to, err := l.resolve(newPath, false)
		if err != nil {
			return err
		}
		defer to.close()
		return call(from.dir, from.name, to.dir, to.name)
	})
}

func (l *localFS) RemoveAll(ctx context.Context, name string) error {
	return l.change(ctx, "remove", name, func() error {
		at, err := l.resolve(name, false)
		if errors.Is(err, fs.ErrNotExist) {
			return nil
		}
		if err != nil {
			return err
		}
		defer at.close()
		// The descriptor keeps the parent from being swapped for a symlink meanwhile.
		return os.RemoveAll(fmt.Sprintf("/proc/self/fd/%d/%s", at.dir, at.name))
	})
}

func (l *localFS) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	return l.change(ctx, "make directory", name, func() error { return l.mkdirAll(path.Clean(name), perm) })
}

func (l *localFS) mkdirAll(name string, perm fs.FileMode) error {
	info, err := l.stat(name)
	switch {
	case err == nil && info.Mode.IsDir():
		return nil
	case err == nil:
		return fs.ErrExist
	case !errors.Is(err, fs.ErrNotExist):
		return err
	}
	if err := l.mkdirAll(path.Dir(name), perm|0o300); err != nil {
		return err
	}
	at, err := l.resolve(name, false)
	if err != nil {
		return err
	}
	defer at.close()
	err = unix.Mkdirat(at.dir, at.name, uint32(perm.Perm()))
	if info, _ := l.stat(name); info.Mode.IsDir() {
		return nil // someone else may have made it meanwhile
	}
	return err
}
