package scheduler

import (
	"fmt"
	"math"
	"math/rand/v2"
	"net/http"
	"net/url"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/yarnrest"
)

// oddCaller plays users, masters and nodes whose requests are well-formed, but extreme or untrue.
type oddCaller struct {
	*daemon
	random   *rand.Rand
	admin    *api.Client
	apps     []api.AppID
	masters  []*oddMaster
	sessions map[string]string
}

type oddMaster struct {
	client     api.Client
	app        api.AppID
	responseID int64
}

func oneOf[T any](o *oddCaller, values ...T) T { return values[o.random.IntN(len(values))] }

func some[T any](o *oddCaller, one func() T) (list []T) {
	for range o.random.IntN(4) {
		list = append(list, one())
	}
	return list
}

func (o *oddCaller) flag() bool     { return o.random.IntN(2) == 0 }
func (o *oddCaller) node() string   { return oneOf(o, "h1:1", "h1:2", "h2:1", "h3:1") }
func (o *oddCaller) app() api.AppID { return oneOf(o, o.apps[max(0, len(o.apps)-6):]...) }
func (o *oddCaller) place() string {
	return oneOf(o, "", "", "*", "h1", "H2", "h1:2", "/r1", "/", "nowhere")
}

func (o *oddCaller) number() int {
	return oneOf(o, 0, 0, 1, 1, 2, 3, -1, 100, math.MaxInt32, math.MaxInt64, math.MinInt64)
}

func (o *oddCaller) size() api.Size {
	if o.random.IntN(4) > 0 {
		return api.Size{MemoryMB: oneOf[int64](o, 1, 1024, 2048, 4096), VCores: oneOf[int64](o, 1, 1, 2)}
	}
	return api.Size{MemoryMB: oneOf[int64](o, 0, -1, 1, 8192, 1<<40, math.MaxInt64), VCores: oneOf[int64](o, 0, -1, 1, 1<<40)}
}

func (o *oddCaller) queue() string {
	return oneOf(o, "", "default", "a", "a", "root.b", "root", "root.p", "root.p.x", "root.p.x.y", "p.x", "a.b", ".", "root.", " ", "*", "%user", "é")
}

func (o *oddCaller) container(app api.AppID) api.ContainerID {
	return api.NewContainerID(app, oneOf(o, 1, 1, 1, 2), oneOf[int64](o, 0, 0, 1), 1+o.random.Int64N(5))
}

func (o *oddCaller) report() nodeapi.Report {
	status := api.ContainerStatus{
		ID: o.container(o.app()), State: oneOf(o, api.Running, api.Running, api.Done, "?"), ExitCode: oneOf(o, 0, 1, api.ExitAborted, api.ExitPreempted),
	}
	return nodeapi.Report{ContainerStatus: status, Size: o.size(), Priority: o.number(), Master: o.flag()}
}

func (o *oddCaller) actAsNode() {
	id := o.node()
	if o.sessions[id] == "" || o.random.IntN(6) == 0 {
		r := registration(id)
		r.Rack, r.Containers, r.Apps = oneOf(o, "", "/r1", "*"), some(o, o.report), some(o, o.app)
		r.Total = oneOf(o, r.Total, api.Size{MemoryMB: 16384, VCores: 16}, o.size())
		reply, _ := o.register(o.admin, r)
		o.sessions[id] = reply.Session
		return
	}
	h := nodeapi.Heartbeat{
		Node: id, Session: o.sessions[id], Wait: true, Done: int64(o.number()), Containers: some(o, o.report), Leaving: o.random.IntN(30) == 0,
		Health: nodeapi.Health{Problem: oneOf(o, "", "", "", "", "ill")},
		Cache:  new(inventory.Summary(some(o, func() inventory.Item { return inventory.Item(o.number()) }))),
	}
	var orders nodeapi.Orders
	if o.admin.Call(o.t.Context(), http.MethodPost, nodeapi.HeartbeatPath, h, &orders) != nil {
		delete(o.sessions, id)
	}
	for _, c := range orders.Commands {
		if c.Start != nil {
			app, _ := c.Start.Container.Owner()
			o.masters = append(o.masters, &oddMaster{client: api.Client{Token: c.Start.MasterToken, HTTP: o.admin.HTTP}, app: app})
		}
	}
}

func (o *oddCaller) actAsMaster() {
	if len(o.masters) == 0 {
		return
	}
	m, ctx := oneOf(o, o.masters[max(0, len(o.masters)-3):]...), o.t.Context()
	m.client.URL = o.url
	reply, err := m.client.Allocate(ctx, api.AllocateRequest{
		ResponseID: oneOf(o, m.responseID, m.responseID, m.responseID, int64(o.number())), Progress: float64(o.number()),
		Asks: some(o, func() api.Ask {
			return api.Ask{Priority: o.number(), RequestID: int64(o.random.IntN(2)), Place: o.place(), Size: o.size(), Count: o.number(), Strict: o.flag()}
		}),
		Release:   some(o, func() api.ContainerID { return o.container(m.app) }),
		Resources: some(o, func() resource.Resource { return resource.Resource{URL: o.place()} }),
		Blacklist: oneOf(o, nil, nil, some(o, o.place)), Unblacklist: some(o, o.place),
	})
	switch {
	case err == nil:
		m.responseID = reply.ResponseID
	case api.Refused(err, api.NotRegistered), o.random.IntN(10) == 0:
		m.responseID = 0
		_, _ = m.client.Register(ctx, api.Registration{Holding: some(o, func() api.Container {
			return api.Container{ID: o.container(m.app), Node: o.node(), Size: o.size()}
		})})
	case o.random.IntN(20) == 0:
		_ = m.client.Finish(ctx, api.Finish{Status: api.Succeeded})
	}
}

