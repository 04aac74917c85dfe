package item

import (
	"context"
	"fmt"
	"io"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/pack"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/resolve"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

// preparation is the building of an item's first copy. Its other fields may be read once done is closed.
type preparation struct {
	done      chan struct{}
	warnings  []string
	twinIndex bool
	err       error
}

// Prepare starts to build a new item's first copy. That goes on while any lease holds the item, even if
// the one that asked first gives up. With lazy, the archive's start pack is fetched too.
func (it *Item) Prepare(parts resolve.Parts, lazy bool) {
	it.env.Work.Go(func() { // if the cache is closing, AwaitPrepared says so
		defer close(it.prepared.done)
		if err := it.mend(func() error { return it.prepare(parts, lazy) }); err != nil {
			it.prepared.err = fmt.Errorf("localize %s: %w", it.Spec().URL, err)
			it.env.Catalog.Retire(it.Spec().ID)
		}
	})
}

func (it *Item) prepare(parts resolve.Parts, lazy bool) error {
	var download *pack.Download
	if secured := it.findTwins(); lazy && !secured {
		download = it.Pack.Download()
	}
	built, err := it.parent.Build(parts, nil, lazy)
	if err != nil {
		return err
	}
	it.prepared.warnings, it.prepared.twinIndex = built.Warnings, built.IndexOf != nil
	if download != nil {
		it.prepared.warnings = append(it.prepared.warnings, download.Into(built.Copy)...)
	}
	if err := it.install(built); err != nil {
		return err
	}
	it.joinFamily(built.Copy)
	return nil
}

// AwaitPrepared returns once the item can be read, with the warnings from building it.
func (it *Item) AwaitPrepared(ctx context.Context) (warnings []string, err error) {
	if err := background.Wait(ctx, it.prepared.done); err != nil {
		return nil, err
	}
	return it.prepared.warnings, it.prepared.err
}

// HasTwinIndex reports whether the item has been prepared with the index of a twin.
func (it *Item) HasTwinIndex() bool {
	return background.IsClosed(it.prepared.done) && it.prepared.twinIndex
}

// install makes a new copy the item's, unless the item has been evicted meanwhile.
func (it *Item) install(built localcopy.Built) error {
	it.mu.Lock()
	evicted := context.Cause(it.parent.Life)
	if evicted == nil {
		it.current.Store(built.Copy)
		it.totals.Store(&built.Totals)
	}
	it.mu.Unlock()
	if evicted != nil {
		built.Discard()
		it.Pack.Drop()
		return evicted
	}
	it.env.Catalog.List(it.Spec().ID)
	it.startAhead(built.Copy)
	it.FollowDemand()
	if built.MadeIndex {
		it.publishIndex(built.Copy)
	} else if built.IndexOf != nil {
		it.publishTwinIndex(built.Copy, *built.IndexOf)
	}
	return nil
}

// publishIndex uploads the index that this node has made, behind the job, if other nodes would trust it.
func (it *Item) publishIndex(c *localcopy.Copy) {
	who, found := it.Origin.Publisher()
	if !found || !it.env.PublishIndexes {
		c.DropWindows()
		return
	}
	it.Origin.Upload(sidecar.Index, who, func(src remote.FS) error {
		f, err := c.OpenMeta(disk.Windows)
		if err != nil {
			return err
		}
		defer f.Close()
		defer c.DropWindows()
		return it.uploadIndex(src, who, c.Space.Volume.Reader(f))
	})
}

// publishTwinIndex is publishIndex for the index of a twin, which has to be bound to this source.
func (it *Item) publishTwinIndex(c *localcopy.Copy, twin remote.Info) {
	who, found := it.Origin.Publisher()
	if !found || !it.env.PublishIndexes || !it.Spec().Format().NeedsPass() {
		return
	}
	it.Origin.Upload(sidecar.Index, who, func(src remote.FS) error {
		ctx, source := it.env.Work.Context(), it.Spec().Source
		// One that is older than the archive is that of an earlier file at its path.
		if there, err := it.env.Trust.Find(ctx, src, source, sidecar.Index); there != nil && err == nil && !there.ModTime.Before(source.ModTime) {
			return nil
		}
		index, err := c.WholeIndex(ctx, src, twin)
		if err != nil {
			return err
		}
		defer index.Close()
		return it.uploadIndex(src, who, index)
	})
}

func (it *Item) uploadIndex(src remote.FS, who remote.Identity, index io.Reader) error {
	// Not under the item's Life: other nodes need the index even if this one evicts the item.
	err := it.env.Trust.Publish(it.env.Work.Context(), src, it.Spec().Source, sidecar.Index, index, nil)
	if err == nil {
		it.env.Log.Info("index published", "url", it.Spec().URL, "user", who.User)
	}
	return err
}
