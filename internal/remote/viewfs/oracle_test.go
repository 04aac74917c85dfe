package viewfs

import (
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"math/rand/v2"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
)

// dice makes random tables from few names, so that their links often meet.
type dice struct{ *rand.Rand }

func (d dice) oneOf(choices ...string) string { return choices[d.IntN(len(choices))] }

func (d dice) path(least, most int, more ...string) (name string) {
	for range least + d.IntN(most-least+1) {
		name += "/" + d.oneOf(append([]string{"a", "a", "b", "b", "c_d"}, more...)...)
	}
	return name
}

func (d dice) target() string {
	return d.oneOf("hdfs://one", "hdfs://two:8020", "hdfs://three") + d.path(0, 2, "t%20t") + d.oneOf("", "", "/")
}

func (d dice) regexLink() (entry, target string) {
	links := [][2]string{
		{`^/(\w+)/b`, "hdfs://re/$1/x"},
		{`^/a/(?<user>[^/]+)`, "hdfs://re/${user}-home"},
		{`/(b)`, "hdfs://re/many-${1}"},
		{`^/(c)_`, "hdfs://host-$1/part"},
		{`^/b/(a)?`, "hdfs://re/maybe$1"},
		{`^/b(/a|/c_d)$`, "hdfs://re$0/$7"},
		{`replaceresolveddstpath:_:-#.^/(c_d)`, "hdfs://re/$1"},
		{`replaceresolveddstpath:(a)(b)?:$2$1z;replaceresolveddstpath:z:\$#.^/a/(\w+)`, "hdfs://re/$1"},
	}
	link := links[d.IntN(len(links))]
	return "linkRegex." + link[0], link[1]
}

// configuration gives keys, and the root of the view that they describe.
func (d dice) configuration() (keys map[string]string, root string) {
	keys = map[string]string{}
	root, table := "viewfs://t", "t"
	switch d.IntN(9) {
	case 0:
		root, table = "viewfs://", "default"
	case 1:
		root, keys[defaultNameKey] = "viewfs://", table
	case 2:
		root, keys["fs.defaultFS"] = "viewfs://", "viewfs://t/"
	case 3, 4, 5:
		root, keys[overloadKey] = d.oneOf("hdfs://t", "hdfs://t:8020"), overloadClass
	case 6:
		root, table = "viewfs://t:1", d.oneOf("t", "t:1")
	}
	if d.IntN(6) == 0 {
		keys[d.oneOf(ignorePortKey, nestedKey)] = d.oneOf("true", "FALSE", "false", "perhaps")
	}
	set := func(entry, target string) { keys[tablePrefix+table+"."+entry] = target }
	if d.IntN(12) == 0 {
		set("linkMergeSlash", d.target())
		if d.IntN(4) == 0 {
			set(d.oneOf("link./a", "linkFallback"), d.target())
		}
		return keys, root
	}
	for range d.IntN(6) {
		set("link."+d.path(1, 3)+d.oneOf("", "", "", "", "", "/"), d.target())
	}
	for range d.IntN(5) - 2 {
		set(d.regexLink())
	}
	if d.IntN(3) == 0 {
		set("linkFallback", d.target())
	}
	switch d.IntN(20) {
	case 0:
		set(d.oneOf("link./", "link.a", "links./a", "linkFallback./a", "linkRegex.other:a:b#.^/a"), d.target())
	case 1:
		set("homedir", "/home")
	case 2, 3:
		set("link./b/b", "viewfs://inner"+d.path(0, 1))
		keys[tablePrefix+"inner.link./a/b"] = d.target()
	}
	return keys, root
}

func whereLeads(t *testing.T, b *Backend, text string) string {
	u, err := url.Parse(text)
	check.OK(t, err)
	switch at, err := b.locate(t.Context(), cleaned(u), remote.Identity{}, nil); {
	case errors.Is(err, fs.ErrNotExist):
		return "missing"
	case err != nil:
		return "refused"
	case at.folder != nil:
		return "folder"
	default:
		return at.url.Scheme + "://" + at.url.Host + at.url.Path
	}
}

func TestPathsLeadWhereHadoopsDo(t *testing.T) {
	tableCount := 400
	if soak.On() {
		tableCount = 10_000
	}
	type question struct {
		keys      map[string]string
		url, ours string
	}
	var questions []question
	var script strings.Builder
	for seed := range uint64(tableCount) {
		d := dice{rand.New(rand.NewPCG(seed, 0))}
		keys, root := d.configuration()
		script.WriteString("new\n")
		for _, key := range slices.Sorted(maps.Keys(keys)) {
			fmt.Fprintf(&script, "set\t%s\t%s\n", key, keys[key])
		}
		backend := New(hadoopconf.FromMap(keys), nil)
		for range 12 {
			text := root + d.path(1, 5, "x", "y%20z")
			fmt.Fprintf(&script, "find\t%s\n", text)
			questions = append(questions, question{keys, text, whereLeads(t, backend, text)})
		}
	}
	asked, answered := filepath.Join(t.TempDir(), "asked"), filepath.Join(t.TempDir(), "answered")
	check.OK(t, os.WriteFile(asked, []byte(script.String()), 0o600))
	program, err := filepath.Abs("testdata/Resolve.java")
	check.OK(t, err)
	hadooptest.JavaWithYARN(t, program, asked, answered)
	text, err := os.ReadFile(answered)
	check.OK(t, err)
	answers := strings.Split(strings.TrimSuffix(string(text), "\n"), "\n")
	check.Equal(t, "answers", len(answers), len(questions))

	kinds, wrong := map[string]int{}, 0
	for i, q := range questions {
		kind, _, _ := strings.Cut(answers[i], ":")
		kinds[kind]++
		if q.ours != answers[i] && wrong < 10 {
			wrong++
			t.Errorf("%s leads to %s, and in Hadoop to %s, under %v", q.url, q.ours, answers[i], q.keys)
		}
	}
	if len(kinds) != 4 || kinds["hdfs"] < len(questions)/3 {
		t.Errorf("the tables try too little: %v", kinds)
	}
}
