package workdir

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"syscall"
)

// Enter opens a folder below root. The final "/." makes it fail if the job has put a FIFO there, whose
// opening would block.
func Enter(root *os.Root, name string) (*os.Root, error) { return root.OpenRoot(name + "/.") }

// Remove deletes a working directory, also where the job has left read-only directories in it.
func Remove(dir string) error {
	if os.RemoveAll(dir) == nil {
		return nil
	}
	return Prune(filepath.Dir(dir), filepath.Base(dir), nil)
}

// Prune deletes parent/name, but for the paths within it that keep lists. It stays inside parent,
// whatever the job has put there or is still doing.
func Prune(parent, name string, keep []string) error {
	root, err := os.OpenRoot(parent + "/.")
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, syscall.ENOTDIR) {
		return nil
	} else if err != nil {
		return err
	}
	defer root.Close()
	kept := keptPaths{}
	for _, k := range keep {
		kept.add(path.Join(name, k))
	}
	return kept.prune(root, name)
}

// keptPaths has true for each kept path, and false for the folders above them.
type keptPaths map[string]bool

func (t keptPaths) add(name string) {
	t[name] = true
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if _, known := t[dir]; known {
			return
		}
		t[dir] = false
	}
}

func (t keptPaths) prune(root *os.Root, name string) error {
	whole, above := t[name]
	if whole {
		return nil
	} else if !above {
		return removeAll(root, name)
	}
	if info, err := root.Lstat(name); err != nil || !info.IsDir() {
		return removeAll(root, name)
	}
	if os.Geteuid() != 0 {
		_ = root.Chmod(name, 0o700) // or the removals below say why
	}
	children, err := list(root, name)
	for _, child := range children {
		err = errors.Join(err, t.prune(root, path.Join(name, child.Name())))
	}
	return err
}

func list(root *os.Root, name string) ([]fs.DirEntry, error) {
	dir, err := root.OpenFile(name, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer dir.Close()
	return dir.ReadDir(-1)
}

func removeAll(root *os.Root, name string) error {
	if err := root.RemoveAll(name); !errors.Is(err, fs.ErrPermission) || os.Geteuid() == 0 {
		return err
	}
	makeWritable(root, name)
	return root.RemoveAll(name)
}

// makeWritable makes a tree's folders writable. The removal that follows reports what it could not.
func makeWritable(root *os.Root, name string) {
	if info, err := root.Lstat(name); err != nil || !info.IsDir() || root.Chmod(name, 0o700) != nil {
		return
	}
	dir, err := Enter(root, name)
	if err != nil {
		return
	}
	defer dir.Close()
	children, _ := list(dir, ".")
	for _, child := range children {
		if child.IsDir() {
			makeWritable(dir, child.Name())
		}
	}
}
