package main

import (
	"context"
	"errors"
	"fmt"
	"log"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"time"

	"github.com/prometheus/procfs"
	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	heartbeatInterval = time.Second
	nodeExpiry        = 5 * time.Second
	loadTime          = 30 * time.Second
	// Each of loadApps keeps loadTasks containers running, for taskTime each.
	loadApps, loadTasks = 50, 20
	taskTime            = 10 * time.Second
)

type loadResult struct{ expired, memory, median, p99 float64 }

// load is simulated nodes and masters around a real resource manager.
type load struct {
	ctx            context.Context
	work           *errgroup.Group
	url, nodeToken string
	nodes          map[string]*simulatedNode

	mu sync.Mutex
	// Since the measurement began: how long after its second each heartbeat was answered, and how many containers have ended.
	latencies samples
	ended     int
	expired   int
}

func (s *scope) loadResourceManager() (r loadResult, err error) {
	if err := s.writeCredentials(); err != nil {
		return r, err
	}
	pid, url, err := s.startDaemon("resourcemanager", "-D"+httpd.SigningKeyKey+"="+filepath.Join(s.dir, "key"), "-D"+schedulerKey+"="+fairClass,
		"-Dyarnfs.staging-dir=file://"+filepath.Join(s.dir, "staging"), fmt.Sprint("-Dyarn.nm.liveness-monitor.expiry-interval-ms=", nodeExpiry.Milliseconds()))
	if err != nil {
		return r, err
	}
	nodeToken, nodeErr := os.ReadFile(filepath.Join(s.dir, "node-token"))
	userToken, userErr := os.ReadFile(filepath.Join(s.dir, "user-token"))
	if err := errors.Join(nodeErr, userErr); err != nil {
		return r, err
	}
	ctx, stop := context.WithCancel(s.ctx)
	l := &load{url: url, nodeToken: string(nodeToken), nodes: map[string]*simulatedNode{}}
	l.work, l.ctx = errgroup.WithContext(ctx)
	r, err = l.measure(&api.Client{URL: url, Token: string(userToken)}, pid)
	if l.ctx.Err() != nil {
		err = context.Cause(l.ctx)
	}
	stop()
	_ = l.work.Wait() // each ends with an error now
	if err == nil {
		log.Printf("%.0f heartbeats a second were answered for %v, the slowest after %s, while %d containers ran to their ends",
			float64(len(l.latencies))/loadTime.Seconds(), loadTime, milliseconds.format(slices.Max(l.latencies)), l.ended)
	}
	return r, err
}

func (l *load) measure(user *api.Client, pid int) (r loadResult, err error) {
	for i := range manyNodes {
		n := newSimulatedNode(l, i)
		l.nodes[n.id] = n
	}
	var joining errgroup.Group
	joining.SetLimit(1000) // within the listener's backlog
	for _, n := range l.nodes {
		joining.Go(n.start)
	}
	if err := joining.Wait(); err != nil {
		return r, fmt.Errorf("register %d nodes, which need 15,000 open files (ulimit -Hn): %w", manyNodes, err)
	}
	log.Printf("%d nodes have registered", manyNodes)
	for i := range loadApps {
		fresh, err := user.NewApplication(l.ctx)
		if err == nil {
			_, err = user.Submit(l.ctx, fresh.ID, api.Submission{
				Queue: fmt.Sprint("q", i%10), Master: api.Launch{Shell: "true"}, MasterSize: taskSize,
			})
		}
		if err != nil {
			return r, err
		}
	}
	if err := l.sleep(2 * heartbeatInterval); err != nil { // until each node has sent its first summary
		return r, err
	}
	l.record(func() { l.latencies, l.ended = nil, 0 })
	if err := l.sleep(loadTime); err != nil {
		return r, err
	}
	var latencies samples
	var ended int
	l.record(func() { latencies, ended, r.expired = slices.Clone(l.latencies), l.ended, float64(l.expired) })
	slices.Sort(latencies)
	if ended < loadApps*loadTasks || len(latencies) == 0 {
		return r, fmt.Errorf("only %d containers ran", ended)
	}
	r.median, r.p99 = latencies.median(), latencies[len(latencies)*99/100]
	rm, err := procfs.NewProc(pid)
	if err != nil {
		return r, err
	}
	status, err := rm.NewStatus()
	r.memory = float64(status.VmHWM)
	return r, err
}

func (l *load) record(change func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	change()
}

func (l *load) sleep(d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-l.ctx.Done():
		return context.Cause(l.ctx)
	}
}

var taskSize = api.Size{MemoryMB: 2048, VCores: 1}

// master asks for a container in place of each that ends.
func (l *load) master(token string) error {
	rm, err := api.NewClient(l.url, "")
	if err != nil {
		return err
	}
	rm.Token = token
	if _, err := rm.Register(l.ctx, api.Registration{}); err != nil {
		return err
	}
	var reply api.AllocateResponse
	for wanted := loadTasks; ; wanted = len(reply.Completed) {
		request := api.AllocateRequest{ResponseID: reply.ResponseID, WaitMS: 1000}
		if wanted > 0 {
			request.Asks = []api.Ask{{RequestID: reply.ResponseID, Size: taskSize, Count: wanted}}
		}
		if reply.ResponseID == 0 {
			request.Resources = sharedArchives(rand.IntN(1000), 3)
		}
		if reply, err = rm.Allocate(l.ctx, request); err != nil {
			return err
		}
		l.record(func() { l.ended += len(reply.Completed) })
		for _, c := range reply.Allocated {
			l.work.Go(func() error { return l.nodes[c.Node].runTask(c) })
		}
	}
}
