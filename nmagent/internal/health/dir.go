package health

import (
	"context"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

const (
	// minInterval keeps a configured interval of 0 from spinning.
	minInterval = 10 * time.Millisecond
	// badInterval is for a dir that is not good, so that the node returns soon after its disk has.
	badInterval = time.Second
)

// dir is one of the node's dirs. Each is checked on its own, so that one which hangs holds up no other.
type dir struct {
	path    string
	gate    *diskhealth.Gate
	recheck chan struct{}
	// checking is held across a check. The gate's probe waits for it, so a check that hangs shuts the gate.
	checking sync.Mutex

	failure   error // of the last check; guarded by Monitor.mu
	loggedBad bool  // guarded by Monitor.reporting
}

// trouble is nil for a good dir. It needs Monitor.mu.
func (d *dir) trouble() error {
	if d.gate.Hung() {
		return diskhealth.ErrHung
	}
	return d.failure
}

func (m *Monitor) watchGate(ctx context.Context, d *dir) {
	probe := func() {
		d.checking.Lock()
		defer d.checking.Unlock()
		_ = diskhealth.Touch(d.path) // any answer will do
	}
	d.gate.Watch(ctx, m.config.disks.Timeout, probe, func(bool) {
		m.reportDisks(d)
		background.Wake(d.recheck)
	})
}

func (m *Monitor) keepChecking(ctx context.Context, d *dir) {
	for {
		interval := max(m.config.disks.Interval, minInterval)
		if m.failed(d) {
			interval = min(interval, badInterval)
		}
		if background.WaitUpTo(ctx, d.recheck, interval) != nil {
			return
		}
		m.check(d)
	}
}

func (m *Monitor) failed(d *dir) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return d.failure != nil
}

func (m *Monitor) check(d *dir) {
	wasBad := m.failed(d)
	err := d.gate.Do(func() error { return d.check(m.config.disks, wasBad) })
	if !errors.Is(err, diskhealth.ErrHung) { // which the gate remembers
		m.mu.Lock()
		d.failure = err
		m.mu.Unlock()
	}
	m.reportDisks(d)
}

func (d *dir) check(rules diskhealth.Rules, wasBad bool) error {
	d.checking.Lock()
	defer d.checking.Unlock()
	if err := tryFolder(d.path); err != nil {
		return err
	}
	var stat unix.Statfs_t
	if err := unix.Statfs(d.path, &stat); err != nil {
		return err
	}
	if full := rules.Check(diskhealth.SpaceOf(&stat), wasBad); full != nil {
		return full
	}
	return nil
}

// tryFolder makes dir if need be, and checks that a folder can be made and removed in it.
func tryFolder(dir string) error {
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
