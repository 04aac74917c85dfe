// Package origin is an item's way to its source. It chooses whose rights are used, puts each fetch
// through the queue, counts the bytes, and notices when they stop coming.
package origin

import (
	"cmp"
	"context"
	"errors"
	"io"
	"io/fs"
	"log/slog"
	"net/url"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/catalog"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

// renewalPoll is how often a fetch looks for the leases that were lost with the store.
const renewalPoll = 200 * time.Millisecond

// Leases is what an Origin needs of the catalog.
type Leases interface {
	FindLessee(id uint64, match func(remote.Identity) bool) (remote.Identity, bool)
	Demand(id uint64) catalog.Demand
}

// Env is what all origins share.
type Env struct {
	Sources   remote.Client
	Leases    Leases
	Queue     *queue.Queue
	Bandwidth *Bandwidth
	Trust     sidecar.Trust
	// Timeout is how long a source may make no progress.
	Timeout time.Duration
	Work    *background.Group
	Log     *slog.Logger
	// Received counts the bytes taken from all sources.
	Received atomic.Int64
}

// Origin is safe for concurrent use.
type Origin struct {
	env  *Env
	spec *record.Spec

	received   atomic.Int64
	fetching   atomic.Int32 // the calls of Do that are under way
	waiting    atomic.Int32 // the calls of Await
	hurrying   atomic.Int32 // those of Hurry
	lastDemand atomic.Int64 // in Unix nanoseconds
	outage     atomic.Pointer[outage]
	pace       pace

	mu      sync.Mutex
	uploads map[sidecar.Kind]upload // the latest of each kind; nil until the first
	added   []*remote.Identity      // one for each call of AddRights
}

// NewOrigin returns the origin of a valid item.
func (env *Env) NewOrigin(spec *record.Spec) *Origin { return &Origin{env: env, spec: spec} }

// parse is called anew each time, since most items in a cache never need their source again.
func parse(text string) *url.URL {
	u, _ := url.Parse(text) // the item is valid
	return u
}

// Received returns the bytes that this server has taken from the source.
func (o *Origin) Received() int64 { return o.received.Load() }

// Open returns the source as who sees it, with its reads counted and held to the bandwidth.
func (o *Origin) Open(who remote.Identity) (remote.FS, error) {
	src, err := o.env.Sources.Reopen(parse(o.spec.URL), o.spec.Source, who)
	return src.Metered(func(ctx context.Context, body io.Reader, p []byte) (int, error) {
		n, err := o.env.Bandwidth.read(ctx, who.User, body, p)
		o.env.Received.Add(int64(n))
		o.received.Add(int64(n))
		return n, err
	}), err
}

// Enter waits in the queue, on behalf of the item's newest lessee. It sets kind's User, and its Host
// unless that is given.
func (o *Origin) Enter(ctx context.Context, kind queue.Kind) (leave func(), err error) {
	who, _ := o.nextLessee(nil)
	kind.User, kind.Host = who.User, cmp.Or(kind.Host, parse(o.spec.SourceURL()).Host)
	return o.env.Queue.Enter(ctx, kind, o.spec.ID)
}

// Do runs op with the rights of the item's newest lessee. If those are refused it tries the others', so
// that one job's expired token harms no other job.
func (o *Origin) Do(ctx context.Context, op func(remote.FS) error) error {
	o.fetching.Add(1)
	defer o.fetching.Add(-1)
	var refused []remote.Identity
	var firstRefusal error
	for {
		who, found := o.nextLessee(refused)
		if !found {
			if demand := o.env.Leases.Demand(o.spec.ID); demand.Held || !demand.InGrace {
				return firstRefusal
			}
			// The tokens were lost with the store. Their holders bring them back at their next renewal.
			if err := background.Sleep(ctx, renewalPoll); err != nil {
				return err
			}
			continue
		}
		src, err := o.Open(who)
		if err == nil {
			err = op(src)
		}
		if disk.IsFault(err) || !errors.Is(err, remote.ErrCredentials) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
		refused = append(refused, who)
		firstRefusal = cmp.Or(firstRefusal, err)
	}
}

func (o *Origin) nextLessee(refused []remote.Identity) (remote.Identity, bool) {
	untried := func(who remote.Identity) bool {
		return !slices.ContainsFunc(refused, func(r remote.Identity) bool {
			return r.User == who.User && r.UID == who.UID && slices.Equal(r.Tokens, who.Tokens)
		})
	}
	if who, found := o.env.Leases.FindLessee(o.spec.ID, untried); found {
		return who, true
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	for _, who := range o.added {
		if untried(*who) {
			return *who, true
		}
	}
	// A lease that was only renewed may lack the right to read. The item's creator had it.
	return o.spec.Creator, untried(o.spec.Creator)
}

// AddRights lets the item be fetched with who's rights too, until remove is called. On a secure cluster,
// an item that nobody holds has no others.
func (o *Origin) AddRights(who remote.Identity) (remove func()) {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.added = append(o.added, &who)
	return func() {
		o.mu.Lock()
		defer o.mu.Unlock()
		o.added = slices.DeleteFunc(o.added, func(other *remote.Identity) bool { return other == &who })
	}
}
