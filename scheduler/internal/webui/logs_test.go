package webui

import (
	"fmt"
	"io"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/cluster/applog"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// A user owns the aggregated files, so their size must not decide the resource manager's memory.
func TestAHugeTableOfLogsIsRefused(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	conf := hadoopconf.FromMap(map[string]string{"yarn.log-aggregation-enable": "true", "yarn.nodemanager.remote-app-log-dir": "file://" + t.TempDir()})
	aggregation, err := applog.ReadConfig(conf)
	check(err)
	client, err := backends.New(conf, nil)
	check(err)
	defer client.Close()
	own, id := client.As(remote.Identity{}), api.NewAppID(1, 1)
	huge := applog.Log{LogFile: api.LogFile{Container: api.NewContainerID(id, 1, 0, 1), Name: strings.Repeat("x", maxReplyBytes)}}
	check(aggregation.Write(t.Context(), own, "alice", id, "n:1", []applog.Log{huge}))

	s := &Site{LogFiles: func(string) remote.Files { return own }}
	err = s.readStored(t.Context(), api.App{ID: id, LogDir: aggregation.AppDir("alice", id)}, "n:1", nil, func(api.LogFile, io.Reader) error { return nil })
	if !strings.Contains(fmt.Sprint(err), "over the limit") {
		t.Errorf("got %v", err)
	}
}
