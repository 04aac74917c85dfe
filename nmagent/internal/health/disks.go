package health

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"syscall"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

const diskSource = "disks"

// ErrDisks marks a failure that is the fault of the node's disks, and not of the job.
var ErrDisks = errors.New("the node's disks have failed")

// MarkDiskFailure marks err with ErrDisks if it is of a disk that is full, broken or hung.
func MarkDiskFailure(err error) error {
	for _, cause := range []error{syscall.ENOSPC, syscall.EDQUOT, syscall.EIO, syscall.EROFS, diskhealth.ErrHung} {
		if errors.Is(err, cause) {
			return fmt.Errorf("%w: %w", ErrDisks, err)
		}
	}
	return err
}

// Dirs are the directories that the node uses. One path may serve in several ways.
type Dirs struct {
	Local, Log []string
	// State may be empty.
	State string
}

// Gate returns what must guard all work in one of the node's dirs. That of any other path never shuts.
func (m *Monitor) Gate(path string) *diskhealth.Gate {
	if d := m.byPath[path]; d != nil {
		return d.gate
	}
	return m.otherPaths
}

// StateGate is the Gate of the state dir.
func (m *Monitor) StateGate() *diskhealth.Gate { return m.Gate(m.dirs.State) }

// Answers returns once each of the dirs has taken a change, or one of them is known to hang.
func (m *Monitor) Answers(paths ...string) error {
	for _, path := range paths {
		err := m.Gate(path).Do(func() error { return diskhealth.Touch(path) })
		if errors.Is(err, diskhealth.ErrHung) {
			return fmt.Errorf("%w: %s: %w", ErrDisks, path, err)
		}
	}
	return nil
}

// stallTimeouts is how many of the disks' timeout a launch waits for a dir that it cannot do without.
const stallTimeouts = 12

// RetryWhileHung repeats work while it fails with diskhealth.ErrHung, for a while, since the disk may only be busy.
func (m *Monitor) RetryWhileHung(ctx context.Context, work func() error) error {
	ctx, cancel := context.WithTimeout(ctx, stallTimeouts*m.config.disks.Timeout)
	defer cancel()
	return diskhealth.Insist(ctx, work)
}

// Stalled gives diskhealth.ErrHung if too few dirs are good, and one that hangs may change that.
func (m *Monitor) Stalled() error {
	m.mu.Lock()
	defer m.mu.Unlock()
	isHung := func(d *dir) bool { return d.gate.Hung() }
	if m.diskProblem() != "" && slices.ContainsFunc(m.checked(), isHung) {
		return diskhealth.ErrHung
	}
	return nil
}

// StateAnswers is Answers for the state dir.
func (m *Monitor) StateAnswers() error { return m.Answers(m.dirs.State) }

// LocalDirs returns the good local dirs, and a problem if too few of them or of the log dirs are good.
func (m *Monitor) LocalDirs() (good []string, problem string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	good, _ = m.goodAndBad(m.dirs.Local)
	return good, m.diskProblem()
}

// Works reports whether one of the node's dirs is good, or only full.
func (m *Monitor) Works(path string) bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	var full *diskhealth.Full
	err := m.byPath[path].trouble()
	return err == nil || errors.As(err, &full) || diskhealth.LacksRoom(err)
}

// NextDirs takes the good dirs in turn. Without any it gives empty names.
func (m *Monitor) NextDirs() (localDir, logDir string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	local, _ := m.goodAndBad(m.dirs.Local)
	logs, _ := m.goodAndBad(m.dirs.Log)
	if len(local) == 0 || len(logs) == 0 {
		return "", ""
	}
	m.turn++
	return local[m.turn%len(local)], logs[m.turn%len(logs)]
}

// BadDirs names each dir that is not good, with the reason.
func (m *Monitor) BadDirs() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	_, bad := m.goodAndBad(slices.Sorted(maps.Keys(m.byPath)))
	return bad
}

// RecheckDisks asks for a check ahead of the interval. It does not wait.
func (m *Monitor) RecheckDisks() {
	for _, d := range m.byPath {
		background.Wake(d.recheck)
	}
}

// goodAndBad needs mu.
func (m *Monitor) goodAndBad(paths []string) (good, bad []string) {
	for _, path := range paths {
		if err := m.byPath[path].trouble(); err != nil {
			bad = append(bad, fmt.Sprintf("%s: %v", path, err))
		} else {
			good = append(good, path)
		}
	}
	return good, bad
}

// diskProblem needs mu.
func (m *Monitor) diskProblem() string {
	var problems []string
	judge := func(kind string, all []string) {
		good, bad := m.goodAndBad(all)
		if !m.config.disks.Enough(len(good), len(all)) {
			problems = append(problems, fmt.Sprintf("%d/%d %s are bad: %s", len(bad), len(all), kind, strings.Join(bad, ", ")))
		}
	}
	judge("local-dirs", m.dirs.Local)
	judge("log-dirs", m.dirs.Log)
	if m.StateGate().Hung() {
		problems = append(problems, fmt.Sprintf("the state dir %s: %v", m.dirs.State, diskhealth.ErrHung))
	}
	return strings.Join(problems, "; ")
}

// reportDisks logs a change of d, and brings the node's health up to date.
func (m *Monitor) reportDisks(d *dir) {
	m.reporting.Lock()
	defer m.reporting.Unlock()
	m.mu.Lock()
	trouble, problem := d.trouble(), m.diskProblem()
	m.mu.Unlock()
	if trouble != nil && !d.loggedBad {
		m.log.Warn("a dir takes no more containers", "dir", d.path, "error", trouble)
	} else if trouble == nil && d.loggedBad {
		m.log.Info("a dir is good again", "dir", d.path)
	}
	d.loggedBad = trouble != nil
	m.Set(diskSource, problem)
}
