package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/loopdisk"
)

var frozenCases = []benchCase{
	{"cluster/frozen-first", "a new job with a new file, submitted as one of its node's two disks freezes", seconds, atMost(15, seconds), firstJobOnFrozenNode},
	{"cluster/frozen-later", "a later one, compared with the same job with no disk frozen", milliseconds, addsAtMost(100, milliseconds), laterJobsOnFrozenNode},
}

const (
	frozenDiskBytes = 256 << 20
	laterJobs       = 6
)

// twoDiskNode is a cluster of one node. Its first local dir, which has the mount's store, can be frozen.
type twoDiskNode struct {
	*yarnfsCluster
	disk *loopdisk.Disk
	jobs int
}

// diskHost lets a loop disk last as long as a scope.
type diskHost struct {
	*scope
	err error
}

func (h *diskHost) Helper() {}

func (h *diskHost) Fatal(args ...any) { h.err = errors.Join(h.err, errors.New(fmt.Sprint(args...))) }

func (h *diskHost) Cleanup(undo func()) {
	h.onRemove(func() error {
		undo()
		return h.err
	})
}

// startTwoDiskNode has run a job on each disk.
func (s *scope) startTwoDiskNode() (n *twoDiskNode, err error) {
	n = new(twoDiskNode)
	n.yarnfsCluster, err = s.startClusterOf(1, 1, func(node *scope) ([]string, error) {
		first, second := filepath.Join(node.dir, "cache"), filepath.Join(node.dir, "cache2")
		if err := errors.Join(os.Mkdir(first, 0o755), os.Mkdir(second, 0o755)); err != nil {
			return nil, err
		}
		host := &diskHost{scope: node}
		n.disk = loopdisk.New(host, first, frozenDiskBytes, 0)
		return []string{second}, host.err
	})
	if err == nil {
		_, err = n.timeJobs(2)
	}
	return n, err
}

// timeJobs runs jobs one after another. Each changes and reads a file that is new to the node, and so needs a layer.
func (n *twoDiskNode) timeJobs(jobs int) (took samples, err error) {
	for range jobs {
		n.jobs++
		name := fmt.Sprint("file-", n.jobs)
		file, err := n.scope.upload(name, strings.NewReader(name))
		if err != nil {
			return nil, err
		}
		start := time.Now() // not timed, whose sync could wait for the frozen disk
		_, err = n.client("submit", "--memory", "128", "--visibility", "private", "--files", file.url+"#f", "--",
			"sh", "-c", `chmod u+w f && [ "$(cat f)" = `+name+` ]`)
		if err != nil {
			return nil, err
		}
		took = append(took, time.Since(start).Seconds())
	}
	return took, nil
}

// whileFrozen returns the time of the first job, and those of the later ones.
func (n *twoDiskNode) whileFrozen(later int) (samples, error) {
	n.disk.Freeze()
	defer n.disk.Thaw()
	return n.timeJobs(1 + later)
}

// firstJobOnFrozenNode waits until the disk counts as hung, which takes yarnfs.disk.timeout and up to two fifths more.
func firstJobOnFrozenNode(*scope) (trial, error) {
	return trial{slow: true, yarnfs: func(s *scope) (float64, error) {
		n, err := s.startTwoDiskNode()
		if err != nil {
			return 0, err
		}
		took, err := n.whileFrozen(0)
		if err != nil {
			return 0, err
		}
		return took[0], nil
	}}, nil
}

func laterJobsOnFrozenNode(*scope) (trial, error) {
	median := func(run func(*twoDiskNode) (samples, error)) measurement {
		return func(s *scope) (float64, error) {
			n, err := s.startTwoDiskNode()
			if err != nil {
				return 0, err
			}
			took, err := run(n)
			if err != nil {
				return 0, err
			}
			return took[1:].median(), nil
		}
	}
	return trial{
		slow:   true,
		yarnfs: median(func(n *twoDiskNode) (samples, error) { return n.whileFrozen(laterJobs) }),
		peer:   median(func(n *twoDiskNode) (samples, error) { return n.timeJobs(1 + laterJobs) }),
	}, nil
}
