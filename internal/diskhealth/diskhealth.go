// Package diskhealth has YARN's rules for a node's disks, which the cache and the node agent share: when one
// is too full, when too few are good, and how soon files are deleted. Its Gate is for a disk that hangs.
package diskhealth

import (
	"errors"
	"fmt"
	"math"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

const (
	// KeyPrefix starts the keys of the rules.
	KeyPrefix = "yarn.nodemanager.disk-health-checker."
	// MaxUtilizationKey is the share of a disk past which it takes no new work.
	MaxUtilizationKey = KeyPrefix + "max-disk-utilization-per-disk-percentage"
)

// Space is that of a file system, in bytes. Free is what an ordinary user can still write.
type Space struct{ Free, Total int64 }

// SpaceOf reads the result of statfs, which counts blocks in units of Frsize.
func SpaceOf(st *unix.Statfs_t) Space {
	return Space{Free: int64(st.Bavail) * st.Frsize, Total: int64(st.Blocks) * st.Frsize}
}

// Rules are YARN's disk-health-checker keys.
type Rules struct {
	// Enabled says whether disks are checked on a timer, and can count as full.
	Enabled  bool
	Interval time.Duration
	// Timeout is the value of TimeoutKey.
	Timeout time.Duration

	minHealthy float64
	// A good disk is full once it fails becomesFull, and then until it passes the stricter staysFull.
	becomesFull, staysFull threshold
}

type threshold struct {
	usedPercent float64
	freeMB      int64
}

// Read leaves the errors in r.
func Read(r *hadoopconf.Reader) Rules {
	const maxMB = math.MaxInt64 >> 20
	maxUsed := r.ClampedFloat(MaxUtilizationKey, 90, 0, 100)
	minFree := r.ClampedInt(KeyPrefix+"min-free-space-per-disk-mb", 0, 0, maxMB)
	rules := Rules{
		Enabled:     r.Bool(KeyPrefix+"enable", true),
		Interval:    r.Interval(KeyPrefix+"interval-ms", 2*time.Minute, time.Millisecond),
		Timeout:     r.Timeout(TimeoutKey, 5*time.Second, time.Second),
		minHealthy:  r.ClampedFloat(KeyPrefix+"min-healthy-disks", 0.25, 0, 1),
		becomesFull: threshold{maxUsed, minFree},
		staysFull: threshold{
			min(maxUsed, r.ClampedFloat(KeyPrefix+"disk-utilization-watermark-low-per-disk-percentage", maxUsed, 0, 100)),
			max(minFree, r.ClampedInt(KeyPrefix+"min-free-space-per-disk-watermark-high-mb", minFree, 0, maxMB)),
		},
	}
	if !r.Bool(KeyPrefix+"disk-utilization-threshold.enabled", true) {
		rules.becomesFull.usedPercent, rules.staysFull.usedPercent = 100, 100
	}
	if !r.Bool(KeyPrefix+"disk-free-space-threshold.enabled", true) {
		rules.becomesFull.freeMB, rules.staysFull.freeMB = 0, 0
	}
	return rules
}

// Full is the error for a disk that is past a threshold.
type Full struct {
	// Shortfall is how many more free bytes would make the disk good again.
	Shortfall int64
	reason    string
}

func (f *Full) Error() string { return f.reason }

// Check gives nil for a disk that is not full.
func (r Rules) Check(space Space, wasFull bool) *Full {
	limit := r.becomesFull
	if wasFull {
		limit = r.staysFull
	}
	shortfall := max(r.staysFull.freeMB<<20, r.staysFull.freeShare(space)) - space.Free
	switch {
	case r.Enabled && space.Free < limit.freeShare(space):
		return &Full{shortfall, fmt.Sprintf("used space above threshold of %.1f%%", limit.usedPercent)}
	case r.Enabled && space.Free < limit.freeMB<<20:
		return &Full{shortfall, fmt.Sprintf("free space below limit of %d MB", limit.freeMB)}
	}
	return nil
}

func (t threshold) freeShare(space Space) int64 {
	return int64(float64(space.Total) * (100 - t.usedPercent) / 100)
}

// Enough reports whether a node with so many good disks is healthy.
func (r Rules) Enough(good, all int) bool {
	return good > 0 && float64(good) >= r.minHealthy*float64(all)
}

// LacksRoom reports whether err means a full disk, or a quota that is used up.
func LacksRoom(err error) bool { return errors.Is(err, unix.ENOSPC) || errors.Is(err, unix.EDQUOT) }
