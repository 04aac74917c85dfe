package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/block"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/erasure"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/faultproxy"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

// prove makes the checks of a plain file's lease.
func prove(ctx context.Context, fsys remote.ReadWriter, file remote.Info) error {
	if err := fsys.CheckRead(ctx, file); err != nil {
		return err
	}
	return fsys.(remote.Prover).ProveData(ctx, file, false)
}

func dataNodeBytes(c *hadooptest.Cluster) int64 {
	return c.DataNodeProxy(1).Forwarded() + c.DataNodeProxy(2).Forwarded()
}

func refuseAll(c *hadooptest.Cluster) {
	for _, proxy := range dataNodeProxies(c) {
		proxy.Refuse()
	}
}

func TestManyFilesShareOneProof(t *testing.T) {
	c, dir := sharedCluster(t), testDir(t)
	const count, atOnce, size = 300, 16, 512
	check.OK(t, background.ForEach(t.Context(), count, atOnce, func(_ context.Context, i int) error {
		return c.Put(fmt.Sprint(dir, "/", i), make([]byte, size))
	}))
	t.Cleanup(func() { check.OK(t, c.Remove(dir)) })
	backend := newBackend(t, c.ConfDir)
	fsys := openFS(t, backend, c.URL, remotetest.Me(t))
	files, err := fsys.List(t.Context(), dir)
	check.OK(t, err)

	calls, sent := backend.NameNodeCalls(), dataNodeBytes(c)
	check.OK(t, background.ForEach(t.Context(), count, atOnce, func(ctx context.Context, i int) error {
		return prove(ctx, fsys, files[fmt.Sprint(i)])
	}))
	// A DataNode sends a whole checksummed unit for one byte. On a slow machine each of the first checks asks
	// both replicas.
	check.Eventually(t, "a DataNode has sent a file", func() bool { return dataNodeBytes(c)-sent >= size })
	if reads := (dataNodeBytes(c) - sent) / size; reads > 3*atOnce {
		t.Errorf("%d files took %d reads", count, reads)
	}
	if calls := backend.NameNodeCalls() - calls; calls > 2*count+2*atOnce {
		t.Errorf("%d files took %d NameNode calls", count, calls)
	}
}

func TestProofFailsWhereReadsWould(t *testing.T) {
	for name, tc := range map[string]struct {
		fault func(*faultproxy.Proxy)
		key   string
		cause string
	}{
		"refused": {(*faultproxy.Proxy).Refuse, "dfs.replication=1", "connection"},
		"stalled": {func(p *faultproxy.Proxy) { p.StallAfter(0) }, "dfs.replication=1", "no answer"},
	} {
		t.Run(name, func(t *testing.T) {
			c := sharedCluster(t)
			backend := newBackend(t, c.ConfDir, "yarnfs.source.timeout=1d", "yarnfs.source.stall-timeout=1d", tc.key)
			backend.checkTimeout = time.Second
			fsys := openFS(t, backend, c.URL, remotetest.Me(t))
			file, _ := putFile(t, c, fsys, kib)
			for _, proxy := range dataNodeProxies(c) {
				tc.fault(proxy)
			}
			remotetest.WantError(t, prove(t.Context(), fsys, file), remote.ErrUnavailable, file.Path, "no DataNode gives a byte", tc.cause)
			// The next file is refused without that wait.
			backend.checkTimeout = 24 * time.Hour
			remotetest.WantError(t, prove(t.Context(), fsys, file), remote.ErrUnavailable, "no DataNode gives a byte")
		})
	}
}

func TestOneBadDataNodeRefusesNothing(t *testing.T) {
	c := sharedCluster(t)
	backend := newBackend(t, c.ConfDir, "yarnfs.source.timeout=1d", "yarnfs.source.stall-timeout=1d", "dfs.client.hedged.read.threadpool.size=0")
	fsys := openFS(t, backend, c.URL, remotetest.Me(t))
	file, _ := putFile(t, c, fsys, kib)
	check.OK(t, fsys.CheckRead(t.Context(), file)) // this fixes the order of the replicas
	for _, fault := range []func(*faultproxy.Proxy){(*faultproxy.Proxy).Refuse, func(p *faultproxy.Proxy) { p.StallAfter(0) }} {
		before := dataNodeFaults(c)
		for _, proxy := range dataNodeProxies(c) {
			fault(proxy)
			check.OK(t, fsys.(remote.Prover).ProveData(t.Context(), file, true))
			proxy.Heal()
		}
		if dataNodeFaults(c) == before {
			t.Error("no bad DataNode was met")
		}
	}
}

