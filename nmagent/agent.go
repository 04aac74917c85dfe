package nmagent

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"os"
	"path/filepath"
	"runtime/debug"
	"sync/atomic"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/boltfile"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/cluster/staging"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/nmagent/internal/containers"
	"github.com/yarnfs/yarnfs/nmagent/internal/health"
	"github.com/yarnfs/yarnfs/nmagent/internal/logs"
	"github.com/yarnfs/yarnfs/nmagent/internal/mountlink"
	"github.com/yarnfs/yarnfs/nmagent/internal/process"
	"github.com/yarnfs/yarnfs/nmagent/internal/routes"
	"github.com/yarnfs/yarnfs/nmagent/internal/sandbox"
	"github.com/yarnfs/yarnfs/nmagent/internal/uplink"
	"github.com/yarnfs/yarnfs/nmagent/internal/warmup"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Options describes a node. Its paths are absolute.
type Options struct {
	Conf *hadoopconf.Config
	// ConfDir and Overrides are what Conf was loaded from, for a mount that the agent starts.
	ConfDir   string
	Overrides []string
	// Listen is host:port, or empty for the configured address. Port 0 gives the one that StateDir had last.
	Listen, RM string
	// Socket is the mount's. If none answers there, the agent starts one. The default is in StateDir.
	Socket             string
	LocalDirs, LogDirs []string
	StateDir           string
	// Size, where it is not zero, replaces YARN's keys.
	Size    api.Size
	Version string
	Log     *slog.Logger
	// Dev runs containers as the agent's user even if that is root, needs no authentication, and leaves
	// neither containers nor a mount of its own behind.
	Dev bool
	// Ready, if set, is called after the first registration.
	Ready func(url string)
}

// DefaultSocket is the mount's socket where Options names none.
func DefaultSocket(stateDir string) string { return mountlink.OwnSocket(stateDir) }

type agent struct {
	opts     Options
	settings settings
	node     nodeapi.Registration
	// work has every goroutine that uses the parts. It is stopped before they are closed.
	work *background.Group
	// containerEnded is set if one has ended since the last call of tend.
	containerEnded atomic.Bool

	rm      *api.Client
	store   *boltfile.Store
	health  *health.Monitor
	runner  *process.Runner
	logs    *logs.Store
	mount   *mountlink.Link
	warmer  *warmup.Warmer
	table   *containers.Table
	metrics *metrics
}

// Run serves until ctx ends, or the node is decommissioned. It then ends the containers, unless
// yarn.nodemanager.recovery.supervised says that another agent will follow.
func Run(ctx context.Context, opts Options) (err error) {
	a := &agent{opts: opts, work: background.NewGroup(), metrics: newMetrics()}
	if err := a.configure(); err != nil {
		return err
	}
	if a.store, err = openStore(opts.StateDir); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, a.closeStore()) }()
	listener, id, err := listen(&opts, a.store, a.rm.Token != "")
	if err != nil {
		return err
	}
	defer listener.Close()
	a.node = nodeapi.Registration{
		ID: id, URL: listener.Scheme + "://" + id, Rack: opts.Conf.Get("yarnfs.node.rack"), Total: a.settings.size, Version: opts.Version,
	}
	files, err := backends.New(opts.Conf, opts.Log)
	if err != nil {
		return err
	}
	defer files.Close()
	// The disks are watched until after a.work has stopped, since only that watch frees work that a hung disk holds.
	watching := background.NewGroup()
	defer watching.Stop(nil)
	a.health = health.New(watching, a.settings.health, health.Dirs{Local: opts.LocalDirs, Log: opts.LogDirs, State: opts.StateDir}, opts.Log)
	a.logs, err = logs.Open(logs.Options{Conf: opts.Conf, Files: files.Client, Dirs: opts.LogDirs, Gate: a.health.Gate, Node: id, Log: opts.Log})
	if err != nil {
		return err
	}
	defer a.logs.Close()
	if err := a.openParts(files.Client); err != nil {
		return err
	}
	defer a.mount.Close()
	if err := a.connectMount(ctx); err != nil {
		return err
	}

	err = a.serve(ctx, listener)
	a.work.Stop(nil)
	if opts.Dev {
		err = errors.Join(err, a.mount.StopOwn())
	}
	return err
}

