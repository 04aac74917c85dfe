// Package viewfs is the client of Hadoop's mount tables. It serves viewfs:// URLs, and hdfs:// URLs where
// fs.hdfs.impl puts a table before them, by passing each call on to the file system that the path leads to.
//
// A table decides only where a path is looked up. The Info that is found has the file's real URL, so a
// table that changes never leads a reader to another file.
package viewfs

import (
	"context"
	"fmt"
	"net/url"
	"path"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
)

// maxHops bounds the tables that one path may pass through.
const maxHops = 8

// Backend is safe for concurrent use.
type Backend struct {
	own    *tables
	stored *storedTables
	direct remote.Client
}

// New takes the backends that links lead to. It does no I/O, and a table is checked only when it is used.
func New(conf *hadoopconf.Config, direct remote.Client) *Backend {
	own := newTables(conf)
	return &Backend{own, newStoredTables(own, direct), direct}
}

// HasTables reports whether a configuration has any key of a mount table.
func HasTables(conf *hadoopconf.Config) bool { return len(conf.Keys(tablePrefix)) > 0 }

// Open returns the view that a viewfs or hdfs URL lies in, as who sees it.
func (b *Backend) Open(u *url.URL, who remote.Identity) (remote.ReadWriter, error) {
	return &view{backend: b, root: url.URL{Scheme: u.Scheme, Host: u.Host}, who: who}, nil
}

// ForHDFS returns the backend for hdfs URLs: one with mount tables if the configuration asks for that.
func (b *Backend) ForHDFS() remote.Backend {
	if b.overloads() {
		return overload{b}
	}
	return b.direct[scheme.HDFS]
}

type overload struct{ *Backend }

func (o overload) Overloaded() remote.Backend { return o.direct[scheme.HDFS] }

func (b *Backend) overloads() bool {
	class := b.own.conf.Get(overloadKey)
	return class == overloadClass || class == lenientClass
}

func schemeOf(u *url.URL) scheme.Scheme {
	kind, _ := scheme.Find(u.Scheme) // no backend has the zero value
	return kind
}

// place is where a path ends up, after all the tables on its way.
type place struct {
	// url is in the last table's view if folder is set, and otherwise on a real file system.
	url    *url.URL
	folder *node
	// tables and table are the last ones on the way. They are nil if none applies.
	tables *tables
	table  *table
	// mountPoint says that the path is a link itself, and not something below one.
	mountPoint bool
	// byFallback says that the last step was that of a fallback link.
	byFallback bool
}

// visitor is told of each table on a path's way, and of the URL that is looked up in it.
type visitor func(u *url.URL, ts *tables, t *table)

// locate takes a URL with a clean, absolute path. visit may be nil.
func (b *Backend) locate(ctx context.Context, u *url.URL, who remote.Identity, visit visitor) (place, error) {
	at := place{url: u}
	for range maxHops {
		ts, t, err := b.tableFor(ctx, at.url, who)
		if t == nil {
			return at, err
		}
		if visit != nil {
			visit(at.url, ts, t)
		}
		found, err := t.find(at.url.Path)
		if err != nil {
			return place{}, err
		}
		at.tables, at.table, at.folder = ts, t, found.folder
		if found.link == nil {
			return at, nil
		}
		next, err := ts.urlAt(found.link, found.rest)
		if err != nil {
			return place{}, err
		}
		last := leavesTables(at.url, next)
		at.url, at.mountPoint, at.byFallback = next, at.mountPoint || found.rest == "/", found.link == t.fallback
		if last {
			return at, nil
		}
	}
	return place{}, fmt.Errorf("it leads through more than %d mount tables; their links may form a loop", maxHops)
}

// leavesTables reports whether a link is of an overloaded scheme to that scheme, and so names a real cluster.
func leavesTables(from, to *url.URL) bool {
	return from.Scheme == scheme.HDFS.Name && to.Scheme == scheme.HDFS.Name
}

// tableFor gives a nil table for a URL that means what it says.
func (b *Backend) tableFor(ctx context.Context, u *url.URL, who remote.Identity) (ts *tables, t *table, err error) {
	switch {
	case u.Scheme == scheme.ViewFS.Name:
		ts = b.own
	case u.Scheme == scheme.HDFS.Name && b.overloads():
		if ts, err = b.stored.get(ctx, who); err != nil || ts == nil {
			return nil, nil, err
		}
	default:
		return nil, nil, nil
	}
	t, err = ts.of(u)
	return ts, t, err
}

// locateReal is locate that takes a folder of a table to the fallback link. Without one, folder stays set.
func (b *Backend) locateReal(ctx context.Context, u *url.URL, who remote.Identity) (place, error) {
	at, err := b.locate(ctx, u, who, nil)
	if err != nil || at.folder == nil || at.table.fallback == nil {
		return at, err
	}
	next, err := at.tables.urlAt(at.table.fallback, at.url.Path)
	if err != nil || leavesTables(at.url, next) {
		return place{url: next}, err
	}
	return b.locate(ctx, next, who, nil)
}

// Target returns the URL that u stands for, which is u itself if no table applies. A folder of a table stands
// for its place under the fallback link, or else gives nil.
func (b *Backend) Target(ctx context.Context, u *url.URL, who remote.Identity) (*url.URL, error) {
	at, err := b.locateReal(ctx, cleaned(u), who)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", u.Redacted(), err)
	}
	if at.folder != nil {
		return nil, nil
	}
	if at.url.Scheme == u.Scheme && at.url.Host == u.Host && at.url.Path == cleaned(u).Path {
		return u, nil
	}
	return at.url, nil
}

func cleaned(u *url.URL) *url.URL {
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: path.Join("/", u.Path)}
}
