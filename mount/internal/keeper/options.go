package keeper

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"

	"github.com/yarnfs/yarnfs/internal/daemonlog"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/mount/internal/handoff"
)

// Options describes a mount.
type Options struct {
	// MountPoint, LocalDirs and Socket are absolute.
	MountPoint string
	LocalDirs  []string
	Socket     string
	// ConfSource is read, and given to CheckConfig, at the start and again for each SIGHUP.
	ConfSource  *handoff.ConfSource
	CheckConfig func(*hadoopconf.Config) error
	Log         daemonlog.Options
	// Private marks the mount that `yarnfs run` starts for itself, which ends when it is unused.
	Private bool
	// ReportReady is launch.ReadyFlag.
	ReportReady bool
}

// MakesLocalDirs is false for a standing mount of root's. A local dir that it made would be root's, and the
// NodeManager would then drop that disk.
func MakesLocalDirs(private bool) bool { return private || os.Geteuid() != 0 }

// checkPaths refuses a mount point or a socket whose folders would make a local dir, where the mount must not.
func (o Options) checkPaths() error {
	if MakesLocalDirs(o.Private) {
		return nil
	}
	for _, dir := range o.LocalDirs {
		for _, path := range []string{o.MountPoint, o.Socket} {
			if !strings.HasPrefix(path+"/", dir+"/") {
				continue
			}
			if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
				return fmt.Errorf("%s lies in the local dir %s, which is missing; mount its disk, or make it as the NodeManager's user", path, dir)
			}
		}
	}
	return nil
}
