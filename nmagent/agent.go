// Package nmagent is the node agent. It runs one node's containers for a resource manager, and reaches
// the node's cache through the mount's control socket.
//
// It is a part of the yarnfs binary, and no public API: that is scheduler/api.
package nmagent

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/internal/boltfile"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/cluster/staging"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/nmagent/internal/logs"
	"github.com/yarnfs/yarnfs/nmagent/internal/process"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Options describes a node. Its paths are absolute.
type Options struct {
	Conf *hadoopconf.Config
	// ConfDir and Overrides are what Conf was loaded from, for a mount that the agent starts.
	ConfDir   string
	Overrides []string
	// Listen is host:port. Port 0 gives the one that StateDir had last.
	Listen, RM string
	// Socket is the mount's. If none answers there, the agent starts one. The default is in StateDir.
	Socket             string
	LocalDirs, LogDirs []string
	StateDir           string
	// Size, where it is not zero, replaces YARN's keys.
	Size api.Size
	// Binary is yarnfs, by default this program.
	Binary  string
	Version string
	Log     *slog.Logger
	// Dev runs containers as the agent's user even if that is root, needs no authentication, and leaves
	// neither containers nor a mount of its own behind.
	Dev bool
	// Ready, if set, is called after the first registration.
	Ready func(url string)
}

type agent struct {
	settings
	opts            Options
	id, url, caFile string
	binary          string
	startedAt       time.Time
	// needsAuthentication is set where a mere claim to be a user would be worth too much.
	needsAuthentication bool

	log     *slog.Logger
	rm      *api.Client
	store   *boltfile.Store
	runner  *process.Runner
	mount   *mountLink
	logs    *logs.Store
	staging *staging.Service
	health  *health
	metrics *metrics
	// lastFailure is noteContact's.
	lastFailure atomic.Value
	// worked is set when a container has ended since the last round of chores.
	worked atomic.Bool
	// held is what the cache holds. It is replaced only by a summary that differs.
	held      atomic.Pointer[inventory.Summary]
	cacheUsed chan struct{}

	// life ends when Run is about to return. Each goroutine in work then leaves things as they are.
	life context.Context
	work sync.WaitGroup
	// finding counts the last agent's containers whose records may still lag behind their processes.
	finding sync.WaitGroup

	mu         sync.Mutex
	apps       map[api.AppID]*application
	containers map[api.ContainerID]*container
	// news has the containers whose present state the resource manager may not know.
	news    map[api.ContainerID]*container
	hasNews chan struct{}
	// terms is nil until the first registration.
	terms                 *nodeapi.Registered
	registering, stopping bool
}

// Run serves until ctx ends, or the node is decommissioned. It then ends the containers, unless
// yarn.nodemanager.recovery.supervised says that another agent will follow.
func Run(ctx context.Context, opts Options) (err error) {
	life, end := context.WithCancel(context.WithoutCancel(ctx))
	defer end()
	a, err := newAgent(life, opts)
	if err != nil {
		return err
	}
	if err := makeOpenDirs(filepath.Dir(opts.StateDir)); err != nil {
		return err
	}
	if err := os.MkdirAll(opts.StateDir, 0o700); err != nil {
		return err
	}
	if a.store, err = openStore(opts.StateDir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.store.Close()) }()
	listener, err := a.listen()
	if err != nil {
		return err
	}
	defer listener.Close()
	if err := a.load(); err != nil {
		return err
	}
	sources, err := backends.New(opts.Conf, a.log)
	if err != nil {
		return err
	}
	defer sources.Close()
	if err := a.openParts(sources.Client); err != nil {
		return err
	}
	defer a.logs.Close()
	if a.mount, err = connectMount(ctx, &a.opts, a.binary); err != nil {
		return err
	}
	defer a.mount.Close()

	if err = a.endStrays(); err == nil {
		err = a.serve(ctx, listener)
	}
	end()
	a.work.Wait()
	if opts.Dev {
		err = errors.Join(err, a.mount.end())
	}
	return err
}

