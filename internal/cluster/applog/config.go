package applog

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	buckets    = 10_000
	tempSuffix = ".tmp"
	// userFolder leads from an application's folder to its user's.
	userFolder = "../../.."
	maxSeconds = 100 * 365 * 24 * 3600
)

// Config is YARN's keys for log aggregation.
type Config struct {
	Enabled bool

	root string
	// folder ends in our format's name, as YARN's bucket-logs-tfile ends in its own. So YARN's readers do not
	// take our files for theirs.
	folder             string
	retain, checkEvery time.Duration // retain is negative for ever
}

// ReadConfig checks the keys.
func ReadConfig(conf *hadoopconf.Config) (c Config, err error) {
	const suffixKey = "yarn.nodemanager.remote-app-log-dir-suffix"
	r := conf.LenientReader()
	if !r.Bool("yarn.log-aggregation-enable", false) {
		return c, r.Err()
	}
	c.Enabled = true
	c.retain = time.Duration(r.ClampedInt("yarn.log-aggregation.retain-seconds", -1, -maxSeconds, maxSeconds)) * time.Second
	c.checkEvery = time.Duration(r.ClampedInt("yarn.log-aggregation.retain-check-interval-seconds", -1, -maxSeconds, maxSeconds)) * time.Second
	if c.checkEvery <= 0 {
		c.checkEvery = max(c.retain/10, time.Second)
	}
	c.folder = "bucket-" + strings.ReplaceAll(cmp.Or(conf.Get(suffixKey), "logs"), "/", "-") + "-yarnfs"
	c.root, err = remote.ConfiguredDir(conf, "yarn.nodemanager.remote-app-log-dir", "/tmp/logs")
	if err != nil {
		conf.Warn("yarn.log-aggregation-enable", "logs stay on the nodes, which delete them after yarn.nodemanager.log.retain-seconds, because %v", err)
		return Config{}, r.Err()
	}
	return c, r.Err()
}

// AppDir is the URL of an application's aggregated logs. It is empty unless aggregation is Enabled.
func (c Config) AppDir(user string, app api.AppID) string {
	if !c.Enabled {
		return ""
	}
	_, sequence := app.Parts()
	return remote.Join(remote.UserDir(c.root, user), c.folder, fmt.Sprintf("%04d", sequence%buckets), string(app))
}

// nodeFile is YARN's host_port.
func nodeFile(appDir, node string) string {
	return remote.Join(appDir, strings.NewReplacer(":", "_", "/", "_").Replace(node))
}
