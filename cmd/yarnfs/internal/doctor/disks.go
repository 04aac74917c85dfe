package doctor

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"

	"github.com/dustin/go-humanize"

	"github.com/yarnfs/yarnfs/cache"
	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/mount"
)

// anyReader stands for the users whom a root mount serves.
const anyReader = account.Nobody

func (e *exam) disks(ctx context.Context) []Finding {
	var checks []check
	add := func(dir string, run func() []Finding) {
		checks = append(checks, check{run: func(context.Context) []Finding { return run() },
			ifStuck: "look for I/O errors in `dmesg`, and take " + dir + " out of the local dirs while it hangs"})
	}
	if s, err := e.stats(); err == nil {
		for _, d := range s.Disks {
			add(d.Dir, func() []Finding { return e.diskInUse(d) })
		}
	} else {
		for _, dir := range e.LocalDirs {
			add(dir, func() []Finding { return e.idleDisk(dir) })
		}
	}
	if len(checks) == 0 {
		return []Finding{skipped("no local dir is named; give --local-dirs")}
	}
	return runAll(ctx, e.callTimeout()*3/4, checks...)
}

// diskInUse reports the state that the mount gave, since only the mount's user may write to the disk.
func (e *exam) diskInUse(d resource.Disk) []Finding {
	findings := []Finding{diskState(d)}
	if e.root && findings[0].Status == OK {
		if trial, err := cache.TryDisk(d.Dir, diskhealth.Read(e.Conf.Reader()), anyReader); err == nil {
			findings = append(findings, drawbacks(trial)...)
		}
	}
	return findings
}

func (e *exam) idleDisk(dir string) []Finding {
	if err := cache.VetDisk(dir); err != nil {
		return []Finding{problem(Failed, err, "run the doctor as the mount's user, or give other --local-dirs. "+
			"While no mount runs, "+cacheapi.DiskRoot(dir)+" can be deleted: it is only a cache")}
	}
	reader := uint32(os.Geteuid())
	if e.root && !e.OwnCache {
		reader = anyReader
		if _, err := os.Stat(dir); errors.Is(err, fs.ErrNotExist) {
			return []Finding{problem(Failed, fmt.Errorf("%s is missing, and a mount that root runs does not make it", dir),
				"mount its disk, or make it as the NodeManager's user")}
		}
	}
	trial, err := cache.TryDisk(dir, diskhealth.Read(e.Conf.Reader()), reader)
	if err != nil {
		return []Finding{diskState(resource.Disk{Dir: dir, State: "unusable", Problem: err.Error()})}
	}
	return append([]Finding{diskState(trial.Disk)}, drawbacks(trial)...)
}

func diskState(d resource.Disk) Finding {
	remedy := "let the mount's user write there, mend the disk, or take it out of the local dirs"
	switch d.State {
	case "good":
		return okf("%s has %s free", d.Dir, humanize.IBytes(uint64(d.FreeBytes)))
	case "full":
		remedy = "free some space, with `yarnfs cache evict --all` for one, or ease those thresholds"
	case "hung":
		remedy = "thaw it if it is frozen (`fsfreeze --unfreeze`), or look for I/O errors in `dmesg`. It is used again once it answers"
	}
	return problem(Failed, fmt.Errorf("%s is %s: %s", d.Dir, d.State, d.Problem), remedy)
}

func drawbacks(trial cache.DiskTrial) (findings []Finding) {
	if !trial.Direct {
		findings = append(findings, warning("jobs cannot run programs straight from "+trial.Dir+", so complete resources stay in the mount, which is slower",
			"mount its file system without noexec, and run `chmod o+x` on it and on the folders above it"))
	}
	if os.Geteuid() != 0 {
		return findings
	}
	if err := mount.TryLayer(trial.Dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		findings = append(findings, warning(trial.Dir+" takes no writable layer, so resources are read-only: "+err.Error(),
			"load the overlay module, and use a local dir on ext4 or XFS"))
	}
	return findings
}
