// Package cache holds a node's resources: it leases them, fetches their bytes when they are first
// read, keeps them on the local disks and evicts them.
//
// It is a part of the yarnfs binary, and no public API: that is cache/resource and mount/control.
//
// Lock order: lease.busy, item.mending, Cache.placing, volume.checking, Cache.storing, Cache.mu, then
// replica.mu or volume.mu. The last three are never held across I/O.
package cache

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	source "github.com/yarnfs/yarnfs/internal/remote"
)

// The kinds of refusal. Any other error from a lease is about the source or its content.
var (
	// ErrInvalid means a request that is wrong whatever the cache holds.
	ErrInvalid = errors.New("invalid request")
	// ErrNotFound means an unknown lease, resource or path.
	ErrNotFound = errors.New("not found")
	// ErrConflict means a lease id that is another's, or a resource that is in use.
	ErrConflict = errors.New("conflict")
	// ErrNoRoom means that no local dir can take a resource.
	ErrNoRoom = errors.New("no local dir has room")
	// ErrTooMany means that a limit on leases has been reached.
	ErrTooMany = errors.New("too many")
	// ErrClosed means that the cache is shutting down.
	ErrClosed = errors.New("the server is stopping")
)

// Options configures Open.
type Options struct {
	LocalDirs  []string
	MountPoint string
	Conf       *hadoopconf.Config
	Log        *slog.Logger
	// LastID is the highest resource id that the kernel may know, in memory that outlives the cache.
	LastID *atomic.Uint64
	// DirectView returns the folder through which jobs should see dir, a disk's root. Nil means dir.
	DirectView func(dir string) (string, error)
	// Repaired, if set, is told of files whose earlier reads may have given damaged bytes.
	Repaired func(id uint64, files []EntryID)

	// For tests.
	bootID string
	wrapFS func(source.ReadWriter, Identity) source.ReadWriter
}

// Cache is safe for concurrent use.
type Cache struct {
	*Remote
	opts    Options
	volumes []*volume
	slots   *slots
	files   openFiles

	ctx     context.Context
	stop    context.CancelCauseFunc
	running sync.RWMutex // orders spawn against Close
	workers sync.WaitGroup

	placing    sync.Mutex // one choice of disk at a time; guards nextVolume
	nextVolume int

	packing sync.Mutex // start packs are made one at a time, which bounds their memory and CPU

	storing sync.Mutex
	persistence

	mu          sync.Mutex
	items       map[uint64]*item
	current     map[key]*item // the version that new leases get
	leased      map[uint64]*item
	leases      map[string]*lease
	leaseCounts map[uint32]int // by caller
	dirtyItems  map[uint64]struct{}
	dirtyLeases map[string]struct{}
	holdUntil   time.Time // no eviction before then: the store was lost, and its leases with it

	catalogTime atomic.Int64
	trashWake   chan struct{}

	hits, misses, evictions, failedReads atomic.Int64

	packsUsed, packsIgnored, packsPublished, packedReads atomic.Int64
}

// DiskRoot returns the folder that the cache owns within a local dir.
func DiskRoot(localDir string) string { return disk.Root(localDir) }

// Open locks the local dirs and takes up what an earlier server left in them.
func Open(opts Options) (*Cache, error) {
	remote, err := NewRemote(opts.Conf, opts.Log)
	if err != nil {
		return nil, err
	}
	remote.wrapFS = opts.wrapFS
	if opts.LastID == nil {
		opts.LastID = new(atomic.Uint64)
	}
	if opts.bootID == "" {
		text, err := os.ReadFile("/proc/sys/kernel/random/boot_id")
		if err != nil {
			return nil, errors.Join(fmt.Errorf("read the boot id: %w", err), remote.Close())
		}
		opts.bootID = strings.TrimSpace(string(text))
	}
	c := &Cache{
		Remote: remote, opts: opts, slots: newSlots(remote.memoryBudget),
		items: map[uint64]*item{}, current: map[key]*item{}, leased: map[uint64]*item{},
		leases: map[string]*lease{}, leaseCounts: map[uint32]int{},
		dirtyItems: map[uint64]struct{}{}, dirtyLeases: map[string]struct{}{},
		trashWake: make(chan struct{}, 1),
	}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	if err = c.openVolumes(); err == nil {
		err = c.restore()
	}
	if err != nil {
		c.stop(ErrClosed)
		c.closeVolumes()
		return nil, errors.Join(err, remote.Close())
	}
	c.startChores()
	return c, nil
}

func (c *Cache) startChores() {
	c.every(commitInterval, c.Flush)
	c.every(time.Second, c.files.age)
	c.every(idleCheckInterval, c.tendIdle)
	c.every(c.cleanupInterval, func() { c.Clean() })
	if c.checkDisks {
		c.every(c.checkInterval, c.checkVolumes)
	}
	c.spawn(c.deleteTrash)
}

// spawn runs f in a goroutine that Close waits for, and reports false if it is too late for that.
func (c *Cache) spawn(f func()) bool {
	c.running.RLock()
	defer c.running.RUnlock()
	if c.ctx.Err() != nil {
		return false
	}
	c.workers.Go(f)
	return true
}

func (c *Cache) every(interval time.Duration, chore func()) {
	c.spawn(func() {
		for sleep(c.ctx, max(interval, 10*time.Millisecond)) == nil {
			chore()
		}
	})
}

func sleep(ctx context.Context, d time.Duration) error {
	timer := time.NewTimer(d)
	defer timer.Stop()
	select {
	case <-timer.C:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// wait blocks until done is closed or ctx ends.
func wait(ctx context.Context, done <-chan struct{}) error {
	select {
	case <-done:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

// Close ends all fetching, stores the state and finishes the deletions that are due. With durable,
// it also waits until complete resources would survive a reboot. Leases stay for the next Open.
func (c *Cache) Close(durable bool) error {
	c.awaitPacks(c.ctx, c.items)
	c.running.Lock()
	c.stop(ErrClosed)
	c.running.Unlock()
	c.workers.Wait()
	if durable {
		c.makeDurable(0)
	}
	c.Flush()
	c.EmptyTrash(context.Background())
	c.files.closeAll()
	err := c.closeStore(durable)
	c.closeVolumes()
	return errors.Join(err, c.Remote.Close())
}