// runsAsOthers reports whether containers run as their own users. Callers must then be authenticated.
func (a *agent) runsAsOthers() bool { return os.Geteuid() == 0 && !a.opts.Dev }

func (a *agent) configure() (err error) {
	if len(a.opts.LocalDirs) == 0 || len(a.opts.LogDirs) == 0 {
		return errors.New("a node needs a local dir and a log dir")
	}
	if a.settings, err = readSettings(&a.opts); err != nil {
		return err
	}
	if a.rm, err = httpd.Dial(a.opts.RM, a.opts.Conf); err != nil {
		return err
	}
	if a.runsAsOthers() && a.rm.Token == "" {
		return fmt.Errorf("without authentication anyone could have a root node agent run programs as anyone; "+
			"give it a node's token in %s, or run it as an ordinary user", httpd.TokenFileKey)
	}
	return nil
}

// openStore leaves the state dir's parents open to all, since the local dirs may lie below them too.
func openStore(stateDir string) (*boltfile.Store, error) {
	if err := health.MakeOpenDirs(filepath.Dir(stateDir)); err != nil {
		return nil, err
	}
	if err := os.MkdirAll(stateDir, 0o700); err != nil {
		return nil, err
	}
	return containers.OpenStore(stateDir)
}

// closeStore does not wait for a state dir that hangs.
func (a *agent) closeStore() error {
	if a.health == nil {
		return a.store.Close()
	}
	return a.health.StateGate().Do(a.store.Close)
}

// openParts starts no process and no goroutine.
func (a *agent) openParts(files remote.Client) error {
	opts := &a.opts
	binary, binaryErr := os.Executable()
	self, selfErr := remote.Self()
	caFile, caErr := absoluteOrEmpty(httpd.CAFile(opts.Conf))
	shared, sharedErr := staging.NewService(opts.Conf, files.As(self), opts.Log)
	err := cmp.Or(binaryErr, selfErr, caErr, sharedErr)
	if err != nil {
		return err
	}
	// This must come before a mount is started: on cgroups v2 it needs the agent alone in its cgroup.
	a.runner, err = process.Open(process.Options{Conf: opts.Conf, Dir: filepath.Join(opts.StateDir, "processes"), VCores: int(a.node.Total.VCores), Log: opts.Log})
	if err != nil {
		return err
	}
	a.mount = mountlink.New(mountlink.Options{
		Socket: opts.Socket, StateDir: opts.StateDir, Health: a.health, Log: opts.Log,
		Binary: binary, LocalDirs: opts.LocalDirs, ConfDir: opts.ConfDir, Overrides: opts.Overrides,
	})
	a.warmer = &warmup.Warmer{Mount: a.mount, AccountFor: a.settings.sandbox.AccountFor, IsStaged: shared.HasLocalCopy}
	a.table, err = containers.Load(containers.Options{
		Config: a.settings.containers, Node: a.node.ID, LocalDirs: opts.LocalDirs, Work: a.work, Log: opts.Log,
		Store: a.store, Executor: a.runner, Leases: a.mount, Logs: a.logs, Health: a.health, Share: shared.Share,
		Sandbox: &sandbox.Builder{
			Config: a.settings.sandbox, Gate: a.health.Gate,
			NodeID: a.node.ID, NodeURL: a.node.URL, RM: a.rm, Binary: binary, CAFile: caFile,
		},
		OnLaunch: a.metrics.countLaunch,
		OnEnd: func(code int) {
			a.containerEnded.Store(true)
			a.metrics.countEnd(code)
		},
	})
	return err
}

