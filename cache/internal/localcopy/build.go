package localcopy

import (
	"bufio"
	"cmp"
	"errors"
	"fmt"
	"io"

	"golang.org/x/sys/unix"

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
	// EntryOverhead is the mean waste in a file's last block.
	EntryOverhead = 2 << 10
)

// Built is a new copy, and what was learnt in making it.
type Built struct {
	*Copy
	// MadeIndex says that this node made the pass, so other nodes could use its index.
	MadeIndex bool
	Warnings  []string
}

// Predecessor is what a new copy replaces.
type Predecessor struct {
	Copy   *Copy // nil if it was lost before this server started
	Totals record.Totals
	// InUse reports whether a job may be linked to a complete tree of the item.
	InUse func() bool
}

// builder makes one copy, with one lessee's rights.
type builder struct {
	*Parent
	Built
	source sidecar.Archive
	limits archive.Limits
	old    *Predecessor // nil for an item's first copy
	lay    *Layout      // nil while it takes a pass to get
	// unpack has a pass over a compressed stream make the files. Otherwise it keeps the source copy.
	unpack bool
}

// Build makes an item's first copy from its parts, or one in place of old. The copy has its layout, but
// no content yet. A pass over a compressed stream leaves it secured if it is to be lazy, and else complete.
func (p *Parent) Build(parts resolve.Parts, old *Predecessor, lazy bool) (built Built, err error) {
	format := p.Spec.Format()
	leave, err := p.Origin.Enter(p.Life, queue.Kind{Priority: queue.Demand, Pass: format.NeedsPass(), Buffers: queue.PassBuffers})
	if err != nil {
		return built, err
	}
	defer leave()
	err = p.Origin.Do(p.Life, func(src remote.FS) (err error) {
		b := &builder{Parent: p, source: sidecar.Archive{FS: src, File: p.Spec.Source, Format: format}, limits: p.Limits, old: old, unpack: !lazy}
		if old == nil {
			b.lay, err = b.findLayout(parts)
		} else {
			b.limits = noLimits
			b.lay, err = b.findLayoutAgain()
		}
		if err == nil {
			err = b.place()
		}
		built = b.Built
		return err
	})
	return built, err
}

// inflatesAll reports whether the layout takes a pass that reads every byte of the archive.
func (b *builder) inflatesAll() bool { return b.lay == nil && b.source.Format.HasWindows() }

func treeBytes(lay *Layout) int64 { return lay.Size() + int64(lay.Len())*EntryOverhead }

// place tries disks until one takes the copy.
func (b *builder) place() (err error) {
	need, wish := b.Spec.Source.Size, b.Spec.Source.Size
	if b.lay != nil {
		need = treeBytes(b.lay)
		wish = need
	} else if b.inflatesAll() {
		wish *= compressionRatio
	}
	var avoid *volume.Volume
	if b.old != nil && b.old.Copy != nil {
		avoid = b.old.Copy.Space.Volume
	}
	for range maxPlacements {
		space, noRoom := b.Volumes.Reserve(b.Life, need, wish, avoid)
		if noRoom != nil {
			return errors.Join(noRoom, err)
		}
		b.Copy = b.newCopy(space)
		b.held = true // until the item says otherwise, so that the reservation does not lapse
		if !b.clearPath() {
			if err = b.reuseTree(); err == nil {
				return nil
			}
			b.Abandon()
			if !disk.IsFault(err) || avoid == space.Volume {
				return err
			}
			avoid = space.Volume
			continue
		}
		if err = b.write(); err == nil {
			return nil
		}
		b.Discard()
		if !disk.IsFault(err) {
			return err
		}
		b.Log.Warn("a disk could not take a resource", "dir", space.Volume.Dir, "url", b.Spec.URL, "error", err)
		avoid = space.Volume
		avoid.Check()
		if disk.IsFull(err) && b.inflatesAll() && !b.unpack {
			b.unpack = true // the tree alone may fit
		} else if disk.IsFull(err) {
			need, wish = 2*wish, 2*wish
		}
	}
	return err
}

// clearPath gives up the old copy, if that has the path of the new one. It reports false if a complete
// tree lies there that jobs may be linked to, since they would lose it.
func (b *builder) clearPath() bool {
	if b.old == nil {
		return true
	}
	old := b.old.Copy
	samePath := old != nil && old.Space.Volume == b.Space.Volume
	complete := samePath && old.State().IsSealed() || b.readMark().IsSealed()
	if complete && b.Folder.Exists(true) && b.old.InUse() {
		return false
	}
	if samePath {
		old.Abandon()
	}
	return true
}

