package controld

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/local"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/unixsock"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/mount/internal/handoff"
)

// stranger is a uid without an account or privileges.
const stranger = 54321

// fakeCache keeps leases, and has one public resource. The methods that it lacks panic.
type fakeCache struct {
	Cache
	mu      sync.Mutex
	leases  map[string]cacheapi.Lease
	asked   cacheapi.Request
	refusal error
	disks   []resource.Disk
}

func (c *fakeCache) Lease(_ context.Context, req cacheapi.Request) (*cacheapi.Grant, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.asked = req
	if c.refusal != nil {
		return nil, c.refusal
	}
	c.leases[req.ID] = cacheapi.Lease{Binding: req.Binding, Holding: resource.Holding{ID: req.ID, Caller: req.Caller, Reader: req.Who.UID, PID: req.Binding.PID}}
	return &cacheapi.Grant{}, nil
}

func (c *fakeCache) put(l cacheapi.Lease) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.leases[l.ID] = l
}

func (c *fakeCache) Release(_ context.Context, id string) resource.Holding {
	c.mu.Lock()
	defer c.mu.Unlock()
	defer delete(c.leases, id)
	return c.leases[id].Holding
}

func (c *fakeCache) FindLease(id string) (cacheapi.Lease, bool) {
	c.mu.Lock()
	defer c.mu.Unlock()
	l, found := c.leases[id]
	return l, found
}

func (c *fakeCache) Leases() []cacheapi.Lease {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Collect(maps.Values(c.leases))
}

func (c *fakeCache) Idle() bool              { return len(c.Leases()) == 0 }
func (c *fakeCache) Totals() resource.Totals { return resource.Totals{Disks: c.disks} }

func (c *fakeCache) Find(id uint64, _ cacheapi.Filter) (resource.Status, error) {
	return resource.Status{ID: id, Visibility: resource.Public}, nil
}

type fixture struct {
	*Server
	t     *testing.T
	cache *fakeCache
}

// noLayers is a machine that cannot make any.
type noLayers struct{ Layers }

func (noLayers) Problem() error           { return errors.ErrUnsupported }
func (noLayers) Settle(cacheapi.Job)      {}
func (noLayers) SettleApplication(string) {}
func (noLayers) Sweep()                   {}
func (noLayers) Count() (int, int64)      { return 0, 0 }

func newFixture(t *testing.T) fixture {
	cache, log, files := &fakeCache{leases: map[string]cacheapi.Lease{}}, slog.New(slog.DiscardHandler), new(local.Backend)
	t.Cleanup(files.Close)
	jobLogs := &JobLogs{Files: files, Log: log}
	jobLogs.Resume(cache)
	return fixture{t: t, cache: cache, Server: New(Options{
		Cache: cache, Layers: noLayers{}, Spec: handoff.Spec{Conf: hadoopconf.FromMap(nil)}, Memory: new(handoff.Memory), JobLogs: jobLogs, Log: log,
		Describe: func(stats *control.Stats) { stats.Version = "test" },
	})}
}

// recorder takes deadlines, as a connection does.
type recorder struct{ *httptest.ResponseRecorder }

func (recorder) SetReadDeadline(time.Time) error { return nil }

// call comes from a uid as the kernel would name it. It returns the status.
func (f fixture) call(uid int, request, body string) int {
	method, path, _ := strings.Cut(request, " ")
	if path != "/healthz" {
		path = control.Prefix + path
	}
	ctx := context.WithValue(f.t.Context(), peerKey{}, unixsock.Peer{PID: os.Getpid(), UID: uint32(uid)})
	reply := recorder{httptest.NewRecorder()}
	f.routes().ServeHTTP(reply, httptest.NewRequestWithContext(ctx, method, path, strings.NewReader(body)))
	return reply.Code
}

