package faults

import (
	"context"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"net"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"text/tabwriter"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/internal/unixsock"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const (
	soakParts   = 2
	soakTarget  = 16 // MiB: six archives
	jobsAtOnce  = 3
	jobInterval = 300 * time.Millisecond
	warmUpJobs  = 12 // fill the cache, and are not sampled
	leastJobs   = 36
)

// gauge is something that must level off. From the second quarter to the last, its median may grow
// by a tenth, and by slack.
type gauge struct {
	name    string
	slack   float64
	measure func() float64
	samples []float64
}

func (g *gauge) median(quarter int) float64 {
	n := len(g.samples)
	sorted := slices.Sorted(slices.Values(g.samples[quarter*n/4 : (quarter+1)*n/4]))
	return sorted[len(sorted)/2]
}

func (n *node) gauges() []*gauge {
	client := &http.Client{Transport: &http.Transport{DisableKeepAlives: true,
		DialContext: func(ctx context.Context, _, _ string) (net.Conn, error) { return unixsock.Dial(ctx, n.mount.Socket) }}}
	metric := func(name string, unit float64) func() float64 {
		line := regexp.MustCompile(`(?m)^` + name + ` (.*)$`)
		return func() float64 {
			reply, err := client.Get("http://yarnfs/metrics")
			rig.Check(n.t, err)
			defer reply.Body.Close()
			text, err := io.ReadAll(reply.Body)
			rig.Check(n.t, err)
			value, err := strconv.ParseFloat(string(line.FindSubmatch(text)[1]), 64)
			rig.Check(n.t, err)
			return value / unit
		}
	}
	return []*gauge{
		{name: "descriptors", slack: 16, measure: metric("process_open_fds", 1)},
		{name: "goroutines", slack: 16, measure: metric("go_goroutines", 1)},
		// The buffers of the fetches in flight have up to 2 MiB each, and count twice in both of these.
		{name: "heap goal, MiB", slack: 8, measure: metric("go_memstats_next_gc_bytes", mib)},
		{name: "resident, MiB", slack: 8, measure: metric("process_resident_memory_bytes", mib)},
		{name: "disk, MiB", slack: soakTarget / 2, measure: func() float64 { _, bytes := n.diskUse(); return bytes / mib }},
		{name: "files on disk", slack: 50, measure: func() float64 { files, _ := n.diskUse(); return files }},
	}
}

func (n *node) diskUse() (files, bytes float64) {
	for _, dir := range n.mount.LocalDirs {
		_ = filepath.WalkDir(filepath.Join(dir, "yarnfs"), func(path string, _ fs.DirEntry, _ error) error {
			if info, err := os.Lstat(path); err == nil { // or it has just been evicted
				files, bytes = files+1, bytes+float64(info.Sys().(*syscall.Stat_t).Blocks*512)
			}
			return nil
		})
	}
	return files, bytes
}

// soakJob starts the ith job. Beside a standing archive, some bring a new one of their own, as Spark
// does, so that whatever is kept for each URL or application adds up.
func (n *node) soakJob(i int, random *rand.Rand, standing []string) (finish func()) {
	archives, own := standing[random.IntN(len(standing))], fmt.Sprintf("staging/%d/own%s", i, formats[i%len(formats)])
	flags := []string{"--app", fmt.Sprintf("application_1_%04d", i), "--fill", []string{"none", "background", "eager"}[random.IntN(3)],
		"--visibility", []string{"public", "public", "private", "application"}[random.IntN(4)]}
	if i%4 == 0 {
		archives += "," + n.put(own, n.pack(own, soakParts))
	}
	job := n.startReader(time.Hour, append(flags, "--archives", archives)...)
	job.ask(part(random.IntN(soakParts)))
	return func() {
		job.wantPassed()
		job.finish()
		if i%4 == 0 {
			rig.Check(n.t, cluster.Remove(n.remote(filepath.Dir(own))))
		}
		if i%16 == 0 {
			n.mount.Run("--archives", cluster.URL+n.remote(own), "--", "true").Run().Want(exitFailed)
		}
	}
}

// It runs before the parallel tests, and so has the cluster and the machine to itself.
func TestSoak(t *testing.T) {
	soak.Only(t)
	n := hdfsNode(t, targetKey+strconv.Itoa(soakTarget), cleanupKey+"2000", diskCheckKey+"interval-ms=2000", "yarnfs.fill.delay=100")
	var standing []string
	for i := range 24 {
		name := strconv.Itoa(i) + formats[i%len(formats)]
		standing = append(standing, n.archive("local"+name, soakParts), n.remoteArchive("remote"+name, soakParts))
	}
	n.Extend(soak.Duration())
	gauges, server, random := n.gauges(), n.mount.Stats().ServerPID, rand.New(rand.NewPCG(1, 2))
	var running []func()
	jobs := 0
	for start := time.Now(); jobs < leastJobs || time.Since(start) < soak.Duration(); jobs++ {
		paced := time.After(jobInterval)
		finish := n.soakJob(jobs, random, standing)
		running = append(running, finish)
		if len(running) == jobsAtOnce {
			running[0]()
			running = running[1:]
		}
		<-paced
		if jobs >= warmUpJobs && (soak.Duration() < time.Minute || jobs%5 == 0) {
			for _, g := range gauges {
				g.samples = append(g.samples, g.measure())
			}
		}
	}
	for _, finish := range running {
		finish()
	}

	stats := n.mount.Stats()
	var report strings.Builder
	table := tabwriter.NewWriter(&report, 0, 0, 2, ' ', tabwriter.AlignRight)
	fmt.Fprintln(table, "median by quarter\t1\t2\t3\t4\tpeak\t")
	for _, g := range gauges {
		fmt.Fprintf(table, "%s\t%.0f\t%.0f\t%.0f\t%.0f\t%.0f\t\n", g.name, g.median(0), g.median(1), g.median(2), g.median(3), slices.Max(g.samples))
		if g.median(3) > 1.1*g.median(1)+g.slack {
			t.Errorf("%s: no levelling off", g.name)
		}
	}
	rig.Check(t, table.Flush())
	t.Logf("%d jobs, %d evictions, %d MiB fetched\n%s", jobs, stats.Evictions, stats.SourceBytes/mib, &report)
	equal(t, "the server", stats.ServerPID, server)
	equal(t, "leases", stats.Leases, 0)
	equal(t, "failed reads", stats.FailedReads, 0)
	if stats.Evictions < int64(jobs/2) {
		t.Errorf("only %d evictions in %d jobs", stats.Evictions, jobs)
	}
}
