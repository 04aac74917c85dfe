package core

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// capacityConfig takes key=value. A key is under yarn.scheduler.capacity. unless it begins with yarn.
func capacityConfig(t failer, settings ...string) Config {
	keys := map[string]string{"yarn.resourcemanager.scheduler.class": "CapacityScheduler"}
	for _, setting := range settings {
		key, value, _ := strings.Cut(setting, "=")
		if !strings.HasPrefix(key, "yarn.") {
			key = "yarn.scheduler.capacity." + key
		}
		keys[key] = value
	}
	return mustConfigure(t, keys)
}

const capacityPreempts = "yarn.resourcemanager.scheduler.monitor.enable=true"

func capacityHalves(t failer, settings ...string) Config {
	return capacityConfig(t, append([]string{"root.queues=a,b", "root.a.capacity=50", "root.b.capacity=50", "user-limit-factor=10"}, settings...)...)
}

// capacityCluster has the applications a and b in the queues of those names, and nodes h1, h2... of
// 4 GB, two to a rack.
func capacityCluster(t *testing.T, nodes int, settings ...string) cluster {
	c := cluster{New(capacityHalves(t, settings...)), t}
	for i := range nodes {
		host := fmt.Sprint("h", i+1)
		c.SetNode(Node{ID: host, Host: host, Rack: fmt.Sprint("/r", i/2+1), Total: api.Size{MemoryMB: 4096, VCores: 4}})
	}
	for _, id := range []api.AppID{"a", "b"} {
		c.AddApp(App{ID: id, User: "u", Queue: "root." + string(id)})
	}
	t.Cleanup(func() { checkBooks(t, c.Scheduler) })
	return c
}

func TestCapacityMoveAndReloadKeepContainersAndApplyNewLimits(t *testing.T) {
	c := capacityCluster(t, 1, "root.a.maximum-capacity=50", "root.b.maximum-capacity=75")
	c.ask("a", ask("*", 9, 1024))
	c.grants("a@h1 a@h1")
	if err := c.Move("a", "root.b"); err != nil {
		t.Fatal(err)
	}
	c.grants("a@h1")
	c.waits("a", "queue root.b holds 3072 MB, and may have 3072 MB")
	if err := c.Reconfigure(capacityConfig(t, "root.queues=a", "root.a.capacity=100", "root.b.state=STOPPED")); err == nil {
		t.Error("a queue with an application was removed")
	}
	if err := c.Reconfigure(capacityHalves(t, "root.state=STOPPED")); err != nil {
		t.Fatal(err)
	}
	c.grants("a@h1") // a stopped queue drains
	if err := c.Move("a", "root.a"); !api.Refused(err, api.Forbidden) {
		t.Errorf("a move to a stopped queue gave %v", err)
	}
	if queues := c.Queues().Children; queues[0].State != "STOPPED" || queues[1].State != "DRAINING" || queues[1].Used.MemoryMB != 4096 {
		t.Errorf("the queues are %+v", queues)
	}
}

func TestCapacityUsersTakeTurnsByTheirLimit(t *testing.T) {
	for _, want := range []struct {
		percent, weight string
		memory          int64
		order           string
	}{{"50", "1", 3072, "uvuv"}, {"50.1", "1", 3072, "uuvv"}, {"50", "1.5", 4096, "uuvv"}} {
		c := capacityCluster(t, 4, "root.a.capacity=8.5", "root.b.capacity=91.5", "root.a.user-limit-factor=2",
			"root.a.minimum-user-limit-percent="+want.percent, "root.a.user-settings.u.weight="+want.weight)
		c.AddApp(App{ID: "u", User: "u", Queue: "root.a"})
		c.AddApp(App{ID: "v", User: "v", Queue: "root.a"})
		c.ask("u", ask("*", 2, want.memory))
		c.ask("v", ask("*", 2, 1024))
		var order strings.Builder
		for _, granted := range c.Schedule(start).Granted {
			order.WriteString(string(granted.App))
		}
		if order.String() != want.order {
			t.Errorf("%+v: got %s", want, &order)
		}
	}
}

