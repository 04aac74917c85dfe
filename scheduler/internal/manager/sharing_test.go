package manager

import (
	"context"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const grace = 15 * time.Second

func fairKeys(t *testing.T, allocations string) map[string]string {
	file := filepath.Join(t.TempDir(), "fair.xml")
	if err := os.WriteFile(file, []byte("<allocations><queueMaxAMShareDefault>-1</queueMaxAMShareDefault>"+allocations+"</allocations>"), 0o600); err != nil {
		t.Fatal(err)
	}
	return map[string]string{
		"yarn.resourcemanager.scheduler.class": "FairScheduler", "yarn.scheduler.fair.allocation.file": file, "yarn.scheduler.fair.preemption": "true",
	}
}

func capacityKeys(pairs ...string) map[string]string {
	keys := map[string]string{"yarn.resourcemanager.scheduler.class": "CapacityScheduler", "yarn.resourcemanager.scheduler.monitor.enable": "true"}
	for _, pair := range pairs {
		key, value, _ := strings.Cut(pair, "=")
		keys["yarn.scheduler.capacity.root."+key] = value
	}
	return keys
}

const urgent = `<queue name="urgent"><minResources>4096 mb, 4 vcores</minResources><minSharePreemptionTimeout>2</minSharePreemptionTimeout></queue>`

// warned fills the one node, and returns once the master has heard which container is wanted for a newcomer.
func (c *cluster) warned() (hog *scripted, wanted api.ContainerID, newcomer api.AppID) {
	c.t.Helper()
	hog = c.launch(api.Submission{Queue: "bulk"})
	newest := hog.run(3, c.fleet[0])[2].ID
	newcomer, asked := c.submit(api.Submission{Queue: "urgent"}), time.Now()
	c.equal("wanted", hog.allocate(api.AllocateRequest{WaitMS: 30_000}).Preempt, []api.ContainerID{newest})
	if waited := time.Since(asked); waited < 2*time.Second || waited > 4*time.Second {
		c.t.Fatalf("the warning came after %v", waited)
	}
	return hog, newest, newcomer
}

func TestPreemptionWarnsAndThenKills(t *testing.T) {
	withCluster(t, 1, fairKeys(t, urgent), func(c *cluster) {
		hog, wanted, newcomer := c.warned()
		c.equal("a second warning", len(hog.allocate(api.AllocateRequest{}).Preempt), 0)
		hog.register()
		c.equal("after a new registration", hog.allocate(api.AllocateRequest{}).Preempt, []api.ContainerID{wanted})
		c.pass(grace - time.Second)
		c.equal("runs in its grace", c.fleet[0].runs(wanted), true)
		c.pass(2 * time.Second)
		c.equal("ends", hog.hears(), []int{api.ExitPreempted})
		c.equal("the newcomer's master", c.app(newcomer).Attempts[0].State, attemptLaunched)
		c.equal("lost", c.app(hog.id).Preempted, api.Preempted{Containers: 1, Size: small})
		c.equal("counters", []int{c.Counters().Warned, c.Counters().Preempted}, []int{1, 1})
	})
}

func TestRoomThatIsGivenBackGoesToTheStarved(t *testing.T) {
	withCluster(t, 1, fairKeys(t, urgent), func(c *cluster) {
		hog, wanted, newcomer := c.warned()
		hog.allocate(api.AllocateRequest{Release: []api.ContainerID{wanted}, Asks: []api.Ask{{Size: small, Count: 1}}})
		c.settle()
		c.equal("ends", hog.hears(), []int{api.ExitPreempted})
		c.equal("the newcomer's master", c.app(newcomer).Attempts[0].State, attemptLaunched)
		c.pass(2 * grace)
		c.equal("what the other keeps", c.app(hog.id).RunningContainers, 3)
	})
}

func TestAPreemptedMasterLosesNoAttempt(t *testing.T) {
	withCluster(t, 1, fairKeys(t, urgent), func(c *cluster) {
		var masters []api.AppID
		for range 4 {
			masters = append(masters, c.launch(api.Submission{Queue: "bulk", MaxAttempts: 1}).id)
		}
		newcomer := c.submit(api.Submission{Queue: "urgent"})
		c.pass(2 * grace)
		_, err := c.Kill(newcomer, "alice")
		c.check(err)
		c.settle()
		lost := 0
		for _, id := range masters {
			a := c.app(id)
			lost += a.Preempted.Masters
			c.equal("attempts", len(a.Attempts), 1+a.Preempted.Masters)
			c.equal("containers", a.RunningContainers, 1)
		}
		c.equal("preempted masters", lost, 1)
	})
}

func TestCapacityTakesTasksBeforeMasters(t *testing.T) {
	keys := capacityKeys("queues=bulk,urgent", "bulk.capacity=50", "urgent.capacity=50", "bulk.user-limit-factor=2", "bulk.maximum-am-resource-percent=1")
	withCluster(t, 1, keys, func(c *cluster) {
		hog := c.launch(api.Submission{Queue: "bulk"})
		wanted := hog.run(2, c.fleet[0])[1].ID
		newest := c.launch(api.Submission{Queue: "bulk"})
		newcomer := c.submit(api.Submission{Queue: "urgent"})
		c.equal("wanted", hog.allocate(api.AllocateRequest{WaitMS: 30_000}).Preempt, []api.ContainerID{wanted})
		c.pass(grace - time.Second)
		c.equal("runs in its grace", c.fleet[0].runs(wanted), true)
		c.pass(5 * time.Second)
		c.equal("ends", hog.hears(), []int{api.ExitPreempted})
		c.equal("the newcomer's master", c.app(newcomer).Attempts[0].State, attemptLaunched)
		c.equal("what the newest lost", c.app(newest.id).Preempted, api.Preempted{})
	})
}

func TestRestartUnderOtherQueuesKeepsContainers(t *testing.T) {
	for name, change := range map[string]struct {
		keys  map[string]string
		queue string
		grows bool
	}{
		"FIFO":              {nil, "root.default", true},
		"Fair, gone":        {fairKeys(t, ""), "root.a", true},
		"Fair, a parent":    {fairKeys(t, `<queue name="a"><queue name="x"/></queue>`), "root.default", true},
		"Fair, smaller":     {fairKeys(t, `<queue name="a"><maxResources>1024 mb, 1 vcores</maxResources></queue>`), "root.a", false},
		"Capacity, gone":    {capacityKeys("queues=b", "b.capacity=100"), "root.b", true},
		"Capacity, parent":  {capacityKeys("queues=a", "a.capacity=100", "a.queues=x", "a.x.capacity=100"), "root.a.x", true},
		"Capacity, stopped": {capacityKeys("queues=a", "a.capacity=100", "a.state=STOPPED"), "root.a", true},
		"Capacity, smaller": {capacityKeys("queues=a,b", "a.capacity=25", "a.maximum-capacity=25", "b.capacity=75"), "root.a", false},
	} {
		t.Run(name, func(t *testing.T) {
			withCluster(t, 1, capacityKeys("queues=a", "a.capacity=100"), func(c *cluster) {
				m := c.launch(api.Submission{Queue: "a"})
				held := m.run(2, c.fleet[0])
				var err error
				c.conf, err = Configure(hadoopconf.FromMap(change.keys))
				c.check(err)
				c.restart()
				c.settle()
				c.equal("kept", len(m.register(held...).Containers), 2)
				c.pass(2 * grace)
				c.equal("queue and containers", []any{c.app(m.id).Queue, c.Queues().Containers}, []any{change.queue, 3})
				more := m.allocate(api.AllocateRequest{Asks: []api.Ask{{Size: small, Count: 1}}}).Allocated
				c.equal("grows", len(more) == 1, change.grows)
			})
		})
	}
}

func TestGroupsAreLookedUpWithoutTheLock(t *testing.T) {
	keys := fairKeys(t, `<queuePlacementPolicy><rule name="primaryGroup"/></queuePlacementPolicy>`)
	withCluster(t, 1, keys, func(c *cluster) {
		c.conf.Groups = func(user string) []string {
			if !c.mu.TryLock() {
				t.Fatal("the lock is held")
			}
			defer c.mu.Unlock()
			return []string{user + "-team"}
		}
		c.restart()
		id := c.submit(api.Submission{})
		c.conf.Groups = nil
		c.restart()
		c.equal("the stored queue", c.app(id).Queue, "root.alice-team")
	})
}

func TestContainersGoWhereTheirResourcesAre(t *testing.T) {
	for chosen := range 3 {
		withCluster(t, 3, nil, func(c *cluster) {
			env := resource.Resource{URL: "file:///env.zip", Type: resource.Archive, Visibility: resource.Private, Timestamp: 1}
			n, cache := c.fleet[chosen], inventory.NewSummary([]inventory.Item{inventory.NewItem(inventory.KeyOf(env, "alice", ""), 1<<30)})
			_, err := c.Heartbeat(context.Background(), nodeapi.Heartbeat{Node: n.id, Session: n.Session, Done: n.done, Cache: &cache})
			c.check(err)
			m := c.launch(api.Submission{Master: api.Launch{Resources: []api.LocalResource{{Resource: env}}}})
			c.equal("the master's node", c.app(m.id).Attempts[0].Node, n.id)
			reply := m.allocate(api.AllocateRequest{Resources: []resource.Resource{env}, Asks: []api.Ask{{Size: small, Count: 1}}})
			c.equal("the task's node", reply.Allocated[0].Node, n.id)
		})
	}
}
