package prepare

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/resolve"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

// entry is one file or folder of a push.
type entry struct {
	from sidecar.Archive // its Format follows from the name in url
	url  string
	// handover has the real file system and path behind url.
	handover
	// temp is where it is written. It is empty for a folder that is there already.
	temp string
	// inside says that it lies in a new folder, and so takes its name when that does.
	inside bool
	// children is what a folder that is there already holds, if that can be listed.
	children map[string]remote.Info

	state
}

func (e *entry) isFolder() bool { return e.from.File.Mode.IsDir() }

// plan is what a push will write, with each folder before what it holds. Making one changes nothing.
type plan struct {
	*Preparer
	entries  []*entry
	byURL    map[string]*entry
	warnings []string
}

// expand replaces each glob with its matches, as a shell would have.
func (p *Preparer) expand(ctx context.Context, locals []string) (urls []string, err error) {
	for _, local := range locals {
		matches, err := resolve.Glob(ctx, p.files, local)
		if err != nil {
			return nil, err
		}
		for _, match := range matches {
			urls = append(urls, match.URL)
		}
	}
	return urls, nil
}

// planPush follows `hadoop fs -put -f`, but makes a target that is missing.
func (p *Preparer) planPush(ctx context.Context, locals []string, target string) (*plan, error) {
	found, err := p.files.Stat(ctx, remote.Join(target))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	}
	into := found.Mode.IsDir() || strings.HasSuffix(target, "/") || len(locals) > 1
	if into && err == nil && !found.Mode.IsDir() {
		return nil, fmt.Errorf("%s is a file, and a directory is needed", remote.Join(target))
	}
	pl := &plan{Preparer: p, byURL: map[string]*entry{}}
	var parent *entry
	if len(locals) > 1 {
		parent = pl.existingFolder(ctx, target)
	}
	for _, local := range locals {
		src, name, err := p.files.At(remote.Join(local))
		if err != nil {
			return nil, err
		}
		top := remote.Join(target)
		if into {
			top = remote.Join(target, path.Base(name))
		}
		if err := pl.addTree(ctx, src, name, top, parent); err != nil {
			return nil, err
		}
	}
	return pl, nil
}

// existingFolder lets one listing answer for all the names that go into a folder. It gives nil if it cannot.
func (pl *plan) existingFolder(ctx context.Context, url string) *entry {
	dst, name, err := pl.files.Follow(ctx, remote.Join(url))
	if err != nil {
		return nil
	}
	children, err := dst.List(ctx, name)
	if errors.Is(err, fs.ErrNotExist) {
		children = map[string]remote.Info{}
	} else if err != nil {
		return nil
	}
	return &entry{handover: handover{dst: dst, name: name}, children: children}
}

// addTree follows symlinks, as Hadoop does.
func (pl *plan) addTree(ctx context.Context, src remote.FS, name, url string, parent *entry) error {
	top, err := src.Stat(ctx, name)
	if err != nil {
		return err
	}
	if other := pl.byURL[url]; other != nil {
		return fmt.Errorf("%s and %s would both become %s", other.from.FS.URL(other.from.File.Path), src.URL(name), url)
	}
	parts, err := resolve.List(ctx, src, top, pl.Limits.Entries)
	if err != nil {
		return err
	}
	if w := resolve.TypeWarning(resource.Archive, url); w != "" && !top.Mode.IsDir() && (looksLikeArchive(name) || looksLikeArchive(url)) {
		pl.warnings = append(pl.warnings, w)
	}
	for _, part := range parts {
		e := &entry{url: remote.Join(url, part.Name), from: sidecar.Archive{FS: src, File: part.Info}}
		if part.Name != "" {
			parent = pl.byURL[remote.Join(e.url, "..")]
		}
		if e.isFolder() {
			pl.warnOfDanglingLinks(e.from)
		} else {
			e.from.Format = archive.FormatOf(path.Base(e.url))
		}
		if err := pl.place(ctx, e, parent); err != nil {
			return err
		}
		pl.entries, pl.byURL[e.url] = append(pl.entries, e), e
	}
	return nil
}

// warnOfDanglingLinks names what a listing leaves out, such as the missing parts of a download.
func (pl *plan) warnOfDanglingLinks(folder sidecar.Archive) {
	if !folder.FS.Scheme.Local {
		return
	}
	children, _ := os.ReadDir(folder.File.Path) // it has just been listed
	for _, child := range children {
		if child.Type() != fs.ModeSymlink {
			continue
		}
		name := path.Join(folder.File.Path, child.Name())
		if _, err := os.Stat(name); err != nil {
			pl.warnings = append(pl.warnings, name+" is left out: it is a symlink to nothing")
		}
	}
}

// place settles where an entry is written. parent may be nil.
func (pl *plan) place(ctx context.Context, e, parent *entry) (err error) {
	e.keep = pl.keepOld
	if e.dst, e.name, err = pl.files.Follow(ctx, e.url); err != nil {
		return err
	}
	base := path.Base(e.name)
	if parent != nil && parent.dst.URL(path.Join(parent.name, base)) != e.dst.URL(e.name) {
		parent = nil // it is a mount point
	}
	var old remote.Info
	var exists bool
	switch {
	case parent != nil && parent.temp != "":
		e.temp, e.inside = path.Join(parent.temp, base), true
		return nil
	case parent != nil && parent.children != nil:
		old, exists = parent.children[base]
	default:
		old, err = e.dst.Stat(ctx, e.name)
		if err != nil && !errors.Is(err, fs.ErrNotExist) {
			return err
		}
		exists = err == nil
	}
	switch {
	case exists && old.Mode.IsDir() != e.isFolder():
		return fmt.Errorf("%s cannot replace %s: one is a file, and the other a directory", e.from.FS.URL(e.from.File.Path), e.url)
	case exists && e.isFolder():
		e.children, _ = e.dst.List(ctx, e.name) // otherwise each name is asked for
	default:
		e.temp = remote.UploadPath(e.name)
	}
	return nil
}
