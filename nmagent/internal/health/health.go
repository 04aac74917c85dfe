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
	config             Config
	localDirs, logDirs []string
	log                *slog.Logger
	changed, recheck   chan struct{}

	mu                 sync.Mutex // nothing is called while it is held
	goodLocal, goodLog []string
	problems           map[string]string // by source
	checkedAt          time.Time
	turn               int
}

// New checks the disks once, and makes the dirs that are missing.
func New(config Config, localDirs, logDirs []string, log *slog.Logger) *Monitor {
	m := &Monitor{
		config: config, localDirs: localDirs, logDirs: logDirs, log: log,
		changed: make(chan struct{}, 1), recheck: make(chan struct{}, 1),
		goodLocal: localDirs, goodLog: logDirs, problems: map[string]string{},
	}
	m.checkDisks()
	return m
}

// Watch repeats the checks until work stops.
func (m *Monitor) Watch(work *background.Group) {
	work.Go(func() { m.watchDisks(work.Context()) })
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
		m.log.Info("a problem has passed", "source", source)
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
