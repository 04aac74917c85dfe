package main

import (
	"bytes"
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"path"
	"strings"
	"time"

	"github.com/colinmarc/hdfs/v2"
)

const (
	// startRounds is large because the target is smaller than the spread of single starts.
	startRounds = 25
	// warmStarts is how many containers each node runs first, for its cache and its JVM's compiler.
	warmStarts = 5
)

var pluginCases = []benchCase{
	{"plugin/numpy", "submit to the end of `import numpy`, cold node, indexed tar.gz", seconds, timesFaster(8), coldNumpy(withIndex)},
	{"plugin/numpy-pack", "the same with a start pack, which the first job publishes by default", seconds, noTarget, coldNumpy(withPack)},
	{"plugin/warm", "a container's start, warm node", milliseconds, addsAtMost(20, milliseconds), containerStart(true)},
	{"plugin/absent", "a container's start, mount absent", milliseconds, addsAtMost(20, milliseconds), containerStart(false)},
	{"plugin/spark-executor", "localization of a PySpark executor on a second node, from a local tar.gz", seconds, timesFaster(5), sparkFigure(sparkRound.firstExecutor)},
	{"plugin/spark-task", "that executor's start to the end of its first task", seconds, noTarget, sparkFigure(sparkRound.firstTask)},
	{"plugin/spark-first", "all of that `spark-submit`", seconds, noTarget, sparkFigure(sparkRound.firstWhole)},
	// Most of a second submission is Spark's own upload and its JVMs, which no cache shortens.
	{"plugin/spark-second", "all of a second `spark-submit` of the same local environment", seconds, timesFaster(1.8), sparkFigure(sparkRound.secondWhole)},
	{"plugin/spark-master", "localization of the second one's master", seconds, atMost(0.5, seconds), sparkFigure(sparkRound.secondMaster)},
	{"plugin/spark-bytes", "the share of the second one's upload that a node fetches", percent, atMost(5, percent), ownSparkFigure(sparkRound.fetched)},
	{"plugin/spark-memory", "a server's peak memory over both", megabytes, atMost(256, megabytes), ownSparkFigure(sparkRound.memory)},
}

// coldNumpy's wait for a heartbeat, of up to a second, hides what a start pack gains.
func coldNumpy(prepared preparation) func(*scope) (trial, error) {
	return func(s *scope) (trial, error) {
		with, without, err := s.twins()
		if err != nil {
			return trial{}, err
		}
		on := func(y *stockCluster, prepared preparation) probe[time.Duration] {
			return lazily(func() (probe[time.Duration], error) { return y.numpyProbe(s, prepared) })
		}
		probes := []probe[time.Duration]{asUploaded: on(without, asUploaded), withIndex: on(with, withIndex), withPack: on(with, withPack)}
		rounds := share(s, "plug-in numpy", probes...)
		figure := func(p preparation) measurement { return rounds.figure(int(p), time.Duration.Seconds) }
		return trial{yarnfs: figure(prepared), peer: figure(asUploaded)}, nil
	}
}

// numpyProbe moves the archive's folder before each run, so that no NodeManager has seen its URL.
// Each run has new mounts too, because a mount would recognise the same bytes under the new URL.
func (y *stockCluster) numpyProbe(s *scope, prepared preparation) (probe[time.Duration], error) {
	env, err := s.shipTo(y.network, shipping{input: envTarGz, prepared: prepared})
	const command = link + `/bin/python -B -c 'import numpy, os; print(os.path.realpath(numpy.__file__))'`
	return func(s *scope) (time.Duration, error) {
		old, dir := path.Dir(env.path), path.Join("/bench", rand.Text())
		if err := y.Do(func(client *hdfs.Client) error { return client.Rename(old, dir) }); err != nil {
			return 0, err
		}
		env.path, env.url = strings.Replace(env.path, old, dir, 1), strings.Replace(env.url, old, dir, 1)
		if prepared != asUploaded {
			if err := y.startMounts(s); err != nil {
				return 0, err
			}
		}
		var run containerRun
		if _, err := timed(func() (err error) {
			time.Sleep(mathrand.N(time.Second)) // anywhere between two heartbeats
			run, err = y.runContainer(s, command, "ARCHIVE", map[string]upload{link: env.upload})
			return err
		}); err != nil {
			return 0, err
		}
		totals, err := y.totals()
		asPrepared := y.throughFUSE(run.output) && totals.Misses == 1 && (totals.PacksUsed == 1) == (prepared == withPack)
		if prepared != asUploaded && !asPrepared {
			return 0, errors.Join(fmt.Errorf("numpy came from %s, with %d misses and %d start packs", run.output, totals.Misses, totals.PacksUsed), err)
		}
		return run.ended.Sub(run.submitted), err
	}, err
}

// containerStart gives a container three large files that its node has.
func containerStart(mounted bool) func(*scope) (trial, error) {
	return func(s *scope) (trial, error) {
		with, without, err := s.twins()
		if err == nil && mounted {
			err = with.startMounts(s)
		}
		if err != nil {
			return trial{}, err
		}
		plugged, pluggedErr := with.warmStart(s, mounted)
		stock, stockErr := without.warmStart(s, false)
		return trial{yarnfs: plugged, peer: stock, rounds: startRounds}, errors.Join(pluggedErr, stockErr)
	}
}

func (y *stockCluster) warmStart(s *scope, lazy bool) (measurement, error) {
	files := map[string]upload{}
	for _, name := range []string{"a", "b", "c"} {
		var err error
		if files[name], err = s.uploadTo(y.network, name, bytes.NewReader(make([]byte, 32<<20))); err != nil {
			return nil, err
		}
	}
	var starts [stockNodes]int
	for min(starts[0], starts[1]) < warmStarts {
		time.Sleep(mathrand.N(time.Second)) // or the same node's heartbeat might always come first
		run, err := y.runContainer(s, "cksum a b c", "FILE", files)
		if err != nil {
			return nil, err
		}
		starts[run.node-1]++
	}
	return func(s *scope) (float64, error) {
		run, err := y.runContainer(s, "readlink a b c", "FILE", files)
		for target := range strings.FieldsSeq(run.output) {
			if y.fromMount(target) != lazy {
				err = errors.Join(err, fmt.Errorf("a link leads to %s", target))
			}
		}
		return run.began.Sub(run.requested).Seconds(), err
	}, nil
}
