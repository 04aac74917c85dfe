package plugin

import (
	"crypto/rand"
	"io"
	"maps"
	"net/http"
	"os"
	"slices"
	"strings"
	"sync"
	"syscall"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// await is more patient than rig.Eventually, for JVMs that start on a loaded machine, and asks less often.
func (c *cluster) await(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(5 * rig.Patience); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// pluginLog returns the plug-in's lines in a NodeManager's log that have all the parts.
func (c *cluster) pluginLog(node int, parts ...string) []string {
	lines := slices.Collect(strings.Lines(c.Log(hadooptest.NodeManager(node))))
	for _, part := range append(parts, ": yarnfs ") {
		lines = slices.DeleteFunc(lines, func(line string) bool { return !strings.Contains(line, part) })
	}
	return lines
}

func (c *cluster) awaitLogged(node int, text string) {
	c.t.Helper()
	c.await(text, func() bool { return strings.Contains(c.Log(hadooptest.NodeManager(node)), text) })
}

func (c *cluster) logFailure() {
	for node := 1; c.t.Failed() && node <= len(c.Mounts); node++ {
		lines := c.pluginLog(node)
		c.t.Logf("the plug-in's last lines on node %d:\n%s", node, strings.Join(lines[max(0, len(lines)-10):], ""))
	}
}

type counts = map[string]int64

func (c *cluster) counters(node int) counts {
	c.t.Helper()
	all, err := c.PluginCounters(node)
	rig.Check(c.t, err)
	return all
}

// count returns a check of how much counters have grown since. No other fallback or error may have been counted.
func (c *cluster) count(node int) func(want counts) {
	before := c.counters(node)
	return func(want counts) {
		c.t.Helper()
		got := counts{}
		for name, value := range c.counters(node) {
			_, wanted := want[name]
			if grown := value - before[name]; wanted || grown != 0 && (name == "Errors" || strings.HasPrefix(name, "Fallback")) {
				got[name] = grown
			}
		}
		if !maps.Equal(got, want) {
			c.t.Errorf("node %d has counted %v, want %v", node, got, want)
		}
	}
}

// configure sets yarnfs.plugin.* keys in yarnfs-site.xml, and returns once they apply. The test must end with a reset.
func (c *cluster) configure(node int, pairs ...string) {
	c.t.Helper()
	mark := rand.Text()
	keys := map[string]string{"yarnfs.plugin.excluded-links": mark}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		keys["yarnfs.plugin."+key] = value
	}
	rig.Check(c.t, c.SetPluginKeys(node, keys))
	c.awaitLogged(node, mark)
}

// later returns undo, which runs once, at the end of the test if not before.
func (c *cluster) later(undo func()) func() {
	undo = sync.OnceFunc(undo)
	c.t.Cleanup(undo)
	return undo
}

func (c *cluster) awaitMountUp(node int, up int64) {
	c.t.Helper()
	c.await("MountUp to change", func() bool { return c.counters(node)["MountUp"] == up })
}

// hideSocket makes a mount unreachable, while it goes on serving reads.
func (c *cluster) hideSocket(node int) (restore func()) {
	c.t.Helper()
	socket := c.Socket(node)
	rig.Check(c.t, os.Rename(socket, socket+".hidden"))
	return c.later(func() { rig.Check(c.t, os.Rename(socket+".hidden", socket)) })
}

// freeze stops a mount's server, whose socket then takes connections and never answers.
func (c *cluster) freeze(node int) (thaw func()) {
	c.t.Helper()
	server := c.Mounts[node-1].Stats().ServerPID
	rig.Check(c.t, syscall.Kill(server, syscall.SIGSTOP))
	return c.later(func() { rig.Check(c.t, syscall.Kill(server, syscall.SIGCONT)) })
}

// resources returns the ids of the APPLICATION resources that it has on a node.
func (a *app) resources(node int) (ids []uint64) {
	for _, r := range a.Mounts[node-1].List() {
		if r.Visibility == resource.Application && r.App == a.id {
			ids = append(ids, r.ID)
		}
	}
	return ids
}

func (a *app) awaitNoResources(node int) {
	a.t.Helper()
	a.await("the application's resources to go", func() bool { return len(a.resources(node)) == 0 })
}

func (c *cluster) page(url string) string {
	c.t.Helper()
	reply, err := (&http.Client{Timeout: 5 * rig.Patience}).Get(url)
	rig.Check(c.t, err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	rig.Check(c.t, err)
	return string(text)
}
