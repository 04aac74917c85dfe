package cluster

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/prometheus/procfs"

	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// The cases start daemons again, so they run one after another in the cluster's own test.
func TestKills(t *testing.T) {
	c := newCluster(t, rig.ClusterOptions{Nodes: 2})
	for _, test := range []func(*cluster){killResourceManager, killAgents, killEveryDaemon, killMaster, killInFullFlow} {
		test(c)
		c.wantNothingLeft()
		if t.Failed() {
			return
		}
	}
}

func (c *cluster) crashAgents() {
	for _, n := range c.Nodes {
		n.Kill()
	}
}

func (c *cluster) startAgents() {
	for _, n := range c.Nodes {
		n.Start()
	}
}

// killResourceManager has a job in its first wave, and one that is accepted and no more.
func killResourceManager(c *cluster) {
	j := c.startJob(6, 3, "", "--vcores", "4")
	b := c.newBoard()
	queued := api.AppID(strings.TrimSpace(c.submit(alice, "--detach", "--vcores", "4").Script(`echo ran >>"$1/runs"`, b.dir).Output()))
	c.RM.Kill()
	j.proceed()
	j.await("done", 3)
	c.RM.Start()
	j.wantSuccess(0)
	equal(c.t, "attempts", len(c.app(j.id).Attempts), 1)
	equal(c.t, "the queued application", c.awaitEnd(queued).FinalStatus, api.Succeeded)
	equal(c.t, "its runs", len(b.lines("runs")), 1)
}

// killAgents lets the tasks read lazily and end while no agent runs.
func killAgents(c *cluster) {
	data := noise(1, 2*mib)
	j := c.startJob(4, 4, fmt.Sprintf(`cmp late %q; echo $i >>"$1/read"`, c.File("late", data)), "--fill", "none", "--files", c.put("late", data))
	c.crashAgents()
	j.proceed()
	j.await("read", 4)
	c.startAgents()
	j.wantSuccess(0)
	equal(c.t, "attempts", len(c.app(j.id).Attempts), 1)
}

// killEveryDaemon keeps exit codes, of ends both during the outage and after it.
func killEveryDaemon(c *cluster) {
	m, later := c.newMaster(), c.newBoard()
	const up = `echo $$ >>"$1/up"; `
	during, after := m.start(m.bash(up+awaitGo+`echo >"$1/ending"; exit 42`)), m.start(later.bash(up+awaitGo+"exit 43"))
	m.await("up", 1)
	later.await("up", 1)
	c.RM.Kill()
	c.crashAgents()
	m.proceed()
	m.await("ending", 1)
	c.RM.Start()
	c.startAgents()

	_, err := m.Allocate(c.ctx, api.AllocateRequest{ResponseID: m.responseID})
	refused(c.t, err, api.NotRegistered)
	_, err = m.Register(c.ctx, api.Registration{})
	rig.Check(c.t, err)
	m.responseID = 0
	m.wantEnd(during, 42)
	later.proceed()
	m.wantEnd(after, 43)
	if _, err := m.Node(during.NodeURL).Start(c.ctx, during, m.bash(up)); !api.Refused(err, api.InvalidToken) && !api.Refused(err, api.AlreadyStarted) {
		c.t.Errorf("a token that was used before the restart gave %v", err)
	}
	equal(c.t, "the starts", len(m.lines("up"))+len(later.lines("up")), 2)
	m.kill()
}

// killMasterOf kills an application's master, unless that has finished.
func (c *cluster) killMasterOf(id api.AppID) {
	c.t.Helper()
	rig.Eventually(c.t, "a master to kill", func() bool {
		for pid, command := range c.Processes() {
			if strings.HasSuffix(command, "yarnfs master") {
				p, _ := procfs.NewProc(pid)
				if dir, _ := p.Cwd(); strings.Contains(dir, string(id)) {
					return syscall.Kill(pid, syscall.SIGKILL) == nil
				}
			}
		}
		return c.app(id).State.Ended()
	})
}

func killMaster(c *cluster) {
	j := c.startJob(6, 3, "", "--vcores", "4")
	c.killMasterOf(j.id)
	j.wantSuccess(0)
	rig.Mentions(c.t, j.Stderr(), "attempt 2 takes over")
	if attempts := c.app(j.id).Attempts; len(attempts) != 2 || attempts[0].ExitCode != 137 {
		c.t.Errorf("the attempts were %+v", attempts)
	}
}

// killInFullFlow kills while containers are being granted, started and reported. A soak goes on
// with further seeds.
func killInFullFlow(c *cluster) {
	between := 6 // tasks
	if soak.On() {
		between = 20
	}
	c.Extend(soak.Duration())
	for seed, end := uint64(0), time.Now().Add(soak.Duration()); !c.t.Failed() && (seed == 0 || time.Now().Before(end)); seed++ {
		c.t.Log("seed", seed)
		restart := func(d *rig.Daemon) func() { return func() { d.Kill(); d.Start() } }
		var j *job
		kills := []func(){restart(c.RM), restart(c.Nodes[0].Daemon), restart(c.Nodes[1].Daemon), func() { c.killMasterOf(j.id) }}
		j = c.startJob(between*(len(kills)+1), 1, "", "--vcores", "2")
		j.proceed()
		for i, kill := range rand.New(rand.NewPCG(seed, 0)).Perm(len(kills)) {
			j.await("done", between*i+1)
			kills[kill]()
		}
		j.wantSuccess(0)
	}
}

// TestLostNode takes the node that has the master, and some of the tasks.
func TestLostNode(t *testing.T) {
	c := newCluster(t, rig.ClusterOptions{Nodes: 2, Define: []string{"yarn.nm.liveness-monitor.expiry-interval-ms=6000"}})
	j := c.startJob(4, 4, "")
	victim := c.Node(c.app(j.id).Attempts[0].Node)
	lost := j.startsOn(victim)
	if lost == 0 || lost == 4 {
		t.Fatalf("the tasks are not spread: %q", j.lines("started"))
	}
	victim.PowerOff()
	c.awaitNode(victim, api.NodeLost)
	j.await("started", 4+lost)
	j.proceed()
	c.awaitEnd(j.id)
	victim.Start()
	j.wantSuccess(lost)
	equal(t, "the first attempt's exit code", c.app(j.id).Attempts[0].ExitCode, api.ExitAborted)

	// It serves again, through a new mount in the place of the dead one.
	c.awaitNode(victim, api.NodeRunning)
	c.wantNothingLeft()
	// One node cannot hold all three tasks, however well its cache suits them.
	j = c.startJob(3, 3, "grep -q words f", "--vcores", "3", "--files", c.put("f", []byte("words")))
	j.wantSuccess(0)
	if j.startsOn(victim) == 0 {
		t.Error("the node got no work")
	}
	c.wantNothingLeft()
}
