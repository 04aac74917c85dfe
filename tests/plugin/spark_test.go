package plugin

import (
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/conda"
	"github.com/yarnfs/yarnfs/tests/internal/pyspark"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestSpark3(t *testing.T) { testSparkWithConda(t, pyspark.Version, "") }

func TestSpark4OnHadoop35(t *testing.T) { testSparkWithConda(t, "4.3.0", hadoop35) }

// An empty hadoopVersion is the fixture's own.
func testSparkWithConda(t *testing.T, sparkVersion, hadoopVersion string) {
	soak.Only(t)
	rig.Need(t, "micromamba", "python3")
	home, err := pyspark.InstallVersion(t.Context(), sparkVersion)
	rig.Check(t, err)
	cache, err := os.UserCacheDir()
	rig.Check(t, err)
	archive := filepath.Join(cache, "yarnfs-conda-numpy", "env.tar.gz")
	rig.Check(t, conda.Pack(t.Context(), filepath.Dir(archive), []string{"python=3.11", "numpy"}, filepath.Base(archive)))

	r := rig.New(t)
	cluster := r.Stock(hadooptest.Options{NodeManagers: 2, Version: hadoopVersion, Site: map[string]string{"yarnfs.plugin.answer-timeout": "5m"}})
	local := r.Dir()
	r.Command("tar", "-xzf", archive, "-C", local).Output()
	const staging = "/user/root/.sparkStaging"
	driverPythons := map[string]string{"client": filepath.Join(local, "bin", "python")}
	for i, mode := range []string{"cluster", "client"} {
		t.Run(mode, func(t *testing.T) {
			job := pyspark.Job{Home: home, ConfDir: cluster.ConfDir, Dir: r.Dir(), Archive: archive, DriverPython: driverPythons[mode]}
			before := []control.Stats{cluster.Mounts[0].Stats(), cluster.Mounts[1].Stats()}
			report, err := job.Run(t.Context())
			rig.Check(t, err)
			if i > 0 {
				checkSparkReused(t, cluster, report, before)
			}
			checkSparkRanLazily(t, cluster, report, path.Join(staging, report.App, "env.tar.gz"))
			for _, m := range cluster.Mounts {
				rig.Eventually(t, "the leases to end", func() bool { return m.Stats().Leases == 0 })
				rig.Eventually(t, "the layers to go with their application", func() bool { return m.Stats().Layers == 0 })
			}
		})
	}
	t.Run("spark.yarn.archive", func(t *testing.T) {
		jars := filepath.Join(r.Dir(), "spark-jars.jar")
		r.Command("jar", "c0f", jars, "-C", filepath.Join(home, "jars"), ".").Output()
		url := cluster.URL + "/apps/spark-jars.jar"
		r.Yarnfs("push", jars, url).Output()
		job := pyspark.Job{Home: home, ConfDir: cluster.ConfDir, Dir: r.Dir(), Archive: archive, JarArchive: url}
		_, err := job.Run(t.Context())
		rig.Check(t, err)
		for _, m := range cluster.Mounts {
			if got := m.Resource(url).Visibility; got != resource.Public {
				t.Errorf("the mount at %s has Spark's jars as %s", m.Point, got)
			}
			rig.Eventually(t, "the leases to end", func() bool { return m.Stats().Leases == 0 })
		}
	})

	// A mount that has stopped can publish nothing more.
	for _, m := range cluster.Mounts {
		m.Stop()
	}
	rig.Check(t, cluster.Do(func(client *hdfs.Client) error {
		left, err := client.ReadDir(staging)
		for _, entry := range left {
			t.Errorf("%s is left in %s", entry.Name(), staging)
		}
		return err
	}))
}

// checkSparkReused wants each node to have fetched next to nothing for a later job, and to keep only that job's uploads.
func checkSparkReused(t *testing.T, cluster *rig.Stock, report pyspark.Report, before []control.Stats) {
	t.Helper()
	for i, m := range cluster.Mounts {
		var uploaded int64
		for _, res := range m.List() {
			uploaded += res.SourceSize
			rig.Mentions(t, res.URL, report.App)
		}
		after := m.Stats()
		fetched, reused := after.SourceBytes-before[i].SourceBytes, after.ReusedBytes-before[i].ReusedBytes
		if fetched > uploaded/20 || reused < uploaded*9/10 {
			t.Errorf("of %d bytes, the mount at %s has fetched %d and reused %d", uploaded, m.Point, fetched, reused)
		}
	}
}

// checkSparkRanLazily wants the index of the uploaded archive to come from the master's node alone.
func checkSparkRanLazily(t *testing.T, cluster *rig.Stock, report pyspark.Report, uploaded string) {
	t.Helper()
	executors, masters := cluster.Mounts[0], cluster.Mounts[1]
	if !strings.HasSuffix(cluster.NodeManagerURL(1), ":"+report.Executor.NodePort) {
		executors, masters = masters, executors
	}
	inLayer := "-mount" + strings.TrimPrefix(executors.Resource(uploaded).Path, executors.Point)
	rig.Mentions(t, report.Executor.Python, executors.Point+"-rw/", inLayer+"/bin/python")
	rig.Mentions(t, report.Executor.Numpy, inLayer+"/lib/")
	if report.Driver.Container != "" {
		rig.Mentions(t, report.Driver.Python, masters.Point+"-rw/")
	}
	for m, want := range map[*rig.Mount][]string{masters: {`"index published"`}, executors: nil} {
		var got []string
		for line := range strings.Lines(m.Log()) {
			if _, message, _ := strings.Cut(line, "msg="); strings.Contains(line, uploaded) && strings.Contains(message, "index") {
				message, _, _ = strings.Cut(message, " url=")
				got = append(got, message)
			}
		}
		if !slices.Equal(got, want) {
			t.Errorf("of the index, the mount at %s logged %q; want %q", m.Point, got, want)
		}
	}
}
