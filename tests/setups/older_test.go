package setups

import (
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
)

// Hadoop 2 has no call that gives a file's status and blocks together.
func TestHadoop2(t *testing.T) {
	soak.Only(t)
	s := newSite(t, hadooptest.Options{Version: "2.10.2", Site: map[string]string{"dfs.heartbeat.interval": "1"}})
	s.check(t, setup{dir: "/plain"})
}
