package simulate

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
)

// Result is how a run has ended.
type Result struct {
	Scheduler   string `json:"scheduler"`
	Allocations int    `json:"allocations"`
	// WallSeconds is the real time of the whole run, and SchedulingSeconds its part in the core's decisions.
	WallSeconds       float64 `json:"wall_seconds"`
	SchedulingSeconds float64 `json:"scheduling_seconds"`
	// VirtualSeconds is the time of the last change.
	VirtualSeconds float64     `json:"virtual_seconds"`
	Stop           Stop        `json:"stop"`
	Total          Figures     `json:"total"`
	Queues         []Figures   `json:"queues"`
	Apps           []AppResult `json:"apps"`
}

// Stop is why a run has ended.
type Stop string

// The reasons to stop.
const (
	Settled   Stop = "settled"
	OutOfTime Stop = "until"
	Unsettled Stop = "unsettled"
)

// State is an application's.
type State string

// The states.
const (
	NotArrived State = "not_arrived"
	Rejected   State = "rejected"
	Waiting    State = "waiting"
	Running    State = "running"
	Finished   State = "finished"
)

// AppResult counts containers. Running includes the master.
type AppResult struct {
	Name      string `json:"name"`
	Queue     string `json:"queue,omitempty"`
	State     State  `json:"state"`
	Running   int    `json:"running"`
	Pending   int    `json:"pending"`
	Finished  int    `json:"finished"`
	Preempted int    `json:"preempted"`
	// StartedAt is the virtual time of its first container.
	StartedAt  *float64 `json:"started_s,omitempty"`
	FinishedAt *float64 `json:"finished_s,omitempty"`
	// Reason says why it was rejected, or why it still waits.
	Reason string `json:"reason,omitempty"`
}

// Figures are those of a leaf queue, or of the whole cluster.
type Figures struct {
	Name        string `json:"name,omitempty"`
	Allocations int    `json:"allocations"`
	Running     int    `json:"running"`
	Pending     int    `json:"pending"`
	// The waits go from ask to grant, for the containers that were granted.
	MeanWait float64 `json:"mean_wait_s"`
	P95Wait  float64 `json:"p95_wait_s"`
	MaxWait  float64 `json:"max_wait_s"`
	// Utilization is the mean share of the cluster's memory that was held, and VCoreUtilization of its vcores.
	Utilization      float64 `json:"utilization"`
	VCoreUtilization float64 `json:"vcore_utilization"`
	// The localities count the containers for which hosts or racks were asked.
	NodeLocal    int   `json:"node_local"`
	RackLocal    int   `json:"rack_local"`
	OffSwitch    int   `json:"off_switch"`
	Preemptions  int   `json:"preemptions"`
	BytesFetched int64 `json:"bytes_fetched"`
}

type tally struct {
	Figures
	waits []wait
	used  api.Size
	// memorySeconds and vcoreSeconds are summed up to since.
	memorySeconds, vcoreSeconds float64
	since                       time.Duration
}

type wait struct {
	length time.Duration
	count  int
}

func (t *tally) grant(c *core.Container, now, waited time.Duration, fetched int64) {
	t.use(c.Size, 1, now)
	t.Allocations++
	t.BytesFetched += fetched
	if last := len(t.waits) - 1; last >= 0 && t.waits[last].length == waited {
		t.waits[last].count++
	} else {
		t.waits = append(t.waits, wait{waited, 1})
	}
	switch c.Locality {
	case core.NodeLocal:
		t.NodeLocal++
	case core.RackLocal:
		t.RackLocal++
	case core.OffSwitch:
		t.OffSwitch++
	case core.Anywhere:
	}
}

func (t *tally) use(size api.Size, count int, now time.Duration) {
	elapsed := (now - t.since).Seconds()
	t.memorySeconds += elapsed * float64(t.used.MemoryMB)
	t.vcoreSeconds += elapsed * float64(t.used.VCores)
	t.used.MemoryMB += int64(count) * size.MemoryMB
	t.used.VCores += int64(count) * size.VCores
	t.Running, t.since = t.Running+count, now
}

func (t *tally) figures(name string, cluster api.Size, end time.Duration) Figures {
	t.use(api.Size{}, 0, end)
	f := t.Figures
	f.Name = name
	memory, vcores := float64(t.used.MemoryMB), float64(t.used.VCores)
	if end > 0 {
		memory, vcores = t.memorySeconds/end.Seconds(), t.vcoreSeconds/end.Seconds()
	}
	f.Utilization, f.VCoreUtilization = memory/float64(max(cluster.MemoryMB, 1)), vcores/float64(max(cluster.VCores, 1))

	slices.SortFunc(t.waits, func(a, b wait) int { return cmp.Compare(a.length, b.length) })
	shorter, sum := 0, 0.0
	for _, w := range t.waits {
		f.MaxWait = w.length.Seconds()
		if 100*shorter < 95*t.Allocations {
			f.P95Wait = f.MaxWait
		}
		shorter, sum = shorter+w.count, sum+f.MaxWait*float64(w.count)
	}
	f.MeanWait = sum / float64(max(t.Allocations, 1))
	return f
}

func (s *simulation) result(stop Stop) Result {
	r := Result{
		Scheduler: string(s.core.Config().Queues.Kind), Allocations: s.total.Allocations, Stop: stop,
		SchedulingSeconds: s.scheduling.Seconds(), VirtualSeconds: s.lastChange.Seconds(),
		Queues: []Figures{}, Apps: make([]AppResult, len(s.apps)),
	}
	for i, a := range s.apps {
		if a.State == Waiting && a.spec.Master != nil {
			a.Pending = a.spec.Containers
		}
		if a.State == Waiting || a.State == Running && (a.Pending > 0 || a.spec.Master != nil && a.master == nil) {
			a.Reason = s.core.Waiting(a.id)
			a.tally.Pending += a.Pending
			s.total.Pending += a.Pending
		}
		a.State = cmp.Or(a.State, NotArrived)
		r.Apps[i] = a.AppResult
	}
	cluster, _ := s.core.Totals()
	r.Total = s.total.figures("", cluster, s.lastChange)
	for _, name := range slices.Sorted(maps.Keys(s.tallies)) {
		r.Queues = append(r.Queues, s.tallies[name].figures(name, cluster, s.lastChange))
	}
	return r
}
