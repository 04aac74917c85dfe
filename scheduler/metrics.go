package scheduler

import (
	"errors"
	"iter"
	"net/http"
	"sync/atomic"
	"unicode/utf8"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	metricPrefix = "yarnfs_rm_"
	// maxQueuesShown bounds the series. A queue that is left out still counts in its parent's.
	maxQueuesShown = 2000
)

type metrics struct {
	// server is nil on a standby.
	server     atomic.Pointer[server]
	scrape     http.Handler
	heartbeats prometheus.Counter
	refusals   *prometheus.CounterVec
	reloads    *prometheus.CounterVec
}

func newMetrics(s *services) *metrics {
	m := &metrics{
		heartbeats: prometheus.NewCounter(prometheus.CounterOpts{Name: metricPrefix + "heartbeats_total", Help: "Heartbeats of nodes."}),
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: metricPrefix + "refusals_total", Help: "Requests that were refused, by exception."}, []string{"exception"}),
		reloads: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: metricPrefix + "queue_reloads_total", Help: "Readings of the scheduler's file after the first, by result."}, []string{"result"}),
	}
	m.reloads.WithLabelValues("applied")
	m.reloads.WithLabelValues("refused")
	current := prometheus.NewGaugeFunc(prometheus.GaugeOpts{
		Name: metricPrefix + "queue_last_reload_successful", Help: "0 while older queues stay in force, since the scheduler's file was refused.",
	}, func() float64 {
		if s.queueFiles.refusal.Load() != nil {
			return 0
		}
		return 1
	})
	registry := prometheus.NewRegistry()
	registry.MustRegister(m, m.heartbeats, m.refusals, m.reloads, current, collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	m.scrape = promhttp.HandlerFor(registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
	return m
}

func (s *services) serveMetrics(w http.ResponseWriter, r *http.Request) error {
	s.metrics.scrape.ServeHTTP(w, r)
	return nil
}

func (m *metrics) countRefusal(err error) {
	if refusal, ok := errors.AsType[*api.Error](err); ok {
		m.refusals.WithLabelValues(string(refusal.Exception)).Inc()
	}
}

func (m *metrics) countReload(err error) {
	if err != nil {
		m.reloads.WithLabelValues("refused").Inc()
	} else {
		m.reloads.WithLabelValues("applied").Inc()
	}
}

func (m *metrics) Describe(chan<- *prometheus.Desc) {}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name, help, state string, value int64) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc(metricPrefix+name, help, nil, prometheus.Labels{"state": state}), kind, float64(value))
	}
	active := prometheus.NewDesc(metricPrefix+"active", "1 on the resource manager that serves, and 0 on a standby.", nil, nil)
	s := m.server.Load()
	if s == nil {
		out <- prometheus.MustNewConstMetric(active, prometheus.GaugeValue, 0)
		return
	}
	out <- prometheus.MustNewConstMetric(active, prometheus.GaugeValue, 1)
	if s.term != nil {
		following, all := s.term.Members()
		for state, count := range map[string]int{"present": following, "missing": all - following} {
			emit(prometheus.GaugeValue, "members", "The resource managers of the group, as the active one sees them.", state, int64(count))
		}
	}
	c := s.rm.Counters()
	for _, state := range []api.AppState{api.AppAccepted, api.AppRunning} {
		emit(prometheus.GaugeValue, "applications", "Applications that have not ended.", string(state), int64(c.Apps[state]))
	}
	for _, state := range []api.AppState{api.AppFinished, api.AppFailed, api.AppKilled} {
		emit(prometheus.CounterValue, "applications_ended_total", "Applications that have ended, counted on from the recovered history.", string(state), int64(c.Apps[state]))
	}
	for _, state := range []api.NodeState{api.NodeNew, api.NodeRunning, api.NodeUnhealthy, api.NodeDecommissioning, api.NodeDecommissioned, api.NodeLost, api.NodeShutdown} {
		emit(prometheus.GaugeValue, "nodes", "Nodes.", string(state), int64(c.Nodes[state]))
	}
	for state, count := range map[string]int{"allocated": c.Containers, "pending": c.PendingContainers} {
		emit(prometheus.GaugeValue, "containers", "Containers that are held, or asked for.", state, int64(count))
	}
	for state, size := range map[string]api.Size{"total": c.Total, "allocated": c.Used, "pending": c.Pending} {
		emit(prometheus.GaugeValue, "memory_bytes", "Memory that the cluster has, that is held, or asked for.", state, size.MemoryMB<<20)
		emit(prometheus.GaugeValue, "vcores", "Vcores that the cluster has, that are held, or asked for.", state, size.VCores)
	}
	for state, count := range map[string]int{"warned": c.Warned, "ended": c.Preempted} {
		emit(prometheus.CounterValue, "preemptions_total", "Containers whose masters were warned of their preemption, and those that ended of it.", state, int64(count))
	}
	collectQueues(out, s.rm.Queues())
}

// collectQueues leaves out the queues that submissions make, whose names users choose.
func collectQueues(out chan<- prometheus.Metric, root api.Queue) {
	gauge := func(name, help string) func(q *api.Queue, state string, value int64) {
		desc := prometheus.NewDesc(metricPrefix+"queue_"+name, help, []string{"queue", "state"}, nil)
		return func(q *api.Queue, state string, value int64) {
			out <- prometheus.MustNewConstMetric(desc, prometheus.GaugeValue, float64(value), q.Path, state)
		}
	}
	memory, vcores := gauge("memory_bytes", "A queue's memory."), gauge("vcores", "A queue's vcores.")
	containers, apps := gauge("containers", "A queue's containers."), gauge("applications", "A queue's applications, with a master and without.")
	shown := 0
	for q := range below(root) {
		if q.Dynamic || !utf8.ValidString(q.Path) {
			continue
		} else if shown == maxQueuesShown {
			return
		}
		shown++
		for state, size := range map[string]api.Size{"allocated": q.Used, "pending": q.Pending, "reserved": q.Reserved, "share": q.Share, "min": q.Min, "max": q.Max} {
			memory(q, state, size.MemoryMB<<20)
			vcores(q, state, size.VCores)
		}
		containers(q, "allocated", int64(q.Containers))
		containers(q, "pending", int64(q.PendingContainers))
		apps(q, "active", int64(q.ActiveApps))
		apps(q, "pending", int64(q.PendingApps))
	}
}

// below gives a queue and all below it, level by level.
func below(root api.Queue) iter.Seq[*api.Queue] {
	return func(yield func(*api.Queue) bool) {
		for next := []*api.Queue{&root}; len(next) > 0 && yield(next[0]); next = next[1:] {
			for i := range next[0].Children {
				next = append(next, &next[0].Children[i])
			}
		}
	}
}
