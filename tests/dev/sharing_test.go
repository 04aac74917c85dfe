package dev

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestPreemptionUnderFair(t *testing.T) {
	preempt(t, "fair-scheduler.xml", `<allocations><queueMaxAMShareDefault>-1</queueMaxAMShareDefault><queue name="bulk"/>
		<queue name="urgent"><minResources>3072 mb, 1 vcores</minResources><minSharePreemptionTimeout>0</minSharePreemptionTimeout></queue></allocations>`,
		"yarn.resourcemanager.scheduler.class=FairScheduler", "yarn.scheduler.fair.preemption=true", "yarn.scheduler.fair.waitTimeBeforeKill=200")
}

func TestPreemptionUnderCapacity(t *testing.T) {
	soak.Only(t)
	const root, monitor = "<property><name>yarn.scheduler.capacity.root.", "yarn.resourcemanager.monitor.capacity.preemption."
	preempt(t, "capacity-scheduler.xml", "<configuration>"+
		root+"queues</name><value>bulk,urgent</value></property>"+root+"urgent.capacity</name><value>75</value></property>"+
		root+"bulk.capacity</name><value>25</value></property>"+root+"bulk.user-limit-factor</name><value>4</value></property></configuration>",
		"yarn.resourcemanager.scheduler.class=CapacityScheduler", "yarn.resourcemanager.scheduler.monitor.enable=true",
		monitor+"monitoring_interval=100", monitor+"max_wait_before_kill=200")
}

// preempt takes a scheduler's file that lets bulk fill a node of 4 GB, and entitles urgent to 3 GB of it.
func preempt(t *testing.T, name, text string, keys ...string) {
	t.Parallel()
	c := &cluster{Rig: rig.New(t), t: t}
	file := c.File(name, []byte(text))
	flags := []string{"--nodes", "1", "--vcores", "8", "--conf", filepath.Dir(file)}
	for _, key := range keys {
		flags = append(flags, "-D", key)
	}
	c.dir = c.Dir()
	c.start(flags...)
	gate := filepath.Join(c.Dir(), "gate")
	bulk := c.submit("--queue", "bulk", "-n", "3", "--racks", "/default-rack", "--strict").Script(`echo began; until [ -e "$1" ]; do sleep 0.1; done; echo done $YARNFS_TASK_INDEX`, gate).Start()
	rig.Eventually(t, "three tasks", func() bool { return strings.Count(bulk.Stdout(), "began") == 3 })
	id := appPattern.FindString(bulk.Stderr())

	// Only preemption can make room for it, since no task of the other ends by itself.
	urgent := c.submit("--queue", "urgent", "--memory", "2048", "--hosts", "127.0.0.1", "--strict").Script(`echo here; until [ -e "$1" ]; do sleep 0.1; done`, gate).Start()
	urgent.Await("here")
	bulk.Await("ended with exit code -102")
	rig.Eventually(t, "the new asks", func() bool { return c.app(id).PendingContainers == 2 })
	rig.Mentions(t, c.Yarnfs("apps").Output(), c.app(id).Waiting, " MB")
	rig.Mentions(t, c.Yarnfs("queues").Output(), "  root.urgent", "75%")

	rig.Check(t, os.WriteFile(gate, nil, 0o644))
	urgent.Wait().Want(0)
	wantLines(t, bulk.Wait().Want(0).Stdout, "began", "began", "began", "began", "began", "done 0", "done 1", "done 2")
	equal(t, "what it lost", c.app(id).Preempted, api.Preempted{Containers: 2, Size: api.Size{MemoryMB: 2048, VCores: 2}})

	c.submit("--hosts", "elsewhere", "--strict").Script("true").Run().Want(1, `no node has the host "elsewhere"`)
	waiting := strings.TrimSpace(c.submit("--queue", "urgent", "--detach").Script("sleep 600").Output())
	rig.Mentions(t, c.Yarnfs("move", waiting, "bulk").Output(), "root.bulk")
	c.Yarnfs("queues", "--reload").Run().Want(0, "reloaded "+file)
	rig.Check(t, os.WriteFile(file, []byte(text[:len(text)/2]), 0o644))
	c.Yarnfs("queues", "--reload").Run().Want(1, "stay as they were", file)
	c.Yarnfs("queues").Run().Want(0, "stay as they were")
}
