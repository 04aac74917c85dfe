package remote

import (
	"cmp"
	"context"
	"net/url"
	"path"

	"github.com/yarnfs/yarnfs/internal/remote/scheme"
)

// View is a Reader whose paths a mount table leads to other file systems.
type View interface {
	// Follow returns the file system that a path leads to, and its path there. A folder of the table itself
	// leads to the fallback link, if there is one.
	Follow(ctx context.Context, path string) (FS, string, error)
	// IsOwnFolder reports whether a path is a folder of the table itself, which anyone may enter.
	IsOwnFolder(ctx context.Context, path string) (bool, error)
	// Direct opens the file system of an Info's Target, and returns the path there.
	Direct(target string) (FS, string, error)
}

// Overload is a Backend that puts mount tables before the clusters of another.
type Overload interface {
	Overloaded() Backend
}

// Follow is that of a View. On any other file system a path leads to itself.
func (f FS) Follow(ctx context.Context, name string) (FS, string, error) {
	if view, ok := f.Reader.(View); ok {
		return view.Follow(ctx, name)
	}
	return f, name, nil
}

// Behind returns the file system that a file really lies on, and the file with its path there.
func (f FS) Behind(file Info) (FS, Info, error) {
	view, ok := f.Reader.(View)
	if !ok || file.Target == "" {
		return f, file, nil
	}
	on, name, err := view.Direct(file.Target)
	file.Path = name
	return on, file, err
}

// Reopen returns the file system for a directory that was found at u, or for a file as Behind gave it. It is
// the one of that time, even if mount tables have since changed, come or gone.
func (c Client) Reopen(u *url.URL, found Info, who Identity) (FS, error) {
	throughTable := found.Target != ""
	if throughTable && !found.Mode.IsDir() {
		target, err := url.Parse(found.Target)
		if err != nil {
			return FS{}, err
		}
		u, throughTable = target, false
	}
	kind, err := scheme.Find(u.Scheme)
	if err != nil {
		return FS{}, err
	}
	backend := c[kind]
	if throughTable { // a directory's parts may lie on several file systems
		backend = c[scheme.ViewFS]
	} else if overload, ok := backend.(Overload); ok {
		backend = overload.Overloaded()
	}
	return openOn(backend, kind, u, who)
}

// Place is the same for two paths of one file system that lead to the same file.
func (i Info) Place() string { return cmp.Or(i.Target, i.Path) }

// Holds reports whether child lies in this directory under name, and is not reached by a link of any kind.
func (i Info) Holds(name string, child Info) bool {
	if i.Target != "" {
		return child.Target == Join(i.Target, name)
	}
	return child.Path == path.Join(i.Path, name)
}
