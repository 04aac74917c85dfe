package manager

import (
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
)

const maxLiveKey = "yarnfs.resourcemanager.max-applications"

// Config holds the manager's settings.
type Config struct {
	Core core.Config
	// LogDir gives the URL of an application's aggregated logs. It is nil without aggregation.
	LogDir func(user string, app api.AppID) string
	// Groups looks up a user's groups, the primary one first. It may be slow, or nil.
	Groups func(user string) []string

	Heartbeat, NodeExpiry, MasterExpiry, AllocationExpiry time.Duration
	KeyInterval, RecoveryWait                             time.Duration
	DefaultAttempts, MaxAttempts                          int
	MaxLive, MaxHistory                                   int
}

// Configure reads YARN's keys.
func Configure(conf *hadoopconf.Config) (Config, error) {
	const rm = "yarn.resourcemanager."
	const heartbeatKey, nodeExpiryKey = rm + "nodemanagers.heartbeat-interval-ms", "yarn.nm.liveness-monitor.expiry-interval-ms"
	const keyIntervalKey = rm + "container-tokens.master-key-rolling-interval-secs"
	r := conf.Reader()
	c := Config{
		Heartbeat:        r.Interval(heartbeatKey, time.Second, time.Millisecond),
		NodeExpiry:       r.Duration(nodeExpiryKey, 10*time.Minute, time.Millisecond),
		MasterExpiry:     r.Interval("yarn.am.liveness-monitor.expiry-interval-ms", 10*time.Minute, time.Millisecond),
		AllocationExpiry: r.Interval(rm+"rm.container-allocation.expiry-interval-ms", 10*time.Minute, time.Millisecond),
		KeyInterval:      r.Duration(keyIntervalKey, 24*time.Hour, time.Second),
		RecoveryWait:     r.ClampedDuration(rm+"work-preserving-recovery.scheduling-wait-ms", 10*time.Second, time.Millisecond),
		DefaultAttempts:  int(r.Int(rm+"am.max-attempts", 2, 1, math.MaxInt32)),
		MaxLive:          int(r.Int(maxLiveKey, 10_000, 1, math.MaxInt32)),
		// With none, a client could never learn how its application ended.
		MaxHistory: int(r.ClampedInt(rm+"max-completed-applications", 1000, 1, math.MaxInt32)),
	}
	c.MaxAttempts = int(r.Int(rm+"am.global.max-attempts", int64(c.DefaultAttempts), 1, math.MaxInt32))
	var errs []error
	if c.KeyInterval < time.Millisecond {
		errs = append(errs, conf.Invalid(keyIntervalKey, "a time from 1ms up"))
	}
	if c.NodeExpiry < c.Heartbeat {
		errs = append(errs, conf.Invalid(nodeExpiryKey, fmt.Sprintf("at least %s, which is %v", heartbeatKey, c.Heartbeat)))
	} else if c.NodeExpiry == c.Heartbeat {
		c.Heartbeat /= 2
		conf.Warn(heartbeatKey, "nodes would expire between two heartbeats, so they beat at half of %s", nodeExpiryKey)
	}
	var err error
	c.Core, err = core.Configure(conf)
	return c, errors.Join(append(errs, r.Err(), err)...)
}
