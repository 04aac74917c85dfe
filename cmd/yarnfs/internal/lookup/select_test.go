package lookup

import (
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func cached(host string, paths ...string) (all []resource.Status) {
	for i, path := range paths {
		u := url.URL{Scheme: "hdfs", Host: host, Path: path}
		if host == "" {
			u.Scheme = "file"
		}
		all = append(all, resource.Status{ID: uint64(i + 1), URL: u.String(), Path: path})
	}
	return all
}

// picked gives the paths that a word takes from the first list.
func picked(word string, lists ...[]resource.Status) (string, error) {
	selector, err := ParseSelector(word, "hdfs://nn:8020")
	if err != nil {
		return "", err
	}
	choice := NewChoice([]Selector{selector})
	for _, all := range lists {
		choice.Consider(all)
	}
	var paths []string
	for _, r := range choice.Pick(slices.Clone(lists[0])) {
		paths = append(paths, r.Path)
	}
	return strings.Join(paths, ","), choice.Err()
}

func TestWhatAWordSelects(t *testing.T) {
	all := cached("nn:8020", "/apps/a1.zip", "/apps/a[1].zip", "/apps/old/a2.zip", "/apps2/é b.jar", "/lib", "/lib/x", "/s*r/y", "/sr/y")
	for word, want := range map[string]string{
		"3":                             "/apps/old/a2.zip",
		"hdfs:///apps//a1.zip#env":      "/apps/a1.zip",
		"hdfs://nn:8020/apps":           "/apps/a1.zip,/apps/a[1].zip,/apps/old/a2.zip",
		"hdfs:///apps/old/":             "/apps/old/a2.zip",
		"hdfs:///lib":                   "/lib",
		"hdfs:///lib/":                  "/lib,/lib/x",
		"hdfs://nn:8020/":               "/apps/a1.zip,/apps/a[1].zip,/apps/old/a2.zip,/apps2/é b.jar,/lib,/lib/x,/s*r/y,/sr/y",
		"hdfs:///apps/*":                "/apps/a1.zip,/apps/a[1].zip,/apps/old/a2.zip",
		"hdfs:///apps/*.zip":            "/apps/a1.zip,/apps/a[1].zip",
		"hdfs:///**/a?.zip":             "/apps/a1.zip,/apps/old/a2.zip",
		"hdfs:///apps/a[0-9].zip":       "/apps/a1.zip",
		"hdfs:///apps/a[1].zip":         "/apps/a[1].zip",
		"hdfs:///apps/a%5B1%5D.zip":     "/apps/a[1].zip",
		"hdfs:///apps/a%5b1%5d*":        "/apps/a[1].zip",
		`hdfs:///apps/a\[*`:             "/apps/a[1].zip",
		"hdfs:///{lib/x,apps2/é%20?.*}": "/apps2/é b.jar,/lib/x",
		"hdfs://*/lib/?":                "/lib/x",
		"hdfs:///s*r/":                  "/s*r/y",
		"hdfs:///s*/":                   "/s*r/y,/sr/y",
		"a?.zip":                        "/apps/a1.zip,/apps/old/a2.zip",
	} {
		got, err := picked(" "+word+"\r", all)
		check.OK(t, err)
		check.Equal(t, word, got, want)
	}
	for word, cause := range map[string]string{
		"9": "names no resource", "hdfs:///app": "names no resource", "hdfs://other/apps/*": "names no resource", "/apps/*": "names no resource",
		"hdfs:///apps/a%5B0-9%5D.zip": "names no resource", "hdfs:///apps/[": "malformed", "": "empty", "s3://b/*": "s3",
	} {
		if got, err := picked(word, all); got != "" || err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%q gave %q and %v, want %q", word, got, err, cause)
		}
	}
}

func TestAWordThatIsANameOnOneNodeIsAGlobOnNone(t *testing.T) {
	got, err := picked("hdfs:///a[1].zip", cached("nn:8020", "/a1.zip"), cached("nn:8020", "/a[1].zip"))
	check.OK(t, err)
	check.Equal(t, "what the other node loses", got, "")
}

func TestTheWorkingDirectoryIsNoGlob(t *testing.T) {
	top := t.TempDir()
	dir := filepath.Join(top, "[a]")
	check.OK(t, os.Mkdir(dir, 0o755))
	t.Chdir(dir)
	got, err := picked("lib/*.jar", cached("", dir+"/lib/x.jar", top+"/a/lib/x.jar"))
	check.OK(t, err)
	check.Equal(t, "the files", got, dir+"/lib/x.jar")
}

// FuzzSelector holds that a URL, as `cache ls` prints it, takes that resource alone, and that no word panics.
func FuzzSelector(f *testing.F) {
	f.Add(`a[1]*?{b,c}\ %41#é`)
	f.Fuzz(func(t *testing.T, name string) {
		all := cached("nn:8020", "/d/"+name, "/d/other")
		_, _ = picked(name, all)
		u, err := resource.Resource{URL: all[0].URL}.Location()
		if err != nil || u.String() != all[0].URL || name == "other" || len(all[0].URL) > 4096 {
			return
		}
		got, err := picked(all[0].URL, all)
		check.OK(t, err)
		check.Equal(t, "the resources", got, all[0].Path)
	})
}
