package viewfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/internal/recent"
	"github.com/yarnfs/yarnfs/internal/remote"
)

const (
	storedKey = "fs.viewfs.mounttable.path"
	loaderKey = "fs.viewfs.mounttable.config.loader.impl"

	stockLoader = "org.apache.hadoop.fs.viewfs.HCFSMountTableConfigLoader"
	// storedLifetime is how soon a new version of the file takes effect.
	storedLifetime = time.Minute
	maxStoredBytes = 16 << 20
	// maxLoads bounds the memory that loads take. It is above 1, so that one user's hung login does not hold up all.
	maxLoads = 4
)

// storedTables is the mount tables in the file that storedKey names, which apply only to hdfs URLs. The mount has
// no rights of its own, so whoever needs them first reads them for all. It is safe for concurrent use.
type storedTables struct {
	own     *tables
	direct  remote.Client
	loading *semaphore.Weighted
	loaded  recent.Table[struct{}, *tables]
}

func newStoredTables(own *tables, direct remote.Client) *storedTables {
	return &storedTables{own, direct, semaphore.NewWeighted(maxLoads), recent.New[struct{}, *tables](1, storedLifetime)}
}

// location is nil if no file is named.
func (s *storedTables) location() (*url.URL, error) {
	text := s.own.conf.Get(storedKey)
	if text == "" {
		return nil, nil
	}
	if loader := s.own.conf.Get(loaderKey); loader != "" && loader != stockLoader {
		return nil, fmt.Errorf("the loader of mount tables %s is %w (%s)", loader, remote.ErrUnsupported, loaderKey)
	}
	return s.own.urlAt(&link{key: storedKey, target: text}, "/")
}

// get returns the configuration's own tables, with the file's keys on top. Under ViewDistributedFileSystem it gives nil
// to a user who cannot read the file, since Hadoop then goes without any table.
func (s *storedTables) get(ctx context.Context, who remote.Identity) (*tables, error) {
	if known, ok := s.loaded.Get(struct{}{}); ok {
		return known, nil
	}
	u, err := s.location()
	if u == nil {
		return s.own, err
	}
	if err := s.loading.Acquire(ctx, 1); err != nil {
		return nil, context.Cause(ctx)
	}
	defer s.loading.Release(1)
	if known, ok := s.loaded.Get(struct{}{}); ok {
		return known, nil
	}
	fresh, err := s.load(ctx, u, who)
	unreadable := errors.Is(err, fs.ErrNotExist) || errors.Is(err, fs.ErrPermission)
	if unreadable && s.own.conf.Get(overloadKey) == lenientClass {
		return nil, nil
	}
	if errors.Is(err, fs.ErrNotExist) { // it must not pass for the absence of the caller's own file
		err = errors.New(err.Error())
	}
	if err != nil {
		return nil, fmt.Errorf("read the mount table in %s: %w", storedKey, err)
	}
	s.loaded.Put(struct{}{}, fresh)
	return fresh, nil
}

func (s *storedTables) load(ctx context.Context, u *url.URL, who remote.Identity) (*tables, error) {
	if s.direct[schemeOf(u)] == nil {
		return nil, fmt.Errorf("a table on %s:// is %w", u.Scheme, remote.ErrUnsupported)
	}
	files := s.direct.As(who)
	top, err := files.Stat(ctx, u.String())
	candidates := map[string]remote.File{path.Base(u.Path): top}
	if err == nil && top.Mode.IsDir() {
		candidates, err = files.List(ctx, top.URL)
	}
	if err != nil {
		return nil, err
	}
	file, found := newest(candidates)
	if !found {
		return s.own, nil
	}
	if file.Size > maxStoredBytes {
		return nil, fmt.Errorf("%s is larger than %d MiB", file.URL, maxStoredBytes>>20)
	}
	var text bytes.Buffer
	if err := files.Copy(ctx, &text, file); err != nil {
		return nil, err
	}
	conf, err := s.own.conf.WithText(file.URL, text.Bytes())
	return newTables(conf), err
}

// newest picks the file with the highest number among those named like mount-table.7.xml.
func newest(candidates map[string]remote.File) (file remote.File, found bool) {
	highest := int64(-1)
	for _, name := range slices.Sorted(maps.Keys(candidates)) {
		parts := strings.Split(strings.TrimRight(name, "."), ".")
		if len(parts) < 2 || candidates[name].Mode.IsDir() {
			continue
		}
		version, err := strconv.ParseInt(parts[len(parts)-2], 10, 32)
		if err == nil && version > highest {
			highest, file = version, candidates[name]
		}
	}
	return file, highest >= 0
}
