package pack

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"slices"
	"sync"
	"sync/atomic"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

// local is a start pack that lies unpacked beside a partial copy. Its bytes never enter the copy, so
// they and the chunks cannot spoil one another.
type local struct {
	copy *localcopy.Copy
	size int64

	mu      sync.Mutex               // held to open or close the file
	file    atomic.Pointer[packFile] // nil while the item is idle
	dropped bool
}

// packFile is an open disk.Pack. That holds the pack's header, then a byte for each frame that is set
// once the frame is written, and from the next page on the content.
type packFile struct {
	*startpack.Header
	ranges   []startpack.Range // as the header's, but with the files' ids in the tree
	places   startpack.Map
	handle   *os.File
	start    int64           // of the content
	written  []chan struct{} // each is closed once its frame is in the file
	download *Download       // nil if no more frames will come
	volume   *volume.Volume
	// sums has, for each frame that has been written or read back, the checksum of each of its pages.
	sums []atomic.Pointer[[]uint32]
}

// bind finds a pack's files in the tree.
func bind(h *startpack.Header, lay *localcopy.Layout) (*packFile, error) {
	inodes := make([]filetree.ID, len(h.Files))
	for i, f := range h.Files {
		at, found := filetree.Find(lay, f.Path)
		e := lay.Entry(at)
		if !found || e.Kind != filetree.Regular || e.Size != f.Size {
			return nil, fmt.Errorf("%w: the archive has no file %.200q of %d bytes", startpack.ErrCorrupt, f.Path, f.Size)
		}
		inodes[i] = e.Inode
	}
	f := &packFile{Header: h, ranges: slices.Clone(h.Ranges), written: make([]chan struct{}, h.Frames())}
	for i, r := range f.ranges {
		f.ranges[i].File = uint32(inodes[r.File])
	}
	for n := range f.written {
		f.written[n] = make(chan struct{})
	}
	f.sums = make([]atomic.Pointer[[]uint32], h.Frames())
	f.places = startpack.NewMap(f.ranges)
	f.start = (f.flagsAt() + int64(f.Frames()) + 4095) &^ 4095
	return f, nil
}

func (f *packFile) flagsAt() int64 { return int64(len(f.Encoded())) }

func (f *packFile) fileSize() int64 { return f.start + f.Size() }

// create makes the file beside a copy, with its room but without any frame.
func create(ctx context.Context, c *localcopy.Copy, lay *localcopy.Layout, f *packFile) (*local, error) {
	l := &local{copy: c, size: f.fileSize()}
	err := c.Space.SpendBeside(ctx, disk.FileRoom(l.size), func(ctx context.Context) error {
		if err := c.Folder.AllocateMeta(disk.Pack, l.size); err != nil {
			return err
		}
		handle, err := c.Folder.OpenMeta(disk.Pack, os.O_RDWR)
		if err == nil {
			served := l.attach(lay, f, handle)
			_, err = handle.Write(f.Encoded())
			err = errors.Join(err, c.StoreServed(served), context.Cause(ctx))
		}
		if err != nil {
			l.close(true)
		}
		return err
	})
	return l, err
}

// attach tells the copy which chunks of split members a job can now read without it, and returns those.
func (l *local) attach(lay *localcopy.Layout, f *packFile, handle *os.File) (served []int) {
	f.handle, f.volume = handle, l.copy.Space.Volume
	defer l.file.Store(f)
	return l.copy.MarkServed(lay, func(chunk int) bool {
		p := lay.FirstPiece(chunk)
		return f.places.Find(startpack.Range{File: uint32(p.File), Offset: p.Offset, Length: p.Length}) != nil
	})
}

// open reads the header back, unless the file is open.
func (l *local) open(version string, lay *localcopy.Layout) (*packFile, error) {
	if f := l.file.Load(); f != nil {
		return f, nil
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dropped {
		return nil, os.ErrClosed
	}
	if f := l.file.Load(); f != nil {
		return f, nil
	}
	handle, err := l.copy.OpenMeta(disk.Pack)
	if err != nil {
		return nil, err
	}
	f, err := readHeader(bufio.NewReader(l.copy.Space.Volume.Reader(handle)), version, lay)
	if err == nil && l.size != f.fileSize() {
		err = fmt.Errorf("%w: it should have %d bytes", startpack.ErrCorrupt, f.fileSize())
	}
	if l.copy.State() == localcopy.Discarded { // the file may be a later copy's
		err = localcopy.ErrDiscarded
	}
	if err != nil {
		return nil, errors.Join(err, handle.Close())
	}
	l.attach(lay, f, handle)
	return f, nil
}

func readHeader(in io.Reader, version string, lay *localcopy.Layout) (*packFile, error) {
	h, err := startpack.ReadHeader(in, version)
	if err != nil {
		return nil, err
	}
	f, err := bind(h, lay)
	if err != nil {
		return nil, err
	}
	flags := make([]byte, h.Frames())
	_, err = io.ReadFull(in, flags)
	for n, flag := range flags {
		if flag == 1 {
			close(f.written[n])
		}
	}
	return f, err
}

// close ends the download. With drop, the file is deleted and cannot be opened again. It reports whether the
// deletion has to be repeated, since the disk hangs.
func (l *local) close(drop bool) (undeleted bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if f := l.file.Swap(nil); f != nil {
		if f.download != nil {
			f.download.stop()
		}
		go f.handle.Close() // it waits for the reads and writes, which may hang
	}
	l.dropped = l.dropped || drop
	if !drop || l.copy.State() == localcopy.Discarded {
		return false
	}
	return disk.IsHung(l.copy.RemoveMeta(disk.Pack)) // after any other failure it goes with the copy
}
