package cluster

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

var appPattern = regexp.MustCompile(`application_\d+_\d+`)

// board is a folder through which a test and its containers speak. Scripts know it as $1.
type board struct {
	c   *cluster
	dir string
}

// awaitGo keeps a script waiting until the test lets it proceed, or has ended.
const awaitGo = `until [ -e "$1/go" ] || [ ! -d "$1" ]; do sleep 0.05; done; `

func (c *cluster) newBoard() board {
	b := board{c, c.Dir()}
	rig.Check(c.t, os.Chmod(b.dir, 0o777))
	c.t.Cleanup(func() { _ = os.RemoveAll(b.dir) })
	return b
}

// lines returns a file's whole lines, sorted.
func (b board) lines(name string) []string {
	data, _ := os.ReadFile(filepath.Join(b.dir, name))
	lines := strings.Split(string(data), "\n")
	return slices.Sorted(slices.Values(lines[:len(lines)-1]))
}

func (b board) await(name string, count int) []string {
	b.c.t.Helper()
	rig.Eventually(b.c.t, fmt.Sprintf("%d lines in %s", count, name), func() bool { return len(b.lines(name)) >= count })
	return b.lines(name)
}

func (b board) proceed() { rig.Check(b.c.t, os.WriteFile(b.dir+"/go", nil, 0o644)) }

// job is a `yarnfs submit` of alice's whose tasks stop halfway.
type job struct {
	board
	*rig.Process
	id    api.AppID
	tasks int
}

// startJob returns once the first so many tasks wait. After proceed, each runs the rest.
func (c *cluster) startJob(tasks, waiting int, rest string, flags ...string) *job {
	c.t.Helper()
	j := &job{board: c.newBoard(), tasks: tasks}
	script := `i=$YARNFS_TASK_INDEX; echo "before-$i"; echo "$i $NM_HOST:$NM_PORT" >>"$1/started"; ` + awaitGo +
		`echo "after-$i"; echo $i >>"$1/done"; ` + rest
	j.Process = c.submit(alice, flags...).Args("-n", strconv.Itoa(tasks)).Script(script, j.dir).Start()
	j.Await("submitted application_")
	j.id = api.AppID(appPattern.FindString(j.Stderr()))
	j.await("started", waiting)
	return j
}

// startsOn counts the tasks that have started on a node.
func (j *job) startsOn(n *rig.Node) int {
	return len(slices.DeleteFunc(j.lines("started"), func(line string) bool { return !strings.HasSuffix(line, " "+n.Address()) }))
}

// wantSuccess checks that each task did its work once, and that only so many had to start again.
func (j *job) wantSuccess(restarts int) {
	t := j.c.t
	t.Helper()
	j.proceed()
	output := j.Wait().Want(0).Stdout
	var each []string
	for i := range j.tasks {
		each = append(each, strconv.Itoa(i))
		equal(t, fmt.Sprint("times that the output of task ", i, " was shown"), strings.Count(output, fmt.Sprintf("after-%d\n", i)), 1)
	}
	slices.Sort(each)
	equal(t, "the tasks done", strings.Join(j.lines("done"), " "), strings.Join(each, " "))
	equal(t, "the starts", len(j.lines("started")), j.tasks+restarts)
	equal(t, "the final status", j.c.app(j.id).FinalStatus, api.Succeeded)
}

// master is an application of alice's whose master is the test itself, with the tokens that a
// container has handed over.
type master struct {
	board
	*api.Client
	id         api.AppID
	responseID int64
	granted    []api.Container
	ended      map[api.ContainerID]api.ContainerStatus
	asks       int64
}

var small = api.Size{MemoryMB: 64, VCores: 1}

func (b board) bash(script string) api.Launch {
	return api.Launch{Command: []string{"bash", "-ec", script, "bash", b.dir}}
}

func (c *cluster) newMaster() *master {
	c.t.Helper()
	m := &master{board: c.newBoard(), ended: map[api.ContainerID]api.ContainerStatus{}}
	user := c.Client(c.Token(alice))
	reserved, err := user.NewApplication(c.ctx)
	rig.Check(c.t, err)
	m.id = reserved.ID
	_, err = user.Submit(c.ctx, m.id, api.Submission{MasterSize: small, Master: m.bash(`echo "$YARNFS_MASTER_TOKEN $YARNFS_APP_TOKEN" >"$1/tokens"; exec sleep 300`)})
	rig.Check(c.t, err)
	c.t.Cleanup(m.kill)
	masterToken, appToken, _ := strings.Cut(m.await("tokens", 1)[0], " ")
	m.Client = c.Client(masterToken)
	m.AppToken = appToken
	_, err = m.Register(c.ctx, api.Registration{})
	rig.Check(c.t, err)
	return m
}

func (m *master) kill() {
	if _, err := m.c.admin.Kill(m.c.ctx, m.id); err != nil {
		m.c.t.Error(err)
	}
}

func (m *master) allocate(r api.AllocateRequest) {
	m.c.t.Helper()
	r.ResponseID, r.WaitMS = m.responseID, 1000
	reply, err := m.Allocate(m.c.ctx, r)
	rig.Check(m.c.t, err)
	m.responseID, m.granted = reply.ResponseID, append(m.granted, reply.Allocated...)
	for _, end := range reply.Completed {
		m.ended[end.ID] = end
	}
}

func (m *master) grant() api.Container {
	m.c.t.Helper()
	m.asks++
	m.allocate(api.AllocateRequest{Asks: []api.Ask{{RequestID: m.asks, Size: small, Count: 1}}})
	for len(m.granted) < int(m.asks) {
		m.allocate(api.AllocateRequest{})
	}
	return m.granted[m.asks-1]
}

func (m *master) start(launch api.Launch) api.Container {
	m.c.t.Helper()
	container := m.grant()
	_, err := m.Node(container.NodeURL).Start(m.c.ctx, container, launch)
	rig.Check(m.c.t, err)
	return container
}

func (m *master) wantEnd(container api.Container, code int, diagnostics ...string) {
	m.c.t.Helper()
	for m.ended[container.ID].ID == "" {
		m.allocate(api.AllocateRequest{})
	}
	end := m.ended[container.ID]
	if end.ExitCode != code {
		m.c.t.Errorf("want exit code %d, but got %+v", code, end)
	}
	rig.Mentions(m.c.t, end.Diagnostics, diagnostics...)
}
