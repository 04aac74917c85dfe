package core

import (
	"fmt"
	"maps"
	"slices"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	envKey inventory.Key = (1 + iota) << 8
	jarKey
)

var cachedEnv, cachedJar = inventory.NewItem(envKey, 1<<30), inventory.NewItem(jarKey, 64<<20)

// cachingCluster has the applications a and b, in queues of their own. a needs envKey and jarKey.
func cachingCluster(t *testing.T, memory ...int64) cluster {
	return cachingClusterOf(t, fairConfig(t, t.TempDir(), ""), memory...)
}

func cachingClusterOf(t *testing.T, conf Config, memory ...int64) cluster {
	conf.Affinity = AffinityConfig{Enabled: true, MaxWait: 3 * time.Second}
	c := fairCluster(t, conf, memory...)
	c.submit("a", "qa")
	c.submit("b", "qb")
	c.SetResources("a", false, []inventory.Key{jarKey, envKey})
	return c
}

// fillCachingNode makes h1 a full node that has a's environment.
func (c cluster) fillCachingNode() *Container {
	c.SetInventory("h1:1", inventory.Summary{cachedEnv})
	return c.Recover(Container{App: "b", Node: "h1:1", Size: c.nodes["h1:1"].Total})
}

// eachPolicy has the leaves qa, qb, p.x and p.y, of which the last two share a maximum. Preemption is eager.
func eachPolicy(t *testing.T, test func(*testing.T, Config)) {
	for _, conf := range []Config{
		mustConfigure(t, nil),
		fairConfig(t, t.TempDir(), `<defaultFairSharePreemptionTimeout>0</defaultFairSharePreemptionTimeout>
			<queue name="p"><maxResources>5120 mb, 99 vcores</maxResources><queue name="x"/><queue name="y"/></queue>`,
			"preemption=true", "preemption.cluster-utilization-threshold=0"),
		capacityConfig(t, capacityPreempts, "root.queues=qa,qb,p", "root.qa.capacity=60", "root.qb.capacity=10", "root.p.capacity=30",
			"root.p.maximum-capacity=50", "root.p.queues=x,y", "root.p.x.capacity=50", "root.p.y.capacity=50", "user-limit-factor=10"),
	} {
		t.Run(string(conf.Queues.Kind), func(t *testing.T) { test(t, conf) })
	}
}

func TestMostBytesWin(t *testing.T) {
	eachPolicy(t, func(t *testing.T, conf Config) {
		c := cachingClusterOf(t, conf, 8192, 1024, 1024, 1024)
		c.conf.Affinity.MaxWait = 0
		c.SetInventory("h2:1", inventory.Summary{cachedJar})
		c.SetInventory("h3:1", inventory.Summary{cachedEnv, cachedJar})
		c.SetInventory("h4:1", inventory.Summary{cachedEnv})
		c.ask("a", ask("*", 4, 1024))
		c.grants("a@h3 a@h4 a@h2 a@h1")
	})
}

func TestNobodyIsPreemptedForOneWhoChoosesToWait(t *testing.T) {
	eachPolicy(t, func(t *testing.T, conf Config) {
		c := cachingClusterOf(t, conf, 4096, 1024)
		c.SetInventory("h1:1", inventory.Summary{cachedEnv})
		for range 4 {
			c.Recover(Container{App: "b", Node: "h1:1", Size: mb(1024)})
		}
		c.ask("a", ask("*", 1, 1024))
		for _, wait := range []time.Duration{0, time.Second, 2 * time.Second} {
			if plan := c.after(wait); len(plan.Granted)+len(plan.Warned) > 0 {
				t.Fatalf("after %v it granted %q and warned %q", wait, spell(plan.Granted), spell(plan.Warned))
			}
		}
		equalGrants(t, c.after(3*time.Second), "a@h2")
	})
}

