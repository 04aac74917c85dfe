package manager

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

var small = api.Size{MemoryMB: 1024, VCores: 1}

// lossyStore is the worst that a store may be: a crash loses all that nobody has waited for.
type lossyStore struct {
	mu                    sync.Mutex
	staged, flushed, disk map[[2]string][]byte
	broken, failure       error
	syncs                 int
}

func (s *lossyStore) Each(bucket string, visit func(string, []byte) error) error {
	for at, value := range s.disk {
		if at[0] == bucket && value != nil {
			if err := visit(at[1], value); err != nil {
				return err
			}
		}
	}
	return nil
}

func (s *lossyStore) Put(bucket, key string, value any) {
	s.staged[[2]string{bucket, key}], _ = json.Marshal(value)
}

func (s *lossyStore) Delete(bucket, key string) { s.staged[[2]string{bucket, key}] = nil }

func (s *lossyStore) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	maps.Copy(s.flushed, s.staged)
	clear(s.staged)
}

func (s *lossyStore) Sync() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.syncs++
	s.failure = s.broken
	if s.broken == nil {
		maps.Copy(s.disk, s.flushed)
		clear(s.flushed)
	}
	return s.broken
}

func (s *lossyStore) Failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

// cluster is a manager among scripted nodes, on synctest's clock.
type cluster struct {
	*Manager
	t     *testing.T
	conf  Config
	disk  *lossyStore
	fleet []*agent
	// masters has the token of each application's last master to start.
	masters map[api.AppID]string
	began   map[api.ContainerID]bool
}

func withCluster(t *testing.T, nodes int, keys map[string]string, test func(c *cluster)) {
	synctest.Test(t, func(t *testing.T) {
		settings := map[string]string{"yarn.resourcemanager.am.global.max-attempts": "1000"}
		maps.Copy(settings, keys)
		conf, err := Configure(hadoopconf.FromMap(settings))
		c := &cluster{t: t, conf: conf, masters: map[api.AppID]string{}, began: map[api.ContainerID]bool{}}
		c.check(err)
		c.disk = &lossyStore{disk: map[[2]string][]byte{}}
		c.restart()
		defer func() { c.Close() }()
		for i := range nodes {
			c.fleet = append(c.fleet, &agent{c: c, id: fmt.Sprintf("host%d:1", i), held: map[api.ContainerID]*nodeapi.Report{}, apps: map[api.AppID]bool{}})
		}
		c.settle()
		test(c)
		c.checkBooks()
	})
}

func (c *cluster) check(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) refused(err error, kind api.Exception) {
	c.t.Helper()
	if !api.Refused(err, kind) {
		c.t.Fatalf("got %v, want %s", err, kind)
	}
}

func (c *cluster) equal(what string, got, want any) {
	c.t.Helper()
	if fmt.Sprint(got) != fmt.Sprint(want) {
		c.t.Fatalf("%s: got %v, want %v", what, got, want)
	}
}

// restart is kill -9 and a new start.
func (c *cluster) restart() {
	var hosts Hosts
	if c.Manager != nil {
		c.Close()
		hosts = c.hosts
	}
	c.disk.staged, c.disk.flushed = map[[2]string][]byte{}, map[[2]string][]byte{}
	var err error
	c.Manager, err = New(c.conf, hosts, c.disk, slog.New(slog.DiscardHandler))
	c.check(err)
}

// settle lets the nodes that are not silent speak until nothing is left to say.
func (c *cluster) settle() {
	c.t.Helper()
	for round := 0; ; round++ {
		busy := false
		for _, n := range c.fleet {
			busy = !n.silent && n.beat(false) || busy
		}
		if !busy {
			return
		} else if round > 100 {
			c.t.Fatal("the nodes and the manager never stop talking")
		}
	}
}

func (c *cluster) pass(d time.Duration, meanwhile ...func()) {
	for end := time.Now().Add(d); time.Now().Before(end); {
		time.Sleep(min(time.Until(end), time.Minute))
		synctest.Wait()
		c.settle()
		for _, do := range meanwhile {
			do()
		}
	}
}

func (c *cluster) submit(s api.Submission) api.AppID {
	c.t.Helper()
	reserved, err := c.NewApplication()
	c.check(err)
	s.Master.Shell, s.MasterSize = "true", small
	_, err = c.Submit("alice", reserved.ID, s)
	c.check(err)
	return reserved.ID
}

