// Package controld is the server of the control socket, and what else the mount does about leases: it
// ends those whose processes are gone, tells jobs of their failed reads, and serves the metrics.
package controld

import (
	"context"
	"log/slog"
	"net/http"
	"sync"
	"sync/atomic"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/mount/internal/handoff"
)

// Cache is what the routes need. Its errors are those of package cacheapi.
type Cache interface {
	Leases
	Resources
}

// Leases is the part of a cache that is about leases.
type Leases interface {
	Lease(ctx context.Context, req cacheapi.Request) (*cacheapi.Grant, error)
	Release(ctx context.Context, id string) resource.Holding
	FindLease(id string) (cacheapi.Lease, bool)
	Leases() []cacheapi.Lease
	// Idle reports whether there is no lease.
	Idle() bool
	PublishPacks(ctx context.Context, id string) ([]resource.Pack, error)
	Applications(may cacheapi.Filter) []resource.App
	EndApplication(app string, may cacheapi.Filter)
}

// Resources is the part of a cache that an operator looks at and tends.
type Resources interface {
	List(may cacheapi.Filter) []resource.Status
	Find(id uint64, may cacheapi.Filter) (resource.Status, error)
	Explain(id uint64, member string, may cacheapi.Filter) (*resource.Explanation, error)
	Map(id uint64) (resource.Map, error)
	Totals() resource.Totals
	Verify(ctx context.Context, id uint64, who remote.Identity) (resource.Verification, error)
	Evict(id uint64) error
	Clean() (resources int, bytes int64)
	EmptyTrash(ctx context.Context) (left int)
}

// Layers is the mount's writable layers.
type Layers interface {
	// Problem says why the server cannot mount any, or is nil.
	Problem() error
	Cover(job cacheapi.Job, owner cacheapi.Owner, lowers []cacheapi.Lower, callerPID int) (paths []string, err error)
	Describe(job cacheapi.Job) []control.Layer
	// Settle and SettleApplication remove the layers of jobs that have ended. Sweep does so for all.
	Settle(job cacheapi.Job)
	SettleApplication(app string)
	Sweep()
	Count() (layers int, bytes int64)
}

// Options describes a Server.
type Options struct {
	Cache   Cache
	Layers  Layers
	Spec    handoff.Spec
	Memory  *handoff.Memory
	JobLogs *JobLogs
	Log     *slog.Logger
	// Describe adds what only the server's process knows.
	Describe func(*control.Stats)
}

// Server is safe for concurrent use.
type Server struct {
	Options
	// Released gets a value after a lease may have ended.
	Released chan struct{}

	serviceUsers []string
	disks        diskhealth.Rules
	metrics      *metrics
	http         *http.Server
	scrapes      atomic.Pointer[httpd.Listener]

	// admitting is held shared while a lease is taken, so that draining misses none.
	admitting sync.RWMutex
	reaping   sync.Mutex // one walk of /proc at a time
}

// New starts nothing. The cache has checked the keys that it reads.
func New(opts Options) *Server {
	s := &Server{Options: opts, Released: make(chan struct{}, 1), http: newHTTPServer(opts.Log),
		serviceUsers: opts.Spec.Conf.Strings(account.ServiceUsersKey), disks: diskhealth.Read(opts.Spec.Conf.Reader())}
	s.metrics = newMetrics(s)
	return s
}

func (s *Server) draining() bool { return s.Memory.Draining.Load() != 0 }

// Drained reports whether the mount is draining and has no lease left. No lease is taken after it has.
func (s *Server) Drained() bool {
	if !s.draining() || !s.admitting.TryLock() {
		return false
	}
	if s.Cache.Idle() {
		return true
	}
	s.admitting.Unlock()
	return false
}

// release completes the job's log first, since its logs are collected as soon as the lease has ended.
func (s *Server) release(ctx context.Context, id string) resource.Holding {
	defer background.Wake(s.Released)
	s.JobLogs.finish(ctx, id)
	if l, found := s.Cache.FindLease(id); found {
		defer s.Layers.Settle(layerJob(l.Job, id))
	}
	return s.Cache.Release(ctx, id)
}
