package job

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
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
		dir := filepath.Join(tmp, fallbackName())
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

// DefaultTarget returns the private mount of a user who names none.
func DefaultTarget() (Target, error) {
	dir, err := OwnCache()
	if err != nil {
		return Target{}, err
	}
	if os.Getenv("SLURM_JOB_ID") == "" {
		return Target{LocalDirs: []string{dir}}, nil
	}
	steps := filepath.Join(OnThisNode(dir), "yarnfs-steps")
	step, err := takeStepFolder(steps, os.Getenv("SLURM_JOB_ID")+"."+os.Getenv("SLURM_STEP_ID"))
	if err != nil {
		return Target{}, fmt.Errorf("keep a cache in %s: %w; give --local-dirs", steps, err)
	}
	return Target{LocalDirs: []string{step.dir}, step: step}, nil
}

// NamesDefault reports whether absolute local dirs are just the user's cache directory. That stands for
// DefaultTarget, wherever its cache is.
func NamesDefault(localDirs []string) bool {
	home, err := os.UserCacheDir()
	return err == nil && slices.Equal(localDirs, []string{filepath.Clean(home)})
}

// IsFallback reports whether a local dir lies in the folder that OwnCache makes among the temporary files,
// on a disk that all users need.
func IsFallback(localDir string) bool {
	return slices.Contains(strings.Split(localDir, "/"), fallbackName())
}

func fallbackName() string { return fmt.Sprint("yarnfs-cache-", os.Geteuid()) }
