package hdfs

import (
	"errors"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

const (
	hedgeThreshold = "dfs.client.hedged.read.threshold.millis=50"
	// With these, only a hedge can get a read past a silent replica.
	noTimeout, noStallTimeout = "yarnfs.source.timeout=1d", "yarnfs.source.stall-timeout=1d"
)

func TestHedgePassesASlowReplica(t *testing.T) {
	c := sharedCluster(t)
	file, data := putFile(t, c, openFS(t, newBackend(t, c.ConfDir), c.URL, remotetest.Me(t)), 3*mib)
	for _, after := range []int64{0, 100_001} {
		before := dataNodeFaults(c)
		// Which replica is read is not ours to choose, so stall each in turn.
		check.Eventually(t, "a read has met the stalled replica", func() bool {
			for _, proxy := range dataNodeProxies(c) {
				fsys := openFS(t, newBackend(t, c.ConfDir, hedgeThreshold, noTimeout, noStallTimeout), c.URL, remotetest.Me(t))
				proxy.StallAfter(after)
				remotetest.WantContent(t, fsys, file, data)
				proxy.Heal()
			}
			return dataNodeFaults(c) > before
		})
	}
}

func TestHedgesAreFewWhenAllReplicasAreSlow(t *testing.T) {
	const readers, hedges = 12, 2
	c := sharedCluster(t)
	backend := newBackend(t, c.ConfDir, hedgeThreshold, "dfs.client.hedged.read.threadpool.size=2", noTimeout, noStallTimeout)
	fsys, one, two := openFS(t, backend, c.URL, remotetest.Me(t)), c.DataNodeProxy(1), c.DataNodeProxy(2)
	file, data := putFile(t, c, fsys, 200*kib)
	one.StallAfter(0)
	two.StallAfter(0)
	before := one.Accepted() + two.Accepted()
	dials := func() int64 { return one.Accepted() + two.Accepted() - before }
	var results []func() error
	for range readers {
		results = append(results, inBackground(func() error { return remotetest.CheckRangeIs(t, fsys, file, data, 0, file.Size) }))
	}
	check.Eventually(t, "the hedges have begun", func() bool { return dials() >= readers+hedges })
	time.Sleep(6 * backend.hedgeAfter) // in which any further hedge would begin
	if got := dials(); got != readers+hedges {
		t.Errorf("%d connections for %d reads", got, readers)
	}
	one.Heal()
	two.Heal()
	var err error
	for _, result := range results {
		err = errors.Join(err, result())
	}
	check.OK(t, err)
}
