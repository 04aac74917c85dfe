package main

import (
	"errors"
	"fmt"
	"log"
	"time"

	"github.com/yarnfs/yarnfs/tests/internal/pyspark"
)

// The ways in which Spark is run.
const (
	withPlugin = iota
	withoutPlugin
)

// sparkTimes are those of one spark-submit, in seconds.
type sparkTimes struct{ masterLocalization, executorLocalization, firstTask, whole float64 }

// sparkRound is the same job, submitted twice to nodes that start with empty caches.
type sparkRound struct {
	first, second sparkTimes
	// fetchedShare is the most that a node took from HDFS for the second, over the bytes that it uploaded.
	fetchedShare float64
	serverMemory float64
}

func (r sparkRound) firstWhole() float64    { return r.first.whole }
func (r sparkRound) firstExecutor() float64 { return r.first.executorLocalization }
func (r sparkRound) firstTask() float64     { return r.first.firstTask }
func (r sparkRound) secondWhole() float64   { return r.second.whole }
func (r sparkRound) secondMaster() float64  { return r.second.masterLocalization }
func (r sparkRound) fetched() float64       { return r.fetchedShare }
func (r sparkRound) memory() float64        { return r.serverMemory }

func sparkFigure(of func(sparkRound) float64) func(*scope) (trial, error) {
	return func(s *scope) (trial, error) {
		home, homeErr := pyspark.Install(s.ctx)
		archive, archiveErr := s.condaArchive(condaTarGz)
		with, without, err := s.twins()
		if err = errors.Join(homeErr, archiveErr, err); err != nil {
			return trial{}, err
		}
		job := pyspark.Job{Home: home, Archive: archive, PandasUDF: true}
		rounds := share(s, "spark", []probe[sparkRound]{
			withPlugin:    func(s *scope) (sparkRound, error) { return with.pluggedSparkRound(s, job) },
			withoutPlugin: func(s *scope) (sparkRound, error) { return without.stockSparkRound(s, job) },
		}...)
		return trial{slow: true, yarnfs: rounds.figure(withPlugin, of), peer: rounds.figure(withoutPlugin, of)}, nil
	}
}

// ownSparkFigure is for a figure that only the mounts have.
func ownSparkFigure(of func(sparkRound) float64) func(*scope) (trial, error) {
	return func(s *scope) (trial, error) {
		t, err := sparkFigure(of)(s)
		t.peer = nil
		return t, err
	}
}

// stockSparkRound submits once. YARN caches by URL, and each upload has a new one, so every job is a first.
func (y *stockCluster) stockSparkRound(s *scope, job pyspark.Job) (sparkRound, error) {
	_, t, err := y.runSpark(s, job)
	return sparkRound{first: t, second: t}, err
}

func (y *stockCluster) pluggedSparkRound(s *scope, job pyspark.Job) (round sparkRound, err error) {
	if err := y.startMounts(s, "-Dyarnfs.pack.publish=true"); err != nil {
		return round, err
	}
	var first, second pyspark.Report
	if first, round.first, err = y.runSpark(s, job); err != nil {
		return round, err
	}
	before, err := y.sourceBytes()
	if err != nil {
		return round, err
	}
	if second, round.second, err = y.runSpark(s, job); err != nil {
		return round, err
	}
	if !y.throughFUSE(first.Executor.Numpy) || !y.served(first) || !y.served(second) || second.Uploaded == 0 {
		return round, fmt.Errorf("the jobs saw %+v and %+v", first, second)
	}
	after, err := y.sourceBytes()
	for n, m := range y.mounts {
		peak, peakErr := m.peakMemory()
		err = errors.Join(err, peakErr)
		round.serverMemory = max(round.serverMemory, peak)
		round.fetchedShare = max(round.fetchedShare, float64(after[n]-before[n])/float64(second.Uploaded))
	}
	return round, err
}

// served reports whether the mounts gave both containers their environment and Spark's jars.
func (y *stockCluster) served(r pyspark.Report) bool {
	return y.fromMount(r.Driver.Numpy) && y.fromMount(r.Driver.Libs) && y.fromMount(r.Executor.Numpy) && y.fromMount(r.Executor.Libs)
}

func (y *stockCluster) runSpark(s *scope, job pyspark.Job) (r pyspark.Report, t sparkTimes, err error) {
	err = s.inScope(func(s *scope) (err error) {
		job.ConfDir, job.Dir = y.ConfDir, s.dir
		t.whole, err = timed(func() (err error) {
			r, err = job.Run(s.ctx)
			return err
		})
		return err
	})
	if err != nil {
		return r, t, err
	}
	if r.Executor.NodePort == r.Driver.NodePort {
		return r, t, errors.New("the executor ran on the master's node")
	}
	_, requested, requestErr := y.startRequest(r.Executor.Container)
	master, masterErr := r.Driver.Localization()
	executor, executorErr := r.Executor.Localization()
	t.masterLocalization, t.executorLocalization = master.Seconds(), executor.Seconds()
	t.firstTask = time.UnixMilli(r.Executor.EndedMS).Sub(requested).Seconds()
	log.Printf("Spark uploaded %s, and had its jars in %s: %+.3v", megabytes.format(float64(r.Uploaded)), r.Executor.Libs, t)
	return r, t, errors.Join(requestErr, masterErr, executorErr)
}
