package hdfs

import (
	"bytes"
	"context"
	"errors"
	"io"
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/faultproxy"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

func dataNodeProxies(c *hadooptest.Cluster) []*faultproxy.Proxy {
	return []*faultproxy.Proxy{c.DataNodeProxy(1), c.DataNodeProxy(2)}
}

func dataNodeFaults(c *hadooptest.Cluster) int64 {
	return c.DataNodeProxy(1).Faults() + c.DataNodeProxy(2).Faults()
}

func TestRangeResumesAfterCuts(t *testing.T) {
	c := sharedCluster(t)
	fsys := openFS(t, newBackend(t, c.ConfDir), c.URL, remotetest.Me(t))
	file, data := putFile(t, c, fsys, 3*mib)
	before := dataNodeFaults(c)
	for _, proxy := range dataNodeProxies(c) {
		proxy.CutAfter(200_001)
	}
	remotetest.WantContent(t, fsys, file, data)
	remotetest.ReadRandomRanges(t, fsys, file, data, 10)
	if dataNodeFaults(c) == before {
		t.Error("nothing was cut")
	}
}

// damageReplicas changes one byte in up to count replicas of a file of one block.
func damageReplicas(t *testing.T, c *hadooptest.Cluster, data []byte, offset, count int) {
	t.Helper()
	blocks, err := filepath.Glob(c.Dir + "/data/datanode*/current/*/current/finalized/*/*/blk_*[0-9]")
	check.OK(t, err)
	damaged := bytes.Clone(data)
	damaged[offset] ^= 0xff
	for _, block := range blocks {
		if stored, _ := os.ReadFile(block); count > 0 && bytes.Equal(stored, data) {
			check.OK(t, os.WriteFile(block, damaged, 0o644))
			count--
		}
	}
	if count > 0 {
		t.Fatal("found too few replicas")
	}
}

func TestPartOfAPacketIsNeverDelivered(t *testing.T) {
	c := sharedCluster(t)
	fsys := openFS(t, newBackend(t, c.ConfDir, "yarnfs.source.timeout=1s"), c.URL, remotetest.Me(t))
	file, data := putFile(t, c, fsys, 60*kib)
	t.Cleanup(func() { check.OK(t, c.Remove(file.Path)) })
	// The damage lies before the cut, in a packet that never arrives whole.
	damageReplicas(t, c, data, 100, 2)
	for _, proxy := range dataNodeProxies(c) {
		proxy.CutAfter(30 * kib)
	}
	got, err := remotetest.ReadRange(t, fsys, file, 0, file.Size)
	remotetest.WantError(t, err, remote.ErrUnavailable, file.Path)
	if len(got) != 0 {
		t.Errorf("%d unchecked bytes were delivered", len(got))
	}
}

func TestCorruptReplicas(t *testing.T) {
	c := sharedCluster(t)
	fsys := openFS(t, newBackend(t, c.ConfDir), c.URL, remotetest.Me(t))
	file, data := putFile(t, c, fsys, 200*kib+1)
	t.Cleanup(func() { check.OK(t, c.Remove(file.Path)) })
	damageReplicas(t, c, data, 100*kib, 1)
	for range 10 {
		check.OK(t, fsys.CheckRead(t.Context(), file)) // the NameNode shuffles the replicas
		remotetest.WantContent(t, fsys, file, data)
	}
	damageReplicas(t, c, data, 100*kib, 1)
	got, err := remotetest.ReadRange(t, fsys, file, 0, file.Size)
	remotetest.WantError(t, err, nil, "checksum")
	if errors.Is(err, remote.ErrUnavailable) || !bytes.HasPrefix(data, got) {
		t.Errorf("got %d bytes and %v", len(got), err)
	}
}

func TestDataNodeFaultsEndInUnavailable(t *testing.T) {
	for name, fault := range map[string]func(*faultproxy.Proxy){
		"refused":                  (*faultproxy.Proxy).Refuse,
		"closed after its answer":  func(p *faultproxy.Proxy) { p.CutAfter(13) },
		"stalled before answering": func(p *faultproxy.Proxy) { p.StallAfter(0) },
		"stalled within a packet":  func(p *faultproxy.Proxy) { p.StallAfter(1000) },
	} {
		t.Run(name, func(t *testing.T) {
			c := sharedCluster(t)
			backend := newBackend(t, c.ConfDir, "yarnfs.source.timeout=1s", "yarnfs.source.stall-timeout=400ms")
			fsys, one, two := openFS(t, backend, c.URL, remotetest.Me(t)), c.DataNodeProxy(1), c.DataNodeProxy(2)
			file, data := putFile(t, c, fsys, 100*kib)
			fault(one)
			fault(two)
			dials := one.Accepted() + two.Accepted()
			_, err := remotetest.ReadRange(t, fsys, file, 0, file.Size)
			remotetest.WantError(t, err, remote.ErrUnavailable, file.Path)
			dials = one.Accepted() + two.Accepted() - dials
			if dials > 40 {
				t.Errorf("dialled %d times", dials)
			}
			check.Eventually(t, "the sockets close", func() bool { return one.Open()+two.Open() == 0 })

			one.Heal()
			two.Heal()
			remotetest.WantContent(t, fsys, file, data)
		})
	}
}

func TestStalledReplicaGivesWayToAnother(t *testing.T) {
	c := sharedCluster(t)
	fsys := openFS(t, newBackend(t, c.ConfDir, "yarnfs.source.stall-timeout=500ms"), c.URL, remotetest.Me(t))
	file, data := putFile(t, c, fsys, 2*mib)
	// Which replica is read is not ours to choose, so stall each in turn.
	before := dataNodeFaults(c)
	for _, proxy := range dataNodeProxies(c) {
		proxy.StallAfter(100 * kib)
		remotetest.WantContent(t, fsys, file, data)
		proxy.Heal()
	}
	if dataNodeFaults(c) == before {
		t.Error("nothing stalled")
	}
}

func TestStalledReadDelaysNobodyAndCanBeEnded(t *testing.T) {
	c := sharedCluster(t)
	backend := newBackend(t, c.ConfDir, "yarnfs.source.timeout=1d", "yarnfs.source.stall-timeout=1d")
	fsys := openFS(t, backend, c.URL, remotetest.Me(t))
	file, data := putFile(t, c, fsys, mib)
	for _, proxy := range dataNodeProxies(c) {
		proxy.StallAfter(100 * kib)
	}
	stalledRead := func(ctx context.Context) (io.Closer, func() error) {
		before := dataNodeFaults(c)
		r, err := fsys.ReadRange(ctx, file, 0, file.Size)
		check.OK(t, err)
		t.Cleanup(func() { _ = r.Close() })
		result := inBackground(func() error { _, err := io.ReadAll(r); return err })
		check.Eventually(t, "the read stalls", func() bool { return dataNodeFaults(c) > before })
		return r, result
	}
	ctx, cancel := context.WithCancel(t.Context())
	_, cancelled := stalledRead(ctx)
	closer, closed := stalledRead(t.Context())
	_, abandoned := stalledRead(t.Context())

	nameNode := c.NameNodeProxy()
	nameNode.StallAfter(0)
	before, stalledCluster := nameNode.Faults(), openFS(t, backend, "hdfs://"+nameNode.Addr(), remotetest.Me(t))
	var stats []func() error
	for range 2 * callsPerCaller {
		stats = append(stats, inBackground(func() error { return stalledCluster.Verify(ctx, file) }))
	}
	check.Eventually(t, "the calls stall", func() bool { return nameNode.Faults() >= before+callsPerCaller })

	check.OK(t, fsys.CheckRead(t.Context(), file))
	check.OK(t, remotetest.CheckRangeIs(t, fsys, file, data, 5000, 10*kib))
	if open := nameNode.Open(); open > callsPerCaller {
		t.Errorf("one user has %d connections to the NameNode", open)
	}

	cancel()
	for _, result := range append(stats, cancelled) {
		remotetest.WantError(t, result(), context.Canceled)
	}
	check.OK(t, closer.Close())
	remotetest.WantError(t, closed(), fs.ErrClosed)
	backend.Close()
	remotetest.WantError(t, abandoned(), errClosed)
}

func TestDeletionEndsAReadThatIsRetrying(t *testing.T) {
	c := sharedCluster(t)
	fsys := openFS(t, newBackend(t, c.ConfDir, "yarnfs.source.timeout=1d"), c.URL, remotetest.Me(t))
	file, _ := putFile(t, c, fsys, kib)
	for _, proxy := range dataNodeProxies(c) {
		proxy.Refuse()
	}
	before := dataNodeFaults(c)
	result := inBackground(func() error { _, err := remotetest.ReadRange(t, fsys, file, 0, 1); return err })
	check.Eventually(t, "the read fails once", func() bool { return dataNodeFaults(c) > before })
	check.OK(t, c.Remove(file.Path))
	remotetest.WantError(t, result(), remote.ErrChanged, "deleted")
}

func TestStalledWriteEnds(t *testing.T) {
	c := sharedCluster(t)
	fsys := openFS(t, newBackend(t, c.ConfDir, "yarnfs.source.timeout=1s"), c.URL, remotetest.Me(t))
	for _, proxy := range dataNodeProxies(c) {
		proxy.StallAfter(10)
	}
	w, err := fsys.Create(t.Context(), testDir(t), 0o644)
	check.OK(t, err)
	_, err = w.Write(make([]byte, 100*kib))
	remotetest.WantError(t, errors.Join(err, w.Close()), remote.ErrUnavailable)
}

func TestLostReplyDoesNotRepeatARename(t *testing.T) {
	c := sharedCluster(t)
	nameNode := c.NameNodeProxy()
	backend := newBackend(t, c.ConfDir)
	fsys := openFS(t, backend, "hdfs://"+nameNode.Addr(), remotetest.Me(t))
	file, data := putFile(t, c, fsys, kib)
	// The short reply about the new name gets through, and the reply to the rename itself does not.
	sent := nameNode.Forwarded()
	_, err := fsys.Stat(t.Context(), file.Path+"2")
	remotetest.WantError(t, err, fs.ErrNotExist)
	nameNode.CutAfter(nameNode.Forwarded() - sent + 5)
	before := nameNode.Faults()
	check.OK(t, fsys.Rename(t.Context(), file.Path, file.Path+"2"))
	if nameNode.Faults() == before {
		t.Error("no reply was lost")
	}
	nameNode.Heal()
	remotetest.WantContent(t, fsys, remotetest.Stat(t, fsys, file.Path+"2"), data)
}

func TestNameNodeThatNeverAnswered(t *testing.T) {
	c := sharedCluster(t)
	nameNode := c.NameNodeProxy()
	file, data := putFile(t, c, openFS(t, newBackend(t, c.ConfDir), c.URL, remotetest.Me(t)), kib)
	backend := newBackend(t, c.ConfDir, "yarnfs.source.timeout=1d", "ipc.client.connect.max.retries=2", "ipc.client.connect.retry.interval=10")
	fsys := openFS(t, backend, "hdfs://"+nameNode.Addr(), remotetest.Me(t))
	outlastsRefusals := func(call func() error) {
		nameNode.Refuse()
		before, result := nameNode.Faults(), inBackground(call)
		check.Eventually(t, "the call is refused often", func() bool { return nameNode.Faults() > before+6 })
		nameNode.Heal()
		check.OK(t, result())
	}

	nameNode.Refuse()
	_, err := fsys.Stat(t.Context(), file.Path)
	remotetest.WantError(t, err, remote.ErrUnavailable, nameNode.Addr())
	remotetest.WantError(t, fsys.CheckRead(t.Context(), file), remote.ErrUnavailable)
	outlastsRefusals(func() error { return remotetest.CheckRangeIs(t, fsys, file, data, 0, file.Size) })
	outlastsRefusals(func() error { _, err := fsys.Stat(t.Context(), file.Path); return err })
}

func TestNameNodeRestartAndDataNodeLoss(t *testing.T) {
	c := sharedCluster(t)
	fsys := openFS(t, newBackend(t, c.ConfDir), c.URL, remotetest.Me(t))
	open, openData := putFile(t, c, fsys, 3*mib)
	unopened, unopenedData := putFile(t, c, fsys, 2*mib)
	remotetest.WantContent(t, fsys, open, openData)

	check.OK(t, c.StopDaemon("namenode"))
	ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
	defer cancel()
	remotetest.WantError(t, fsys.CheckRead(ctx, open), context.DeadlineExceeded)
	remotetest.WantContent(t, fsys, open, openData) // an open file needs no NameNode
	read := inBackground(func() error { return remotetest.CheckRangeIs(t, fsys, unopened, unopenedData, 0, unopened.Size) })
	wrote := inBackground(func() error { return fsys.MkdirAll(t.Context(), testDir(t), 0o755) })
	check.OK(t, c.StartDaemon("namenode"))
	check.OK(t, errors.Join(read(), wrote()))

	r, err := fsys.ReadRange(t.Context(), open, 0, open.Size)
	check.OK(t, err)
	defer r.Close()
	got := make([]byte, open.Size)
	_, err = io.ReadFull(r, got[:100*kib])
	check.OK(t, errors.Join(err, c.StopDaemon("datanode1"), c.StopDaemon("datanode2")))
	read = inBackground(func() error { _, err := io.ReadFull(r, got[100*kib:]); return err })
	check.OK(t, errors.Join(c.StartDaemon("datanode2"), read()))
	if !bytes.Equal(got, openData) {
		t.Error("wrong bytes after the DataNodes were lost")
	}
	remotetest.ReadRandomRanges(t, fsys, open, openData, 10)

	check.OK(t, c.StartDaemon("datanode1"))
	c.DataNodeProxy(2).Refuse()
	remotetest.WantContent(t, fsys, open, openData)
}

func TestNameNodeWithALongQueueIsWaitedFor(t *testing.T) {
	c := sharedCluster(t)
	c.NameNodeProxy().Delay(150 * time.Millisecond)
	defer c.NameNodeProxy().Delay(0)
	backend := newBackend(t, c.ConfDir, "yarnfs.source.timeout=1m", "yarnfs.source.stall-timeout=100ms", "ipc.client.connect.max.retries=0")
	remotetest.Stat(t, openFS(t, backend, "hdfs://"+c.NameNodeProxy().Addr(), remotetest.Me(t)), "/")
}

func TestOneNameStandsForSeveralNameNodes(t *testing.T) {
	c := sharedCluster(t)
	_, port, _ := net.SplitHostPort(c.NameNodeProxy().Addr())
	// The first address takes connections, as a standby does, and gives no answer.
	c.NameNodeProxy().Refuse()
	before := c.NameNodeProxy().Faults()
	backend := newBackend(t, c.ConfDir, "dfs.ha.namenodes.ns=all", "dfs.namenode.rpc-address.ns.all=no..such:"+port,
		"dfs.client.failover.resolve-needed.ns=true", "dfs.client.failover.random.order.ns=false")
	backend.failover.lookupHost = func(context.Context, string) ([]string, error) { return []string{"127.0.0.2", "127.0.0.1"}, nil }
	fsys := openFS(t, backend, "hdfs://ns", remotetest.Me(t))
	remotetest.Stat(t, fsys, "/")
	remotetest.Stat(t, fsys, "/")
	check.Equal(t, "calls to the first address", c.NameNodeProxy().Faults()-before, 1)
}
