package dev

import (
	"os"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestFilesAndRestart(t *testing.T) {
	for name, newRig := range map[string]func(testing.TB) *rig.Rig{"root": rig.New, "ordinary user": rig.NewRootless} {
		t.Run(name, func(t *testing.T) {
			if name == "root" {
				soak.Only(t)
			}
			c := newCluster(t, newRig, "--nodes", "1")
			dir := c.Dir()
			c.Bash(`mkdir -p e/bin lib; printf '#!/bin/sh\necho tool' >e/bin/tool; tar -C e -czf env.tgz bin; echo one >'a b'; echo jar >lib/x.jar`).In(dir).Output()
			job := func() rig.Result {
				return c.submit("--archives", "env.tgz#env", "--files", "a b", "--libjars", "lib/*.jar").In(dir).
					Script(`env/bin/tool; cat 'a b' x.jar; [[ $CLASSPATH = *x.jar* ]]; [ -O "$1" ]`, dir).Run().Want(0)
			}
			first := job()
			wantLines(t, first.Stdout, "tool", "one", "jar")

			sleeper := c.Yarnfs("logs", "-f", strings.TrimSpace(c.submit("--detach", "--files", "a b").In(dir).Script(`echo $$; exec sleep 600`).Output())).Start()
			rig.Eventually(t, "the container", func() bool { return sleeper.Stdout() != "" })
			sleeper.Kill()
			c.stop()
			pid, _ := strconv.Atoi(strings.TrimSpace(sleeper.Stdout()))
			if syscall.Kill(pid, 0) == nil {
				t.Errorf("the container %d outlives dev", pid)
			}

			c.start("--nodes", "1")
			id := appPattern.FindString(first.Stderr)
			equal(t, "the first job", c.app(id).FinalStatus, api.Succeeded)
			equal(t, "its logs", c.Yarnfs("logs", id, "--raw").Output(), first.Stdout)
			c.Bash(`echo two >'a b'`).In(dir).Output()
			wantLines(t, job().Stdout, "tool", "two", "jar")
		})
	}
}

func TestTablesAndDecommissioning(t *testing.T) {
	c := newCluster(t, rig.New, "--nodes", "2")
	var nodes []api.Node
	c.Yarnfs("nodes", "--json").JSON(&nodes)
	if len(nodes) != 2 || nodes[0].Total != (api.Size{MemoryMB: 4096, VCores: 4}) {
		t.Fatal(nodes)
	}
	var queues []api.Queue
	c.Yarnfs("queues", "--json").JSON(&queues)
	rig.Mentions(t, c.Yarnfs("queues").Output(), queues[len(queues)-1].Path, "8.0 GiB")

	c.run("cache", func(t *testing.T, c *cluster) { testCache(t, c, nodes) })

	// It cannot share a node with its master, and so must wait for the one that it has lost.
	p := c.submit("--memory", "4096").Script(`echo $YARNFS_NODE; if mkdir "$1/tried"; then exec sleep 600; fi`, c.Dir()).Start()
	p.Await("http://")
	_, node, _ := strings.Cut(strings.TrimSpace(p.Stdout()), "//")
	c.Yarnfs("nodes", "decommission", node, "--grace", "0s").Output()
	rig.Mentions(t, c.Yarnfs("nodes").Output(), "DECOMMISSIONED")
	p.Await("running again: task 0")
	c.Yarnfs("nodes", "recommission", node).Output()
	p.Wait().Want(0)
}

func testExamples(t *testing.T, c *cluster) {
	rig.Need(t, "python3")
	program := rig.ExampleBinary(t, "gomaster")
	script, err := os.ReadFile("../../examples/pymaster/master.py")
	rig.Check(t, err)
	for _, example := range []*rig.Command{c.Command(program), c.Command("python3", c.File("master.py", script))} {
		id := strings.TrimSpace(example.Output())
		equal(t, "the greetings", strings.Count(c.Yarnfs("logs", id).Output(), "hello from container_"), 3)
	}
}

// A job starts the binary several times over, so no package may do much before main.
func TestLittleWorkBeforeMain(t *testing.T) {
	t.Parallel()
	trace := rig.New(t).Yarnfs("version").Env("GODEBUG=inittrace=1").Run().Want(0).Stderr
	inits := regexp.MustCompile(`init (\S+) .* (\d+) bytes`).FindAllStringSubmatch(trace, -1)
	if len(inits) == 0 {
		t.Fatalf("no trace in %q", trace)
	}
	for _, found := range inits {
		if bytes, _ := strconv.Atoi(found[2]); bytes > 2<<20 {
			t.Errorf("%s allocates %d bytes at the start", found[1], bytes)
		}
	}
}
