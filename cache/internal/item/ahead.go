package item

import (
	"context"
	"errors"
	"path"
	"strconv"

	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/predict"
	"github.com/yarnfs/yarnfs/cache/internal/runahead"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

var errNoJob = errors.New("no job holds the resource any more")

// runner makes one at its first use, since most items in a cache are not being read.
func (it *Item) runner() *runahead.Runner {
	for {
		if r := it.ahead.Load(); r != nil {
			return r
		}
		top := path.Join(it.Listing.Scope, strconv.FormatUint(it.Listing.ID, 10), it.Listing.Name)
		it.ahead.CompareAndSwap(nil, it.env.Ahead.New(it.parent.Life, forRunner{it}, top))
	}
}

// runAhead notes a read, and says what is known of it. A recording that was asked for must hold the job's own
// reads and no others.
func (it *Item) runAhead(c *localcopy.Copy, lay *localcopy.Layout, e filetree.Entry, offset, length int64) localcopy.Reading {
	if it.env.Ahead == nil || c.State().IsSealed() || it.Pack.RecordsFor() != "" {
		return localcopy.Ordinary
	}
	read, r := predict.Range{File: e.Inode, Offset: offset, Length: length}, it.ahead.Load()
	if r != nil {
		switch part := r.PartOf(read); {
		case part == runahead.Preloaded:
			return localcopy.Starting
		case part == runahead.Marker, r.Expected(read):
			return localcopy.Expected
		}
	}
	if order := c.LongSweep(); order != nil {
		it.runner().Sweep(read, order)
		return localcopy.Starting
	}
	if file, loaded := predict.Loaded(lay, e); loaded && offset == 0 && !c.Swept() {
		r = it.runner()
		r.Follow(file)
	}
	if r == nil {
		return localcopy.Ordinary
	}
	return localcopy.Starting
}

// startAhead runs ahead of the first job on a new copy: through the start pack, or else from the interpreter.
func (it *Item) startAhead(c *localcopy.Copy) {
	if it.env.Ahead == nil || c.State().IsSealed() || it.Pack.RecordsFor() != "" {
		return
	}
	var ranges []predict.Range
	for _, r := range it.Pack.Replay(c) {
		ranges = append(ranges, predict.Range{File: filetree.ID(r.File), Offset: r.Offset, Length: r.Length})
	}
	if len(ranges) > 0 {
		it.runner().Replay(ranges)
		return
	}
	lay, err := c.Layout()
	if err != nil || !it.env.Catalog.Demand(it.Spec().ID).WillFill {
		return
	}
	if interpreter, found := predict.Interpreter(lay); found {
		it.runner().Follow(interpreter)
	}
}

// forRunner is the item as a runahead.Resource. Nothing that fails here is mended or reported: no job has asked yet.
type forRunner struct{ it *Item }

func (v forRunner) Tree() (*archive.Index, error) {
	_, lay, err := v.it.Layout()
	if err != nil {
		return nil, err
	}
	return lay.Index, nil
}

func (v forRunner) Hurry() (done func()) { return v.it.Origin.Hurry() }

func (v forRunner) Fetch(ctx context.Context, r predict.Range) (int64, error) {
	if !v.it.env.Catalog.Demand(v.it.Spec().ID).Held {
		return 0, errNoJob
	}
	c, lay, err := v.it.Layout()
	if err != nil || v.it.Pack.Await(c, r.File, r.Offset, r.Length) {
		return 0, err
	}
	return c.Prefetch(ctx, lay, lay.Run(r.File, r.Offset, r.Length))
}

func (v forRunner) ReadAt(r predict.Range, p []byte) error {
	c, lay, err := v.it.Layout()
	if err != nil || v.it.Pack.ReadUnrecorded(c, lay, lay.Entry(r.File), p, r.Offset) {
		return err
	}
	return c.ReadAt(lay, lay.Entry(r.File), p, r.Offset, localcopy.Expected)
}
