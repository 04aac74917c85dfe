package health

import (
	"log/slog"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

// newMonitor runs nothing in the background, so that a test may change its Config.
func newMonitor(config Config, dirs Dirs) *Monitor {
	work := background.NewGroup()
	work.Stop(nil)
	return New(work, config, dirs, slog.New(slog.DiscardHandler))
}

func TestHealthScriptThatHangsOrIsMissing(t *testing.T) {
	for want, s := range map[string]script{
		"timed out":     {path: "sh", args: []string{"-c", "sleep 600 & wait"}, timeout: 50 * time.Millisecond},
		"cannot be run": {path: "/no/such/script", timeout: time.Minute},
	} {
		if got := s.problem(t.Context()); !strings.Contains(got, want) {
			t.Errorf("want %q, got %q", want, got)
		}
	}
}

func TestShareOfGoodDirs(t *testing.T) {
	const (
		minHealthy, maxUsed, minFree = "min-healthy-disks", "max-disk-utilization-per-disk-percentage", "min-free-space-per-disk-mb"
		usedAgain, freeAgain         = "disk-utilization-watermark-low-per-disk-percentage", "min-free-space-per-disk-watermark-high-mb"
		tooMuch                      = "1000000000000"
	)
	config := func(keys map[string]string) Config {
		all := map[string]string{diskhealth.KeyPrefix + maxUsed: "100"}
		for key, value := range keys {
			all[diskhealth.KeyPrefix+key] = value
		}
		conf := hadoopconf.FromMap(all)
		r := conf.Reader()
		defer func() { check.OK(t, r.Err()) }()
		return ReadConfig(conf, r)
	}
	good, bad := t.TempDir(), "/dev/null/dir"
	m := newMonitor(config(nil), Dirs{Local: []string{bad, good}, Log: []string{good}})
	for i, step := range []struct {
		keys map[string]string
		want string
	}{
		{map[string]string{minHealthy: "0.5"}, ""},
		{map[string]string{minHealthy: "0.51"}, "1/2 local-dirs are bad: " + bad},
		{map[string]string{freeAgain: tooMuch}, ""},
		{map[string]string{minFree: tooMuch}, "free space below"},
		{map[string]string{usedAgain: "0"}, "used space above"}, // a full dir must pass the stricter mark
		{nil, ""},
	} {
		m.config = config(step.keys)
		m.checkDisks()
		if got, _ := m.Report(); !strings.Contains(got, step.want) || (got == "") != (step.want == "") {
			t.Errorf("step %d: want %q, got %q", i, step.want, got)
		}
	}
	for range 2 {
		local, _ := m.NextDirs()
		check.Equal(t, "a container's dir", local, good)
	}
}

func TestOnlyAChangeIsNews(t *testing.T) {
	m := newMonitor(Config{}, Dirs{Local: []string{t.TempDir()}, Log: []string{t.TempDir()}})
	for _, step := range []struct {
		source, problem, want string
		news                  bool
	}{
		{"mount", "", "", false},
		{"mount", "down", "down", true},
		{"mount", "down", "down", false},
		{"store", "broken", "broken; down", true},
		{"mount", "", "broken", true},
	} {
		m.Set(step.source, step.problem)
		report, _ := m.Report()
		check.Equal(t, "the report", report, step.want)
		check.Equal(t, "news of "+step.want, background.IsClosed(m.Changed()), step.news)
	}
}