func TestEmptyAndGrowingFilesAreProven(t *testing.T) {
	c := sharedCluster(t)
	fsys := openFS(t, newBackend(t, c.ConfDir), c.URL, remotetest.Me(t))
	empty, _ := putFile(t, c, fsys, 0)
	check.OK(t, prove(t.Context(), fsys, empty))
	check.OK(t, c.Do(func(client *hdfs.Client) error {
		w, err := client.Append(empty.Path)
		check.OK(t, err)
		_, err = w.Write(make([]byte, remotetest.BlockSize+kib))
		check.OK(t, errors.Join(err, w.Flush()))
		check.OK(t, prove(t.Context(), fsys, remotetest.Stat(t, fsys, empty.Path)))
		return hadooptest.CloseFile(client, empty.Path, w)
	}))
}

func TestLifeOfAProof(t *testing.T) {
	c := sharedCluster(t)
	other := remotetest.Me(t)
	other.User = "another"
	for name, ends := range map[string]func(*Backend, remote.ReadWriter, remote.Info) error{
		"for another user": func(backend *Backend, _ remote.ReadWriter, file remote.Info) error {
			return prove(t.Context(), openFS(t, backend, c.URL, other), file)
		},
		"afresh": func(_ *Backend, fsys remote.ReadWriter, file remote.Info) error {
			return fsys.(remote.Prover).ProveData(t.Context(), file, true)
		},
		"after a failed read": func(backend *Backend, fsys remote.ReadWriter, file remote.Info) error {
			backend.timeout = 100 * time.Millisecond
			_, err := remotetest.ReadRange(t, fsys, file, 0, 1)
			remotetest.WantError(t, err, remote.ErrUnavailable)
			backend.timeout = time.Minute
			return prove(t.Context(), fsys, file)
		},
	} {
		t.Run(name, func(t *testing.T) {
			sharedCluster(t)
			backend := newBackend(t, c.ConfDir)
			backend.checkTimeout = 200 * time.Millisecond
			fsys := openFS(t, backend, c.URL, remotetest.Me(t))
			file, data := putFile(t, c, fsys, kib)
			remotetest.WantContent(t, fsys, file, data)
			refuseAll(c)
			check.OK(t, prove(t.Context(), fsys, file)) // the read was the proof
			remotetest.WantError(t, ends(backend, fsys, file), remote.ErrUnavailable, "no DataNode")
		})
	}
	t.Run("with age", func(t *testing.T) {
		sharedCluster(t)
		backend := newBackend(t, c.ConfDir)
		backend.checkTimeout = 200 * time.Millisecond
		backend.proofs.init(0)
		fsys := openFS(t, backend, c.URL, remotetest.Me(t))
		file, data := putFile(t, c, fsys, kib)
		remotetest.WantContent(t, fsys, file, data)
		refuseAll(c)
		remotetest.WantError(t, prove(t.Context(), fsys, file), remote.ErrUnavailable, "no DataNode")
	})
}

func TestFileWithALostBlockIsRefused(t *testing.T) {
	c := sharedCluster(t)
	fsys := openFS(t, newBackend(t, c.ConfDir), c.URL, remotetest.Me(t))
	file, data := putFile(t, c, fsys, remotetest.BlockSize+777)
	t.Cleanup(func() { check.OK(t, c.Remove(file.Path)) })
	check.OK(t, prove(t.Context(), fsys, file))

	// A DataNode tells the NameNode when it is asked for a replica whose file is gone.
	replicas, err := filepath.Glob(c.Dir + "/data/datanode*/current/*/current/finalized/*/*/blk_*[0-9]")
	check.OK(t, err)
	for _, replica := range replicas {
		if stored, _ := os.ReadFile(replica); string(stored) == string(data[remotetest.BlockSize:]) {
			check.OK(t, os.Remove(replica))
		}
	}
	remotetest.WantError(t, c.Do(func(client *hdfs.Client) error {
		r, err := client.Open(file.Path)
		check.OK(t, err)
		defer r.Close()
		_, err = io.Copy(io.Discard, r)
		return err
	}), nil)
	check.Eventually(t, "the file is refused", func() bool {
		err = prove(t.Context(), fsys, file)
		return err != nil
	})
	remotetest.WantError(t, err, nil, file.Path, fmt.Sprint("block at offset ", remotetest.BlockSize), "fsck")
}

func TestRoutesDiffer(t *testing.T) {
	routeOf := func(zone *zoneCipher, pool string, storage uint64, policy *erasure.Policy) route {
		b := &block.Block{ID: block.ID{Pool: pool}, Replicas: []block.Replica{{Storage: storage}}, Policy: policy}
		return (&location{zone: zone}).routeOf(b, caller{})
	}
	usual := routeOf(nil, "pool", 1, nil)
	for _, other := range []route{
		routeOf(&zoneCipher{keyName: "zone"}, "pool", 1, nil), routeOf(nil, "other", 1, nil),
		routeOf(nil, "pool", 2, nil), routeOf(nil, "pool", 1, &erasure.Policy{Data: 3}),
	} {
		if other == usual {
			t.Errorf("%+v is taken for the usual route", other)
		}
	}
}
