package disk

import (
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

// readerBytes is large enough that Go aligns it to a page, as O_DIRECT needs.
const readerBytes = 256 << 10

var readerBuffers = sync.Pool{New: func() any { return new([readerBytes]byte) }}

// Reader reads the files of a copy back, for one goroutine. It keeps the last file and its directory open.
type Reader struct {
	folder *Folder
	ix     *archive.Index
	direct bool
	buffer *[readerBytes]byte

	dir    *os.Root
	dirID  filetree.ID
	file   *os.File
	fileID filetree.ID
}

// Reader with direct reads the disk itself, where it can. The kernel's cache may have sound bytes that have
// rotted below it, and should keep what jobs use.
func (f *Folder) Reader(ix *archive.Index, direct bool) *Reader {
	return &Reader{folder: f, ix: ix, direct: direct, buffer: readerBuffers.Get().(*[readerBytes]byte)}
}

// Close ends the Reader.
func (r *Reader) Close() {
	r.leaveDir()
	readerBuffers.Put(r.buffer)
}

func (r *Reader) leaveFile() {
	_ = r.file.Close() // it may be nil
	r.file = nil
}

func (r *Reader) leaveDir() {
	r.leaveFile()
	if r.dir != nil {
		_ = r.dir.Close()
		r.dir = nil
	}
}

// Read gives a piece to use, in order and a part at a time.
func (r *Reader) Read(piece archive.Piece, use func(p []byte)) error {
	if err := r.open(piece.File); err != nil {
		return Fault(err)
	}
	for offset, end := piece.Offset, piece.Offset+piece.Length; offset < end; {
		start := offset / BlockBytes * BlockBytes
		wanted := min(end-start, readerBytes)
		var n int
		err := withFD(r.file, func(fd int) (err error) { // not ReadAt, which would go on from an end that is not aligned
			n, err = unix.Pread(fd, r.buffer[:RoundUp(wanted)], start)
			return err
		})
		if r.direct && errors.Is(err, unix.EINVAL) {
			return r.readBuffered(archive.Piece{File: piece.File, Offset: offset, Length: end - offset}, use)
		}
		if int64(n) < wanted {
			return Fault(&fs.PathError{Op: "read", Path: r.file.Name(), Err: cmp.Or(err, io.ErrUnexpectedEOF)})
		}
		use(r.buffer[offset-start : wanted])
		offset = start + wanted
	}
	return nil
}

func (r *Reader) readBuffered(piece archive.Piece, use func(p []byte)) error {
	r.direct = false
	r.leaveFile()
	return r.Read(piece, use)
}

func (r *Reader) open(id filetree.ID) (err error) {
	if r.file != nil && r.fileID == id {
		return nil
	}
	r.leaveFile()
	e, f := r.ix.Entry(id), r.folder
	if r.dir == nil || r.dirID != e.Parent {
		r.leaveDir()
		r.dirID = e.Parent
		if r.dir, err = f.disk.root.OpenRoot(path.Dir(path.Join(f.dir, f.name, r.ix.Path(id)))); err != nil {
			return err
		}
	}
	if id == 0 {
		e.Name = f.name
	}
	opened, err := r.dir.OpenFile(e.Name, os.O_RDONLY|noWaiting, 0)
	if err != nil {
		return err
	}
	if r.direct { // a file system that cannot refuses it, and is read through the cache
		_ = withFD(opened, func(fd int) error {
			_, err := unix.FcntlInt(uintptr(fd), unix.F_SETFL, unix.O_DIRECT)
			return err
		})
	}
	r.fileID = id
	r.file, err = checkLength(opened, e.Size)
	return err
}
