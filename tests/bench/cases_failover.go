package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/tally"
)

const (
	groupSize = 3
	// Each of loadStreams submits jobs of streamTasks, one after another.
	loadStreams, streamTasks = 3, 10
	submissionsPerRound      = 20
)

var failoverCases = []benchCase{
	{"cluster/failover", "from the death of the active one of three resource managers, with its disk, to a new job's first instruction, under load",
		seconds, medianAtMost(5, seconds), firstGrantAfterDeath},
	{"cluster/group-accept", "`submit --detach` with three resource managers, compared with one", milliseconds, within(1.5), submissions("--detach")},
	{"cluster/group-job", "a whole `submit` of `true` with three resource managers, compared with one", milliseconds, within(1.5), submissions()},
}

var manyFailoversCases = []benchCase{
	{"cluster/failovers", "tasks lost or run twice in 100 failovers under load, by kills, lost disks and pauses", count, atMost(0, count), manyFailovers},
}

// steadyLoad keeps a cluster busy with short tasks, and checks them at its end.
type steadyLoad struct {
	cluster *yarnfsCluster
	tally   *tally.Tally
	jobs    atomic.Int64
	streams errgroup.Group
	stop    context.CancelFunc
}

func (s *scope) startLoadedGroup() (*steadyLoad, error) {
	c, err := s.startClusterOf(groupSize, clusterNodes, noMoreDirs)
	if err != nil {
		return nil, err
	}
	l := &steadyLoad{cluster: c}
	if l.tally, err = tally.New(s.dir); err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(s.ctx)
	l.stop = stop
	for range loadStreams {
		l.streams.Go(func() error {
			for ctx.Err() == nil {
				if _, err := l.submit(streamTasks, "sleep 0.2"); err != nil {
					return err
				}
			}
			return nil
		})
	}
	return l, nil
}

func (l *steadyLoad) submit(tasks int, work string) (string, error) {
	l.jobs.Add(1)
	return l.cluster.client("submit", append([]string{"--memory", "128"}, l.tally.Job(tasks, work)...)...)
}

// finish fails if a job has failed, or if an application or a task was lost or repeated.
func (l *steadyLoad) finish() error {
	l.stop()
	failed := l.streams.Wait()
	var apps []api.App
	text, err := l.cluster.client("apps", "--json")
	if err := errors.Join(failed, l.tally.Check(), err, json.Unmarshal([]byte(text), &apps)); err != nil {
		return err
	}
	log.Printf("%d tasks of %d jobs have each run once", l.tally.Count("success"), l.jobs.Load())
	if want := min(int(l.jobs.Load()), rememberedApps); len(apps) != want {
		return fmt.Errorf("%d applications are listed, and %d should be", len(apps), want)
	}
	for _, app := range apps {
		if app.FinalStatus != api.Succeeded || len(app.Attempts) != 1 {
			return fmt.Errorf("%s is %s after the attempts %+v", app.ID, app.FinalStatus, app.Attempts)
		}
	}
	return nil
}

// failover strikes the leader, and gives the time until a job that is submitted at once has begun to run.
func (l *steadyLoad) failover(strike func(*groupMember) (mend func() error)) (float64, error) {
	leader, err := l.cluster.awaitWholeGroup()
	if err != nil {
		return 0, err
	}
	struck := time.Now()
	mend := strike(leader)
	text, err := l.submit(1, "date +%s%N")
	if err := errors.Join(err, mend()); err != nil {
		return 0, err
	}
	nanos, err := strconv.ParseInt(strings.TrimSpace(text), 10, 64)
	return time.Unix(0, nanos).Sub(struck).Seconds(), err
}

func kill(m *groupMember) func() error {
	m.kill()
	return m.start
}

func killWithDisk(m *groupMember) func() error {
	m.kill()
	return func() error { return errors.Join(m.wipe(), m.start()) }
}

func pause(m *groupMember) func() error {
	err := m.cmd.Process.Signal(syscall.SIGSTOP)
	return func() error { return errors.Join(err, m.cmd.Process.Signal(syscall.SIGCONT)) }
}

func firstGrantAfterDeath(s *scope) (trial, error) {
	load, err := s.startLoadedGroup()
	if err != nil {
		return trial{}, err
	}
	s.onRemove(load.finish)
	return trial{rounds: 20, yarnfs: func(*scope) (float64, error) { return load.failover(killWithDisk) }}, nil
}

func manyFailovers(*scope) (trial, error) {
	strikes := []func(*groupMember) func() error{kill, killWithDisk, pause}
	return trial{rounds: 1, yarnfs: func(s *scope) (float64, error) {
		load, err := s.startLoadedGroup()
		if err != nil {
			return 0, err
		}
		var took samples
		for i := 0; i < 100 && err == nil; i++ {
			var one float64
			one, err = load.failover(strikes[i%len(strikes)])
			took = append(took, one)
		}
		log.Printf("%d failovers took %s", len(took), took.format(seconds))
		err = errors.Join(err, load.finish())
		return float64(load.tally.Faults()), err
	}}, nil
}

// submissions gives each round's median. The group's members share this machine's cores and disk.
func submissions(flags ...string) func(*scope) (trial, error) {
	return func(s *scope) (trial, error) {
		on := func(managers int) (measurement, error) {
			own, err := s.child()
			if err != nil {
				return nil, err
			}
			c, err := own.startClusterOf(managers, 1, noMoreDirs)
			return func(*scope) (float64, error) { return c.timeSubmissions(flags) }, err
		}
		group, groupErr := on(groupSize)
		single, singleErr := on(1)
		return trial{slow: true, yarnfs: group, peer: single}, errors.Join(groupErr, singleErr)
	}
}

func (c *yarnfsCluster) timeSubmissions(flags []string) (float64, error) {
	var took samples
	for range submissionsPerRound {
		one, err := timed(func() error {
			_, err := c.client("submit", append(flags, "--", "true")...)
			return err
		})
		if err := errors.Join(err, eventually(c.idle)); err != nil {
			return 0, err
		}
		took = append(took, one)
	}
	return took.median(), nil
}

// idle fails while an application runs or is being cleaned up.
func (c *yarnfsCluster) idle() error {
	text, err := c.client("apps", "--json")
	if err == nil && strings.Contains(text, string(api.Undefined)) {
		return errors.New("an application has not ended")
	}
	return errors.Join(err, c.clean())
}
