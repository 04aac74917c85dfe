package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/dustin/go-humanize/english"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/mount"
	"github.com/yarnfs/yarnfs/mount/control"
)

func (e *exam) askMount(ctx context.Context) (control.Stats, error) {
	ctx, cancel := context.WithTimeout(ctx, e.callTimeout())
	defer cancel()
	client := control.NewClient(e.Socket)
	defer client.Close()
	return client.Stats(ctx)
}

// mount uses only the control socket, and touches no file in the mount. A hung server would leave such a
// request unanswered, and the doctor could then not even exit.
func (e *exam) mount(context.Context) []Finding {
	s, err := e.stats()
	switch {
	case errors.Is(err, fs.ErrNotExist) && !e.SocketNamed:
		return []Finding{skipped("no standing mount is at " + e.Socket + "; `yarnfs run` starts its own")}
	case errors.Is(err, fs.ErrPermission):
		return []Finding{problem(Failed, err, "only a mount that root runs serves other users, and they must be able to enter its socket's folder")}
	case errors.Is(err, context.DeadlineExceeded):
		return []Finding{problem(Failed, fmt.Errorf("the mount at %s did not answer within %v", e.Socket, e.callTimeout()),
			"read the mount's log: it may be starting, or be stuck on a disk. SIGHUP (`systemctl reload yarnfs-mount`) replaces its server")}
	case err != nil:
		return []Finding{problem(Failed, err, "start it (`systemctl start yarnfs-mount`, or `yarnfs mount`), or correct --socket, $YARNFS_SOCKET or yarnfs.socket")}
	}
	findings := []Finding{okf("%s answers at %s, with %s", s.MountPoint, e.Socket, english.Plural(s.Leases, "lease", ""))}
	if visible, err := mount.Visible(s.MountPoint); err == nil && !visible {
		findings = append(findings, problem(Failed, fmt.Errorf("%s is not mounted here, so jobs' links would dangle", s.MountPoint),
			"if it was unmounted, restart the mount. Otherwise take sandboxing out of its unit, or bind the mount point into this container"))
	} else if parent := filepath.Dir(s.MountPoint); unix.Access(parent, unix.X_OK) != nil {
		findings = append(findings, problem(Failed, fmt.Errorf("this user cannot enter %s, which holds the mount point", parent),
			"run `chmod o+x` on it and on the folders above it, or mount elsewhere"))
	}
	if s.Draining {
		findings = append(findings, problem(Failed, errors.New("it is draining, and takes no new leases"),
			"`yarnfs cache leases` shows what it waits for; start it again once it has ended"))
	}
	if s.Version != e.Version {
		findings = append(findings, warning(fmt.Sprintf("its server is yarnfs %s, and this is %s", s.Version, e.Version),
			"after an upgrade, send it SIGHUP (`systemctl reload yarnfs-mount`); jobs only pause"))
	}
	if s.FailedReads > 0 {
		findings = append(findings, warning(english.Plural(int(s.FailedReads), "read", "")+" of jobs failed since its server started",
			"`yarnfs cache ls` and the mount's log give the causes"))
	}
	if s.Repairs > 0 {
		findings = append(findings, warning("damage in the cache has needed "+english.Plural(int(s.Repairs), "repair", "")+" since its server started",
			"the mount's log names each; keep cleaners such as tmpwatch out of the local dirs, and check the disks"))
	}
	if s.StuckServers > 0 {
		findings = append(findings, warning("a disk that hangs keeps "+english.Plural(s.StuckServers, "earlier server", "")+" from ending",
			"thaw or mend the disk; they serve nothing, and go once it answers"))
	}
	return findings
}
