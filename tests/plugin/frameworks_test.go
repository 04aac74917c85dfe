package plugin

import (
	"encoding/json"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// quickJVM is for the JVMs of a short job.
const quickJVM = "-XX:TieredStopAtLevel=1 --add-opens=java.base/java.lang=ALL-UNNAMED"

var applicationID = regexp.MustCompile(`application_\d+_\d+`)

// hadoopJars is an entry of a class path, which containers can read too.
func (c *cluster) hadoopJars() string { return filepath.Join(c.Dir, "lib", "*") }

func (c *cluster) javaHome() string {
	c.t.Helper()
	java, err := exec.LookPath("java")
	rig.Check(c.t, err)
	return filepath.Dir(filepath.Dir(java))
}

// runClient runs a framework's client, and returns the id of its application once that has succeeded.
func (c *cluster) runClient(command *rig.Command) (app string) {
	c.t.Helper()
	c.t.Cleanup(c.logContainers)
	client := command.Start()
	c.await("the client to end", func() bool { return !client.Running() })
	result := client.Wait().Want(0)
	app = applicationID.FindString(result.Stdout + result.Stderr)
	if app == "" {
		c.t.Fatalf("the client names no application: %v", result)
	}
	var report struct {
		App struct{ State, FinalStatus, Diagnostics string }
	}
	c.await(app+" to end", func() bool {
		rig.Check(c.t, json.Unmarshal([]byte(c.page(c.ResourceManagerURL()+"/ws/v1/cluster/apps/"+app)), &report))
		return report.App.State == "FINISHED" || report.App.State == "FAILED" || report.App.State == "KILLED"
	})
	if report.App.FinalStatus != "SUCCEEDED" {
		c.t.Fatalf("%s has ended as %+v", app, report.App)
	}
	return app
}

// logContainers shows the end of each container's logs after a failure.
func (c *cluster) logContainers() {
	if c.t.Failed() {
		c.t.Log(c.rig.Bash(`find "$1"/data/nodemanager*/logs -type f -size +0 ! -name '*.sh' ! -name '*.info' -exec tail -n 40 {} + | cut -c -300`, c.Dir).Run().Stdout)
	}
}

// wantServed wants the first node's mount to have served an application's master and a further container, each
// with these links among others.
func (c *cluster) wantServed(app string, links ...string) {
	c.t.Helper()
	served := c.pluginLog(1, "yarnfs serves", strings.TrimPrefix(app, "application")+"_")
	if len(served) < 2 {
		c.t.Errorf("the mount has served %d containers of %s, want the master's and another", len(served), app)
	}
	for _, line := range served {
		rig.Mentions(c.t, line, links...)
	}
}

// wantNoFallback allows only small resources to have been left to YARN.
func (c *cluster) wantNoFallback() {
	c.t.Helper()
	for name, count := range c.counters(1) {
		if count > 0 && name != "FallbackSmall" && (strings.HasPrefix(name, "Fallback") || name == "Errors" || name == "ContainersWithFailedReads") {
			c.t.Errorf("the plug-in has counted %d in %s", count, name)
		}
	}
}