// serve returns a client on a real socket.
func (f fixture) serve() *control.Client {
	socket := filepath.Join(f.t.TempDir(), "s")
	listener, err := net.Listen("unix", socket)
	check.OK(f.t, err)
	go func() { _ = f.Serve(listener) }()
	client := control.NewClient(socket)
	f.t.Cleanup(func() {
		client.Close()
		_ = listener.Close()
	})
	return client
}

func TestCallerComesFromTheKernel(t *testing.T) {
	f := newFixture(t)
	_, err := f.serve().Lease(t.Context(), "job", control.LeaseRequest{Bound: true, WorkDir: "/work/"})
	check.OK(t, err)
	l, _ := f.cache.FindLease("job")
	check.Equal(t, "the lease", [3]any{int(l.Caller), l.Binding.PID, l.Binding.WorkDir}, [3]any{os.Geteuid(), os.Getpid(), "/work"})
}

func TestBareRenewalGivesNoTerms(t *testing.T) {
	f := newFixture(t)
	check.Equal(t, "status", f.call(stranger, "PUT /leases/job", `{"renew": [10]}`), http.StatusOK)
	got := f.cache.asked
	check.Equal(t, "terms", [3]any{got.Fill, got.Binding, got.EndsApp}, [3]any{resource.Fill(""), cacheapi.Binding{}, false})
}

func TestWhatAnOrdinaryUserMayAsk(t *testing.T) {
	f := newFixture(t)
	f.cache.put(cacheapi.Lease{Holding: resource.Holding{ID: "for-them", Caller: 1, Reader: stranger}})
	f.cache.put(cacheapi.Lease{Holding: resource.Holding{ID: "others", Caller: 1, Reader: 1}})
	for _, c := range []struct {
		request, body string
		want          int
	}{
		{"PUT /leases/own", "{}", 200},
		{"PUT /leases/x", `{"user": "alice"}`, 403},
		{"PUT /leases/x", `{"reader": "0"}`, 403},
		{"PUT /leases/container_1", "{}", 403},
		{"GET /leases/for-them", "", 200},
		{"GET /leases/others", "", 404},
		{"DELETE /leases/for-them", "", 403},
		{"POST /leases/for-them/packs", "", 403},
		{"DELETE /leases/own", "", 200},
		{"DELETE /leases/unknown", "", 200},
		{"DELETE /resources/10", "", 403},
		{"POST /gc", "", 403},
	} {
		check.Equal(t, c.request+" "+c.body, f.call(stranger, c.request, c.body), c.want)
	}
	check.Equal(t, "leases", len(f.cache.Leases()), 2)
	check.Equal(t, "the mount's own user releases any", f.call(os.Geteuid(), "DELETE /leases/others", ""), 200)
}

func TestBadRequestsNeverReachTheCache(t *testing.T) {
	f := newFixture(t)
	for body, want := range map[string]int{
		"":                  400,
		`{"fil": "none"}`:   400,
		`{"renew": ["10"]}`: 400,
		`{"app": "` + strings.Repeat("a", 256) + `"}`:                            413,
		`{"resources": [{}` + strings.Repeat(",{}", resource.MaxPerLease) + `]}`: 413,
		strings.Repeat(" ", maxBodyBytes) + "{}":                                 413,
	} {
		check.Equal(t, fmt.Sprintf("%.40q", body), f.call(stranger, "PUT /leases/x", body), want)
	}
	check.Equal(t, "an id that is no number", f.call(stranger, "GET /resources/ten", ""), 400)
	check.Equal(t, "an unknown route", f.call(stranger, "GET /nothing", ""), 404)
	check.Equal(t, "the lease that was asked for", f.cache.asked.ID, "")
}

func TestRefusalsKeepTheirKind(t *testing.T) {
	f := newFixture(t)
	for refusal, want := range map[error]int{
		cacheapi.ErrInvalid: 400, cacheapi.ErrConflict: 409, cacheapi.ErrTooMany: 429, cacheapi.ErrNoRoom: 507, remote.ErrChanged: 422,
	} {
		f.cache.refusal = fmt.Errorf("wrapped: %w", refusal)
		check.Equal(t, refusal.Error(), f.call(stranger, "PUT /leases/x", "{}"), want)
	}
}

