package core

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

var start = time.Unix(1_700_000_000, 0)

func mb(n int64) api.Size { return api.Size{MemoryMB: n, VCores: 1} }

func ask(place string, count int, memory int64) api.Ask {
	return api.Ask{Place: place, Count: count, Size: mb(memory)}
}

func strict(a api.Ask) api.Ask { a.Strict = true; return a }

type cluster struct {
	*Scheduler
	t *testing.T
}

// newCluster has the applications a, b and c, and nodes h1, h2... of these sizes, two to a rack.
func newCluster(t *testing.T, memory ...int64) cluster {
	c := cluster{New(Config{Min: mb(64), Max: api.Size{MemoryMB: 8192, VCores: 4}, MasterShare: 0.5}), t}
	for i, m := range memory {
		host := fmt.Sprint("h", i+1)
		c.SetNode(Node{ID: host + ":1", Host: host, Rack: fmt.Sprint("/r", i/2+1), Total: api.Size{MemoryMB: m, VCores: 8}})
	}
	for _, id := range []api.AppID{"a", "b", "c"} {
		c.AddApp(App{ID: id, MasterSize: mb(1024)})
	}
	t.Cleanup(func() { checkBooks(t, c.Scheduler) })
	return c
}

func (c cluster) ask(id api.AppID, asks ...api.Ask) {
	c.t.Helper()
	if err := c.Ask(id, asks); err != nil {
		c.t.Fatal(err)
	}
}

func spell(containers []*Container) string {
	var words []string
	for _, c := range containers {
		words = append(words, fmt.Sprintf("%s@%s", c.App, strings.TrimSuffix(c.Node, ":1")))
	}
	return strings.Join(words, " ")
}

func (c cluster) grants(want string) []*Container {
	c.t.Helper()
	granted := c.Schedule(start).Granted
	if got := spell(granted); got != want {
		c.t.Fatalf("granted %q, want %q", got, want)
	}
	return granted
}

func (c cluster) waits(id api.AppID, why string) {
	c.t.Helper()
	if got := c.Waiting(id); !strings.Contains(got, why) || why == "" && got != "" {
		c.t.Errorf("%s waits because %q, want %q", id, got, why)
	}
}

func (c cluster) refuses(why string, asks ...api.Ask) {
	c.t.Helper()
	if err := c.Ask("a", asks); !api.Refused(err, api.InvalidResourceRequest) || !strings.Contains(err.Error(), why) {
		c.t.Errorf("%v gave %v, want %q", asks, err, why)
	}
}

func TestOldestFirstAndLeftoversToTheNext(t *testing.T) {
	c := newCluster(t, 4096)
	c.ask("b", ask("", 3, 1024))
	c.ask("a", ask("*", 2, 3072))
	granted := c.grants("a@h1 b@h1")
	c.waits("a", "no node has 3072 MB and 1 vcore free")
	c.Free(granted[0])
	c.Free(granted[0])
	c.grants("a@h1")
	c.waits("a", "")
}

func TestCountsAreAbsolute(t *testing.T) {
	c := newCluster(t, 4096)
	c.ask("a", ask("*", 5, 64))
	c.ask("a", ask("*", 0, 64), ask("*", 2, 64))
	c.grants("a@h1 a@h1")
	c.ask("a", ask("*", 1, 64))
	c.ask("a", ask("*", 0, 0))
	c.grants("")
}

func TestPriorityThenRequestID(t *testing.T) {
	c := newCluster(t, 4096)
	one := func(priority int, id, memory int64) api.Ask {
		return api.Ask{Priority: priority, RequestID: id, Count: 1, Size: mb(memory)}
	}
	c.ask("a", one(3, 0, 64), one(2, 0, 4096), one(1, 9, 64), one(1, 4, 64))
	granted := c.grants("a@h1 a@h1") // the small one of priority 3 may not pass the large one
	if granted[0].RequestID != 4 || granted[1].RequestID != 9 || granted[1].Priority != 1 {
		t.Errorf("granted %+v and %+v", granted[0], granted[1])
	}
}

