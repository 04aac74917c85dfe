package node

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const (
	user    = "nobody"
	nodeKey = "yarn.nodemanager."
	// host is a loopback address that nothing else binds, so that a restarted agent finds its port free.
	host = "127.0.0.3"
)

var sequence atomic.Int64

type node struct {
	*rig.Rig
	t                          *testing.T
	rm                         *manager
	agent                      *rig.Process
	mount                      *control.Client
	url                        string
	localDir, logDir, stateDir string
	args                       []string
}

// prepare starts nothing yet. define holds key=value pairs.
func prepare(t *testing.T, define ...string) *node {
	t.Parallel()
	n := &node{Rig: rig.New(t), t: t, rm: newManager(t)}
	n.localDir, n.logDir, n.stateDir = n.Dir(), n.Dir(), n.Dir()
	n.Env = append(n.Env, httpd.TokenEnv+"="+n.rm.token(t, httpd.Caller{Name: "*", Node: true}))
	n.args = []string{"nodemanager", "--rm", n.rm.url, "--listen", host + ":0", "--state-dir", n.stateDir, "--local-dirs", n.localDir, "--log-dirs", n.logDir}
	for _, pair := range append([]string{
		nodeKey + "disk-health-checker.max-disk-utilization-per-disk-percentage=100",
		nodeKey + "env-whitelist=PATH,HOME,LC_ALL,GORACE,YARNFS_TEST_RIG",
	}, define...) {
		n.args = append(n.args, "-D", pair)
	}
	n.useMountAt(filepath.Join(n.stateDir, "mount.sock"))
	return n
}

// useMountAt stops the mount when the test ends, since that outlives its agent.
func (n *node) useMountAt(socket string) {
	n.mount = control.NewClient(socket)
	n.t.Cleanup(func() {
		n.mount.Close()
		for pid, command := range n.Processes() {
			if strings.Contains(command, " mount ") {
				_ = syscall.Kill(pid, syscall.SIGTERM)
				_ = syscall.Kill(pid, syscall.SIGINT)
			}
		}
	})
}

func startNode(t *testing.T, define ...string) *node {
	n := prepare(t, define...)
	n.start()
	return n
}

func (n *node) start() {
	agent := n.Yarnfs(n.args...).Start()
	n.t.Cleanup(func() {
		if agent.Running() {
			agent.Signal(syscall.SIGTERM)
			agent.Wait().Want(0)
		}
		if n.t.Failed() {
			n.t.Log(agent.Stderr())
		}
	})
	n.agent, n.url = agent, agent.AwaitReady()
}

// as gives a client with any bearer token.
func (n *node) as(token string) *api.NodeClient {
	return (&api.Client{Token: token, Patience: rig.Patience}).Node(n.url)
}

func (n *node) get(path, token string) (status int, body string) {
	n.t.Helper()
	req, err := http.NewRequest(http.MethodGet, n.url+path, nil)
	rig.Check(n.t, err)
	req.Header.Set("Authorization", "Bearer "+token)
	resp, err := http.DefaultClient.Do(req)
	rig.Check(n.t, err)
	defer resp.Body.Close()
	text, err := io.ReadAll(resp.Body)
	rig.Check(n.t, err)
	return resp.StatusCode, string(text)
}

func (n *node) leases() []resource.Holding {
	held, err := n.mount.Leases(n.t.Context())
	rig.Check(n.t, err)
	return held
}

// app is an application, as one test sees it.
type app struct {
	*node
	t     *testing.T
	id    api.AppID
	user  string
	token string
}

func (n *node) newApp(t *testing.T) *app {
	id := api.NewAppID(1700000000000, int(sequence.Add(1)))
	return &app{node: n, t: t, id: id, user: user, token: "secret-of-" + string(id)}
}

func (a *app) client() *api.NodeClient { return a.as(a.token) }

func (a *app) dir() string {
	return filepath.Join(a.localDir, "usercache", a.user, "appcache", string(a.id))
}

func (a *app) path(id api.ContainerID, name string) string {
	return filepath.Join(a.dir(), string(id), name)
}

