package main

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

const clusterNodes = 3

var clusterCases = []benchCase{
	{"cluster/start", "`submit` to the first container's first instruction, warm, compared with stock YARN", seconds, timesFaster(5), firstInstruction},
	{"cluster/conda", "`import numpy` on three cold nodes, indexed tar.gz, compared with three unpackings at once", seconds, timesFaster(4), threeColdNodes},
	{"cluster/many", "2,000 containers of `true` on three nodes, each run once, nothing left on disk", perSecond, atLeast(50, perSecond), manyContainers},
	{"cluster/idle-agent", "an idle node agent's resident memory, after a job", megabytes, atMost(40, megabytes), idleAgent},
}

// firstInstruction flatters YARN: there the command is the master itself, and the client's start is
// left out. Here the client starts, then the master, and then the command. YARN's time is mostly the wait
// for its next heartbeat, so the ratio varies much from run to run.
func firstInstruction(s *scope) (trial, error) {
	c, err := s.startCluster(1)
	if err != nil {
		return trial{}, err
	}
	stock, err := s.network(false)
	if err == nil {
		err = stock.withYARN()
	}
	if err != nil {
		return trial{}, err
	}
	return trial{
		yarnfs: func(*scope) (float64, error) {
			if err := eventually(c.clean); err != nil {
				return 0, err
			}
			start := time.Now()
			text, err := c.client("submit", "--", "date", "+%s%N")
			if err != nil {
				return 0, err
			}
			nanos, err := strconv.ParseInt(text, 10, 64)
			return time.Unix(0, nanos).Sub(start).Seconds(), err
		},
		peer: func(*scope) (float64, error) {
			r, err := stock.YarnRun("true")
			if err == nil && r.ExitCode != 0 {
				err = fmt.Errorf("stock YARN gave %+v", r)
			}
			return r.Start.Seconds(), err
		},
	}, nil
}

// threeColdNodes times all of submit. The unpackings run at once, as they would on three nodes.
func threeColdNodes(s *scope) (trial, error) {
	env, err := s.ship(indexedTarGz)
	return trial{
		slow: true,
		yarnfs: func(s *scope) (float64, error) {
			c, err := s.startCluster(clusterNodes)
			if err != nil {
				return 0, err
			}
			// No node holds two such containers.
			args := env.flags("-n", fmt.Sprint(clusterNodes), "--memory", "3072", "--",
				"env/bin/python", "-c", "import numpy, os; print(os.environ['"+api.NodeEnv+"'])")
			var nodes string
			elapsed, err := timed(func() (err error) {
				nodes, err = c.client("submit", args...)
				return err
			})
			if distinct := slices.Compact(slices.Sorted(strings.FieldsSeq(nodes))); err == nil && len(distinct) != clusterNodes {
				err = fmt.Errorf("the job ran on %q", distinct)
			}
			return elapsed, errors.Join(err, eventually(c.clean))
		},
		peer: func(s *scope) (float64, error) {
			var nodes []*scope
			for range clusterNodes {
				node, err := s.child()
				if err != nil {
					return 0, err
				}
				nodes = append(nodes, node)
			}
			return timed(func() error {
				var group errgroup.Group
				for _, node := range nodes {
					group.Go(func() error { return errors.Join(env.input.localize(node, node.dir), node.run(numpyJob.argv(link)...)) })
				}
				return group.Wait()
			})
		},
	}, err
}

func manyContainers(s *scope) (trial, error) {
	const containers = 2000
	c, err := s.startCluster(clusterNodes)
	return trial{slow: true, yarnfs: func(*scope) (float64, error) {
		elapsed, err := timed(func() error {
			_, err := c.client("submit", "-n", fmt.Sprint(containers), "--", "true")
			return err
		})
		if err != nil {
			return 0, err
		}
		return containers / elapsed, errors.Join(eventually(c.clean), c.ranEachOnce(containers))
	}}, err
}

// ranEachOnce asks the logs of the last application, and so does not rest on its master's word.
func (c *yarnfsCluster) ranEachOnce(tasks int) error {
	decode := func(into any, command string, args ...string) error {
		text, err := c.client(command, append(args, "--json")...)
		return errors.Join(err, json.Unmarshal([]byte(text), into))
	}
	var apps []api.App
	var logs []api.LogFile
	if err := decode(&apps, "apps"); err != nil {
		return err
	}
	if err := decode(&logs, "logs", string(apps[len(apps)-1].ID), "--name", "stdout"); err != nil {
		return err
	}
	runs := map[int64]int{}
	for _, file := range logs {
		if !file.Master {
			runs[file.RequestID]++
		}
	}
	for index := range int64(tasks) {
		if runs[index] != 1 {
			return fmt.Errorf("task %d ran %d times", index, runs[index])
		}
	}
	return nil
}

func idleAgent(*scope) (trial, error) {
	return trial{yarnfs: func(s *scope) (float64, error) {
		c, err := s.startCluster(1)
		if err != nil {
			return 0, err
		}
		if _, err := c.client("submit", "-n", "10", "--", "echo", "hello"); err != nil {
			return 0, err
		}
		if err := eventually(c.clean); err != nil {
			return 0, err
		}
		agent, err := procfs.NewProc(c.agents[0].pid)
		if err != nil {
			return 0, err
		}
		status, err := agent.NewStatus()
		return float64(status.VmRSS), err
	}}, nil
}
