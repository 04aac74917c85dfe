package prepare

import (
	"archive/tar"
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/resolve"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

// makeTree takes "name=content", "folder/" and "link->target", and returns the new folder.
func makeTree(t *testing.T, entries ...string) string {
	dir := t.TempDir()
	for _, entry := range entries {
		name, content, isFile := strings.Cut(entry, "=")
		name, target, isLink := strings.Cut(name, "->")
		name = dir + "/" + name
		check.OK(t, os.MkdirAll(filepath.Dir(name), 0o755))
		if isFile {
			check.OK(t, os.WriteFile(name, []byte(content), 0o644))
		} else if isLink {
			check.OK(t, os.Symlink(target, name))
		}
	}
	return dir
}

func tarOf(t *testing.T) string {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	check.OK(t, errors.Join(w.WriteHeader(&tar.Header{Name: "member", Mode: 0o644}), w.Close()))
	return archive.String()
}

// tree describes the site as makeTree would make it, without old versions or long contents.
func (s *site) tree() string {
	var entries []string
	check.OK(s.t, filepath.WalkDir(s.dir, func(name string, entry fs.DirEntry, err error) error {
		short := strings.TrimPrefix(name, s.dir+"/")
		content, _ := os.ReadFile(name)
		switch {
		case err != nil || name == s.dir:
		case strings.HasPrefix(entry.Name(), ".yarnfs-old-"):
			return filepath.SkipDir
		case entry.IsDir():
			entries = append(entries, short+"/")
		case !entry.Type().IsRegular() || len(content) > 20:
			entries = append(entries, short)
		default:
			entries = append(entries, short+"="+string(content))
		}
		return err
	}))
	return strings.Join(entries, " ")
}

func (s *site) pushFrom(dir, locals, target string) (*Pushed, error) {
	p, err := New(hadoopconf.FromMap(s.keys), s.files(), nil)
	check.OK(s.t, err)
	var urls []string
	for name := range strings.FieldsSeq(locals) {
		urls = append(urls, "file://"+dir+"/"+name)
	}
	return p.Push(s.t.Context(), urls, "file://"+s.dir+"/"+target)
}

func TestWhereAPushPutsThings(t *testing.T) {
	from := makeTree(t, "a=1", "d/b=2", "d/empty/", "other/a=3", "alias->d")
	for _, c := range []struct{ locals, target, want string }{
		{"a", "x", "x=1"},
		{"a", "x/", "x/ x/a=1"},
		{"d", "x", "x/ x/b=2 x/empty/"},
		{"d/", "x/y/", "x/ x/y/ x/y/d/ x/y/d/b=2 x/y/d/empty/"},
		{"alias", ".", "alias/ alias/b=2 alias/empty/"},
		{"a d/empty", "x", "x/ x/a=1 x/empty/"},
		{"[ab] d/*.none", "x", "matches nothing"},
		{"[ab] d/b*", "x", "x/ x/a=1 x/b=2"},
		{"a other/a", "x", "would both become"},
		{"a missing", "x", "no such file"},
	} {
		s := newSite(t, true)
		pushed, err := s.pushFrom(from, c.locals, c.target)
		if !strings.ContainsAny(c.want, "=/") {
			check.Error(t, err, nil, c.want)
			s.wantEntries(0)
			continue
		}
		check.OK(t, err)
		check.Equal(t, c.locals+" to "+c.target, s.tree(), c.want)
		check.Equal(t, "one file", pushed.OneFile, c.locals == "a")
	}
}

func TestPushFollowsSymlinksAndIndexesArchives(t *testing.T) {
	from := makeTree(t, "blobs/1=weights", "blobs/2="+tarOf(t), "snapshot/model->../blobs/1", "snapshot/sub/env.tar->../../blobs/2",
		"snapshot/sub/.env.tar.yarnfs-pack=stale", "snapshot/unfinished->../blobs/3", "snapshot/.hidden=h", "loop/back->.")
	s := newSite(t, true)
	pushed, err := s.pushFrom(from, "snapshot", "m")
	check.OK(t, err)
	check.Equal(t, "the copy", s.tree(), "m/ m/.hidden=h m/model=weights m/sub/ m/sub/.env.tar.yarnfs-index m/sub/env.tar")
	check.Equal(t, "the warnings", strings.Join(pushed.Warnings, "\n"), from+"/snapshot/unfinished is left out: it is a symlink to nothing")
	p, err := New(hadoopconf.FromMap(nil), s.files(), nil)
	check.OK(t, err)
	indexed, err := p.Index(t.Context(), pushed.Files[2].URL)
	check.OK(t, err)
	check.Equal(t, "the index is up to date", indexed.UpToDate, true)

	_, err = s.pushFrom(from, "loop", "l")
	check.Error(t, err, nil, "leads back")
}

func TestSecondPushAddsToAFolderAndKeepsOldFilesReadable(t *testing.T) {
	s := newSite(t, false)
	_, err := s.pushFrom(makeTree(t, "d/same=old", "d/sub/only=old"), "d", "")
	check.OK(t, err)
	old := remotetest.Stat(t, s, s.dir+"/d/same")
	_, err = s.pushFrom(makeTree(t, "d/same=new", "d/sub/more/file=new"), "d", "")
	check.OK(t, err)
	check.Equal(t, "the folder", s.tree(), "d/ d/same=new d/sub/ d/sub/more/ d/sub/more/file=new d/sub/only=old")
	s.wantReadable(old, "old")
}

func TestFailedPushOfSeveralChangesNothing(t *testing.T) {
	s := newSite(t, false)
	_, err := s.pushFrom(makeTree(t, "d/a=old", "d/sub/b=old", "d/z=old"), "d", "")
	check.OK(t, err)
	before := s.tree()
	s.name, s.beforeSwap = s.dir+"/d/z", func() error { return remote.ErrUnavailable }
	for last, word := range map[string]string{"d/y.zip=damaged": "y.zip", "d/z/": "cannot replace", "d/z=new": "unavailable"} {
		_, err := s.pushFrom(makeTree(t, "d/a=new", "d/added=new", "d/fresh/c=new", "d/sub/b=new", last), "d", "")
		check.Error(t, err, nil, word)
		check.Equal(t, "the folder after "+last, s.tree(), before)
	}
	_, err = s.pushFrom(makeTree(t, "a=1", "b=2"), "a b", "d/a")
	check.Error(t, err, nil, "is a file")
}

func TestEveryPartOfAFolderOutlastsASecondPush(t *testing.T) {
	s := newSite(t, true)
	from := makeTree(t, "m/env.tar="+tarOf(t))
	_, err := s.pushFrom(from, "m", "")
	check.OK(t, err)
	parts, err := resolve.List(t.Context(), s.fs(), remotetest.Stat(t, s, s.dir+"/m"), 10)
	check.OK(t, err)
	_, err = s.pushFrom(from, "m", "")
	check.OK(t, err)
	for _, part := range parts[1:] {
		s.wantReadable(part.Info, tarOf(t))
	}
	check.Equal(t, "the parts", len(parts), 2)
}

func TestDamagedArchiveLeavesAFoldersTimestamp(t *testing.T) {
	s := newSite(t, true)
	check.OK(t, os.Mkdir(s.dir+"/d", 0o755))
	check.OK(t, os.Chtimes(s.dir+"/d", time.Time{}, time.UnixMilli(1234)))
	for _, c := range []struct{ damaged, locals, target string }{
		{"d/z.tar.gz", "d", ""},
		{"d/new/z.tar", "d", ""},
		{"d/z.jar", "d/a d/z.jar", "d"},
	} {
		_, err := s.pushFrom(makeTree(t, "d/a=new", c.damaged+"=damaged"), c.locals, c.target)
		check.Error(t, err, nil, c.damaged)
		check.Equal(t, "the timestamp after "+c.damaged, remotetest.Stat(t, s, s.dir+"/d").ModTime.UnixMilli(), 1234)
	}
}
