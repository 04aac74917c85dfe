// Package devcluster runs a resource manager and its nodes in one process, on one folder.
package devcluster

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/nmagent"
	"github.com/yarnfs/yarnfs/scheduler"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const recommissionPoll = 500 * time.Millisecond

// Options describe a cluster.
type Options struct {
	// Conf is made of ConfDir and Overrides, which the nodes' mounts read for themselves.
	Conf      *hadoopconf.Config
	ConfDir   string
	Overrides []string

	Dir      string // absolute
	Listen   string
	Nodes    int
	NodeSize api.Size
	// Version is that of this program.
	Version string
	Log     *slog.Logger
	// Ready is called once every node has registered.
	Ready func(url string, nodes []Node)
}

// Node says how to reach one node's cache.
type Node struct {
	// ID is empty for a node that is decommissioned, and so has not registered.
	ID, Socket string
}

// Defaults are the keys that differ from a real cluster's, unless the user has set them.
func Defaults(dir string, node api.Size) map[string]string {
	in := func(name string) string { return (&url.URL{Scheme: "file", Path: filepath.Join(dir, name)}).String() }
	return map[string]string{
		"yarn.scheduler.minimum-allocation-mb":     "128",
		"yarn.scheduler.increment-allocation-mb":   "128",
		"yarn.scheduler.maximum-allocation-mb":     fmt.Sprint(node.MemoryMB),
		"yarn.scheduler.maximum-allocation-vcores": fmt.Sprint(node.VCores),
		"yarn.log-aggregation-enable":              "true",
		"yarn.nodemanager.remote-app-log-dir":      in("logs"),
		"yarnfs.staging-dir":                       in("staging"),
		// YARN's 90% protects a shared node. Someone's own machine may simply have a fullish disk.
		diskhealth.MaxUtilizationKey: "100",
	}
}

// Run serves until ctx ends or a daemon fails. It then ends the containers and the mounts.
func Run(ctx context.Context, o Options) error {
	lock, err := lockDir(o.Dir)
	if err != nil {
		return err
	}
	defer lock.Close()
	if o.Conf.Get(httpd.SigningKeyKey) == "" {
		o.Log.Warn("this cluster has no authentication: any user of this machine can run programs as you", "uid", os.Geteuid())
	}

	ctx, stopNodes := context.WithCancel(ctx)
	defer stopNodes()
	// The resource manager stops after the nodes, so that they can report their shutdown to it.
	rmCtx, stopRM := context.WithCancel(context.WithoutCancel(ctx))
	defer stopRM()
	rmReady, rmEnded := make(chan string, 1), make(chan error, 1)
	go func() {
		defer stopNodes()
		rmEnded <- scheduler.Run(rmCtx, scheduler.Options{
			Conf: o.Conf, Alone: true, Listen: o.Listen, StateDir: filepath.Join(o.Dir, "resourcemanager"), Version: o.Version,
			Log: o.Log.With("daemon", "resourcemanager"), Ready: func(url string) { rmReady <- url },
		})
	}()
	select {
	case rm := <-rmReady:
		err = runNodes(ctx, o, rm)
	case <-ctx.Done():
	}
	stopRM()
	return errors.Join(<-rmEnded, err)
}

func lockDir(dir string) (*os.File, error) {
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return nil, err
	}
	lock, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	if err := unix.Flock(int(lock.Fd()), unix.LOCK_EX|unix.LOCK_NB); err != nil {
		lock.Close()
		return nil, fmt.Errorf("lock %s: %w; another `yarnfs dev` uses it", dir, err)
	}
	return lock, nil
}

func runNodes(ctx context.Context, o Options, rm string) error {
	client, err := httpd.Dial(rm, o.Conf)
	if err != nil {
		return err
	}
	nodes, ctx := errgroup.WithContext(ctx)
	ready, described := make(chan struct{}, o.Nodes), make([]Node, o.Nodes)
	for i := range o.Nodes {
		var first sync.Once
		nodes.Go(func() error {
			return runNode(ctx, o, client, "node"+strconv.Itoa(i+1), func(n Node) {
				first.Do(func() {
					described[i] = n
					ready <- struct{}{}
				})
			})
		})
	}
	for range o.Nodes {
		if background.Wait(ctx, ready) != nil {
			return nodes.Wait()
		}
	}
	o.Ready(rm, described)
	return nodes.Wait()
}

// runNode starts the agent again when its node is let back in, since decommissioning ends it.
func runNode(ctx context.Context, o Options, rm *api.Client, name string, started func(Node)) error {
	dir, log, url := filepath.Join(o.Dir, name), o.Log.With("daemon", name), ""
	state := filepath.Join(dir, "state")
	socket := nmagent.DefaultSocket(state)
	for {
		err := nmagent.Run(ctx, nmagent.Options{
			Conf: o.Conf, ConfDir: o.ConfDir, Overrides: o.Overrides, Listen: "127.0.0.1:0", RM: rm.URL, Size: o.NodeSize,
			LocalDirs: []string{filepath.Join(dir, "local")}, LogDirs: []string{filepath.Join(dir, "logs")},
			StateDir: state, Version: o.Version, Log: log, Dev: true,
			Ready: func(at string) {
				url = at
				_, id, _ := strings.Cut(at, "://")
				started(Node{id, socket})
			},
		})
		if err == nil {
			return nil
		} else if !api.Refused(err, api.Forbidden) {
			return fmt.Errorf("%s: %w", name, err)
		}
		log.Warn("waiting for `yarnfs nodes recommission`", "error", err)
		started(Node{Socket: socket})
		for out := true; out; {
			if background.Sleep(ctx, recommissionPoll) != nil {
				return nil
			}
			nodes, err := rm.Nodes(ctx)
			out = err != nil || slices.ContainsFunc(nodes, func(n api.Node) bool {
				return n.State == api.NodeDecommissioned && (n.URL == url || url == "")
			})
		}
	}
}
