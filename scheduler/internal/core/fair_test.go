package core

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// fairCluster has nodes h1, h2... of these sizes, two to a rack.
func fairCluster(t *testing.T, conf Config, memory ...int64) cluster {
	c := cluster{New(conf), t}
	for i, m := range memory {
		host := fmt.Sprint("h", i+1)
		c.SetNode(Node{ID: host + ":1", Host: host, Rack: fmt.Sprint("/r", i/2+1), Total: api.Size{MemoryMB: m, VCores: 16}})
	}
	t.Cleanup(func() { checkBooks(t, c.Scheduler) })
	return c
}

func (c cluster) submit(id api.AppID, queue string, asks ...api.Ask) {
	c.t.Helper()
	c.AddApp(App{ID: id, User: "u", Queue: "root." + queue, MasterSize: mb(1024)})
	c.ask(id, asks...)
}

func (c cluster) after(wait time.Duration) Plan { return c.Schedule(start.Add(wait)) }

func TestDivide(t *testing.T) {
	const none = 1 << 40
	for _, tc := range []struct {
		total int64
		parts []portion
		want  []int64
	}{
		{40, []portion{{1, 0, 100}, {1, 0, 50}, {1, 0, 11}, {1, 0, 3}}, []int64{13, 13, 11, 3}},
		{45, []portion{{2, 20, none}, {1, 0, none}, {1, 5, none}, {0.5, 15, none}}, []int64{20, 5, 5, 15}},
		{10240, []portion{{1, 0, none}, {1, 0, none}, {1, 0, none}}, []int64{3414, 3414, 3414}},
		{40, []portion{{0, 10, none}, {0, 0, none}, {1, 0, none}}, []int64{10, 0, 30}},
		{40, []portion{{0, 0, none}, {1, 0, 7}}, []int64{0, 7}},
	} {
		if got := divide(tc.total, tc.parts); !slices.Equal(got, tc.want) {
			t.Errorf("%d among %v is %v, want %v", tc.total, tc.parts, got, tc.want)
		}
	}
}

func TestIdleQueuesCountInTheSteadyShareOnly(t *testing.T) {
	c := fairCluster(t, fairConfig(t, t.TempDir(), `<queue name="busy"><weight>3</weight></queue>`), 8192)
	c.submit("a", "busy")
	if q := c.Queues().Children[0]; q.Share.MemoryMB != 8192 || q.SteadyShare.MemoryMB != 6144 {
		t.Errorf("alone, it is %+v", q)
	}
	c.submit("b", "made")
	if got := c.Headroom("b").MemoryMB; got != 2048 {
		t.Errorf("the other's headroom is %d", got)
	}
	c.RemoveApp("b")
	if q := c.Queues(); len(q.Children) != 2 || q.Children[0].Share.MemoryMB != 8192 {
		t.Errorf("once the other has gone: %+v", q)
	}
}

func TestRunningLimitsLetTheOldestIn(t *testing.T) {
	c := fairCluster(t, fairConfig(t, t.TempDir(), `<queue name="q"><maxRunningApps>1</maxRunningApps></queue><userMaxAppsDefault>2</userMaxAppsDefault>`), 8192)
	for i, queue := range []string{"q", "other", "q", "other"} {
		c.submit(api.AppID(fmt.Sprint(i)), queue, ask("*", 1, 1024))
	}
	c.grants("1@h1 0@h1")
	c.waits("3", "user u may run 2 applications")
	c.RemoveApp("1")
	c.grants("3@h1")
	c.waits("2", "queue root.q may run 1 application")
	c.RemoveApp("0")
	c.grants("2@h1")
}

func TestAMasterStartsWhenItsQueuesShareGrows(t *testing.T) {
	c := fairCluster(t, fairConfig(t, t.TempDir(), ""), 4096)
	c.submit("idle", "other")
	for _, id := range []api.AppID{"a", "b"} {
		c.submit(id, "q")
		c.AskMaster(id)
	}
	c.grants("a@h1")
	c.waits("b", "maxAMShare")
	c.RemoveApp("idle")
	c.grants("b@h1")
}

