package mountlink

import (
	"log/slog"
	"os"
	"path/filepath"
	"testing"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/stall"
	"github.com/yarnfs/yarnfs/nmagent/internal/health"
)

func TestMountPointStaysOnAFullDiskButNotOnAHungOne(t *testing.T) {
	dirs := []string{t.TempDir(), t.TempDir()}
	check.OK(t, os.Mkdir(filepath.Join(dirs[1], ownMountPoint), 0o755))
	conf := hadoopconf.FromMap(map[string]string{"yarn.nodemanager.disk-health-checker.min-free-space-per-disk-mb": "1000000000"})
	work := background.NewGroup()
	work.Stop(nil)
	disks := health.New(work, health.ReadConfig(conf, conf.Reader()), health.Dirs{Local: dirs}, slog.New(slog.DiscardHandler))
	link := New(Options{LocalDirs: dirs, Health: disks})
	check.Equal(t, "the dirs that are full", len(disks.BadDirs()), 2)
	check.Equal(t, "the home on a full disk", link.home(), dirs[1])
	stall.Gate(t, disks.Gate(dirs[1]))
	check.Equal(t, "the home while that hangs", link.home(), dirs[0])
}