func (c *cluster) app(id api.AppID) api.App {
	c.t.Helper()
	a, err := c.App(id)
	c.check(err)
	return a
}

func (c *cluster) agentOf(id string) *agent {
	return c.fleet[slices.IndexFunc(c.fleet, func(n *agent) bool { return n.id == id })]
}

func (c *cluster) states() (states []api.NodeState) {
	for _, n := range c.Nodes() {
		states = append(states, n.State)
	}
	return states
}

func (c *cluster) endMaster(id api.AppID, code int) {
	attempts := c.app(id).Attempts
	at := attempts[len(attempts)-1]
	c.agentOf(at.Node).exit(at.Container, code)
	c.settle()
}

// checkBooks compares the manager's accounts with each other, and with core's.
func (c *cluster) checkBooks() {
	c.t.Helper()
	c.mu.Lock()
	defer c.mu.Unlock()
	var rooms, awaited, usable int
	for _, n := range c.nodes {
		var used api.Size
		for _, held := range n.containers {
			if held.room != nil {
				rooms, used.MemoryMB, used.VCores = rooms+1, used.MemoryMB+held.Size.MemoryMB, used.VCores+held.Size.VCores
			}
		}
		inCore, _ := c.core.NodeUsed(n.ID)
		c.equal("use of "+n.ID, inCore, used)
		if n.awaited() {
			awaited++
		} else if n.state() == api.NodeRunning {
			usable++
		}
	}
	c.equal("rooms, awaited and usable nodes", []int{len(c.placed), c.awaited, c.usableNodes}, []int{rooms, awaited, usable})
}

// checkClean is for when every application has ended.
func (c *cluster) checkClean() {
	c.t.Helper()
	for _, n := range c.fleet {
		c.equal("left on "+n.id, len(n.held)+len(n.apps), 0)
		books := c.nodes[n.id]
		c.equal("on the books of "+n.id, len(books.containers)+len(books.apps)+len(books.commands), 0)
	}
	c.equal("in use", []int{c.Counters().Containers, len(c.placed), c.liveBytes}, []int{0, 0, 0})
}

// agent does what package nodeapi asks of a node.
type agent struct {
	c       *cluster
	id      string
	silent  bool
	problem string
	// memoryMB is 4096 unless it is set.
	memoryMB int64
	nodeapi.Registered
	done int64
	held map[api.ContainerID]*nodeapi.Report
	news []nodeapi.Report
	apps map[api.AppID]bool
}

// beat reports whether there was anything to say. With deaf the reply is lost.
func (n *agent) beat(deaf bool) bool {
	if n.Session == "" {
		return n.register(deaf)
	}
	ctx, cancel := context.WithCancel(context.Background())
	cancel()
	news := n.news
	orders, err := n.c.Heartbeat(ctx, nodeapi.Heartbeat{
		Node: n.id, Session: n.Session, Wait: true, Done: n.done, Containers: news, Health: nodeapi.Health{Problem: n.problem}})
	if deaf {
		return true
	} else if api.Refused(err, api.NotRegistered) {
		n.Session = ""
		return true
	}
	n.c.check(err)
	n.news = nil
	for _, command := range orders.Commands {
		n.obey(command)
	}
	return len(news)+len(orders.Commands) > 0
}

func (n *agent) register(deaf bool) bool {
	r := nodeapi.Registration{
		ID: n.id, URL: "http://" + n.id, Rack: "/rack", Total: api.Size{MemoryMB: cmp.Or(n.memoryMB, 4096), VCores: 4},
		Apps: slices.Collect(maps.Keys(n.apps)), Health: nodeapi.Health{Problem: n.problem},
	}
	for _, id := range slices.Sorted(maps.Keys(n.held)) {
		r.Containers = append(r.Containers, *n.held[id])
	}
	reply, err := n.c.RegisterNode(r, "")
	if api.Refused(err, api.Forbidden) {
		clear(n.held)
		clear(n.apps)
		return false
	}
	n.c.check(err)
	if !deaf {
		n.Registered, n.done, n.news = reply, 0, nil
	}
	return true
}