func TestAReservationKeepsSmallContainersOut(t *testing.T) {
	c := fairCluster(t, fairConfig(t, t.TempDir(), ""), 3072)
	c.submit("small", "s", ask("*", 100, 1024))
	granted := c.grants("small@h1 small@h1 small@h1")
	c.submit("large", "l", ask("*", 1, 2048))
	c.Free(granted[0])
	c.grants("")
	c.waits("large", "reserved h1:1")
	c.waits("small", "reserved for others")
	c.Free(granted[1])
	c.grants("large@h1")
}

func TestOneReservationDoesNotStandForAnother(t *testing.T) {
	c := fairCluster(t, fairConfig(t, t.TempDir(), ""), 2048, 2048)
	c.submit("small", "s", ask("*", 100, 1024))
	granted := c.grants("small@h1 small@h2 small@h1 small@h2")
	c.submit("first", "a", ask("*", 1, 2048))
	c.submit("second", "b", ask("*", 1, 2048))
	for _, done := range granted[:2] {
		c.Free(done)
		c.grants("")
	}
	c.Free(granted[3])
	c.grants("second@h2")
}

func TestAReservationEndsWithItsAsk(t *testing.T) {
	c := fairCluster(t, fairConfig(t, t.TempDir(), ""), 3072)
	c.submit("small", "s", ask("*", 2, 1024))
	c.grants("small@h1 small@h1")
	c.submit("large", "l", ask("*", 1, 2048))
	c.ask("small", ask("*", 1, 1024))
	c.grants("")
	c.ask("large", ask("*", 0, 0))
	c.grants("small@h1")
}

func TestDelayGivesWayByStages(t *testing.T) {
	c := fairCluster(t, fairConfig(t, t.TempDir(), "", "locality.threshold.node=0.5", "locality.threshold.rack=1"), 1024, 1024, 1024)
	c.submit("a", "q", ask("h1", 3, 1024), ask("/r1", 3, 1024), ask("*", 3, 1024))
	now := start
	for _, want := range []struct {
		at       time.Duration
		node     string
		locality Locality
	}{{0, "a@h1", NodeLocal}, {500 * time.Millisecond, "a@h2", RackLocal}, {1500 * time.Millisecond, "a@h3", OffSwitch}} {
		plan := c.Schedule(now)
		if now.Sub(start) != want.at || spell(plan.Granted) != want.node || plan.Granted[0].Locality != want.locality {
			t.Fatalf("after %v it got %q; want %+v", now.Sub(start), spell(plan.Granted), want)
		}
		now = plan.Wake
	}
	if !now.IsZero() {
		t.Errorf("with nothing to do, it wakes at %v", now)
	}
}

func TestMoveTakesUsageAlongWithinLimits(t *testing.T) {
	c := fairCluster(t, fairConfig(t, t.TempDir(), `<queue name="from"><maxResources>2048mb,9vcores</maxResources></queue>
		<queue name="tiny"><maxResources>1024mb,9vcores</maxResources></queue>`), 8192)
	c.submit("a", "from", ask("*", 3, 1024))
	c.submit("b", "from", ask("*", 2, 1024))
	c.grants("a@h1 b@h1")
	c.waits("a", "maxResources")
	if err := c.Move("a", "root.default"); err != nil {
		t.Fatal(err)
	}
	c.grants("a@h1 b@h1 a@h1")
	for queue, why := range map[string]string{"root.tiny": "maxResources", "root": "not a leaf", "root.absent": "no queue"} {
		if err := c.Move("a", queue); err == nil || !strings.Contains(err.Error(), why) || c.QueueOf("a") != "root.default" {
			t.Errorf("a move to %s gave %v", queue, err)
		}
	}
}

