package hdfs

import (
	"io/fs"
	"path"
	"testing"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

// replicated has an ordinary user write a file in dir and replicate it, and returns what HDFS then says of it.
func replicated(t *testing.T, c *hadooptest.Cluster, dir string, perm fs.FileMode, keys ...string) int {
	t.Helper()
	check.OK(t, c.Mkdir(dir, 0o755))
	check.OK(t, c.Chown(dir, "alice", ""))
	fsys := openFS(t, newBackend(t, c.ConfDir, keys...), c.URL, remote.Identity{User: "alice", UID: 61001})
	name, data := path.Join(dir, "file"), remotetest.RandomBytes(1, kib)
	remotetest.Write(t, fsys, name, data)
	check.OK(t, c.Chmod(name, perm))
	before := remotetest.Stat(t, fsys, name)

	replicas, err := fsys.(remote.Replicator).Replicate(t.Context(), name)
	check.OK(t, err)
	check.Equal(t, "the file's version and mode", remotetest.Stat(t, fsys, name), before)
	check.OK(t, c.Do(func(client *hdfs.Client) error {
		children, err := client.ReadDir(dir)
		if err == nil {
			check.Equal(t, "files in the folder", len(children), 1)
			check.Equal(t, "the replication in HDFS", int(children[0].Sys().(*hdfs.FileStatus).GetBlockReplication()), replicas)
		}
		return err
	}))
	return replicas
}

func TestReplicationIsBoundedByTheDataNodes(t *testing.T) {
	c := sharedCluster(t)
	dir := testDir(t)
	check.Equal(t, "by default", replicated(t, c, dir+"/default", 0o644), 2)
	check.Equal(t, "of a read-only file", replicated(t, c, dir+"/read-only", 0o444), 2)
	check.Equal(t, "with fewer asked for", replicated(t, c, dir+"/fewer", 0o644, "dfs.replication=2", remote.ReplicationKey+"=1"), 1)
	check.Equal(t, "with too few DataNodes for dfs.replication", replicated(t, c, dir+"/usual", 0o644, "dfs.replication=3"), 3)
}

func TestReplicationStaysWithinAQuota(t *testing.T) {
	c := sharedCluster(t)
	dir := testDir(t)
	check.OK(t, c.Mkdir(dir, 0o755))
	_, err := c.Java("org.apache.hadoop.hdfs.tools.DFSAdmin", "-setSpaceQuota", "1500k", dir)
	check.OK(t, err)
	check.Equal(t, "replicas", replicated(t, c, dir, 0o644, "dfs.blocksize=1m"), 1)
}

func TestReplicationIsBoundedByTheNameNode(t *testing.T) {
	c := hadooptest.New(t, hadooptest.Options{DataNodes: 4, Site: map[string]string{
		"dfs.replication": "2", "dfs.namenode.replication.min": "2", "dfs.replication.max": "3",
	}})
	check.Equal(t, "above the maximum", replicated(t, c, "/above", 0o644), 3)
	check.Equal(t, "below the minimum", replicated(t, c, "/below", 0o644, "dfs.replication=3", remote.ReplicationKey+"=1"), 2)
}
