package plugin

import (
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const (
	// digest prints the names and content of all that the links in $LINKS lead to.
	digest = `for link in $LINKS; do
		find -L $link -type d -printf '%p/\n' -o -executable -exec sha256sum {} + | sort
	done` + "\n"
	// pause waits for resume.
	pause = `touch "$LOG_DIRS/paused"; until [ -e "$LOG_DIRS/resume" ]; do sleep 0.1; done` + "\n"

	exitNotLocalized = -1000
)

var optOut = map[string]string{"YARNFS_LAZY": "false"}

type app struct {
	*cluster
	id     string
	finish func()
}

// submit makes an application that lasts until finish, or the end of the test.
func (c *cluster) submit(user, queue string) *app {
	c.t.Helper()
	id, err := c.master.Submit(user, queue)
	rig.Check(c.t, err)
	return &app{cluster: c, id: id, finish: c.later(func() { rig.Check(c.t, c.master.Finish(id)) })}
}

type container struct {
	app       *app
	id        string
	node      int
	resources []hadooptest.YarnResource
	mount     *rig.Mount
	logDir    string
}

// start runs a script that ends at its first failure.
func (a *app) start(node int, env map[string]string, script string, resources ...hadooptest.YarnResource) *container {
	a.t.Helper()
	all := map[string]string{}
	maps.Copy(all, env)
	for _, r := range resources {
		all["LINKS"] += r.Link + " "
	}
	const preamble = `set -e -o pipefail; for link in $LINKS; do readlink $link; done >"$LOG_DIRS/targets"` + "\n"
	id, err := a.master.Start(a.id, hadooptest.Launch{Node: node, Env: all, Script: preamble + script, Resources: resources})
	rig.Check(a.t, err)
	return &container{
		app: a, id: id, node: node, resources: resources, mount: a.Mounts[node-1],
		logDir: filepath.Join(a.NodeManagerDir(node), "logs", a.id, id),
	}
}

func (k *container) ending() hadooptest.Ending {
	k.app.t.Helper()
	ending, err := k.app.master.Ending(k.app.id, k.id)
	rig.Check(k.app.t, err)
	return ending
}

func (k *container) wait() (ending hadooptest.Ending) {
	k.app.t.Helper()
	k.app.await(k.id+" to end", func() bool { ending = k.ending(); return ending.Ended })
	return ending
}

// output waits for the container to succeed.
func (k *container) output() string {
	k.app.t.Helper()
	if ending := k.wait(); ending.ExitCode != 0 {
		k.app.t.Fatalf("%s ended with %+v\n%s", k.id, ending, k.log("stderr"))
	}
	return k.log("stdout")
}

func (k *container) log(name string) string {
	text, _ := os.ReadFile(filepath.Join(k.logDir, name))
	return string(text)
}

func (k *container) awaitPause() *container {
	k.app.t.Helper()
	k.app.await(k.id+" to pause", func() bool {
		if ending := k.ending(); ending.Ended {
			k.app.t.Fatalf("%s ended with %+v\n%s", k.id, ending, k.log("stderr"))
		}
		_, err := os.Stat(filepath.Join(k.logDir, "paused"))
		return err == nil
	})
	return k
}

func (k *container) resume() *container {
	k.app.t.Helper()
	rig.Check(k.app.t, os.WriteFile(filepath.Join(k.logDir, "resume"), nil, 0o644))
	return k
}

// lazyLinks are those that led to yarnfs, and not to YARN's own cache, when the script began.
func (k *container) lazyLinks() (links []string) {
	k.app.t.Helper()
	targets := slices.Collect(strings.Lines(k.log("targets")))
	if len(targets) != len(k.resources) {
		k.app.t.Fatalf("%s has links to %q for %v", k.id, targets, k.resources)
	}
	for i, target := range targets {
		if !strings.HasPrefix(target, k.app.NodeManagerDir(k.node)+"/local/") {
			links = append(links, k.resources[i].Link)
		}
	}
	return links
}

// want waits for the container to succeed with that output, and with just those links served by yarnfs.
func (k *container) want(output string, lazy ...string) *container {
	k.app.t.Helper()
	if got := k.output(); got != output {
		k.app.t.Errorf("%s printed\n%s\nwant\n%s", k.id, got, output)
	}
	if got := k.lazyLinks(); !slices.Equal(got, lazy) {
		k.app.t.Errorf("the lazy links of %s are %q, want %q", k.id, got, lazy)
	}
	return k
}

func (k *container) leases() []resource.Holding {
	k.app.t.Helper()
	all, err := k.mount.Client.Leases(k.mount.Context())
	rig.Check(k.app.t, err)
	return slices.DeleteFunc(all, func(h resource.Holding) bool { return !strings.Contains(h.ID, k.id) })
}

func (k *container) lease() resource.Holding {
	k.app.t.Helper()
	leases := k.leases()
	if len(leases) != 1 {
		k.app.t.Fatalf("%s has the leases %+v, want one", k.id, leases)
	}
	return leases[0]
}

func (k *container) awaitRelease() {
	k.app.t.Helper()
	k.app.await("the release of "+k.id, func() bool { return len(k.leases()) == 0 })
}

// wantLogged wants a line of the plug-in's that names the container and has all the parts.
func (k *container) wantLogged(parts ...string) {
	k.app.t.Helper()
	parts = append(parts, k.id)
	rig.Eventually(k.app.t, fmt.Sprintf("a line with %q", parts), func() bool { return len(k.app.pluginLog(k.node, parts...)) > 0 })
}
