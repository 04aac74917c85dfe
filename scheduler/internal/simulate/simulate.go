// Package simulate runs a workload through the scheduler's real core, on a virtual clock.
package simulate

import (
	"cmp"
	"container/heap"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
)

const (
	horizon = 3 * maxSeconds * time.Second
	// A run does not settle if, while no application arrives and no container ends, it takes more
	// than maxIdleSteps decisions or preempts each container more than maxTurnover times.
	maxIdleSteps, maxTurnover = 200_000, 20
)

// epoch is the virtual clock's start. To the core, the zero time means none.
var epoch = time.Unix(1e9, 0)

type simulation struct {
	core   *core.Scheduler
	lookup func(user string) []string
	groups map[string][]string

	nodes      map[string]*node
	racks      map[string]bool
	unreported []*node

	apps []*app // in the workload's order
	byID map[api.AppID]*app
	// coming is in order of arrival, and asking has those whose asks are out of date.
	coming, asking []*app
	endings        endings

	now, lastChange time.Duration
	idle            struct{ steps, preemptions int }
	tallies         map[string]*tally
	total           tally
	scheduling      time.Duration
	// freed means that room has come free since the core last decided.
	freed bool
}

// Run goes on until nothing more changes. lookup, which may be nil, gives the groups of a user for
// whom neither the workload nor the configuration has any.
func Run(conf core.Config, w Workload, lookup func(user string) []string) (Result, error) {
	began := time.Now()
	if err := w.check(conf.Min.MemoryMB); err != nil {
		return Result{}, err
	}
	s := &simulation{
		core: core.New(conf), lookup: lookup, groups: map[string][]string{},
		nodes: map[string]*node{}, racks: map[string]bool{}, byID: map[api.AppID]*app{}, tallies: map[string]*tally{},
	}
	if err := s.addNodes(w.Nodes); err != nil {
		return Result{}, err
	}
	if err := s.addApps(w.Apps); err != nil {
		return Result{}, err
	}
	stop := s.run(cmp.Or(seconds(w.Until), horizon))
	result := s.result(stop)
	result.WallSeconds = time.Since(began).Seconds()
	return result, nil
}

func seconds(n float64) time.Duration { return time.Duration(n*float64(time.Second) + 0.5) }

func (s *simulation) addApps(kinds []Apps) error {
	for i := range kinds {
		spec := &kinds[i]
		asks, err := s.asks(spec)
		if err != nil {
			return fmt.Errorf("apps[%d]: %w", i, err)
		}
		for j := range spec.Count {
			a := &app{spec: spec, asks: asks, id: api.NewAppID(epoch.UnixMilli(), len(s.apps)+1), unfinished: spec.Containers}
			a.arrival = seconds(spec.Arrival + float64(j)*spec.Interval)
			a.Name = cmp.Or(spec.Name, "app"+strconv.Itoa(i+1))
			if spec.Count > 1 {
				a.Name += "-" + strconv.Itoa(j+1)
			}
			s.apps = append(s.apps, a)
			s.byID[a.id] = a
		}
	}
	s.coming = slices.Clone(s.apps)
	slices.SortStableFunc(s.coming, func(a, b *app) int { return cmp.Compare(a.arrival, b.arrival) })
	return nil
}

func (s *simulation) run(until time.Duration) Stop {
	for {
		next, pending := s.step()
		switch {
		case !pending:
			return Settled
		case next > until:
			s.lastChange = until
			return OutOfTime
		case s.idle.steps > maxIdleSteps || s.idle.preemptions > maxTurnover*(s.total.Running+100):
			return Unsettled
		}
		s.now = next
	}
}

// step lets all happen that is due, has the core decide once, and says when to go on.
func (s *simulation) step() (next time.Duration, pending bool) {
	s.idle.steps++
	for len(s.endings) > 0 && s.endings[0].at <= s.now {
		s.end(heap.Pop(&s.endings).(*ending))
	}
	for ; len(s.coming) > 0 && s.coming[0].arrival <= s.now; s.coming = s.coming[1:] {
		s.arrive(s.coming[0])
	}
	for _, a := range s.asking {
		s.ask(a)
	}
	s.asking = s.asking[:0]
	s.reportCaches()

	s.freed = false
	began := time.Now()
	plan := s.core.Schedule(epoch.Add(s.now))
	s.scheduling += time.Since(began)
	for _, c := range plan.Granted {
		s.start(c)
	}
	for _, c := range plan.Preempt {
		s.preempt(c)
	}
	if s.freed || len(s.asking) > 0 || len(s.unreported) > 0 {
		return s.now, true
	}
	var times []time.Duration
	if !plan.Wake.IsZero() {
		times = append(times, max(plan.Wake.Sub(epoch), s.now))
	}
	if len(s.coming) > 0 {
		times = append(times, s.coming[0].arrival)
	}
	if len(s.endings) > 0 {
		times = append(times, s.endings[0].at)
	}
	if len(times) == 0 {
		return 0, false
	}
	return slices.Min(times), true
}

func (s *simulation) progressed() {
	s.idle.steps, s.idle.preemptions, s.lastChange = 0, 0, s.now
}

// ending is the containers that an application got at one time.
type ending struct {
	at         time.Duration
	app        *app
	containers []*core.Container
}

// endings is a heap, with the earliest first. It has the keys itself, which saves a cache miss a step.
type endings []dueEnding

type dueEnding struct {
	at     time.Duration
	serial int
	ending *ending
}

func (h endings) Len() int      { return len(h) }
func (h endings) Swap(i, j int) { h[i], h[j] = h[j], h[i] }
func (h *endings) Push(e any)   { *h = append(*h, e.(dueEnding)) }

func (h endings) Less(i, j int) bool {
	return h[i].at < h[j].at || h[i].at == h[j].at && h[i].serial < h[j].serial
}

func (h *endings) Pop() any {
	last := len(*h) - 1
	e := (*h)[last].ending
	(*h)[last], *h = dueEnding{}, (*h)[:last]
	return e
}
