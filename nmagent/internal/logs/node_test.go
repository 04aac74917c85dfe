package logs

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/applog"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

var testApp = api.NewAppID(1700000000000, 1)

// node is a Store behind its routes, and a resource manager that knows one application.
type node struct {
	*testing.T
	opts   Options
	store  atomic.Pointer[Store]
	server *httptest.Server
	reader applog.Reader
	self   remote.Identity
	app    api.App
	ended  chan struct{}
}

func (n *node) must(err error) {
	n.Helper()
	if err != nil {
		n.Fatal(err)
	}
}

func newNode(t *testing.T, keys map[string]string) *node {
	n := &node{T: t, ended: make(chan struct{})}
	all := map[string]string{"yarn.log-aggregation-enable": "true", "yarn.nodemanager.remote-app-log-dir": "file://" + t.TempDir() + "/logs"}
	for key, value := range keys {
		all[key] = value
	}
	conf := hadoopconf.FromMap(all)
	client, err := backends.New(conf, nil)
	n.must(err)
	n.self, err = remote.Self()
	n.must(err)
	n.opts = Options{Conf: conf, Files: client.Client, Dirs: []string{t.TempDir(), t.TempDir()}, Node: "host:1", Log: slog.New(slog.NewTextHandler(t.Output(), nil))}
	gate := diskhealth.NewGate()
	n.opts.Gate = func(string) *diskhealth.Gate { return gate }
	mux := http.NewServeMux()
	handle := func(method, path string, h httpd.Handler) { mux.Handle(method+" "+api.Prefix+path, h) }
	handle("GET", "/apps/{app}/logs", httpd.JSON(func(*http.Request) ([]api.LogFile, error) { return n.store.Load().List(testApp) }))
	handle("POST", "/apps/{app}/logs/follow", func(w http.ResponseWriter, r *http.Request) error { return n.store.Load().ServeFollow(w, r, testApp) })
	handle("GET", "/containers/{id}/logs/{name}", func(w http.ResponseWriter, r *http.Request) error {
		return n.store.Load().ServeLog(w, api.ContainerID(r.PathValue("id")), r.PathValue("name"), 1<<40)
	})
	handle("GET", "/apps/{app}", httpd.JSON(func(r *http.Request) (api.App, error) {
		app := n.app
		if r.URL.Query().Has("version") {
			select {
			case <-n.ended:
				app.State = api.AppFinished
			case <-r.Context().Done():
			}
		}
		return app, nil
	}))
	n.server = httptest.NewServer(mux)
	n.restart()
	n.app = api.App{ID: testApp, Nodes: map[string]string{"host:1": n.server.URL}, LogDir: n.store.Load().aggregation.AppDir("alice", testApp)}
	n.reader = applog.Reader{Client: &api.Client{URL: n.server.URL, Patience: time.Minute}, Files: client.As(n.self), Warn: func(err error) { t.Error(err) }}
	t.Cleanup(func() {
		n.server.Close()
		n.must(n.store.Load().Close())
		client.Close()
	})
	return n
}

func (n *node) restart(running ...int) {
	s, err := Open(n.opts)
	n.must(err)
	live := map[api.ContainerID]bool{}
	for _, i := range running {
		live[id(i)] = true
	}
	s.Recover(live)
	if old := n.store.Swap(s); old != nil {
		n.must(old.Close())
		n.server.CloseClientConnections()
	}
}

func id(i int) api.ContainerID { return api.NewContainerID(testApp, 1, 0, int64(i)) }

func (n *node) create(i int) string {
	const nobody = 65534
	uid := cmp.Or(n.self.UID, nobody)
	dir, err := n.store.Load().Create(n.opts.Dirs[i%2], Container{ID: id(i), RequestID: int64(i), User: "alice", UID: uid, GID: uid})
	n.must(err)
	return dir
}

func (n *node) write(dir, name, text string) {
	file, err := os.OpenFile(filepath.Join(dir, name), os.O_WRONLY|os.O_APPEND, 0)
	n.must(err)
	_, err = file.WriteString(text)
	n.must(errors.Join(err, file.Close()))
}

func (n *node) finish() {
	n.must(n.store.Load().Finish(n.Context(), testApp, n.self))
	close(n.ended)
}

func (n *node) eventually(what string, done func() bool) {
	n.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			n.Fatalf("gave up waiting for %s", what)
		}
	}
}

// output holds logs by "request id/name".
type output map[string]string

func label(f api.LogFile) string { return fmt.Sprint(f.RequestID, "/", f.Name) }

// follow returns a look at what has come so far, and a wait for the end.
func (n *node) follow() (sofar func(string) string, wait func() output) {
	var mu sync.Mutex
	got, ends, done := output{}, map[string]int{}, make(chan error, 1)
	go func() {
		done <- n.reader.Follow(n.Context(), testApp, func(c api.LogChunk) error {
			mu.Lock()
			defer mu.Unlock()
			got[label(c.LogFile)] += string(c.Data)
			if c.Last {
				ends[label(c.LogFile)]++
			}
			return nil
		})
	}()
	sofar = func(name string) string {
		mu.Lock()
		defer mu.Unlock()
		return got[name]
	}
	return sofar, func() output {
		n.must(<-done)
		for name := range got {
			if ends[name] != 1 {
				n.Errorf("%s ended %d times", name, ends[name])
			}
		}
		return got
	}
}

// read calls between before each log is opened.
func (n *node) read(between func()) output {
	got := output{}
	want := func(f api.LogFile) bool { between(); return f.Size > 0 }
	n.must(n.reader.Each(n.Context(), n.app, want, func(f api.LogFile, body io.Reader) error {
		text, err := io.ReadAll(body)
		got[label(f)] = string(text)
		return err
	}))
	return got
}

func (n *node) same(got, want output) {
	n.Helper()
	if !reflect.DeepEqual(got, want) {
		n.Errorf("got %d logs, want %d:\n%.200q\n%.200q", len(got), len(want), got, want)
	}
}

func (n *node) empty() bool {
	left, _ := filepath.Glob(filepath.Dir(n.opts.Dirs[0]) + "/*/application_*")
	return len(left) == 0
}