func TestWhatWasJustSentCountsForAWhile(t *testing.T) {
	c := cachingCluster(t, 4096, 4096)
	c.ask("a", ask("*", 2, 1024))
	c.grants("a@h1 a@h1")
	c.SetInventory("h1:1", nil) // made before the containers started
	c.ask("a", ask("*", 1, 1024))
	c.grants("a@h1")
	c.ask("a", ask("*", 1, 1024))
	equalGrants(t, c.after(sentLife), "a@h2")
}

func equalGrants(t *testing.T, plan Plan, want string) {
	t.Helper()
	if got := spell(plan.Granted); got != want {
		t.Fatalf("granted %q, want %q", got, want)
	}
}

func TestACacheDoesNotAttract(t *testing.T) {
	for name, change := range map[string]func(cluster){
		"when turned off":       func(c cluster) { c.conf.Affinity.Enabled = false },
		"after an eviction":     func(c cluster) { c.SetInventory("h1:1", nil) },
		"on an unusable node":   func(c cluster) { c.SetUsable("h1:1", false) },
		"on a node that's gone": func(c cluster) { c.RemoveNode("h1:1") },
		"on the blacklist":      func(c cluster) { _ = c.Blacklist("a", []string{"h1"}, nil) },
		"against a host":        func(c cluster) { c.ask("a", ask("h3", 1, 1024)) },
		"against a rack":        func(c cluster) { c.ask("a", ask("/r2", 1, 1024)) },
		"for a few bytes": func(c cluster) {
			c.SetInventory("h1:1", inventory.Summary{inventory.NewItem(envKey, 1000)})
		},
	} {
		t.Run(name, func(t *testing.T) {
			c := cachingCluster(t, 2048, 1024, 4096)
			c.SetInventory("h1:1", inventory.Summary{cachedEnv})
			change(c)
			c.ask("a", ask("*", 1, 1024))
			c.grants("a@h3")
		})
	}
}

func TestAMasterPrefersItsOwnResourcesAndNeverWaits(t *testing.T) {
	c := cachingCluster(t, 4096, 4096, 8192)
	c.fillCachingNode()
	c.SetInventory("h3:1", inventory.Summary{cachedJar})
	c.SetResources("a", true, []inventory.Key{envKey, jarKey})
	c.AskMaster("a")
	c.grants("a@h3")
}

func TestAWaitEndsWithRoomOnTheCachingNode(t *testing.T) {
	c := cachingCluster(t, 1024, 4096)
	other := c.fillCachingNode()
	c.ask("a", ask("*", 1, 1024))
	c.grants("")
	c.waits("a", "a node that has its resources")
	c.Free(other)
	equalGrants(t, c.after(time.Second), "a@h1")
}

func TestAWaitIsBounded(t *testing.T) {
	for bytes, want := range map[int64]time.Duration{1 << 30: 3 * time.Second, 1 << 26: time.Second * (1 << 26) / fetchRate} {
		c := cachingCluster(t, 1024, 1024, 1024)
		c.fillCachingNode()
		c.SetInventory("h1:1", inventory.Summary{inventory.NewItem(envKey, bytes)})
		c.SetResources("a", false, []inventory.Key{envKey})
		c.ask("a", ask("*", 2, 1024))
		c.grants("")
		plan := c.after(want / 2)
		if got := plan.Wake.Sub(start); (got-want).Abs() > time.Microsecond || len(plan.Granted) > 0 {
			t.Fatalf("for %d bytes it waits %v, want %v", bytes, got, want)
		}
		equalGrants(t, c.Schedule(plan.Wake), "a@h2 a@h3")
	}
}

func TestAWaitEndsWhenAnotherCouldTakeTheRoom(t *testing.T) {
	c := cachingCluster(t, 1024, 1024, 1024, 1024)
	c.fillCachingNode()
	c.ask("a", ask("*", 1, 1024))
	c.ask("b", ask("*", 1, 1024))
	c.grants("b@h2")
	c.ask("b", ask("*", 2, 1024))
	c.grants("a@h3 b@h4")
}

