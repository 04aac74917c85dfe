// Package docker tests containers in Docker images, on a real engine of the tests' own.
package docker

import (
	"archive/zip"
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/moby/moby/api/types/container"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/dockerd"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const (
	runtimeKey  = "yarn.nodemanager.runtime.linux."
	allowDocker = runtimeKey + "allowed-runtimes=default,docker"
	dockerEnv   = "YARN_CONTAINER_RUNTIME_DOCKER_"

	image = dockerd.Registry + "/test/busybox"
	// entryImage has an entry point, a working directory and a stop signal.
	entryImage = dockerd.Registry + "/test/entry:1"
	// oddGroupImage has a group whose name is the gid of nobody.
	oddGroupImage = dockerd.Registry + "/test/groups:1"

	// gate stops a script until the test calls pass.
	gate = `gate() { : >waiting; until [ -e passed ]; do sleep 0.05; done; rm passed; }; `
	// hog needs more memory than a container has.
	hog = "dd if=/dev/zero of=/dev/null bs=200M count=1"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// startEngine returns a rig whose commands all use the new engine. That must be left without containers.
func startEngine(t *testing.T, flags ...string) (*rig.Rig, *dockerd.Engine) {
	rig.Need(t, dockerd.Programs()...)
	r := rig.New(t)
	engine, err := dockerd.Start(flags...)
	rig.Check(t, err)
	t.Cleanup(func() {
		defer func() { rig.Check(t, engine.Close()) }()
		awaitEmpty(t, engine)
	})
	rig.Check(t, engine.Load(dockerd.Image{Name: image + ":latest", Config: container.Config{
		Env: []string{"PATH=/bin:/images", "LANG=images", "CLASSPATH=/images.jar", "HOME=/images"},
	}}))
	r.Env = append(r.Env, "DOCKER_HOST="+engine.Host, "DOCKER_CONFIG="+dockerConfig(r), "LANG=nodes", "TZ=nodes")
	return r, engine
}

func awaitEmpty(t *testing.T, engine *dockerd.Engine) {
	t.Helper()
	rig.Eventually(t, "the engine to have no container", func() bool {
		names, err := engine.Containers()
		return err == nil && len(names) == 0
	})
}

// cluster has one node, which is root and allows Docker.
type cluster struct {
	*rig.Cluster
	node   *rig.Node
	engine *dockerd.Engine
}

func startCluster(r *rig.Rig, engine *dockerd.Engine, define ...string) *cluster {
	c := r.Cluster(rig.ClusterOptions{Define: []string{"yarn.scheduler.capacity.maximum-am-resource-percent=1", "yarnfs.staging-dir=file://" + r.TmpDir + "/staging"}})
	node := c.AddNode(append(define, allowDocker, "yarnfs.node.renew-interval=1s",
		"yarn.nodemanager.env-whitelist=PATH,LANG,TZ,GORACE,YARNFS_TEST_RIG,YARNFS_TEST_NODE")...)
	return &cluster{c, node, engine}
}

// app is an application whose master is the test. Its master's container only hands over its token.
type app struct {
	*cluster
	id   api.AppID
	user string

	mu         sync.Mutex
	master     *api.Client
	responseID int64
	requestID  int64
}

func (c *cluster) newApp(t *testing.T, user string) *app {
	rm := c.Client(c.Token(user))
	fresh, err := rm.NewApplication(t.Context())
	rig.Check(t, err)
	handover := filepath.Join(c.TmpDir, string(fresh.ID))
	_, err = rm.Submit(t.Context(), fresh.ID, api.Submission{
		MasterSize: api.Size{MemoryMB: 64, VCores: 1},
		Master:     api.Launch{Command: []string{"sh", "-c", `echo "$` + api.MasterTokenEnv + `" >"$0"; exec sleep 600`, handover}},
	})
	rig.Check(t, err)
	rig.Eventually(t, "the master's token", func() bool { return strings.HasSuffix(read(handover), "\n") })
	a := &app{cluster: c, id: fresh.ID, user: user, master: c.Client(strings.TrimSpace(read(handover)))}
	_, err = a.master.Register(t.Context(), api.Registration{})
	rig.Check(t, err)
	return a
}

func (a *app) grant(t *testing.T) api.Container {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.requestID++
	asks := []api.Ask{{RequestID: a.requestID, Place: api.Anywhere, Size: api.Size{MemoryMB: 64, VCores: 1}, Count: 1}}
	for {
		reply, err := a.master.Allocate(t.Context(), api.AllocateRequest{ResponseID: a.responseID, Asks: asks, WaitMS: 1000})
		rig.Check(t, err)
		a.responseID, asks = reply.ResponseID, nil
		if len(reply.Allocated) > 0 {
			return reply.Allocated[0]
		}
	}
}

// task is a container, as one test sees it.
type task struct {
	api.Container
	t    *testing.T
	app  *app
	node *api.NodeClient
}

// script is a launch in the usual image. env holds NAME=value pairs.
func script(text string, env ...string) api.Launch {
	return inImage(api.Launch{Command: []string{"sh", "-c", gate + text}}, env...)
}

func inImage(l api.Launch, env ...string) api.Launch {
	l.Env = map[string]string{api.RuntimeEnv: "docker", api.ImageEnv: image}
	for _, pair := range env {
		name, value, _ := strings.Cut(pair, "=")
		l.Env[name] = value
	}
	return l
}

func (a *app) start(t *testing.T, l api.Launch, resources ...api.LocalResource) *task {
	t.Helper()
	k := &task{Container: a.grant(t), t: t, app: a}
	k.node, l.Resources = a.For(t).Client(a.Token(a.user)).Node(k.NodeURL), resources
	_, err := k.node.Start(t.Context(), k.Container, l)
	rig.Check(t, err)
	return k
}

func (k *task) path(name string) string {
	return filepath.Join(k.app.node.LocalDir, "usercache", k.app.user, "appcache", string(k.app.id), string(k.ID), name)
}

func (k *task) log(name string) string {
	return read(filepath.Join(k.app.node.LogDir, string(k.app.id), string(k.ID), name))
}

func (k *task) status() api.ContainerStatus {
	k.t.Helper()
	status, err := k.node.Status(k.t.Context(), k.ID)
	rig.Check(k.t, err)
	return status
}

// watched returns once the engine has answered the start.
func (k *task) watched() *task {
	k.t.Helper()
	rig.Eventually(k.t, "the engine's answer to the start", func() bool { return strings.Contains(read(k.record()), `"pid"`) })
	return k
}

// atGate returns once the script waits there.
func (k *task) atGate() *task {
	k.t.Helper()
	rig.Eventually(k.t, "the container's gate", func() bool {
		status := k.status()
		if status.State == api.Done {
			k.t.Fatalf("the container has ended: %+v", status)
		}
		return status.State == api.Running && os.Remove(k.path("waiting")) == nil
	})
	return k
}

func (k *task) pass() { rig.Check(k.t, os.WriteFile(k.path("passed"), nil, 0o644)) }

func (k *task) stop() {
	k.t.Helper()
	_, err := k.node.Stop(k.t.Context(), k.ID)
	rig.Check(k.t, err)
}

// wantEnd waits for the end, and returns the standard output.
func (k *task) wantEnd(code int, diagnostics ...string) string {
	k.t.Helper()
	var status api.ContainerStatus
	rig.Eventually(k.t, "the end of "+string(k.ID), func() bool {
		status = k.status()
		return status.State == api.Done
	})
	if status.ExitCode != code {
		k.t.Fatalf("want exit code %d, got %+v\nstdout: %.2000s", code, status, k.log("stdout"))
	}
	rig.Mentions(k.t, status.Diagnostics, diagnostics...)
	return k.log("stdout")
}

func (k *task) inEngine() bool {
	names, err := k.app.engine.Containers()
	rig.Check(k.t, err)
	return slices.Contains(names, string(k.ID))
}

// archive is a zip that holds one file, "f", with the link's name as its content. It stays lazy under --fill none.
func archive(r *rig.Rig, link string, visibility resource.Visibility) api.LocalResource {
	var packed bytes.Buffer
	w := zip.NewWriter(&packed)
	for name, content := range map[string][]byte{"f": []byte(link + "\n"), "unread": make([]byte, 4<<20)} {
		member, _ := w.CreateHeader(&zip.FileHeader{Name: name}) // memory takes every write
		_, _ = member.Write(content)
	}
	_ = w.Close()
	url := "file://" + r.File(link+".zip", packed.Bytes())
	return api.LocalResource{Resource: resource.Resource{URL: url, Link: link, Type: resource.Archive, Visibility: visibility}}
}

func read(path string) string {
	text, _ := os.ReadFile(path)
	return string(text)
}

func wantText(t *testing.T, got string, lines ...string) {
	t.Helper()
	if want := strings.Join(lines, "\n") + "\n"; got != want {
		t.Errorf("got:\n%.2000s\nwant:\n%.2000s", got, want)
	}
}