// connectMount goes on without a mount that bad disks keep from starting. tend starts it once they are back.
func (a *agent) connectMount(ctx context.Context) error {
	err := a.mount.Connect(ctx, a.opts.Conf)
	if _, problem := a.health.LocalDirs(); err != nil && problem != "" {
		a.opts.Log.Warn("the mount does not start yet", "error", err)
		return nil
	}
	return err
}

func absoluteOrEmpty(path string) (string, error) {
	if path == "" {
		return "", nil
	}
	return filepath.Abs(path)
}

func (a *agent) serve(ctx context.Context, listener *httpd.Listener) error {
	log := a.opts.Log
	server := &routes.Server{
		Node: a.node, StartedAt: time.Now(), Memory: a.settings.memory, Runtimes: a.settings.sandbox.Policy.Runtimes(),
		Containers: a.table, Logs: a.logs, Health: a.health, Mount: a.mount, Warmer: a.warmer, Log: log,
	}
	link := &uplink.Link{
		RM: a.rm, Node: a.node, NeedsAuthentication: a.runsAsOthers() || !listener.Addr().(*net.TCPAddr).IP.IsLoopback(),
		Containers: a.table, Health: a.health, Inventory: a.mount.Inventory, Audit: server.Audit, Ready: a.ready, Log: log,
	}
	live, err := a.table.Recover()
	switch {
	case err != nil:
		return err
	case live > 0:
		log.Info("recovered", "containers", live)
	default:
		_ = a.runner.MarkBoot() // each start of a container tries again, and says why it cannot
	}
	a.health.Watch(a.work)
	a.work.NowAndEvery(a.settings.tendInterval, a.tend)
	if a.settings.sandbox.Policy.AllowsDocker() { // by itself, since an engine may hang
		a.work.NowAndEvery(a.settings.tendInterval, func() { a.runner.SweepDocker(a.work.Context()) })
	}

	// The routes are served until the very end, so that logs can be read while the containers stop.
	ctx, fail := context.WithCancel(ctx)
	defer fail()
	serving, stopServing := context.WithCancel(a.work.Context())
	served := make(chan error, 1)
	go func() {
		defer fail()
		served <- listener.Serve(serving, server.Handler(a.metrics.handler(link)), log)
	}()
	if !a.opts.Dev { // not only after registration: without a resource manager it still watches its containers
		_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	}
	a.mount.RefreshInventory(ctx) // for the first heartbeat
	a.work.Go(func() { a.mount.WatchInventory(a.work.Context()) })
	err = link.Run(ctx)

	a.table.StopAdmitting()
	switch {
	case errors.Is(err, uplink.ErrDismissed):
		a.table.EndAll("Container killed because its node was decommissioned.")
	case err != nil && !a.opts.Dev || a.settings.supervised: // a mistake in the set-up is no reason to end jobs
		log.Info("stopping; containers go on")
	default:
		a.table.EndAll("Container killed because its node agent was stopped.")
		link.Leave()
	}
	stopServing()
	return errors.Join(err, <-served)
}

func (a *agent) ready() {
	a.opts.Log.Info("ready", "url", a.node.URL, "memory_mb", a.node.Total.MemoryMB, "vcores", a.node.Total.VCores)
	if a.opts.Ready != nil {
		a.opts.Ready(a.node.URL)
	}
}

// tend does the chores that nothing waits for.
func (a *agent) tend() {
	a.mount.CheckHealth(a.work.Context())
	problem := ""
	if err := a.store.Failure(); err != nil {
		problem = err.Error()
	}
	a.health.Set("store", problem)
	a.table.TendLeases()
	a.table.Expire(time.Now())
	// The runtime would take minutes to give back the memory that a burst of containers has used.
	if a.containerEnded.Swap(false) {
		debug.FreeOSMemory()
	}
}
