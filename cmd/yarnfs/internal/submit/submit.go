// Package submit is a command-line user's side of a cluster: it ships a job, and shows its output.
package submit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/staging"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/prepare"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/internal/resolve"
	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/master"
)

// Session is a user's way to a cluster and to its files.
type Session struct {
	RM      *api.Client
	Cluster api.Cluster
	// Conf has the cluster's fs.defaultFS, unless the user has another.
	Conf *hadoopconf.Config
	// Notify is given what the user should hear of, beside the job's own output.
	Notify func(message string)

	files *backends.Set
	who   remote.Identity
}

// Open reaches the resource manager.
func Open(ctx context.Context, rm *api.Client, conf *hadoopconf.Config, notify func(string)) (s *Session, err error) {
	const defaultFSKey = "fs.defaultFS"
	s = &Session{RM: rm, Conf: conf, Notify: notify}
	if s.Cluster, err = rm.Cluster(ctx); err != nil {
		return nil, err
	}
	if conf.Get(defaultFSKey) == "" && s.Cluster.DefaultFS != "" {
		s.Conf = conf.Set(defaultFSKey, s.Cluster.DefaultFS)
	}
	if s.files, s.who, err = backends.NewWithSelf(s.Conf, nil); err != nil {
		return nil, err
	}
	s.who.User = cmp.Or(s.Cluster.User, s.who.User) // whose rights the nodes will use
	return s, nil
}

// Close drops the connections.
func (s *Session) Close() { s.files.Close() }

// Request is a job for the built-in master.
type Request struct {
	master.Job
	Name, Queue string
	Priority    int
	// Hosts and Racks are where the tasks should run, or with Strict must.
	Hosts, Racks []string
	// Resources are as the user has named them, all with the same visibility.
	Resources []resource.Resource
}

// Display shows the user an upload.
type Display interface {
	// Stage is a remote.Progress.
	Stage(name string, total int64) func(int)
	// Warn shows a warning, once that does not disturb the progress bars.
	Warn(warning string)
}

// Prepare reserves an id, checks the job, and uploads its local files.
func (s *Session) Prepare(ctx context.Context, r Request, display Display) (id api.AppID, sub api.Submission, err error) {
	fresh, err := s.RM.NewApplication(ctx)
	if err != nil {
		return "", sub, err
	}
	if most := fresh.MaxAllocation; r.Size.MemoryMB > most.MemoryMB || r.Size.VCores > most.VCores {
		return "", sub, fmt.Errorf("no node can hold a container of %d MB and %d vcores: the maximum is %d MB and %d vcores; lower --memory or --vcores",
			r.Size.MemoryMB, r.Size.VCores, most.MemoryMB, most.VCores)
	}
	if r.Places, err = s.places(ctx, r); err != nil {
		return "", sub, err
	}
	if r.Launch.Resources, err = s.stage(ctx, fresh.ID, r.Resources, workdir.Check, display); err != nil {
		return "", sub, err
	}
	if r.Launch.Tokens, err = s.tokens(ctx, r.Launch.Resources); err != nil {
		return "", sub, err
	}
	sub, err = r.Submission()
	sub.Name, sub.Queue, sub.Priority = r.Name, r.Queue, r.Priority
	return fresh.ID, sub, err
}

func (s *Session) places(ctx context.Context, r Request) ([]master.Place, error) {
	if len(r.Hosts)+len(r.Racks) == 0 {
		return nil, nil
	}
	nodes, err := s.RM.Nodes(ctx)
	if err != nil {
		return nil, err
	}
	places, unknown, err := r.places(nodes)
	for _, place := range unknown {
		s.Notify("warning: no node has " + place)
	}
	return places, err
}

// stage has checkLinks judge the settled resources before it uploads any.
func (s *Session) stage(ctx context.Context, id api.AppID, asked []resource.Resource, checkLinks func([]resource.Resource) error,
	display Display) ([]api.LocalResource, error) {
	asked = slices.Clone(asked)
	public := false
	for i, r := range asked {
		// Check a local file as private, whatever its mode. As in MapReduce, only the uploaded copy has to
		// be readable by all, so the file is made public again below.
		if remote.IsLocal(r.URL) && r.Visibility != resource.Application {
			asked[i].Visibility, public = resource.Private, r.Visibility == resource.Public
		}
	}
	own := s.files.As(s.who)
	preparer, err := prepare.New(s.Conf, own, display.Stage)
	if err != nil {
		return nil, err
	}
	preparer.Warn = display.Warn
	resolver := resolve.Resolver{Files: own, MaxEntries: preparer.Limits.Entries, Samples: true}
	settled, warnings, err := resolver.All(ctx, asked)
	if err != nil {
		return nil, err
	}
	for _, w := range warnings {
		display.Warn(w)
	}
	for i, r := range settled {
		if public && remote.IsLocal(r.URL) {
			settled[i].Visibility = resource.Public
		}
	}
	if len(settled) > resource.MaxPerLease {
		return nil, fmt.Errorf("a job may have %d resources; pack them in an archive", resource.MaxPerLease)
	}
	if err := checkLinks(settled); err != nil {
		return nil, err
	}
	return staging.Stager{Files: own, Cluster: s.Cluster, Preparer: preparer, Progress: display.Stage}.Stage(ctx, id, settled)
}

// tokens covers the resources, the job's own use of the default file system, and its logs.
func (s *Session) tokens(ctx context.Context, resources []api.LocalResource) ([]byte, error) {
	if s.who.Tokens != nil {
		return s.who.Tokens, nil
	}
	urls := []string{s.Cluster.StagingDir, s.Cluster.DefaultFS, s.Cluster.SharedCacheDir}
	for _, r := range resources {
		urls = append(urls, r.URL)
	}
	return s.files.GetTokens(ctx, slices.DeleteFunc(urls, func(url string) bool { return url == "" }), s.Cluster.TokenRenewer)
}

// Submit starts the application. If ctx ends first, none is left running.
func (s *Session) Submit(ctx context.Context, id api.AppID, sub api.Submission) error {
	s.RM.Patience = patience
	_, err := s.RM.Submit(ctx, id, sub)
	if ctx.Err() != nil {
		if err := s.kill(ctx, id); !api.Refused(err, api.NotFound) {
			return errors.Join(ctx.Err(), err)
		}
	}
	return err
}

// CleanStaging removes the user's stale staged files, if that is due.
func (s *Session) CleanStaging(ctx context.Context) {
	if err := (staging.Stager{Files: s.files.As(s.who), Cluster: s.Cluster}).Clean(ctx, s.Conf, s.RM); err != nil && ctx.Err() == nil {
		s.Notify("warning: clean the staging directory: " + err.Error())
	}
}
