package scheduler

import (
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/hostfiles"
)

func (d *daemon) raw(c *api.Client, method, path, body string, edit ...func(*http.Request)) (status int, text string) {
	d.t.Helper()
	req, err := http.NewRequest(method, d.url+path, strings.NewReader(body))
	d.check(err)
	req.Header.Set("Authorization", "Bearer "+c.Token)
	for _, change := range edit {
		change(req)
	}
	resp, err := c.HTTP.Do(req)
	d.check(err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	d.check(err)
	return resp.StatusCode, string(data)
}

func TestApplicationOverTLSAndThroughARestart(t *testing.T) {
	d, ctx := newDaemon(t, nil).secure().start(), t.Context()
	node := d.as(httpd.Caller{Name: "localhost", Node: true})
	session, err := d.register(node, registration("localhost:1"))
	d.check(err)
	id := d.submit(d.user("alice"))
	var orders nodeapi.Orders
	d.check(node.Call(ctx, http.MethodPost, nodeapi.HeartbeatPath, nodeapi.Heartbeat{Node: "localhost:1", Session: session.Session, Wait: true}, &orders))
	start := orders.Commands[0].Start
	grant, err := nodeapi.Verify(start.Token, session.Keys)
	if err != nil || grant.User != "alice" || !nodeapi.Matches(grant.AppDigest, start.AppToken) || !session.UserKey.Equal(d.key.Public()) {
		t.Fatalf("the node got %+v, %v", grant, err)
	}

	d.stop()
	d.start()
	back := registration("localhost:1")
	back.Containers = []nodeapi.Report{{ContainerStatus: api.ContainerStatus{ID: grant.Container, State: api.Running}, Size: grant.Size, Master: true}}
	_, err = d.register(d.as(httpd.Caller{Name: "*", Node: true}), back)
	d.check(err)
	master := d.user("")
	master.Token = start.AppToken
	_, err = master.Register(ctx, api.Registration{})
	d.refused(err, api.Unauthorized)
	master.Token = start.MasterToken
	_, err = master.Allocate(ctx, api.AllocateRequest{})
	d.refused(err, api.NotRegistered)
	_, err = master.Register(ctx, api.Registration{})
	d.check(err)
	reply, err := master.Allocate(ctx, api.AllocateRequest{Asks: []api.Ask{{Size: trivial.MasterSize, Count: 5}}})
	if err != nil || len(reply.Allocated) != 3 {
		t.Fatalf("got %+v, %v", reply, err)
	}
	_, metrics := d.raw(d.user(""), http.MethodGet, "/metrics", "")
	for _, want := range []string{`containers{state="allocated"} 4`, `containers{state="pending"} 2`, `applications{state="RUNNING"} 1`, `refusals_total{exception="AuthorizationException"} 1`} {
		if !strings.Contains(metrics, "yarnfs_rm_"+want+"\n") {
			t.Errorf("the metrics lack %s", want)
		}
	}
	d.check(master.Finish(ctx, api.Finish{Status: api.Succeeded}))
	apps, err := d.user("bob").Apps(ctx, api.AppFilter{States: []api.AppState{"finished"}, User: "alice", Queue: "default"})
	if err != nil || len(apps) != 1 || apps[0].ID != id || len(apps[0].Attempts) != 1 {
		t.Errorf("got %+v, %v", apps, err)
	}

	distrustful, _ := api.NewClient(d.url, "")
	if _, err := distrustful.Cluster(ctx); err == nil || errors.Is(err, api.ErrUnreachable) || !strings.Contains(err.Error(), "certificate") {
		t.Errorf("an unknown certificate gives %v", err)
	}
}

func TestEachRouteChecksItsCaller(t *testing.T) {
	d := newDaemon(t, map[string]string{"yarn.admin.acl": "alice"}).secure().start()
	callers := map[access]*api.Client{anyone: d.user(""), users: d.user("alice"), nodes: d.as(httpd.Caller{Name: "*", Node: true})}
	for _, route := range (&server{services: new(services)}).routes() {
		method, path, _ := strings.Cut(strings.NewReplacer("{$}", "", "{", "", "}", "").Replace(route.pattern), " ")
		if route.access == anyone && path != "/healthz" && path != "/metrics" && path != api.Prefix+"/role" {
			t.Errorf("%s is open to anyone", route.pattern)
		}
		for kind, c := range callers {
			status, text := d.raw(c, method, path+"?user.name=root", "{}")
			if refused := status == 401 || status == 403; refused != (route.access != anyone && route.access != kind) {
				t.Errorf("%s answers a caller of kind %d with %d %.200s", route.pattern, kind, status, text)
			}
		}
	}
	_, err := d.register(d.as(httpd.Caller{Name: "other", Node: true}), registration("localhost:1"))
	d.refused(err, api.Unauthorized)
}

func TestOwnerOrAdmin(t *testing.T) {
	for acl, admin := range map[string]bool{"": false, "carol,bob ops": true, " bob": false, "\n  bob\n": true, "*": true} {
		d, ctx := newDaemon(t, map[string]string{"yarn.admin.acl": acl}).start(), t.Context()
		_, err := d.register(d.user(""), registration("localhost:1"))
		d.check(err)
		id := d.submit(d.user("alice"))
		_, err = d.user("").Kill(ctx, id)
		d.refused(err, api.Unauthorized)
		_, killErr := d.user("bob").Kill(ctx, id)
		_, nodeErr := d.user("bob").Decommission(ctx, "localhost:1", api.Decommission{})
		result := "SUCCESS"
		if admin {
			d.check(errors.Join(killErr, nodeErr))
		} else {
			result = "FAILURE"
			d.refused(killErr, api.Forbidden)
			d.refused(nodeErr, api.Forbidden)
		}
		app, err := d.user("alice").Kill(ctx, id)
		if err != nil || app.State != api.AppKilled || strings.Contains(app.Diagnostics, "bob") != admin {
			t.Errorf("%q: got %+v, %v", acl, app, err)
		}
		if want := fmt.Sprintf("msg=audit user=bob ip=127.0.0.1 operation=kill target=%s result=%s", id, result); !d.logged(want) {
			t.Errorf("%q: the log lacks %s", acl, want)
		}
	}
}

func TestWithoutAuthenticationOnlyLoopback(t *testing.T) {
	d := newDaemon(t, nil)
	if err := d.run("0.0.0.0:0"); err == nil || !strings.Contains(err.Error(), httpd.SigningKeyKey) {
		t.Fatalf("got %v", err)
	}
	d.start()
	for _, edit := range []func(*http.Request){
		func(r *http.Request) { r.Host = "rebound.example" },
		func(r *http.Request) { r.Header.Set("Sec-Fetch-Site", "cross-site") },
	} {
		if status, text := d.raw(d.user(""), http.MethodPost, api.Prefix+"/apps?user.name=alice", "", edit); status != 403 {
			t.Errorf("a web page's request got %d %s", status, text)
		}
	}
}

func TestBadRequests(t *testing.T) {
	d, ctx := newDaemon(t, nil).start(), t.Context()
	alice := d.user("alice")
	_, err := d.register(alice, registration("localhost:1"))
	d.check(err)
	reserved, _ := alice.NewApplication(ctx)
	file := func(url string) api.LocalResource {
		return api.LocalResource{Resource: resource.Resource{URL: url, Type: resource.File}}
	}
	for want, spoil := range map[string]func(*api.Submission){
		"InvalidResourceRequestException.*4096": func(s *api.Submission) { s.MasterSize.MemoryMB = 8192 },
		"InvalidResourceRequestException.*-1":   func(s *api.Submission) { s.MasterSize.VCores = -1 },
		"BadRequestException.*command":          func(s *api.Submission) { s.Master.Shell = "" },
		"BadRequestException.*a=b":              func(s *api.Submission) { s.Master.Env = map[string]string{"a=b": "c"} },
		"BadRequestException.*ftp":              func(s *api.Submission) { s.Master.Resources = []api.LocalResource{file("ftp://localhost/x")} },
		"BadRequestException.*tags":             func(s *api.Submission) { s.Tags = make([]string, 11) },
		"BadRequestException.*name":             func(s *api.Submission) { s.Name = strings.Repeat("x", 2000) },
		"BadRequestException.*negative":         func(s *api.Submission) { s.MaxAttempts = -1 },
	} {
		s := trivial
		spoil(&s)
		_, err := alice.Submit(ctx, reserved.ID, s)
		if kind, cause, _ := strings.Cut(want, ".*"); !api.Refused(err, api.Exception(kind)) || !strings.Contains(err.Error(), cause) {
			t.Errorf("got %v, want %s", err, want)
		}
	}
	app := "/apps/" + string(reserved.ID)
	for _, c := range []struct {
		method, path, body string
		status             int
	}{
		{"GET", app + "?", "", 404}, {"PUT", app + "?", `{"name": `, 400}, {"PUT", app + "?", `{"priority": 1e99}`, 400},
		{"GET", "/apps/job_1?", "", 400}, {"GET", app + "?version=x&", "", 400}, {"GET", "/apps?states=DONE&", "", 400},
		{"DELETE", app + "?", "", 404}, {"POST", "/master/allocate?", "{}", 401},
	} {
		if status, text := d.raw(alice, c.method, api.Prefix+c.path+"user.name=alice", c.body); status != c.status || !strings.HasPrefix(text, `{"RemoteException":`) {
			t.Errorf("%+v: got %d %s", c, status, text)
		}
	}
	for _, spoil := range []func(*nodeapi.Registration){
		func(r *nodeapi.Registration) { r.ID = "localhost" },
		func(r *nodeapi.Registration) { r.URL = "http://127.0.0.2:1" },
		func(r *nodeapi.Registration) { r.Total.VCores = 0 },
		func(r *nodeapi.Registration) { r.Containers = make([]nodeapi.Report, 1) },
	} {
		r := registration("localhost:2")
		spoil(&r)
		_, err := d.register(alice, r)
		d.refused(err, api.BadRequest)
	}
	_, err = alice.Submit(ctx, reserved.ID, trivial)
	d.check(err)
}

func TestBadSettingsAreNamed(t *testing.T) {
	for key, value := range map[string]string{
		"yarn.nm.liveness-monitor.expiry-interval-ms": "500", "yarn.am.liveness-monitor.expiry-interval-ms": "never",
		"yarn.resourcemanager.am.max-attempts": "two", "yarnfs.tls.cert-file": "/missing",
	} {
		if err := newDaemon(t, map[string]string{key: value}).run("127.0.0.1:0"); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s=%s: got %v", key, value, err)
		}
	}
}

