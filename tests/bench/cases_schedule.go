package main

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
)

const (
	manyNodes = 10_000
	manyApps  = 10_000
)

var scheduleCases = []benchCase{
	{"schedule/fair", "allocations in the core: 10,000 nodes, 1,000 queues, 10,000 applications, Fair with drf", perSecond, atLeast(100_000, perSecond), allocationRate(fairDRF)},
	{"schedule/capacity", "the same, Capacity", perSecond, atLeast(100_000, perSecond), allocationRate(capacity)},
	{"schedule/tenfold-fair", "time per allocation with ten times the applications, Fair with drf", microseconds, within(2), tenfold(fairDRF)},
	{"schedule/tenfold-capacity", "time per allocation with ten times the applications, Capacity", microseconds, within(2), tenfold(capacity)},
	{"schedule/http-expired", "nodes that expire, of 10,000 that heartbeat every second over HTTP", count, atMost(0, count), underLoad(func(l loadResult) float64 { return l.expired })},
	{"schedule/http-memory", "the resource manager's peak memory under them", megabytes, atMost(1000, megabytes), underLoad(func(l loadResult) float64 { return l.memory })},
	{"schedule/http-median", "a heartbeat's latency, median", milliseconds, noTarget, underLoad(func(l loadResult) float64 { return l.median })},
	{"schedule/http-p99", "a heartbeat's latency, 99th percentile", milliseconds, noTarget, underLoad(func(l loadResult) float64 { return l.p99 })},
	{"schedule/cache-bytes", "bytes fetched by repeated jobs, with cache-aware placement and without", terabytes, within(0.5), placement(func(r simulated) float64 { return r.Total.BytesFetched })},
	{"schedule/cache-wait", "their containers' mean wait", seconds, within(1.05), placement(func(r simulated) float64 { return r.Total.MeanWait })},
}

// simulated is the result of yarnfs simulate.
type simulated struct {
	Allocations float64 `json:"allocations"`
	WallSeconds float64 `json:"wall_seconds"`
	Total       struct {
		MeanWait     float64 `json:"mean_wait_s"`
		BytesFetched float64 `json:"bytes_fetched"`
	} `json:"total"`
}

// simulate takes the files of a configuration by name.
func (s *scope) simulate(conf map[string]string, w workload, flags ...string) (r simulated, err error) {
	text, err := json.Marshal(w)
	err = errors.Join(err, os.WriteFile(filepath.Join(s.dir, "workload.json"), text, 0o644))
	for name, content := range conf {
		err = errors.Join(err, os.WriteFile(filepath.Join(s.dir, name), []byte(content), 0o644))
	}
	if err != nil {
		return r, err
	}
	reply, err := s.output(append([]string{s.yarnfs, "simulate", "--conf", s.dir, "--workload", "workload.json", "--json"}, flags...)...)
	if err = cmp.Or(err, json.Unmarshal([]byte(reply), &r)); err == nil && (r.Allocations == 0 || r.WallSeconds == 0) {
		err = fmt.Errorf("the simulation gave %+v", r)
	}
	return r, err
}

func timePerAllocation(conf map[string]string, apps int) measurement {
	w := crowd(apps)
	return func(s *scope) (float64, error) {
		r, err := s.simulate(conf, w)
		return r.WallSeconds / r.Allocations, err
	}
}

func allocationRate(conf func() map[string]string) func(*scope) (trial, error) {
	return func(*scope) (trial, error) {
		measure := timePerAllocation(conf(), manyApps)
		return trial{slow: true, yarnfs: func(s *scope) (float64, error) {
			each, err := measure(s)
			return 1 / each, err
		}}, nil
	}
}

// tenfold grants about as many containers to ten times the applications, so each one's fixed cost, such as its
// admission, falls on only three. Fair also serves a different application each time, where Capacity stays
// with a queue's oldest.
func tenfold(conf func() map[string]string) func(*scope) (trial, error) {
	return func(*scope) (trial, error) {
		return trial{slow: true, yarnfs: timePerAllocation(conf(), 10*manyApps), peer: timePerAllocation(conf(), manyApps)}, nil
	}
}

// placement has one round, since a simulation gives the same figures each time. A miss fetches the whole
// resource and takes no time, so the wait shows only what the placement costs.
func placement(figure func(simulated) float64) func(*scope) (trial, error) {
	side := func(enabled bool) probe[simulated] {
		return func(s *scope) (simulated, error) {
			return s.simulate(map[string]string{"yarn-site.xml": site(schedulerKey, fairClass)}, repeatedJobs(),
				fmt.Sprint("-Dyarnfs.scheduler.cache-affinity.enabled=", enabled))
		}
	}
	return func(s *scope) (trial, error) {
		rounds := share(s, "placement", side(true), side(false))
		return trial{rounds: 1, yarnfs: rounds.figure(0, figure), peer: rounds.figure(1, figure)}, nil
	}
}

func underLoad(figure func(loadResult) float64) func(*scope) (trial, error) {
	return func(s *scope) (trial, error) {
		return trial{rounds: 1, yarnfs: share(s, "heartbeats", (*scope).loadResourceManager).figure(0, figure)}, nil
	}
}
