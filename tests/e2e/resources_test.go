package e2e

import (
	"fmt"
	"os"
	"os/user"
	"strings"
	"testing"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestVisibilityIsInferredAsMapReduceDoes(t *testing.T) {
	n := newNode(t)
	for _, name := range []string{"open", "closed", "shut/below", "dir/secret"} {
		n.put(name, []byte(name))
	}
	rig.Check(t, cluster.Chmod(n.remote("closed"), 0o640))
	rig.Check(t, cluster.Chmod(n.remote("shut"), 0o750))
	rig.Check(t, cluster.Chmod(n.remote("dir/secret"), 0o600))
	local := n.File("local", nil)
	rig.Check(t, os.Chmod(local, 0o600))

	n.lazily("--files", n.url("open")).Script(`cat open`).Output()
	public := n.mount.Resource("open")
	equal(t, "visibility", public.Visibility, resource.Public)
	equal(t, "path", public.Path, fmt.Sprintf("%s/filecache/%d/open", n.mount.Point, public.ID))

	for url, obstacle := range map[string]string{
		n.url("closed"): "closed has mode 0640", n.url("shut/below"): "shut has mode 0750",
		n.url("dir"): "secret has mode 0600", local: "local has mode 0600",
	} {
		n.lazily("--files", url, "--visibility", "public", "true").Run().Want(exitFailed, url, "not publicly accessible", obstacle)
		n.lazily("--files", url, "true").Output()
		private := n.mount.Resource(url)
		equal(t, "visibility of "+url, private.Visibility, resource.Private)
		rig.Mentions(t, private.Path, fmt.Sprintf("%s/usercache/root/filecache/%d/", n.mount.Point, private.ID))
		rig.Mentions(t, private.DiskPath, fmt.Sprintf("%s/yarnfs/usercache/root/filecache/%d/", n.mount.LocalDirs[0], private.ID))
	}
}

func TestPublicIsSharedAndPrivateIsNot(t *testing.T) {
	n := newNode(t)
	url := n.put("data", []byte("words"))
	for _, visibility := range []string{"public", "private"} {
		for _, uid := range []int{0, rig.Nobody} {
			output := n.lazily("--files", url, "--visibility", visibility).As(uid).Script(`cat data`).Output()
			equal(t, "content", output, "words")
		}
	}
	all := n.mount.List()
	equal(t, "copies", len(all), 3)
	nobody, err := user.LookupId(fmt.Sprint(rig.Nobody))
	rig.Check(t, err)
	for _, r := range all {
		for _, path := range []string{r.Path, r.DiskPath} {
			readable := n.Command("cat", path).As(rig.Nobody).Run().Status == 0
			equal(t, "nobody can read "+path, readable, r.Visibility == resource.Public || r.User == nobody.Username && path == r.Path)
		}
	}
	var seen []resource.Status
	n.mount.Yarnfs("cache", "ls", "--json").As(rig.Nobody).JSON(&seen)
	equal(t, "copies that nobody is shown", len(seen), 2)
}

func TestApplicationResourcesEndWithTheLastLease(t *testing.T) {
	n := newNode(t)
	url := n.put("data", []byte("words"))
	hold := func(app string) *rig.Job {
		return n.lazily("--files", url, "--visibility", "application", "--app", app).Hold()
	}
	first, second := hold("application_1_0001"), hold("application_1_0001")
	r := n.mount.Resource("data")
	equal(t, "leases", r.Leases, 2)
	equal(t, "path", r.Path, fmt.Sprintf("%s/usercache/root/appcache/application_1_0001/filecache/%d/data", n.mount.Point, r.ID))
	other := hold("application_1_0002")
	equal(t, "copies", len(n.mount.List()), 2)

	first.Finish().Want(0)
	equal(t, "content", string(read(t, second.Path("data"))), "words")
	second.Finish().Want(0)
	equal(t, "the application that is left", n.mount.Resource("data").App, "application_1_0002")
	other.Finish().Want(0)
	rig.Eventually(t, "the copy to leave the disk", func() bool { _, err := os.Lstat(r.DiskPath); return err != nil })
	equal(t, "copies", len(n.mount.List()), 0)
}

func TestTimestampIsChecked(t *testing.T) {
	n := newNode(t)
	url, modified := n.put("data", []byte("words")), time.UnixMilli(1_600_000_000_000)
	rig.Check(t, cluster.Do(func(c *hdfs.Client) error { return c.Chtimes(n.remote("data"), modified, modified) }))
	lease := func(id string, timestamp int64) (control.Lease, error) {
		return n.mount.Client.Lease(n.mount.Context(), id, control.LeaseRequest{
			Fill: resource.FillEager, Resources: []resource.Resource{{URL: url, Type: resource.File, Timestamp: timestamp}},
		})
	}
	_, err := lease("wrong", modified.UnixMilli()+1)
	rig.Mentions(t, fmt.Sprint(err), url, "changed on src filesystem", "expected")
	equal(t, "leases after a refusal", n.mount.Stats().Leases, 0)

	first, err := lease("first", modified.UnixMilli())
	rig.Check(t, err)
	calls := n.mount.Stats().NameNodeCalls
	again, err := lease("again", modified.UnixMilli())
	rig.Check(t, err)
	equal(t, "id", again.Resources[0].ID, first.Resources[0].ID)
	equal(t, "NameNode calls for a known version", n.mount.Stats().NameNodeCalls-calls, 0)

	n.put("data", []byte("newer"))
	newer, err := lease("newer", 0)
	rig.Check(t, err)
	equal(t, "the new version", string(read(t, newer.Resources[0].Path)), "newer")
	equal(t, "the old version", string(read(t, first.Resources[0].Path)), "words")
}

func TestLinkNames(t *testing.T) {
	n := newNode(t)
	one, two := n.put("dir/one", []byte("1\n")), n.put("dir/two", []byte("2\n"))
	n.put("dir/.hidden", nil)
	n.put("odd name%?", []byte("odd\n"))
	archive := n.putFile(packed(n.Rig, "a.zip", `mkdir lib; echo 3 >lib/three; echo 4 >four`))
	local := n.File("local", []byte("5\n"))
	for _, c := range []struct {
		flags []string
		want  string
	}{
		{[]string{"--files", one + "," + two + "#second"}, "./one 1 ./second 2"},
		{[]string{"--files", one + "#a/b/c", "--files", two + "#a/d"}, "./a/b/c 1 ./a/d 2"},
		{[]string{"--files", one + "," + one + "," + one + "#again"}, "./again 1 ./one 1"},
		{[]string{"--files", n.url("dir/*")}, "./one 1 ./two 2"},
		{[]string{"--files", n.url("d?r/t*") + "," + n.url("dir/{one,none}#first")}, "./first 1 ./two 2"},
		{[]string{"--archives", archive}, "./a.zip/four 4 ./a.zip/lib/three 3"},
		{[]string{"--archives", archive + "#x/*"}, "./four 4 ./lib/three 3"},
		{[]string{"--files", "hdfs://" + n.remote("dir/one")}, "./one 1"},
		{[]string{"--files", n.url("odd%20name%25?")}, "./odd name%? odd"},
		{[]string{"--files", "file://" + local + "#url," + strings.TrimPrefix(local, n.Root+"/") + "#relative"}, "./relative 5 ./url 5"},
	} {
		wantLines(t, n.lazily(c.flags...).Script(`find -L . -type f | sort | while read -r f; do echo "$f"; cat "$f"; done`).Output(), c.want)
	}
	rig.Check(t, cluster.Mkdir(n.remote("empty"), 0o755))
	n.lazily("--files", n.url("empty/*"), "true").Run().Want(0, "warning", "empty/* matches nothing")
	n.lazily("--files", n.url("dir/*.jar"), "true").Run().Want(exitFailed, "dir/*.jar: no such file, and as a glob it matches nothing")
}
