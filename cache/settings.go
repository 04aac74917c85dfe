package cache

import (
	"math"
	"time"

	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	source "github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	nodeManagerKey = "yarn.nodemanager."
	diskCheckKey   = nodeManagerKey + "disk-health-checker."

	// MaxUtilizationKey is the share of a disk past which it takes no new resources.
	MaxUtilizationKey = diskCheckKey + "max-disk-utilization-per-disk-percentage"
	// ServiceUsersKey names the users who may act for others, and whose indexes are trusted.
	ServiceUsersKey = "yarnfs.service-users"

	packLimitKey = "yarnfs.pack.max-bytes"
)

type settings struct {
	targetBytes     int64
	cleanupInterval time.Duration
	deleteDelay     time.Duration
	rebuildGrace    time.Duration
	appIdleTimeout  time.Duration

	checkDisks    bool
	checkInterval time.Duration
	minHealthy    float64
	becomesFull   watermark
	staysFull     watermark

	sourceTimeout time.Duration
	memoryBudget  int64
	bandwidth     int64 // bytes a second; 0 is no limit
	fillDelay     time.Duration

	publishIndexes bool
	publishPacks   bool
	packLimit      int64
	serviceUsers   []string
	limits         archive.Limits
}

// watermark is a pair of YARN's thresholds for a full disk.
type watermark struct {
	usedPercent float64
	freeBytes   int64
}

// minFree returns the free space that a disk of this size needs to pass both.
func (w watermark) minFree(total int64) int64 {
	return max(w.freeBytes, int64(float64(total)*(100-w.usedPercent)/100))
}

func readSettings(conf *hadoopconf.Config) (settings, error) {
	const maxMB = math.MaxInt64 / mib
	r := conf.Reader()
	maxUsed := r.Float(MaxUtilizationKey, 90, 0, 100)
	minFreeMB := r.Int(diskCheckKey+"min-free-space-per-disk-mb", 0, 0, maxMB)
	s := settings{
		targetBytes:     r.Int(nodeManagerKey+"localizer.cache.target-size-mb", 10240, 0, maxMB) * mib,
		cleanupInterval: r.Duration(nodeManagerKey+"localizer.cache.cleanup.interval-ms", 10*time.Minute, time.Millisecond),
		deleteDelay:     time.Duration(r.Int(nodeManagerKey+"delete.debug-delay-sec", 0, -1, math.MaxInt32)) * time.Second,
		rebuildGrace:    r.Duration("yarnfs.store.rebuild-grace", 2*time.Minute, time.Second),
		appIdleTimeout:  r.Duration("yarnfs.application.idle-timeout", 24*time.Hour, time.Second),

		checkDisks:    r.Bool(diskCheckKey+"enable", true),
		checkInterval: r.Duration(diskCheckKey+"interval-ms", 2*time.Minute, time.Millisecond),
		minHealthy:    r.Float(diskCheckKey+"min-healthy-disks", 0.25, 0, 1),
		becomesFull:   watermark{maxUsed, minFreeMB * mib},
		staysFull: watermark{
			min(maxUsed, r.Float(diskCheckKey+"disk-utilization-watermark-low-per-disk-percentage", maxUsed, 0, 100)),
			max(minFreeMB, r.Int(diskCheckKey+"min-free-space-per-disk-watermark-high-mb", minFreeMB, 0, maxMB)) * mib,
		},

		sourceTimeout: source.Timeout(r),
		memoryBudget:  r.Int("yarnfs.fetch.memory-mb", 128, 16, maxMB) * mib,
		bandwidth:     r.Bytes("yarnfs.fetch.bytes-per-second", 0),
		fillDelay:     r.Duration("yarnfs.fill.delay", time.Second, time.Millisecond),

		publishIndexes: r.Bool("yarnfs.index.publish", true),
		packLimit:      min(r.Bytes(packLimitKey, 128*mib), startpack.MaxBytes),
		serviceUsers:   conf.Strings(ServiceUsersKey),
		limits: archive.Limits{
			Entries: int(r.Int(archive.EntriesKey, archive.DefaultEntries, 1, MaxEntries)),
			Bytes:   r.Bytes(archive.BytesKey, archive.DefaultBytes),
		},
	}
	s.publishPacks = r.Bool("yarnfs.pack.publish", s.publishIndexes)
	if s.deleteDelay < 0 { // YARN's -1: never delete
		s.deleteDelay = math.MaxInt64
	}
	if !s.checkDisks {
		s.becomesFull, s.staysFull = watermark{usedPercent: 100}, watermark{usedPercent: 100}
	}
	return s, r.Err()
}

// CheckConfig reports the values in conf that Open would refuse.
func CheckConfig(conf *hadoopconf.Config) error {
	r, err := NewRemote(conf, nil)
	if err != nil {
		return err
	}
	return r.Close()
}

// MinHealthyDisks returns the share of the local dirs that must be good for the node to be healthy.
func (c *Cache) MinHealthyDisks() float64 { return c.minHealthy }
