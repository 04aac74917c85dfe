package localcopy

import (
	"bufio"
	"cmp"
	"context"
	"io"
	"os"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

// layoutWithRoom makes the pass, unless the layout is known. The pass takes the tree's room as it goes.
func (b *builder) layoutWithRoom() (*Layout, error) {
	if b.lay != nil {
		return b.lay, nil
	}
	room := &passRoom{ctx: b.Life, space: b.Space}
	defer func() { b.needed = room.needed }()
	opt := archive.Options{Admit: room.admit}
	switch {
	case b.inflatesAll() && b.unpack:
		return b.passAndUnpack(room)
	case b.inflatesAll():
		return b.passAndSecure(opt)
	}
	return b.pass(b.source, opt)
}

// pass leaves the whole index beside the copy.
func (b *builder) pass(source sidecar.Archive, opt archive.Options) (lay *Layout, err error) {
	err = b.Folder.WriteMeta(disk.Windows, func(f io.Writer) error {
		w := bufio.NewWriterSize(b.Space.WriterBeside(b.Life, f), 256<<10)
		opt.Encoded = w
		lay, err = b.makeIndex(source, opt)
		return cmp.Or(err, w.Flush())
	})
	b.MadeIndex = true
	return lay, err
}

func (b *builder) passAndUnpack(room *passRoom) (lay *Layout, err error) {
	if room.unpacker, err = b.Folder.Unpacker(); err != nil {
		return nil, err
	}
	lay, err = b.pass(b.source, archive.Options{Admit: room.admit, Unpack: room.unpacker})
	return lay, cmp.Or(err, room.settle(room.needed), room.unpacker.Close())
}

// passAndSecure keeps the bytes that the pass reads, as the source copy.
func (b *builder) passAndSecure(opt archive.Options) (*Layout, error) {
	if err := b.Space.Spend(b.Life, b.sourceCopyRoom(), b.createSourceCopy); err != nil {
		return nil, err
	}
	to, err := b.Copy.source.Load().Append()
	if err != nil {
		return nil, err
	}
	defer to.Close()
	teed := b.source
	teed.FS = to.Tee(teed.FS)
	lay, err := b.pass(teed, opt)
	if err != nil {
		return nil, err
	}
	return lay, to.Confirm() // the pass has seen the source unchanged
}

// measureWindows runs behind a gate.
func (c *Copy) measureWindows() {
	if c.parent.Spec.Format().NeedsPass() {
		c.windowBytes.Store(c.Folder.MetaSize(disk.Windows))
	}
}

// DropWindows deletes the whole index that the pass wrote, unless it has windows. Without those, each damaged
// file of a tar.gz takes a pass over the archive, and so does the index for another upload of it.
func (c *Copy) DropWindows() {
	if !c.parent.Spec.Format().HasWindows() && c.State() != Discarded && c.RemoveMeta(disk.Windows) == nil {
		c.windowBytes.Store(0)
		c.parent.Item.Changed()
	}
}

// OpenMeta opens a file beside the copy for reading. Its reads must go through the volume's gate too.
func (c *Copy) OpenMeta(meta disk.Meta) (*os.File, error) {
	return volume.Read(context.Background(), c.Space.Volume, func(context.Context) (*os.File, error) {
		return c.Folder.OpenMeta(meta, os.O_RDONLY)
	})
}
