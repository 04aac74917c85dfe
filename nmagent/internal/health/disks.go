package health

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

const (
	diskSource = "disks"
	// minInterval keeps a configured interval of 0 from spinning.
	minInterval = 10 * time.Millisecond
)

// ErrDisks marks a failure that is the fault of the node's disks, and not of the job.
var ErrDisks = errors.New("the node's disks have failed")

// LocalDirs returns the good local dirs, and a problem if too few of them or of the log dirs are good.
func (m *Monitor) LocalDirs() (good []string, problem string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.goodLocal, m.problems[diskSource]
}

// NextDirs takes the good dirs in turn. Without any it gives empty names.
func (m *Monitor) NextDirs() (localDir, logDir string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if len(m.goodLocal) == 0 || len(m.goodLog) == 0 {
		return "", ""
	}
	m.turn++
	return m.goodLocal[m.turn%len(m.goodLocal)], m.goodLog[m.turn%len(m.goodLog)]
}

// RecheckDisks asks for a check ahead of the interval. It does not wait.
func (m *Monitor) RecheckDisks() { background.Wake(m.recheck) }

func (m *Monitor) watchDisks(ctx context.Context) {
	for background.WaitUpTo(ctx, m.recheck, max(m.config.disks.Interval, minInterval)) == nil {
		m.checkDisks()
	}
}

// checkDisks is for one goroutine at a time. As the only writer of the good dirs, it reads them without mu.
func (m *Monitor) checkDisks() {
	var problems []string
	sift := func(kind string, all, before []string) (good []string) {
		var bad []string
		for _, dir := range all {
			wasGood := slices.Contains(before, dir)
			err := m.checkDir(dir, wasGood)
			if err == nil {
				good = append(good, dir)
				continue
			} else if wasGood {
				m.log.Warn("a dir takes no more containers", "dir", dir, "error", err)
			}
			bad = append(bad, fmt.Sprintf("%s: %v", dir, err))
		}
		if !m.config.disks.Enough(len(good), len(all)) {
			problems = append(problems, fmt.Sprintf("%d/%d %s are bad: %s", len(bad), len(all), kind, strings.Join(bad, ", ")))
		}
		return good
	}
	goodLocal, goodLog := sift("local-dirs", m.localDirs, m.goodLocal), sift("log-dirs", m.logDirs, m.goodLog)
	m.mu.Lock()
	m.goodLocal, m.goodLog = goodLocal, goodLog
	m.mu.Unlock()
	m.Set(diskSource, strings.Join(problems, "; "))
}

func (m *Monitor) checkDir(dir string, wasGood bool) error {
	if err := Probe(dir); err != nil {
		return err
	}
	var stat unix.Statfs_t
	if err := unix.Statfs(dir, &stat); err != nil {
		return err
	}
	if full := m.config.disks.Check(diskhealth.SpaceOf(&stat), !wasGood); full != nil {
		return full
	}
	return nil
}

// Probe makes dir if need be, and checks that a folder can be made and removed in it.
func Probe(dir string) error {
	if err := MakeOpenDirs(dir); err != nil {
		return err
	}
	name := filepath.Join(dir, ".yarnfs-probe")
	if err := os.Mkdir(name, 0o700); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.RemoveAll(name)
}

// MakeOpenDirs is os.MkdirAll whose new folders every user can enter, whatever the umask.
func MakeOpenDirs(path string) error {
	if _, err := os.Stat(path); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	if err := MakeOpenDirs(filepath.Dir(path)); err != nil {
		return err
	}
	if err := os.Mkdir(path, 0o755); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return os.Chmod(path, 0o755)
}
