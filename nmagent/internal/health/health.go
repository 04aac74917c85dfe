// Package health gathers what keeps a node from taking containers. It checks the disks and runs the
// operator's scripts, and the agent's other parts report their own problems to it.
package health

import (
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

const maxProblem = 2000

// Config is what an operator sets.
type Config struct {
	disks   diskhealth.Rules
	scripts []script
}

// ReadConfig leaves the errors in r.
func ReadConfig(conf *hadoopconf.Config, r *hadoopconf.Reader) Config {
	return Config{diskhealth.Read(r), readScripts(conf, r)}
}

// Monitor is safe for concurrent use.
type Monitor struct {
	config     Config
	dirs       Dirs
	byPath     map[string]*dir
	otherPaths *diskhealth.Gate
	log        *slog.Logger
	changed    chan struct{}
	// reporting keeps an older report on the disks from replacing a newer one. It is taken before mu.
	reporting sync.Mutex

	mu        sync.Mutex        // nothing is called while it is held
	problems  map[string]string // by source
	checkedAt time.Time
	turn      int
}

// New checks the disks once, and makes the dirs that are missing. Until work stops, it watches for dirs that hang.
func New(work *background.Group, config Config, dirs Dirs, log *slog.Logger) *Monitor {
	m := &Monitor{
		config: config, dirs: dirs, byPath: map[string]*dir{}, otherPaths: diskhealth.NewGate(), log: log,
		changed: make(chan struct{}, 1), problems: map[string]string{},
	}
	for _, path := range slices.Concat(dirs.Local, dirs.Log, []string{dirs.State}) {
		if path != "" {
			m.byPath[path] = &dir{path: path, gate: diskhealth.NewGate(), recheck: make(chan struct{}, 1)}
		}
	}
	for _, d := range m.byPath {
		work.Go(func() { m.watchGate(work.Context(), d) })
	}
	m.checkDisks()
	return m
}

// checked leaves out the state dir, whose room and failures the store reports.
func (m *Monitor) checked() (all []*dir) {
	for path, d := range m.byPath {
		if slices.Contains(m.dirs.Local, path) || slices.Contains(m.dirs.Log, path) {
			all = append(all, d)
		}
	}
	return all
}

func (m *Monitor) checkDisks() {
	var all sync.WaitGroup
	for _, d := range m.checked() {
		all.Go(func() { m.check(d) })
	}
	all.Wait()
}

// Watch repeats the checks until work stops.
func (m *Monitor) Watch(work *background.Group) {
	for _, d := range m.checked() {
		work.Go(func() { m.keepChecking(work.Context(), d) })
	}
	for _, s := range m.config.scripts {
		work.NowAndEvery(s.interval, func() {
			problem := s.problem(work.Context())
			if work.Context().Err() == nil {
				m.Set("script "+s.name, problem)
			}
		})
	}
}

// Set replaces the problem that one source has reported. It is empty if the source has none.
func (m *Monitor) Set(source, problem string) {
	problem = strings.ToValidUTF8(fmt.Sprintf("%.*s", maxProblem, problem), "?")
	m.mu.Lock()
	before := m.problems[source]
	m.problems[source], m.checkedAt = problem, time.Now()
	m.mu.Unlock()
	switch problem {
	case before:
		return
	case "":
		m.log.Info("a problem that made the node unhealthy has passed", "source", source, "problem", before)
	default:
		m.log.Error("the node is unhealthy", "source", source, "problem", problem)
	}
	background.Wake(m.changed)
}

// Changed wakes one receiver after the report has changed.
func (m *Monitor) Changed() <-chan struct{} { return m.changed }

// Report gives an empty problem for a healthy node, and the time of the last check.
func (m *Monitor) Report() (problem string, at time.Time) {
	m.mu.Lock()
	defer m.mu.Unlock()
	all := slices.DeleteFunc(slices.Sorted(maps.Values(m.problems)), func(p string) bool { return p == "" })
	return strings.Join(all, "; "), m.checkedAt
}
