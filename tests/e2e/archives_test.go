package e2e

import (
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestArchiveGivesTheTreeOfRealExtraction(t *testing.T) {
	t.Parallel()
	for seed, name := range some(4, "a.zip", "a.tar", "a.tar.gz", "indexed.tgz", "a.jar", "indexed.tar", "indexed.tar.gz") {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			source := n.Dir()
			randomTree(t, source, byte(seed), true)
			if name == "a.zip" || name == "a.jar" { // there it would follow YARN, and not unzip
				rig.Check(t, os.Remove(filepath.Join(source, "dangling")))
			}
			archive := pack(n.Rig, source, name)
			want, url := unpack(n.Rig, archive), n.putFile(archive)
			if strings.HasPrefix(name, "indexed") {
				n.Yarnfs("index", url).Output()
			}

			job := n.lazily("--archives", url+"#x").Hold()
			tree := job.Path("x")
			if name == "a.tar.gz" { // the one pass has completed it, so its link may skip the mount
				tree = n.mount.Resource(name).Path
			} else {
				equal(t, "the link leads into the mount", n.mount.Serves(tree), true)
				n.wantState(name, resource.Partial)
			}
			wantSameRanges(t, tree+"/large", read(t, want+"/large"), byte(seed))
			wantSameTree(t, tree, want, allFacts)

			n.mount.AwaitComplete(name)
			later := n.lazily("--archives", url+"#x").Hold()
			equal(t, "a later link leads into the mount", n.mount.Serves(later.Path("x")), false)
			wantSameTree(t, later.Path("x"), want, allFacts)
			equal(t, "warnings", job.Stderr()+later.Stderr(), "")
		})
	}
}

func TestDirectoryIsGivenWhole(t *testing.T) {
	n := newNode(t)
	local := filepath.Join(n.Dir(), "local")
	rig.Check(t, os.Mkdir(local, 0o755))
	randomTree(t, local, 20, false)
	rig.Check(t, filepath.WalkDir(local, func(path string, entry fs.DirEntry, err error) error {
		name := "remote" + strings.TrimPrefix(path, local)
		if err == nil && entry.IsDir() {
			return cluster.Mkdir(n.remote(name), 0o755)
		}
		n.put(name, read(t, path))
		return err
	}))
	for _, inMount := range []bool{true, false} {
		job := n.lazily("--files", local+","+n.url("remote")).Hold()
		for link, facts := range map[string]treeFacts{"local": allFacts, "remote": {}} {
			equal(t, link+" leads into the mount", n.mount.Serves(job.Path(link)), inMount)
			wantSameTree(t, job.Path(link), local, facts)
			n.mount.AwaitComplete(link)
		}
	}
}

func TestSparseMembers(t *testing.T) {
	t.Parallel()
	for _, name := range some(1, "pax.tgz", "gnu.tar", "gnu.tar.gz") {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			archive := packed(n.Rig, name, `truncate -s 3M only-hole holes
				for at in 100 700 1500; do head -c 5000 /dev/urandom | dd of=holes bs=1K seek=$at conv=notrunc status=none; done`)
			want := unpack(n.Rig, archive)
			n.Yarnfs("push", archive, n.url(name)).Output()
			for range 2 { // through the mount, then from the disk
				job := n.lazily("--archives", n.url(name)+"#x").Hold()
				wantSameRanges(t, job.Path("x/holes"), read(t, want+"/holes"), 1)
				wantSameTree(t, job.Path("x"), want, allFacts)
				n.mount.AwaitComplete(name)
			}
		})
	}
}

func TestPatternUnpacksMatchesBesideTheJar(t *testing.T) {
	n := newNode(t)
	jar := packed(n.Rig, "job.jar", `mkdir lib classes other; echo 1 >lib/a.jar; echo 2 >classes/B.class; echo 3 >other/lib`)
	url := n.putFile(jar)
	output := n.lazily("--archives", url+"#j", "--pattern", "(classes/|lib/).*").
		Script(`cmp j/job.jar "$1"; find j/ -type f | sort; cat j/lib/a.jar`, jar).Output()
	wantLines(t, output, "j/classes/B.class j/job.jar j/lib/a.jar 1")
	equal(t, "type", n.mount.Resource("job.jar").Type, resource.Pattern)

	// The pattern and the type are both part of a resource's identity.
	output = n.lazily("--archives", url+"#j", "--pattern", "other/.*", "--files", url).
		Script(`cmp job.jar "$1"; find j/ -type f | sort`, jar).Output()
	wantLines(t, output, "j/job.jar j/other/lib")
	equal(t, "resources", len(n.mount.List()), 3)
}

func TestUnknownExtensionStaysPacked(t *testing.T) {
	n := newNode(t)
	result := n.lazily("--archives", n.put("env.rar", []byte("packed"))).Script(`cat env.rar`).Run()
	equal(t, "content", result.Want(0, "warning", "env.rar stays packed").Stdout, "packed")
}

// Hadoop's own jars were made by Maven's jar and shade plug-ins.
func TestJarsThatMavenMade(t *testing.T) {
	n := newNode(t)
	cache, err := os.UserCacheDir()
	rig.Check(t, err)
	for _, pattern := range some(1, "hadoop-auth-*.jar", "hadoop-shaded-protobuf*.jar") {
		jars, _ := filepath.Glob(filepath.Join(cache, "yarnfs-hdfs-jars", pattern))
		if len(jars) != 1 {
			t.Fatalf("the fixture's jars that match %s: %q", pattern, jars)
		}
		job := n.lazily("--archives", n.putFile(jars[0])+"#x").Hold()
		wantSameTree(t, job.Path("x"), unpack(n.Rig, jars[0]), allFacts)
	}
}
