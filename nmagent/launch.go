package nmagent

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/nmagent/internal/logs"
	"github.com/yarnfs/yarnfs/nmagent/internal/process"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// launch takes a container from its record to its first instruction. It may be repeated after a crash.
func (a *agent) launch(c *container) (*process.Process, error) {
	began := time.Now()
	if err := a.store.Sync(); err != nil {
		return nil, fmt.Errorf("%w: %w", errDisks, err)
	}
	a.report(c)
	localDirs, problem := a.health.usable()
	if problem != "" || c.LocalDir == "" || c.LogDir == "" {
		return nil, fmt.Errorf("%w: %s", errDisks, problem)
	}
	user, err := a.users.accountFor(c.User)
	if err != nil {
		return nil, fmt.Errorf("the container cannot be run for %s: %w", c.User, err)
	}
	a.update(c, func() { c.RunAs = &unixUser{user.UID, user.GID, user.Groups} })
	logDir, err := a.logs.Create(c.LogDir, logs.Container{ID: c.ID, RequestID: c.RequestID, Master: c.Master, User: c.User, UID: user.UID, GID: user.GID})
	if err != nil {
		return nil, fmt.Errorf("%w: %w", errDisks, err)
	}
	launch := a.recordOf(c).Launch
	var leased []resource.Localized
	if len(launch.Resources) > 0 {
		if leased, err = a.lease(c.ctx, c, launch.Resources); err != nil {
			return nil, fmt.Errorf("localization failed: %w", err)
		}
	}
	spec := process.Spec{ID: string(c.ID), Dir: c.workDir(), MemoryMB: c.Size.MemoryMB, VCores: int(c.Size.VCores)}
	if a.users.switches {
		spec.User = &user
	}
	if localDirs, err = makeAppDirs(c, localDirs, user); err != nil {
		return nil, fmt.Errorf("%w: %w", errDisks, err)
	}
	// From here down the folders are the job's, and its other containers may have planted anything.
	err = user.Do(func() (err error) {
		if spec.Stdout, err = openLog(logDir, "stdout"); err != nil {
			return err
		}
		if spec.Stderr, err = openLog(logDir, "stderr"); err != nil {
			return err
		}
		return furnish(&spec, &launch, leased, environment{inherited: a.inherited, forced: a.forcedVariables(c, &launch, localDirs, logDir), logDir: logDir})
	})
	defer spec.Stdout.Close()
	defer spec.Stderr.Close()
	if errors.Is(err, syscall.ENOSPC) || errors.Is(err, syscall.EIO) || errors.Is(err, syscall.EROFS) {
		return nil, fmt.Errorf("%w: %w", errDisks, err)
	} else if err != nil {
		return nil, fmt.Errorf("make the working directory: %w", err)
	}
	if err := c.ctx.Err(); err != nil {
		return nil, err
	}
	p, err := a.runner.Start(spec)
	if err != nil {
		return nil, fmt.Errorf("start the container: %w", err)
	}
	a.metrics.launchSeconds.Observe(time.Since(began).Seconds())
	a.log.Info("container started", "container", c.ID, "user", c.User, "uid", user.UID, "took", time.Since(began))
	return p, nil
}

// openLog does not wait for the reader of a FIFO. To a regular file O_NONBLOCK means nothing.
func openLog(dir, name string) (*os.File, error) {
	return os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_APPEND|syscall.O_NOFOLLOW|syscall.O_NONBLOCK, 0)
}

// furnish makes the working directory, and gives spec its command and environment.
func furnish(spec *process.Spec, launch *api.Launch, leased []resource.Localized, env environment) (err error) {
	if err := errors.Join(workdir.Remove(spec.Dir), os.Mkdir(spec.Dir, 0o700)); err != nil {
		return err
	}
	if env.classPath, err = workdir.Link(spec.Dir, leased); err != nil {
		return err
	}
	if err := os.Mkdir(filepath.Join(spec.Dir, "tmp"), 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	if len(launch.Tokens) > 0 {
		if err := writeNew(filepath.Join(spec.Dir, nodeapi.TokenFile), launch.Tokens); err != nil {
			return err
		}
	}
	if launch.Shell == "" {
		spec.Args, spec.Env = launch.Command, env.list(launch.Env)
		return nil
	}
	spec.Args, spec.Env = []string{"/bin/bash", nodeapi.ScriptFile}, env.base()
	return writeNew(filepath.Join(spec.Dir, nodeapi.ScriptFile), []byte(env.script(launch.Shell, launch.Env)))
}

func writeNew(name string, content []byte) error {
	f, err := os.OpenFile(name, os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(content)
	return errors.Join(err, f.Close())
}

// makeAppDirs gives the job a folder on each local dir that lets it, and returns those local dirs.
func makeAppDirs(c *container, localDirs []string, user account.Account) (made []string, err error) {
	if err := makeAppDir(c.app.dirIn(c.LocalDir), user); err != nil {
		return nil, err
	}
	for _, dir := range localDirs {
		if dir == c.LocalDir || makeAppDir(c.app.dirIn(dir), user) == nil {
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

// makeOpenDirs is os.MkdirAll whose new folders every user can enter, whatever the umask.
func makeOpenDirs(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := makeOpenDirs(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(path, 0o755)
}
