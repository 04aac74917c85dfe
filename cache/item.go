package cache

import (
	"context"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	source "github.com/yarnfs/yarnfs/internal/remote"
)

const (
	manifestVersion = 1
	firstID         = 10 // as under YARN
)

// key is YARN's identity of a resource, within its visibility's scope. A private resource has one
// Unix reader, since that is what the kernel's permission check can hold it to.
type key struct {
	URL        string              `json:"url"`
	Timestamp  int64               `json:"timestamp"`
	Type       resource.Type       `json:"type"`
	Pattern    string              `json:"pattern,omitempty"`
	Visibility resource.Visibility `json:"visibility"`
	User       string              `json:"user,omitempty"`
	App        string              `json:"app,omitempty"`
	Reader     uint32              `json:"reader,omitempty"`
}

func keyOf(r resource.Resource, t *terms) key {
	k := key{URL: r.URL, Timestamp: r.Timestamp, Type: r.Type, Pattern: r.Pattern, Visibility: r.Visibility}
	if r.Visibility != resource.Public {
		k.User, k.Reader = t.Who.User, t.Who.UID
	}
	if r.Visibility == resource.Application {
		k.App = t.App
	}
	return k
}

// scope returns the folder that holds the resource's own, in the mount and on a disk alike.
func (k key) scope() string {
	switch k.Visibility {
	case resource.Public:
		return "filecache"
	case resource.Private:
		return path.Join("usercache", k.User, "filecache")
	default:
		return path.Join("usercache", k.User, "appcache", k.App, "filecache")
	}
}

// manifest is what never changes about a resource. It lies beside the data, and in the store.
type manifest struct {
	Format int    `json:"format"`
	ID     uint64 `json:"id"`
	key
	Name    string      `json:"name"`
	Source  source.Info `json:"source"`
	Version string      `json:"version"` // of the source, and for a directory of all that is in it
	// Creator, without tokens, is whose rights serve a read while nobody holds a lease.
	Creator source.Identity `json:"creator"`
	// Size and Entries are set, under Cache.mu, before the item is ready.
	Size    int64 `json:"size"`
	Entries int   `json:"entries"`
}

func (it *item) dir() string { return it.folder + "/" + strconv.FormatUint(it.ID, 10) }

func (m *manifest) location() *url.URL {
	u, _ := url.Parse(m.URL) // checked when it was leased or restored
	return u
}

func (m *manifest) format() archive.Format {
	if m.Type == resource.File || m.Source.Mode.IsDir() {
		return archive.Plain
	}
	return archive.FormatOf(m.Name)
}

func isJar(name string) bool { return strings.EqualFold(path.Ext(name), ".jar") }

// item is a resource in the cache.
type item struct {
	manifest
	folder string          // its scope
	ctx    context.Context // ends when the item leaves the cache
	cancel context.CancelCauseFunc

	ready    chan struct{} // closed once replica, or else buildErr, is set
	buildErr error
	warnings []string

	replica atomic.Pointer[replica]
	mending sync.Mutex // held to seal, repair or replace the replica

	lastRead   atomic.Int64 // Unix nanoseconds of the last request from the kernel
	lastDemand atomic.Int64 // likewise, of the last lease or read that had to wait
	blocked    atomic.Int32
	fetching   atomic.Int32
	received   atomic.Int64
	outage     atomic.Pointer[outage]
	broken     atomic.Pointer[error] // the archive failed a check that only the whole could show

	recording   atomic.Pointer[recording] // changed under Cache.mu
	packedReads atomic.Int64              // the bytes that its start pack has served

	// Guarded by Cache.mu.
	leases    []*lease    // oldest first
	lent      []*Identity // see Lend
	lastUsed  time.Time
	proven    []lessee // those whose right to read the source has been checked
	doomed    bool     // leaves with its last lease
	lastError string
	stopFill  context.CancelFunc
	published chan struct{} // closed when the upload of its index is over; nil if there was none
	publisher string        // whose rights that upload uses

	packPublished chan struct{} // like published, for an automatic start pack
	packProblem   string
}

type lessee struct {
	User string `json:"user"`
	UID  uint32 `json:"uid"`
}

func (c *Cache) newItem(m manifest) *item {
	it := &item{manifest: m, folder: m.scope(), ready: make(chan struct{}), lastUsed: time.Now()}
	it.ctx, it.cancel = context.WithCancelCause(c.ctx)
	return it
}

func (it *item) resident() int64 {
	if rep := it.replica.Load(); rep != nil && !rep.retired.Load() {
		return rep.resident.Load()
	}
	return 0
}

// overhead is what the item keeps beside its content, where that grows with the content.
func (it *item) overhead() int64 {
	if rep := it.replica.Load(); rep != nil && !rep.retired.Load() {
		return rep.windowBytes.Load() + rep.packBytes.Load()
	}
	return 0
}

// promise notes that what is missing may come to its disk. The caller holds Cache.mu.
func (it *item) promise() {
	if rep := it.replica.Load(); rep != nil {
		rep.volume.owedAtMost += it.Size - rep.resident.Load()
	}
}

func (it *item) complete() bool {
	rep := it.replica.Load()
	return rep != nil && rep.sealed.Load() && !rep.retired.Load()
}

// prove records that who may read the source. The caller holds Cache.mu.
func (it *item) prove(who source.Identity) {
	const remembered = 256
	if l := (lessee{who.User, who.UID}); !slices.Contains(it.proven, l) {
		it.proven = append(it.proven[max(0, len(it.proven)+1-remembered):], l)
	}
}
