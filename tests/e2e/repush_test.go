package e2e

import (
	"path"
	"path/filepath"
	"strings"
	"testing"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestPushOverANameInUse(t *testing.T) {
	t.Parallel()
	for _, source := range []string{"hdfs", "local"} {
		t.Run(source, func(t *testing.T) {
			n := newNode(t)
			dir, list := n.url("apps"), func() []string { return hdfsNames(t, n.remote("apps")) }
			if source == "local" {
				dir = n.Dir()
				list = func() []string { return strings.Fields(n.Command("ls", "-A", dir).Output()) }
			}
			push := func(version string, seed byte) {
				tree := n.Dir()
				n.Bash(`echo "$1" >start; seq 2000000 >large; echo "$1" >zz`, version).In(tree).Output()
				n.Bash(`tar -cf - start large zz | gzip -1 >env.tgz`).In(tree).Output()
				n.Yarnfs("push", filepath.Join(tree, "env.tgz"), dir+"/").Output()
				n.Yarnfs("push", n.File("model", noise(seed, 3*mib)), dir+"/").Output()
			}
			flags := []string{"--archives", dir + "/env.tgz#env", "--files", dir + "/model"}
			push("old", 1)
			n.anotherMount().Yarnfs("index", dir+"/env.tgz#env", "--", "cat", "env/start").Output()
			rig.Mentions(t, strings.Join(list(), " "), ".env.tgz.yarnfs-pack")
			job := n.lazily(flags...).Hold()
			wantLines(t, job.Bash("cat env/start").Output(), "old")

			push("new", 2)
			push("newer", 3)
			before := n.mount.Stats().SourceBytes
			wantLines(t, job.Bash("cat env/zz").Output(), "old")
			// Without the old index's windows, this would take the whole archive of 4 MB.
			atMost(t, "bytes fetched for the last member", n.mount.Stats().SourceBytes-before, mib)
			job.Bash(`cmp model "$1"; seq 2000000 | cmp - env/large`, n.File("old-model", noise(1, 3*mib))).Output()
			equal(t, "what the job was told", job.Finish().Want(0).Stderr, "")

			later := n.lazily(flags...).Script("cat env/zz").Run().Want(0)
			equal(t, "what a later job got and was told", later.Stdout+later.Stderr, "newer\n")
			equal(t, "a start pack is left", strings.Contains(strings.Join(list(), " "), "yarnfs-pack"), false)
		})
	}
}

func hdfsNames(t *testing.T, dir string) (names []string) {
	t.Helper()
	rig.Check(t, cluster.Do(func(client *hdfs.Client) error {
		children, err := client.ReadDir(dir)
		for _, child := range children {
			names = append(names, path.Base(child.Name()))
		}
		return err
	}))
	return names
}
