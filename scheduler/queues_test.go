package scheduler

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/yarnrest"
)

const (
	classKey     = "yarn.resourcemanager.scheduler.class"
	fairFile     = "fair-scheduler.xml"
	capacityFile = "capacity-scheduler.xml"
)

// sharing starts a daemon with one node, under the scheduler whose file this is.
func sharing(t *testing.T, name, text string, keys map[string]string) *daemon {
	d := newDaemon(t, keys)
	d.confDir, d.keys[classKey] = t.TempDir(), map[string]string{fairFile: "FairScheduler", capacityFile: "CapacityScheduler"}[name]
	d.edit(name, text)
	_, err := d.start().register(d.user(""), registration("localhost:1"))
	d.check(err)
	return d
}

func (d *daemon) edit(name, text string) {
	next := filepath.Join(d.dir, "next")
	d.check(os.WriteFile(next, []byte(text), 0o600))
	d.check(os.Rename(next, filepath.Join(d.confDir, name)))
}

func capacityXML(pairs ...string) string {
	text := "<configuration>\n"
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		text += fmt.Sprintf("<property><name>yarn.scheduler.capacity.%s</name><value>%s</value></property>\n", key, value)
	}
	return text + "</configuration>"
}

func (d *daemon) submitTo(user, queue string) (api.App, error) {
	reserved, err := d.user(user).NewApplication(d.t.Context())
	d.check(err)
	s := trivial
	s.Queue = queue
	return d.user(user).Submit(d.t.Context(), reserved.ID, s)
}

func (d *daemon) queue(path string) (found api.Queue) {
	root, err := d.user("alice").Queues(d.t.Context())
	d.check(err)
	for q := range below(root) {
		if q.Path == path {
			found = *q
		}
	}
	return found
}

func (d *daemon) metrics() string {
	_, text := d.raw(d.user(""), http.MethodGet, "/metrics", "")
	return text
}

func (d *daemon) wantMetrics(lines ...string) {
	d.t.Helper()
	text := d.metrics()
	for _, line := range lines {
		if !strings.Contains(text, metricPrefix+line+"\n") {
			d.t.Errorf("the metrics lack %s", line)
		}
	}
}

func (d *daemon) eventually(what string, holds func() bool) {
	d.t.Helper()
	for end := time.Now().Add(time.Minute); !holds(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(end) {
			d.t.Fatal("never saw " + what)
		}
	}
}

// wantJSON takes paths below root, such as a.0.b, with the values that they should have.
func (d *daemon) wantJSON(text, root string, want map[string]string) {
	d.t.Helper()
	for path, value := range want {
		var at any
		d.check(json.Unmarshal([]byte(text), &at))
		for step := range strings.SplitSeq(root+path, ".") {
			if i, err := strconv.Atoi(step); err != nil {
				fields, _ := at.(map[string]any)
				at = fields[step]
			} else if list, _ := at.([]any); i < len(list) {
				at = list[i]
			}
		}
		if got, _ := json.Marshal(at); string(got) != value {
			d.t.Errorf("%s: got %s, want %s", path, got, value)
		}
	}
}

