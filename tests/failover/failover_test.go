// Package failover tests a group of resource managers and their nodes, as separate processes with
// authentication and TLS. It takes them through kills, partitions, pauses and failing disks, and checks that
// each task has succeeded once.
package failover

import (
	"bufio"
	"crypto/tls"
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/loopdisk"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
	"github.com/yarnfs/yarnfs/tests/internal/tally"
)

const alice = "www-data"

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

type cluster struct {
	*rig.Cluster
	t     *testing.T
	user  *api.Client
	tally *tally.Tally
	// jobs counts those that were submitted.
	jobs int
}

func newCluster(t *testing.T, managers int) *cluster {
	r := rig.New(t)
	c := &cluster{t: t, Cluster: r.Cluster(rig.ClusterOptions{
		Managers: managers, Nodes: 2, TLS: true, Define: []string{"yarnfs.staging-dir=file://" + r.TmpDir + "/staging"},
	})}
	c.user = c.Client(c.Token(alice))
	var err error
	c.tally, err = tally.New(r.Dir())
	check.OK(t, err)
	return c
}

func (c *cluster) submit(tasks int, work string, flags ...string) *rig.Process {
	c.jobs++
	return c.As(alice, "submit", "--memory", "128").Args(flags...).Args(c.tally.Job(tasks, work)...).Start()
}

// A fault strikes the leader, and returns what mends it. By then another leads.
type fault func(c *cluster, leader *rig.Manager) (mend func())

func loseWithDisk(c *cluster, leader *rig.Manager) func() {
	leader.Kill()
	check.OK(c.t, os.RemoveAll(leader.StateDir))
	return leader.Start
}

func crash(_ *cluster, leader *rig.Manager) func() {
	leader.Kill()
	return leader.Start
}

func stop(_ *cluster, leader *rig.Manager) func() {
	leader.Signal(syscall.SIGTERM)
	leader.Wait().Want(0)
	return leader.Start
}

// partition leaves the leader within reach of the clients and the nodes.
func partition(c *cluster, leader *rig.Manager) func() {
	leader.Isolate()
	return func() {
		c.wantRefusal(leader, c.send(leader))
		leader.Reconnect()
	}
}

// pause has a request wait for the leader, which it finds as it wakes.
func pause(c *cluster, leader *rig.Manager) func() {
	conn := c.dial(leader)
	leader.Signal(syscall.SIGSTOP)
	c.t.Cleanup(func() { leader.Signal(syscall.SIGCONT) })
	return func() {
		c.request(conn)
		leader.Signal(syscall.SIGCONT)
		c.wantRefusal(leader, conn)
	}
}

func (c *cluster) dial(m *rig.Manager) *tls.Conn {
	conn, err := tls.Dial("tcp", m.Address(), c.user.HTTP.Transport.(*http.Transport).TLSClientConfig)
	check.OK(c.t, err)
	return conn
}

// request reserves an id, which needs no write. So only the leader's own doubt can refuse it.
func (c *cluster) request(conn *tls.Conn) {
	_, err := fmt.Fprintf(conn, "POST %s/apps HTTP/1.1\r\nHost: rm\r\nAuthorization: Bearer %s\r\n\r\n", api.Prefix, c.user.Token)
	check.OK(c.t, err)
}

func (c *cluster) send(m *rig.Manager) *tls.Conn {
	conn := c.dial(m)
	c.request(conn)
	return conn
}

func (c *cluster) wantRefusal(m *rig.Manager, conn *tls.Conn) {
	defer conn.Close()
	reply, err := http.ReadResponse(bufio.NewReader(conn), nil)
	if err != nil { // its time for a request's header has run out in the pause
		c.t.Logf("%s: %v", m.URL, err)
		return
	}
	defer reply.Body.Close()
	if reply.StatusCode != http.StatusTemporaryRedirect && reply.StatusCode != http.StatusServiceUnavailable {
		c.t.Errorf("the former leader %s answered %s", m.URL, reply.Status)
	}
}

// survive has one job in full flow, one that was just accepted, and one that comes while there is no leader.
func (c *cluster) survive(strike fault) {
	c.AwaitWholeGroup()
	started := c.tally.Count("start")
	flowing := c.submit(8, "sleep 0.2", "--vcores", "4")
	rig.Eventually(c.t, "a task to start", func() bool { return c.tally.Count("start") > started })
	accepted := api.AppID(strings.TrimSpace(c.submit(1, "true", "--detach").Wait().Want(0).Stdout))
	mend := strike(c, c.AwaitWholeGroup())
	c.submit(1, "true").Wait().Want(0)
	flowing.Wait().Want(0)
	rig.Eventually(c.t, "the accepted job's end", func() bool {
		app, err := c.user.App(c.t.Context(), accepted)
		check.OK(c.t, err)
		return app.State.Ended()
	})
	mend()
}