func newAgent(life context.Context, opts Options) (a *agent, err error) {
	a = &agent{
		opts: opts, log: opts.Log, life: life, startedAt: time.Now(), binary: opts.Binary,
		apps: map[api.AppID]*application{}, containers: map[api.ContainerID]*container{},
		news: map[api.ContainerID]*container{}, hasNews: make(chan struct{}, 1), cacheUsed: make(chan struct{}, 1),
	}
	if len(opts.LocalDirs) == 0 || len(opts.LogDirs) == 0 {
		return nil, errors.New("a node needs a local dir and a log dir")
	}
	if a.settings, err = readSettings(&opts); err != nil {
		return nil, err
	}
	if a.rm, err = httpd.Dial(opts.RM, opts.Conf); err != nil {
		return nil, err
	}
	if a.needsAuthentication = os.Geteuid() == 0 && !opts.Dev; a.needsAuthentication && a.rm.Token == "" {
		return nil, fmt.Errorf("without authentication anyone could have a root node agent run programs as anyone; "+
			"give it a node's token in %s, or run it as an ordinary user", httpd.TokenFileKey)
	}
	if a.caFile = httpd.CAFile(opts.Conf); a.caFile != "" {
		if a.caFile, err = filepath.Abs(a.caFile); err != nil {
			return nil, err
		}
	}
	if a.binary == "" {
		a.binary, err = os.Executable()
	}
	a.health = &health{
		rules: a.disks, localDirs: opts.LocalDirs, logDirs: opts.LogDirs, log: a.log,
		goodLocal: opts.LocalDirs, goodLog: opts.LogDirs, problems: map[string]string{},
		changed: func() { poke(a.hasNews) }, again: make(chan struct{}, 1),
	}
	a.metrics = newMetrics(a)
	return a, err
}

func (a *agent) openParts(sources remote.Client) (err error) {
	a.health.checkDisks()
	// Before a mount is started, since on cgroups v2 this moves the agent into a group of its own.
	a.runner, err = process.Open(process.Options{Conf: a.opts.Conf, Dir: filepath.Join(a.opts.StateDir, "processes"), VCores: int(a.size.VCores), Log: a.log})
	if err != nil {
		return err
	}
	self, err := remote.Self()
	if err != nil {
		return err
	}
	if a.staging, err = staging.NewService(a.opts.Conf, sources.As(self), a.log); err != nil {
		return err
	}
	a.logs, err = logs.Open(logs.Options{Conf: a.opts.Conf, Files: sources, Dirs: a.opts.LogDirs, Node: a.id, Log: a.log,
		Running: func(id api.ContainerID) bool {
			c := a.findContainer(id)
			return c != nil && a.recordOf(c).State != api.Done
		}})
	return err
}

// listen also settles the node's id, which is where it listens.
func (a *agent) listen() (*httpd.Listener, error) {
	host, port, err := net.SplitHostPort(a.opts.Listen)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: want host:port", a.opts.Listen)
	}
	stored := map[string]string{}
	err = a.store.Each(nodeBucket, boltfile.Decode(func(name, value string, _ int) { stored[name] = value }))
	if err != nil {
		return nil, err
	}
	open := func(port string) (*httpd.Listener, error) {
		return httpd.Listen(net.JoinHostPort(host, port), a.opts.Conf, a.rm.Token != "", a.log)
	}
	var listener *httpd.Listener
	if port == "0" && stored["port"] != "" {
		if listener, err = open(stored["port"]); err != nil {
			a.log.Warn("the node takes another port, and so another id", "error", err)
		}
	}
	if listener == nil {
		if listener, err = open(port); err != nil {
			return nil, err
		}
	}
	at := listener.Addr().(*net.TCPAddr)
	if at.IP.IsUnspecified() {
		if host = a.opts.Conf.Get(nodeKey + "hostname"); host == "" || net.ParseIP(host).IsUnspecified() {
			if host, err = os.Hostname(); err != nil {
				return nil, errors.Join(err, listener.Close())
			}
		}
	}
	a.needsAuthentication = a.needsAuthentication || !at.IP.IsLoopback()
	a.id = net.JoinHostPort(host, fmt.Sprint(at.Port))
	a.url = listener.Scheme + "://" + a.id
	a.store.Put(nodeBucket, "port", fmt.Sprint(at.Port))
	a.store.Flush()
	return listener, nil
}

func (a *agent) ready() {
	if a.log.Info("ready", "url", a.url, "memory_mb", a.size.MemoryMB, "vcores", a.size.VCores); a.opts.Ready != nil {
		a.opts.Ready(a.url)
	}
}

// warn logs an error that nobody waits for.
func (a *agent) warn(err error, about ...any) {
	if err != nil && a.life.Err() == nil {
		a.log.Warn("a step failed", append(about, "error", err)...)
	}
}

// sleepUntil reports false if the agent stops first.
func (a *agent) sleepUntil(when time.Time) bool {
	if wait := time.Until(when); wait > 0 {
		select {
		case <-time.After(wait):
		case <-a.life.Done():
			return false
		}
	}
	return true
}

// every repeats work, with a pause after each time, until the agent stops.
func (a *agent) every(pause time.Duration, work func()) {
	a.work.Go(func() {
		for work(); a.sleepUntil(time.Now().Add(max(pause, minInterval))); {
			work()
		}
	})
}
