package hdfs

import (
	"fmt"
	"log/slog"
	"net/url"
	"strings"
	"sync"
	"testing"
	"time"

	"go.uber.org/goleak"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

const (
	kib = 1 << 10
	mib = 1 << 20
)

var shared struct {
	once    sync.Once
	cluster *hadooptest.Cluster
	err     error
}

func TestMain(m *testing.M) {
	goleak.VerifyTestMain(stopShared{m})
}

type stopShared struct{ m *testing.M }

func (s stopShared) Run() int {
	code := s.m.Run()
	if shared.cluster != nil {
		shared.cluster.Stop()
	}
	return code
}

// sharedCluster has two DataNodes behind proxies. Tests run one at a time, and leave it healthy.
func sharedCluster(t *testing.T) *hadooptest.Cluster {
	t.Helper()
	shared.once.Do(func() {
		shared.cluster, shared.err = hadooptest.Start(hadooptest.Options{DataNodes: 2, Proxied: true, Site: map[string]string{
			"dfs.blocksize": fmt.Sprint(remotetest.BlockSize),
			"dfs.ls.limit":  "10",
		}})
	})
	hadooptest.Require(t, shared.err)
	t.Cleanup(func() {
		shared.cluster.NameNodeProxy().Heal()
		shared.cluster.DataNodeProxy(1).Heal()
		shared.cluster.DataNodeProxy(2).Heal()
	})
	return shared.cluster
}

func newBackend(tb testing.TB, confDir string, overrides ...string) *Backend {
	tb.Helper()
	conf, err := hadoopconf.Load(confDir, overrides)
	check.OK(tb, err)
	backend, err := New(conf, slog.New(slog.NewTextHandler(tb.Output(), nil)))
	check.OK(tb, err)
	tb.Cleanup(backend.Close)
	return backend
}

func parseURL(tb testing.TB, raw string) *url.URL {
	tb.Helper()
	u, err := url.Parse(raw)
	check.OK(tb, err)
	return u
}

func openFS(tb testing.TB, backend *Backend, rawURL string, who remote.Identity) remote.ReadWriter {
	tb.Helper()
	fsys, err := backend.Open(parseURL(tb, rawURL), who)
	check.OK(tb, err)
	return fsys
}

// testDir is a path on HDFS that no other test, or run of this one, uses.
func testDir(tb testing.TB) string {
	return fmt.Sprintf("/%s-%d", strings.ReplaceAll(tb.Name(), "/", "-"), time.Now().UnixNano())
}

// inBackground starts f, and returns a function that waits for its result.
func inBackground(f func() error) func() error {
	result := make(chan error, 1)
	go func() { result <- f() }()
	return func() error { return <-result }
}
