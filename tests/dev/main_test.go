// Package dev tests the cluster's commands, on `yarnfs dev`.
package dev

import (
	"os"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const (
	exitUsage       = 2
	exitInterrupted = 130
)

var appPattern = regexp.MustCompile(`application_\d+_\d+`)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

type cluster struct {
	*rig.Rig
	t       *testing.T
	dir     string
	url     string
	process *rig.Process
}

func newCluster(t *testing.T, newRig func(testing.TB) *rig.Rig, flags ...string) *cluster {
	t.Parallel()
	c := &cluster{Rig: newRig(t), t: t}
	c.dir = c.Dir() + "/my cluster"
	c.start(flags...)
	return c
}

// run runs a subtest on the same cluster.
func (c *cluster) run(name string, test func(*testing.T, *cluster)) {
	c.t.Run(name, func(t *testing.T) {
		sub := *c
		sub.Rig, sub.t = c.For(t), t
		test(t, &sub)
	})
}

func (c *cluster) start(flags ...string) {
	c.t.Helper()
	c.process = c.Yarnfs("dev", "--dir", c.dir, "--listen", "127.0.0.1:0").Args(flags...).Start()
	c.t.Cleanup(c.stop)
	c.process.Await("YARNFS_RM=")
	_, url, _ := strings.Cut(c.process.Stdout(), "YARNFS_RM=")
	c.url = strings.TrimSpace(url)
	c.Env = append(c.Env, "YARNFS_RM="+c.url)
}

// stop is Ctrl-C, which goes to the whole process group.
func (c *cluster) stop() {
	if !c.process.Running() {
		return
	}
	rig.Check(c.t, syscall.Kill(-c.process.PID, syscall.SIGINT))
	if r := c.process.Wait(); r.Status != 0 || c.t.Failed() {
		c.t.Error(r)
	}
	if left := c.MountPoints(); len(left) > 0 {
		c.t.Errorf("dev has ended, and left %q", left)
	}
}

func (c *cluster) submit(flags ...string) *rig.Command { return c.Yarnfs("submit").Args(flags...) }

func (c *cluster) app(id string) (app api.App) {
	c.t.Helper()
	c.Yarnfs("apps", id, "--json").JSON(&app)
	return app
}

// wantLines compares in any order.
func wantLines(t *testing.T, output string, want ...string) {
	t.Helper()
	got := strings.Split(strings.TrimSuffix(output, "\n"), "\n")
	slices.Sort(got)
	if !slices.Equal(got, slices.Sorted(slices.Values(want))) {
		t.Errorf("got the lines %q, want %q", got, want)
	}
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %#v, want %#v", what, got, want)
	}
}