func (n *agent) obey(command nodeapi.Command) {
	n.c.equal("command's number", command.Number, n.done+1)
	n.done++
	switch {
	case command.Start != nil:
		n.c.check(n.start(command.Start.Token))
		app, _ := command.Start.Container.Owner()
		n.c.masters[app] = command.Start.MasterToken
	case command.Stop != nil:
		id := command.Stop.Container
		if n.held[id] == nil {
			n.held[id] = &nodeapi.Report{ContainerStatus: api.ContainerStatus{ID: id}}
		}
		n.exit(id, command.Stop.ExitCode)
	case command.EndApp != nil:
		for id := range n.held {
			if app, _ := id.Owner(); app == command.EndApp.App {
				n.exit(id, api.ExitAppFinished)
			}
		}
		delete(n.apps, command.EndApp.App)
	case command.Keys != nil:
		n.Keys = command.Keys
	}
	for _, id := range command.Forget {
		if !n.runs(id) {
			delete(n.held, id)
		}
	}
}

func (n *agent) start(token string) error {
	g, err := nodeapi.Verify(token, n.Keys)
	switch {
	case n.Session == "":
		return api.Errorf(api.Unavailable, "registering")
	case err != nil:
		return err
	case g.Epoch != n.Epoch || g.Node != n.id:
		return api.Errorf(api.InvalidToken, "for another epoch or node")
	case n.held[g.Container] != nil:
		return api.Errorf(api.AlreadyStarted, "used")
	case n.c.began[g.Container]:
		n.c.t.Fatalf("%s runs twice", g.Container)
	}
	app, _ := g.Container.Owner()
	n.c.began[g.Container], n.apps[app] = true, true
	n.held[g.Container] = &nodeapi.Report{
		ContainerStatus: api.ContainerStatus{ID: g.Container, RequestID: g.RequestID, State: api.Running}, Size: g.Size, Master: g.Master}
	n.news = append(n.news, *n.held[g.Container])
	return nil
}

func (n *agent) runs(id api.ContainerID) bool {
	return n.held[id] != nil && n.held[id].State != api.Done
}

func (n *agent) exit(id api.ContainerID, code int) {
	if n.runs(id) {
		n.held[id].State, n.held[id].ExitCode = api.Done, code
	}
	n.news = append(n.news, *n.held[id])
}

// scripted is a master that a test drives.
type scripted struct {
	c          *cluster
	id         api.AppID
	token      string
	responseID int64
}

func (c *cluster) launch(s api.Submission) *scripted {
	c.t.Helper()
	m := &scripted{c: c, id: c.submit(s)}
	c.settle()
	m.register()
	return m
}

func (m *scripted) register(holding ...api.Container) api.Registered {
	m.c.t.Helper()
	m.token, m.responseID = m.c.masters[m.id], 0
	reply, err := m.c.RegisterMaster(context.Background(), m.token, api.Registration{Holding: holding})
	m.c.check(err)
	return reply
}

func (m *scripted) allocate(r api.AllocateRequest) api.AllocateResponse {
	m.c.t.Helper()
	r.ResponseID = m.responseID
	reply, err := m.c.Allocate(context.Background(), m.token, r)
	m.c.check(err)
	m.responseID = reply.ResponseID
	return reply
}

func (m *scripted) poll() { m.allocate(api.AllocateRequest{}) }

// grants asks for containers on one node.
func (m *scripted) grants(count int, on *agent) []api.Container {
	m.c.t.Helper()
	r := api.AllocateRequest{Asks: []api.Ask{{Size: small, Count: count}}, Unblacklist: []string{on.id}}
	for _, n := range m.c.fleet {
		if n != on {
			r.Blacklist = append(r.Blacklist, n.id)
		}
	}
	granted := m.allocate(r).Allocated
	m.c.equal("grants", len(granted), count)
	return granted
}

func (m *scripted) run(count int, on *agent) []api.Container {
	m.c.t.Helper()
	granted := m.grants(count, on)
	for _, g := range granted {
		m.c.check(on.start(g.Token))
	}
	m.c.settle()
	return granted
}

// hears gives the exit codes in the next reply.
func (m *scripted) hears() (codes []int) {
	m.c.t.Helper()
	for _, end := range m.allocate(api.AllocateRequest{}).Completed {
		codes = append(codes, end.ExitCode)
	}
	return codes
}

// elsewhere is a node without the master.
func (m *scripted) elsewhere() *agent {
	attempts := m.c.app(m.id).Attempts
	return m.c.fleet[slices.IndexFunc(m.c.fleet, func(n *agent) bool { return n.id != attempts[len(attempts)-1].Node })]
}
