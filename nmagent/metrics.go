package nmagent

import (
	"net/http"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/yarnfs/yarnfs/nmagent/internal/uplink"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const metricPrefix = "yarnfs_node_"

// metrics name no user and no application.
type metrics struct {
	registry      *prometheus.Registry
	launchSeconds prometheus.Histogram
	ends          *prometheus.CounterVec
}

func newMetrics() *metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	in := promauto.With(registry)
	return &metrics{
		registry: registry,
		launchSeconds: in.NewHistogram(prometheus.HistogramOpts{Name: metricPrefix + "launch_duration_seconds",
			Help: "From a container's admission to the start of its process.", Buckets: prometheus.ExponentialBuckets(0.002, 3, 12)}),
		ends: in.NewCounterVec(prometheus.CounterOpts{Name: metricPrefix + "containers_ended_total", Help: "Containers that have ended: succeeded, failed, or killed for no fault of their own."}, []string{"outcome"}),
	}
}

func (m *metrics) countLaunch(took time.Duration) { m.launchSeconds.Observe(took.Seconds()) }

func (m *metrics) countEnd(code int) {
	outcome := api.NewEnd(code, "").Outcome
	if outcome == api.OutcomeStopped {
		outcome = "killed"
	}
	m.ends.WithLabelValues(string(outcome)).Inc()
}

// handler adds the gauges, which show the node as link shows it to the resource manager.
func (m *metrics) handler(link *uplink.Link) http.Handler {
	gauge := func(name, help string, value func() int64) {
		m.registry.MustRegister(prometheus.NewGaugeFunc(prometheus.GaugeOpts{Name: metricPrefix + name, Help: help}, func() float64 { return float64(value()) }))
	}
	sum := func(part func(api.Size) int64) func() int64 {
		return func() (total int64) {
			for _, c := range link.Containers.Records() {
				if c.Live() {
					total += part(c.Size)
				}
			}
			return total
		}
	}
	gauge("containers", "Containers that have not ended.", sum(func(api.Size) int64 { return 1 }))
	gauge("allocated_memory_bytes", "The memory of the containers that have not ended.", sum(func(size api.Size) int64 { return size.MemoryMB << 20 }))
	gauge("allocated_vcores", "The vcores of the containers that have not ended.", sum(func(size api.Size) int64 { return size.VCores }))
	gauge("memory_bytes", "The memory that the node offers.", func() int64 { return link.Node.Total.MemoryMB << 20 })
	gauge("vcores", "The vcores that the node offers.", func() int64 { return link.Node.Total.VCores })
	gauge("connected", "1 while the resource manager answers heartbeats.", func() int64 { return oneIf(link.Connected()) })
	gauge("healthy", "1 if the node can take containers.", func() int64 {
		problem, _ := link.Health.Report()
		return oneIf(problem == "")
	})
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{})
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
