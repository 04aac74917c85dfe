package disk

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"strings"

	"golang.org/x/sys/unix"
)

// Writer makes the files of a copy, for one goroutine. It keeps the last file's directories open,
// since an archive's neighbours mostly share them.
type Writer struct {
	folder *Folder
	dirs   []*os.Root // dirs[0] is the copy's folder, and dirs[i+1] is names[i] within dirs[i]
	names  []string
}

// Writer opens the copy's folder, which must exist.
func (f *Folder) Writer() (*Writer, error) {
	w := &Writer{folder: f, dirs: make([]*os.Root, 1)}
	return w, f.disk.step("write", f.dir, func() (err error) {
		w.dirs[0], err = f.disk.root.OpenRoot(f.dir)
		return err
	})
}

// Close closes the directories, but not the files that were opened.
func (w *Writer) Close() {
	w.leave(0)
	_ = w.dirs[0].Close()
}

func (w *Writer) leave(depth int) {
	for _, dir := range w.dirs[depth+1:] {
		_ = dir.Close()
	}
	w.dirs, w.names = w.dirs[:depth+1], w.names[:depth]
}

// parent opens the directory that holds file, making it if need be, and returns file's name there.
func (w *Writer) parent(file string) (*os.Root, string, error) {
	names := strings.Split(path.Join(w.folder.name, file), "/")
	names, base := names[:len(names)-1], names[len(names)-1]
	shared := 0
	for shared < min(len(names), len(w.names)) && names[shared] == w.names[shared] {
		shared++
	}
	w.leave(shared)
	for _, name := range names[shared:] {
		above := w.dirs[len(w.dirs)-1]
		if err := w.mkdir(above, name); err != nil {
			return nil, "", err
		}
		dir, err := above.OpenRoot(name)
		if err != nil {
			return nil, "", err
		}
		w.dirs, w.names = append(w.dirs, dir), append(w.names, name)
	}
	return w.dirs[len(w.dirs)-1], base, nil
}

func (w *Writer) mkdir(in *os.Root, name string) error {
	_, mode := w.folder.modes()
	return ignoreExist(in.Mkdir(name, mode|0o700))
}

func ignoreExist(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

// Open makes or opens a file for writing. It never truncates.
func (w *Writer) Open(file string) (*os.File, error) {
	dir, name, err := w.parent(file)
	if err != nil {
		return nil, err
	}
	// O_NONBLOCK means nothing for a file, but spares the os package four fcntl calls.
	const flag = os.O_WRONLY | os.O_CREATE | unix.O_NONBLOCK
	mode, _ := w.folder.modes()
	if os.Geteuid() != 0 {
		mode |= 0o200
	}
	return dir.OpenFile(name, flag, mode)
}

// OpenSized makes or opens a file for writing, and gives it its full size.
func (w *Writer) OpenSized(file string, size int64) (*os.File, error) {
	opened, err := w.Open(file)
	if err != nil {
		return nil, err
	}
	if err := opened.Truncate(size); err != nil {
		return nil, errors.Join(err, opened.Close())
	}
	return opened, nil
}

// Link makes a hard link.
func (w *Writer) Link(oldPath, newPath string) error {
	if _, _, err := w.parent(newPath); err != nil {
		return err
	}
	return w.dirs[0].Link(path.Join(w.folder.name, oldPath), path.Join(w.folder.name, newPath))
}

// Remove deletes a file or directory, if it exists.
func (w *Writer) Remove(file string) error {
	dir, name, err := w.parent(file)
	if err != nil {
		return err
	}
	return dir.RemoveAll(name)
}
