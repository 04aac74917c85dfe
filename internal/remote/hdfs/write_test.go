package hdfs

import (
	"testing"

	"github.com/yarnfs/yarnfs/internal/remote/wire"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

func TestEachRequestToCloseNamesTheLastBlock(t *testing.T) {
	c := sharedCluster(t)
	fsys := openFS(t, newBackend(t, c.ConfDir, "yarnfs.source.timeout=20s"), c.URL, remotetest.Me(t))
	name, data := testDir(t), remotetest.RandomBytes(1, kib)
	created, err := fsys.Create(t.Context(), name, 0o644)
	check.OK(t, err)
	_, err = created.Write(data)
	check.OK(t, err)

	// While a DataNode has yet to report the block before the last, the NameNode ignores the request that names the last.
	s := created.(*hdfsWriter).session
	const lastField = 3
	s.withLastBlock(wire.Message{}.WithText(lastField, "the last block"))
	check.Equal(t, "the block in the next request", s.withLastBlock(nil).Text(lastField), "the last block")

	check.OK(t, created.Close())
	remotetest.WantContent(t, fsys, remotetest.Stat(t, fsys, name), data)
}
