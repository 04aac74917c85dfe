package main

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"log"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
)

const coldNodes = 12

// The nodes are mounts on this one machine. Without a start pack their jobs are bound by its cores, whatever the link.
var coldNodesCases = []benchCase{
	{"cold-nodes/index", "the slowest `import numpy` of 12 cold nodes on the slow link, indexed tar.gz, compared with 12 downloads", seconds, timesFaster(8), slowestJob(indexedFleet)},
	{"cold-nodes/pack", "the same with a start pack", seconds, timesFaster(8), slowestJob(packedFleet)},
	{"cold-nodes/secured", "until all 12 are secured, indexed tar.gz", seconds, noTarget, lastSecured},
	{"cold-nodes/memory", "the peak memory of the largest of those servers", megabytes, atMost(256, megabytes), fleetMemory},
}

// The probes of a round.
const (
	indexedFleet = iota
	packedFleet
	downloads
)

// fleetCost is the time until the last node is done, and the peak memory of the largest server.
type fleetCost struct{ seconds, memory float64 }

func (c fleetCost) time() float64 { return c.seconds }

func (s *scope) fleetRounds() sharedRounds[fleetCost] {
	download := lazily(func() (probe[fleetCost], error) {
		env, err := s.ship(shipping{input: envTarGz, slow: true})
		return func(s *scope) (fleetCost, error) {
			took, err := env.downloadAtOnce(s)
			return fleetCost{seconds: took}, err
		}, err
	})
	return share(s, "cold nodes", onColdNodes(s, withIndex, (*fleet).cost), onColdNodes(s, withPack, (*fleet).cost), download)
}

func slowestJob(which int) func(*scope) (trial, error) {
	return func(s *scope) (trial, error) {
		rounds := s.fleetRounds()
		return trial{slow: true, yarnfs: rounds.figure(which, fleetCost.time), peer: rounds.figure(downloads, fleetCost.time)}, nil
	}
}

// lastSecured has one round, since the link's rate decides it.
func lastSecured(s *scope) (trial, error) {
	return trial{rounds: 1, yarnfs: onColdNodes(s, withIndex, (*fleet).awaitSecured), peer: s.fleetRounds().figure(downloads, fleetCost.time)}, nil
}

func fleetMemory(s *scope) (trial, error) {
	return trial{slow: true, yarnfs: s.fleetRounds().figure(indexedFleet, func(c fleetCost) float64 { return c.memory })}, nil
}

// fleet is the cold nodes of one round, after each has run `import numpy`. Their jobs still hold the archive.
type fleet struct {
	mounts  []*standingMount
	began   time.Time
	slowest time.Duration
}

func (f *fleet) cost() (fleetCost, error) {
	cost := fleetCost{seconds: f.slowest.Seconds()}
	for _, m := range f.mounts {
		peak, err := m.peakMemory()
		if err != nil {
			return cost, err
		}
		cost.memory = max(cost.memory, peak)
	}
	return cost, nil
}

// awaitSecured gives the time since the jobs began.
func (f *fleet) awaitSecured() (float64, error) {
	for _, m := range f.mounts {
		if err := m.awaitSecured(); err != nil {
			return 0, err
		}
	}
	return time.Since(f.began).Seconds(), nil
}

// downloadAtOnce only copies the archive to local files, and so is less than YARN must do.
func (e shipment) downloadAtOnce(s *scope) (float64, error) {
	return timed(func() error {
		var group errgroup.Group
		for n := range coldNodes {
			group.Go(func() error {
				client, err := e.network.client()
				if err != nil {
					return err
				}
				return errors.Join(client.CopyToLocal(e.path, filepath.Join(s.dir, fmt.Sprint(n))), client.Close())
			})
		}
		return group.Wait()
	})
}

func onColdNodes[T any](s *scope, prepared preparation, afterJobs func(*fleet) (T, error)) probe[T] {
	return lazily(func() (probe[T], error) {
		answer, err := s.rightAnswer(numpyJob)
		if err != nil {
			return nil, err
		}
		env, err := s.ship(shipping{input: envTarGz, prepared: prepared, slow: true})
		return func(s *scope) (found T, err error) {
			f, err := s.startFleet(env)
			if err == nil {
				err = f.runJobs(env, answer)
			}
			if err != nil {
				return found, err
			}
			return afterJobs(f)
		}, err
	})
}

func (s *scope) startFleet(env shipment) (*fleet, error) {
	f := &fleet{}
	for range coldNodes {
		node, err := s.child()
		if err != nil {
			return nil, err
		}
		m, err := node.startMountAt(filepath.Join(node.dir, "socket"), env.network.clientFlag())
		if err != nil {
			return nil, err
		}
		f.mounts = append(f.mounts, m)
	}
	return f, env.reset()
}

func (f *fleet) runJobs(env shipment, answer string) error {
	before, err := env.network.traffic()
	if err != nil {
		return err
	}
	syscall.Sync()
	var group errgroup.Group
	took := make(samples, len(f.mounts))
	f.began = time.Now()
	for i, m := range f.mounts {
		group.Go(func() error {
			got, err := m.runAndStay(env.flags(), numpyJob.argv(link))
			took[i] = time.Since(f.began).Seconds()
			return cmp.Or(err, numpyJob.checkAnswer(got, answer))
		})
	}
	if err := group.Wait(); err != nil {
		return err
	}
	f.slowest = time.Since(f.began)
	sent, _, err := env.network.since(before)
	log.Printf("the jobs took %s, and the DataNode sent %s", took.format(seconds), megabytes.format(sent))
	return err
}

// runAndStay returns the job's first line when the job has ended. Its lease lasts as long as the mount's
// scope, so that the node goes on securing, as it does for a job that has more to do.
func (m *standingMount) runAndStay(flags, job []string) (string, error) {
	const script = `line=$("$@") && echo "$line" && cat`
	argv := slices.Concat(m.command(flags), []string{"sh", "-c", script, "sh"}, job)
	ctx, cancel := context.WithTimeout(m.scope.ctx, commandTimeout)
	m.scope.onRemove(func() error {
		cancel()
		return nil
	})
	cmd := exec.CommandContext(ctx, argv[0], argv[1:]...)
	var stderr strings.Builder
	cmd.Stderr, cmd.WaitDelay = &stderr, stopTimeout
	stdin, stdinErr := cmd.StdinPipe()
	stdout, stdoutErr := cmd.StdoutPipe()
	if err := errors.Join(stdinErr, stdoutErr, cmd.Start()); err != nil {
		return "", err
	}
	line, err := bufio.NewReader(stdout).ReadString('\n')
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", strings.Join(argv, " "), errors.Join(err, cmd.Wait()), &stderr)
	}
	m.scope.onRemove(func() error { return errors.Join(stdin.Close(), cmd.Wait()) })
	return strings.TrimSpace(line), nil
}
