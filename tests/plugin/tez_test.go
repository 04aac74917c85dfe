package plugin

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// On one node, a task reads another's output from the disk, and needs no shuffle service.
func TestTez(t *testing.T) {
	soak.Only(t)
	c := newCluster(t, hadooptest.Options{NodeManagers: 1})
	c.run("ordered word count", testTez)
}

func testTez(c *cluster) {
	jars := c.rig.Dir()
	maven := exec.CommandContext(c.t.Context(), "mvn", "-B", "-q", "-f", c.rig.File("pom.xml", read(c.t, "testdata/tez/pom.xml")),
		"dependency:copy-dependencies", "-DincludeScope=runtime", "-DoutputDirectory="+jars)
	if output, err := maven.CombinedOutput(); err != nil {
		c.t.Fatalf("fetch Tez: %v\n%s", err, output)
	}
	archive := filepath.Join(c.rig.Dir(), "tez.tar.gz")
	c.rig.Command("tar", "-czf", archive, "-C", jars, ".").Output()
	tez := c.put("tez.tar.gz", "ARCHIVE", "PUBLIC", read(c.t, archive))
	rig.Check(c.t, c.Put("/tez/in", []byte("lazy file lazy\ncache lazy file\n")))

	client := c.rig.Command("java", "-cp", strings.Join([]string{c.ConfDir, c.hadoopJars(), filepath.Join(jars, "*")}, ":")).
		Args(strings.Fields(quickJVM)...).Args("org.apache.tez.examples.OrderedWordCount")
	home := "JAVA_HOME=" + c.javaHome()
	for _, pair := range []string{
		"tez.lib.uris=" + tez.URL, "tez.cluster.additional.classpath.prefix=" + c.ConfDir + ":" + c.hadoopJars(),
		"tez.am.launch.cmd-opts=" + quickJVM, "tez.task.launch.cmd-opts=" + quickJVM, "tez.am.launch.env=" + home, "tez.task.launch.env=" + home,
		"tez.am.tez-ui.webservice.enable=false", "tez.am.sleep.time.before.exit.millis=1000",
		// A second try would hide a failure.
		"tez.am.max.app.attempts=1", "tez.am.task.max.failed.attempts=1",
	} {
		client.Args("-D", pair)
	}
	app := c.runClient(client.Args("/tez/in", "/tez/out"))

	var output []byte
	rig.Check(c.t, c.Do(func(client *hdfs.Client) (err error) {
		output, err = client.ReadFile("/tez/out/part-v002-o000-r-00000")
		return err
	}))
	if want := "cache\t1\nfile\t2\nlazy\t3\n"; string(output) != want {
		c.t.Errorf("the job wrote %q, want %q", output, want)
	}
	c.wantServed(app, "tezlib")
	c.wantNoFallback()
}

func read(t *testing.T, name string) []byte {
	t.Helper()
	content, err := os.ReadFile(name)
	rig.Check(t, err)
	return content
}