func (c *cluster) surviveAll(faults []fault) {
	gate := filepath.Join(c.Dir(), "open")
	lasting := c.submit(2, fmt.Sprintf(`until [ -e %s ]; do sleep 0.2; done; echo "$%s $%s"`, gate, api.RMEnv, api.RMGroupEnv))
	rig.Eventually(c.t, "the lasting tasks", func() bool { return c.tally.Count("start") == 2 })
	for _, strike := range faults {
		c.survive(strike)
	}
	check.OK(c.t, os.WriteFile(gate, nil, 0o644))
	variables := strings.Fields(lasting.Wait().Want(0).Stdout)
	if group := strings.Split(variables[1], ","); len(group) != len(c.Managers) || !slices.Contains(group, variables[0]) {
		c.t.Errorf("a container's resource managers were %q", variables)
	}

	check.OK(c.t, c.tally.Check())
	apps, err := c.user.Apps(c.t.Context(), api.AppFilter{})
	check.OK(c.t, err)
	check.Equal(c.t, "applications", len(apps), c.jobs)
	for _, app := range apps {
		if app.FinalStatus != api.Succeeded || len(app.Attempts) != 1 {
			c.t.Errorf("%s is %s after the attempts %+v", app.ID, app.FinalStatus, app.Attempts)
		}
	}
}

func TestEachTaskSucceedsOnce(t *testing.T) {
	newCluster(t, 3).surviveAll([]fault{loseWithDisk, partition, pause})
}

func TestRandomFaults(t *testing.T) {
	soak.Only(t)
	kinds := []fault{loseWithDisk, crash, stop, partition, pause}
	for seed, end := uint64(0), time.Now().Add(soak.Duration()); time.Now().Before(end) && !t.Failed(); seed++ {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			random := rand.New(rand.NewPCG(seed, 0))
			faults := make([]fault, 10)
			for i := range faults {
				faults[i] = kinds[random.IntN(len(kinds))]
			}
			newCluster(t, 3+2*int(seed%2)).surviveAll(faults)
		})
	}
}

// noise is text that does not compress away.
func noise(length int) string {
	text := make([]byte, length)
	for i := range text {
		text[i] = byte('a' + rand.IntN(26))
	}
	return string(text)
}

func TestLeadersDiskFreezesOrFills(t *testing.T) {
	soak.Only(t)
	c := newCluster(t, 3)
	disks := map[*rig.Manager]*loopdisk.Disk{}
	for _, m := range c.Managers {
		c.AwaitWholeGroup()
		m.Kill()
		disks[m] = loopdisk.New(t, m.StateDir, 64<<20, 0)
		m.Start()
		t.Cleanup(m.Kill) // before its disk goes
		rig.Eventually(t, "the new disk to have the state", func() bool {
			found, _ := filepath.Glob(m.StateDir + "/group/snapshots/*[0-9]")
			return len(found) > 0
		})
	}
	freeze := func(_ *cluster, leader *rig.Manager) func() {
		disks[leader].Freeze()
		return disks[leader].Thaw
	}
	fill := func(c *cluster, leader *rig.Manager) func() {
		free := disks[leader].Fill()
		// The log has free pages of its own, which large submissions use up.
		for range 20 {
			c.submit(1, "true", "--env=LARGE="+noise(100_000)).Wait().Want(0)
		}
		if leader.Running() && !strings.Contains(leader.Log(), "no space left") {
			c.t.Error("the leader has not run out of room")
		}
		return func() {
			free()
			leader.Kill() // raft may have stopped it, as systemd would now mend
			leader.Start()
		}
	}
	c.surviveAll([]fault{freeze, fill, freeze})
	for _, n := range c.Nodes {
		n.Signal(syscall.SIGTERM)
		n.Wait()
	}
}

func TestCheckerSeesLossAndRepetition(t *testing.T) {
	counts, err := tally.New(t.TempDir())
	check.OK(t, err)
	command := counts.Job(2, "true")[3:]
	for range 2 {
		task := exec.CommandContext(t.Context(), command[0], command[1:]...)
		task.Env = []string{"YARNFS_TASK_INDEX=0"}
		check.OK(t, task.Run())
	}
	check.Error(t, counts.Check(), nil, "the success of task 0 of job 0 came 1 too often", "there is no start of task 1 of job 0")
}
