package job

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/sharedfs"
	"github.com/yarnfs/yarnfs/internal/workdir"
)

// OwnCache returns the local dir of a user who names none. That is the user's cache directory if it is on this node
// and can be written, and otherwise a folder among the temporary files.
func OwnCache() (string, error) {
	home, noHome := os.UserCacheDir()
	if noHome == nil && isLocal(home) {
		return home, nil
	}
	for _, tmp := range []string{os.Getenv("TMPDIR"), "/var/tmp", "/tmp"} {
		dir := filepath.Join(tmp, fmt.Sprint("yarnfs-cache-", os.Geteuid()))
		if isLocal(dir) {
			_ = os.Mkdir(dir, 0o700) // or the check fails
			if workdir.CheckOwn(dir) == nil {
				return dir, nil
			}
		}
	}
	if noHome != nil {
		return "", fmt.Errorf("%w; give --local-dirs", noHome)
	}
	return home, nil
}

func isLocal(dir string) bool {
	return filepath.IsAbs(dir) && !sharedfs.Of(dir).Shared && unix.Access(sharedfs.Nearest(dir), unix.W_OK) == nil
}

// OnThisNode gives each node a folder of its own in a local dir that they share, since a cache has one server.
func OnThisNode(localDir string) string {
	if !sharedfs.Of(localDir).Shared {
		return localDir
	}
	host, _ := os.Hostname()
	own := "yarnfs-node-" + host
	if slices.Contains(strings.Split(localDir, "/"), own) {
		return localDir
	}
	return filepath.Join(localDir, own)
}

// ForThisStep returns a local dir within dir that no other step of Slurm's uses while this process lives.
// Outside Slurm it returns dir.
//
// Slurm kills all that a step has started when the step ends, and so would kill a mount that another step shares.
// The folders are numbered, and a later step takes a free one with all that is cached there.
func ForThisStep(dir string) (string, error) {
	if os.Getenv("SLURM_JOB_ID") == "" {
		return dir, nil
	}
	steps := filepath.Join(OnThisNode(dir), "yarnfs-steps")
	chosen, err := takeFolder(steps, os.Getenv("SLURM_JOB_ID")+"."+os.Getenv("SLURM_STEP_ID"))
	if err != nil {
		return "", fmt.Errorf("keep a cache in %s: %w; give --local-dirs", steps, err)
	}
	return chosen, nil
}

// takeFolder goes by a file beside each folder, which names its step and is locked by that step's runs.
func takeFolder(steps, step string) (string, error) {
	if err := os.MkdirAll(steps, 0o755); err != nil {
		return "", err
	}
	gate, err := lockFile(filepath.Join(steps, "gate.lock"), unix.LOCK_EX)
	if err != nil {
		return "", err
	}
	defer unix.Close(gate)
	folder, err := chooseFolder(steps, step)
	if err != nil {
		return "", err
	}
	if err := os.WriteFile(folder+".lock", []byte(step), 0o600); err != nil {
		return "", err
	}
	_, err = lockFile(folder+".lock", unix.LOCK_SH) // until this process ends
	return folder, err
}

// chooseFolder returns the folder that the step is using, or else the first free one.
func chooseFolder(steps, step string) (free string, err error) {
	for n := 0; ; n++ {
		folder := filepath.Join(steps, strconv.Itoa(n))
		user, missing := os.ReadFile(folder + ".lock")
		if missing != nil {
			return cmp.Or(free, folder), nil
		}
		fd, err := lockFile(folder+".lock", unix.LOCK_EX|unix.LOCK_NB)
		switch {
		case err == nil:
			_ = unix.Close(fd)
			free = cmp.Or(free, folder)
		case !errors.Is(err, unix.EWOULDBLOCK):
			return "", err
		case string(user) == step:
			return folder, nil
		}
	}
}

// lockFile returns a plain descriptor, which the garbage collector does not close.
func lockFile(name string, how int) (int, error) {
	fd, err := unix.Open(name, unix.O_RDWR|unix.O_CREAT|unix.O_CLOEXEC, 0o600)
	if err != nil {
		return 0, err
	}
	for {
		err := unix.Flock(fd, how)
		if err == nil {
			return fd, nil
		} else if !errors.Is(err, unix.EINTR) {
			return 0, errors.Join(err, unix.Close(fd))
		}
	}
}
