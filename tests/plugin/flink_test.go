package plugin

import (
	"crypto/sha256"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/pypi"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const flinkVersion = "2.3.0"

func TestFlink(t *testing.T) {
	soak.Only(t)
	rig.Need(t, "python3")
	dir, err := pypi.Install(t.Context(), "apache-flink-libraries", flinkVersion)
	rig.Check(t, err)
	c := newCluster(t, hadooptest.Options{NodeManagers: 1, Site: map[string]string{
		"yarn.application.classpath": "$HADOOP_CONF_DIR,${hadoop.tmp.dir}/../lib/*",
	}})
	c.run("application mode", func(c *cluster) { testFlink(c, filepath.Join(dir, "pyflink", "lib")) })
}

func testFlink(c *cluster, lib string) {
	const dist = "flink-dist-" + flinkVersion + ".jar"
	source, err := filepath.Abs("testdata/DigestJob.java")
	rig.Check(c.t, err)
	job := filepath.Join(c.rig.Dir(), "job.jar")
	c.rig.Bash(`javac -proc:none -cp "$1" -d . "$2"; jar cfe "$3" DigestJob .`, filepath.Join(lib, dist), source, job).In(c.rig.Dir()).Output()

	conf := filepath.Dir(c.rig.File("config.yaml", []byte(strings.Join([]string{
		"jobmanager.memory.process.size: 1g", "taskmanager.memory.process.size: 1g", "env.java.opts.all: " + quickJVM + " --add-opens=java.base/java.util=ALL-UNNAMED",
		"containerized.master.env.JAVA_HOME: " + c.javaHome(), "containerized.taskmanager.env.JAVA_HOME: " + c.javaHome(),
		"jobmanager.bind-host: 127.0.0.1", "taskmanager.bind-host: 127.0.0.1", "taskmanager.host: 127.0.0.1", "rest.bind-address: 127.0.0.1",
		// A second try would hide a failure.
		"yarn.application-attempts: 1", "restart-strategy.type: none",
		"yarn.ship-files: " + c.rig.File("table", noise("table", fileSize)), "yarn.ship-archives: " + c.pack("env.tar.gz"),
	}, "\n"))))
	const logging = "rootLogger.level=INFO\nrootLogger.appenderRef.out.ref=out\nappender.out.name=out\nappender.out.type=Console\n"
	logConf := filepath.Join(conf, "log4j.properties")
	rig.Check(c.t, os.WriteFile(logConf, []byte(logging), 0o644))
	contents := map[string][]byte{
		"table": noise("table", fileSize), "env.tar.gz/lib/deep/first": noise("lib/deep/first", fileSize), dist: read(c.t, filepath.Join(lib, dist)),
	}
	result := filepath.Join(c.rig.TmpDir, "digests")
	// The package has no bin/flink, which would call this class.
	client := c.rig.Command("java", "-cp", strings.Join([]string{filepath.Join(lib, "*"), c.ConfDir, c.hadoopJars()}, ":")).
		Args(strings.Fields(quickJVM)...).
		Args("-Dlog4j.configurationFile="+logConf, "org.apache.flink.client.cli.CliFrontend", "run", "--target", "yarn-application").
		Args(job, result).
		Env("FLINK_CONF_DIR="+conf, "FLINK_LIB_DIR="+lib, "HADOOP_CONF_DIR="+c.ConfDir)
	for name := range contents {
		client.Args(name)
	}
	app := c.runClient(client)

	output, err := os.ReadFile(result)
	rig.Check(c.t, err)
	for name, content := range contents {
		rig.Mentions(c.t, string(output), fmt.Sprintf("%s\t%x\t%s", name, sha256.Sum256(content), c.Mounts[0].Point))
	}
	c.wantServed(app)
	c.wantNoFallback()
}
