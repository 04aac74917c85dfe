package plugin

import (
	"crypto/sha256"
	"fmt"
	"path/filepath"
	"strings"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// By default MapReduce ships -libjars as one folder with a wildcard, which the plug-in leaves to YARN.
func testMapReduce(c *cluster, wildcard bool) {
	jars := c.hadoopJars()
	source, err := filepath.Abs("testdata/CacheJob.java")
	rig.Check(c.t, err)
	job := filepath.Join(c.rig.Dir(), "job.jar")
	// The padding makes the job's own jar, a PATTERN resource, large enough to be lazy.
	c.rig.Bash(`javac -proc:none -cp "$1" -d . "$2"; head -c 1M /dev/urandom >padding; jar cf "$3" .`, jars, source, job).In(c.rig.Dir()).Output()
	seeds := map[string]string{"table": "table", "env/lib/deep/first": "lib/deep/first", "classpath:/lib/deep/second": "lib/deep/second"}
	var input strings.Builder
	for name := range seeds {
		fmt.Fprintln(&input, name)
	}
	dir := fmt.Sprint("/mapreduce-", wildcard)
	rig.Check(c.t, c.Put(dir+"/in", []byte(input.String())))

	args := []string{"-cp", strings.Join([]string{c.ConfDir, jars, job}, ":"), "-XX:TieredStopAtLevel=1", "CacheJob"}
	home := "JAVA_HOME=" + c.javaHome()
	for _, pair := range []string{
		"mapreduce.framework.name=yarn", "mapreduce.job.jar=" + job, "mapreduce.application.classpath=" + c.ConfDir + "," + jars,
		"yarn.app.mapreduce.am.command-opts=" + quickJVM, "mapreduce.map.java.opts=" + quickJVM, "mapreduce.client.completion.pollinterval=200",
		"yarn.app.mapreduce.am.env=" + home, "mapreduce.map.env=" + home,
		fmt.Sprint("mapreduce.client.libjars.wildcard=", wildcard),
	} {
		args = append(args, "-D", pair)
	}
	client := c.rig.Command("java", append(args,
		"-files", c.rig.File("table", noise("table", fileSize)), "-archives", c.pack("env.tar.gz")+"#env", "-libjars", c.pack("library.jar"),
		dir+"/in", dir+"/out")...).Start()
	c.await("the job to end", func() bool { return !client.Running() })
	client.Wait().Want(0)

	var output []byte
	rig.Check(c.t, c.Do(func(client *hdfs.Client) (err error) {
		output, err = client.ReadFile(dir + "/out/part-m-00000")
		return err
	}))
	for name, seed := range seeds {
		under := c.rig.Root // the mounts and their disks
		if wildcard && strings.HasPrefix(name, "classpath:") {
			under = c.Dir // YARN's own cache
		}
		rig.Mentions(c.t, string(output), fmt.Sprintf("%s\t%x\t%s/", name, sha256.Sum256(noise(seed, fileSize)), under))
	}
}