// grant makes a token, which change may spoil.
func (a *app) grant(change ...func(g *nodeapi.Grant, key *nodeapi.Key, expiry *time.Time)) api.Container {
	s, expiry := a.rm.look(), time.Now().Add(time.Hour)
	g := nodeapi.Grant{Container: api.NewContainerID(a.id, 1, s.epoch, sequence.Add(1)), Node: s.registration.ID, User: a.user,
		Size: api.Size{MemoryMB: 512, VCores: 1}, Epoch: s.epoch, AppDigest: nodeapi.Digest(a.token)}
	id := g.Container
	for _, f := range change {
		f(&g, &s.key, &expiry)
	}
	token, err := g.Sign(s.key, expiry)
	rig.Check(a.t, err)
	return api.Container{ID: id, Token: token}
}

func (a *app) launch(l api.Launch) api.Container {
	a.t.Helper()
	c := a.grant()
	_, err := a.client().Start(a.t.Context(), c, l)
	rig.Check(a.t, err)
	return c
}

// startGated starts a script that goes past `gate` only after a call of pass.
func (a *app) startGated(script string, resources ...api.LocalResource) api.Container {
	a.t.Helper()
	const gate = `gate() { : >waiting; until [ -e passed ]; do sleep 0.02; done; }; `
	c := a.launch(api.Launch{Command: []string{"sh", "-c", gate + script}, Resources: resources})
	rig.Eventually(a.t, "the container's gate", func() bool {
		status, err := a.client().Status(a.t.Context(), c.ID)
		if err != nil || status.State == api.Done {
			a.t.Fatal(status, err)
		}
		return status.State == api.Running && exists(a.path(c.ID, "waiting"))
	})
	return c
}

func (a *app) pass(c api.Container) { rig.Check(a.t, os.WriteFile(a.path(c.ID, "passed"), nil, 0o644)) }

// wantEnd waits for the resource manager to hear of the container's end.
func (a *app) wantEnd(c api.Container, code int, diagnostics ...string) {
	a.t.Helper()
	rig.Eventually(a.t, "the end of "+string(c.ID), func() bool { return a.rm.report(c.ID).State == api.Done })
	r := a.rm.report(c.ID)
	if r.ExitCode != code {
		a.t.Fatalf("want exit code %d, got %+v", code, r)
	}
	rig.Mentions(a.t, r.Diagnostics, diagnostics...)
}

func (a *app) stdout(c api.Container) string {
	a.t.Helper()
	text, err := drain(a.client().Log(a.t.Context(), c.ID, "stdout"))
	rig.Check(a.t, err)
	return text
}

// output runs a container that must succeed.
func (a *app) output(l api.Launch) string {
	a.t.Helper()
	c := a.launch(l)
	a.wantEnd(c, 0)
	return a.stdout(c)
}

func (a *app) end() {
	a.t.Helper()
	a.rm.order(a.t, nodeapi.Command{EndApp: &nodeapi.EndApp{App: a.id}})
}

func (a *app) wantNothingLeft() {
	a.t.Helper()
	rig.Eventually(a.t, "the application's folder, leases and records of processes to go", func() bool {
		records, _ := filepath.Glob(filepath.Join(a.stateDir, "processes", "*"+strings.TrimPrefix(string(a.id), "application")+"_*"))
		return !exists(a.dir()) && len(records) == 0 && !slices.ContainsFunc(a.leases(), func(h resource.Holding) bool { return h.App == string(a.id) })
	})
}

func (a *app) file(link, content string) api.LocalResource {
	return api.LocalResource{Resource: resource.Resource{URL: "file://" + a.File("source", []byte(content)), Link: link, Type: resource.File}}
}

func shell(script string, resources ...api.LocalResource) api.Launch {
	return api.Launch{Shell: script, Resources: resources}
}

func drain(body io.ReadCloser, err error) (string, error) {
	if err != nil {
		return "", err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	return string(text), err
}

func exists(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func wantRefusal(t *testing.T, err error, kind api.Exception, parts ...string) {
	t.Helper()
	if !api.Refused(err, kind) {
		t.Fatalf("want %s, got %#v", kind, err)
	}
	rig.Mentions(t, err.Error(), parts...)
}

func wantText(t *testing.T, got, want string) {
	t.Helper()
	if got != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

// each runs the cases side by side on one node, each with an application of its own.
func (n *node) each(cases map[string]func(t *testing.T, a *app)) {
	for name, run := range cases {
		n.t.Run(name, func(t *testing.T) {
			t.Parallel()
			run(t, n.newApp(t))
		})
	}
}
