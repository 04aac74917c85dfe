package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// A layer copies a file's owner up, so the tree under it must be the job's. Such a job could also change
// the tree itself. So the folder around it is closed to all but root, and a layer has a folder of its own there.

// The ACLs by which a private copy of the first release, which is root's, admits its reader.
const (
	accessACL  = "system.posix_acl_access"
	defaultACL = "system.posix_acl_default"
)

// CloseToOthers lets nobody but the mount's user through the copy's folder.
func (f *Folder) CloseToOthers() error {
	return f.disk.step("close", f.dir, func() error {
		return errors.Join(removeACLs(filepath.Join(f.disk.path, f.dir)), f.disk.root.Chmod(f.dir, 0o700))
	})
}

// IsClosedToOthers reports whether only the mount's user can pass the copy's folder. In doubt it is false.
func (f *Folder) IsClosedToOthers() bool {
	info, err := os.Lstat(filepath.Join(f.disk.path, f.dir))
	return err == nil && info.Mode()&0o077 == 0
}

// Readable reports whether uid could use the copy straight from the disk.
func (f *Folder) Readable(uid uint32) bool {
	return (uid == cacheapi.MountOwner().UID || !f.IsClosedToOthers()) && f.disk.reachable(uid)
}

// Owner returns whose the tree is. Seal changes that of its top last.
func (f *Folder) Owner() cacheapi.Owner {
	info, err := os.Lstat(f.Path())
	if err != nil {
		return cacheapi.MountOwner()
	}
	stat := info.Sys().(*syscall.Stat_t)
	return cacheapi.Owner{UID: stat.Uid, GID: stat.Gid}
}

func hasACL(name string) bool {
	_, err := unix.Lgetxattr(name, accessACL, nil)
	return err == nil
}

func removeACLs(name string) error {
	for _, acl := range []string{defaultACL, accessACL} {
		err := unix.Lremovexattr(name, acl)
		if err != nil && !errors.Is(err, unix.ENODATA) && !errors.Is(err, unix.ENOTSUP) {
			return &fs.PathError{Op: "remove the ACL of", Path: name, Err: err}
		}
	}
	return nil
}

func (s *sealer) giveBelowTop(id filetree.ID, e filetree.Entry) error {
	if id == 0 || e.Inode != id {
		return nil
	}
	return s.giveEntry(id, e)
}

// giveEntry hands one entry to the tree's owner.
func (s *sealer) giveEntry(id filetree.ID, e filetree.Entry) error {
	if s.owner.UID == cacheapi.MountOwner().UID {
		return nil
	}
	name, err := s.enter(id)
	if err != nil {
		return err
	}
	dir := int(s.handle.Fd())
	if err := unix.Fchownat(dir, name, int(s.owner.UID), int(s.owner.GID), unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return os.NewSyscallError("fchownat", err)
	}
	if !s.hadACLs || e.Kind == filetree.Symlink {
		return nil
	}
	mode, dirMode := s.folder.modes()
	if e.Kind == filetree.Directory {
		mode = dirMode
	}
	return errors.Join(removeACLs(fmt.Sprintf("/proc/self/fd/%d/%s", dir, name)), s.dir.Chmod(name, mode))
}
