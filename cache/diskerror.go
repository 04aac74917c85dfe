package cache

import (
	"errors"
	"io"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/archive"
)

// diskError marks a fault of the local copy, which another copy may not have.
type diskError struct{ error }

func (e diskError) Unwrap() error { return e.error }

func onDisk(err error) error {
	if err == nil {
		return nil
	}
	return diskError{err}
}

func isDiskError(err error) bool { return errors.As(err, new(diskError)) }

var errRetired = diskError{errors.New("the copy on disk was given up")}

// diskUnpacker, diskFile and diskWriter mark their errors, which come back mixed with the source's.
type (
	diskUnpacker struct{ w *disk.Unpacker }
	diskFile     struct{ f archive.FileWriter }
	diskWriter   struct{ w io.Writer }
)

func (u diskUnpacker) Create(path string, size int64) (archive.FileWriter, error) {
	f, err := u.w.Create(path, size)
	return diskFile{f}, onDisk(err)
}
func (u diskUnpacker) Link(oldPath, newPath string) error { return onDisk(u.w.Link(oldPath, newPath)) }
func (u diskUnpacker) Remove(path string) error           { return onDisk(u.w.Remove(path)) }

func (f diskFile) WriteAt(p []byte, offset int64) (int, error) {
	n, err := f.f.WriteAt(p, offset)
	return n, onDisk(err)
}
func (f diskFile) Close() error { return onDisk(f.f.Close()) }

func (w diskWriter) Write(p []byte) (int, error) {
	n, err := w.w.Write(p)
	return n, onDisk(err)
}
