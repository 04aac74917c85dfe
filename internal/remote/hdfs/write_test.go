package hdfs

import (
	"testing"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/remote/wire"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

func TestCloseOutlastsARequestThatTheNameNodeIgnored(t *testing.T) {
	c := sharedCluster(t)
	fsys := openFS(t, newBackend(t, c.ConfDir, "yarnfs.source.timeout=20s"), c.URL, remotetest.Me(t))
	name, data := testDir(t), remotetest.RandomBytes(1, kib)
	created, err := fsys.Create(t.Context(), name, 0o644)
	check.OK(t, err)
	_, err = created.Write(data)
	check.OK(t, err)

	// This is the NameNode's answer while a DataNode has yet to report the block before the last.
	w := created.(*hdfsWriter)
	w.session.useReplies(map[string]wire.Message{"complete": wire.Message{}.WithUint(1, 0)}, false)
	check.Equal(t, "the file is still replicating", hdfs.IsErrReplicating(w.file.Close()), true)
	w.session.useReplies(nil, false)

	check.OK(t, w.Close())
	remotetest.WantContent(t, fsys, remotetest.Stat(t, fsys, name), data)
}
