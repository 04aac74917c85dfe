package manager

import (
	"cmp"
	"crypto/rand"
	"errors"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/boltfile"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// The buckets of the store's version 1. Large values have buckets of their own, so that they are not
// written again with each change of an application.
const (
	clusterBucket     = "cluster"     // clusterKey: clusterRecord
	nodesBucket       = "nodes"       // node id: nodeRecord
	appsBucket        = "apps"        // application id: appRecord
	launchesBucket    = "launches"    // application id: api.Launch, until it ends
	checkpointsBucket = "checkpoints" // application id: bytes, until it ends
	credentialsBucket = "credentials" // application id: Credentials
	placementsBucket  = "placements"  // application id, a space, node id: the node's URL

	clusterKey = "cluster"
)

// StoreName is the file of a single resource manager's store.
const StoreName = "resourcemanager.db"

// OpenStore makes dir and the store if they are missing. A full disk is waited out. After any other failed
// commit the store takes nothing more, since what the file then holds is unknown.
func OpenStore(dir string) (*boltfile.Store, error) {
	if err := os.MkdirAll(dir, 0o700); err != nil {
		return nil, fmt.Errorf("state directory: %w", err)
	}
	path := filepath.Join(dir, StoreName)
	return boltfile.Open(path, boltfile.Options{
		Version: 1, VersionBucket: "format",
		InUse:       path + " is in use by another resource manager",
		WriteFailed: "write " + path,
		Remedy:      "restore it, or move it away, which ends every running application",
	})
}

type clusterRecord struct {
	// FirstStart and LastStart bound the first part of every application id that was ever reserved.
	FirstStart int64 `json:"first_start"`
	LastStart  int64 `json:"last_start"`
	Epoch      int64 `json:"epoch"`
	// Secret signs the tokens of masters and applications.
	Secret string `json:"secret"`
	// Forgotten is the highest id that has left the history.
	Forgotten api.AppID `json:"forgotten,omitempty"`
}

type nodeRecord struct {
	ID      string   `json:"id"`
	URL     string   `json:"url"`
	Address string   `json:"address,omitempty"`
	Rack    string   `json:"rack"`
	Total   api.Size `json:"total"`
	Version string   `json:"version"`
	// Gone is LOST, SHUTDOWN or DECOMMISSIONED, or empty for a node in service.
	Gone api.NodeState `json:"gone,omitempty"`
	// Banned is set while an administrator has decommissioned it. LeaveBy is when its grace for that ends.
	Banned  bool  `json:"banned,omitempty"`
	LeaveBy int64 `json:"leave_by,omitempty"`
	// Void has the containers that the node listed at its last registration although we had given them up.
	// Their work may have been run again, so after our restart they must not be given back to a master.
	Void []api.ContainerID `json:"void,omitempty"`
}

type appRecord struct {
	ID       api.AppID `json:"id"`
	User     string    `json:"user"`
	Name     string    `json:"name"`
	Type     string    `json:"type"`
	Queue    string    `json:"queue"`
	Priority int       `json:"priority,omitempty"`
	Tags     []string  `json:"tags,omitempty"`
	// Digest tells a repeated submission from another under the same id.
	Digest          string   `json:"digest"`
	MasterSize      api.Size `json:"master_size"`
	MaxAttempts     int      `json:"max_attempts"`
	FailuresValidMS int64    `json:"failures_valid_ms,omitempty"`
	KeepContainers  bool     `json:"keep_containers,omitempty"`
	LogDir          string   `json:"log_dir,omitempty"`

	State         api.AppState    `json:"state"`
	FinalStatus   api.FinalStatus `json:"final_status"`
	Progress      float64         `json:"progress"`
	Diagnostics   string          `json:"diagnostics,omitempty"`
	TrackingURL   string          `json:"tracking_url,omitempty"`
	StartedAt     int64           `json:"started_at"`
	FinishedAt    int64           `json:"finished_at,omitempty"`
	MemorySeconds float64         `json:"memory_seconds"`
	VCoreSeconds  float64         `json:"vcore_seconds"`
	Attempts      []api.Attempt   `json:"attempts"`
	Preempted     api.Preempted   `json:"preempted,omitzero"`
	Resources     []string        `json:"resources,omitempty"`
	// Failures counts those of all time, and RecentFailures dates those within FailuresValidMS.
	Failures       int     `json:"failures,omitempty"`
	RecentFailures []int64 `json:"recent_failures,omitempty"`
}

func (m *Manager) loadRecords() error {
	with := func(id string, use func(*app)) {
		if a := m.apps[api.AppID(id)]; a != nil {
			use(a)
		}
	}
	return errors.Join(
		m.store.Each(clusterBucket, boltfile.Decode(func(_ string, r clusterRecord, _ int) { m.cluster = r })),
		m.store.Each(nodesBucket, boltfile.Decode(func(id string, r nodeRecord, _ int) { m.nodes[id] = newNode(r) })),
		m.store.Each(appsBucket, boltfile.Decode(func(_ string, r appRecord, _ int) { m.apps[r.ID] = newApp(r) })),
		m.store.Each(launchesBucket, boltfile.Decode(func(id string, l api.Launch, size int) {
			with(id, func(a *app) { a.launch, a.launchBytes = l, size })
		})),
		m.store.Each(checkpointsBucket, boltfile.Decode(func(id string, data []byte, _ int) { with(id, func(a *app) { a.checkpoint = data }) })),
		m.store.Each(credentialsBucket, boltfile.Decode(func(id string, c Credentials, _ int) { m.credentials[api.AppID(id)] = c })),
		m.store.Each(placementsBucket, boltfile.Decode(func(key, url string, _ int) {
			id, node, _ := strings.Cut(key, " ")
			with(id, func(a *app) { a.nodes[node] = url })
		})),
	)
}

func (m *Manager) recoverState() error {
	if err := m.loadRecords(); err != nil {
		return err
	}
	for _, a := range m.apps {
		if len(a.Attempts) == 0 || !a.State.Ended() && a.attempt().State != attemptScheduled && m.nodes[a.attempt().Node] == nil {
			return fmt.Errorf("the state store is damaged: %s has no attempt, or its master's node is unknown", a.ID)
		}
	}
	m.started = max(now(), m.cluster.LastStart+1)
	if m.cluster.Secret == "" {
		m.cluster = clusterRecord{FirstStart: m.started, Secret: rand.Text()}
	} else {
		m.cluster.Epoch++
	}
	m.cluster.LastStart = m.started
	m.store.Put(clusterBucket, clusterKey, m.cluster)
	m.rollKeys()

	for _, n := range m.nodes {
		// Core must know the sizes of the nodes that are still away. Otherwise it would refuse a large ask that
		// a master repeats before the large nodes are back, and the job would fail.
		if n.Gone != api.NodeDecommissioned {
			m.core.ExpectNode(n.ID, n.Total)
		}
		if n.Gone == "" {
			m.awaited++
			m.watchNode(n)
		} else {
			m.forgetLater(n)
		}
	}
	for _, a := range slices.SortedFunc(maps.Values(m.apps), oldestFirst) {
		a.version = m.cluster.Epoch << 32 // differs from every version before the restart, so waiting clients wake
		if a.State.Ended() {
			m.history = append(m.history, a)
			m.ends[a.State]++
		} else {
			m.resume(a)
		}
	}
	slices.SortStableFunc(m.history, func(a, b *app) int { return cmp.Compare(a.FinishedAt, b.FinishedAt) })
	m.trimHistory()
	if m.awaited > 0 && len(m.live) > 0 {
		m.recovered = &signal{}
		m.core.SetRecovering(true)
		m.after(m.config.RecoveryWait, m.endRecovery)
	}
	for _, n := range m.nodes {
		m.applyExclusion(n)
	}
	if m.cluster.Epoch > 0 {
		m.log.Info("recovered", "epoch", m.cluster.Epoch, "applications", len(m.live), "nodes", m.awaited)
	}
	return nil
}

// resume takes an application up where the store left it. Its containers come back with their nodes.
func (m *Manager) resume(a *app) {
	stored := a.Queue
	m.activate(a)
	m.syncQueue(a)
	if a.Queue != stored {
		m.log.Warn("an application's queue is gone, and it runs on in another", "app", a.ID, "was", stored, "queue", a.Queue)
	}
	for id := range a.nodes {
		if n := m.nodes[id]; n != nil && n.Gone == "" {
			n.apps[a.ID] = true
		}
	}
	at := a.attempt()
	if at.State == attemptScheduled {
		m.askMaster(a)
		return
	}
	// A node's loss is stored together with the end of its masters' attempts, so the node is awaited.
	a.master = m.track(a, m.nodes[at.Node], api.Container{ID: at.Container, Size: a.MasterSize}, true)
	a.master.started = at.State != attemptAllocated
	m.watchMaster(a)
}

func (m *Manager) endRecovery() {
	if m.recovered != nil {
		m.recovered.fire()
		m.recovered, m.replan = nil, true
		m.core.SetRecovering(false)
	}
}

func oldestFirst(a, b *app) int {
	return cmp.Or(cmp.Compare(a.StartedAt, b.StartedAt), compareIDs(a.ID, b.ID))
}

func compareIDs(a, b api.AppID) int {
	clusterA, sequenceA := a.Parts()
	clusterB, sequenceB := b.Parts()
	return cmp.Or(cmp.Compare(clusterA, clusterB), cmp.Compare(sequenceA, sequenceB))
}
