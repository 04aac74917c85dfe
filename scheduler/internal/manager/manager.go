// Package manager is the resource manager's state: applications, their attempts and containers, and
// nodes. It knows nothing of HTTP, and leaves placement to core.
//
// One lock guards it all. A change queues its writes under that lock, and no reply or command leaves
// before they are on disk, so whatever a client, master or node has been told outlives a crash.
// Containers are not stored: a node keeps each exit code until it is told to forget it.
//
// # The store, version 1
//
// A single resource manager keeps its records in resourcemanager.db in its state dir, as JSON in bbolt. The
// bucket "format" has the version, and the daemon refuses to start on another. records.go lists the other
// buckets, with the key and the type of their records. A group keeps the same records through package group.
package manager

import (
	"cmp"
	"log/slog"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
)

// maxWait bounds every long poll.
const maxWait = 30 * time.Second

// Store is a boltfile.Store for a single resource manager, and a group.Term for one of several.
type Store interface {
	Each(bucket string, visit func(key string, value []byte) error) error
	Put(bucket, key string, value any)
	Delete(bucket, key string)
	Flush()
	Sync() error
	Failure() error
}

// Manager is safe for concurrent use.
type Manager struct {
	config Config
	store  Store
	log    *slog.Logger
	// started is also the first part of the ids of the applications that are reserved from now on.
	started int64

	mu      sync.Mutex
	closed  bool
	cluster clusterRecord
	// alarms have yet to ring. Some wait for days, and would keep a closed manager in memory.
	alarms map[*alarm]bool
	core   *core.Scheduler
	// replan says that core has been told something since it last placed containers.
	replan bool
	wakeUp *alarm
	placed map[*core.Container]*container
	// warnings and preempted count containers since the start.
	warnings, preempted int

	apps, live map[api.AppID]*app
	history    []*app // ended ones, oldest first
	sequence   int
	reserved   map[int]bool
	liveBytes  int
	ends       map[api.AppState]int
	// credentials stay past an application's end, until their tokens are cancelled.
	credentials map[api.AppID]Credentials

	nodes map[string]*node
	// usableNodes counts those that may take containers.
	usableNodes int
	hosts       Hosts
	keys        []signingKey
	// awaited counts the nodes that are NEW. recovered fires when they are back, and is nil unless
	// placement waits for that.
	awaited   int
	recovered *signal
}

// New recovers what store holds, and starts a new epoch.
func New(config Config, hosts Hosts, store Store, log *slog.Logger) (*Manager, error) {
	m := &Manager{
		config: config, hosts: hosts, store: store, log: log, core: core.New(config.Core), placed: map[*core.Container]*container{},
		apps: map[api.AppID]*app{}, live: map[api.AppID]*app{}, reserved: map[int]bool{}, ends: map[api.AppState]int{},
		credentials: map[api.AppID]Credentials{}, nodes: map[string]*node{}, alarms: map[*alarm]bool{},
	}
	if err := m.change(m.recoverState); err != nil {
		m.Close()
		return nil, err
	}
	return m, nil
}

// Close stops the timers. Containers run on.
func (m *Manager) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.closed = true
	for a := range m.alarms {
		a.cancel()
	}
}

// step runs do under the lock, and places what can then be placed.
func (m *Manager) step(do func() error) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.closed {
		return api.Errorf(api.Unavailable, "the resource manager is stopping")
	}
	// A panic leaves the manager closed, so that no other step can store the half-made change in the
	// moment before the process ends.
	m.closed = true
	err := do()
	for m.replan {
		m.schedule()
	}
	m.store.Flush()
	m.closed = false
	return err
}

// change is step that also waits for the store. Even a refusal waits, since it may reveal an earlier change
// that is not yet on disk. A change that fails for lack of room stays in memory, and is stored once there is some.
func (m *Manager) change(do func() error) error {
	err := m.step(do)
	return cmp.Or(m.sync(), err)
}

func (m *Manager) sync() error {
	if err := m.store.Sync(); err != nil {
		return cannotStore(err)
	}
	return nil
}

func cannotStore(cause error) error {
	return api.Errorf(api.Unavailable, "the resource manager cannot store its state: %v", cause)
}

// read runs look under the lock. It then waits for the store, so that nothing is shown that a crash could undo.
// Only on a full disk does it show changes that are not yet stored.
func read[T any](m *Manager, look func() T) T {
	defer m.store.Sync() //nolint:errcheck // a full disk leaves things to be looked at, and any other failure stops the daemon
	m.mu.Lock()
	defer m.mu.Unlock()
	return look()
}

func (m *Manager) schedule() {
	m.replan = false
	plan := m.core.Schedule(time.Now())
	for _, room := range plan.Granted {
		m.grant(room)
	}
	m.preempt(plan)
	m.wakeUp.cancel()
	if !plan.Wake.IsZero() {
		m.wakeUp = m.after(time.Until(plan.Wake), func() { m.replan = true })
	}
}

func now() int64 { return time.Now().UnixMilli() }
