package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/kernel"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/mount"
	"github.com/yarnfs/yarnfs/nmagent"
)

const (
	oldestMajor, oldestMinor = 4, 18

	// shortestRequestTimeout is what the kernel raises a lower one to.
	shortestRequestTimeout = 15 * time.Second
)

func (e *exam) kernel(context.Context) []Finding {
	findings := []Finding{kernelVersion(kernel.Running())}
	if e.client != nil {
		findings = append(findings, requestTimeout(os.DirFS("/proc/sys"), remote.Timeout(e.Conf.Reader())))
	}
	return findings
}

func kernelVersion(release kernel.Release) Finding {
	switch old, err := release.Before(oldestMajor, oldestMinor); {
	case err != nil:
		return problem(Warning, fmt.Errorf("the kernel's release: %w", err), fmt.Sprintf("make sure that this is Linux %d.%d or later", oldestMajor, oldestMinor))
	case old:
		return problem(Failed, fmt.Errorf("this is Linux %s, and yarnfs needs %d.%d", release, oldestMajor, oldestMinor), "upgrade the kernel")
	}
	return okf("Linux %s", release)
}

// requestTimeout looks at the maximum alone. The mount asks for the longest timeout that there is,
// which overrides fs.fuse.default_request_timeout.
func requestTimeout(sysctls fs.FS, sourceTimeout time.Duration) Finding {
	const name = "fs.fuse.max_request_timeout"
	const remedy = "run `sysctl -w " + name + "=0`, keep that in /etc/sysctl.d, and restart the mount, which holds the value that it started with"
	text, err := fs.ReadFile(sysctls, strings.ReplaceAll(name, ".", "/"))
	if errors.Is(err, fs.ErrNotExist) {
		return skipped("there is no " + name + ": the kernel has no such limit, or its fuse module is not loaded")
	}
	seconds, parseErr := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 32)
	if err != nil || parseErr != nil {
		return problem(Warning, fmt.Errorf("%s: %w", name, cmp.Or(err, parseErr)), "run the doctor where /proc/sys can be read")
	} else if seconds == 0 {
		return okf("%s is 0, so a slow read does not abort the mount", name)
	}
	limit := max(time.Duration(seconds)*time.Second, shortestRequestTimeout)
	detail := fmt.Sprintf("%s makes the kernel abort the whole mount once a read has waited for %v", name, limit)
	if limit <= sourceTimeout {
		return problem(Failed, fmt.Errorf("%s, and yarnfs.source.timeout lets one wait for %v", detail, sourceTimeout), remedy)
	}
	return warning(detail+", as one can that makes slow progress", remedy)
}

func (e *exam) fuse(context.Context) []Finding {
	err := mount.Try()
	if err == nil {
		return []Finding{okf("this user can mount")}
	}
	status, remedy := Failed, "install fuse3, and as root run `modprobe fuse` and `chmod 666 /dev/fuse`"
	if e.root {
		remedy = "run `modprobe fuse`; a container needs the device /dev/fuse, CAP_SYS_ADMIN, and a profile that lets it mount"
	}
	if _, noMount := e.stats(); noMount == nil {
		status, remedy = Warning, "give jobs --socket "+e.Socket+"; for a mount of their own, "+remedy
	}
	return []Finding{problem(status, err, remedy)}
}

func (e *exam) cgroups(context.Context) []Finding {
	if e.hasPlugin() {
		return []Finding{skipped("the stock NodeManager limits the containers")}
	}
	limits, err := nmagent.TryLimits(e.Conf)
	if err != nil {
		return []Finding{problem(Warning, fmt.Errorf("under a node agent that is started from here, %s\n%w", limits, err),
			"only containers need cgroups. Run the agent as root, and set yarn.nodemanager.linux-container-executor.cgroups.hierarchy, as the package does")}
	}
	return []Finding{okf("under a node agent, %s", limits)}
}