func TestQueueAccessLists(t *testing.T) {
	fair := `<allocations><queue name="root"><aclSubmitApps> </aclSubmitApps><aclAdministerApps> </aclAdministerApps>
		<queue name="a"><aclSubmitApps> team</aclSubmitApps><aclAdministerApps>carol</aclAdministerApps></queue>
		<queue name="b"><aclSubmitApps>alice</aclSubmitApps></queue>
		<queue name="c"><aclSubmitApps>bob</aclSubmitApps></queue></queue></allocations>`
	capacity := capacityXML("root.queues=a,b,c", "root.a.capacity=40", "root.b.capacity=30", "root.c.capacity=30",
		"root.acl_submit_applications= ", "root.acl_administer_queue= ", "root.a.acl_submit_applications= team",
		"root.a.acl_administer_queue=carol", "root.b.acl_submit_applications=alice", "root.c.acl_submit_applications=bob")
	for name, text := range map[string]string{fairFile: fair, capacityFile: capacity} {
		t.Run(name, func(t *testing.T) {
			d, ctx := sharing(t, name, text, map[string]string{"yarn.acl.enable": "true", "hadoop.user.group.static.mapping.overrides": "alice=team"}), t.Context()
			_, err := d.submitTo("bob", "a")
			d.refused(err, api.Forbidden)
			if !strings.Contains(fmt.Sprint(err), "root.a") {
				t.Errorf("the refusal does not name the queue: %v", err)
			}
			app, err := d.submitTo("alice", "a")
			d.check(err)
			_, err = d.user("bob").Move(ctx, app.ID, "c")
			d.refused(err, api.Forbidden)
			_, err = d.user("bob").Prioritize(ctx, app.ID, 1)
			d.refused(err, api.Forbidden)
			_, err = d.user("alice").Move(ctx, app.ID, "c")
			d.refused(err, api.Forbidden)
			for _, wrong := range []string{"", "root", "nowhere"} {
				if _, err = d.user("alice").Move(ctx, app.ID, wrong); err == nil {
					t.Errorf("it moved to %q", wrong)
				}
			}
			status, reply := d.raw(d.user(""), http.MethodPut, yarnrest.Prefix+"/apps/"+string(app.ID)+"/queue?user.name=alice", `{"queue":"b"}`)
			if status != http.StatusOK || strings.TrimSpace(reply) != `{"queue":"root.b"}` || d.queue("root.b").Containers != 1 || d.queue("root.a").Containers != 0 {
				t.Errorf("a move gave %d %s, and left %+v", status, reply, d.queue("root"))
			}
			_, err = d.user("carol").Kill(ctx, app.ID)
			d.refused(err, api.Forbidden)
			_, err = d.user("alice").Move(ctx, app.ID, "root.a")
			d.check(err)
			_, err = d.user("carol").Kill(ctx, app.ID)
			d.check(err)
			_, err = d.user("alice").Move(ctx, app.ID, "b")
			d.refused(err, api.BadRequest)
		})
	}
}

func TestFairByDefaultRefusesOthersKillsAndAnyPriority(t *testing.T) {
	d := sharing(t, fairFile, "<allocations/>", nil)
	id := d.submit(d.user("alice"))
	_, err := d.user("bob").Kill(t.Context(), id)
	d.refused(err, api.Forbidden)
	_, err = d.user("alice").Prioritize(t.Context(), id, 1)
	d.refused(err, api.BadRequest)
}

func TestFairFileIsWatched(t *testing.T) {
	weighing := func(weight string) string {
		return "<allocations>\n<queue name=\"a\">\n<weight>" + weight + "</weight></queue><novelty/></allocations>"
	}
	d := sharing(t, fairFile, weighing("2"), map[string]string{pollKey: "10ms"})
	if !d.logged("novelty") {
		t.Error("an unknown element got no warning")
	}
	_, err := d.submitTo("alice", "a")
	d.check(err)
	refusal := func() string {
		c, err := d.user("alice").Cluster(t.Context())
		d.check(err)
		return c.ReloadError
	}
	d.edit(fairFile, weighing("heavy"))
	d.eventually("the refusal", func() bool { return d.logged("result=FAILURE") })
	if why := refusal(); !strings.Contains(why, fairFile+":3") || !strings.Contains(why, "root.a") || !d.logged(fairFile+":3") {
		t.Errorf("the refusal is %q", why)
	}
	d.wantMetrics("queue_last_reload_successful 0", `queue_reloads_total{result="refused"} 1`)
	d.check(os.Remove(filepath.Join(d.confDir, fairFile)))
	d.eventually("the loss of the file", func() bool { return strings.Contains(refusal(), "gone") })
	if a := d.queue("root.a"); a.Weight != 2 || a.Containers != 1 {
		t.Errorf("wrong files left %+v", a)
	}
	d.edit(fairFile, weighing("3"))
	d.eventually("the new weight", func() bool { return d.queue("root.a").Weight == 3 && refusal() == "" })
	d.wantMetrics("queue_last_reload_successful 1", `queue_containers{queue="root.a",state="allocated"} 1`)
}

