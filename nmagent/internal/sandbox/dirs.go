package sandbox

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

func userDir(localDir, user string) string { return filepath.Join(localDir, "usercache", user) }

// AppDir is an application's folder on one local dir, by YARN's layout.
func AppDir(localDir, user string, app api.AppID) string {
	return filepath.Join(userDir(localDir, user), "appcache", string(app))
}

// WorkDir names a container's working directory, which lies in its application's folder.
type WorkDir struct {
	ID             api.ContainerID
	User, LocalDir string
}

func (w WorkDir) app() api.AppID {
	app, _ := w.ID.Owner()
	return app
}

func (w WorkDir) parent() string { return AppDir(w.LocalDir, w.User, w.app()) }

func (w WorkDir) path() string { return filepath.Join(w.parent(), string(w.ID)) }

// Enter runs work with no more rights than the job has, and no way out of the application's folder.
func (w WorkDir) Enter(as account.Account, work func(dir *os.Root) error) error {
	return as.Do(func() error {
		app, err := os.OpenRoot(w.parent())
		if err != nil {
			return err
		}
		defer app.Close()
		dir, err := workdir.Enter(app, string(w.ID))
		if err != nil {
			return err
		}
		defer dir.Close()
		return work(dir)
	})
}

// Prune removes the directory, but for the paths within it that keep lists.
func (w WorkDir) Prune(keep []string) error { return workdir.Prune(w.parent(), string(w.ID), keep) }

// makeAppDirs makes the application's folder on each local dir, and returns the dirs where it could.
// Only a failure on the container's own dir is an error.
func (b *Builder) makeAppDirs(c *Container) (made []string, err error) {
	makeOn := func(localDir string) error {
		return b.Gate(localDir).Do(func() error { return makeAppDir(AppDir(localDir, c.User, c.app()), c.RunAs) })
	}
	if err := makeOn(c.LocalDir); err != nil {
		return nil, err
	}
	for _, dir := range c.LocalDirs {
		if dir == c.LocalDir || makeOn(dir) == nil {
			made = append(made, dir)
		}
	}
	return made, nil
}

// makeAppDir keeps the three folders above dir as the agent's, so that no job can put a link in the
// path. A stock NodeManager will have left them as the user's.
func makeAppDir(dir string, user account.Account) error {
	appCache := filepath.Dir(dir)
	for _, above := range []string{filepath.Dir(filepath.Dir(appCache)), filepath.Dir(appCache), appCache} {
		if err := ownDir(above, os.Geteuid(), os.Getegid(), 0o755); err != nil {
			return err
		}
	}
	return ownDir(dir, int(user.UID), int(user.GID), 0o700)
}

func ownDir(path string, uid, gid int, mode fs.FileMode) error {
	if err := os.Mkdir(path, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	dir, err := os.OpenFile(path, os.O_RDONLY|syscall.O_DIRECTORY|syscall.O_NOFOLLOW, 0)
	if err != nil {
		return err
	}
	defer dir.Close()
	info, err := dir.Stat()
	if err != nil {
		return err
	}
	if int(info.Sys().(*syscall.Stat_t).Uid) != uid {
		err = dir.Chown(uid, gid)
	}
	if err == nil && info.Mode().Perm() != mode {
		err = dir.Chmod(mode)
	}
	return err
}
