package core

import (
	"slices"
	"testing"
	"time"
)

func starving(t *testing.T) (c cluster, granted []*Container) {
	c = fairCluster(t, fairConfig(t, t.TempDir(), `<defaultFairSharePreemptionTimeout>10</defaultFairSharePreemptionTimeout>
		<defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold>`, "preemption=true"), 4096)
	c.submit("greedy", "g", ask("*", 100, 1024))
	c.AskMaster("greedy")
	granted = c.grants("greedy@h1 greedy@h1 greedy@h1 greedy@h1")
	c.submit("starved", "s", ask("*", 1, 2048))
	if plan := c.after(time.Second); plan.Warned != nil || plan.Wake != start.Add(11*time.Second) {
		t.Fatalf("before the timeout: %+v", plan)
	}
	if plan := c.after(11 * time.Second); !slices.Equal(plan.Warned, []*Container{granted[3], granted[2]}) || plan.Preempt != nil {
		t.Fatalf("at the timeout: %+v", plan)
	}
	c.waits("starved", "being preempted")
	return c, granted
}

func TestPreemptedRoomReachesTheStarved(t *testing.T) {
	c, granted := starving(t)
	c.Free(granted[3]) // its master heeds the warning
	if plan := c.after(25 * time.Second); plan.Granted != nil || plan.Preempt != nil {
		t.Fatalf("within the grace: %+v", plan)
	}
	if plan := c.after(26 * time.Second); !slices.Equal(plan.Preempt, granted[2:3]) {
		t.Fatalf("after the grace: %+v", plan)
	}
	c.Free(granted[2])
	if got := spell(c.after(27 * time.Second).Granted); got != "starved@h1" {
		t.Errorf("the room went to %q", got)
	}
}

func TestVictimsAreSparedWhenTheStarvedGoes(t *testing.T) {
	c, _ := starving(t)
	c.RemoveApp("starved")
	if plan := c.after(time.Minute); len(plan.Spared) != 2 || plan.Preempt != nil {
		t.Errorf("the plan is %+v", plan)
	}
}

const atOnce = `<defaultFairSharePreemptionTimeout>0</defaultFairSharePreemptionTimeout>
	<defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold>`

func TestMastersGoLast(t *testing.T) {
	c := fairCluster(t, fairConfig(t, t.TempDir(), atOnce+`<queue name="g"><weight>0</weight></queue>`, "preemption=true"), 1024, 1024)
	c.submit("greedy", "g", ask("*", 1, 1024))
	c.Recover(Container{App: "greedy", Node: "h1:1", Size: mb(1024), Master: true})
	c.grants("greedy@h2")
	c.submit("starved", "s", ask("*", 2, 1024))
	if got := spell(c.after(time.Second).Warned); got != "greedy@h2 greedy@h1" {
		t.Errorf("it warned %q", got)
	}
}

func TestUnderAFullParentVictimsAreSiblings(t *testing.T) {
	const file = atOnce + `<queue name="p" type="parent"><maxResources>2048mb,9vcores</maxResources></queue>`
	for threshold, want := range map[string]string{"0.2": "greedy@h2", "0.25": ""} {
		c := fairCluster(t, fairConfig(t, t.TempDir(), file, "preemption=true", "preemption.cluster-utilization-threshold="+threshold), 4096, 4096)
		c.submit("greedy", "p.g", ask("h2", 9, 1024), ask("*", 9, 1024))
		c.grants("greedy@h2 greedy@h2")
		c.submit("starved", "p.s", ask("*", 9, 1024))
		warned := c.after(time.Second).Warned
		if got := spell(warned); got != want {
			t.Fatalf("over %s it warned %q", threshold, got)
		}
		for _, victim := range warned {
			c.Free(victim)
			c.grants("starved@h2")
		}
	}
}

func TestMinimumsThatCannotBothBeMetDoNotTakeTurns(t *testing.T) {
	const least = "<minResources>4096mb,0vcores</minResources>"
	c := fairCluster(t, fairConfig(t, t.TempDir(), `<defaultMinSharePreemptionTimeout>0</defaultMinSharePreemptionTimeout>
		<queue name="a">`+least+`</queue><queue name="b">`+least+`</queue>`, "preemption=true"), 4096)
	c.submit("idle", "a") // so that its neighbour is over its own share
	c.submit("a", "a", ask("*", 9, 1024))
	c.grants("a@h1 a@h1 a@h1 a@h1")
	c.submit("b", "b", ask("*", 9, 1024))
	if plan := c.after(time.Second); plan.Warned != nil || !plan.Wake.IsZero() {
		t.Errorf("the plan is %+v", plan)
	}
}

func TestOneWhoLetsRoomPassClaimsNothing(t *testing.T) {
	c := fairCluster(t, fairConfig(t, t.TempDir(), atOnce, "preemption=true", "preemption.cluster-utilization-threshold=0",
		"waitTimeBeforeKill=0", "locality.threshold.node=1", "locality.threshold.rack=1"), 4096, 1024)
	c.submit("greedy", "g", ask("h1", 4, 1024), ask("*", 4, 1024))
	c.grants("greedy@h1 greedy@h1 greedy@h1 greedy@h1")
	c.submit("choosy", "c", ask("h1", 1, 1024), ask("/r1", 1, 1024), ask("*", 1, 1024))
	if plan := c.after(time.Second); plan.Warned != nil || plan.Granted != nil {
		t.Fatalf("during the delay: %+v", plan)
	}
	if plan := c.after(2 * time.Second); plan.Warned != nil || spell(plan.Granted) != "choosy@h2" {
		t.Errorf("after it: %+v", plan)
	}
}
