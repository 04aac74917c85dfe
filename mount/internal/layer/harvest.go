package layer

import (
	"errors"
	"io/fs"
	"maps"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

const bytecodeDir = "__pycache__"

// keep saves the bytecode that a job has added to its layer.
func (b *bytecodeSet) keep(l *layer) error {
	return b.place.disk(l.LocalDir).write(func() error { return b.harvest(l) })
}

func (b *bytecodeSet) harvest(l *layer) error {
	upper, err := openUpper(l.folder)
	if err != nil {
		return nil //nolint:nilerr // the changes have gone with their disk
	}
	defer upper.Close()
	for id, m := range l.Members {
		if added := b.newBytecode(upper, id, m.Name); len(added) > 0 {
			err = errors.Join(err, b.add(l, id, added))
		}
	}
	return err
}

// add adds to what the job saw, and not to what others have kept since. The files of numba's cache refer
// to each other, so a mixture of two jobs' could run the wrong function.
func (b *bytecodeSet) add(l *layer, id uint64, added files) error {
	f := folder{LocalDir: l.LocalDir, Name: "bytecode-" + randomName()}
	err := f.make()
	if err == nil {
		err = makeOwnDir(unix.AT_FDCWD, f.upper(), l)
	}
	if err == nil {
		err = added.link(l.folder, f, l)
	}
	if err == nil && l.Bytecode != nil && l.Bytecode.LocalDir == l.LocalDir { // a link cannot cross disks
		err = keptIn(*l.Bytecode).link(*l.Bytecode, f, l)
	}
	kept := &bytecode{folder: f, For: bytecodeKey{l.Job.User, l.Job.Reader, id}}
	if err == nil {
		err = b.place.writeRecord(f, record{Created: time.Now(), Bytecode: kept})
	}
	if err != nil {
		b.place.discard(f)
		return err
	}
	b.put(kept)
	return nil
}

// files has the names of regular files, by their directories.
type files map[string][]string

// keptIn lists bytecode, which no job can reach to change.
func keptIn(f folder) files {
	all := files{}
	_ = fs.WalkDir(os.DirFS(f.upper()), ".", func(name string, found fs.DirEntry, err error) error {
		if err == nil && found.Type().IsRegular() {
			all[path.Dir(name)] = append(all[path.Dir(name)], found.Name())
		}
		return nil // what is missing is compiled again
	})
	return all
}

// newBytecode finds the bytecode among a job's changes that is of the resource's own sources, and not of
// what the job has added or edited.
func (b *bytecodeSet) newBytecode(upper dir, id uint64, top string) files {
	h, number := harvest{found: files{}}, strconv.FormatUint(id, 10)
	upper.within(func(around dir) {
		if !around.hasInPlace(top) {
			return
		}
		around.within(func(d dir) {
			if h.tree = b.place.cache.TreeIfHere(id); h.tree != nil {
				h.visit(d, path.Join(number, top), 0)
			}
		}, top)
	}, number)
	// A .pyc depends on its own source alone, while numba's code has that of other modules in it.
	for name := range h.found {
		h.found[name] = slices.DeleteFunc(h.found[name], func(file string) bool { return h.codeChanged && path.Ext(file) != ".pyc" })
	}
	maps.DeleteFunc(h.found, func(_ string, names []string) bool { return len(names) == 0 })
	return h.found
}

// hasInPlace reports whether name is the resource's own, and has not been replaced or renamed.
func (d dir) hasInPlace(name string) bool {
	return d.marked(name, "origin") && !d.marked(name, "opaque") && !d.marked(name, "redirect")
}

type harvest struct {
	tree        filetree.Tree
	found       files
	codeChanged bool
}

// visit looks at the changes to one directory of the tree.
func (h *harvest) visit(d dir, name string, at filetree.ID) {
	changed := map[string]bool{}
	for _, e := range d.entries() {
		changed[e.name] = true
		original, known := h.tree.Lookup(at, e.name)
		switch wasDir := known && h.tree.Entry(original).Kind == filetree.Directory; {
		case e.name == bytecodeDir:
		case wasDir && e.is(unix.S_IFDIR) && d.hasInPlace(e.name):
			d.within(func(child dir) { h.visit(child, path.Join(name, e.name), original) }, e.name)
		case wasDir, path.Ext(e.name) == ".py", path.Ext(e.name) == ".so":
			h.codeChanged = true
		}
	}
	d.within(func(cache dir) {
		for _, e := range cache.entries() {
			module, _, _ := strings.Cut(e.name, ".")
			_, hasSource := h.tree.Lookup(at, module+".py")
			if hasSource && !changed[module+".py"] && e.is(unix.S_IFREG) && !cache.marked(e.name, "origin") && !cache.marked(e.name, "metacopy") {
				key := path.Join(name, bytecodeDir)
				h.found[key] = append(h.found[key], e.name)
			}
		}
	}, bytecodeDir)
}

// link leaves the files that are there already.
func (all files) link(from, to folder, l *layer) error {
	upper, err := openUpper(from)
	if err != nil {
		return err
	}
	defer upper.Close()
	for name, names := range all {
		target := filepath.Join(to.upper(), name)
		if err := makeOwnDirs(to.upper(), name, l); err != nil {
			return err
		}
		upper.within(func(d dir) { err = d.linkInto(target, names) }, strings.Split(name, "/")...)
		if err != nil {
			return err
		}
	}
	return nil
}

func (d dir) linkInto(target string, names []string) error {
	for _, name := range names {
		err := unix.Linkat(int(d.Fd()), name, unix.AT_FDCWD, filepath.Join(target, name), 0)
		if err != nil && !errors.Is(err, fs.ErrExist) {
			return &os.LinkError{Op: "link", Old: name, New: target, Err: err}
		}
	}
	return nil
}

// makeOwnDirs makes a path below top, which only the mount's user can reach.
func makeOwnDirs(top, name string, l *layer) error {
	err := makeOwnDir(unix.AT_FDCWD, filepath.Join(top, name), l)
	if errors.Is(err, fs.ErrNotExist) && name != "." {
		if err = makeOwnDirs(top, path.Dir(name), l); err == nil {
			err = makeOwnDir(unix.AT_FDCWD, filepath.Join(top, name), l)
		}
	}
	return err
}