func TestReconfigureUnderRunningApplications(t *testing.T) {
	limited := func(inside string) Config { return fairConfig(t, t.TempDir(), `<queue name="q">`+inside+`</queue>`) }
	c := fairCluster(t, limited("<maxResources>1024mb,1vcores</maxResources>"), 8192)
	c.submit("a", "q", ask("*", 2, 1024))
	c.grants("a@h1")
	before := c.Queues()
	for _, conf := range []Config{limited(`<queue name="child"/>`), mustConfigure(t, nil)} {
		if err := c.Reconfigure(conf); err == nil || !reflect.DeepEqual(c.Queues(), before) {
			t.Errorf("it gave %v, and left %+v", err, c.Queues())
		}
	}
	if err := c.Reconfigure(limited("<maxRunningApps>0</maxRunningApps>")); err != nil {
		t.Fatal(err)
	}
	c.submit("b", "q", ask("*", 1, 1024))
	c.grants("a@h1")
}

func TestMoreShapesThanBits(t *testing.T) {
	c := newCluster(t, 8192)
	c.ask("a", ask("*", 1, 8128))
	granted := c.grants("a@h1")
	for i := range int64(100) {
		id := api.AppID(fmt.Sprint(i))
		c.submit(id, "default", ask("*", 1, 8192-64*i))
	}
	c.grants("")
	for i := range 100 {
		c.Free(granted[0])
		granted = c.Schedule(start).Granted
		if len(granted) == 0 {
			if _, all := c.Totals(); all.PendingContainers > 0 {
				t.Fatalf("after %d rounds %d wait beside free room", i, all.PendingContainers)
			}
			return
		}
		for _, other := range granted[1:] {
			c.Free(other)
		}
	}
}

func TestManyHostsAndLittleRoom(t *testing.T) {
	c := newCluster(t, slices.Repeat([]int64{1024}, 40)...)
	c.ask("a", ask("*", 40, 1024))
	granted := c.Schedule(start).Granted
	asks := []api.Ask{ask("*", 3, 1024), ask("/r2", 1, 1024)}
	for i := 20; i <= 40; i++ {
		asks = append(asks, ask(fmt.Sprint("h", i), 1, 1024))
	}
	c.ask("b", asks...)
	for _, i := range []int{0, 2, 29} {
		c.Free(granted[i])
	}
	c.grants("b@h30 b@h3 b@h1")
}

func TestAStrictRequestSeesEachFreeingAtItsHost(t *testing.T) {
	c := newCluster(t, 1024, 1024)
	c.ask("a", ask("h1", 4, 1024), strict(ask("*", 4, 1024)))
	for range 4 {
		c.Free(c.grants("a@h1")[0])
	}
}

func TestARecoveredApplicationRunsWhateverTheLimit(t *testing.T) {
	c := fairCluster(t, fairConfig(t, t.TempDir(), "<userMaxAppsDefault>1</userMaxAppsDefault>"), 4096)
	c.submit("a", "q")
	c.submit("b", "q", ask("*", 1, 1024))
	c.Recover(Container{App: "ended", Node: "h1:1", Size: mb(1024)})
	c.grants("")
	c.Recover(Container{App: "b", Node: "h1:1", Size: mb(1024), Master: true})
	c.grants("b@h1")
}

func TestAReloadThatStopsCountingVCoresOpensAHost(t *testing.T) {
	c := fairCluster(t, mustConfigure(t, nil), 8192, 8192)
	c.submit("a", "default")
	c.Recover(Container{App: "a", Node: "h1:1", Size: api.Size{MemoryMB: 1024, VCores: 16}})
	c.ask("a", ask("h1", 1, 1024), strict(ask("*", 1, 1024)))
	c.grants("")
	if err := c.Reconfigure(mustConfigure(t, map[string]string{"yarn.resourcemanager.scheduler.class": "fifo"})); err != nil {
		t.Fatal(err)
	}
	c.grants("a@h1")
}