func (o *oddCaller) actAsUser() {
	ctx := o.t.Context()
	switch oneOf(o, "submit", "submit", "kill", "move", "prioritize", "decommission", "reload", "look", "look") {
	case "submit":
		reserved, err := o.admin.NewApplication(ctx)
		o.check(err)
		s := api.Submission{Master: trivial.Master, MasterSize: o.size(), Queue: o.queue(), Priority: o.number(), KeepContainers: o.flag()}
		if _, err := o.admin.Submit(ctx, reserved.ID, s); err == nil {
			o.apps = append(o.apps, reserved.ID)
		}
	case "kill":
		_, _ = o.admin.Kill(ctx, o.apps[max(0, len(o.apps)-6)])
	case "move":
		_, _ = o.admin.Move(ctx, o.app(), o.queue())
	case "prioritize":
		_, _ = o.admin.Prioritize(ctx, o.app(), o.number())
	case "decommission":
		_, _ = o.admin.Decommission(ctx, o.node(), api.Decommission{GraceMS: int64(o.number()), Undo: o.random.IntN(4) > 0})
	case "reload":
		_, _ = o.admin.ReloadQueues(ctx)
	case "look": // anonymously, so that no page calls a node
		path := oneOf(o, "/metrics", "/cluster", "/cluster/nodes", "/cluster/scheduler", "/cluster/app/"+string(o.app()), api.Prefix+"/apps",
			yarnrest.Prefix+"/scheduler", yarnrest.Prefix+"/metrics", yarnrest.Prefix+"/nodes", yarnrest.Prefix+"/apps", yarnrest.Prefix+"/apps/"+string(o.app()))
		query := url.Values{"page": {fmt.Sprint(o.number())}, "limit": {fmt.Sprint(o.number())}, "queue": {o.queue()}}
		if status, text := o.raw(o.admin, http.MethodGet, path+"?"+query.Encode(), ""); status >= http.StatusInternalServerError {
			o.t.Errorf("%s answers %d %.300s", path, status, text)
		}
	}
}

// A handler's panic ends the daemon, and with it this test.
func TestOddRequestsAreSurvived(t *testing.T) {
	self, err := account.Self()
	if err != nil {
		t.Fatal(err)
	}
	seeds := uint64(1)
	if soak.On() {
		seeds = 100
	}
	files := map[string]string{
		"none": "",
		fairFile: `<allocations><defaultMinSharePreemptionTimeout>0</defaultMinSharePreemptionTimeout>
			<queue name="a"><minResources>4096 mb, 2 vcores</minResources><maxRunningApps>2</maxRunningApps></queue>
			<queue name="b"><weight>0</weight></queue><queue name="p" type="parent"/></allocations>`,
		capacityFile: capacityXML("root.queues=default,a,b,p", "root.default.capacity=1w", "root.a.capacity=2w", "root.b.capacity=0w",
			"root.p.capacity=1w", "root.p.auto-queue-creation-v2.enabled=true", "root.a.max-parallel-apps=2"),
	}
	end := time.Now().Add(soak.Duration())
	for seed := range seeds {
		if seed > 0 && time.Now().After(end) {
			break
		}
		for name, text := range files {
			t.Run(fmt.Sprint(name, " ", seed), func(t *testing.T) {
				const rm = "yarn.resourcemanager."
				d := sharing(t, name, text, map[string]string{
					rm + "nodemanagers.heartbeat-interval-ms": "1", rm + "work-preserving-recovery.scheduling-wait-ms": "20",
					"yarn.scheduler.fair.preemption": "true", rm + "scheduler.monitor.enable": "true",
					"yarn.scheduler.fair.update-interval-ms": "1", rm + "monitor.capacity.preemption.monitoring_interval": "1",
				})
				o := &oddCaller{daemon: d, random: rand.New(rand.NewPCG(seed, 1)), admin: d.user(self.Name), sessions: map[string]string{}}
				o.apps = append(o.apps, d.submit(d.user("alice")))
				for step := range 1500 {
					if step == 750 {
						d.stop()
						o.admin = d.start().user(self.Name)
					}
					oneOf(o, o.actAsNode, o.actAsMaster, o.actAsUser)()
				}
				if status, text := d.raw(o.admin, http.MethodGet, "/healthz", ""); status != http.StatusOK || len(o.masters) == 0 {
					t.Errorf("after %d masters, the daemon answers %d %s", len(o.masters), status, text)
				}
			})
		}
	}
}
