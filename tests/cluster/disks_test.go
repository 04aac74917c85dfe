package cluster

import (
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/loopdisk"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestResourceManagerWaitsForRoom(t *testing.T) {
	rig.New(t) // it skips the test without root
	disk := loopdisk.New(t, t.TempDir(), 48*mib, 0)
	c := newCluster(t, rig.ClusterOptions{Nodes: 1, RMStateDir: disk.Dir})
	j := c.startJob(4, 2, "", "--vcores", "3")

	free := disk.Fill()
	client := c.Client(c.Token(alice))
	client.Patience = 0
	// These wait for the job's vcores, and use up the room that the store has kept.
	bulky := api.Submission{MasterSize: api.Size{MemoryMB: 64, VCores: 4}, Master: api.Launch{
		Command: []string{"true"}, Env: map[string]string{"PAD": strings.Repeat("x", 100<<10)},
	}}
	var accepted []api.AppID
	var err error
	for err == nil {
		var next api.NewApplication
		if next, err = client.NewApplication(c.ctx); err == nil {
			_, err = client.Submit(c.ctx, next.ID, bulky)
		}
		if err == nil {
			accepted = append(accepted, next.ID)
		}
	}
	refused(t, err, api.Unavailable, "no space left")
	c.RM.Await("the store cannot be written")
	j.proceed()
	j.await("done", 2)

	free()
	c.RM.Await("the store can be written again")
	j.wantSuccess(0)
	c.RM.Kill()
	c.RM.Start()
	equal(t, "the job after a restart", c.app(j.id).FinalStatus, api.Succeeded)
	for _, id := range accepted {
		equal(t, "an accepted application", c.app(id).ID, id)
	}
}
