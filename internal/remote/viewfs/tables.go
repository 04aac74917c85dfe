package viewfs

import (
	"cmp"
	"errors"
	"fmt"
	"net/url"
	"path"
	"strconv"
	"strings"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
)

const (
	// overloadKey decides alone. YARN's localizer reads its sources through it, and not through
	// fs.AbstractFileSystem.hdfs.impl, for which Hadoop has no class with a mount table.
	overloadKey    = "fs.hdfs.impl"
	defaultNameKey = "fs.viewfs.mounttable.default.name.key"
	nestedKey      = "fs.viewfs.mounttable.nested.mount.point.supported"
	ignorePortKey  = "fs.viewfs.ignore.port.in.mount.table.name"

	overloadClass = "org.apache.hadoop.fs.viewfs.ViewFileSystemOverloadScheme"
	// lenientClass is plain HDFS wherever a table is wrong.
	lenientClass = "org.apache.hadoop.hdfs.ViewDistributedFileSystem"

	// maxTables bounds those that are kept parsed, since users choose the names.
	maxTables = 64
)

// tables is the mount tables of one configuration. It is safe for concurrent use.
type tables struct {
	conf   *hadoopconf.Config
	parsed *lru.Cache[string, parsedTable]
}

type parsedTable struct {
	table *table
	err   error
}

func newTables(conf *hadoopconf.Config) *tables {
	parsed, _ := lru.New[string, parsedTable](maxTables) // fails only for a size below 1
	return &tables{conf, parsed}
}

// of returns the table for a URL, or nil for an hdfs URL that means what it says.
func (ts *tables) of(u *url.URL) (*table, error) {
	isHDFS := u.Scheme == scheme.HDFS.Name
	name := ts.complete(u).Host
	if flag(ts.conf.Get(ignorePortKey), isHDFS) {
		name = strings.TrimSuffix(name, ":"+(&url.URL{Host: name}).Port())
	}
	name = cmp.Or(name, ts.conf.Get(defaultNameKey), "default")
	found, ok := ts.parsed.Get(name)
	if !ok {
		found.table, found.err = readTable(ts.conf, name, flag(ts.conf.Get(nestedKey), true))
		ts.parsed.Add(name, found)
	}
	if isHDFS && (errors.Is(found.err, errEmptyTable) || ts.conf.Get(overloadKey) == lenientClass) {
		return found.table, nil
	}
	return found.table, found.err
}

// flag reads a boolean as Hadoop does, where any other text is the default.
func flag(text string, otherwise bool) bool {
	return strings.EqualFold(text, "true") || otherwise && !strings.EqualFold(text, "false")
}

// complete takes what a URL lacks from fs.defaultFS.
func (ts *tables) complete(u *url.URL) *url.URL {
	full := &url.URL{Scheme: u.Scheme, Host: u.Host, Path: u.Path}
	home, err := url.Parse(cmp.Or(ts.conf.Get("fs.defaultFS"), "file:///"))
	if err != nil {
		return full
	}
	full.Scheme = cmp.Or(full.Scheme, home.Scheme)
	if full.Host == "" && full.Scheme == home.Scheme {
		full.Host = home.Host
	}
	return full
}

// urlAt returns the URL of a path below a link's target.
func (ts *tables) urlAt(l *link, rest string) (*url.URL, error) {
	if l.refusal != nil {
		return nil, l.refusal
	}
	u, err := url.Parse(l.target)
	if err != nil || u.Opaque != "" || u.Path != "" && !path.IsAbs(u.Path) || l.target == "" {
		return nil, fmt.Errorf("%s leads to %s, which is no URL with an absolute path", l.key, strconv.Quote(l.target))
	}
	u = ts.complete(u)
	if _, err := scheme.Find(u.Scheme); err != nil {
		return nil, fmt.Errorf("%s leads to %s, and a link to %s:// is %w", l.key, u, u.Scheme, remote.ErrUnsupported)
	}
	u.Path = path.Join("/", u.Path, rest)
	return u, nil
}
