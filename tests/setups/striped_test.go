package setups

import (
	"bytes"
	"fmt"
	"math/bits"
	"os"
	"regexp"
	"slices"
	"testing"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/faultproxy"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// ownPolicies are an operator's. The first has the codec of RS-LEGACY-6-3, on five DataNodes.
const ownPolicies = `<configuration><layoutversion>1</layoutversion><schemas>
<schema id="legacy"><codec>rs-legacy</codec><k>3</k><m>2</m></schema>
<schema id="usual"><codec>rs</codec><k>2</k><m>1</m></schema>
</schemas><policies>
<policy><schema>legacy</schema><cellsize>131072</cellsize></policy>
<policy><schema>usual</schema><cellsize>33554432</cellsize></policy>
</policies></configuration>`

// testStriping ends by stopping DataNodes.
func (s *site) testStriping(t *testing.T) {
	rig.Check(t, s.java.Run(hadooptest.ECAdmin, "-addPolicies", "-policyFile", rig.New(t).File("policies.xml", []byte(ownPolicies))))
	for policy, parity := range map[string]int{rs32: 2, "XOR-2-1-1024k": 1, "RS-LEGACY-3-2-128k": 2} {
		t.Run("losses under "+policy, func(t *testing.T) { s.testLosses(t, policy, parity) })
	}
	t.Run("only the cells of a range are read", s.testBytesSent)
	t.Run("silent DataNodes", s.testSilentDataNodes)
	t.Run("corrupt units", s.testCorruptUnits)
	t.Run("checksums", s.testStripedChecksums)
	t.Run("refusals", s.testStripedRefusals)
	t.Run("DataNodes die under a job", s.testDeathUnderAJob)
	t.Run("uploads go round them", s.testUploadsPastDeadDataNodes)
}

func (s *site) eachProxy(t *testing.T, pattern uint, fault func(*faultproxy.Proxy)) {
	for n := range s.opts.DataNodes {
		if proxy := s.DataNodeProxy(n + 1); pattern>>n&1 == 1 {
			fault(proxy)
			t.Cleanup(proxy.Heal)
		}
	}
}

// refuse cuts off the DataNodes whose bits are set, until the test ends.
func (s *site) refuse(t *testing.T, pattern uint) {
	s.eachProxy(t, pattern, (*faultproxy.Proxy).Refuse)
}

// putStriped stores a file whose groups have two rows of 1 MiB cells.
func (s *site) putStriped(t *testing.T, policy string, data []byte) string {
	t.Helper()
	dir := s.newDir(t, "/")
	s.prepare(t, setup{dir: dir, policy: policy})
	s.put(t, dir+"/file", data, "-Ddfs.blocksize=2m")
	// The writer returns before the NameNode has heard of every unit.
	rig.Eventually(t, "the NameNode knows of every unit", func() bool {
		var counts []int
		rig.Check(t, s.Do(func(client *hdfs.Client) (err error) {
			counts, err = client.BlockReplicaCounts(dir + "/file")
			return err
		}))
		return slices.Equal(counts, unitCounts(policy, len(data)))
	})
	return dir + "/file"
}

var policyShape = regexp.MustCompile(`(\d+)-(\d+)-(\d+)k$`)

// unitCounts is how many DataNodes hold each group of a file that putStriped has stored.
func unitCounts(policy string, size int) (counts []int) {
	var data, parity, cellKiB int
	_, _ = fmt.Sscanf(policyShape.FindString(policy), "%d-%d-%dk", &data, &parity, &cellKiB)
	for ; size > 0; size -= data * 2 * mib {
		counts = append(counts, min(data, (size-1)/(cellKiB*kib)+1)+parity)
	}
	return counts
}

func (s *site) testLosses(t *testing.T, policy string, parity int) {
	// The last group ends within its second cell, so some units of that row are short, and some absent.
	data := remotetest.RandomBytes(21, 2*(s.opts.DataNodes-2)*mib+mib+12345)
	name := s.putStriped(t, policy, data)
	for pattern := range uint(1) << s.opts.DataNodes {
		if bits.OnesCount(pattern) > parity {
			continue
		}
		t.Run(fmt.Sprintf("%0*b", s.opts.DataNodes, pattern), func(t *testing.T) {
			s.refuse(t, pattern)
			fsys := s.open(t, s.stranger(t), "yarnfs.source.timeout=1m")
			file := remotetest.Stat(t, fsys, name)
			check.OK(t, fsys.(remote.Prover).ProveData(t.Context(), file, true))
			remotetest.ReadRandomRanges(t, fsys, file, data, 4)
			remotetest.WantContent(t, fsys, file, data)
		})
	}
}

func (s *site) bytesSent() (sent int64) {
	for n := range s.opts.DataNodes {
		sent += s.DataNodeProxy(n + 1).Forwarded()
	}
	return sent
}

func (s *site) testBytesSent(t *testing.T) {
	const count, length = 50, 64 * kib
	data := remotetest.RandomBytes(22, 8*mib)
	fsys := s.open(t, s.superuser(t), "dfs.client.hedged.read.threadpool.size=0")
	file := remotetest.Stat(t, fsys, s.putStriped(t, rs32, data))
	before := s.bytesSent()
	for i := range int64(count) {
		check.OK(t, remotetest.CheckRangeIs(t, fsys, file, data, i*997*kib%(file.Size-length), length))
	}
	if sent := s.bytesSent() - before; sent > count*length*11/10 || sent < count*length*9/10 {
		t.Errorf("the DataNodes sent %d bytes for %d", sent, count*length)
	}
}

func (s *site) testSilentDataNodes(t *testing.T) {
	data := remotetest.RandomBytes(23, 4*mib)
	name := s.putStriped(t, rs32, data)
	for _, pattern := range []uint{0b00011, 0b01100, 0b10001} {
		t.Run(fmt.Sprintf("%05b", pattern), func(t *testing.T) {
			s.eachProxy(t, pattern, func(p *faultproxy.Proxy) { p.StallAfter(10 * kib) })
			// With these, only a rebuild can get a read past them.
			fsys := s.open(t, s.superuser(t), "yarnfs.source.timeout=1d", "yarnfs.source.stall-timeout=1d", "dfs.client.hedged.read.threshold.millis=100")
			file := remotetest.Stat(t, fsys, name)
			remotetest.ReadRandomRanges(t, fsys, file, data, 4)
			remotetest.WantContent(t, fsys, file, data)
		})
	}
}

func (s *site) testCorruptUnits(t *testing.T) {
	data := remotetest.RandomBytes(24, 3*mib)
	name := s.putStriped(t, rs32, data)
	defer s.fs(t, "-rm", name)
	fsys := s.open(t, s.superuser(t))
	file := remotetest.Stat(t, fsys, name)
	for unit := range 3 {
		remotetest.WantContent(t, fsys, file, data)
		damaged := bytes.Clone(data[unit*mib:][:mib])
		stored := s.replicasOf(t, damaged)
		check.Equal(t, "files with the unit", len(stored), 1)
		damaged[1000] ^= 1
		check.OK(t, os.WriteFile(stored[0], damaged, 0o644))
	}
	got, err := remotetest.ReadRange(t, fsys, file, 0, file.Size)
	remotetest.WantError(t, err, nil, "checksum")
	check.Equal(t, "bytes that were delivered", len(got), 0)
}

func (s *site) testStripedChecksums(t *testing.T) {
	fsys, data := s.open(t, s.superuser(t)), remotetest.RandomBytes(25, 3*mib)
	sum := func() string {
		sum, err := remote.Checksum(t.Context(), fsys, remotetest.Stat(t, fsys, s.putStriped(t, rs32, data)))
		check.OK(t, err)
		return sum
	}
	first := sum()
	check.Equal(t, "the checksum of a copy", sum(), first)
	data[len(data)-1] ^= 1
	check.Equal(t, "another last unit gives the same checksum", sum() == first, false)
}

func (s *site) testStripedRefusals(t *testing.T) {
	const hugeCells = "RS-2-1-32768k"
	r := s.newRig(t)
	wantRefused := func(name string, words ...string) {
		t.Helper()
		job := r.Yarnfs("run", "--local-dirs", r.Dir(), "-D", "yarnfs.source.timeout=1d", "-D", "yarnfs.source.stall-timeout=1s", "--files", s.URL+name)
		check.Equal(t, "the job's output", job.Script("echo started").Run().Want(exitFailed, words...).Stdout, "")
	}
	s.prepare(t, setup{dir: "/huge", policy: hugeCells})
	s.put(t, "/huge/file", []byte("words"), "-Ddfs.blocksize=32m")
	wantRefused("/huge/file", hugeCells, "not supported")
	r.Yarnfs("doctor", "--timeout=2m", s.URL+"/huge/file").Diagnose().Has("sources", "failed", hugeCells, "YARN")

	name := s.putStriped(t, rs32, remotetest.RandomBytes(26, 3*mib))
	s.refuse(t, 0b10101)
	wantRefused(name, "too few DataNodes for "+rs32)
}

func (s *site) testDeathUnderAJob(t *testing.T) {
	r, data := s.newRig(t), remotetest.RandomBytes(27, 10*mib)
	name := s.putStriped(t, rs32, data)
	job := r.Yarnfs("run", "--local-dirs", r.Dir(), "--fill", "none", "--files", s.URL+name).
		Script(`cmp -n 1000 file "$1"; echo begun; read -r; cmp file "$1"`, r.File("want", data)).Start()
	job.Await("begun")
	rig.Check(t, s.StopDaemon("datanode2"))
	rig.Check(t, s.StopDaemon("datanode4"))
	job.Send("\n")
	job.Wait().Want(0)
}