func TestCapacityHeadroomIsWithinTheUserLimit(t *testing.T) {
	c := capacityCluster(t, 4, "root.a.capacity=80", "root.b.capacity=20", "user-limit-factor=1")
	c.ask("a", ask("*", 1, 4096))
	c.grants("a@h1")
	if got := c.Headroom("a").MemoryMB; got != 9216 {
		t.Errorf("the headroom is %d MB, want 13 GB less the 4 that it holds", got)
	}
}

// With room elsewhere, the second container is allowed in place of the reservation, but not beside it.
func TestCapacityReservationsKeepWithinTheMaximum(t *testing.T) {
	c := capacityCluster(t, 4, "root.a.capacity=25", "root.b.capacity=75", "root.a.maximum-capacity=25")
	c.Recover(Container{App: "b", Node: "h1", Size: mb(2048)})
	c.Recover(Container{App: "b", Node: "h2", Size: mb(2048)})
	c.ask("a", ask("/r1", 2, 3072), strict(ask("*", 2, 3072)))
	c.grants("")
	if got := c.Usage("a").ReservedContainers; got != 1 {
		t.Errorf("it has %d reservations of 3 GB, under a maximum of 4 GB", got)
	}
}

func TestCapacityDelayKeys(t *testing.T) {
	// Ten nodes make ten offers in a second.
	for _, want := range []struct {
		node, rack string
		full       []string
		after      time.Duration
		at         Locality
	}{
		{"40", "-1", nil, 0, NodeLocal},
		{"3", "2", []string{"h1"}, 300 * time.Millisecond, RackLocal},
		{"3", "2", []string{"h1", "h2"}, 500 * time.Millisecond, OffSwitch},
		{"40", "5", []string{"h1", "h2"}, time.Second, OffSwitch},
		{"-1", "-1", []string{"h1", "h2"}, 0, OffSwitch},
	} {
		c := capacityCluster(t, 10, "node-locality-delay="+want.node, "rack-locality-additional-delay="+want.rack)
		for _, host := range want.full {
			c.Recover(Container{App: "b", Node: host, Size: mb(4096)})
		}
		c.ask("a", ask("h1", 1, 1024), ask("/r1", 1, 1024), ask("*", 1, 1024))
		now, plan := start, c.Schedule(start)
		for len(plan.Granted) == 0 && !plan.Wake.IsZero() {
			now, plan = plan.Wake, c.Schedule(plan.Wake)
		}
		if len(plan.Granted) != 1 || now.Sub(start) != want.after || plan.Granted[0].Locality != want.at {
			t.Errorf("%+v: granted %q after %v", want, spell(plan.Granted), now.Sub(start))
		}
	}
}

func TestCapacityWarnsThenKillsForTheStarved(t *testing.T) {
	c := capacityCluster(t, 1, capacityPreempts)
	c.ask("a", ask("*", 9, 1024))
	granted := c.grants("a@h1 a@h1 a@h1 a@h1")
	c.ask("b", ask("*", 1, 1024))
	warnedAt := start.Add(3 * time.Second)
	if plan := c.Schedule(warnedAt); len(plan.Warned) != 1 || plan.Warned[0] != granted[3] {
		t.Fatalf("warned %q, want the newest", spell(plan.Warned))
	}
	c.waits("b", "being preempted")
	if plan := c.Schedule(warnedAt.Add(14 * time.Second)); len(plan.Warned)+len(plan.Preempt) > 0 {
		t.Fatalf("within the grace period: %+v", plan)
	}
	if plan := c.Schedule(warnedAt.Add(15 * time.Second)); len(plan.Preempt) != 1 || plan.Preempt[0] != granted[3] {
		t.Fatalf("killed %q", spell(plan.Preempt))
	}
	c.Free(granted[3])
	c.grants("b@h1")
}

