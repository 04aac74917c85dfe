package e2e

import (
	"archive/zip"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"testing"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/prepare"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// TestNameNodeCalls has a cluster to itself, since it goes by the NameNode's own counters.
func TestNameNodeCalls(t *testing.T) {
	t.Parallel()
	const jars, few = 300, 10
	r := rig.New(t)
	c := hadooptest.New(t, hadooptest.Options{Benchmark: true})
	r.Env = append(r.Env, "HADOOP_CONF_DIR="+c.ConfDir)
	m := r.Mount(rig.MountOptions{Conf: c.ConfDir})
	within := func(what string, limit int64, cmd *rig.Command) string {
		t.Helper()
		before, err := c.Counters()
		rig.Check(t, err)
		output := cmd.Output()
		after, err := c.Counters()
		rig.Check(t, err)
		t.Log(what, after.NameNodeCalls-before.NameNodeCalls)
		atMost(t, "NameNode calls for "+what, after.NameNodeCalls-before.NameNodeCalls, limit)
		return output
	}
	local := r.Dir()
	for i := range jars {
		var jar bytes.Buffer
		w := zip.NewWriter(&jar)
		rig.Check(t, errors.Join(w.SetComment(fmt.Sprint(i)), w.Close(), os.WriteFile(fmt.Sprintf("%s/%d.jar", local, i), jar.Bytes(), 0o644)))
	}
	const dir = "/a/b/c/d/e/f/g/h/i/lib"
	var pushed []prepare.Prepared
	// A file takes seven, and its close is repeated until the DataNode has reported.
	rig.Check(t, json.Unmarshal([]byte(within("a push", 11*jars, r.Yarnfs("push", "--json", local, c.URL+dir))), &pushed))
	equal(t, "the files pushed", len(pushed), jars)

	run := func(flags ...string) *rig.Command {
		return m.Run("--libjars", c.URL+dir+"/*").Args(flags...).Script("sha1sum *.jar | cut -c-40 | sort -u | wc -l")
	}
	// A new jar takes two calls to open, and one after its fetch to see that it is unchanged.
	for _, flags := range [][]string{nil, {"--visibility", "private"}} {
		wantLines(t, within("new jars", 3*jars+3*few, run(append(flags, "--fill", "eager")...)), "300")
		wantLines(t, within("cached jars", few, run(flags...)), "300")
	}
	// Without nodes, the calls are the submitter's alone.
	idle := r.Cluster(rig.ClusterOptions{})
	within("a submission", 3*few, idle.As("root", "submit", "--detach", "--libjars", c.URL+dir+"/*", "true"))
}

// A listing shows a file to anyone who may read its folder.
func TestAListingProvesNoRightToRead(t *testing.T) {
	n := newNode(t)
	n.put("lib/a.jar", []byte("old"))
	n.put("lib/b.jar", []byte("b"))
	run := func(user string) *rig.Command {
		return n.mount.Run("--fill", "eager", "--libjars", n.url("lib/*")).Env("HADOOP_USER_NAME=" + user).Script("cat a.jar")
	}
	wantLines(t, run("bob").Output(), "old")
	n.put("lib/a.jar", []byte("new"))
	wantLines(t, run("bob").Output(), "new")

	// The mode stays open, so the cached copy is public, and only the NameNode knows of the exception.
	rig.Check(t, cluster.Do(func(client *hdfs.Client) error {
		return client.ModifyAclEntries(n.remote("lib/b.jar"), []hdfs.AclEntry{{Type: hdfs.AclUserEntry, Name: "bob"}})
	}))
	run("bob").Run().Want(exitFailed, "b.jar", "denied")
	rig.Check(t, cluster.Chmod(n.remote("lib/a.jar"), 0o600))
	wantLines(t, run("root").Output(), "new")
	run("carol").Run().Want(exitFailed, "a.jar", "denied")
}
