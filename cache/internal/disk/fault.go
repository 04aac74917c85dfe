package disk

import (
	"errors"
	"os"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// fault marks an error of the local disk, which another copy may not meet. Errors of the disk and of
// the source come back mixed from a fetch, and only the first kind is cured by mending the copy.
type fault struct{ error }

func (f fault) Unwrap() error { return f.error }

// Fault marks err, unless it is nil. The methods of Folder mark their own errors.
func Fault(err error) error {
	if err == nil {
		return nil
	}
	return fault{err}
}

// IsFault reports whether err was marked by Fault.
func IsFault(err error) bool { return errors.As(err, new(fault)) }

// IsFull reports whether err means a lack of space.
func IsFull(err error) bool {
	return diskhealth.LacksRoom(err) || errors.Is(err, cacheapi.ErrNoRoom)
}

// IsHung reports whether err means a disk that does not answer.
func IsHung(err error) bool { return errors.Is(err, diskhealth.ErrHung) }

// IsFullOrHung reports whether err means a disk that takes no writes for now, though its files may be sound.
func IsFullOrHung(err error) bool { return IsFull(err) || IsHung(err) }

// IsExhaustion reports whether err means a lack of descriptors or memory, which says nothing of a disk.
func IsExhaustion(err error) bool {
	return errors.Is(err, unix.EMFILE) || errors.Is(err, unix.ENFILE) || errors.Is(err, unix.ENOMEM)
}

// Hook runs before each named step on a disk, and fails the step by returning an error. Only tests
// set one. path is that of the disk's root, or of a copy's folder.
type Hook func(step, path string) error

// step does work under a name by which a test can fail it, and marks its error.
func (d *Disk) step(name, dir string, work func() error) error {
	if d.hook != nil {
		if err := d.hook(name, filepath.Join(d.path, dir)); err != nil {
			return Fault(err)
		}
	}
	return Fault(work())
}

// markingWriter marks the errors of a file that is written from a source.
type markingWriter struct{ file *os.File }

func (w markingWriter) Write(p []byte) (int, error) {
	n, err := w.file.Write(p)
	return n, Fault(err)
}
