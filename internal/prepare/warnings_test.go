package prepare

import (
	"archive/tar"
	"bytes"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func wantWarning(t *testing.T, what string, warnings []string, want string) {
	t.Helper()
	if got := strings.Join(warnings, "\n"); !strings.Contains(got, want) || want == "" && got != "" {
		t.Errorf("%s: got the warnings %q, want %q", what, got, want)
	}
}

func TestPushWarnsOfWhatStaysPacked(t *testing.T) {
	from := makeTree(t, "env.tar.xz=x", "data.csv.gz=x", "env.tar="+tarOf(t))
	for _, c := range []struct{ local, target, want string }{
		{"env.tar.xz", "x/", "x/env.tar.xz stays packed"},
		{"env.tar", "env", "/env stays packed"},
		{"env.tar", "x/", ""},
		{"data.csv.gz", "x/", ""},
	} {
		pushed, err := newSite(t, true).pushFrom(from, c.local, c.target)
		check.OK(t, err)
		wantWarning(t, c.local, pushed.Warnings, c.want)
	}
}

func TestDanglingLinksAreToldOf(t *testing.T) {
	const venv = "lib/a lib64->lib bin/python->python3 bin/python3->"
	for members, want := range map[string]string{
		venv + "/home/builder/python3":            `(2 of 3), such as "bin/python" to "/home/builder/python3"`,
		venv + "/usr/bin/python0.1 a->lib b->lib": `(2 of 5), such as "bin/python" to "/usr/bin/python0.1"`,
		venv + "/bin/sh":                          "",
		"weights->../../blobs/1 config->gone":     `(2 of 2), such as "config" to "gone"`,
		"loop->loop":                              "(1 of 1)",
		"d/f a->d/../d/f b->a stray->gone":        "",
	} {
		var content bytes.Buffer
		w := tar.NewWriter(&content)
		for member := range strings.FieldsSeq(members) {
			header := tar.Header{Name: member, Mode: 0o644}
			if name, target, isLink := strings.Cut(member, "->"); isLink {
				header = tar.Header{Name: name, Linkname: target, Typeflag: tar.TypeSymlink}
			}
			check.OK(t, w.WriteHeader(&header))
		}
		check.OK(t, w.Close())
		s := newSite(t, true)
		pushed, err := s.pushFrom(makeTree(t, "env.tar="+content.String()), "env.tar", "env.tar")
		check.OK(t, err)
		wantWarning(t, "push of "+members, pushed.Files[0].Warnings, want)

		p, err := New(hadoopconf.FromMap(nil), s.files(), nil)
		check.OK(t, err)
		indexed, err := p.Index(t.Context(), pushed.Files[0].URL)
		check.OK(t, err)
		wantWarning(t, "index of "+members, indexed.Warnings, want)

		var staged []string
		p.Warn = func(warning string) { staged = append(staged, warning) }
		original, err := s.files().Stat(t.Context(), indexed.URL)
		check.OK(t, err)
		check.OK(t, p.IndexCopy(t.Context(), original, indexed.URL))
		wantWarning(t, "staging of "+members, staged, want)
	}
}

func TestStaleIndexIsToldOfInWords(t *testing.T) {
	s := newSite(t, true)
	content := tarOf(t)
	pushed, err := s.pushFrom(makeTree(t, "env.tar="+content), "env.tar", "env.tar")
	check.OK(t, err)
	check.OK(t, os.WriteFile(s.dir+"/env.tar", slices.Concat([]byte(content), make([]byte, 512)), 0o644))
	p, err := New(hadoopconf.FromMap(nil), s.files(), nil)
	check.OK(t, err)
	changed, err := p.open(t.Context(), pushed.Files[0].URL)
	check.OK(t, err)
	_, err = p.trust.LoadIndex(t.Context(), changed, p.Limits)
	check.Error(t, err, archive.ErrStale, "replaced or changed", "yarnfs index")
	_, words, _ := strings.Cut(err.Error(), ".env.tar.yarnfs-index: ")
	check.Equal(t, "words follow the index's name", words != "" && !strings.ContainsAny(words, "0123456789"), true)
}
