package cache

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	source "github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

const (
	// packPatience is how long anyone waits for a start pack that makes no progress. The archive has
	// the same bytes, and may be on other DataNodes.
	packPatience   = 5 * time.Second
	maxPackWorkers = 3
)

var (
	errPackUnneeded = errors.New("the start pack is no longer needed")
	errPackStalled  = errors.New("its download has stalled")
)

func packPath(archivePath string) string { return besideArchive(archivePath, ".yarnfs-pack") }

// takesPack is false for a pattern's jar too, whose tree is not the archive's alone.
func (m *manifest) takesPack() bool { return m.Type == resource.Archive && m.format() != archive.Plain }

// packDownload is the one read of a published start pack.
type packDownload struct {
	cancel   context.CancelCauseFunc
	received atomic.Int64
	opened   chan struct{} // closed once found is set
	found    foundPack
	target   chan *localPack // where the frames go
	over     <-chan struct{}
	patience time.Duration
}

// foundPack is what lay beside the archive.
type foundPack struct {
	info   *source.Info // nil if there was nothing
	header *startpack.Header
	err    error
}

// vacant reports whether any node may put a pack of its own in this one's place.
func (f foundPack) vacant() bool {
	return errors.Is(f.err, startpack.ErrStale) || errors.Is(f.err, startpack.ErrCorrupt) ||
		errors.As(f.err, new(untrusted)) || f.info == nil && f.err == nil
}

// requestPack starts on the pack of a new item, beside the loading of its index. It returns nil if
// none would be used.
func (c *Cache) requestPack(it *item) *packDownload {
	c.mu.Lock()
	lazy := slices.ContainsFunc(it.leases, func(l *lease) bool { return l.Fill != resource.FillEager })
	c.mu.Unlock()
	if !lazy || !it.takesPack() || c.packLimit == 0 || it.recording.Load() != nil {
		return nil
	}
	ctx, cancel := context.WithCancelCause(it.ctx)
	d := &packDownload{cancel: cancel, opened: make(chan struct{}), target: make(chan *localPack, 1), over: ctx.Done(),
		patience: min(packPatience, c.sourceTimeout)}
	if !c.spawn(func() { c.downloadPack(ctx, it, d) }) {
		cancel(ErrClosed)
	}
	return d
}

func (c *Cache) downloadPack(ctx context.Context, it *item, d *packDownload) {
	defer d.cancel(errPackUnneeded)
	var body io.ReadCloser
	d.found.err = c.withSource(ctx, it, func(src *meteredFS) (err error) {
		src.received = func(n int) { d.received.Add(int64(n)); it.received.Add(int64(n)) }
		body, err = c.openPublishedPack(ctx, src, it.Source, &d.found)
		return err
	})
	if close(d.opened); body == nil {
		return
	}
	defer body.Close()
	var p *localPack
	select {
	case p = <-d.target:
	case <-ctx.Done():
		return
	}
	// Only now, or packs could hold the slots that their builds are waiting for.
	workers := min(runtime.NumCPU(), maxPackWorkers)
	release, err := c.acquire(ctx, it, workers, forJob)
	if err == nil {
		defer release()
		err = p.Unpack(ctx, body, workers, p.store)
	}
	if err != nil && ctx.Err() != nil {
		err = context.Cause(ctx)
	}
	if err == nil || errors.Is(err, errPackUnneeded) || it.ctx.Err() != nil {
		return
	}
	if rec := it.recording.Load(); rec != nil && errors.Is(err, startpack.ErrCorrupt) {
		rec.replacesDamaged.Store(true)
	}
	c.ignorePack(it, err) // the frames that did arrive are good
}

// openPublishedPack reads a pack up to its frames. It gives nil, nil if there is none.
func (c *Cache) openPublishedPack(ctx context.Context, src *meteredFS, file source.Info, found *foundPack) (io.ReadCloser, error) {
	info, err := src.Stat(ctx, packPath(file.Path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	found.info = &info
	if err := c.checkTrust(src, file, info); err != nil {
		return nil, err
	}
	body, err := src.ReadRange(ctx, info, 0, info.Size)
	if err != nil {
		return nil, err
	}
	switch found.header, err = startpack.ReadHeader(body, file.Version()); {
	case err != nil:
	case found.header.PackedSize() != info.Size:
		err = fmt.Errorf("%w: it has %d bytes, and should have %d", startpack.ErrCorrupt, info.Size, found.header.PackedSize())
	case found.header.Size() > c.packLimit:
		err = fmt.Errorf("it holds %d bytes, and %s is %d", found.header.Size(), packLimitKey, c.packLimit)
	default:
		return body, nil
	}
	_ = body.Close()
	return nil, fmt.Errorf("%s: %w", src.urlOf(info.Path), err)
}

// adoptPack has the download fill a new replica's pack, and has the job's start recorded where this
// node might publish a better one.
func (c *Cache) adoptPack(it *item, b *built, d *packDownload) {
	if b.sealed.Load() {
		d.cancel(errPackUnneeded)
		return
	}
	found := foundPack{err: errPackStalled}
	if d.await(it, d.opened) {
		found = d.found
	}
	var p *localPack
	if found.err == nil && found.header != nil {
		if p, found.err = bindPack(found.header, b.layout.Load()); found.err == nil {
			p.loading = d
			found.err = b.createPack(it, p)
		}
	}
	switch {
	case found.err != nil:
		if d.cancel(errPackUnneeded); it.ctx.Err() == nil {
			b.warnings = append(b.warnings, fmt.Sprintf("the start pack of %s is ignored: %v", it.URL, found.err))
			c.ignorePack(it, found.err)
		}
		if found.vacant() {
			c.startRecording(it, found.info, nil)
		}
	case p == nil:
		c.startRecording(it, nil, nil)
	default:
		if c.packsUsed.Add(1); p.Automatic {
			c.startRecording(it, found.info, p.ranges)
		}
		d.target <- p
	}
}

func (c *Cache) ignorePack(it *item, cause error) {
	c.packsIgnored.Add(1)
	c.log.Warn("start pack ignored", "url", it.URL, "error", cause)
	c.mu.Lock()
	defer c.mu.Unlock()
	it.packProblem = cause.Error()
}

// await reports whether done was closed before the download ended. It ends one that has stalled.
func (d *packDownload) await(it *item, done <-chan struct{}) bool {
	it.blocked.Add(1)
	defer it.blocked.Add(-1)
	const looks = 5 // counted, so that a pause of this process is not taken for a stall
	ticker := time.NewTicker(d.patience / looks)
	defer ticker.Stop()
	for received, idle := d.received.Load(), 0; ; {
		select {
		case <-done:
			return true
		case <-d.over:
			return isClosed(done)
		case <-ticker.C:
			if now := d.received.Load(); now != received {
				received, idle = now, 0
			} else if idle++; idle == looks {
				d.cancel(errPackStalled)
			}
		}
	}
}

func isClosed(done <-chan struct{}) bool {
	select {
	case <-done:
		return true
	default:
		return false
	}
}
