package e2e

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// wantRefused checks that a job does not start, says why in one line, and leaves nothing half-made.
func (n *node) wantRefused(flags []string, message ...string) {
	n.t.Helper()
	result := n.lazily(flags...).Args("--", "echo", "started").Run().Want(exitFailed, message...)
	equal(n.t, "stdout", result.Stdout, "")
	equal(n.t, "lines of the message", strings.Count(result.Stderr, "\n"), 1)
	equal(n.t, "leases", n.mount.Stats().Leases, 0)
	workDirs, _ := filepath.Glob(n.TmpDir + "/*")
	equal(n.t, "working directories", len(workDirs), 0)
}

func (n *node) wantEmptyCache() {
	n.t.Helper()
	equal(n.t, "resources", len(n.mount.List()), 0)
	rig.Eventually(n.t, "the disk to be cleared", func() bool {
		left, _ := filepath.Glob(n.mount.LocalDirs[0] + "/yarnfs/filecache/*")
		return len(left) == 0
	})
}

func files(url string) []string    { return []string{"--files", url} }
func archives(url string) []string { return []string{"--archives", url} }

// tarOf makes what tar itself would not.
func tarOf(t *testing.T, headers ...tar.Header) []byte {
	t.Helper()
	var out bytes.Buffer
	w := tar.NewWriter(&out)
	for _, h := range headers {
		rig.Check(t, w.WriteHeader(&h))
	}
	rig.Check(t, w.Close())
	return out.Bytes()
}

func TestMissingAndUnreadableSources(t *testing.T) {
	n := newNode(t)
	n.wantRefused(files(n.url("missing")), n.url("missing"), "not exist")
	n.wantRefused(files(n.url("missing/*")), n.url("missing"), "not exist")
	n.wantRefused(archives(n.Root+"/missing.zip"), n.Root+"/missing.zip", "no such file")

	secret := n.put("secret", []byte("words"))
	rig.Check(t, cluster.Chmod(n.remote("secret"), 0o600))
	n.wantRefused(append(files(secret), "--user", "alice"), secret, "denied", "alice")
	local := n.File("secret", nil)
	rig.Check(t, os.Chmod(local, 0o600))
	n.lazily("--files", local, "true").As(rig.Nobody).Run().Want(exitFailed, local, "denied")
	n.wantEmptyCache()

	n.wantRefused(files(n.put("good", nil)+","+n.url("missing")), n.url("missing"))
}

func TestTruncatedAndNonArchives(t *testing.T) {
	n := newNode(t)
	for _, name := range some(2, "a.zip", "a.tar.gz", "a.tar") {
		whole := read(t, packed(n.Rig, name, `head -c 300K /dev/urandom >data`))
		cut := n.put("cut/"+name, whole[:len(whole)/2])
		n.wantRefused(archives(cut), cut, "truncated")
		text := n.put("text/"+name, bytes.Repeat([]byte("<html>not found</html>\n"), 100))
		n.wantRefused(archives(text), text, "not a")
		n.Yarnfs("index", text).Run().Want(1, text, "not a")
		empty := n.put("empty/"+name, nil)
		n.wantRefused(archives(empty), empty)
	}
	n.wantEmptyCache()

	// A refusal is not remembered once the source is mended.
	mended := n.put("cut/a.zip", read(t, packed(n.Rig, "a.zip", `echo hello >small`)))
	wantLines(t, n.lazily("--archives", mended).Script(`cat a.zip/small`).Output(), "hello")
}

func TestDamagedMemberIsNeverServed(t *testing.T) {
	n := newNode(t)
	archive := read(t, packed(n.Rig, "a.zip", `seq 100000 >numbers`))
	archive[len(archive)/2] ^= 1
	url := n.put("a.zip", archive)
	result := n.lazily("--archives", url).Script(`cat a.zip/numbers`).Run().Want(1, "Input/output error", url, "numbers", "corrupt")
	equal(t, "bytes served", len(result.Stdout), 0)
}

func TestMembersCannotLeaveTheirFolder(t *testing.T) {
	n := newNode(t)
	outside := n.Dir()
	for name, headers := range map[string][]tar.Header{
		"../escaped":   {{Name: "../escaped"}},
		"link/escaped": {{Name: "link", Typeflag: tar.TypeSymlink, Linkname: outside}, {Name: "link/escaped"}},
		"hard":         {{Name: "hard", Typeflag: tar.TypeLink, Linkname: "../escaped"}},
	} {
		url := n.put("a.tar", tarOf(t, headers...))
		n.wantRefused(archives(url), url, name, "unsafe")
	}
	var zipped bytes.Buffer
	w := zip.NewWriter(&zipped)
	_, err := w.Create("a/../../escaped")
	rig.Check(t, err)
	rig.Check(t, w.Close())
	n.wantRefused(archives(n.put("a.zip", zipped.Bytes())), "a.zip", "a/../../escaped", "unsafe")
	n.wantEmptyCache()
	equal(t, "escaped files", n.Command("find", outside, n.mount.LocalDirs[0], "-name", "escaped").Output(), "")
}

