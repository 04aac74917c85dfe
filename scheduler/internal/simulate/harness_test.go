package simulate

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
)

const (
	drf    = `<defaultQueueSchedulingPolicy>drf</defaultQueueSchedulingPolicy>`
	asFIFO = "yarn.resourcemanager.scheduler.class=FifoScheduler"
)

// configure gives the Fair scheduler with that allocation file, unless keys choose another.
func configure(t testing.TB, allocations string, keys ...string) core.Config {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, "fair-scheduler.xml"), []byte("<allocations>"+allocations+"</allocations>"), 0o600); err != nil {
		t.Fatal(err)
	}
	site, err := hadoopconf.Load(dir, append([]string{"yarn.resourcemanager.scheduler.class=FairScheduler"}, keys...))
	if err != nil {
		t.Fatal(err)
	}
	conf, err := core.Configure(site)
	if err != nil {
		t.Fatal(err)
	}
	return conf
}

// queue writes a queue's element. A part is "name=value" for a setting, or else XML.
func queue(name string, parts ...string) string {
	for i, part := range parts {
		if setting, value, ok := strings.Cut(part, "="); ok && part[0] != '<' {
			parts[i] = fmt.Sprintf("<%s>%s</%[1]s>", setting, value)
		}
	}
	return fmt.Sprintf("<queue name=%q>%s</queue>", name, strings.Join(parts, ""))
}

func nodes(count int, memoryMB, vcores int64) Nodes {
	return Nodes{Count: count, MemoryMB: memoryMB, VCores: vcores, Racks: 1}
}

func job(queue string, containers int, memoryMB, vcores int64) Apps {
	return Apps{User: "u", Queue: queue, Count: 1, Containers: containers, MemoryMB: memoryMB, VCores: vcores}
}

func (a Apps) at(arrival float64) Apps       { a.Arrival = arrival; return a }
func (a Apps) lasting(duration float64) Apps { a.Duration = duration; return a }
func (a Apps) by(user string) Apps           { a.User = user; return a }

func (a Apps) mastered(memoryMB, vcores int64) Apps {
	a.Master = &Size{memoryMB, vcores}
	return a
}

func run(t testing.TB, conf core.Config, w Workload) Result {
	t.Helper()
	r, err := Run(conf, w, nil)
	if err != nil {
		t.Fatal(err)
	}
	if r.Stop == Unsettled {
		t.Errorf("it does not settle: %+v", r.Total)
	}
	return r
}

func (r Result) running() string {
	var counts []string
	for _, a := range r.Apps {
		counts = append(counts, fmt.Sprint(a.Running))
	}
	return strings.Join(counts, " ")
}

func expect(t testing.TB, what string, got any, want string) {
	t.Helper()
	if fmt.Sprint(got) != want {
		t.Errorf("%s: got %v, want %s", what, got, want)
	}
}

// steps drives the core by hand, for the cases that look between one event and the next.
type steps struct {
	*core.Scheduler
	t   *testing.T
	now time.Time
}

func newSteps(t *testing.T, conf core.Config, sizes ...api.Size) *steps {
	s := &steps{core.New(conf), t, epoch}
	for i, size := range sizes {
		s.node(fmt.Sprint("h", i+1), size)
	}
	return s
}

func mb(memoryMB, vcores int64) api.Size { return api.Size{MemoryMB: memoryMB, VCores: vcores} }

func (s *steps) node(name string, size api.Size) {
	s.SetNode(core.Node{ID: name, Host: name, Rack: "/r", Total: size})
}

func (s *steps) app(id api.AppID, queue string, master api.Size) {
	s.AddApp(core.App{ID: id, User: "u", Queue: "root." + queue, MasterSize: master})
	if master != (api.Size{}) {
		s.AskMaster(id)
	}
}

func (s *steps) ask(id api.AppID, count int, size api.Size, places ...string) {
	s.t.Helper()
	var asks []api.Ask
	for _, place := range append(places, api.Anywhere) {
		asks = append(asks, api.Ask{Place: place, Size: size, Count: count})
	}
	if err := s.Ask(id, asks); err != nil {
		s.t.Fatal(err)
	}
}

// pass lets a second go by, and ends preempted containers at once.
func (s *steps) pass() (granted []*core.Container) {
	for range 4 {
		s.now = s.now.Add(time.Second / 4)
		for again := true; again; {
			plan := s.Schedule(s.now)
			granted, again = append(granted, plan.Granted...), len(plan.Preempt) > 0
			for _, c := range plan.Preempt {
				s.Free(c)
			}
		}
	}
	return granted
}

func owners(containers []*core.Container) (ids []api.AppID) {
	for _, c := range containers {
		ids = append(ids, c.App)
	}
	return ids
}

func (s *steps) queue(name string) (found api.Queue) {
	var search func(api.Queue)
	search = func(q api.Queue) {
		if q.Path == "root."+name {
			found = q
		}
		for _, child := range q.Children {
			search(child)
		}
	}
	search(s.Queues())
	return found
}
