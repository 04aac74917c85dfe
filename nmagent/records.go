package nmagent

import (
	"context"
	"path/filepath"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/boltfile"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// The store's buckets.
const (
	nodeBucket      = "node"
	appBucket       = "apps"
	containerBucket = "containers"
)

func openStore(dir string) (*boltfile.Store, error) {
	path := filepath.Join(dir, "node.db")
	return boltfile.Open(path, boltfile.Options{
		Version: 1, VersionBucket: "meta", Delay: 200 * time.Millisecond, Retry: true,
		InUse:       "another node agent is using " + path + "; give each its own --state-dir",
		WriteFailed: "the node's store cannot be written",
		Remedy:      "move it away, which ends the containers on this node",
	})
}

// ending is why a container ended, or is to.
type ending struct {
	Code        int    `json:"code"`
	Diagnostics string `json:"diagnostics,omitempty"`
}

// containerRecord is what is stored of a container.
type containerRecord struct {
	nodeapi.Report
	// User is empty for one that was stopped before it came.
	User        string `json:"user,omitempty"`
	TokenDigest string `json:"token_digest,omitempty"`
	// Launch keeps only what is still needed, as does MasterToken.
	Launch      api.Launch `json:"launch"`
	MasterToken string     `json:"master_token,omitempty"`
	LocalDir    string     `json:"local_dir,omitempty"`
	LogDir      string     `json:"log_dir,omitempty"`
	// RunAs is known from the start of localization.
	RunAs *unixUser `json:"run_as,omitempty"`
	// Leased is set while the mount may have a lease of it, and Held lists that lease's resources.
	Leased bool     `json:"leased,omitempty"`
	Held   []uint64 `json:"held,omitempty"`

	Stop    *ending   `json:"stop,omitempty"`
	EndedAt time.Time `json:"ended_at,omitzero"`
	// Cleaned says that its working directory is gone, and Forgotten that its end need not be reported again.
	Cleaned   bool `json:"cleaned,omitempty"`
	Forgotten bool `json:"forgotten,omitempty"`
	// Expires is when its token can no longer start it a second time.
	Expires time.Time `json:"expires"`
}

// launched reports whether its process is known to have been started.
func (r *containerRecord) launched() bool { return r.Launch.Command == nil && r.Launch.Shell == "" }

type unixUser struct {
	UID    uint32   `json:"uid"`
	GID    uint32   `json:"gid"`
	Groups []uint32 `json:"groups,omitempty"`
}

func (u *unixUser) account() account.Account {
	return account.Account{UID: u.UID, GID: u.GID, Groups: u.Groups}
}

// container's record is guarded by agent.mu, but for its ID, User, Size, RequestID, Master and dirs,
// which never change.
type container struct {
	containerRecord
	app *application // nil if User is empty
	// ctx ends with a stop, with the container or with the agent.
	ctx    context.Context
	cancel context.CancelFunc
	done   chan struct{}
	// leasing orders the calls to the mount about its lease, and is taken before agent.mu.
	leasing sync.Mutex
	// cutOff, which leasing guards, says that the mount may yet act on a call that was abandoned.
	cutOff bool
}

// appRecord is what is stored of an application.
type appRecord struct {
	ID   api.AppID `json:"id"`
	User string    `json:"user,omitempty"`
	// Digest is that of Token, which the node learns from the first start that shows it.
	Digest string `json:"digest,omitempty"`
	Token  string `json:"token,omitempty"`
	// Tokens are the newest of its containers', for its logs.
	Tokens []byte `json:"tokens,omitempty"`

	EndedAt time.Time `json:"ended_at,omitzero"`
	// Cleaned says that the steps after its end are behind it.
	Cleaned bool `json:"cleaned,omitempty"`
}

// application's record and containers are guarded by agent.mu, but for its ID, User and Digest.
type application struct {
	appRecord
	containers map[api.ContainerID]*container
	// running counts its containers until they are done, and tidying until their folders are gone.
	running, tidying sync.WaitGroup
	// settled is closed after its end, when only a delayed deletion is left to do.
	settled chan struct{}
}

func (p *application) ended() bool { return !p.EndedAt.IsZero() }

func (p *application) dirIn(localDir string) string {
	return filepath.Join(userDir(localDir, p.User), "appcache", string(p.ID))
}

func userDir(localDir, user string) string { return filepath.Join(localDir, "usercache", user) }

func (c *container) workDir() string { return filepath.Join(c.app.dirIn(c.LocalDir), string(c.ID)) }

// save needs agent.mu, as does saveApp.
func (a *agent) save(c *container) {
	a.store.Put(containerBucket, string(c.ID), &c.containerRecord)
	a.store.Flush()
}

func (a *agent) saveApp(p *application) {
	a.store.Put(appBucket, string(p.ID), &p.appRecord)
	a.store.Flush()
}

func (a *agent) update(c *container, change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	a.save(c)
}

func (a *agent) updateApp(p *application, change func()) {
	a.mu.Lock()
	defer a.mu.Unlock()
	change()
	a.saveApp(p)
}

func (a *agent) recordOf(c *container) containerRecord {
	a.mu.Lock()
	defer a.mu.Unlock()
	return c.containerRecord
}

func (a *agent) appRecordOf(p *application) appRecord {
	a.mu.Lock()
	defer a.mu.Unlock()
	return p.appRecord
}

// addApp needs agent.mu, as does addContainer.
func (a *agent) addApp(r appRecord) *application {
	p := &application{appRecord: r, containers: map[api.ContainerID]*container{}, settled: make(chan struct{})}
	a.apps[r.ID] = p
	return p
}

func (a *agent) addContainer(r containerRecord) *container {
	c := &container{containerRecord: r, done: make(chan struct{})}
	c.ctx, c.cancel = context.WithCancel(a.life)
	a.containers[r.ID] = c
	if id, _ := r.ID.Owner(); r.User != "" && a.apps[id] != nil {
		c.app = a.apps[id]
		c.app.containers[r.ID] = c
	}
	if r.Stop != nil || r.State == api.Done {
		c.cancel()
	}
	if r.State == api.Done {
		close(c.done)
	}
	return c
}
