package cluster

import (
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestQueuesChangeUnderAJob(t *testing.T) {
	const key = "<property><name>yarn.scheduler.capacity.root."
	for scheduler, template := range map[string]string{
		"Fair": "<allocations>\n<queue name='QUEUE'><weight>SIZE</weight></queue></allocations>",
		"Capacity": "<configuration>" + key + "queues</name><value>QUEUE</value></property>\n" +
			key + "QUEUE.capacity</name><value>SIZEw</value></property></configuration>",
	} {
		t.Run(scheduler, func(t *testing.T) {
			if scheduler == "Fair" && !soak.On() {
				t.Skip("tests/dev reloads Fair; run `make soak` for more")
			}
			t.Parallel()
			r := rig.New(t)
			file := filepath.Join(r.Dir(), strings.ToLower(scheduler)+"-scheduler.xml")
			edit := func(queue, size string) {
				rig.Check(t, os.WriteFile(file+".new", []byte(strings.NewReplacer("QUEUE", queue, "SIZE", size).Replace(template)), 0o644))
				rig.Check(t, os.Rename(file+".new", file))
			}
			edit("a", "1")
			c := forTest(t, r.Cluster(rig.ClusterOptions{
				Conf: filepath.Dir(file), Nodes: 1, RMDefine: []string{"yarn.resourcemanager.scheduler.class=" + scheduler + "Scheduler"},
			}))
			far := c.AddNode("yarnfs.node.rack=/far")
			j := c.startJob(6, 3, "", "--queue", "a", "--memory", "2048", "--racks", "/far", "--strict")

			edit("a", "heavy")
			c.RM.Signal(syscall.SIGHUP)
			c.RM.Await("stay as they were")
			rig.Mentions(t, c.RM.Log(), file+":2", "root.a")
			edit("a", "7")
			c.RM.Signal(syscall.SIGHUP)
			rig.Eventually(t, "the new weight", func() bool { return strings.Contains(c.As(alice, "queues", "--json").Output(), `"weight": 7`) })

			c.RM.Kill()
			edit("b", "1")
			c.RM.Start()
			j.wantSuccess(0)
			equal(t, "starts on its rack", j.startsOn(far), 6)
			equal(t, "attempts", len(c.app(j.id).Attempts), 1)
		})
	}
}