func TestCapacityFileIsReloadedOnRequest(t *testing.T) {
	split := func(a, b string) string {
		return capacityXML("root.queues=a,b", "root.a.capacity="+a, "root.b.capacity="+b)
	}
	d, ctx := sharing(t, capacityFile, split("50", "50"), map[string]string{"yarn.admin.acl": "carol"}), t.Context()
	wantShare := func(mb int64) {
		t.Helper()
		if a := d.queue("root.a"); a.Min.MemoryMB != mb || a.Containers != 1 {
			t.Errorf("got %+v, want a guarantee of %d MB", a, mb)
		}
	}
	_, err := d.submitTo("alice", "a")
	d.check(err)
	for _, wrong := range []string{split("25", "50"), "<configuration>", capacityXML("root.queues=b", "root.b.capacity=100")} {
		d.edit(capacityFile, wrong)
		_, err = d.user("carol").ReloadQueues(ctx)
		d.refused(err, api.BadRequest)
		wantShare(2048)
	}
	d.edit(capacityFile, split("25", "75"))
	_, err = d.user("alice").ReloadQueues(ctx)
	d.refused(err, api.Forbidden)
	wantShare(2048)
	if reloaded, err := d.user("carol").ReloadQueues(ctx); err != nil || filepath.Base(reloaded.File) != capacityFile {
		t.Errorf("got %+v, %v", reloaded, err)
	}
	wantShare(1024)
	d.wantMetrics(`queue_reloads_total{result="applied"} 1`, `queue_reloads_total{result="refused"} 3`)
	d.edit(capacityFile, split("75", "25"))
	d.reload <- syscall.SIGHUP
	d.reload <- syscall.SIGHUP // taken once the first is done
	wantShare(3072)
}

func TestAnApplicationOutlivesItsQueue(t *testing.T) {
	d, ctx := sharing(t, capacityFile, capacityXML("root.queues=a,b", "root.a.capacity=50", "root.b.capacity=50"),
		map[string]string{"yarn.cluster.max-application-priority": "5"}), t.Context()
	app, err := d.submitTo("alice", "a")
	d.check(err)
	_, err = d.user("alice").Move(ctx, app.ID, "b")
	d.check(err)
	if status, reply := d.raw(d.user(""), http.MethodPut, yarnrest.Prefix+"/apps/"+string(app.ID)+"/priority?user.name=alice", `{"priority":"8"}`); !strings.Contains(reply, `{"priority":5}`) {
		t.Errorf("a priority over the maximum gave %d %s", status, reply)
	}
	restart := func(want string) {
		t.Helper()
		d.stop()
		app, err := d.start().user("alice").App(ctx, app.ID)
		if q := d.queue(want); err != nil || app.Queue != want || app.Priority != 5 || app.State.Ended() || q.ActiveApps+q.PendingApps != 1 {
			t.Errorf("got %+v, %v, and %+v; want it in %s", app, err, q, want)
		}
	}
	restart("root.b")
	d.edit(capacityFile, capacityXML("root.queues=c", "root.c.capacity=100"))
	restart("root.c")
	if !d.logged("was=root.b") {
		t.Error("the log does not say that the queue is gone")
	}
}

func TestAWrongFileStopsTheStart(t *testing.T) {
	d := newDaemon(t, map[string]string{classKey: "FairScheduler"})
	d.confDir = t.TempDir()
	d.edit(fairFile, "<allocations>\n<queue name=\"a\"><minResources>lots</minResources></queue></allocations>")
	if err := d.run("127.0.0.1:0"); !strings.Contains(fmt.Sprint(err), fairFile+":2") {
		t.Errorf("got %v", err)
	}
}

func TestFairInYARNsShape(t *testing.T) {
	d := sharing(t, fairFile, `<allocations><queue name="a"><maxRunningApps>3</maxRunningApps>
		<queue name="x"><minResources>2048 mb, 1 vcores</minResources><schedulingPolicy>fifo</schedulingPolicy></queue></queue></allocations>`, nil)
	for _, queue := range []string{"a.x", ""} {
		_, err := d.submitTo("zoe", queue)
		d.check(err)
	}
	_, text := d.raw(d.user(""), http.MethodGet, yarnrest.Prefix+"/scheduler", "")
	const a, x = "rootQueue.childQueues.queue.0.", "rootQueue.childQueues.queue.0.childQueues.queue.0."
	d.wantJSON(text, "scheduler.schedulerInfo.", map[string]string{
		"type": `"fairScheduler"`, "rootQueue.queueName": `"root"`, "rootQueue.maxApps": "2147483647", "rootQueue.allocatedContainers": "2",
		"rootQueue.clusterResources": `{"memory":4096,"vCores":4}`, "rootQueue.schedulingPolicy": `"fair"`,
		a + "maxApps": "3", a + "type": "null", x + "type": `"fairSchedulerLeafQueueInfo"`, x + "queueName": `"root.a.x"`,
		x + "schedulingPolicy": `"FIFO"`, x + "minResources.memory": "2048", x + "fairResources.memory": "2048",
		x + "amUsedResources.memory": "1024", x + "numActiveApps": "1", x + "childQueues": "null",
	})
	d.wantMetrics(`queue_containers{queue="root",state="allocated"} 2`, `queue_applications{queue="root.a.x",state="active"} 1`)
	if !d.queue("root.zoe").Dynamic || strings.Contains(d.metrics(), "zoe") {
		t.Error("a user's own queue is missing, or has metrics")
	}
	for queue, want := range map[string]int{"root": 2, "a": 1, "root.a.x": 1, "x": 1, "zo": 0} {
		if apps, err := d.user("zoe").Apps(t.Context(), api.AppFilter{Queue: queue}); err != nil || len(apps) != want {
			t.Errorf("%s has %d applications, %v; want %d", queue, len(apps), err, want)
		}
	}
}

