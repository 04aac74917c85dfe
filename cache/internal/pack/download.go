package pack

import (
	"context"
	"errors"
	"fmt"
	"io"
	"runtime"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

const (
	// stallLimit is how long anyone waits for a pack that makes no progress. The archive has the same
	// bytes, and may be on other DataNodes.
	stallLimit = 5 * time.Second
	maxWorkers = 3
)

var (
	errUnneeded = errors.New("the start pack is no longer needed")
	errStalled  = errors.New("its download has stalled")
)

// Download is the one read of a published pack.
type Download struct {
	start    *Start
	ctx      context.Context
	cancel   context.CancelCauseFunc
	received atomic.Int64
	opened   chan struct{} // closed once found is set
	found    published
	target   chan *packFile // where the frames go
}

// published is what lay beside the archive.
type published struct {
	info   *remote.Info // nil if there was nothing
	header *startpack.Header
	err    error
}

// replaceable reports whether any node may put a pack of its own in this one's place.
func (p published) replaceable() bool {
	return errors.Is(p.err, startpack.ErrStale) || errors.Is(p.err, startpack.ErrCorrupt) ||
		errors.As(p.err, new(sidecar.Untrusted)) || p.info == nil && p.err == nil
}

// Download starts on the pack of a new item, while its index is loaded. It gives nil if none would be used.
func (s *Start) Download() *Download {
	if !s.applies() || s.env.limit == 0 || s.recording.Load() != nil {
		return nil
	}
	d := &Download{start: s, opened: make(chan struct{}), target: make(chan *packFile, 1)}
	d.ctx, d.cancel = context.WithCancelCause(s.parent.Life)
	s.parent.Work.Go(d.run) // if the cache is closing, ctx has ended
	return d
}

// stop ends the download.
func (d *Download) stop() { d.cancel(errUnneeded) }

func (d *Download) run() {
	defer d.stop()
	s := d.start
	var body io.ReadCloser
	d.found.err = s.parent.Origin.Do(d.ctx, func(src remote.FS) (err error) {
		body, err = d.open(src.Counted(func(n int) { d.received.Add(int64(n)) }))
		return err
	})
	close(d.opened)
	if body == nil {
		return
	}
	defer body.Close()
	var file *packFile
	select {
	case file = <-d.target:
	case <-d.ctx.Done():
		return
	}
	// Enter the queue only once the copy has been built. Packs that entered earlier could take all the
	// memory, and so starve the builds that they wait for.
	workers := min(max(runtime.NumCPU()-1, 1), maxWorkers) // the job needs a core too
	leave, err := s.parent.Origin.Enter(d.ctx, queue.Kind{Priority: queue.Demand, Buffers: workers})
	if err == nil {
		defer leave()
		err = file.volume.Change(d.ctx, func(ctx context.Context) error { return file.Unpack(ctx, body, workers, file.store) })
	}
	if err != nil && d.ctx.Err() != nil {
		err = context.Cause(d.ctx)
	}
	if err == nil || errors.Is(err, errUnneeded) || s.parent.Life.Err() != nil {
		return
	}
	if rec := s.recording.Load(); rec != nil && errors.Is(err, startpack.ErrCorrupt) {
		rec.replacesDamaged.Store(true)
	}
	s.ignore(err) // the frames that did arrive are good
}

// open reads the pack up to its frames. It gives nil, nil if there is none.
func (d *Download) open(src remote.FS) (io.ReadCloser, error) {
	parent, limit := d.start.parent, d.start.env.limit
	info, err := parent.Trust.Find(d.ctx, src, parent.Spec.Source, sidecar.Pack)
	d.found.info = info
	if info == nil || err != nil {
		return nil, err
	}
	body, err := src.ReadRange(d.ctx, *info, 0, info.Size)
	if err != nil {
		return nil, err
	}
	switch h, readErr := startpack.ReadHeader(body, parent.Spec.Version); {
	case readErr != nil:
		err = readErr
	case h.PackedSize() != info.Size:
		err = fmt.Errorf("%w: it has %d bytes, and should have %d", startpack.ErrCorrupt, info.Size, h.PackedSize())
	case h.Size() > limit:
		err = fmt.Errorf("it holds %s, which is more than %s (%s)", humanize.IBytes(uint64(h.Size())), LimitKey, humanize.IBytes(uint64(limit)))
	default:
		d.found.header = h
		return body, nil
	}
	_ = body.Close()
	return nil, fmt.Errorf("%s: %w", src.URL(info.Path), err)
}

// await reports whether done was closed before the download ended. It ends one that has stalled.
func (d *Download) await(done <-chan struct{}) bool {
	parent := d.start.parent
	if err := parent.Origin.Await(d.ctx, done, min(stallLimit, parent.Timeout), d.received.Load); errors.Is(err, remote.ErrUnavailable) {
		d.cancel(errStalled)
	}
	return background.IsClosed(done)
}

// Into has the pack put beside the item's first copy. Where this node might publish a better one, it has
// the job's start recorded. It returns a warning if the pack is ignored.
func (d *Download) Into(c *localcopy.Copy) (warnings []string) {
	s := d.start
	lay, err := c.Layout()
	if err != nil || c.State().IsSealed() || c.Chunks.Resident() > 0 { // it has taken an earlier copy over
		d.stop()
		return nil
	}
	found := published{err: errStalled}
	if d.await(d.opened) {
		found = d.found
	}
	var file *packFile
	if found.header != nil {
		file, found.err = d.create(c, lay, found.header)
	}
	if file != nil {
		s.env.used.Add(1)
		if file.Automatic {
			s.recordAutomatically(found.info, file.ranges)
		}
		d.target <- file
		return nil
	}
	d.stop()
	if found.replaceable() {
		s.recordAutomatically(found.info, nil)
	}
	if found.err == nil || s.parent.Life.Err() != nil {
		return nil
	}
	s.ignore(found.err)
	return []string{fmt.Sprintf("the start pack of %s is ignored: %v", s.parent.Spec.URL, found.err)}
}

func (d *Download) create(c *localcopy.Copy, lay *localcopy.Layout, h *startpack.Header) (*packFile, error) {
	file, err := bind(h, lay)
	if err != nil {
		return nil, err
	}
	file.download = d
	l, err := create(d.ctx, c, lay, file)
	if err != nil {
		return nil, err
	}
	d.start.local.Store(l)
	return file, nil
}