// Containers never end here, so one that a waiter had lost would stay lost.
func TestCachesChangeWhereAndNeverWho(t *testing.T) { eachPolicy(t, checkSameShares) }

func checkSameShares(t *testing.T, conf Config) {
	rapid.Check(t, func(rt *rapid.T) {
		memory := rapid.SliceOfN(rapid.SampledFrom([]int64{1024, 2048, 4096}), 2, 8).Draw(rt, "nodes")
		conf.Affinity = AffinityConfig{}
		plain := fairCluster(t, conf, memory...)
		conf.Affinity = AffinityConfig{Enabled: true, MaxWait: time.Minute}
		aware := fairCluster(t, conf, memory...)
		for i := range memory {
			aware.SetInventory(fmt.Sprintf("h%d:1", i+1), rapid.SampledFrom([]inventory.Summary{nil, {cachedEnv}, {cachedJar}}).Draw(rt, "held"))
		}
		for i, queue := range rapid.SliceOfN(rapid.SampledFrom([]string{"p.x", "p.y", "qa", "qb"}), 1, 5).Draw(rt, "queues") {
			id, count := api.AppID(fmt.Sprint(i)), rapid.IntRange(1, 5).Draw(rt, "containers")
			plain.submit(id, queue, ask("*", count, 1024))
			aware.submit(id, queue, ask("*", count, 1024))
			aware.SetResources(id, false, []inventory.Key{rapid.SampledFrom([]inventory.Key{envKey, jarKey}).Draw(rt, "needs")})
		}
		for _, c := range []cluster{plain, aware} {
			for now := start; !now.IsZero() && !now.After(start.Add(time.Minute)); {
				now = c.Schedule(now).Wake
			}
		}
		for id := range plain.apps {
			if got, want := aware.Usage(id).Containers, plain.Usage(id).Containers; got != want {
				rt.Fatalf("%s has %d containers, and without caches %d", id, got, want)
			}
		}
	})
}

func TestTheIndexFindsEachCachingNode(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var x cacheIndex
		nodes := []*node{{}, {}, {}, {}}
		type copyOf struct {
			node *node
			key  inventory.Key
		}
		reported := map[copyOf]bool{} // false if only sent
		keys := rapid.Map(rapid.IntRange(1, 5), func(i int) inventory.Key { return inventory.Key(i << 8) })
		t.Repeat(map[string]func(*rapid.T){
			"report": func(t *rapid.T) {
				n := rapid.SampledFrom(nodes).Draw(t, "node")
				maps.DeleteFunc(reported, func(c copyOf, was bool) bool { return c.node == n && was })
				var items []inventory.Item
				for _, key := range rapid.SliceOf(keys).Draw(t, "keys") {
					items, reported[copyOf{n, key}] = append(items, inventory.NewItem(key, 1000)), true
				}
				x.replace(n, inventory.NewSummary(items))
			},
			"send": func(t *rapid.T) {
				c := copyOf{rapid.SampledFrom(nodes).Draw(t, "node"), keys.Draw(t, "key")}
				x.send(c.node, c.key, start)
				if !reported[c] {
					reported[c] = false
				}
			},
			"expire": func(*rapid.T) {
				x.expire(start.Add(sentLife))
				maps.DeleteFunc(reported, func(_ copyOf, was bool) bool { return !was })
			},
			"forget": func(t *rapid.T) {
				n := rapid.SampledFrom(nodes).Draw(t, "node")
				x.forget(n)
				maps.DeleteFunc(reported, func(c copyOf, _ bool) bool { return c.node == n })
			},
			"": func(t *rapid.T) {
				found, visits := map[copyOf]bool{}, 0
				for _, key := range slices.Collect(maps.Keys(x.rings)) {
					x.visit(key, 100, func(n *node) bool {
						found[copyOf{n, key}] = !n.cached(key).onlySent()
						visits++
						return true
					})
				}
				if !maps.Equal(found, reported) || visits != len(found) {
					t.Fatalf("found %v in %d visits, want %v", found, visits, reported)
				}
			},
		})
	})
}
