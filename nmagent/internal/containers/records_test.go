package containers

import (
	"compress/gzip"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// The records in the golden store have every field set.
var (
	goldenTime = time.Date(2026, 1, 2, 3, 4, 5, 0, time.UTC)
	goldenApp  = AppRecord{ID: "application_1_0002", User: "alice", Digest: "d", Token: "t", Tokens: []byte("HDTS"), EndedAt: goldenTime, Cleaned: true}

	goldenContainer = Record{
		Report: nodeapi.Report{
			ContainerStatus: api.ContainerStatus{ID: "container_1_0002_01_000003", RequestID: 4, State: api.Done, ExitCode: 5, Diagnostics: "why"},
			Size:            api.Size{MemoryMB: 6, VCores: 7}, Priority: 8, Master: true,
		},
		Phase: Ended, User: "alice", TokenDigest: "td", MasterToken: "m", LocalDir: "/local", LogDir: "/logs",
		Launch: api.Launch{Command: []string{"c"}, Shell: "s", Env: map[string]string{"A": "b"}, Fill: resource.FillNone, Tokens: []byte("HDTS"), Keep: []string{"k"},
			Resources: []api.LocalResource{{ShouldBeUploaded: true, Resource: resource.Resource{
				URL: "hdfs://nn/a.jar", Link: "l", Type: resource.Pattern, Visibility: resource.Public, Timestamp: 9, Pattern: "p", ClassPath: true,
			}}}},
		RunAs: &unixUser{10, 11, []uint32{12}}, Leased: true, Held: []uint64{13}, Stop: &Ending{-105, "stop"},
		EndedAt: goldenTime, Cleaned: true, Forgotten: true, Expires: goldenTime.Add(time.Hour),
	}
)

func TestStoreOfVersion1IsRead(t *testing.T) {
	compressed, err := os.Open("testdata/node-v1.db.gz")
	check.OK(t, err)
	defer compressed.Close()
	plain, err := gzip.NewReader(compressed)
	check.OK(t, err)
	content, err := io.ReadAll(plain)
	check.OK(t, err)
	path := filepath.Join(t.TempDir(), "node.db")
	check.OK(t, os.WriteFile(path, content, 0o600))

	store, err := OpenStore(filepath.Dir(path))
	check.OK(t, err)
	defer store.Close()
	table, err := Load(Options{Store: store, Work: background.NewGroup()})
	check.OK(t, err)
	if got := table.Records(); !reflect.DeepEqual(got, []Record{goldenContainer}) {
		t.Errorf("read %+v", got)
	}
	if got := table.Apps(); !reflect.DeepEqual(got, []AppRecord{goldenApp}) {
		t.Errorf("read %+v", got)
	}
}
