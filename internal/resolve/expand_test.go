package resolve

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/local"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

// folder holds empty files. Its own name looks like a glob, as a user's working directory may.
type folder struct {
	t     *testing.T
	dir   string
	files remote.Files
}

func newFolder(t *testing.T, names ...string) folder {
	dir := t.TempDir() + "/run[1]/"
	for _, name := range names {
		check.OK(t, os.MkdirAll(filepath.Dir(dir+name), 0o755))
		check.OK(t, os.WriteFile(dir+name, nil, 0o644))
	}
	backend := new(local.Backend)
	t.Cleanup(backend.Close)
	return folder{t, dir, remote.Client{scheme.File: backend}.As(remotetest.Me(t))}
}

// settle gives the link names and the warnings.
func (f folder) settle(text string, kind resource.Type, timestamp int64) (links, warnings string, err error) {
	asked, err := resource.Parse(f.dir+text, kind, "")
	check.OK(f.t, err)
	asked.Timestamp = timestamp
	settled, all, err := (&Resolver{Files: f.files, MaxEntries: 10}).All(f.t.Context(), []resource.Resource{asked})
	for _, r := range settled {
		links += " " + r.Link
	}
	return strings.TrimSpace(links), strings.Join(all, "\n"), err
}

func TestGlobs(t *testing.T) {
	f := newFolder(t, "lib/a.jar", "lib/b.jar", "lib/c.txt", "lib/.d.jar", "lib/.a.jar.yarnfs-pack", "lib2/e.jar", "libfile", "x1", "x[1]", "y*", "odd/*", "odd/z")
	for text, want := range map[string]string{
		"lib/*.jar": "a.jar b.jar", "lib/?.txt": "c.txt", "lib/[^a].*": "b.jar c.txt", "lib/{a,c}.*": "a.jar c.txt", "lib/.*": ".d.jar",
		"lib*/*.jar": "a.jar b.jar e.jar", "lib*/e.jar": "e.jar", "lib?/*": "e.jar", "lib/a*#app": "app", "lib?": "lib2",
		"x[1]": "x[1]", "x[0-9]": "x1", `y\*`: "y*", "odd/?": "z",
		"lib/" + strings.Repeat("{,}", 8) + "a.jar": "a.jar",
	} {
		links, _, err := f.settle(text, resource.File, 0)
		check.OK(t, err)
		check.Equal(t, text, links, want)
	}
	for text, want := range map[string]string{
		"lib/*.zip":  "/lib/*.zip: no such file, and as a glob it matches nothing",
		"none*/*":    "/none*: no such file, and as a glob it matches nothing",
		"none/*.jar": "/none",
		"lib/[a.jar": "malformed",
	} {
		_, _, err := f.settle(text, resource.File, 0)
		check.Error(t, err, fs.ErrNotExist, want)
	}
	_, _, err := f.settle("lib/*.jar#app", resource.File, 0)
	check.Error(t, err, nil, "matches 2 files")
	_, _, err = f.settle("lib/"+strings.Repeat("{,}", 60)+"x", resource.File, 0)
	check.Error(t, err, archive.ErrLimit, "more than 256 choices")

	// A settled resource whose file has gone must not become another file.
	_, _, err = f.settle("x[0-9]", resource.File, 1234)
	check.Error(t, err, fs.ErrNotExist)
}

func TestAllWarnsOfWhatStaysPacked(t *testing.T) {
	f := newFolder(t, "env.tar.xz", "env.zip", "folder/file")
	for _, c := range []struct {
		name string
		kind resource.Type
		want string
	}{
		{"env.tar.xz", resource.Archive, "env.tar.xz stays packed"},
		{"env.zip", resource.Pattern, "env.zip is unpacked whole"},
		{"env.tar.xz", resource.File, ""},
		{"env.zip", resource.Archive, ""},
		{"folder", resource.Archive, ""},
	} {
		_, warnings, err := f.settle(c.name, c.kind, 0)
		check.OK(t, err)
		if !strings.Contains(warnings, c.want) || c.want == "" && warnings != "" {
			t.Errorf("%s as %s: got %q, want %q", c.name, c.kind, warnings, c.want)
		}
	}
}

func TestDirectoryOnTheClassPathGetsAWarning(t *testing.T) {
	lib := resource.Resource{URL: "hdfs://nn/lib", Type: resource.File}
	check.Equal(t, "a plain directory's warning", Warning(lib, true), "")
	lib.ClassPath = true
	check.Equal(t, "a jar's warning", Warning(lib, false), "")
	if got := Warning(lib, true); !strings.Contains(got, "name 'hdfs://nn/lib/*'") {
		t.Errorf("a directory's warning is %q", got)
	}
}
