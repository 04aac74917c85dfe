// Package sharedfs tells the file systems that several nodes mount, such as NFS and Lustre, from a node's own.
package sharedfs

import (
	"path/filepath"
	"slices"
	"strings"

	"github.com/moby/sys/mountinfo"
)

var (
	// lockingTypes are known to pass fcntl's locks between nodes, unless they have one of localLockOptions.
	lockingTypes = []string{
		"nfs", "nfs4", "lustre", "gpfs", "ceph", "cifs", "smb3", "panfs", "wekafs", "gfs2",
		"fuse.glusterfs", "fuse.ceph-fuse", "fuse.juicefs",
	}
	// The locks of otherSharedTypes stay on the node, or depend on a setting that the mount table does not show.
	otherSharedTypes = []string{
		"beegfs", "afs", "pvfs2", "ocfs2", "dvs", "fuse.sshfs", "fuse.daos", "fuse.quobyte", "fuse.s3fs", "fuse.gcsfuse", "fuse.rclone",
	}
	// The options of NFS, Lustre, SMB and GFS2 under which a lock succeeds, and other nodes do not see it.
	localLockOptions = []string{"nolock", "local_lock=all", "local_lock=posix", "localflock", "nobrl", "localflocks"}
)

// Kind describes a file system. The zero value is a node's own.
type Kind struct {
	Shared bool
	// LocalLocks says that it is shared, but that its locks may not be.
	LocalLocks bool
}

// Of returns the kind of the file system that holds an absolute path, or would hold it. In any doubt that is a node's own.
func Of(path string) Kind {
	path = Nearest(path)
	mounts, _ := mountinfo.GetMounts(nil)
	return kindAt(path, mounts)
}

// Nearest returns a path without its symlinks. If it does not exist, that is done for the nearest folder above it.
func Nearest(path string) string {
	for {
		resolved, err := filepath.EvalSymlinks(path)
		if err == nil {
			return resolved
		} else if path == filepath.Dir(path) {
			return path
		}
		path = filepath.Dir(path)
	}
}

func kindAt(path string, mounts []*mountinfo.Info) Kind {
	top := new(mountinfo.Info)
	for _, m := range mounts { // a later mount at the same place covers an earlier one
		if strings.HasPrefix(path+"/", strings.TrimSuffix(m.Mountpoint, "/")+"/") && len(m.Mountpoint) >= len(top.Mountpoint) {
			top = m
		}
	}
	if slices.Contains(otherSharedTypes, top.FSType) {
		return Kind{Shared: true, LocalLocks: true}
	}
	if !slices.Contains(lockingTypes, top.FSType) {
		return Kind{}
	}
	isLocalLock := func(option string) bool { return slices.Contains(localLockOptions, option) }
	return Kind{Shared: true, LocalLocks: slices.ContainsFunc(strings.Split(top.VFSOptions, ","), isLocalLock)}
}
