package viewfs

import (
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/local"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

// backendFor reads pairs of a key and its value. A key that starts with "link" is an entry of the table t.
func backendFor(t *testing.T, pairs ...string) *Backend {
	keys := map[string]string{}
	for pair := range slices.Chunk(pairs, 2) {
		if strings.HasPrefix(pair[0], "link") {
			pair[0] = tablePrefix + "t." + pair[0]
		}
		keys[pair[0]] = pair[1]
	}
	files := new(local.Backend)
	t.Cleanup(files.Close)
	return New(hadoopconf.FromMap(keys), remote.Client{scheme.File: files})
}

func viewOf(t *testing.T, pairs ...string) remote.ReadWriter {
	opened, err := backendFor(t, pairs...).Open(&url.URL{Scheme: "viewfs", Host: "t"}, remotetest.Me(t))
	check.OK(t, err)
	return opened
}

// folderWith makes files that hold their own names, and returns the folder's URL.
func folderWith(t *testing.T, names ...string) string {
	dir := t.TempDir()
	for _, name := range names {
		check.OK(t, os.MkdirAll(path.Dir(dir+"/"+name), 0o755))
		check.OK(t, os.WriteFile(dir+"/"+name, []byte(name), 0o644))
	}
	return "file://" + dir
}

func TestUnsupportedLinksAreRefusedByNameAndSpoilNoOther(t *testing.T) {
	good := folderWith(t, "file")
	v := viewOf(t, "link./good", good, "linkFallback", good,
		"linkNfly.minReplication=2./nfly", good+","+good, "linkMerge./merged", good+","+good,
		"link./bucket", "s3a://bucket/x", "link./loop", "viewfs://t/loop", "link./relative", "x/y",
		"linkRegex.^/ahead/(?!x)", good, "linkRegex.^/class/[a-z&&[^b]]", good)
	for dir, word := range map[string]string{"nfly": "linkNfly", "merged": "linkMerge", "bucket": "s3a://", "ahead": "RE2", "class": "RE2"} {
		_, err := v.Stat(t.Context(), "/"+dir+"/file")
		check.Error(t, err, remote.ErrUnsupported, "viewfs://t/"+dir+"/file", word, tablePrefix+"t.link")
	}
	_, err := v.Stat(t.Context(), "/loop/file")
	check.Error(t, err, nil, "loop")
	_, err = v.Stat(t.Context(), "/relative/file")
	check.Error(t, err, nil, "absolute path")
	remotetest.WantContent(t, v, remotetest.Stat(t, v, "/good/file"), []byte("file"))
	remotetest.WantContent(t, v, remotetest.Stat(t, v, "/file"), []byte("file"))

	top, err := v.List(t.Context(), "/")
	check.OK(t, err)
	check.Equal(t, "the root", strings.Join(slices.Sorted(maps.Keys(top)), " "), "bucket file good loop merged nfly relative")
	_, err = v.List(t.Context(), top["nfly"].Path)
	check.Error(t, err, remote.ErrUnsupported, "linkNfly")
}

func TestListingAgreesWithStatAcrossLinks(t *testing.T) {
	outer, other := folderWith(t, "plain", "nested/hidden", "matched"), folderWith(t, "shown")
	v := viewOf(t, "link./top/a", outer, "link./top/a/nested", other, "linkRegex.^/top/a/match.*", other+"/shown",
		"link./top/dangling", other+"/missing", "link./top/file", outer+"/plain", "linkFallback", folderWith(t, "top/own", "top/a/hidden"))
	for dir, want := range map[string]string{"/": "top", "/top": "a file own", "/top/a": "matched nested plain", "/top/a/nested": "shown"} {
		children, err := v.List(t.Context(), dir)
		check.OK(t, err)
		check.Equal(t, dir, strings.Join(slices.Sorted(maps.Keys(children)), " "), want)
		for name, info := range children {
			check.Equal(t, name, info, remotetest.Stat(t, v, path.Join(dir, name)))
		}
	}
}

func TestAFileIsReadWhereItWasFound(t *testing.T) {
	file := remotetest.Stat(t, viewOf(t, "link./a", folderWith(t, "file")), "/a/file")
	for _, later := range []remote.ReadWriter{viewOf(t, "link./a", folderWith(t, "file/other")), viewOf(t)} {
		remotetest.WantContent(t, later, file, []byte("file"))
		check.OK(t, later.Verify(t.Context(), file))
	}
}

func TestTheTableItselfCannotBeChanged(t *testing.T) {
	ctx, links := t.Context(), []string{"link./top/a", folderWith(t, "file"), "link./top/b", "hdfs://elsewhere/b"}
	v := viewOf(t, links...)
	check.OK(t, v.MkdirAll(ctx, "/top", 0o755))
	for _, name := range []string{"/top", "/top/a"} {
		check.Error(t, v.RemoveAll(ctx, name), fs.ErrPermission, "mount table")
		check.Error(t, v.Rename(ctx, name, "/top/a/new"), fs.ErrPermission)
		check.Error(t, v.Rename(ctx, "/top/a/file", name), fs.ErrPermission)
	}
	check.Error(t, v.Rename(ctx, "/top/a/file", "/top/b/file"), remote.ErrUnsupported)
	check.Error(t, v.MkdirAll(ctx, "/top/new", 0o755), nil, "no link for /top/new")

	fallback := folderWith(t)
	file := remotetest.Write(t, viewOf(t, "link./top/a", fallback, "linkFallback", fallback), "/top/new", nil)
	check.Equal(t, "a new file in a folder of the table", file.Target, fallback+"/top/new")
}

func TestHDFSURLs(t *testing.T) {
	const link, wrong = tablePrefix + "t.link./a", tablePrefix + "t.wrong"
	stored := folderWith(t, "README", "mount-table.x.xml")
	for version, host := range map[string]string{"9": "old", "10": "stored"} {
		text := "<configuration><property><name>" + link + "</name><value>hdfs://" + host + "/b</value></property></configuration>"
		check.OK(t, os.WriteFile(strings.TrimPrefix(stored, "file://")+"/mount-table."+version+".xml", []byte(text), 0o644))
	}
	for _, c := range []struct {
		want string
		keys []string
	}{
		{"hdfs://t:8020/a/x", nil},
		{"hdfs://t:8020/a/x", []string{"fs.AbstractFileSystem.hdfs.impl", "org.apache.hadoop.fs.viewfs.ViewFs"}},
		{"hdfs://real/b/x", []string{overloadKey, overloadClass}},
		{"hdfs://real/b/x", []string{overloadKey, lenientClass}},
		{"refused", []string{overloadKey, overloadClass, wrong, "x"}},
		{"hdfs://t:8020/a/x", []string{overloadKey, lenientClass, wrong, "x"}},
		{"hdfs://stored/b/x", []string{overloadKey, overloadClass, storedKey, stored}},
		{"hdfs://old/b/x", []string{overloadKey, overloadClass, storedKey, stored + "/mount-table.9.xml"}},
		{"hdfs://real/b/x", []string{overloadKey, overloadClass, storedKey, folderWith(t)}},
		{"refused", []string{overloadKey, overloadClass, storedKey, stored + "/missing"}},
		{"hdfs://t:8020/a/x", []string{overloadKey, lenientClass, storedKey, stored + "/missing"}},
		{"refused", []string{overloadKey, overloadClass, storedKey, stored, loaderKey, "com.example.Loader"}},
	} {
		b := backendFor(t, append(c.keys, link, "hdfs://real/b")...)
		check.Equal(t, strings.Join(c.keys, " "), whereLeads(t, b, "hdfs://t:8020/a/x"), c.want)
	}
}

func TestReachNamesTheClustersThatNeedTokens(t *testing.T) {
	for root, keys := range map[string][]string{"viewfs://t": nil, "hdfs://t": {overloadKey, overloadClass}} {
		b := backendFor(t, append(keys, "link./a", "hdfs://outer/a", "link./a/b", "hdfs://inner/b", "link./c/d", "hdfs://other/",
			"link./s3", "s3a://bucket/", "linkRegex.^/r/(\\w+)", "hdfs://$1/r", "linkFallback", "hdfs://fallback/")...)
		for name, want := range map[string]string{
			"/c/d/file": "other", "/a/file": "outer", "/a/b/file": "inner outer", "/a/*": "inner outer", "/r/named/file": "fallback named",
			"/elsewhere": "fallback", "/s3/file": "", "": "fallback inner other outer",
		} {
			urls, err := b.Reach(t.Context(), []string{root + name}, remote.Identity{})
			check.OK(t, err)
			for i, text := range urls {
				urls[i] = strings.Split(text, "/")[2]
			}
			check.Equal(t, root+name, strings.Join(slices.Compact(urls), " "), want)
		}
	}
}

func FuzzTable(f *testing.F) {
	f.Add("link./a", "hdfs://one/x", "link./a/b/c", "/a/b/x")
	f.Add(`linkRegex.replaceresolveddstpath:_:$1#.^/(?<u>\w+)`, "hdfs://one/${u}/$2", "linkNfly../n", "/a_b/c")
	f.Add("linkMergeSlash", "viewfs://t/", "homedir", "/")
	f.Fuzz(func(t *testing.T, entry, target, other, name string) {
		conf := new(hadoopconf.Config).Set(tablePrefix+"t."+entry, target).Set(tablePrefix+"t."+other, "hdfs://two/")
		b, u := New(conf, nil), cleaned(&url.URL{Scheme: "viewfs", Host: "t", Path: name})
		at, err := b.locate(t.Context(), u, remote.Identity{}, nil)
		if err == nil && (at.url.Path != path.Join("/", at.url.Path) || at.folder == nil && at.url.Scheme == "viewfs") {
			t.Errorf("%s leads to %s", u, at.url)
		}
		_, _ = b.Reach(t.Context(), []string{u.String()}, remote.Identity{})
	})
}

// A regex that RE2 lacks is refused for the paths that start with its prefix, so none that matches may start otherwise.
func TestPrefixOfARegex(t *testing.T) {
	for source, want := range map[string]string{
		`^/user/(?!x)`: "/user/", `^/users?/`: "/user", `^/a(b|c)`: "/a", `^/a|/b`: "", `^/a[(]|/b`: "", `/a`: "", `^/ab{0,1}`: "/a",
	} {
		check.Equal(t, source, prefixOf(source), want)
	}
}