func TestRefusalsAreCountedOneByOne(t *testing.T) {
	f := newFixture(t)
	f.cache.refusal = context.Canceled // the caller hung up
	f.call(stranger, "PUT /leases/x", "{}")
	const refused = maxAuditedResources + 1
	f.passRefusalsOn(&request{Request: httptest.NewRequestWithContext(t.Context(), http.MethodPut, "/", nil)}, &cacheapi.Grant{
		Resources: make([]resource.Localized, refused), Refused: slices.Repeat([]error{cacheapi.ErrNoRoom}, refused),
	})
	page := httptest.NewRecorder()
	f.metrics.handler().ServeHTTP(page, httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/metrics", nil))
	for status, count := range map[int]int{403: 0, 422: 0, 507: refused} {
		line := fmt.Sprintf("yarnfs_refusals_total{status=\"%d\"} %d\n", status, count)
		check.Equal(t, line, strings.Contains(page.Body.String(), line), true)
	}
}

func TestDrainServesOnlyTheLeasesThatThereAre(t *testing.T) {
	const asking = `{"resources": [{"url": "file:///a", "type": "FILE"}]}`
	f := newFixture(t)
	f.cache.disks = []resource.Disk{{State: "good"}, {State: "full"}}
	check.Equal(t, "the first lease", f.call(stranger, "PUT /leases/old", asking), 200)
	check.Equal(t, "health", f.call(stranger, "GET /healthz", ""), 200)
	f.Memory.Draining.Store(1)
	check.Equal(t, "a new lease", f.call(stranger, "PUT /leases/new", asking), 503)
	check.Equal(t, "more for the old one", f.call(stranger, "PUT /leases/old", asking), 200)
	check.Equal(t, "health", f.call(stranger, "GET /healthz", ""), 503)
	check.Equal(t, "drained", f.Drained(), false)
	f.call(stranger, "DELETE /leases/old", "")
	<-f.Released
	check.Equal(t, "drained", f.Drained(), true)
}

func TestHealthNeedsAGoodDisk(t *testing.T) {
	f := newFixture(t)
	f.cache.disks = []resource.Disk{{State: "failed"}, {State: "full"}}
	check.Equal(t, "health", f.call(stranger, "GET /healthz", ""), 503)
}

func TestBoundLeaseEndsWithItsLastProcess(t *testing.T) {
	f := newFixture(t)
	start := func(env ...string) (stop func(), binding cacheapi.Binding) {
		cmd := exec.CommandContext(t.Context(), "sleep", "600")
		cmd.Env = env
		check.OK(t, cmd.Start())
		binding, err := bindingOf(cmd.Process.Pid, "")
		check.OK(t, err)
		return func() { _, _ = cmd.Process.Kill(), cmd.Wait() }, binding
	}
	id := fmt.Sprint("bound-", os.Getpid())
	stopCaller, binding := start()
	stopJob, _ := start(control.LeaseEnv + "=" + id)
	f.cache.put(cacheapi.Lease{Binding: binding, Holding: resource.Holding{ID: id, PID: binding.PID}})
	f.cache.put(cacheapi.Lease{Holding: resource.Holding{ID: "unbound"}})
	for _, stop := range []func(){stopCaller, stopJob} {
		f.reapOnce()
		check.Equal(t, "leases", len(f.cache.Leases()), 2)
		stop()
	}
	f.reapOnce()
	check.Equal(t, "the lease that is left", f.cache.Leases()[0].ID+fmt.Sprint(len(f.cache.Leases())), "unbound1")
}

func TestPanicInARouteEndsTheServer(t *testing.T) {
	const childEnv = "YARNFS_TEST_PANIC_CHILD"
	if os.Getenv(childEnv) != "" {
		_, err := newFixture(t).serve().Resources(t.Context()) // which the fake lacks
		t.Fatalf("the server lives on, and gave %v", err)
	}
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^"+t.Name()+"$")
	child.Env = append(os.Environ(), childEnv+"=1", "TMPDIR="+t.TempDir())
	output, err := child.CombinedOutput()
	exit, _ := errors.AsType[*exec.ExitError](err)
	if exit == nil || exit.ExitCode() != 2 || !strings.Contains(string(output), "listResources") {
		t.Errorf("the server ended with %v:\n%s", err, output)
	}
}

func (f fixture) fail(logDirs ...string) {
	who := remote.Identity{UID: uint32(os.Geteuid())}
	f.cache.put(cacheapi.Lease{Who: who, LogDirs: logDirs, Holding: resource.Holding{ID: "job", Failures: []string{"first\nline", "second"}}})
}

func logIn(dir string) string {
	text, _ := os.ReadFile(filepath.Join(dir, jobLogName))
	return string(text)
}

func TestFailedReadsAreInTheFirstLogDirectoryThatTakesThem(t *testing.T) {
	f := newFixture(t)
	logs, spare := t.TempDir(), t.TempDir()
	f.fail(filepath.Join(logs, "never"), logs, spare)
	f.JobLogs.Update("job")
	check.Eventually(t, "the log has the reads", func() bool { return strings.HasSuffix(logIn(logs), "\nfirst; line\nsecond\n") })
	f.release(t.Context(), "job")
	entries, _ := os.ReadDir(logs)
	check.Equal(t, "files in the folder", len(entries), 1)
	check.Equal(t, "the log in the next folder", logIn(spare), "")
}

func TestLogDirectoryMayComeAfterTheFailure(t *testing.T) {
	for name, then := range map[string]func(f fixture, makeDir func()){
		"wait": func(f fixture, makeDir func()) {
			f.JobLogs.Update("job")
			check.Eventually(t, "the first try", func() bool {
				_, tried := f.JobLogs.writing.Load("job")
				return tried
			})
			check.Error(t, f.JobLogs.write(t.Context(), "job"), os.ErrNotExist)
			makeDir()
		},
		"release": func(f fixture, makeDir func()) {
			makeDir()
			f.release(t.Context(), "job")
		},
		"restart": func(f fixture, makeDir func()) {
			makeDir()
			f.JobLogs.Resume(f.cache)
		},
	} {
		f, logs := newFixture(t), filepath.Join(t.TempDir(), "logs")
		f.fail(logs)
		then(f, func() { check.OK(t, os.Mkdir(logs, 0o700)) })
		check.Eventually(t, "the log is there after a "+name, func() bool { return logIn(logs) != "" })
		f.release(t.Context(), "job")
	}
}

func TestJobLogFollowsNothingThatWasPlanted(t *testing.T) {
	for kind, plant := range map[string]func(target, name string) error{
		"symlink": os.Symlink, "hard link": os.Link, "pipe": func(_, name string) error { return unix.Mkfifo(name, 0o600) },
	} {
		f := newFixture(t)
		logs, elsewhere := t.TempDir(), t.TempDir()
		link, target := filepath.Join(t.TempDir(), "link"), filepath.Join(elsewhere, jobLogName)
		check.OK(t, os.WriteFile(target, []byte("precious"), 0o644))
		check.OK(t, os.Symlink(elsewhere, link))
		check.OK(t, plant(target, filepath.Join(logs, jobLogName)))
		check.OK(t, plant(target, filepath.Join(logs, "."+jobLogName)))
		f.fail(link, link+"/", link+"/.", logs)
		f.release(t.Context(), "job")
		check.Equal(t, "the file behind a "+kind, logIn(elsewhere), "precious")
		check.Equal(t, "the log has replaced a "+kind, strings.Contains(logIn(logs), "second"), true)
	}
}
