package main

import (
	"archive/zip"
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
)

var nodeCases = []benchCase{
	{"node/stampede", "fetches of a cold tar.gz when 200 jobs ask at once", count, atMost(1, count), stampede},
	{"node/cached-lease", "lease of a cached resource, as its client waits, with no NameNode call", milliseconds, atMost(2, milliseconds), cachedLease},
	{"node/many-restart", "restart of the server with 10,000 resources", seconds, atMost(1, seconds), manyResources(restartTime)},
	{"node/many-memory", "the server's peak memory with 10,000 resources", megabytes, atMost(256, megabytes), manyResources((*standingMount).peakMemory)},
	{"node/many-fill", "time per resource of the fill of 10,000 small files, compared with that of 1,000", microseconds, within(1.5), manyFills},
}

func stampede(s *scope) (trial, error) {
	const jobs = 200
	env, err := s.ship(plainTarGz)
	return trial{rounds: 1, yarnfs: func(s *scope) (float64, error) {
		m, err := s.startMount()
		if err != nil {
			return 0, err
		}
		var group errgroup.Group
		for range jobs {
			group.Go(func() error {
				_, err := m.run(env.flags(), "env/bin/python", "-S", "-c", "import os")
				return err
			})
		}
		if err := group.Wait(); err != nil {
			return 0, err
		}
		stats, err := m.stats()
		return float64(stats.SourceBytes) / float64(env.size), err
	}}, err
}

// cachedLease gives the median of a round's leases. They are root's, so each has a layer, whose folders and
// mount take most of the time.
func cachedLease(s *scope) (trial, error) {
	remote, err := s.upload("file", strings.NewReader("content"))
	if err != nil {
		return trial{}, err
	}
	m, err := s.startMount()
	if err != nil {
		return trial{}, err
	}
	first, err := m.hold("first", control.LeaseRequest{Fill: resource.FillEager, Resources: []resource.Resource{{URL: remote.url, Type: resource.File}}})
	if err != nil {
		return trial{}, err
	}
	again := control.LeaseRequest{Resources: []resource.Resource{first.Resources[0].Resource}}
	return trial{yarnfs: func(s *scope) (float64, error) {
		before, err := m.stats()
		var waits samples
		for i := 0; i < 1000 && err == nil; i++ {
			id, start := strconv.Itoa(i), time.Now()
			if _, err = m.client.Lease(s.ctx, id, again); err == nil {
				waits = append(waits, time.Since(start).Seconds())
				_, err = m.client.Release(s.ctx, id)
			}
		}
		after, statsErr := m.stats()
		if err = errors.Join(err, statsErr); err != nil {
			return 0, err
		}
		if calls := after.NameNodeCalls - before.NameNodeCalls; calls != 0 {
			return 0, fmt.Errorf("the leases made %d NameNode calls", calls)
		}
		return waits.median(), nil
	}}, nil
}

// manyResources measures a mount that has cached 10,000 small local zips, half of them whole.
func manyResources(measure func(*standingMount) (float64, error)) func(*scope) (trial, error) {
	const resources, batch = 10_000, 100
	return func(s *scope) (trial, error) {
		var archive bytes.Buffer
		w := zip.NewWriter(&archive)
		for i := range 3 {
			member, _ := w.Create(fmt.Sprintf("lib/member-%d", i))
			_, _ = member.Write(bytes.Repeat([]byte("content"), 100))
		}
		if err := w.Close(); err != nil {
			return trial{}, err
		}
		m, err := s.startMount()
		for first := 0; first < resources && err == nil; first += batch {
			req := control.LeaseRequest{Fill: []resource.Fill{resource.FillEager, resource.FillNone}[first/batch%2]}
			for i := first; i < first+batch; i++ {
				name := filepath.Join(s.dir, fmt.Sprintf("archive-%d.zip", i))
				err = errors.Join(err, os.WriteFile(name, archive.Bytes(), 0o644))
				req.Resources = append(req.Resources, resource.Resource{URL: "file://" + name, Type: resource.Archive})
			}
			_, leaseErr := m.client.Lease(s.ctx, "filling", req)
			_, releaseErr := m.client.Release(s.ctx, "filling")
			err = errors.Join(err, leaseErr, releaseErr)
		}
		return trial{yarnfs: func(*scope) (float64, error) {
			figure, err := measure(m)
			stats, statsErr := m.stats()
			if statsErr == nil && stats.Resources != resources {
				statsErr = fmt.Errorf("the cache has %d resources", stats.Resources)
			}
			return figure, errors.Join(err, statsErr)
		}}, err
	}
}

func manyFills(s *scope) (trial, error) {
	var all []resource.Resource
	for i := range 10_000 {
		name := filepath.Join(s.dir, fmt.Sprint("file-", i))
		if err := os.WriteFile(name, []byte("content"), 0o644); err != nil {
			return trial{}, err
		}
		all = append(all, resource.Resource{URL: "file://" + name, Type: resource.File})
	}
	return trial{slow: true, yarnfs: fillTime(all), peer: fillTime(all[:1000])}, nil
}

// fillTime leases the resources without a fill, and then times the fill alone.
func fillTime(resources []resource.Resource) measurement {
	return func(s *scope) (float64, error) {
		m, err := s.startMountAt(filepath.Join(s.dir, "socket"), "-Dyarnfs.fill.delay=1")
		if err != nil {
			return 0, err
		}
		lease, err := m.hold("fill", control.LeaseRequest{Fill: resource.FillNone, Resources: resources})
		if err != nil {
			return 0, err
		}
		filling := control.LeaseRequest{Fill: resource.FillBackground}
		for _, r := range lease.Resources {
			filling.Renew = append(filling.Renew, r.ID)
		}
		took, err := timed(func() error {
			_, err := m.client.Lease(s.ctx, "fill", filling)
			for stats := (control.Stats{}); err == nil && stats.ResidentBytes < int64(len(resources)*len("content")); stats, err = m.stats() {
				time.Sleep(time.Duration(len(resources)) * 10 * time.Microsecond) // asking costs the server more with more resources
			}
			return err
		})
		return took / float64(len(resources)), err
	}
}

func restartTime(m *standingMount) (float64, error) {
	return timed(func() error { return m.replaceServer(m.killServer) })
}
