package controld

import (
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/yarnfs/yarnfs/mount/control"
)

type metrics struct {
	stats        func() control.Stats
	registry     *prometheus.Registry
	leaseSeconds prometheus.Histogram
	refusals     *prometheus.CounterVec
}

func newMetrics(s *Server) *metrics {
	m := &metrics{
		stats: s.stats, registry: prometheus.NewRegistry(),
		leaseSeconds: prometheus.NewHistogram(prometheus.HistogramOpts{
			Name: "yarnfs_lease_duration_seconds", Help: "Time in the server to grant a lease.",
			Buckets: prometheus.ExponentialBuckets(0.00025, 2, 20)}),
		refusals: prometheus.NewCounterVec(prometheus.CounterOpts{
			Name: "yarnfs_refusals_total", Help: "Requests and single resources that were refused, by HTTP status."}, []string{"status"}),
	}
	// Prometheus sees no increase in a series that begins with its first event.
	for _, kind := range refusalKinds {
		m.refusals.WithLabelValues(strconv.Itoa(kind.status))
	}
	m.refusals.WithLabelValues(strconv.Itoa(sourceRefusal))
	m.registry.MustRegister(m, m.leaseSeconds, m.refusals, collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	return m
}

func (m *metrics) countRefusal(err error) {
	if !isAbandoned(err) {
		m.refusals.WithLabelValues(strconv.Itoa(statusOf(err))).Inc()
	}
}

func (m *metrics) handler() http.Handler {
	scrape := promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{MaxRequestsInFlight: 8})
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		// A client that stops reading must not keep one of those places.
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(requestTimeout))
		scrape.ServeHTTP(w, r)
	})
}

// Describe says nothing, which makes this an unchecked collector: Collect is then the only list.
func (m *metrics) Describe(chan<- *prometheus.Desc) {}

func (m *metrics) Collect(out chan<- prometheus.Metric) {
	emit := func(kind prometheus.ValueType, name, help string, value int64, labels prometheus.Labels) {
		out <- prometheus.MustNewConstMetric(prometheus.NewDesc("yarnfs_"+name, help, nil, labels), kind, float64(value))
	}
	counter := func(name, help string, value int64) { emit(prometheus.CounterValue, name, help, value, nil) }
	gauge := func(name, help string, value int64) { emit(prometheus.GaugeValue, name, help, value, nil) }
	s := m.stats()
	counter("source_bytes_total", "Bytes taken from sources, indexes included.", s.SourceBytes)
	counter("reused_bytes_total", "Bytes of sources that were not fetched, since another resource had them.", s.ReusedBytes)
	counter("namenode_calls_total", "Calls to NameNodes.", s.NameNodeCalls)
	counter("cache_hits_total", "Leased resources that were in the cache.", s.Hits)
	counter("cache_misses_total", "Leased resources that were new.", s.Misses)
	counter("evictions_total", "Resources that have left the cache, also at the end of their application.", s.Evictions)
	counter("failed_reads_total", "Requests of the kernel that got EIO.", s.FailedReads)
	counter("repairs_total", "Files and copies that were damaged or lost on a disk, and are fetched again.", s.Repairs)
	counter("scrubbed_bytes_total", "Bytes that the scrub has read back.", s.ScrubbedBytes)
	counter("unstored_bytes_total", "Bytes served without being stored, since their disk was full or hung.", s.UnstoredBytes)
	counter("packs_used_total", "New resources that had a start pack.", s.PacksUsed)
	counter("packs_ignored_total", "Start packs that were ignored, wholly or in part.", s.PacksIgnored)
	counter("packs_published_total", "Start packs that this node has published.", s.PacksPublished)
	counter("pack_read_bytes_total", "Bytes served from start packs.", s.PackReadBytes)
	counter("fuse_requests_total", "Requests of the kernel.", s.Requests)
	counter("server_restarts_total", "The same as yarnfs_server_failures_total.", int64(s.Restarts))
	counter("server_failures_total", "Servers that crashed, hung or were killed. A reload does not count.", int64(s.Restarts))
	counter("server_reloads_total", "Servers that were replaced by SIGHUP or an adoption.", int64(s.Reloads))
	gauge("blocked_reads", "Reads that are waiting for a source.", s.BlockedReads)
	gauge("resident_bytes", "Bytes of resources on the local disks.", s.ResidentBytes)
	gauge("charged_bytes", "Bytes that count against the target.", s.ChargedBytes)
	gauge("target_bytes", "The size that eviction aims for.", s.TargetBytes)
	gauge("index_memory_bytes", "Memory of the indexes that are loaded, or are being built.", s.IndexMemoryBytes)
	gauge("resources", "Resources in the cache.", int64(s.Resources))
	gauge("secured_resources", "Resources that no longer need their source.", int64(s.SecuredResources))
	gauge("unsecured_leased_resources", "Resources that a job holds, and that still need their source.", int64(s.UnsecuredLeased))
	gauge("layers", "Writable layers.", int64(s.Layers))
	gauge("layer_bytes", "Bytes that jobs have written in layers, with the bytecode that is kept.", s.LayerBytes)
	gauge("leases", "Leases held.", int64(s.Leases))
	gauge("stuck_servers", "Earlier servers that have ended, but for a thread that waits for a disk.", int64(s.StuckServers))
	gauge("draining", "1 once the mount refuses new leases.", oneIf(s.Draining))
	for _, d := range s.Disks {
		emit(prometheus.GaugeValue, "disk_free_bytes", "Free space of a local dir.", d.FreeBytes, prometheus.Labels{"dir": d.Dir})
		for _, state := range []string{"good", "full", "hung", "failed"} {
			emit(prometheus.GaugeValue, "disk_state", "1 for the state that a local dir is in.", oneIf(d.State == state),
				prometheus.Labels{"dir": d.Dir, "state": state})
		}
	}
}

func oneIf(condition bool) int64 {
	if condition {
		return 1
	}
	return 0
}
