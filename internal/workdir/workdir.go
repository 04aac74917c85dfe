// Package workdir lays out a job's working directory, with its links and its class path, and clears it afterwards.
// Link and Remove are for a directory that one job has to itself, and Kept is for one that is the user's own.
package workdir

import (
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// RunPrefix starts the name of each working directory that `yarnfs run` makes.
const RunPrefix = "yarnfs-run-"

// linkNames is the link names taken so far, each with its resource, and the directories that hold them.
type linkNames struct {
	links map[string]resource.Resource
	dirs  map[string]string // to a link below
}

func newLinkNames() *linkNames {
	return &linkNames{links: map[string]resource.Resource{}, dirs: map[string]string{}}
}

// add takes a name for r. It reports false if r has that name already, and fails if the name clashes with another's.
func (n *linkNames) add(name string, r resource.Resource) (fresh bool, err error) {
	if first, taken := n.links[name]; taken {
		if sameResource(first, r) {
			return false, nil
		}
		return false, fmt.Errorf("the link name %q is wanted for both %s (%s) and %s (%s); give one another #name", name, first.URL, first.Type, r.URL, r.Type)
	}
	nested := func(outer, inner string, outerURL, innerURL string) error {
		return fmt.Errorf("the link %q (%s) would lie inside the link %q (%s); give one another #name", inner, innerURL, outer, outerURL)
	}
	if inner, taken := n.dirs[name]; taken {
		return false, nested(name, inner, r.URL, n.links[inner].URL)
	}
	for dir := path.Dir(name); dir != "."; dir = path.Dir(dir) {
		if outer, taken := n.links[dir]; taken {
			return false, nested(dir, name, outer.URL, r.URL)
		}
		n.dirs[dir] = name
	}
	n.links[name] = r
	return true, nil
}

func sameResource(a, b resource.Resource) bool {
	first, _ := a.Location()
	second, _ := b.Location()
	return first != nil && second != nil && *first == *second && a.Type == b.Type && a.Pattern == b.Pattern
}

func isWildcard(name string) bool { return path.Base(name) == "*" }

// Check finds the clashes of link names that show before anything is fetched.
func Check(resources []resource.Resource) error {
	taken := newLinkNames()
	for _, r := range resources {
		name := r.LinkName()
		mayBeGlob := r.Link == "" && r.Timestamp == 0 && remote.IsGlob(name) // whose matches have other names
		if !isWildcard(name) && !mayBeGlob {
			if _, err := taken.add(name, r); err != nil {
				return err
			}
		}
	}
	return nil
}

// Link makes the resources' links in dir, and returns the paths that belong on the class path.
func Link(dir string, resources []resource.Localized) (classPath []string, err error) {
	root, err := os.OpenRoot(dir + "/.") // as in Enter
	if err != nil {
		return nil, err
	}
	defer root.Close()
	return link(dir, resources, func(l symlink, _ resource.Localized) error { return l.makeIn(root) })
}

// Add makes more links in a working directory that is in use. As under YARN, a name that is there stays.
func Add(root *os.Root, resources []resource.Localized) error {
	_, err := link("", resources, func(l symlink, _ resource.Localized) error {
		if _, err := root.Lstat(l.name); err == nil {
			return nil
		}
		return l.makeIn(root)
	})
	return err
}

// link calls place once for each link.
func link(dir string, resources []resource.Localized, place func(symlink, resource.Localized) error) (classPath []string, err error) {
	taken := newLinkNames()
	for _, r := range resources {
		links, err := linksOf(r)
		if err != nil {
			return nil, err
		}
		for _, l := range links {
			fresh, err := taken.add(l.name, r.Resource)
			if err != nil {
				return nil, err
			}
			if fresh {
				if err := place(l, r); err != nil {
					return nil, fmt.Errorf("link %s as %q: %w", r.URL, l.name, err)
				}
			}
			if entry := filepath.Join(dir, l.name); r.ClassPath && !slices.Contains(classPath, entry) {
				if strings.Contains(entry, ":") {
					return nil, fmt.Errorf("%q cannot be on CLASSPATH, which a colon divides; give %s another #name", entry, r.URL)
				}
				classPath = append(classPath, entry)
			}
		}
	}
	return shorten(classPath), nil
}

type symlink struct{ name, target string }

func (l symlink) makeIn(root *os.Root) error {
	if err := root.MkdirAll(path.Dir(l.name), 0o755); err != nil {
		return err
	}
	return root.Symlink(l.target, l.name)
}

// linksOf follows YARN: a name that ends in "*" puts each child into the working directory itself.
func linksOf(r resource.Localized) ([]symlink, error) {
	if !isWildcard(r.Link) {
		return []symlink{{r.Link, r.Path}}, nil
	}
	children, err := os.ReadDir(r.Path)
	if errors.Is(err, syscall.ENOTDIR) {
		return nil, fmt.Errorf("the link name %q needs %s to be a directory or an archive", r.Link, r.URL)
	} else if err != nil {
		return nil, fmt.Errorf("list %s: %w", r.URL, err)
	}
	links := make([]symlink, len(children))
	for i, child := range children {
		links[i] = symlink{child.Name(), filepath.Join(r.Path, child.Name())}
	}
	return links, nil
}
