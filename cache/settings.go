package cache

import (
	"cmp"
	"math"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/pack"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

const (
	mib            = 1 << 20
	nodeManagerKey = "yarn.nodemanager."
)

type settings struct {
	targetBytes     int64
	cleanupInterval time.Duration
	deleteDelay     time.Duration
	rebuildGrace    time.Duration
	appIdleTimeout  time.Duration
	disks           diskhealth.Rules
	scrubInterval   time.Duration // 0 is never
	scrubRate       int64         // bytes a second

	sourceTimeout time.Duration
	memoryBudget  int64
	bandwidth     int64 // bytes a second; 0 is no limit
	fillDelay     time.Duration
	unpackDelay   time.Duration
	reuse         bool

	publishIndexes bool
	publishPacks   bool
	packLimit      int64
	trust          sidecar.Trust
	limits         archive.Limits
}

func readSettings(conf *hadoopconf.Config) (settings, error) {
	const maxMB = math.MaxInt64 / mib
	r := conf.Reader()
	s := settings{
		targetBytes:     r.ClampedInt(nodeManagerKey+"localizer.cache.target-size-mb", 10240, 0, maxMB) * mib,
		cleanupInterval: r.Duration(nodeManagerKey+"localizer.cache.cleanup.interval-ms", 10*time.Minute, time.Millisecond),
		deleteDelay:     diskhealth.ReadDeleteDelay(r),
		rebuildGrace:    r.Duration("yarnfs.store.rebuild-grace", 2*time.Minute, time.Second),
		appIdleTimeout:  r.Duration("yarnfs.application.idle-timeout", 24*time.Hour, time.Second),
		disks:           diskhealth.Read(r),
		scrubInterval:   r.Duration("yarnfs.scrub.interval", 24*time.Hour, time.Second),
		scrubRate:       cmp.Or(r.Bytes("yarnfs.scrub.bytes-per-second", 8*mib), math.MaxInt64),

		sourceTimeout: remote.Timeout(r),
		memoryBudget:  r.Int("yarnfs.fetch.memory-mb", 128, 16, maxMB) * mib,
		bandwidth:     r.Bytes("yarnfs.fetch.bytes-per-second", 0),
		fillDelay:     r.Duration("yarnfs.fill.delay", time.Second, time.Millisecond),
		unpackDelay:   r.Duration("yarnfs.unpack.delay", 30*time.Second, time.Millisecond),
		reuse:         r.Bool("yarnfs.reuse.enabled", true),

		publishIndexes: r.Bool("yarnfs.index.publish", !sidecar.AuthorisedByPath(conf)),
		packLimit:      min(r.Bytes(pack.LimitKey, 256*mib), startpack.MaxBytes),
		trust:          sidecar.Trust{ServiceUsers: conf.Strings(account.ServiceUsersKey)},
		limits:         archive.ReadLimits(r),
	}
	s.publishPacks = r.Bool("yarnfs.pack.publish", s.publishIndexes)
	return s, r.Err()
}

// CheckConfig reports the values in conf that Open would refuse.
func CheckConfig(conf *hadoopconf.Config) error {
	_, err := readSettings(conf)
	return err
}
