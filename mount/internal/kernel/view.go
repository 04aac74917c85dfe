package kernel

import (
	"errors"
	"fmt"
	"os"
	"sync"

	"golang.org/x/sys/unix"
)

// ViewSuffix names the read-only bind mount beside a disk's folder.
const ViewSuffix = "-ro"

// binding has a *sync.Mutex for each view, so that a disk which hangs holds up no other's.
var binding sync.Map

// ReadOnlyView returns a read-only bind mount of dir, through which not even a root job can write.
// An ordinary user cannot make one, and gets dir.
func ReadOnlyView(dir string) (string, error) {
	if os.Geteuid() != 0 {
		return dir, nil
	}
	view := dir + ViewSuffix
	entry, _ := binding.LoadOrStore(view, new(sync.Mutex))
	mu := entry.(*sync.Mutex)
	mu.Lock()
	defer mu.Unlock()
	want, err := os.Stat(dir)
	if err != nil {
		return "", err
	}
	if got, err := os.Lstat(view); err != nil || !os.SameFile(got, want) {
		_ = Detach(view) // the view of a disk that has been replaced
		if err := os.Mkdir(view, 0o755); err != nil && !errors.Is(err, os.ErrExist) {
			return "", err
		}
		if info, err := os.Lstat(view); err != nil || !info.IsDir() {
			return "", fmt.Errorf("%s is not a directory", view)
		}
		if err := unix.Mount(dir, view, "", unix.MS_BIND, ""); err != nil {
			return "", fmt.Errorf("bind %s: %w", view, err)
		}
	}
	// A bind mount starts out writable, and a server may have been killed just then.
	var st unix.Statfs_t
	if err := unix.Statfs(view, &st); err != nil || st.Flags&unix.ST_RDONLY == 0 {
		if err := unix.Mount("", view, "", unix.MS_BIND|unix.MS_REMOUNT|commonFlags, ""); err != nil {
			return "", fmt.Errorf("make %s read-only: %w", view, err)
		}
	}
	return view, nil
}

// UnmountView undoes ReadOnlyView, but for the mount point. It changes nothing on the disk.
func UnmountView(dir string) {
	if os.Geteuid() == 0 {
		_ = Detach(dir + ViewSuffix) // there may be none
	}
}

// RemoveViewPoint follows UnmountView.
func RemoveViewPoint(dir string) {
	if os.Geteuid() == 0 {
		_ = os.Remove(dir + ViewSuffix)
	}
}
