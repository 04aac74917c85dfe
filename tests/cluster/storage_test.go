package cluster

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path"
	"strings"

	hdfsclient "github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// stored describes the files on HDFS below a URL, by path.
func (c *cluster) stored(url string) map[string]*hdfsclient.FileInfo {
	c.t.Helper()
	found := map[string]*hdfsclient.FileInfo{}
	rig.Check(c.t, hdfs.Do(func(client *hdfsclient.Client) error {
		return client.Walk(strings.TrimPrefix(url, hdfs.URL), func(name string, info fs.FileInfo, err error) error {
			if err == nil && !info.IsDir() {
				found[name] = info.(*hdfsclient.FileInfo)
			}
			return nil
		})
	}))
	return found
}

func testLogs(c *cluster) {
	j := c.startJob(4, 4, fmt.Sprintf(`echo "own-$i" >"$LOG_DIRS/own.log"; ln -s %q "$LOG_DIRS/link"`, c.privateFile()))
	logs := func(user string, flags ...string) *rig.Command {
		return c.As(user, "logs", string(j.id)).Args(flags...)
	}
	rig.Mentions(c.t, logs(alice).Output(), "before-0", "before-3")
	rig.Mentions(c.t, logs(admin).Output(), "before-0")
	logs(bob).Run().Want(1, bob)
	follower := logs(alice, "--follow").Start()
	follower.Await("before-3")
	j.wantSuccess(0)
	equal(c.t, "lines followed", strings.Count(follower.Wait().Want(0).Stdout, "\n"), 8)

	for _, n := range c.Nodes {
		rig.Eventually(c.t, "the logs to leave the node", func() bool { return len(n.Files(string(j.id))) == 0 })
	}
	finished := logs(alice).Output()
	rig.Mentions(c.t, finished, "before-0\nafter-0\n", "own-3")
	if strings.Contains(finished, "root's own") {
		c.t.Error("a link among the logs was followed")
	}
	equal(c.t, "one task's output", logs(alice, "--task", "2", "--name", "stdout", "--raw").Output(), "before-2\nafter-2\n")
	logs(bob).Run().Want(1, bob)
	files := c.stored(c.app(j.id).LogDir)
	equal(c.t, "aggregated files", len(files), len(c.app(j.id).Nodes))
	for name, info := range files {
		if info.Owner() != alice || info.Mode().Perm()&0o007 != 0 {
			c.t.Errorf("%s is %s's, and %v", name, info.Owner(), info.Mode())
		}
	}
}

func testStaging(c *cluster) {
	local := c.File("input", noise(4, mib))
	run := func(user, tasks string) map[string]*hdfsclient.FileInfo {
		c.submit(user, "-n", tasks, "--fill", "eager", "--files", local, "cmp", "input", local).Output()
		staged := c.stored(c.remote("staging"))
		maps.DeleteFunc(staged, func(name string, info *hdfsclient.FileInfo) bool {
			return path.Base(name) != "input" || info.Owner() != user
		})
		return staged
	}
	c.wantNothingLeft() // so that both nodes get tasks
	first := run(alice, "4")
	fetched := c.sourceBytes()
	c.Command("touch", local).Output()
	if again := run(alice, "2"); len(first) != 1 || !maps.EqualFunc(first, again, func(a, b *hdfsclient.FileInfo) bool { return a.ModTime().Equal(b.ModTime()) }) {
		c.t.Errorf("an unchanged file was uploaded again: %v, then %v", first, again)
	}
	equal(c.t, "bytes fetched again", c.sourceBytes()-fetched, 0)
	for name := range first {
		rig.Mentions(c.t, name, fmt.Sprintf("%x", sha256.Sum256(noise(4, mib))))
		c.submit(bob, "--files", hdfs.URL+name, "true").Run().Want(1, "denied")
	}
	equal(c.t, "bob's own copies", len(run(bob, "1")), 1)
	rig.Check(c.t, os.WriteFile(local, noise(5, mib), 0))
	equal(c.t, "copies after a change", len(run(alice, "1")), 2)
}

func testSharedCache(c *cluster) {
	content := noise(6, 1000)
	public, private := file(c.put("lib.jar", content)), file(c.put("own.jar", noise(7, 1000)))
	rig.Check(c.t, hdfs.Chmod(c.remote("own.jar"), 0o600))
	public.ShouldBeUploaded, private.ShouldBeUploaded, public.Visibility = true, true, resource.Public
	m := c.newMaster()
	launch := m.bash("true")
	launch.Resources = []api.LocalResource{private, public}
	m.wantEnd(m.start(launch), 0)

	sum := fmt.Sprintf("%x", sha256.Sum256(content))
	entry := c.remote(path.Join("shared", sum[0:1], sum[1:2], sum[2:3], sum, "lib.jar"))
	rig.Eventually(c.t, entry, func() bool { return len(c.stored(entry)) == 1 })

	// Another user's local copy is then not uploaded.
	local := c.File("lib.jar", content)
	c.submit(bob, "--visibility", "public", "--files", local, "cmp", "lib.jar", local).Output()
	for name := range c.stored(c.remote("")) {
		if name != entry && strings.Contains(name, sum) && path.Ext(name) == ".jar" || strings.HasPrefix(name, c.remote("shared")) && path.Base(name) == "own.jar" {
			c.t.Errorf("%s was uploaded", name)
		}
	}
}
