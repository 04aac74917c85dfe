package engine

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
)

// openWithin opens a mount's source with the user's rights, if it lies where the operator allows.
// The file has its real path as its name.
func openWithin(m executor.Mount, user account.Account) (*os.File, error) {
	var fd int
	err := user.Do(func() (err error) {
		fd, err = unix.Open(m.Source, unix.O_PATH|unix.O_CLOEXEC, 0)
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("%.300q cannot be mounted: %w", m.Source, err)
	}
	resolved, err := os.Readlink(fmt.Sprintf("/proc/self/fd/%d", fd))
	file := os.NewFile(uintptr(fd), resolved)
	if err != nil || !slices.ContainsFunc(m.Within, func(folder string) bool { return holds(folder, resolved) }) {
		file.Close()
		rule := "docker.allowed.rw-mounts"
		if m.ReadOnly {
			rule = "docker.allowed.ro-mounts"
		}
		return nil, fmt.Errorf("this node does not allow the mount of %.300q, which is %.300q: %s allows %s", m.Source, resolved, rule, strings.Join(m.Within, ", "))
	}
	return file, nil
}

func holds(folder, resolved string) bool {
	folder, err := filepath.EvalSymlinks(folder)
	return err == nil && (resolved == folder || strings.HasPrefix(resolved, strings.TrimSuffix(folder, "/")+"/"))
}

// openFolder opens the folder around a resource, which holds nothing else. All above it is the mount's. But in a
// layer the job may have put a link in its place, and that is refused.
func openFolder(resource string) (*os.File, error) {
	return os.OpenFile(filepath.Dir(resource), unix.O_PATH|unix.O_DIRECTORY|unix.O_NOFOLLOW, 0)
}

// openResource opens the resource itself, and likewise follows no link.
func openResource(resource string) (*os.File, error) {
	folder, err := openFolder(resource)
	if err != nil {
		return nil, err
	}
	defer folder.Close()
	fd, err := unix.Openat(int(folder.Fd()), filepath.Base(resource), unix.O_PATH|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return nil, &os.PathError{Op: "open", Path: resource, Err: err}
	}
	file := os.NewFile(uintptr(fd), resource)
	if info, err := file.Stat(); err != nil || info.Mode().Type() == os.ModeSymlink {
		file.Close()
		return nil, fmt.Errorf("%s cannot be mounted: it has been replaced by a link", resource)
	}
	return file, nil
}

// movedTo returns where the cache now serves a resource whose tree it has lost, or an empty text. The cache
// leaves a link at the old path. A link in a layer is the job's, and counts for nothing.
func movedTo(folder *os.File, resource string) string {
	target, err := os.Readlink(filepath.Join(descriptorPath(folder), filepath.Base(resource)))
	if err != nil || !filepath.IsAbs(target) || !belongsToCache(folder) {
		return ""
	}
	return target
}

// belongsToCache tells the cache's own folder on a disk from one in a layer: that is root's, and no job can write there.
func belongsToCache(folder *os.File) bool {
	var stat unix.Stat_t
	var fs unix.Statfs_t
	if unix.Fstat(int(folder.Fd()), &stat) != nil || unix.Fstatfs(int(folder.Fd()), &fs) != nil {
		return false
	}
	return stat.Uid == 0 && fs.Flags&unix.ST_RDONLY != 0
}

// isReadOnly is true in doubt.
func isReadOnly(file *os.File) bool {
	var st unix.Statfs_t
	return unix.Fstatfs(int(file.Fd()), &st) != nil || st.Flags&unix.ST_RDONLY != 0
}