func TestLocality(t *testing.T) {
	for name, tc := range map[string]struct {
		asks []api.Ask
		want string
	}{
		"none spreads":     {[]api.Ask{ask("*", 5, 1024)}, "a@h1 a@h2 a@h3 a@h4 a@h1"},
		"host, rack, any":  {[]api.Ask{ask("H4", 5, 1024), ask("/r2", 5, 1024), ask("*", 5, 1024)}, "a@h4 a@h4 a@h3 a@h3 a@h1"},
		"total caps hosts": {[]api.Ask{ask("h3", 2, 1024), ask("h4", 2, 1024), ask("/r2", 2, 1024), ask("*", 1, 1024)}, "a@h3"},
		"a host's grant counts for its rack": {
			[]api.Ask{ask("h4", 1, 1024), ask("/r2", 1, 1024), ask("*", 2, 1024)}, "a@h4 a@h1",
		},
		"strict host":   {[]api.Ask{ask("h4", 5, 1024), strict(ask("/r2", 5, 1024)), strict(ask("*", 5, 1024))}, "a@h4 a@h4"},
		"strict rack":   {[]api.Ask{ask("/r2", 5, 1024), strict(ask("*", 5, 1024))}, "a@h3 a@h4 a@h3 a@h4"},
		"unknown host":  {[]api.Ask{ask("h9", 1, 1024), ask("*", 1, 1024)}, "a@h1"},
		"without total": {[]api.Ask{ask("h1", 1, 1024)}, ""},
		"a strict request holds up no other": {
			[]api.Ask{ask("h9", 1, 64), strict(ask("*", 1, 64)), {Priority: 1, Count: 1}}, "a@h1",
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := newCluster(t, 2048, 2048, 2048, 2048)
			c.ask("a", tc.asks...)
			c.grants(tc.want)
		})
	}
}

func TestBlacklist(t *testing.T) {
	c := newCluster(t, 1024, 1024, 1024, 1024)
	if err := c.Blacklist("a", []string{"h1", "*"}, nil); !api.Refused(err, api.BadRequest) {
		t.Errorf("blacklisting everything gave %v", err)
	}
	if err := c.Blacklist("a", []string{"/r2", "H2:1"}, nil); err != nil {
		t.Fatal(err)
	}
	c.ask("a", ask("h3", 1, 1024), ask("*", 3, 1024))
	c.grants("a@h1")
	c.waits("a", "blacklist")
	if err := c.Blacklist("a", []string{"h3"}, []string{"/r2"}); err != nil {
		t.Fatal(err)
	}
	c.grants("a@h4")
	c.ClearAsks("a")
	c.ask("a", ask("*", 2, 1024))
	c.grants("a@h2 a@h3")
}

func TestRounding(t *testing.T) {
	for asked, want := range map[api.Size]api.Size{{}: mb(64), mb(64): mb(64), mb(65): mb(128), mb(999): mb(1000)} {
		c := newCluster(t, 1000)
		c.ask("a", api.Ask{Count: 1, Size: asked})
		if got := c.grants("a@h1")[0].Size; got != want {
			t.Errorf("%v became %v, want %v", asked, got, want)
		}
	}
}

func TestRefusalsTakeNoAsk(t *testing.T) {
	c := newCluster(t, 4096)
	c.SetNode(Node{ID: "thin:1", Host: "thin", Total: mb(6144)})
	good := api.Ask{Priority: 7, Count: 1}
	c.refuses("over the maximum of 8192 MB and 4 vcores", good, ask("*", 1, 8193))
	c.refuses("over the maximum", good, api.Ask{Count: 1, Size: api.Size{VCores: 1<<63 - 1}})
	c.refuses("negative", good, ask("*", 1, -1))
	c.refuses("not -1", good, ask("*", -1, 64))
	c.refuses("at most 6144 MB", good, ask("*", 1, 7000))
	c.refuses("lack the vcores", good, api.Ask{Count: 1, Size: api.Size{MemoryMB: 5000, VCores: 2}})
	c.grants("")
	if _, err := c.Admit(App{MasterSize: mb(7000)}); !api.Refused(err, api.InvalidResourceRequest) {
		t.Errorf("a master that fits nowhere gave %v", err)
	}
}

func TestAnAskMustFitBesideItsMaster(t *testing.T) {
	c := newCluster(t, 4096)
	c.AskMaster("a")
	c.grants("a@h1")
	c.refuses("beside its own master", ask("*", 1, 4096))
	c.ask("a", ask("*", 1, 3072))
}

func TestAnAskWaitsForALostNode(t *testing.T) {
	c := newCluster(t, 1024, 4096)
	c.ask("a", ask("*", 1, 4096))
	granted := c.grants("a@h2")
	c.RemoveNode("h2:1")
	c.Free(granted[0])
	c.ask("a", ask("*", 1, 4096))
	c.grants("")
	c.SetNode(Node{ID: "h2:1", Host: "h2", Total: mb(4096)})
	c.grants("a@h2")
}

