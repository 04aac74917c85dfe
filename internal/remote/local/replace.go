package local

import (
	"context"
	"errors"
	"io/fs"
	"path"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/remote"
)

// ReplaceFile writes the file name in the folder dir, with who's rights. The folder may be a job's,
// which can have planted anything there. So it must be no symlink, and nothing that is in it is opened.
func (b *Backend) ReplaceFile(ctx context.Context, who remote.Identity, dir, name string, perm fs.FileMode, text []byte) error {
	l := b.as(who)
	return l.change(ctx, "write", path.Join(dir, name), func() error {
		above, err := l.resolve(path.Clean(dir), false)
		if err != nil {
			return err
		}
		defer above.close()
		folder, err := above.open(unix.O_PATH|unix.O_DIRECTORY, 0)
		if err != nil {
			return err
		}
		defer folder.Close()
		temp := place{dir: int(folder.Fd()), name: "." + name, path: path.Join(above.path, "."+name)}
		remove := func() { _ = unix.Unlinkat(temp.dir, temp.name, 0) }
		remove()
		file, err := temp.open(unix.O_WRONLY|unix.O_CREAT|unix.O_EXCL, perm)
		if err != nil {
			return err
		}
		defer remove()
		_, err = file.Write(text)
		if err := errors.Join(err, file.Chmod(perm), file.Close()); err != nil { // whatever the umask
			return err
		}
		return unix.Renameat(temp.dir, temp.name, temp.dir, name)
	})
}
