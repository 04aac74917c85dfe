package main

import (
	"errors"
	"log"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
)

const stockNodes = 2

// stockCluster is Hadoop's own cluster. It has mounts only while a case gives it some.
type stockCluster struct {
	*network
	mounts []*standingMount
}

// twins returns two clusters that differ only in the plug-in's jar and its two keys.
func (h *harness) twins() (with, without *stockCluster, err error) {
	if h.plugged == nil {
		if h.unplugged, err = h.startStock(false); err == nil {
			h.plugged, err = h.startStock(true)
		}
	}
	return h.plugged, h.unplugged, err
}

func (h *harness) startStock(plugin bool) (*stockCluster, error) {
	log.Print("starting HDFS and stock YARN")
	n, err := h.startNetwork(hadooptest.Options{NodeManagers: stockNodes, Plugin: plugin, Site: map[string]string{
		// The plug-in skips this listing of a container's files, which would hide what it costs.
		"yarn.nodemanager.log-container-debug-info.enabled": "false",
		// The localizer of PRIVATE resources reads only the site files, and would fork a chmod for each file.
		"fs.AbstractFileSystem.file.impl": "DirectChmod",
	}})
	return &stockCluster{network: n}, err
}

// startMounts gives each node an empty cache until the scope ends.
func (y *stockCluster) startMounts(s *scope, flags ...string) error {
	s.onRemove(func() error {
		y.mounts = nil
		return nil
	})
	for n := 1; n <= stockNodes; n++ {
		node, err := s.child()
		if err != nil {
			return err
		}
		m, err := node.startMountAt(y.Socket(n), flags...)
		if err != nil {
			return err
		}
		y.mounts = append(y.mounts, m)
	}
	return nil
}

// fromMount reports whether yarnfs serves a path, and throughFUSE whether it does so lazily.
func (y *stockCluster) fromMount(path string) bool {
	return slices.ContainsFunc(y.mounts, func(m *standingMount) bool { return strings.HasPrefix(path, m.scope.dir+"/") })
}

func (y *stockCluster) throughFUSE(path string) bool {
	return slices.ContainsFunc(y.mounts, func(m *standingMount) bool { return liesOnMount(path, m.mountpoint) })
}

// totals adds up the mounts' misses and the packs that they used.
func (y *stockCluster) totals() (sum resource.Totals, err error) {
	for _, m := range y.mounts {
		stats, statsErr := m.stats()
		sum.Misses += stats.Misses
		sum.PacksUsed += stats.PacksUsed
		err = errors.Join(err, statsErr)
	}
	return sum, err
}

// sourceBytes gives what each node has fetched so far.
func (y *stockCluster) sourceBytes() (fetched []int64, err error) {
	for _, m := range y.mounts {
		stats, statsErr := m.stats()
		fetched = append(fetched, stats.SourceBytes)
		err = errors.Join(err, statsErr)
	}
	return fetched, err
}
