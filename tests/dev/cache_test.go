package dev

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

type nodeResource struct {
	Node, Error string
	resource.Status
}

// cache names the resource manager by its flag, since the machine may have a mount of its own.
func (c *cluster) cache(args ...string) *rig.Command {
	return c.Yarnfs("cache").Args(args...).Args("--rm", c.url)
}

func decode(t *testing.T, r rig.Result) (all []nodeResource) {
	t.Helper()
	rig.Check(t, json.Unmarshal([]byte(r.Stdout), &all))
	return all
}

// mountOf finds a node's mount as a user would, in what dev has printed.
func (c *cluster) mountOf(node string) (socket string, stats func() control.Stats) {
	c.t.Helper()
	found := regexp.MustCompile(`--socket '(.*)'  # ` + node + "\n").FindStringSubmatch(c.process.Stdout())
	if found == nil {
		c.t.Fatalf("no socket for %s in %q", node, c.process.Stdout())
	}
	client := control.NewClient(found[1])
	c.t.Cleanup(client.Close)
	return found[1], func() control.Stats {
		s, err := client.Stats(c.t.Context())
		rig.Check(c.t, err)
		return s
	}
}

func testCache(t *testing.T, c *cluster, nodes []api.Node) {
	dir := c.Dir()
	c.Bash(`echo in >x; tar -czf env.tgz x; echo one >a1; echo two >'a[1]'`).In(dir).Output()
	flags := []string{"--archives", dir + "/env.tgz#env", "--files", dir + "/a1," + dir + "/a[1]"}
	warmed := decode(t, c.cache("warm", "--json").Args(flags...).Run().Want(0, "warm: 100%, 2 of 2 nodes done"))
	equal(t, "the copies", len(warmed), 6)
	for _, r := range warmed {
		if r.State != resource.Complete || r.Leases != 0 || r.Visibility != resource.Private {
			t.Errorf("warm gave %+v", r)
		}
	}
	socket, first := c.mountOf(nodes[0].ID)
	_, second := c.mountOf(nodes[1].ID)
	fetched := func() int64 { return first().SourceBytes + second().SourceBytes }
	before := fetched()
	job := c.submit(flags...).Script(`cat env/x a1 'a[1]'; while [ -e "$1" ]; do sleep 0.05; done`, dir+"/x").Start()
	job.Await("in\none\ntwo\n")
	equal(t, "what the job has fetched", fetched()-before, 0)
	equal(t, "the copies under the job", first().Resources+second().Resources, 6)

	evicted := decode(t, c.cache("evict", "--json", "a[1]").In(dir).Run().Want(1, "failed on 1 of 2 nodes", "a%5B1%5D) is in use"))
	if len(evicted) != 2 || !strings.HasSuffix(evicted[0].URL, "/a%5B1%5D") || !strings.Contains(evicted[1].Error, "is in use") {
		t.Errorf("evicted %+v", evicted)
	}
	rig.Check(t, os.Remove(filepath.Join(dir, "x")))
	job.Wait().Want(0)

	listed := decode(t, c.cache("ls", "--json", "--nodes", evicted[0].Node+", elsewhere").Run().Want(1, "elsewhere: the cluster has no such node"))
	equal(t, "the copies on the idle node, and the failure", len(listed), 3)
	equal(t, "the node that has failed", listed[2].Node, "elsewhere")
	c.cache("evict", "10").Run().Want(exitUsage, "one node")
	c.cache("ls", "--socket", socket).Run().Want(exitUsage, "one kind")

	// $YARNFS_RM is set throughout, and counts last.
	if table := c.Yarnfs("cache", "evict", "*.tgz").Env("YARNFS_SOCKET=" + socket).Output(); strings.Count(table, "evicted") != 1 {
		t.Errorf("$YARNFS_SOCKET gave %q", table)
	}
	c.Yarnfs("cache", "ls", "-D", "yarnfs.socket="+dir+"/none").Run().Want(1, "using this machine's mount", "no yarnfs mount answers")
	if _, err := os.Lstat("/run/yarnfs/control.sock"); err != nil {
		rig.Mentions(t, c.Yarnfs("cache", "ls").Output(), "NODE", nodes[0].ID, nodes[1].ID)
	}
	c.cache("evict", c.dir+"/staging/").Run().Want(0, "evict: 100%")
	equal(t, "what is left", first().Resources+second().Resources, 0)
}

func TestWarmingSlowAndHungNodes(t *testing.T) {
	soak.Only(t)
	c := newCluster(t, rig.NewRootless, "--nodes", "2", "-D", "yarnfs.fetch.bytes-per-second=1m")
	var nodes []api.Node
	c.Yarnfs("nodes", "--json").JSON(&nodes)
	_, first := c.mountOf(nodes[0].ID)
	_, second := c.mountOf(nodes[1].ID)
	slow := c.File("slow", make([]byte, 30<<20))
	partWay := regexp.MustCompile(`warm: [1-9][0-9]?%, 0 of 2 nodes done, [0-9.]+ MiB`)
	noLeases := func() bool { return first().Leases+second().Leases == 0 }

	piped := c.cache("warm", "--json", "--files", slow).Start()
	rig.Eventually(t, "a line of progress", func() bool { return partWay.MatchString(piped.Stderr()) })
	piped.Signal(syscall.SIGINT)
	equal(t, "the output", piped.Wait().Want(exitInterrupted, "interrupted").Stdout, "[]\n")
	rig.Eventually(t, "the leases to end", noLeases)

	drawn := c.cache("warm", "--files", slow).Env("TERM=xterm").StartOnTerminal()
	rig.Eventually(t, "a line that is redrawn", func() bool { return strings.Count(drawn.Stdout(), "\r\x1b[Kwarm: ") > 1 })
	drawn.Kill()
	rig.Eventually(t, "the leases to end", noLeases)

	server := first().ServerPID
	rig.Check(t, syscall.Kill(server, syscall.SIGSTOP))
	r := c.cache("warm", "--json", "--timeout", "3s", "--files", c.File("small", []byte("x"))).Run()
	rig.Check(t, syscall.Kill(server, syscall.SIGCONT))
	warmed := decode(t, r.Want(1, nodes[0].ID+": no answer for 3s"))
	if len(warmed) != 2 || warmed[0].Node != nodes[1].ID || warmed[1].Error == "" {
		t.Errorf("warmed %+v", warmed)
	}
	rig.Eventually(t, "the leases to end", noLeases)
}
