package localcopy

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/queue"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/resolve"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

const (
	maxPlacements = 6
	// compressionRatio guesses the unpacked size of a compressed stream that has no index yet.
	compressionRatio = 4
)

// Built is a new copy, and what was learnt in making it.
type Built struct {
	*Copy
	// MadeIndex says that this node made the pass, so other nodes could use its index.
	MadeIndex bool
	// IndexOf is the source of the twin whose index the copy has, if it has one's.
	IndexOf  *remote.Info
	Warnings []string
}

// Predecessor is what a new copy replaces.
type Predecessor struct {
	Copy   *Copy // nil if it was lost before this server started
	Totals record.Totals
	// TreeInUse says that a job may be using a complete tree of the item without the server.
	TreeInUse bool
}

// builder makes one copy, with one lessee's rights.
type builder struct {
	*Parent
	Built
	// Life is the Parent's, but also ends when the disk that is being tried hangs.
	Life   context.Context
	source sidecar.Archive
	limits archive.Limits
	old    *Predecessor  // nil for an item's first copy
	lay    *Layout       // nil while it takes a pass to get
	known  record.Totals // of lay
	twin   *Copy         // the one that lay is from, if any
	// unpack has a pass over a compressed stream make the files. Otherwise it keeps the source copy.
	unpack bool
	// needed is the room of the tree, as far as a pass has found it.
	needed disk.Room
}

// Build makes an item's first copy from its parts, or one in place of old. The copy has its layout, but
// no content yet. A pass over a compressed stream leaves it secured if it is to be lazy, and else complete.
func (p *Parent) Build(parts resolve.Parts, old *Predecessor, lazy bool) (built Built, err error) {
	build := func(b *builder) error {
		b.unpack = !lazy
		if b.lay != nil {
			b.known = totalsOf(b.lay)
		}
		taken, err := b.takeOver()
		if !taken {
			err = b.place()
		}
		built = b.Built
		return err
	}
	for {
		// Each failed move leaves one donor fewer.
		if err = p.withBuilder(parts, old, build); !errors.Is(err, errNotMoved) {
			return built, err
		}
	}
}

// WithoutDisk returns what ReadUnstored needs, for an item whose copy cannot give its layout.
func (p *Parent) WithoutDisk(old *Predecessor) (c *Copy, lay *Layout, err error) {
	c = old.Copy
	if c == nil {
		c = &Copy{parent: p, Totals: old.Totals}
		c.state.Store(int32(Discarded))
	}
	err = p.withBuilder(nil, old, func(b *builder) (err error) {
		lay = b.lay
		if lay == nil {
			lay, err = b.makeIndex(b.source, archive.Options{})
		}
		if err != nil {
			return err
		}
		return b.checkTotals(lay)
	})
	return c, lay, err
}

// withBuilder gives work a builder that has found the layout, unless that takes a pass.
func (p *Parent) withBuilder(parts resolve.Parts, old *Predecessor, work func(*builder) error) error {
	format := p.Spec.Format()
	leave, err := p.Origin.Enter(p.Life, queue.Kind{Priority: queue.Demand, Pass: format.NeedsPass(), Buffers: queue.PassBuffers})
	if err != nil {
		return err
	}
	defer leave()
	return p.Origin.Do(p.Life, func(src remote.FS) (err error) {
		b := &builder{Parent: p, Life: p.Life, source: sidecar.Archive{FS: src, File: p.Spec.Source, Format: format}, limits: p.Limits, old: old}
		switch {
		case old != nil:
			b.limits = noLimits
			b.lay, err = b.findLayoutAgain()
		case !b.useTwinLayout(parts):
			b.lay, err = b.findLayout(parts)
		}
		if err != nil {
			return err
		}
		return work(b)
	})
}

// inflatesAll reports whether the layout takes a pass that reads every byte of the archive.
func (b *builder) inflatesAll() bool { return b.lay == nil && b.source.Format.HasWindows() }

func (b *builder) oldCopy() *Copy {
	if b.old == nil {
		return nil
	}
	return b.old.Copy
}

// wanted guesses the room, where it takes a pass to know it.
func (b *builder) wanted() volume.Wanted {
	w := volume.Wanted{Need: disk.FileRoom(b.Spec.Source.Size).Plus(metaRoom(1)), WaitIfHung: b.old == nil}
	if b.lay != nil {
		w.Need = wholeRoom(b.known)
	}
	w.Wish = w.Need
	if b.inflatesAll() {
		w.Wish.Bytes += (compressionRatio - 1) * b.Spec.Source.Size
	}
	if old := b.oldCopy(); old != nil {
		w.Avoid = old.Space.Volume
	}
	if b.twin != nil {
		w.Prefer = b.twin.Space.Volume
	}
	return w
}

