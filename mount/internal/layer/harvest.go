package layer

import (
	"errors"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

const bytecodeDir = "__pycache__"

// keep saves the bytecode that a job has added to its layer.
func (b *bytecodeShelf) keep(l *layer) (err error) {
	for id, m := range l.Members {
		if b.place.isCached(id) {
			err = errors.Join(err, b.keepOf(l, id, path.Join(strconv.FormatUint(id, 10), m.Name)))
		}
	}
	return err
}

// keepOf adds to what the job saw, and not to what others have kept since. The files of numba's cache
// refer to each other, so a mixture of two jobs' could run the wrong function.
func (b *bytecodeShelf) keepOf(l *layer, id uint64, top string) error {
	added := newBytecodeIn(l.upper(), top)
	if len(added) == 0 {
		return nil
	}
	f, err := newFolder(l.LocalDir, "bytecode-"+randomName())
	if err == nil {
		err = added.link(l.folder, f, l)
	}
	if err == nil && l.Bytecode != nil && l.Bytecode.LocalDir == l.LocalDir { // a link cannot cross disks
		err = filesIn(l.Bytecode.upper()).link(*l.Bytecode, f, l)
	}
	kept := &bytecode{folder: f, For: bytecodeKey{l.Job.User, l.Job.Reader, id}, Bytes: diskUsage(f.upper())}
	if err == nil {
		err = b.place.writeRecord(f, record{Bytecode: kept})
	}
	if err != nil {
		b.place.cache.DiscardLayer(f.LocalDir, f.Name)
		return err
	}
	b.put(kept)
	return nil
}

// files has the names of regular files, by their directories.
type files map[string][]string

func filesIn(top string) files {
	all := files{}
	_ = fs.WalkDir(os.DirFS(top), ".", func(name string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() {
			all[path.Dir(name)] = append(all[path.Dir(name)], entry.Name())
		}
		return nil // what is missing is compiled again
	})
	return all
}

// newBytecodeIn finds the bytecode among a job's changes that is of the resource's own sources, and not
// of what the job has added or edited.
func newBytecodeIn(upper, top string) files {
	h := harvest{upper: upper, found: files{}}
	h.visit(top)
	if !h.edited {
		return h.found
	}
	// A .pyc depends on its own source alone, while numba's code has that of other modules in it.
	for dir, names := range h.found {
		h.found[dir] = slices.DeleteFunc(names, func(name string) bool { return path.Ext(name) != ".pyc" })
	}
	return h.found
}

type harvest struct {
	upper  string
	found  files
	edited bool // some Python source was
}

// visit enters only a directory of the resource's own, which is still in its place.
func (h *harvest) visit(dir string) {
	if !h.marked(dir, "origin") || h.marked(dir, "opaque") || h.marked(dir, "redirect") {
		return
	}
	entries, _ := os.ReadDir(filepath.Join(h.upper, dir))
	editedModules := map[string]bool{}
	for _, entry := range entries {
		if module, isSource := strings.CutSuffix(entry.Name(), ".py"); isSource {
			editedModules[module], h.edited = true, true
		}
	}
	for _, entry := range entries {
		switch name := path.Join(dir, entry.Name()); {
		case !entry.IsDir():
		case entry.Name() == bytecodeDir:
			h.take(name, editedModules)
		default:
			h.visit(name)
		}
	}
}

func (h *harvest) take(dir string, editedModules map[string]bool) {
	entries, _ := os.ReadDir(filepath.Join(h.upper, dir))
	for _, entry := range entries {
		name := path.Join(dir, entry.Name())
		module, _, _ := strings.Cut(entry.Name(), ".")
		if entry.Type().IsRegular() && !editedModules[module] && !h.marked(name, "origin") && !h.marked(name, "metacopy") {
			h.found[dir] = append(h.found[dir], entry.Name())
		}
	}
}

// marked asks for one of overlayfs's own attributes. All that it has copied up from below has an origin.
func (h *harvest) marked(name, mark string) bool {
	namespace := "trusted"
	if os.Geteuid() != 0 {
		namespace = "user"
	}
	_, err := unix.Lgetxattr(filepath.Join(h.upper, name), namespace+".overlay."+mark, nil)
	return err == nil
}

// link leaves the files that are there already. It stays inside from, whatever a process that has
// outlived its job does there meanwhile.
func (all files) link(from, to folder, l *layer) error {
	root, err := os.OpenRoot(from.upper())
	if err != nil {
		return err
	}
	defer root.Close()
	for dir, names := range all {
		target := filepath.Join(to.upper(), dir)
		if err := makeOwnDirs(target, l); err != nil {
			return err
		}
		if err := linkFrom(root, dir, names, target); err != nil {
			return err
		}
	}
	return nil
}

func linkFrom(root *os.Root, dir string, names []string, target string) error {
	source, err := root.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if err != nil {
		return err
	}
	defer source.Close()
	for _, name := range names {
		err := unix.Linkat(int(source.Fd()), name, unix.AT_FDCWD, filepath.Join(target, name), 0)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return &os.LinkError{Op: "link", Old: path.Join(dir, name), New: target, Err: err}
		}
	}
	return nil
}

// makeOwnDirs is for a path in a folder that only the mount's user can enter.
func makeOwnDirs(dir string, l *layer) error {
	err := makeOwnDir(unix.AT_FDCWD, dir, l)
	if errors.Is(err, fs.ErrNotExist) && strings.Contains(dir, "/"+upperDir+"/") {
		if err = makeOwnDirs(filepath.Dir(dir), l); err == nil {
			err = makeOwnDir(unix.AT_FDCWD, dir, l)
		}
	}
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}
