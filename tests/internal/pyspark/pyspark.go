// Package pyspark runs a job with PyPI's spark-submit on stock YARN, for tests and benchmarks.
package pyspark

import (
	"context"
	_ "embed" // the job
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"time"

	"github.com/yarnfs/yarnfs/tests/internal/pypi"
)

// Version is the release of Spark that the benchmarks use.
const Version = "3.5.10"

// Link is the environment's name in each container.
const Link = "environment"

const (
	jobTimeout = 10 * time.Minute
	// wantSum is that of the numbers below 1000, which the job has numpy add up.
	wantSum = 499500
)

//go:embed job.py
var script []byte

// Install is InstallVersion for Version.
func Install(ctx context.Context) (home string, err error) { return InstallVersion(ctx, Version) }

// InstallVersion fetches Spark into the user's cache directory, once, and returns its SPARK_HOME.
func InstallVersion(ctx context.Context, version string) (home string, err error) {
	dir, err := pypi.Install(ctx, "pyspark", version)
	return filepath.Join(dir, "pyspark"), err
}

// Job has one executor, which fills a node of YARN's default 8 GiB and so never shares the master's.
type Job struct {
	// Home is from Install, and ConfDir is the cluster's HADOOP_CONF_DIR.
	Home, ConfDir string
	// Dir is an empty directory.
	Dir string
	// Archive is a local conda-pack archive with numpy.
	Archive string
	// JarArchive, if set, is the URL of Spark's own jars, for spark.yarn.archive.
	JarArchive string
	// DriverPython, if set, chooses client mode, and runs the driver there.
	DriverPython string
	// PandasUDF makes the task a query with a pandas UDF. The archive then needs pandas and pyarrow too.
	PandasUDF bool
}

// Report is what the job saw.
type Report struct {
	App              string
	Driver, Executor Process
	// Uploaded is the size of the staging folder in HDFS, with any index in it. It is 0 in client mode.
	Uploaded int64
}

// Process is a Python that has used numpy.
type Process struct {
	Sum     int
	EndedMS int64 `json:"ended_ms"`
	// Python, Numpy and Libs are where the interpreter, the module and Spark's jars really are.
	Python, Numpy, Libs string
	// Container, NodePort (of the node's web server) and Counters are empty outside a container.
	Container string
	NodePort  string `json:"node_port"`
	Counters  string
}

// Localization is the NodeManager's own count, for all of the container's resources.
func (p Process) Localization() (time.Duration, error) {
	return time.ParseDuration(p.Counters[strings.LastIndex(p.Counters, ",")+1:] + "ms")
}

// Run submits the job as Spark's manual has it for conda, and waits for its end.
func (j Job) Run(ctx context.Context) (Report, error) {
	program, result := filepath.Join(j.Dir, "job.py"), filepath.Join(j.Dir, "report.json")
	if err := os.WriteFile(program, script, 0o644); err != nil {
		return Report{}, err
	}
	task := "plain"
	if j.PandasUDF {
		task = "pandas"
	}
	ctx, cancel := context.WithTimeout(ctx, jobTimeout)
	defer cancel()
	cmd := exec.CommandContext(ctx, filepath.Join(j.Home, "bin", "spark-submit"), append(j.flags(), program, result, task)...)
	cmd.Dir = j.Dir
	cmd.Env = append(os.Environ(), "SPARK_HOME="+j.Home, "HADOOP_CONF_DIR="+j.ConfDir, "SPARK_LOCAL_IP=127.0.0.1", "PYSPARK_PYTHON=./"+Link+"/bin/python")
	if j.DriverPython != "" {
		cmd.Env = append(cmd.Env, "PYSPARK_DRIVER_PYTHON="+j.DriverPython)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
	cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
	if output, err := cmd.CombinedOutput(); err != nil {
		return Report{}, fmt.Errorf("spark-submit: %w\n%s", err, output)
	}
	var r Report
	text, err := os.ReadFile(result)
	if err = errors.Join(err, json.Unmarshal(text, &r)); err == nil && (r.Driver.Sum != wantSum || r.Executor.Sum != wantSum) {
		err = fmt.Errorf("numpy added wrongly: %+v", r)
	}
	return r, err
}

func (j Job) flags() []string {
	mode := "cluster"
	if j.DriverPython != "" {
		mode = "client"
	}
	flags := []string{"--master", "yarn", "--deploy-mode", mode, "--num-executors", "1", "--archives", j.Archive + "#" + Link}
	for _, pair := range []string{
		"spark.executor.memory=1g", "spark.executor.memoryOverhead=7g",
		// A second try would hide a failure.
		"spark.yarn.maxAppAttempts=1", "spark.task.maxFailures=1", "spark.executor.maxNumFailures=1",
		"spark.local.dir=" + j.Dir, "spark.ui.enabled=false", "spark.driver.host=127.0.0.1", "spark.driver.bindAddress=127.0.0.1",
		"spark.yarn.appMasterEnv.SPARK_LOCAL_IP=127.0.0.1", "spark.executorEnv.SPARK_LOCAL_IP=127.0.0.1",
	} {
		flags = append(flags, "--conf", pair)
	}
	if j.JarArchive != "" {
		flags = append(flags, "--conf", "spark.yarn.archive="+j.JarArchive)
	}
	return flags
}
