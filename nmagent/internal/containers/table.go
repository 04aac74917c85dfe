// Package containers keeps the records of one node's containers and applications, and takes each through
// its life.
//
// A container goes through these phases, on a goroutine of its own:
//
//	Admit ──► Admitted ──► Launched ──► Ended ──► cleaned, forgotten ──► dropped by Expire
//	              └──── failed or stopped ──┘
//
// The agent may die at any point, and the next goes on from the store. So each step can be repeated, and
// two rules keep a command from running twice: the record is on disk before the command starts, and the
// end is on disk before the executor forgets the command.
//
// Table.mu guards every record. Only the store, which does not wait, and health.NextDirs are called under it.
//
// # The store, version 1
//
// The records lie in node.db in the state dir, as JSON in bbolt. The buckets "containers" and "apps" have them
// by id, and records.go has their types. The bucket "meta" has the version, and the agent refuses to start on
// another.
package containers

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/boltfile"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/nmagent/internal/health"
	"github.com/yarnfs/yarnfs/nmagent/internal/logs"
	"github.com/yarnfs/yarnfs/nmagent/internal/sandbox"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Config is what an operator sets.
type Config struct {
	// deleteDelay is how long the folders of what has ended stay. It may be diskhealth.NeverDelete.
	deleteDelay time.Duration
	// remember is how long an ended container stays known, and tokenLife how long a token may be good.
	remember, tokenLife time.Duration
	stderrTail          int64
}

// ReadConfig leaves the errors in r.
func ReadConfig(r *hadoopconf.Reader) Config {
	return Config{
		deleteDelay: diskhealth.ReadDeleteDelay(r),
		remember:    r.Duration("yarn.nodemanager.duration-to-track-stopped-containers", 10*time.Minute, time.Millisecond),
		tokenLife:   r.Interval("yarn.resourcemanager.rm.container-allocation.expiry-interval-ms", 10*time.Minute, time.Millisecond),
		stderrTail:  r.ClampedInt("yarn.nodemanager.container.stderr.tail.bytes", 4096, 0, maxDiagnostics/2),
	}
}

// Options are what a Table works with.
type Options struct {
	Config
	Node      string
	LocalDirs []string

	Store    *boltfile.Store
	Executor executor.Executor
	Leases   Leases
	Sandbox  *sandbox.Builder
	Logs     *logs.Store
	Health   *health.Monitor
	// Share offers the resources that a container has leased to the cluster's shared cache.
	Share func(context.Context, api.AppID, remote.Identity, []api.LocalResource)
	// OnLaunch and OnEnd hear of each container's start and end.
	OnLaunch func(took time.Duration)
	OnEnd    func(exitCode int)

	// Work runs the goroutines. Once it stops, each leaves things as they are for the next agent.
	Work *background.Group
	Log  *slog.Logger
}

// Table is safe for concurrent use.
type Table struct {
	opts Options
	life context.Context // that of opts.Work
	// finding counts the last agent's containers whose records may still lag behind their processes.
	finding sync.WaitGroup
	hasNews chan struct{}

	mu         sync.Mutex
	apps       map[api.AppID]*application
	containers map[api.ContainerID]*Container
	// news has the containers whose present state the resource manager may not know.
	news map[api.ContainerID]*Container
	// registered is nil until the first registration. It is replaced, never changed.
	registered            *nodeapi.Registered
	registering, stopping bool
}

// Load reads the records from the store. Nothing runs until Recover.
func Load(opts Options) (*Table, error) {
	t := &Table{
		opts: opts, life: opts.Work.Context(), hasNews: make(chan struct{}, 1),
		apps: map[api.AppID]*application{}, containers: map[api.ContainerID]*Container{}, news: map[api.ContainerID]*Container{},
	}
	return t, errors.Join(
		opts.Store.Each(appBucket, boltfile.Decode(func(_ string, r AppRecord, _ int) { t.addApp(r) })),
		opts.Store.Each(containerBucket, boltfile.Decode(func(_ string, r Record, _ int) {
			r.Phase = r.storedPhase()
			c := t.addContainer(r)
			if !r.Forgotten {
				t.news[r.ID] = c
			}
		})),
	)
}

// Find gives nil for a container that is not on record.
func (t *Table) Find(id api.ContainerID) *Container {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.containers[id]
}

// Records copies the containers' records, in the order of their ids.
func (t *Table) Records() (all []Record) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(t.containers)) {
		all = append(all, t.containers[id].rec)
	}
	return all
}

// App copies an application's record. It is empty for an unknown one.
func (t *Table) App(id api.AppID) AppRecord {
	t.mu.Lock()
	defer t.mu.Unlock()
	if app := t.apps[id]; app != nil {
		return app.rec
	}
	return AppRecord{}
}

// Apps copies the applications' records, in the order of their ids.
func (t *Table) Apps() (all []AppRecord) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, id := range slices.Sorted(maps.Keys(t.apps)) {
		all = append(all, t.apps[id].rec)
	}
	return all
}

// Expire drops the records that have no more use.
func (t *Table) Expire(now time.Time) {
	t.mu.Lock()
	defer t.mu.Unlock()
	for id, c := range t.containers {
		r := &c.rec
		servesFiles := len(r.Launch.Keep) > 0 && c.app != nil && !c.app.rec.Ended()
		if !r.Forgotten || !r.Cleaned || r.Leased || servesFiles || now.Before(r.Expires) || now.Sub(r.EndedAt) < t.opts.remember {
			continue
		}
		delete(t.containers, id)
		if c.app != nil {
			delete(c.app.containers, id)
		}
		t.opts.Store.Delete(containerBucket, string(id))
	}
	for id, app := range t.apps {
		if app.rec.Cleaned && len(app.containers) == 0 && now.Sub(app.rec.EndedAt) > t.opts.tokenLife {
			delete(t.apps, id)
			t.opts.Store.Delete(appBucket, string(id))
		}
	}
	t.opts.Store.Flush()
}

// Sync waits until the records are on disk. It fails at once if the state dir hangs. Any other failure is
// only logged: the store tries again.
func (t *Table) Sync() error {
	err := t.syncOrFail()
	if errors.Is(err, diskhealth.ErrHung) {
		return err
	}
	t.warn("cannot store the containers' records yet", err)
	return nil
}

// syncOrFail is Sync that returns every failure. Neither waits for a state dir that hangs, since heartbeats
// would then stop, and the node be taken for lost.
func (t *Table) syncOrFail() error {
	if err := t.opts.Health.StateGate().Do(t.opts.Store.Sync); err != nil {
		return fmt.Errorf("%w: %w", health.ErrDisks, err)
	}
	return nil
}

// warn logs an error that nobody waits for. It does nothing for nil, or while the agent stops.
func (t *Table) warn(message string, err error, about ...any) {
	if err != nil && t.life.Err() == nil {
		t.opts.Log.Warn(message, append(about, "error", err)...)
	}
}

// awaitDeletion waits out the delay before folders are deleted. It reports false if the agent stops first.
func (t *Table) awaitDeletion(endedAt time.Time) bool {
	return background.Sleep(t.life, time.Until(endedAt.Add(t.opts.deleteDelay))) == nil
}