func TestCapacityInYARNsShape(t *testing.T) {
	d := sharing(t, capacityFile, capacityXML("root.queues=a,b", "root.a.capacity=50", "root.b.capacity=50", "root.b.state=STOPPED",
		"root.a.queues=x", "root.a.x.capacity=100", "root.a.maximum-capacity=75", "root.a.x.user-limit-factor=2"), nil)
	_, err := d.submitTo("alice", "x")
	d.check(err)
	for queue, kind := range map[string]api.Exception{"b": api.Forbidden, "a": api.BadRequest, "nowhere": api.BadRequest} {
		if _, err = d.submitTo("alice", queue); !api.Refused(err, kind) || !strings.Contains(err.Error(), queue) {
			t.Errorf("a submission to %s gave %v", queue, err)
		}
	}
	_, text := d.raw(d.user(""), http.MethodGet, yarnrest.Prefix+"/scheduler", "")
	const a, x = "queues.queue.0.", "queues.queue.0.queues.queue.0."
	d.wantJSON(text, "scheduler.schedulerInfo.", map[string]string{
		"type": `"capacityScheduler"`, "queueName": `"root"`, "capacity": "100", "usedCapacity": "25", "queues.queue.1.state": `"STOPPED"`,
		a + "queueName": `"a"`, a + "capacity": "50", a + "maxCapacity": "75", a + "numApplications": "1", a + "type": "null",
		x + "type": `"capacitySchedulerLeafQueueInfo"`, x + "queuePath": `"root.a.x"`, x + "capacity": "100", x + "absoluteCapacity": "50",
		x + "absoluteMaxCapacity": "75", x + "usedCapacity": "50", x + "absoluteUsedCapacity": "25", x + "resourcesUsed.memory": "1024",
		x + "numActiveApplications": "1", x + "maxApplications": "5000", x + "userLimit": "100", x + "userLimitFactor": "2",
		x + "users.user.0.username": `"alice"`, x + "users.user.0.AMResourceUsed.memory": "1024",
		x + "capacities.queueCapacitiesByPartition.0.absoluteCapacity": "50",
	})
}

func TestCapacityWeightsAndSizesInYARNsShape(t *testing.T) {
	d := sharing(t, capacityFile, capacityXML("root.queues=a,b", "root.a.capacity=3w", "root.b.capacity=1w"), nil)
	const a, partition = "scheduler.schedulerInfo.queues.queue.0.", "capacities.queueCapacitiesByPartition.0."
	_, text := d.raw(d.user(""), http.MethodGet, yarnrest.Prefix+"/scheduler", "")
	d.wantJSON(text, a, map[string]string{"mode": `"weight"`, "weight": "3", "normalizedWeight": "0.75", partition + "configuredMinResource.memory": "0"})

	d = sharing(t, capacityFile, capacityXML("root.queues=a", "root.a.capacity=[memory=1024,vcores=1]", "root.a.maximum-capacity=[memory=2048,vcores=2]"), nil)
	for range 3 {
		_, err := d.submitTo("alice", "a")
		d.check(err)
	}
	_, text = d.raw(d.user(""), http.MethodGet, yarnrest.Prefix+"/scheduler", "")
	d.wantJSON(text, a, map[string]string{
		"isAbsoluteResource": "true", "weight": "-1", "numApplications": "3", "AMResourceLimit.vCores": "1",
		partition + "configuredMinResource": `{"memory":1024,"vCores":1}`, partition + "configuredMaxResource": `{"memory":2048,"vCores":2}`,
		"users.user.0.resources.resourceUsagesByPartition.0.used.memory": "1024",
	})
}
