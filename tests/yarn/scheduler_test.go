package yarn

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func call(t *testing.T, rm, method, path, body string) (r reply) {
	req, err := http.NewRequestWithContext(t.Context(), method, rm+"/ws/v1/cluster"+path+"?user.name=alice", strings.NewReader(body))
	rig.Check(t, err)
	req.Header.Set("Content-Type", "application/json")
	req.Header.Set("Accept", "application/json")
	resp, err := http.DefaultClient.Do(req)
	rig.Check(t, err)
	defer resp.Body.Close()
	_ = json.NewDecoder(resp.Body).Decode(&r.Body) // some replies have none
	r.Status = resp.StatusCode
	return r
}

// share runs a master in one queue, and moves it to another.
func share(t *testing.T, rm string) map[string]reply {
	id := call(t, rm, http.MethodPost, "/apps/new-application", "").Body.(map[string]any)["application-id"].(string)
	app, replies := "/apps/"+id, map[string]reply{}
	replies["submit"] = call(t, rm, http.MethodPost, "/apps", `{"application-id": "`+id+`", "queue": "root.a.x",
		"resource": {"memory": 1024, "vCores": 1}, "am-container-spec": {"commands": {"command": "sleep 600"}}}`)
	rig.Eventually(t, "the master", func() bool {
		return strings.Contains(fmt.Sprint(call(t, rm, http.MethodGet, app+"/appattempts", "").Body), "LAUNCHED")
	})
	time.Sleep(2 * time.Second) // stock Fair computes its shares twice a second
	replies["scheduler"] = call(t, rm, http.MethodGet, "/scheduler", "")
	replies["priority"] = call(t, rm, http.MethodPut, app+"/priority", `{"priority": 8}`)
	replies["move"] = call(t, rm, http.MethodPut, app+"/queue", `{"queue": "root.default"}`)
	call(t, rm, http.MethodPut, app+"/state", `{"state": "KILLED"}`)
	return replies
}

func TestSchedulersAnswerAsThoseOfStockYARN(t *testing.T) {
	soak.Only(t) // it starts stock YARN twice more
	const packages, capacity = "org.apache.hadoop.yarn.server.resourcemanager.scheduler.", "yarn.scheduler.capacity."
	for _, class := range []string{"fair.FairScheduler", "capacity.CapacityScheduler"} {
		t.Run(class, func(t *testing.T) {
			r := rig.New(t)
			site := map[string]string{
				"yarn.resourcemanager.scheduler.class": packages + class, "yarn.cluster.max-application-priority": "5",
				"yarn.nodemanager.resource.memory-mb": "4096", "yarn.nodemanager.resource.cpu-vcores": "4",
				"yarn.scheduler.minimum-allocation-mb": "1024", "yarn.scheduler.maximum-allocation-mb": "4096",
				"yarn.scheduler.fair.allocation.file": r.File("fair.xml", []byte(`<allocations><queue name="default"/>
					<queue name="a"><weight>3</weight><maxRunningApps>4</maxRunningApps><queue name="x"><minResources>1024 mb, 1 vcores</minResources>
					<schedulingPolicy>fifo</schedulingPolicy></queue></queue></allocations>`)),
				capacity + "root.queues": "a,default", capacity + "root.a.capacity": "75", capacity + "root.default.capacity": "25",
				capacity + "root.a.queues": "x", capacity + "root.a.x.capacity": "100", capacity + "root.default.maximum-capacity": "50",
				capacity + "maximum-am-resource-percent": "0.5",
			}
			var flags []string
			for key, value := range site {
				flags = append(flags, "-D", key+"="+value)
			}
			ours := share(t, r.Dev(1, flags...).URL)
			stock := hadooptest.New(t, hadooptest.Options{NodeManagers: 1, Heartbeat: 100 * time.Millisecond, Site: site})
			for name, want := range share(t, stock.ResourceManagerURL()) {
				got := ours[name]
				if want.Status == http.StatusServiceUnavailable && got.Status == http.StatusBadRequest {
					continue // an exception has escaped YARN's handler, where we name the cause
				} else if got.Status != want.Status {
					t.Errorf("%s: got %+v, YARN gives %+v", name, got, want)
				}
				for _, difference := range compare("", got.Body, want.Body) {
					t.Errorf("%s: %s", name, difference)
				}
			}
		})
	}
}