// place tries disks until one takes the copy.
func (b *builder) place() (err error) {
	if old := b.oldCopy(); old != nil && old.Linkable() && old.State() != Unsynced && old.Intact() {
		b.Copy = b.newCopy(&volume.Reservation{Place: old.Space.Place}, false)
		b.epoch = old.epoch // layers lie on that tree
		b.Copy.source.Store(old.source.Load())
		if err = b.attempt((*builder).reuseTree); !disk.IsFault(err) {
			return err
		}
	}
	wanted := b.wanted()
	for range maxPlacements {
		space, noRoom := b.Volumes.Reserve(b.Life, wanted)
		if noRoom != nil {
			return errors.Join(err, noRoom)
		}
		b.Copy = b.newCopy(space, b.old != nil && b.old.TreeInUse)
		b.held = true // until the item says otherwise, so that the reservation does not lapse
		if old := b.oldCopy(); old != nil && old.Space.Volume == space.Volume {
			old.Abandon() // its files are about to be replaced
		}
		if err = b.attempt((*builder).write); err == nil {
			return nil
		}
		space.Volume.Clear(b.Folder)
		if !disk.IsFault(err) {
			return err
		}
		b.Log.Warn("a disk could not take a resource", "dir", space.Volume.Dir, "url", b.Spec.URL, "error", err)
		space.Volume.Check()
		wanted.Avoid = space.Volume
		if disk.IsFull(err) {
			b.askForMore(&wanted)
		}
	}
	return err
}

// askForMore follows an attempt that has run out of room.
func (b *builder) askForMore(w *volume.Wanted) {
	if b.inflatesAll() && !b.unpack {
		b.unpack = true // the tree alone may fit
		w.Need = disk.Room{}
	}
	w.Need = w.Need.Plus(b.needed.Plus(metaRoom(1)).Beyond(w.Need))
	w.Wish = w.Need.Plus(w.Wish)
}

// attempt runs work behind the gate of the new copy's disk, and abandons the copy if that fails. work has
// a builder of its own, since on a disk that hangs it outlasts this call.
func (b *builder) attempt(work func(*builder) error) error {
	own := *b
	own.Warnings = slices.Clone(b.Warnings)
	ended, err := volume.Write(b.Life, b.Space.Volume, func(ctx context.Context) (*builder, error) {
		own.Life = ctx
		return &own, work(&own)
	})
	if err == nil {
		b.Built = ended.Built
		return nil
	}
	if ended != nil {
		b.needed = ended.needed
	}
	b.Abandon()
	return err
}

// write makes the folder, and the files beside it.
func (b *builder) write() error {
	if err := b.Folder.Clear(); err != nil { // what an earlier copy left at this path
		return err
	}
	if err := b.Folder.Create(b.needsClosing()); err != nil {
		return err
	}
	unpacked := b.inflatesAll() && b.unpack
	lay, err := b.layoutWithRoom()
	if err != nil {
		return err
	}
	if err := b.describe(lay); err != nil {
		return err
	}
	if b.old != nil {
		if err := b.inheritServed(lay, b.old.Copy); err != nil {
			return err
		}
	}
	b.splits.recalled.Store(true)
	b.shareTwinFiles()
	if unpacked {
		b.footprint.set(wholeRoom(b.Totals))
		b.Chunks.SetWhole(b.Totals.Size)
	}
	if unpacked || lay.Size() == 0 {
		return b.Seal(lay)
	}
	b.needed = wholeRoom(b.Totals)
	return b.Space.Promise(b.Life, b.Missing(), true)
}

// reuseTree is for an old copy whose tree is sound, and which has lost only the files beside it.
func (b *builder) reuseTree() (err error) {
	lay := b.lay
	if lay == nil {
		if lay, err = b.pass(b.source, archive.Options{}); err != nil {
			return err
		}
	}
	if err := b.describe(lay); err != nil {
		return err
	}
	b.markSealed(Sealed)
	b.footprint.set(wholeRoom(b.Totals))
	return b.writeMark(b.BootID)
}

// checkTotals refuses a layout that is not the item's.
func (b *builder) checkTotals(lay *Layout) error {
	if b.old != nil && (b.old.Totals.Size != lay.Size() || b.old.Totals.Entries != lay.Len()) {
		return fmt.Errorf("%s: %w", b.Spec.URL, remote.ErrChanged)
	}
	return nil
}

// describe writes the layout, and then the manifest, beside the copy.
func (b *builder) describe(lay *Layout) error {
	if err := b.checkTotals(lay); err != nil {
		return err
	}
	b.Totals = b.known
	if lay != b.lay {
		b.Totals = totalsOf(lay)
	}
	room := metaRoom(lay.Len())
	if err := b.Space.Spend(b.Life, room, func(context.Context) error { return b.writeLayout(lay) }); err != nil {
		return err
	}
	b.footprint.set(room)
	b.keepLayout(lay)
	b.measureWindows()
	for _, w := range lay.Warnings() {
		b.Warnings = append(b.Warnings, b.Spec.URL+": "+w)
	}
	return b.WriteManifest()
}
