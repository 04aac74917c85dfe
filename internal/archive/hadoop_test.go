package archive

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
)

const oddPattern = `lib/.*|conf\\.*`

// oddArchive is an archive that Hadoop unpacks, unless hadoopRefuses.
type oddArchive struct {
	name string
	data []byte
	// refusal has words of our error, which must come from indexing and not from a read.
	refusal       string
	hadoopRefuses bool
	// links are the members of a zip that stay symlinks.
	links []string
}

func TestSameFilesAsHadoop(t *testing.T) {
	t.Parallel()
	needTools(t, "tar", "zip", "bzip2", "python3")
	archives, trees := t.TempDir(), t.TempDir()
	cases := slices.Concat(oddZipNames(t), oddZipLayouts(t), oddZipMethods(t), oddJars(t), oddTars(t))
	for _, tc := range cases {
		check(t, os.WriteFile(filepath.Join(archives, tc.name), tc.data, 0o644))
	}
	refusals := map[string]string{}
	for line := range strings.Lines(hadooptest.JavaWithYARN(t, "testdata/Unpack.java", archives, trees, oddPattern)) {
		name, cause, _ := strings.Cut(line, "\t")
		refusals[name] = cause
	}
	for _, tc := range cases {
		t.Run(tc.name, func(t *testing.T) {
			if cause := refusals[tc.name]; (cause != "") != tc.hadoopRefuses {
				t.Fatalf("Hadoop's refusal is %q", cause)
			}
			tc.compare(t, filepath.Join(trees, tc.name))
		})
	}
}

func (tc oddArchive) compare(t *testing.T, hadoopTree string) {
	opt := Options{Name: tc.name}
	if strings.HasPrefix(tc.name, "pattern") {
		opt.Pattern, opt.JarName = regexp.MustCompile("^(?:"+oddPattern+")$"), tc.name
	}
	in := inputOf(tc.data)
	_, err := build(FormatOf(tc.name), in, opt, nil)
	if tc.refusal != "" {
		if err == nil || !strings.Contains(err.Error(), tc.refusal) {
			t.Fatalf("got the error %v, want one with %q", err, tc.refusal)
		}
		return
	}
	check(t, err)
	ix, err := decode(in.index, len(tc.data), Limits{})
	check(t, err)
	got, want := list(t, ix, in), listing{}
	if exists(hadoopTree) {
		want = listDisk(t, hadoopTree)
	}
	if len(want) == 0 && !strings.HasPrefix(tc.name, "empty") {
		t.Error("Hadoop gave nothing to compare with")
	}
	for path, it := range want {
		if slices.Contains(tc.links, path) {
			it.kind = filetree.Symlink
		}
		if have, ok := got[path]; !ok || have.kind != it.kind || have.content != it.content {
			t.Errorf("%q: got %v (present: %v), want %v", path, have, ok, it)
		}
	}
	for path, it := range got {
		if _, ok := want[path]; !ok && it.kind != filetree.Directory && path != "META-INF/MANIFEST.MF" {
			t.Errorf("Hadoop gives no %q", path)
		}
	}
}
