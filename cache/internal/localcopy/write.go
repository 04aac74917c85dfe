package localcopy

import (
	"cmp"
	"context"
	"os"
	"sync"

	"github.com/yarnfs/yarnfs/cache/internal/chunks"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// createdFiles has the files of several chunks that this server has seen on disk. Such a file is made
// only once. If it were lost and made again, the bytes of its other chunks would read as zeros.
type createdFiles struct {
	mu  sync.Mutex // held while such a file is opened
	ids map[filetree.ID]bool
}

// batchWriter puts a batch's chunks straight into their final files.
type batchWriter struct {
	*chunks.Batch
	copy   *Copy
	lay    *Layout
	writer *disk.Writer
	file   *os.File // that of the last write
	fileID filetree.ID
}

func (c *Copy) writeBatch(ctx context.Context, lay *Layout, batch *chunks.Batch) error {
	writer, err := c.Folder.Writer()
	if err != nil {
		return err
	}
	defer writer.Close()
	if c.State() == Discarded { // the folder that was opened may be a later copy's
		return ErrDiscarded
	}
	w := &batchWriter{Batch: batch, copy: c, lay: lay, writer: writer}
	err = c.extract(ctx, lay, w)
	return cmp.Or(err, disk.Fault(w.closeFile()))
}

func (w *batchWriter) closeFile() error {
	if w.file == nil {
		return nil
	}
	err := w.file.Close()
	w.file = nil
	return err
}

func (w *batchWriter) Write(file filetree.ID, offset int64, p []byte) (err error) {
	if w.file == nil || w.fileID != file {
		if err := w.closeFile(); err != nil {
			return err
		}
		if w.file, err = w.open(file, int64(len(p))); err != nil {
			return err
		}
		w.fileID = file
	}
	_, err = w.file.WriteAt(p, offset)
	return err
}

// open makes or opens a file, at its full length.
func (w *batchWriter) open(id filetree.ID, firstWrite int64) (*os.File, error) {
	path, size := w.lay.Path(id), w.lay.Entry(id).Size
	if firstWrite == size {
		return w.writer.Open(path, true)
	}
	run := w.lay.FileRun(id)
	if run.End-run.First == 1 {
		return w.writer.OpenSized(path, size, true)
	}
	created := &w.copy.created
	created.mu.Lock()
	defer created.mu.Unlock()
	known := created.ids[id] || w.copy.Chunks.Count(w.lay.Index, run).Present > 0
	f, err := w.writer.OpenSized(path, size, !known)
	if created.ids == nil {
		created.ids = map[filetree.ID]bool{}
	}
	created.ids[id] = known || err == nil
	return f, err
}
