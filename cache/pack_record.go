package cache

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	source "github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

const (
	// A job's start is over once it has read nothing for startQuiet, or has been reading for maxStart.
	startQuiet = 3 * time.Second
	maxStart   = time.Minute
	// minAutomaticPack is the least that is worth a file at the NameNode.
	minAutomaticPack = 256 * kib
	// packTenure is how long an automatic pack can only grow. So two kinds of job never take turns.
	packTenure = 24 * time.Hour
	// packWait bounds how long a release or a shutdown waits for an automatic pack that it would cut off.
	packWait = 2 * time.Second
)

// recording is the reads of an item since it came to this node. Only a cold start can be recorded:
// the kernel does not ask twice.
type recording struct {
	lease string // the one that asked for it; empty if it is automatic

	// The pack that an automatic one would replace, and its ranges if that was of use.
	replaces        *source.Info
	earlier         []startpack.Range
	replacesDamaged atomic.Bool

	mu          sync.Mutex
	trace       startpack.Trace
	first, last time.Time
}

func (r *recording) note(e Entry, offset int64, length int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.last = time.Now(); r.first.IsZero() {
		r.first = r.last
	}
	r.trace.Add(startpack.Range{File: uint32(e.Inode), Offset: offset, Length: int64(length)}, e.Size)
}

// startOver is false for a recording that was asked for, which lasts until it is published.
func (r *recording) startOver() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lease == "" && !r.first.IsZero() && (time.Since(r.last) > startQuiet || time.Since(r.first) > maxStart)
}

func (r *recording) result() (ranges []startpack.Range, bytes, dropped int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.trace.Ranges), r.trace.Bytes, r.trace.Dropped
}

// startRecording records a new item's reads if a pack might come of them.
func (c *Cache) startRecording(it *item, replaces *source.Info, earlier []startpack.Range) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.publishPacks && c.publisherOf(it) != nil {
		it.recording.Store(&recording{replaces: replaces, earlier: earlier, trace: startpack.Trace{Limit: c.packLimit}})
	}
}

// leaveRecording ends a recording that cannot go on without l, which has just left. It needs Cache.mu.
func (c *Cache) leaveRecording(it *item, l *lease) {
	switch rec := it.recording.Load(); {
	case rec == nil:
	case rec.lease == l.id:
		it.recording.Store(nil)
	case rec.lease == "" && c.publisherOf(it) == nil:
		c.endRecording(it, l)
	}
}

// endRecording publishes an automatic pack with l's rights, if it is worth one. It needs Cache.mu.
func (c *Cache) endRecording(it *item, l *lease) {
	rec := it.recording.Swap(nil)
	if l == nil || it.replica.Load() == nil {
		return
	}
	who, done := l.Who, make(chan struct{})
	started := c.spawn(func() {
		defer close(done)
		ranges, err := c.chooseRanges(it, rec)
		if ranges != nil {
			_, err = c.publishPack(it.ctx, it, who, rec, ranges)
		}
		if err != nil && !errors.Is(err, errPackOvertaken) {
			c.log.Log(c.ctx, levelOf(err), "the start pack was not published", "url", it.URL, "error", err)
		}
	})
	if started {
		it.packPublished = done
	}
}

// chooseRanges returns what an automatic pack should hold, or nil if there should be no new one.
func (c *Cache) chooseRanges(it *item, rec *recording) (chosen []startpack.Range, err error) {
	ranges, bytes, dropped := rec.result()
	most := it.Size / 2 // a job that reads more does as well with the archive
	if bytes < minAutomaticPack || bytes+dropped > most {
		return nil, nil
	}
	if rec.earlier == nil || rec.replacesDamaged.Load() {
		return ranges, nil
	}
	lay, err := it.replica.Load().load(&it.manifest)
	if err != nil {
		return nil, err
	}
	both := startpack.Trace{Limit: startpack.MaxBytes}
	add := func(all []startpack.Range) (bytes int64) {
		for _, r := range all {
			both.Add(r, lay.Entry(EntryID(r.File)).Size)
			bytes += r.Length
		}
		return bytes
	}
	add(ranges)
	earlier := add(rec.earlier)
	switch outside := both.Bytes + both.Dropped - earlier; {
	case outside <= bytes/2:
		return nil, nil
	case time.Since(rec.replaces.ModTime) > packTenure:
		return ranges, nil
	case both.Dropped > 0 || both.Bytes > min(c.packLimit, most):
		return nil, nil
	}
	return both.Ranges, nil
}

// awaitPacks gives the automatic packs of these items a moment to be published.
func (c *Cache) awaitPacks(ctx context.Context, items map[uint64]*item) {
	var uploads []chan struct{}
	c.mu.Lock()
	for _, it := range items {
		if it.packPublished != nil {
			uploads = append(uploads, it.packPublished)
		}
	}
	c.mu.Unlock()
	ctx, cancel := context.WithTimeout(ctx, packWait)
	defer cancel()
	for _, done := range uploads {
		_ = wait(ctx, done)
	}
}

// PublishPacks publishes what has been read under a lease with RecordStart, as the start pack of each
// of its archives. No node replaces such a pack.
func (c *Cache) PublishPacks(ctx context.Context, leaseID string) ([]resource.Pack, error) {
	var recorded []*item
	var who Identity
	c.mu.Lock()
	if l := c.leases[leaseID]; l != nil {
		who = l.Who
		for _, id := range l.holding().Resources {
			if rec := l.items[id].recording.Load(); rec != nil && rec.lease == leaseID && l.items[id].replica.Load() != nil {
				recorded = append(recorded, l.items[id])
			}
		}
	}
	c.mu.Unlock()
	if len(recorded) == 0 {
		return nil, fmt.Errorf("%w: nothing was recorded under the lease %q; that takes record_start, an archive "+
			"that is new to the node, and a server that has not restarted since", ErrConflict, leaseID)
	}
	packs := make([]resource.Pack, len(recorded))
	for i, it := range recorded {
		rec := it.recording.Load()
		if rec == nil {
			return nil, fmt.Errorf("%w: the lease %q was released", ErrConflict, leaseID)
		}
		ranges, bytes, dropped := rec.result()
		if bytes == 0 && dropped > 0 {
			return nil, fmt.Errorf("%s is %d, which leaves no room for a start pack", packLimitKey, c.packLimit)
		} else if bytes == 0 {
			return nil, fmt.Errorf("no file of %s was read, so there is nothing to put in a start pack", it.URL)
		}
		var err error
		if packs[i], err = c.publishPack(ctx, it, who, rec, ranges); err != nil {
			return nil, fmt.Errorf("publish the start pack of %s: %w", it.URL, err)
		}
		packs[i].LeftOutBytes = dropped
	}
	return packs, nil
}
