package viewfs

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
)

const (
	tablePrefix = "fs.viewfs.mounttable."
	// maxDepth bounds the names in a mount point's path.
	maxDepth = 256
)

// table is one mount table, as Hadoop's InodeTree reads it. It never changes, and does no I/O.
type table struct {
	name     string
	root     *node
	fallback *link
	// regexes are tried before the tree, in this order.
	regexes []*regexLink
}

// node is a mount point, a folder above mount points, or both.
type node struct {
	link     *link
	children map[string]*node
}

// link is where a mount point leads.
type link struct {
	key    string
	target string
	// refusal is set for a kind of link that yarnfs does not serve.
	refusal error
}

// route is where a table sends a path.
type route struct {
	// link is nil for a folder of the table itself.
	link *link
	// rest is the path below the link's target.
	rest   string
	folder *node
}

type mountPoint struct {
	path string
	link *link
}

var errEmptyTable = errors.New("the configuration has no mount table")

// readTable refuses what Hadoop refuses: one wrong entry spoils its table.
func readTable(conf *hadoopconf.Config, name string, nested bool) (*table, error) {
	prefix := tablePrefix + name + "."
	keys := conf.Keys(prefix)
	if len(keys) == 0 {
		return nil, fmt.Errorf("%w %q: no key starts with %s; check the name in the URL, and --conf or HADOOP_CONF_DIR", errEmptyTable, name, prefix)
	}
	t := &table{name: name, root: &node{}}
	var points []mountPoint
	for _, key := range keys {
		point, err := t.readEntry(strings.TrimPrefix(key, prefix), &link{key: key, target: conf.Get(key)})
		if err != nil {
			return nil, fmt.Errorf("%s: %s: %w", conf.Origin(key), key, err)
		}
		if point != nil {
			points = append(points, *point)
		}
	}
	if merged := t.root.link; merged != nil {
		if len(points) > 0 || t.fallback != nil {
			return nil, fmt.Errorf("%s: %s: its table must have no other link", conf.Origin(merged.key), merged.key)
		}
		t.regexes = nil // Hadoop ignores or refuses them, by the order of its hash table
	}
	slices.SortStableFunc(t.regexes, func(a, b *regexLink) int { return strings.Compare(a.source, b.source) })
	slices.SortStableFunc(points, func(a, b mountPoint) int { return strings.Compare(a.path, b.path) })
	for _, point := range points {
		if err := t.mount(point, nested); err != nil {
			return nil, fmt.Errorf("%s: %s: %w", conf.Origin(point.link.key), point.link.key, err)
		}
	}
	return t, nil
}

// readEntry takes in a key's part after the table's name. It leaves a mount point to the caller.
func (t *table) readEntry(entry string, to *link) (*mountPoint, error) {
	kind, rest, _ := strings.Cut(entry, ".")
	switch {
	case entry == "linkFallback":
		t.fallback = to
	case entry == "linkMergeSlash":
		t.root.link = to
	case kind == "link":
		return &mountPoint{rest, to}, nil
	case kind == "linkMerge", kind == "linkNfly":
		if kind == "linkNfly" {
			_, rest, _ = strings.Cut(rest, ".") // after its settings
		}
		to.refusal = fmt.Errorf("a %s mount point is %w (%s); name one of its targets", kind, remote.ErrUnsupported, to.key)
		return &mountPoint{rest, to}, nil
	case kind == "linkRegex":
		regex, err := readRegexLink(rest, to)
		if err != nil {
			return nil, err
		}
		t.regexes = append(t.regexes, regex)
	case !strings.HasPrefix(entry, "homedir"):
		return nil, errors.New("a mount table has no such entry; want link, linkFallback, linkMergeSlash, linkRegex or homedir")
	}
	return nil, nil
}

// mount needs the mount points in order, so that an outer one comes before those inside it.
func (t *table) mount(point mountPoint, nested bool) error {
	names := splitPath(point.path)
	switch {
	case !path.IsAbs(point.path):
		return errors.New("a mount point must be an absolute path")
	case len(names) == 0:
		return errors.New("only linkMergeSlash can mount /")
	case len(names) > maxDepth:
		return fmt.Errorf("a mount point may lie at most %d folders deep", maxDepth)
	}
	at := t.root
	for _, name := range names {
		if at.link != nil && !nested {
			return fmt.Errorf("it lies inside %s, and %s is false", at.link.key, nestedKey)
		}
		if at.children == nil {
			at.children = map[string]*node{}
		}
		if at.children[name] == nil {
			at.children[name] = &node{}
		}
		at = at.children[name]
	}
	if at.link != nil || at.children != nil {
		return errors.New("the table has this path already")
	}
	at.link = point.link
	return nil
}

func splitPath(name string) []string {
	if name = strings.TrimRight(name, "/"); name == "" {
		return nil
	}
	return strings.Split(name, "/")[1:]
}

func joinPath(names []string) string { return "/" + strings.Join(names, "/") }

// find takes a clean, absolute path.
func (t *table) find(name string) (route, error) {
	if name != "/" {
		for _, regex := range t.regexes {
			if found, ok := regex.find(name); ok {
				return found, nil
			}
		}
	}
	names := splitPath(name)
	at, inner, innerDepth := t.root, t.root.link, 0
	for depth, next := range names {
		at = at.children[next]
		switch {
		case at == nil && inner != nil:
			// Hadoop drops the table's folders that lie between the mount point and here. With links at /a and
			// /a/b/c, it reads /a/b/x from x in the target of /a. So we must too, or a job would get another file.
			return route{link: inner, rest: joinPath(names[depth:])}, nil
		case at == nil && t.fallback != nil:
			return route{link: t.fallback, rest: name}, nil
		case at == nil:
			return route{}, fmt.Errorf("%w: the mount table %q has no link for %s", fs.ErrNotExist, t.name, joinPath(names[:depth+1]))
		case at.link != nil:
			inner, innerDepth = at.link, depth+1
		}
	}
	if inner != nil {
		return route{link: inner, rest: joinPath(names[innerDepth:])}, nil
	}
	return route{folder: at}, nil
}

// linksBelow returns those that a path below this directory may lead to, beside the directory's own.
func (t *table) linksBelow(dir string) (links []*link) {
	at := t.root
	for _, name := range splitPath(dir) {
		if at != nil {
			at = at.children[name]
		}
	}
	for _, regex := range t.regexes {
		if strings.HasPrefix(regex.prefix, strings.TrimSuffix(dir, "/")+"/") {
			links = append(links, regex.link)
		}
	}
	return at.appendLinks(links)
}

func (n *node) appendLinks(links []*link) []*link {
	if n == nil {
		return links
	}
	for _, child := range n.children {
		if child.link != nil {
			links = append(links, child.link)
		}
		links = child.appendLinks(links)
	}
	return links
}
