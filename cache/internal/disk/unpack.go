package disk

import (
	"errors"
	"fmt"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/yarnfs/yarnfs/internal/archive"
)

const (
	// maxWriters bounds the goroutines that make one copy's files. One inflater cannot feed more.
	maxWriters = 4

	loadBytes = 256 << 10
	loadFiles = 256
	// loads is how many may be on their way to the disk.
	loads           = 16
	maxWaitingLinks = 1024
)

// Unpacker is an archive.Unpacker that makes files on several cores, behind its one caller. Writes
// need no order, since any of them makes its file and none truncates. An error comes from a later
// call than its cause, at the latest from Close.
type Unpacker struct {
	writers []*Writer // the first is the caller's, and each other one a worker's
	workers sync.WaitGroup

	filling    *load
	full, free chan *load
	unwritten  sync.WaitGroup
	// links wait until their files are sure to exist.
	links   []hardLink
	failure atomic.Pointer[error]
}

// load is writes that one worker makes together.
type load struct {
	data   []byte
	writes []write
}

// write takes the next length bytes of its load.
type write struct {
	path   string
	offset int64
	length int
}

type hardLink struct{ oldPath, newPath string }

func writerCount() int { return min(runtime.GOMAXPROCS(0), maxWriters) }

// Unpacker opens the copy's folder, which must exist.
func (f *Folder) Unpacker() (*Unpacker, error) {
	u := &Unpacker{filling: new(load), full: make(chan *load, loads), free: make(chan *load, loads)}
	for range loads - 1 {
		u.free <- new(load)
	}
	for n := range 1 + writerCount() {
		w, err := f.Writer()
		if err != nil {
			return nil, errors.Join(err, u.Close())
		}
		u.writers = append(u.writers, w)
		if n > 0 {
			u.workers.Go(func() { u.work(w) })
		}
	}
	return u, nil
}

func (u *Unpacker) work(w *Writer) {
	for b := range u.full {
		data := b.data
		for _, next := range b.writes {
			if u.err() == nil {
				u.fail(next.path, w.write(next.path, next.offset, data[:next.length]))
			}
			data = data[next.length:]
		}
		b.data, b.writes = b.data[:0], b.writes[:0]
		u.free <- b
		u.unwritten.Done()
	}
}

func (w *Writer) write(file string, offset int64, p []byte) error {
	f, err := w.Open(file)
	if err != nil {
		return err
	}
	_, err = f.WriteAt(p, offset)
	return errors.Join(err, f.Close())
}

func (u *Unpacker) fail(file string, cause error) {
	if cause != nil {
		err := Fault(fmt.Errorf("unpack %q: %w", file, cause))
		u.failure.CompareAndSwap(nil, &err)
	}
}

func (u *Unpacker) err() error {
	if err := u.failure.Load(); err != nil {
		return *err
	}
	return nil
}

func (u *Unpacker) send() {
	if len(u.filling.writes) > 0 {
		u.unwritten.Add(1)
		u.full <- u.filling
		u.filling = <-u.free
	}
}

// add queues a write, as part of the one before if it can.
func (u *Unpacker) add(file string, offset int64, p []byte) error {
	if b := u.filling; len(b.data)+len(p) > loadBytes || len(b.writes) == loadFiles {
		u.send()
	}
	b := u.filling
	if last := len(b.writes) - 1; last < 0 || b.writes[last].path != file || b.writes[last].offset+int64(b.writes[last].length) != offset {
		b.writes = append(b.writes, write{path: file, offset: offset})
	}
	if len(b.data)+len(p) > cap(b.data) { // append would end up with more than a load needs
		b.data = append(make([]byte, 0, loadBytes), b.data...)
	}
	b.data = append(b.data, p...)
	b.writes[len(b.writes)-1].length += len(p)
	return u.err()
}

// Settle returns once all that was asked for has been done.
func (u *Unpacker) Settle() error {
	u.send()
	u.unwritten.Wait()
	for _, link := range u.links {
		if u.err() == nil {
			u.fail(link.newPath, u.writers[0].Link(link.oldPath, link.newPath))
		}
	}
	u.links = u.links[:0]
	return u.err()
}

// Create makes an empty file. Seal gives one that ends in a hole its length.
func (u *Unpacker) Create(file string, _ int64) (archive.FileWriter, error) {
	return unpackedFile{u, file}, u.add(file, 0, nil)
}

// Link makes a hard link.
func (u *Unpacker) Link(oldPath, newPath string) error {
	u.links = append(u.links, hardLink{oldPath, newPath})
	if len(u.links) == maxWaitingLinks {
		return u.Settle()
	}
	return u.err()
}

// Remove deletes a file, or a directory that nothing was put in and so no worker has open.
func (u *Unpacker) Remove(file string) error {
	if err := u.Settle(); err != nil {
		return err
	}
	return Fault(u.writers[0].Remove(file))
}

// Close waits for the files, and returns the first error in making them.
func (u *Unpacker) Close() error {
	err := u.Settle()
	close(u.full)
	u.workers.Wait()
	for _, w := range u.writers {
		w.Close()
	}
	return err
}

type unpackedFile struct {
	u    *Unpacker
	path string
}

func (f unpackedFile) WriteAt(p []byte, offset int64) (int, error) {
	if err := f.u.add(f.path, offset, p); err != nil {
		return 0, err
	}
	return len(p), nil
}

func (unpackedFile) Close() error { return nil }
