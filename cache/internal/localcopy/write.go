package localcopy

import (
	"cmp"
	"context"
	"os"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// batchWriter puts a batch's chunks straight into their final files.
type batchWriter struct {
	*chunks.Batch
	copy   *Copy
	lay    *Layout
	writer *disk.Writer
	file   *os.File // that of the last write
	fileID filetree.ID
	// summers has the chunks that are being written, or have yet to arrive.
	summers map[int]*blockSummer
}

func (c *Copy) writeBatch(ctx context.Context, lay *Layout, batch *chunks.Batch) error {
	room, dirs := c.footprint.batchRoom(lay, batch)
	err := c.Space.Spend(ctx, room, func(ctx context.Context) error {
		writer, err := c.Folder.Writer()
		if err != nil {
			return err
		}
		defer writer.Close()
		if c.State() == Discarded { // the folder that was opened may be a later copy's
			return ErrDiscarded
		}
		w := &batchWriter{Batch: batch, copy: c, lay: lay, writer: writer, summers: map[int]*blockSummer{}}
		err = disk.Fault(c.writeFromMemory(lay, w))
		if err == nil && !batch.Run().Empty() {
			err = c.extract(ctx, lay, w)
		}
		if err := cmp.Or(err, disk.Fault(w.closeFile())); err != nil {
			c.footprint.measured.Store(false)
			return err
		}
		c.footprint.add(room)
		return nil
	})
	if err != nil {
		c.footprint.giveBack(dirs)
	}
	return err
}

func (w *batchWriter) closeFile() error {
	if w.file == nil {
		return nil
	}
	err := w.file.Close()
	w.file = nil
	return err
}

func (w *batchWriter) Write(chunk int, file filetree.ID, offset int64, p []byte) (err error) {
	if w.file == nil || w.fileID != file {
		if err := w.closeFile(); err != nil {
			return err
		}
		if w.file, err = w.open(file, int64(len(p))); err != nil {
			return err
		}
		w.fileID = file
	}
	if !isOneBlock(w.lay.Chunk(chunk), archive.Piece{Offset: offset, Length: int64(len(p))}) {
		if !w.summers[chunk].expects(file, offset) { // it begins, perhaps anew from another input
			w.summers[chunk] = newBlockSummer(w.lay, chunk)
		}
		w.summers[chunk].add(p)
	}
	_, err = w.file.WriteAt(p, offset)
	return err
}

// open makes or opens a file, at its full length. If the file was lost, its other chunks now read as
// zeros, which the check of each read finds.
func (w *batchWriter) open(id filetree.ID, firstWrite int64) (*os.File, error) {
	path, size := w.lay.Path(id), w.lay.Entry(id).Size
	if firstWrite == size {
		return w.writer.Open(path)
	}
	return w.writer.OpenSized(path, size)
}

func (w *batchWriter) Arrived(chunk int, sum uint32) error {
	if err := w.copy.storeSum(w.lay, chunk, sum); err != nil {
		return err
	}
	if summer := w.summers[chunk]; summer != nil {
		w.copy.parent.blockSums.Put(w.copy.keyOf(chunk), summer.sums)
		delete(w.summers, chunk)
	}
	w.Batch.Arrived(chunk)
	return nil
}
