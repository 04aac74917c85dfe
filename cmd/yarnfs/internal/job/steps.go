package job

import (
	"cmp"
	"errors"
	"os"
	"path/filepath"
	"strconv"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/mount/launch"
)

// keptStepFolders is how many folders keep their caches while no step uses them.
const keptStepFolders = 3

// stepFolder is a local dir that no other step of Slurm's uses.
//
// Slurm kills all that a step has started when the step ends, and so would kill a mount that another step shares.
// The folders are numbered, and a later step takes the first free one with all that is cached there.
// A file beside each folder names its step, and is locked by that step's runs.
type stepFolder struct {
	dir  string
	lock *os.File
}

func stepLock(n int) string { return strconv.Itoa(n) + ".lock" }

func takeStepFolder(steps, step string) (*stepFolder, error) {
	if err := os.MkdirAll(steps, 0o755); err != nil {
		return nil, err
	}
	gate, err := launch.Lock(steps, "gate.lock", unix.LOCK_EX)
	if err != nil {
		return nil, err
	}
	defer gate.Close()
	name, err := chooseStepFolder(steps, step)
	if err != nil {
		return nil, err
	}
	if err := os.WriteFile(filepath.Join(steps, name+".lock"), []byte(step), 0o600); err != nil {
		return nil, err
	}
	lock, err := launch.Lock(steps, name+".lock", unix.LOCK_SH)
	return &stepFolder{dir: filepath.Join(steps, name), lock: lock}, err
}

// chooseStepFolder returns the name of the folder that the step is using, or else of the first free one.
func chooseStepFolder(steps, step string) (free string, err error) {
	for n := 0; ; n++ {
		name := strconv.Itoa(n)
		user, missing := os.ReadFile(filepath.Join(steps, stepLock(n)))
		if missing != nil {
			return cmp.Or(free, name), nil
		}
		lock, err := launch.Lock(steps, stepLock(n), unix.LOCK_EX|unix.LOCK_NB)
		switch {
		case err == nil:
			_ = lock.Close()
			free = cmp.Or(free, name)
		case !errors.Is(err, unix.EWOULDBLOCK):
			return "", err
		case string(user) == step:
			return name, nil
		}
	}
}

// leave frees the folder, and empties the free ones that are not to be kept. What stays is for the next to leave.
func (f *stepFolder) leave() {
	_ = f.lock.Close()
	steps := filepath.Dir(f.dir)
	for n := keptStepFolders; ; n++ {
		if _, err := os.Lstat(filepath.Join(steps, stepLock(n))); err != nil {
			return
		}
		if lock, err := launch.Lock(steps, stepLock(n), unix.LOCK_EX|unix.LOCK_NB); err == nil {
			_ = launch.EmptyIfUnused(filepath.Join(steps, strconv.Itoa(n)))
			_ = lock.Close()
		}
	}
}
