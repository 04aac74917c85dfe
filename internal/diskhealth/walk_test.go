package diskhealth

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestCacheStaysOutOfDirsThatTheNodeManagerWalks(t *testing.T) {
	conf := hadoopconf.FromMap(map[string]string{"yarn.nodemanager.local-dirs": "/d1/yarn/, file:///d2/yarn", "yarn.nodemanager.log-dirs": "/d1/logs"})
	check.OK(t, CheckCacheDirs(conf, []string{"/d1/yarn"}))
	conf = conf.Set(walkKey, "true")
	check.OK(t, CheckCacheDirs(conf, []string{"/d1/yarnfs", "/d2"}))
	for _, dir := range []string{"/d1/yarn", "/d2/yarn/cache", "/d1/logs"} {
		check.Error(t, CheckCacheDirs(conf, []string{"/d3", dir}), nil, walkKey, "--local-dirs")
	}
}

func TestMissingCacheDirIsFoundBehindASymlink(t *testing.T) {
	target, link := t.TempDir(), filepath.Join(t.TempDir(), "yarn")
	check.OK(t, os.Symlink(target, link))
	conf := hadoopconf.FromMap(map[string]string{walkKey: "true", "yarn.nodemanager.local-dirs": link})
	check.Error(t, CheckCacheDirs(conf, []string{filepath.Join(link, "new", "cache")}), nil, walkKey)
}
