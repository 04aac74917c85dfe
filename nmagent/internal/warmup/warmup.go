// Package warmup fetches resources for a user of the cluster before any container needs them. It takes the
// lease that a container of that user would take, so the container later finds the same copies.
package warmup

import (
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// maxPerUser keeps one user from using up the agent's leases, which all containers need.
	maxPerUser     = 16
	reportInterval = 500 * time.Millisecond
)

// Mount is what warming needs of the node's mount.
type Mount interface {
	Lease(ctx context.Context, id string, req control.LeaseRequest) (control.Lease, error)
	Holding(ctx context.Context, id string) (resource.Holding, error)
	Release(ctx context.Context, id string) (resource.Holding, error)
	Resources(ctx context.Context) ([]resource.Status, error)
}

// Warmer is safe for concurrent use once its fields are set.
type Warmer struct {
	Mount Mount
	// AccountFor returns whom a user's containers run as.
	AccountFor func(user string) (account.Account, error)
	// IsStaged reports whether a local path is a copy that `submit` has made for the user.
	IsStaged func(user, path string) bool

	mu      sync.Mutex
	running map[string]int // by user
}

// Warm returns once the lease has ended, also if ctx ends. An error is a refusal, and comes before any call
// of progress. A later failure is in the report.
func (w *Warmer) Warm(ctx context.Context, user string, admin bool, asked api.WarmRequest, progress func(api.WarmReport)) (api.WarmReport, error) {
	if err := validate(asked); err != nil {
		return api.WarmReport{}, api.Errorf(api.BadRequest, "%v", err)
	}
	reader, err := w.readerFor(user, admin, asked.Resources)
	if err != nil {
		return api.WarmReport{}, api.Errorf(api.Forbidden, "%v", err)
	}
	if !w.enter(user) {
		return api.WarmReport{}, api.Errorf(api.Conflict, "%s already has %d requests to warm this node; wait for one to end", user, maxPerUser)
	}
	defer w.leave(user)

	// The mount gives public files to an agent that is not root only in an application's lease, as a container's is.
	// Bound ends the lease if the agent dies.
	id := "warm-" + strings.ToLower(rand.Text())
	req := control.LeaseRequest{
		Resources: asked.Resources, Fill: cmp.Or(asked.Fill, resource.FillEager), Tokens: asked.Tokens,
		User: user, Reader: strconv.Itoa(int(reader)), App: id, EndsApp: true, Bound: true,
	}
	// A request that was cut off could still be granted after its release, and the lease would stay. So it is
	// never cut off. A release ends it, and is repeated in case it arrives first.
	lasting := context.WithoutCancel(ctx)
	ended := make(chan api.WarmReport, 1)
	go func() { ended <- w.fetch(lasting, id, req) }()
	ticks := time.NewTicker(reportInterval)
	defer ticks.Stop()
	for {
		select {
		case last := <-ended:
			return last, nil
		case <-ticks.C:
		}
		if ctx.Err() != nil {
			_, _ = w.Mount.Release(lasting, id) // fetch reports a failure
		} else if report, answered := w.measure(ctx, id); answered {
			progress(report)
		}
	}
}

func validate(asked api.WarmRequest) error {
	switch {
	case len(asked.Resources) == 0 || len(asked.Resources) > resource.MaxPerLease:
		return fmt.Errorf("name from 1 to %d resources", resource.MaxPerLease)
	case !slices.Contains([]resource.Fill{"", resource.FillEager, resource.FillNone}, asked.Fill):
		return fmt.Errorf("the fill %.80q is not eager or none", asked.Fill)
	case len(asked.Tokens) > control.MaxTokenBytes:
		return fmt.Errorf("the Hadoop tokens are over the limit of %d KiB", control.MaxTokenBytes>>10)
	}
	for _, r := range asked.Resources {
		if err := r.Validate(); err != nil {
			return err
		} else if r.Visibility == resource.Application {
			return fmt.Errorf("resource %q: no application could use a copy with the visibility APPLICATION", r.URL)
		}
	}
	return nil
}

// readerFor returns the uid that gets the private copies, and with whose rights local files are read.
func (w *Warmer) readerFor(user string, admin bool, resources []resource.Resource) (uint32, error) {
	runAs, err := w.AccountFor(user)
	if err != nil {
		// An administrator often runs no containers, and a public copy is the same whoever fetches it.
		private := slices.ContainsFunc(resources, func(r resource.Resource) bool { return r.Visibility != resource.Public })
		if !admin || private {
			return 0, fmt.Errorf("no container can be run for %s, so none could use the copies: %w", user, err)
		}
		runAs = account.Account{UID: account.Nobody}
	}
	name, err := account.NameOf(runAs.UID)
	if err != nil || name == user {
		return runAs.UID, err
	}
	for _, r := range resources {
		u, _ := r.Location() // it is valid
		if remote.IsLocal(u.String()) && !w.IsStaged(user, u.Path) {
			return 0, fmt.Errorf("%s would be read with the rights of %s, and is not in the staging folder of %s; "+
				"name it to `yarnfs cache warm`, and give the nodes the resource manager's yarnfs.staging-dir", r.URL, name, user)
		}
	}
	return runAs.UID, nil
}

func (w *Warmer) enter(user string) bool {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.running == nil {
		w.running = map[string]int{}
	}
	if w.running[user] == maxPerUser {
		return false
	}
	w.running[user]++
	return true
}

func (w *Warmer) leave(user string) {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.running[user]--
	if w.running[user] == 0 {
		delete(w.running, user)
	}
}

// fetch takes the lease and releases it.
func (w *Warmer) fetch(ctx context.Context, id string, req control.LeaseRequest) api.WarmReport {
	lease, err := w.Mount.Lease(ctx, id, req)
	var all []resource.Status
	if err == nil {
		all, err = w.Mount.Resources(ctx)
	}
	_, releaseErr := w.Mount.Release(ctx, id)
	last := api.WarmReport{Last: true, Resources: inventory.Granted(all, lease.Resources), Warnings: lease.Warnings}
	for _, r := range last.Resources {
		last.DoneBytes += r.ResidentBytes
		last.TotalBytes += r.Size
	}
	if err := cmp.Or(err, releaseErr); err != nil {
		last.Error = err.Error()
	}
	return last
}

// measure gives no report while the mount does not answer, so that the caller can tell a node that hangs.
func (w *Warmer) measure(ctx context.Context, id string) (report api.WarmReport, answered bool) {
	held, _ := w.Mount.Holding(ctx, id) // it may not have begun, or have just ended
	all, err := w.Mount.Resources(ctx)
	report.DoneBytes, report.TotalBytes = inventory.Progress(all, held)
	return report, err == nil
}