// write makes the folder, and the files beside it.
func (b *builder) write() error {
	if err := b.Folder.Discard(); err != nil { // what an earlier copy left at this path
		return err
	}
	if err := b.Folder.Create(b.needsClosing()); err != nil {
		return err
	}
	unpack := b.inflatesAll() && b.unpack
	var lay *Layout
	var err error
	if b.inflatesAll() && !unpack {
		lay, err = b.layoutWithSourceCopy()
	} else {
		lay, err = b.layout(b.source, unpack)
	}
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
	if unpack || lay.Size() == 0 {
		return b.Seal(lay)
	}
	return nil
}

// reuseTree takes the complete tree at the path for the new copy, if every byte of it is right. Whatever
// happens, the tree stays as it is.
func (b *builder) reuseTree() error {
	lay, err := b.layout(b.source, false)
	if err != nil {
		return err
	}
	b.Totals.Size = lay.Size()
	b.markSealed(Sealed)
	found, err := b.FindDamage(b.Life, lay, lay.All())
	if err != nil {
		return err
	}
	if len(found.Files) > 0 {
		return disk.Fault(fmt.Errorf("%s is damaged, and stays until the jobs that may be linked to it have ended", b.Folder.Path()))
	}
	if err := b.describe(lay); err != nil {
		return err
	}
	return b.writeMark(b.BootID)
}

// layout makes the pass, unless the layout is known. That leaves the whole index beside the copy.
func (b *builder) layout(source sidecar.Archive, unpack bool) (lay *Layout, err error) {
	if b.lay != nil {
		return b.lay, nil
	}
	var opt archive.Options
	if unpack {
		unpacker, err := b.Folder.Unpacker()
		if err != nil {
			return nil, err
		}
		opt.Unpack = unpacker
	}
	err = b.Folder.WriteMeta(disk.Windows, func(f io.Writer) error {
		w := bufio.NewWriterSize(f, 256<<10)
		opt.Encoded = w
		lay, err = b.makeIndex(source, opt)
		return cmp.Or(err, w.Flush())
	})
	if unpacker, ok := opt.Unpack.(*disk.Unpacker); ok {
		err = cmp.Or(err, unpacker.Close())
	}
	b.MadeIndex = true
	return lay, err
}

// layoutWithSourceCopy makes the pass, and keeps the bytes that it reads. Only then is it known whether
// the disk has room for the tree.
func (b *builder) layoutWithSourceCopy() (*Layout, error) {
	if err := b.createSourceCopy(); err != nil {
		return nil, err
	}
	to, err := b.Copy.source.Load().Append()
	if err != nil {
		return nil, err
	}
	defer to.Close()
	teed := b.source
	teed.FS = to.Tee(teed.FS)
	lay, err := b.layout(teed, false)
	if err != nil {
		return nil, err
	}
	b.Space.Resize(0)
	room := b.Space.Beside(b.Life, treeBytes(lay))
	if room == nil {
		return nil, disk.Fault(fmt.Errorf("the tree does not fit beside the source copy: %w", unix.ENOSPC))
	}
	b.Space = room
	return lay, to.Confirm() // the pass has seen the source unchanged
}

// describe writes the layout, and then the manifest, beside the copy.
func (b *builder) describe(lay *Layout) error {
	b.Totals = record.Totals{Size: lay.Size(), Entries: lay.Len()}
	if b.old != nil && b.old.Totals != b.Totals {
		return fmt.Errorf("%s: %w", b.Spec.URL, remote.ErrChanged)
	}
	if err := b.writeLayout(lay); err != nil {
		return err
	}
	b.layouts.current.Store(lay)
	b.measureWindows()
	for _, w := range lay.Warnings() {
		b.Warnings = append(b.Warnings, b.Spec.URL+": "+w)
	}
	return b.WriteManifest()
}

func (c *Copy) measureWindows() {
	if c.parent.Spec.Format().NeedsPass() {
		c.windowBytes.Store(c.Folder.MetaSize(disk.Windows))
	}
}

// DropWindows deletes the whole index that the pass wrote, unless a read or a repair would need it.
// Without windows, here or at the source, each damaged file of a tar.gz takes a pass over the archive.
func (c *Copy) DropWindows(published bool) {
	needed := c.parent.Spec.Format().HasWindows() && (!published || !c.State().IsSealed())
	if !needed && c.State() != Discarded && c.Folder.RemoveMeta(disk.Windows) == nil {
		c.windowBytes.Store(0)
		c.parent.Owner.Changed()
	}
}
