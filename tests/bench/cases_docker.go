package main

import (
	"errors"
	"os"
	"path/filepath"
	"slices"

	"github.com/yarnfs/yarnfs/tests/internal/dockerd"
)

const benchImage = dockerd.Registry + "/bench/libc:latest"

var dockerCases = []benchCase{
	{"cluster/docker", "`import numpy` on a cold node, `--fill none`, in a Docker container, less the engine's start, compared with a plain process", seconds, within(1.3), coldInDocker},
}

// coldInDocker times all of submit. The engine's start is what a job of `true` takes longer in Docker.
// Neither side has a fill, which would get ahead during that start and so go uncounted.
func coldInDocker(s *scope) (trial, error) {
	if err := s.startEngine(); err != nil {
		return trial{}, err
	}
	env, err := s.ship(indexedTarGz)
	job := env.flags(append([]string{"--fill", "none", "--"}, numpyJob.argv(link)...)...)
	cold := func(flags ...string) measurement {
		return func(s *scope) (float64, error) {
			c, err := s.startClusterOf(1, 1, noMoreDirs, "-Dyarn.nodemanager.runtime.linux.allowed-runtimes=default,docker")
			if err != nil {
				return 0, err
			}
			_, warmErr := c.timeJob(flags, "--", "true")
			plain, plainErr := c.timeJob(nil, "--", "true")
			empty, emptyErr := c.timeJob(flags, "--", "true")
			cacheErr := env.intoPageCache()
			elapsed, err := c.timeJob(flags, job...)
			if len(flags) > 0 {
				elapsed -= empty - plain
			}
			return elapsed, errors.Join(warmErr, plainErr, emptyErr, cacheErr, err)
		}
	}
	return trial{yarnfs: cold("--image", benchImage), peer: cold()}, err
}

func (c *yarnfsCluster) timeJob(flags []string, args ...string) (float64, error) {
	elapsed, err := timed(func() error {
		_, err := c.client("submit", slices.Concat(flags, args)...)
		return err
	})
	return elapsed, errors.Join(err, eventually(c.clean))
}

// startEngine has the agents of this scope's time use an engine whose image has this machine's C library.
func (s *scope) startEngine() error {
	engine, err := dockerd.Start()
	if err != nil {
		return err
	}
	s.onRemove(func() error { return errors.Join(os.Unsetenv("DOCKER_HOST"), engine.Close()) })
	var libraries []string
	for _, pattern := range []string{"/lib*/ld-linux*", "/lib/*/lib[cm].so.6", "/lib/*/libdl.so.2", "/lib/*/libpthread.so.0", "/lib/*/librt.so.1", "/lib/*/libutil.so.1"} {
		found, _ := filepath.Glob(pattern) // fails only for a bad pattern
		libraries = append(libraries, found...)
	}
	return errors.Join(engine.Load(dockerd.Image{Name: benchImage, Copied: libraries}), os.Setenv("DOCKER_HOST", engine.Host))
}
