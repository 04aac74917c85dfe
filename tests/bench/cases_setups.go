package main

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"sync"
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
	{"node/striped-indexed", "cold `import numpy` from an indexed tar.gz under RS-3-2, compared with plain HDFS", seconds, within(1.5), againstPlainHDFS("striped", striped, withIndex)},
	{"node/striped-pack", "cold `import numpy` with a start pack under RS-3-2, compared with plain HDFS", seconds, within(1.5), againstPlainHDFS("striped", striped, withPack)},
	{"node/router-indexed", "cold `import numpy` from an indexed tar.gz through a Router, compared with plain HDFS", seconds, within(1.5), againstPlainHDFS("routed", routed, withIndex)},
	{"node/router-pack", "cold `import numpy` with a start pack through a Router, compared with plain HDFS", seconds, within(1.5), againstPlainHDFS("routed", routed, withPack)},
}

// againstPlainHDFS starts the plain cluster anew too, since the harness's has had longer to warm up.
func againstPlainHDFS(name string, opts hadooptest.Options, prepared preparation) func(*scope) (trial, error) {
	return func(s *scope) (trial, error) {
		var probes []measurement // the two clusters with an index, and then with a start pack
		special := sync.OnceValues(func() (*setup, error) { return s.startSetup(opts) })
		plain := sync.OnceValues(func() (*setup, error) { return s.startSetup(hadooptest.Options{}) })
		for _, p := range setupPreparations {
			for _, start := range []func() (*setup, error){special, plain} {
				probes = append(probes, lazily(func() (measurement, error) {
					c, err := start()
					return func(s *scope) (float64, error) { return c.timeNumpy(s, p) }, err
				}))
			}
		}
		rounds := share(s, name, probes...)
		first := 2 * slices.Index(setupPreparations, prepared)
		same := func(took float64) float64 { return took }
		return trial{yarnfs: rounds.figure(first, same), peer: rounds.figure(first+1, same)}, nil
	}
}

var setupPreparations = []preparation{withIndex, withPack}

// setup is an HDFS that has the environment once for each of setupPreparations.
type setup struct {
	front  *hadooptest.Cluster // what clients name
	holder *hadooptest.Cluster // what has the blocks
	urls   map[preparation]string
	answer string
}

func (s *scope) startSetup(opts hadooptest.Options) (*setup, error) {
	opts.Benchmark = true
	cluster, err := hadooptest.Start(opts)
	if err != nil {
		return nil, err
	}
	s.onRemove(func() error {
		cluster.Stop()
		return nil
	})
	c := &setup{front: cluster, holder: cluster, urls: map[preparation]string{}}
	if opts.Router {
		c.holder = cluster.Nameservice(1)
	}
	if c.answer, err = s.rightAnswer(numpyJob); err != nil {
		return nil, err
	}
	for _, p := range setupPreparations {
		if c.urls[p], err = c.putEnvironment(s, opts.DataNodes > 1, p); err != nil {
			return nil, err
		}
	}
	for i := range setupWarmUps {
		p := setupPreparations[i%len(setupPreparations)]
		if _, err := runProbe(s.harness, func(s *scope) (float64, error) { return c.timeNumpy(s, p) }); err != nil {
			return nil, err
		}
	}
	return c, nil
}

// putEnvironment uploads with Hadoop's client, since yarnfs writes no erasure-coded files.
func (c *setup) putEnvironment(s *scope, erasureCoded bool, prepared preparation) (string, error) {
	dir := fmt.Sprint("/data/bench", prepared) // on a Router's second nameservice
	local, err := envTarGz.local(s.harness)
	if err = errors.Join(err, c.holder.Mkdir(dir, 0o755)); err != nil {
		return "", err
	}
	if erasureCoded {
		if _, err := c.holder.Java(hadooptest.ECAdmin, "-setPolicy", "-path", dir, "-policy", stripedPolicy); err != nil {
			return "", err
		}
	}
	if _, err := c.holder.FsShell("-put", local, dir); err != nil {
		return "", err
	}
	url := c.front.URL + path.Join(dir, filepath.Base(local))
	if prepared == withPack {
		return url, s.run(slices.Concat([]string{s.yarnfs, "index", url + "#" + link, "--"}, numpyJob.argv(envTarGz.root))...)
	}
	return url, s.run(s.yarnfs, "index", url)
}

// timeNumpy times all of yarnfs run, with the start and end of its own mount.
func (c *setup) timeNumpy(s *scope, prepared preparation) (float64, error) {
	blocks, err := filepath.Glob(c.holder.Dir + "/data/datanode*/current/*/current/finalized/*/*/blk_*")
	if err != nil || len(blocks) == 0 {
		return 0, errors.Join(err, fmt.Errorf("the DataNodes' blocks: %w", os.ErrNotExist))
	}
	syscall.Sync()
	if err := intoPageCache(blocks...); err != nil {
		return 0, err
	}
	run := slices.Concat([]string{s.yarnfs, "run", "--local-dirs", filepath.Join(s.dir, "cache"), "--archives", c.urls[prepared] + "#" + link}, mountFlags, []string{"--"})
	return timed(func() error {
		got, err := s.output(slices.Concat(run, numpyJob.argv(envTarGz.root))...)
		return cmp.Or(err, numpyJob.checkAnswer(got, c.answer))
	})
}
