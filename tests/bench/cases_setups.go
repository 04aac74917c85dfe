package main

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"syscall"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
)

// setupWarmUps is how many jobs run before the rounds, so that each daemon has compiled its code.
const setupWarmUps = 8

var (
	routed  = hadooptest.Options{Router: true}
	striped = hadooptest.Options{DataNodes: 5, Site: map[string]string{"dfs.namenode.ec.system.default.policy": stripedPolicy}}
)

const stripedPolicy = "RS-3-2-1024k"

var setupCases = []benchCase{
	{"node/striped-indexed", "cold `import numpy` from an indexed tar.gz under RS-3-2, beside plain HDFS", seconds, within(1.5), besidePlainHDFS(striped, withIndex)},
	{"node/striped-pack", "cold `import numpy` with a start pack under RS-3-2, beside plain HDFS", seconds, within(1.5), besidePlainHDFS(striped, withPack)},
	{"node/router-indexed", "cold `import numpy` from an indexed tar.gz through a Router, beside plain HDFS", seconds, within(1.5), besidePlainHDFS(routed, withIndex)},
	{"node/router-pack", "cold `import numpy` with a start pack through a Router, beside plain HDFS", seconds, within(1.5), besidePlainHDFS(routed, withPack)},
}

// besidePlainHDFS starts the plain cluster anew too, since the shared one has had longer to warm up.
func besidePlainHDFS(opts hadooptest.Options, prepared preparation) func(*scope) (trial, error) {
	return func(s *scope) (t trial, err error) {
		if t.yarnfs, err = s.coldNumpyOn(opts, prepared); err != nil {
			return t, err
		}
		t.baseline, err = s.coldNumpyOn(hadooptest.Options{}, prepared)
		return t, err
	}
}

// coldNumpyOn times all of yarnfs run, with the start and end of its own mount.
func (s *scope) coldNumpyOn(opts hadooptest.Options, prepared preparation) (measurement, error) {
	opts.Benchmark = true
	cluster, err := hadooptest.Start(opts)
	if err != nil {
		return nil, err
	}
	s.onRemove(func() error {
		cluster.Stop()
		return nil
	})
	holder := cluster
	if opts.Router {
		holder = cluster.Nameservice(1)
	}
	url, err := s.putEnvironment(cluster, holder, opts.DataNodes > 1, prepared)
	if err != nil {
		return nil, err
	}
	tree, err := envTarGz.tree(s)
	if err != nil {
		return nil, err
	}
	want, err := s.output(numpyJob.argv(tree)...)
	measure := func(s *scope) (float64, error) { return s.timeNumpy(holder, url, want) }
	for range setupWarmUps {
		err = errors.Join(err, s.inScope(func(s *scope) error {
			_, err := measure(s)
			return err
		}))
	}
	return measure, err
}

// putEnvironment uploads with Hadoop's client, since yarnfs writes no erasure-coded files.
func (s *scope) putEnvironment(cluster, holder *hadooptest.Cluster, erasureCoded bool, prepared preparation) (string, error) {
	const dir = "/data/bench" // on a Router's second nameservice
	local, err := envTarGz.local(s.harness)
	if err = errors.Join(err, holder.Mkdir(dir, 0o755)); err != nil {
		return "", err
	}
	if erasureCoded {
		if _, err := holder.Java(hadooptest.ECAdmin, "-setPolicy", "-path", dir, "-policy", stripedPolicy); err != nil {
			return "", err
		}
	}
	if _, err := holder.FsShell("-put", local, dir); err != nil {
		return "", err
	}
	url := cluster.URL + path.Join(dir, filepath.Base(local))
	if prepared == withPack {
		return url, s.run(slices.Concat([]string{s.yarnfs, "index", url + "#" + link, "--"}, numpyJob.argv(envTarGz.root))...)
	}
	return url, s.run(s.yarnfs, "index", url)
}

func (s *scope) timeNumpy(holder *hadooptest.Cluster, url, want string) (float64, error) {
	blocks, err := filepath.Glob(holder.Dir + "/data/datanode*/current/*/current/finalized/*/*/blk_*")
	if err != nil || len(blocks) == 0 {
		return 0, errors.Join(err, fmt.Errorf("the DataNodes' blocks: %w", os.ErrNotExist))
	}
	syscall.Sync()
	if err := intoPageCache(blocks...); err != nil {
		return 0, err
	}
	run := slices.Concat([]string{s.yarnfs, "run", "--local-dirs", filepath.Join(s.dir, "cache"), "--archives", url + "#" + link}, mountFlags, []string{"--"})
	return timed(func() error {
		got, err := s.output(slices.Concat(run, numpyJob.argv(envTarGz.root))...)
		if err == nil && got != want {
			return fmt.Errorf("the job printed %.200q, but %.200q on the unpacked tree", got, want)
		}
		return err
	})
}