func TestClashingLinks(t *testing.T) {
	n := newNode(t)
	a, b := n.put("a/name", nil), n.put("b/name", nil)
	n.wantRefused(files(a+","+b), a, b, `"name"`, "#name")
	n.wantRefused(files(a+"#x,"+b+"#x/y"), a, b, "inside")
	n.lazily("--files", a+"#"+strings.Repeat("n", 256), "true").Run().Want(exitUsage, a, "too long", "255")
	n.wantRefused(files(n.url("a/*")+","+n.url("b/*")), a, b, `"name"`)
	archive := n.putFile(packed(n.Rig, "c.zip", "touch name"))
	n.wantRefused(append(files(a), archives(archive+"#*")...), a, archive, `"name"`)
	n.wantRefused(files(a+"#*"), a, "directory or an archive")
}

func TestLimits(t *testing.T) {
	n := newNode(t, "yarnfs.limit.entries=300", "yarnfs.limit.unpacked-bytes=1m")
	for _, extension := range []string{".zip", ".tar.gz"} {
		many := n.putFile(packed(n.Rig, "many"+extension, `touch {1..301}`))
		n.wantRefused(archives(many), many, "300", "entries")
		large := n.putFile(packed(n.Rig, "large"+extension, `truncate -s 2M zeros`))
		n.wantRefused(archives(large), large, "more than 1.0 MiB")
	}
	long := n.put("long.tar", tarOf(t, tar.Header{Name: strings.Repeat("n", 256)}))
	n.wantRefused(archives(long), long, "limit", "255")
	deep := n.put("deep.tar", tarOf(t, tar.Header{Name: strings.Repeat("d/", 257) + "f"}))
	n.wantRefused(archives(deep), deep, "limit", "256")
	n.wantEmptyCache()
}

func TestLimitsNameTheKeyThatRaisesThem(t *testing.T) {
	n := newNode(t, "yarnfs.limit.entries=2", "yarnfs.limit.unpacked-bytes=1k")
	n.wantRefused(archives(packed(n.Rig, "many.zip", `touch a b c`)), "yarnfs.limit.entries")
	n.wantRefused(archives(packed(n.Rig, "large.zip", `truncate -s 2K zeros`)), "yarnfs.limit.unpacked-bytes")
}

func TestSourceChangesUnderAJob(t *testing.T) {
	t.Parallel()
	old, other := noise(1, 5*mib), noise(2, 5*mib)
	for name, change := range map[string]func(n *node, local string) error{
		"hdfs replaced":  func(n *node, _ string) error { return cluster.Put(n.remote("data"), other) },
		"hdfs deleted":   func(n *node, _ string) error { return cluster.Remove(n.remote("data")) },
		"file rewritten": func(_ *node, local string) error { return os.WriteFile(local, other, 0o644) },
		"file truncated": func(_ *node, local string) error { return os.Truncate(local, 3*mib) },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			source := n.File("data", old)
			if strings.HasPrefix(name, "hdfs") {
				source = n.putFile(source)
			}
			job := n.lazily("--files", source).Hold()
			equal(t, "the start is right", job.Bash(`head -c 4096 data`).Output() == string(old[:4096]), true)
			rig.Check(t, change(n, source))

			// DataNodes keep a deleted file's blocks for a while, so the old version may still come whole.
			result := job.Bash(`cat data`).Run()
			if !bytes.HasPrefix(old, []byte(result.Stdout)) || len(result.Stdout) < 4096 {
				t.Fatalf("the %d bytes read are not the start of the leased version", len(result.Stdout))
			}
			if len(result.Stdout) < len(old) || strings.HasPrefix(name, "file") {
				result.Want(1, "Input/output error")
				job.Finish().Want(0, source, "changed")
			}
		})
	}
}

func TestSourceIsDeletedBeforeItsFirstRead(t *testing.T) {
	n := newNode(t)
	url := n.put("data", noise(1, mib))
	job := n.lazily("--files", url).Hold()
	rig.Check(t, cluster.Remove(n.remote("data")))
	n.put("data", []byte("newer"))
	equal(t, "bytes served", job.Bash(`cat data`).Run().Want(1, "Input/output error").Stdout, "")
	rig.Mentions(t, n.mount.Resource("data").LastError, "deleted or replaced")
	equal(t, "what the next job reads", n.lazily("--files", url).Script(`cat data`).Output(), "newer")
	job.Finish().Want(0, url, "deleted or replaced")
}
