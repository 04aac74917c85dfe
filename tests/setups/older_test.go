package setups

import (
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
)

// Hadoop 2 has no call that gives a file's status and blocks together.
func TestHadoop2(t *testing.T) {
	if !soak {
		t.Skip("set YARNFS_SOAK")
	}
	s := newSite(t, hadooptest.Options{Version: "2.10.2", Site: map[string]string{"dfs.heartbeat.interval": "1"}})
	s.check(t, setup{dir: "/plain"})
}
