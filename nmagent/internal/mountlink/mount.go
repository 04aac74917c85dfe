// Package mountlink is the agent's link to the node's mount. It takes and releases leases there, follows
// what the cache has, and starts a mount of the agent's own where the operator runs none.
package mountlink

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/mount/launch"
	"github.com/yarnfs/yarnfs/nmagent/internal/health"
)

const (
	// Timeout bounds the calls that fetch nothing, so that a hung mount does not hold back an exit code.
	Timeout = 30 * time.Second

	startMountKey = "yarnfs.node.start-mount"

	ownLog        = "mount.log"
	ownMountPoint = "yarnfs-mount"
	// drainWait is how long a mount gets to end after each SIGTERM.
	drainWait = 15 * time.Second
)

// Options say where the mount is, and how to start one.
type Options struct {
	// Socket is by default in StateDir, as is the log of the agent's own mount.
	Socket, StateDir string
	// Binary, LocalDirs, ConfDir and Overrides make that mount's command line.
	Binary, ConfDir      string
	LocalDirs, Overrides []string

	Health *health.Monitor
	Log    *slog.Logger
}

// Link is safe for concurrent use.
type Link struct {
	*control.Client
	opts Options
	// summary is replaced only by one that differs. cacheUsed asks for a refresh.
	summary   atomic.Pointer[inventory.Summary]
	cacheUsed chan struct{}

	// starting is held while a mount is started or stopped, and guards ours.
	starting sync.Mutex
	// ours is set unless the mount is someone else's to start and stop.
	ours bool
}

// OwnSocket is where the agent starts a mount if it is given no socket.
func OwnSocket(stateDir string) string { return filepath.Join(stateDir, "mount.sock") }

// New connects to nothing yet.
func New(opts Options) *Link {
	opts.Socket = cmp.Or(opts.Socket, OwnSocket(opts.StateDir))
	return &Link{Client: control.NewClient(opts.Socket), opts: opts, cacheUsed: make(chan struct{}, 1)}
}

// Connect uses the mount that answers at the socket, and starts one there if none does and conf allows it.
func (l *Link) Connect(ctx context.Context, conf *hadoopconf.Config) error {
	if keys := conf.Reader(); !keys.Bool(startMountKey, true) || keys.Err() != nil {
		return keys.Err() // the node is unhealthy until the mount's own service answers
	}
	_, err := l.Stats(ctx)
	_, noLog := os.Stat(l.logPath()) // a log shows that an earlier agent started the mount
	if l.opts.Socket == OwnSocket(l.opts.StateDir) || noLog == nil || errors.Is(err, control.ErrUnreachable) {
		l.ours = true
		return l.ensureRunning(ctx)
	}
	return err
}

func (l *Link) logPath() string { return filepath.Join(l.opts.StateDir, ownLog) }

// ensureRunning starts the mount if it is ours and does not answer.
func (l *Link) ensureRunning(ctx context.Context) error {
	l.starting.Lock()
	defer l.starting.Unlock()
	if _, err := l.Stats(ctx); !l.ours || !errors.Is(err, control.ErrUnreachable) {
		return err
	}
	if err := l.opts.Health.StateAnswers(); err != nil { // the mount's log is there
		return err
	}
	keeper, err := launch.Start(l.opts.Binary, l.arguments(), l.logPath())
	if err != nil {
		return err
	}
	go keeper.Wait() //nolint:errcheck // only so that it leaves no zombie; it may outlive the agent
	l.opts.Log.Info("started a mount", "socket", l.opts.Socket, "pid", keeper.Pid, "log", l.logPath())
	return nil
}

// home is the local dir for the mount point, since jobs cannot enter the state dir. Running containers' links
// lead to the last mount's, so that stays while its disk works.
func (l *Link) home() string {
	for _, dir := range l.opts.LocalDirs {
		if l.opts.Health.Works(dir) && l.hasMountPoint(dir) {
			return dir
		}
	}
	good, _ := l.opts.Health.LocalDirs()
	return slices.Concat(good, l.opts.LocalDirs)[0]
}

// hasMountPoint lists the dir, since a look at the mount point itself would ask a mount that may be dead.
func (l *Link) hasMountPoint(dir string) bool {
	entries, _ := diskhealth.Ask(l.opts.Health.Gate(dir), func() ([]os.DirEntry, error) { return os.ReadDir(dir) })
	return slices.ContainsFunc(entries, func(e os.DirEntry) bool { return e.Name() == ownMountPoint })
}

func (l *Link) arguments() []string {
	home, dirs := l.home(), l.opts.LocalDirs
	args := []string{"mount", filepath.Join(home, ownMountPoint), "--socket", l.opts.Socket, "--local-dirs", strings.Join(dirs, ","), "--conf=" + l.opts.ConfDir}
	for _, o := range l.opts.Overrides {
		args = append(args, "-D", o)
	}
	return args
}

// Lease starts our own mount again if it has gone.
func (l *Link) Lease(ctx context.Context, id string, req control.LeaseRequest) (control.Lease, error) {
	lease, err := l.Client.Lease(ctx, id, req)
	if errors.Is(err, control.ErrUnreachable) && l.ensureRunning(ctx) == nil {
		lease, err = l.Client.Lease(ctx, id, req)
	}
	if err == nil && len(req.Resources) > 0 {
		background.Wake(l.cacheUsed)
	}
	return lease, err
}

// Release also has the inventory refreshed.
func (l *Link) Release(ctx context.Context, id string) (resource.Holding, error) {
	held, err := l.Client.Release(ctx, id)
	if len(held.Resources) > 0 {
		background.Wake(l.cacheUsed)
	}
	return held, err
}

// CheckHealth tells the node's health whether the mount takes leases.
func (l *Link) CheckHealth(ctx context.Context) {
	call, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	var problem string
	if err := l.ensureRunning(call); err != nil {
		problem = "the mount is down: " + err.Error()
	} else if stats, err := l.Stats(call); err == nil && stats.Draining {
		problem = "the mount is draining after a SIGTERM, and takes no new leases"
	}
	if ctx.Err() == nil {
		l.opts.Health.Set("mount", problem)
	}
}

// StopOwn stops a mount of our own, and returns when it is gone.
func (l *Link) StopOwn() error {
	l.starting.Lock()
	defer l.starting.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), Timeout)
	defer cancel()
	stats, err := l.Stats(ctx)
	if !l.ours || errors.Is(err, control.ErrUnreachable) {
		return nil
	} else if err != nil {
		return err
	}
	l.Close()
	for range 2 { // at the second SIGTERM the mount no longer waits for leases
		if err := unix.Kill(stats.KeeperPID, unix.SIGTERM); err != nil {
			return fmt.Errorf("stop the mount: %w", err)
		}
		for deadline := time.Now().Add(drainWait); time.Now().Before(deadline); time.Sleep(5 * time.Millisecond) {
			// The keeper removes its socket last, after it has unmounted.
			if _, err := os.Lstat(l.opts.Socket); err != nil {
				return nil
			}
		}
	}
	return fmt.Errorf("the mount (pid %d) did not stop at two SIGTERMs; its log is %s", stats.KeeperPID, l.logPath())
}