// someCapacityTree has every kind of size and limit, and eager preemption.
func someCapacityTree(t *rapid.T) Config {
	const preemption = "yarn.resourcemanager.monitor.capacity.preemption."
	settings := []string{"root.queues=p,c", "root.p.queues=a,b", "legacy-queue-mode.enabled=false", "yarn.cluster.max-application-priority=5", capacityPreempts}
	set := func(key string, values ...string) { settings = append(settings, key+"="+pick(t, values...)) }
	set("resource-calculator", "DefaultResourceCalculator", "DominantResourceCalculator")
	set("root.ordering-policy", "utilization", "priority-utilization")
	set("user.max-parallel-apps", "9", "2")
	set(preemption+"total_preemption_per_round", "1", "0.1")
	set(preemption+"natural_termination_factor", "1", "0.2")
	set(preemption+"max_ignored_over_capacity", "0", "0.1")
	for _, path := range append([]string{"root.p"}, sharedLeaves...) {
		set(path+".capacity", "1w", "3w", "30", "[memory=4096,vcores=3]", "0")
		set(path+".maximum-capacity", "100", "60", "[memory=8192,vcores=6]")
		set(path+".priority", "0", "1")
		set(path+".disable_preemption", "false", "false", "true")
		set(path+".max-parallel-apps", "9", "2")
		set(path+".maximum-applications", "9")
	}
	for _, path := range sharedLeaves {
		set(path+".user-limit-factor", "-1", "1", "2")
		set(path+".minimum-user-limit-percent", "50", "10")
		set(path+".user-settings.u.weight", "1", "2", "0.5")
		set(path+".ordering-policy", "fifo", "fair")
		set(path+".ordering-policy.fair.enable-size-based-weight", "false", "true")
	}
	return capacityConfig(t, settings...)
}

// checkCapacitySums works out the users' and the applications' running sums afresh.
func checkCapacitySums(t failer, s *Scheduler) {
	p := s.policy.(*capacityPolicy)
	for path, q := range s.queues {
		active, used := map[*user]bool{}, api.Size{}
		for a := range q.residents {
			if a.active && a.usage.PendingContainers > 0 && !active[a.user] {
				active[a.user], used = true, add(used, a.user.charged(), 1)
			}
			if !a.active && p.mayRun(a) && !a.capacity.runnable {
				t.Fatalf("%s waits under no limit", a.ID)
			}
		}
		if c := &q.capacity; c.activeUsers != len(active) || c.activeUsed != used || !q.conf.IsParent && c.runnable > q.apps {
			t.Fatalf("%s counts %+v, and has %d active users with %v", path, c.leafUsers, len(active), used)
		}
	}
}

func TestCapacityOfAnyShapeKeepsLimitsAndSettles(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		w := &world{t: t, s: New(someCapacityTree(t)), now: start, warned: map[*Container]time.Time{}}
		for i := range 3 {
			w.s.SetNode(sharedNode(i))
		}
		for range rapid.IntRange(20, 60).Draw(t, "steps") {
			someStep(t, func() Config { return someCapacityTree(t) })(w)
			w.schedule()
			checkBooks(t, w.s)
			checkCapacitySums(t, w.s)
		}
		w.settle()
	})
}

func TestCapacityPriorityChangesWhileMastersWait(t *testing.T) {
	for _, change := range []struct {
		app      api.AppID
		priority int
		order    string
	}{{"x", -1, "y z x"}, {"z", 5, "z x y"}} {
		c := capacityCluster(t, 1, "yarn.cluster.max-application-priority=10")
		for _, id := range []api.AppID{"first", "x", "y", "z"} { // the limit on masters lets one run at a time
			c.AddApp(App{ID: id, User: "u", Queue: "root.a", MasterSize: mb(1024)})
			c.AskMaster(id)
		}
		running := c.grants("first@h1")[0]
		if _, err := c.SetPriority(change.app, change.priority); err != nil {
			t.Fatal(err)
		}
		for _, next := range strings.Fields(change.order) {
			c.RemoveApp(running.App)
			c.Free(running)
			running = c.grants(next + "@h1")[0]
		}
	}
}