func TestRecovery(t *testing.T) {
	c := newCluster(t, 2048)
	c.SetRecovering(true)
	c.AskMaster("a")
	c.Recover(Container{App: "a", Node: "h1:1", Size: mb(1024), Master: true})
	orphan := c.Recover(Container{App: "ended", Node: "h1:1", Size: mb(2048)})
	c.ask("b", ask("*", 1, 8192))
	c.ask("c", ask("*", 1, 1024))
	c.grants("")
	c.waits("c", "restarted")
	c.SetRecovering(false)
	c.grants("")
	if got := c.Headroom("c").MemoryMB; got != 0 {
		t.Errorf("an overfull node leaves %d MB", got)
	}
	c.Free(orphan)
	c.grants("c@h1")
}

func TestUnusableNodeKeepsItsContainers(t *testing.T) {
	c := newCluster(t, 2048)
	c.ask("a", ask("*", 1, 1024))
	c.grants("a@h1")
	if got := c.Headroom("a"); got != (api.Size{MemoryMB: 1024, VCores: 7}) {
		t.Errorf("headroom %v", got)
	}
	c.SetUsable("h1:1", false)
	c.ask("a", ask("*", 1, 1024))
	c.grants("")
	c.waits("a", "no node is usable")
	if used, _ := c.NodeUsed("h1:1"); used != mb(1024) {
		t.Errorf("the node holds %v", used)
	}
	c.SetUsable("h1:1", true)
	c.grants("a@h1")
}

func TestMastersKeepToTheirShare(t *testing.T) {
	c := newCluster(t, 2048, 2048)
	for _, id := range []api.AppID{"a", "b", "c"} {
		c.AskMaster(id)
	}
	granted := c.grants("a@h2 b@h2")
	c.waits("c", "masters hold 2048 MB")
	if q := c.Queues().Children[0]; q.ActiveApps != 2 || q.PendingApps != 1 || q.Pending != mb(1024) {
		t.Errorf("the queue is %+v", q)
	}
	c.Free(granted[0])
	c.AskMaster("a", "h2:1")
	c.grants("a@h1")
}

func TestALargeMasterHoldsUpNoOther(t *testing.T) {
	c := newCluster(t, 8192)
	c.AddApp(App{ID: "large", MasterSize: mb(4096)})
	c.AddApp(App{ID: "small"})
	for _, id := range []api.AppID{"a", "large", "small"} {
		c.AskMaster(id)
	}
	c.grants("a@h1 small@h1")
}

func TestTheFirstMasterAlwaysStarts(t *testing.T) {
	c := newCluster(t, 1024)
	c.AskMaster("a", "h1:1")
	c.grants("a@h1")
}

func TestDeadlockCostsTheYoungestMasters(t *testing.T) {
	c := newCluster(t, 8192)
	ids := []api.AppID{"a", "b", "c"}
	for _, id := range ids {
		c.AskMaster(id)
	}
	c.grants("a@h1 b@h1 c@h1")
	c.ask("a", ask("*", 1, 7168))
	c.ask("b", ask("*", 1, 7168))
	if plan := c.Schedule(start); !plan.Wake.IsZero() {
		t.Fatal("a master that asks for nothing may yet end, so this is no deadlock")
	}
	c.ask("c", ask("*", 1, 7168))
	wake := c.Schedule(start).Wake
	if early := c.Schedule(wake.Add(-1)); early.Preempt != nil || early.Wake != start.Add(deadlockPatience) {
		t.Fatalf("before its time: %+v", early)
	}
	victims := c.Schedule(wake).Preempt
	if got := spell(victims); got != "c@h1 b@h1" {
		t.Fatalf("preempted %q", got)
	}
	for i, victim := range victims {
		c.Free(victim)
		c.ClearAsks(victim.App)
		c.AskMaster(victim.App)
		c.grants([]string{"", "a@h1"}[i]) // the first must not take its room back
	}
}

func TestConfigure(t *testing.T) {
	got, err := Configure(hadoopconf.FromMap(nil))
	if err != nil || got.Min != mb(1024) || got.Max != (api.Size{MemoryMB: 8192, VCores: 4}) || got.MasterShare != 0.5 {
		t.Errorf("the defaults are %+v, %v", got, err)
	}
	for key, value := range map[string]string{"yarn.scheduler.maximum-allocation-mb": "512", "yarn.scheduler.minimum-allocation-vcores": "0"} {
		if _, err := Configure(hadoopconf.FromMap(map[string]string{key: value})); err == nil || !strings.Contains(err.Error(), key) {
			t.Errorf("%s=%s gave %v", key, value, err)
		}
	}
}
