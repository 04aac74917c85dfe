package setups

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const rs32 = "RS-3-2-1024k"

func largeOptions(dataNodes int) hadooptest.Options {
	return hadooptest.Options{
		DataNodes: dataNodes, Proxied: true, SSD: true, KMS: soak.On(),
		Site: map[string]string{"dfs.replication": "3"},
		DaemonSite: map[string]string{
			"dfs.block.access.token.enable": "true",
			// A striped file needs every DataNode, however busy.
			"dfs.namenode.redundancy.considerLoad":  "false",
			"dfs.namenode.ec.policies.max.cellsize": "33554432",
		},
	}
}

func largeSetups(transfer string) []setup {
	setups := []setup{
		{dir: "/ssd", storage: "ALL_SSD", facts: []string{transfer, "SSD storage"}},
		{dir: "/striped", policy: rs32, facts: []string{transfer, rs32}},
	}
	if soak.On() { // the Router's test has a zone too
		setups = append(setups, setup{dir: "/zone", policy: rs32, zoneBits: 256, facts: []string{rs32, "256-bit key"}})
	}
	return setups
}

// One cluster has all of this, since it is slow to start. Only its daemons know that transfers are encrypted.
func TestFiveDataNodes(t *testing.T) {
	opts := largeOptions(5)
	opts.DaemonSite["dfs.encrypt.data.transfer"] = "true"
	opts.DaemonSite["dfs.encrypt.data.transfer.cipher.suites"] = "AES/CTR/NoPadding"
	// This only lets Hadoop's client choose AES, which is far faster than its default.
	opts.Site["dfs.encrypt.data.transfer.cipher.suites"] = "AES/CTR/NoPadding"
	s := newSite(t, opts)
	s.check(t, largeSetups("wire encryption")...)
	t.Run("mixed storage", s.testMixedStorage)
	t.Run("no job starts on bytes that cannot be had", s.testUnreachableDataNodes)
	s.testStriping(t)
}

func TestFiveSecureDataNodes(t *testing.T) {
	soak.Only(t)
	for _, level := range []string{"authentication", "integrity", "privacy"} {
		t.Run(level, func(t *testing.T) {
			opts := largeOptions(5)
			opts.Secure, opts.RPCProtection, opts.DataProtection = true, level, level
			s := newSite(t, opts)
			s.check(t, largeSetups("DataNode SASL ("+level+")")...)
			t.Run("losses", func(t *testing.T) { s.testLosses(t, rs32, 2) })
		})
	}
}

// Hadoop's client skips SASL on such ports, but not encryption.
func TestEncryptionWithoutAESOnPrivilegedPorts(t *testing.T) {
	soak.Only(t)
	s := newSite(t, hadooptest.Options{PrivilegedPorts: true, DaemonSite: map[string]string{
		"dfs.block.access.token.enable": "true", "dfs.encrypt.data.transfer": "true", "dfs.encrypt.data.transfer.algorithm": "3des",
	}})
	s.check(t, setup{dir: "/plain", facts: []string{"wire encryption"}})
}

func TestNineDataNodes(t *testing.T) {
	soak.Only(t)
	s := newSite(t, largeOptions(9))
	for _, policy := range []string{"RS-6-3-1024k", "RS-LEGACY-6-3-1024k"} {
		t.Run(policy, func(t *testing.T) { s.testLosses(t, policy, 3) })
	}
}

// testMixedStorage writes through a pipeline whose DataNodes must each use another type of storage.
func (s *site) testMixedStorage(t *testing.T) {
	s.prepare(t, setup{dir: "/mixed", storage: "ONE_SSD"})
	data := remotetest.RandomBytes(9, 100*kib)
	remotetest.Write(t, s.open(t, s.superuser(t)), "/mixed/file", data)
	var onSSD, onDisk int
	for _, replica := range s.replicasOf(t, data) {
		if strings.Contains(replica, "ssd") {
			onSSD++
		} else {
			onDisk++
		}
	}
	if onSSD != 1 || onDisk != 2 {
		t.Errorf("%d replicas lie on SSDs and %d on disks", onSSD, onDisk)
	}
}

// replicasOf finds the DataNodes' files that hold exactly this.
func (s *site) replicasOf(t *testing.T, content []byte) (found []string) {
	t.Helper()
	replicas, err := filepath.Glob(s.Dir + "/data/datanode*/current/*/current/finalized/*/*/blk_*[0-9]")
	rig.Check(t, err)
	for _, replica := range replicas {
		if stored, _ := os.ReadFile(replica); string(stored) == string(content) {
			found = append(found, replica)
		}
	}
	return found
}

func (s *site) testUnreachableDataNodes(t *testing.T) {
	r, dir := s.newRig(t), s.newDir(t, "/plain")
	local, archive := r.File("whole", []byte("whole")), filepath.Join(r.Dir(), "a.zip")
	r.Bash(`zip -qj "$1" "$2"`, archive, local).Output()
	s.fs(t, "-put", local, archive, r.File("app.jar", []byte("jar")), dir)
	s.fs(t, "-put", filepath.Dir(local), dir+"/folder")
	cache := r.Dir()
	// The long timeout shows that the refusal does not wait for it.
	run := func(flags ...string) *rig.Command {
		return r.Yarnfs("run", "--local-dirs", cache, "-D", "yarnfs.source.timeout=1d", "-D", "yarnfs.source.stall-timeout=1s").Args(flags...)
	}
	run("--fill", "eager", "--files", s.URL+dir+"/whole").Script("true").Output()

	s.refuse(t, 1<<s.opts.DataNodes-1)
	run("--files", s.URL+dir+"/whole").Script("grep whole whole").Output()
	var jobs []*rig.Process
	for _, flags := range []string{"--files=%s/app.jar", "--files=%s/folder", "--archives=%s/a.zip"} {
		jobs = append(jobs, run(fmt.Sprintf(flags, s.URL+dir)).Script("echo started").Start())
	}
	for _, job := range jobs {
		if result := job.Wait().Want(exitFailed, "no DataNode gives a byte"); result.Stdout != "" {
			t.Errorf("the job has started: %v", result)
		}
	}
}

// testUploadsPastDeadDataNodes needs two of five to be down, and the NameNode not to know.
func (s *site) testUploadsPastDeadDataNodes(t *testing.T) {
	fsys, dir, data := s.open(t, s.superuser(t)), s.newDir(t, "/plain"), remotetest.RandomBytes(10, 2*mib+1)
	for i := range 4 {
		file := remotetest.Write(t, fsys, fmt.Sprint(dir, "/", i), data)
		remotetest.WantContent(t, fsys, file, data)
	}
	check.Equal(t, "replicas of the first blocks", len(s.replicasOf(t, data[:mib])), 4*3)

	s.refuse(t, 1<<s.opts.DataNodes-1)
	w, err := fsys.Create(t.Context(), dir+"/nowhere", 0o644)
	check.OK(t, err)
	_, err = w.Write(data)
	remotetest.WantError(t, errors.Join(err, w.Close()), remote.ErrUnavailable, "no DataNode takes the block")
}