func TestRacks(t *testing.T) {
	d := newDaemon(t, nil)
	d.file(hostfiles.TableKey, "\ufeff# host rack\r\nNode1\t/table\r\n\r\n127.0.0.2 bare\r\n")
	d.file(hostfiles.ScriptKey, "#!/bin/sh\n[ \"$1\" = 127.0.0.3 ] && echo /script\n")
	d.start()
	for id, want := range map[string]string{"node1:1": "/table", "127.0.0.2:1": "/bare", "127.0.0.3:1": "/script", "127.0.0.4:1": "/own", "127.0.0.5:1": defaultRack} {
		r := registration(id)
		if want != defaultRack {
			r.Rack = "/own"
		}
		_, err := d.register(d.user(""), r)
		if got := d.nodes()[id].Rack; err != nil || got != want {
			t.Errorf("%s: got %s, %v; want %s", id, got, err, want)
		}
	}
}

func TestExcludeFileIsReadAgain(t *testing.T) {
	d := newDaemon(t, nil)
	d.file(hostfiles.ExcludeKey, "")
	d.start()
	_, err := d.register(d.user(""), registration("node1:1"))
	d.check(err)
	for _, step := range []struct {
		text string
		want api.NodeState
	}{
		{"# node1\nnode10", api.NodeRunning},
		{"<?xml version=\"1.0\"?>\n<hosts><host><name>node0, node1</name><timeout> 3600 </timeout></host></hosts>", api.NodeDecommissioning},
		{"<hosts><host>", api.NodeDecommissioning},
		{"", api.NodeRunning},
		{"\ufeffNODE1 # failing disk\r\n", api.NodeDecommissioned},
	} {
		d.file("next", step.text)
		d.check(os.Rename(d.keys["next"], d.keys[hostfiles.ExcludeKey]))
		d.reload <- syscall.SIGHUP
		d.reload <- syscall.SIGHUP // taken once the first is done
		if got := d.nodes()["node1:1"].State; got != step.want {
			t.Errorf("%q: got %s, want %s", step.text, got, step.want)
		}
	}
	_, err = d.register(d.user(""), registration("node1:2"))
	d.refused(err, api.Forbidden)
}

func TestARefusedNodeIsToldWhichRuleKeepsItOut(t *testing.T) {
	d := newDaemon(t, map[string]string{"yarn.admin.acl": "alice"})
	d.file(hostfiles.ExcludeKey, "node2")
	admin := d.start().user("alice")
	_, err := d.register(admin, registration("node1:1"))
	d.check(err)
	_, err = admin.Decommission(t.Context(), "node1:1", api.Decommission{})
	d.check(err)
	for id, want := range map[string]string{"node1:1": "nodes recommission node1:1", "node2:1": "exclude file keeps node2:1 out"} {
		_, err := d.register(admin, registration(id))
		d.refused(err, api.Forbidden)
		check.Error(t, err, nil, want)
	}
	for id, want := range map[string]string{"node1": "host:port", "node1:2": "`yarnfs nodes` lists them"} {
		_, err := admin.Decommission(t.Context(), id, api.Decommission{})
		check.Error(t, err, nil, want)
	}
}
