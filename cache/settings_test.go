package cache

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/sidecar"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestWrongValueNamesItsKeyAndFile(t *testing.T) {
	t.Parallel()
	for key, value := range map[string]string{
		targetKey: "10g", deleteDelayKey: "never", graceKey: "soon", diskhealth.MaxUtilizationKey: "90%",
		nodeManagerKey + "localizer.cache.cleanup.interval-ms": "-1",
		diskCheckKey + "interval-ms":                           "1.5",

		"yarnfs.application.idle-timeout": "1w", "yarnfs.source.timeout": "never", "yarnfs.fill.delay": "x",
		"yarnfs.fetch.memory-mb": "1", "yarnfs.fetch.bytes-per-second": "1 Gbit", "yarnfs.index.publish": "1",
		"yarnfs.limit.entries": "0", "yarnfs.limit.unpacked-bytes": "-1",
	} {
		file := filepath.Join(t.TempDir(), "yarn-site.xml")
		writeFile(t, file, fmt.Appendf(nil, "<configuration><property><name>%s</name><value>%s</value></property></configuration>", key, value))
		conf, err := hadoopconf.Load(filepath.Dir(file), nil)
		must(t, err)
		if message := fmt.Sprint(CheckConfig(conf)); !strings.Contains(message, key) || !strings.Contains(message, file) {
			t.Errorf("%s=%s gives: %s", key, value, message)
		}
	}
}

func TestDiskTimeoutThatWouldExpireAtOnceIsRefused(t *testing.T) {
	t.Parallel()
	for _, value := range []string{"0", "4ns"} {
		conf := hadoopconf.FromMap(map[string]string{diskhealth.TimeoutKey: value})
		check.Error(t, CheckConfig(conf), nil, diskhealth.TimeoutKey, "1ms at least")
	}
}

func TestAnAuthoriserByPathTurnsPublishingOffByDefault(t *testing.T) {
	t.Parallel()
	conf := hadoopconf.FromMap(map[string]string{sidecar.AuthoriserKey: "org.apache.ranger.authorization.hadoop.RangerHdfsAuthorizer"})
	for want, conf := range map[bool]*hadoopconf.Config{false: conf, true: conf.Set("yarnfs.index.publish", "true")} {
		s, err := readSettings(conf)
		must(t, err)
		if s.publishIndexes != want || s.publishPacks != want {
			t.Errorf("indexes are published: %v, and packs: %v; want %v", s.publishIndexes, s.publishPacks, want)
		}
	}
}

// Hadoop's NodeManager starts with each of these.
func TestSurprisingValueIsWarnedOf(t *testing.T) {
	t.Parallel()
	for key, value := range map[string]string{
		targetKey: "-1", diskhealth.MaxUtilizationKey: "101", diskCheckKey + "enable": "yes", diskCheckKey + "min-healthy-disks": "25",
		diskCheckKey + "min-free-space-per-disk-watermark-high-mb":          "99999999999999999",
		diskCheckKey + "disk-utilization-watermark-low-per-disk-percentage": "NaN",
	} {
		var warning string
		must(t, CheckConfig(hadoopconf.FromMap(map[string]string{key: value}).WarningTo(func(text string) { warning = text })))
		if !strings.Contains(warning, key) {
			t.Errorf("%s=%s gives the warning %q", key, value, warning)
		}
	}
}
