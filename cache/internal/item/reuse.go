package item

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
)

const (
	// minReuseBytes is the least source that takes longer to fetch than to sum.
	minReuseBytes = 256 << 10
	// A checksum may take sumTimeout, and a second more for each sumBytesPerSecond of its file.
	sumTimeout, sumBytesPerSecond = 2 * time.Second, 1 << 30
	// maxSums bounds the checksums that are asked for at once, behind the jobs or for one new item.
	maxSums = 4
)

// ChecksumWait is how long the securing of an item, or the end of a lease, waits for a checksum.
const ChecksumWait = 500 * time.Millisecond

// Reuse is what items share in order to take bytes from each other.
type Reuse struct {
	summing *semaphore.Weighted
	// evicting lets one call of EvictDuplicates run at a time, or two items might each go for the other's sake.
	evicting sync.Mutex
}

// NewReuse returns the value for Env.Reuse.
func NewReuse() *Reuse { return &Reuse{summing: semaphore.NewWeighted(maxSums)} }

// reuseState is what an item knows of those with the same bytes.
type reuseState struct {
	// joined is closed when a new item has its checksum and its family. It is nil for any other item.
	joined atomic.Pointer[chan struct{}]
	// sourceSeen is when the source was last looked for, in Unix nanoseconds.
	sourceSeen atomic.Int64
}

func (it *Item) mayReuse() bool {
	source := it.Spec().Source
	return it.env.Reuse != nil && source.Size >= minReuseBytes && !source.Mode.IsDir()
}

// possibleDonors yields the items that this one may take bytes from. Its lessees have shown the right to read its own source.
func (it *Item) possibleDonors(yield func(*Item) bool) {
	if !it.mayReuse() {
		return
	}
	for other := range it.env.Catalog.Listed {
		if other != it && other.mayReuse() && it.Spec().MayReuse(other.Spec()) && !yield(other) {
			return
		}
	}
}

func (it *Item) isTwinOf(other *Item) bool {
	ours, theirs := it.parent.Checksum.Load(), other.parent.Checksum.Load()
	return ours != nil && theirs != nil && *ours != "" && *ours == *theirs && it.Spec().MayBeTwin(other.Spec())
}

func (o forCopies) Donors() (all []localcopy.Donor) {
	isZip := o.Spec().Format() == archive.Zip
	if sum := o.parent.Checksum.Load(); !isZip && (sum == nil || *sum == "") {
		return nil
	}
	for other := range o.possibleDonors {
		c, twin := other.Copy(), o.isTwinOf(other)
		if c != nil && (twin || isZip && other.Spec().Format() == archive.Zip) {
			all = append(all, localcopy.Donor{Copy: c, Twin: twin})
		}
	}
	return all
}

// findTwins gets the checksums that tell a new item's twins, but only if some item has a source of the same
// length. It reports whether a twin is secured.
func (it *Item) findTwins() (secured bool) {
	var candidates, unsummed []*Item
	for other := range it.possibleDonors {
		sum := other.parent.Checksum.Load()
		if sum != nil && *sum == "" || other.Copy() == nil || !it.Spec().MayBeTwin(other.Spec()) {
			continue
		}
		candidates = append(candidates, other)
		if sum == nil { // an earlier release has stored it, or its own call has failed
			unsummed = append(unsummed, other)
		}
	}
	if len(candidates) == 0 {
		return false
	}
	slices.SortFunc(unsummed, func(a, b *Item) int { return cmp.Compare(b.Spec().ID, a.Spec().ID) })
	var calls sync.WaitGroup
	calls.Go(func() { it.fetchChecksum(it) })
	for _, other := range unsummed[:min(len(unsummed), maxSums-1)] {
		calls.Go(func() { it.fetchChecksum(other) })
	}
	calls.Wait()
	return slices.ContainsFunc(candidates, func(other *Item) bool { return it.isTwinOf(other) && other.Secured() })
}

// fetchChecksum asks for that of an item's source, with the rights of this item's lessees. It reports whether it has got one.
func (it *Item) fetchChecksum(of *Item) bool {
	source := of.Spec().Source
	ctx, cancel := context.WithTimeout(it.parent.Life, sumTimeout+time.Duration(source.Size/sumBytesPerSecond)*time.Second)
	defer cancel()
	var sum string
	err := it.Origin.Do(ctx, func(src remote.FS) (err error) {
		sum, err = remote.Checksum(ctx, src.Reader, source)
		return err
	})
	switch {
	case err == nil:
		of.parent.Checksum.Store(&sum)
		it.env.Catalog.Changed(of.Spec().ID)
	case errors.Is(err, remote.ErrUnsupported), errors.Is(err, remote.ErrChanged):
		of.parent.Checksum.CompareAndSwap(nil, new(""))
	default:
		it.env.Log.Debug("no checksum", "url", of.Spec().URL, "error", err)
	}
	return err == nil
}

// joinFamily records a new item's checksum behind the job, since its source may be gone by the time that a
// twin comes. It then joins the item to the family of its duplicates.
func (it *Item) joinFamily(c *localcopy.Copy) {
	if !it.mayReuse() {
		return
	}
	joined := make(chan struct{})
	join := func() {
		summed := it.parent.Checksum.Load() == nil && it.fetchChecksumInTurn()
		for _, id := range c.Duplicates() {
			it.env.Catalog.Join(it.Spec().ID, id)
			if other, err := it.env.Catalog.Find(id); err == nil {
				other.reuse.sourceSeen.Store(0)
			}
		}
		close(joined)
		if summed {
			_ = it.mend(c.WriteManifest) // otherwise it is in the store only
		}
	}
	if it.env.Work.Go(join) {
		it.reuse.joined.Store(&joined)
	}
}

func (it *Item) fetchChecksumInTurn() bool {
	if it.env.Reuse.summing.Acquire(it.parent.Life, 1) != nil {
		return false
	}
	defer it.env.Reuse.summing.Release(1)
	return it.fetchChecksum(it)
}

// AwaitChecksum waits, for up to ChecksumWait, until a new item no longer needs its source in order to be reused.
func (it *Item) AwaitChecksum(ctx context.Context) {
	if joined := it.reuse.joined.Load(); joined != nil {
		_ = background.WaitUpTo(ctx, *joined, ChecksumWait)
	}
}
