package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	source "github.com/yarnfs/yarnfs/internal/remote"
)

// withSource runs op with the rights of the item's newest lessee. If those are refused, it tries
// the others', so that one job's expired token harms no other job.
func (c *Cache) withSource(ctx context.Context, it *item, op func(*meteredFS) error) error {
	var refused []Identity
	var firstErr error
	for {
		who, found, mayRenew := c.nextLessee(it, refused)
		if !found {
			if !mayRenew {
				return firstErr
			}
			// The store was lost with its tokens, and their holders have not yet brought them back.
			if err := sleep(ctx, 200*time.Millisecond); err != nil {
				return err
			}
			continue
		}
		src, err := c.open(it.location(), who)
		if err == nil {
			src.received = func(n int) { it.received.Add(int64(n)) }
			err = op(src)
		}
		if isDiskError(err) || !errors.Is(err, source.ErrCredentials) && !errors.Is(err, fs.ErrPermission) {
			return err
		}
		if refused = append(refused, who); firstErr == nil {
			firstErr = err
		}
	}
}

func (c *Cache) nextLessee(it *item, refused []Identity) (who Identity, found, mayRenew bool) {
	untried := func(who Identity) bool {
		return !slices.ContainsFunc(refused, func(r Identity) bool {
			return r.User == who.User && r.UID == who.UID && slices.Equal(r.Tokens, who.Tokens)
		})
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, l := range slices.Backward(it.leases) {
		if untried(l.Who) {
			return l.Who, true, false
		}
	}
	for _, lent := range it.lent {
		if untried(*lent) {
			return *lent, true, false
		}
	}
	// A lessee who only renewed has had no right checked, so the creator's are the last resort.
	return it.Creator, untried(it.Creator), len(it.leases) == 0 && c.holding()
}

// Lend lets a resource be fetched with who's rights too, until takeBack is called. On a secure
// cluster, one that nobody holds has no others.
func (c *Cache) Lend(id uint64, who Identity) (takeBack func()) {
	c.mu.Lock()
	defer c.mu.Unlock()
	it := c.items[id]
	if it == nil {
		return func() {}
	}
	it.lent = append(it.lent, &who)
	return func() {
		c.mu.Lock()
		defer c.mu.Unlock()
		it.lent = slices.DeleteFunc(it.lent, func(other *Identity) bool { return other == &who })
	}
}

// acquire takes slots of the memory budget on behalf of the item's newest lessee.
func (c *Cache) acquire(ctx context.Context, it *item, cost int, why purpose) (release func(), err error) {
	who, _, _ := c.nextLessee(it, nil)
	return c.slots.acquire(ctx, group{who.User, it.location().Host, why}, it.ID, cost)
}

// input is how the archive package reads a resource.
type input struct {
	src   *meteredFS
	parts []part
	// Gzip windows are in the index beside the copy if this node made it, or else in the published one.
	copy      *disk.Copy
	published *atomic.Pointer[source.Info]
}

func (in *input) ReadRange(ctx context.Context, part int, offset, length int64) (io.ReadCloser, error) {
	return in.src.ReadRange(ctx, in.parts[part].Info, offset, length)
}

// ReadIndex need not trust what it reads: the table that we hold has each window's checksum.
func (in *input) ReadIndex(ctx context.Context, offset, length int64) ([]byte, error) {
	p := make([]byte, length)
	if f, err := in.copy.OpenMeta(disk.Windows, os.O_RDONLY); err == nil {
		defer f.Close()
		_, err = f.ReadAt(p, offset)
		return p, err
	}
	if info := in.published.Load(); info != nil && in.src.readAt(ctx, *info, p, offset) == nil {
		return p, nil
	}
	// Nodes that race to publish replace one another's file with the same bytes.
	info, err := in.src.Stat(ctx, indexPath(in.parts[0].Info.Path))
	if err != nil {
		return nil, err
	}
	if offset+length > info.Size {
		return nil, fmt.Errorf("%s: %w", in.src.urlOf(info.Path), source.ErrChanged)
	}
	in.published.Store(&info)
	return p, in.src.readAt(ctx, info, p, offset)
}
