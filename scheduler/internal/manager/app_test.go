package manager

import (
	"context"
	"errors"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

var trivial = api.Submission{Master: api.Launch{Shell: "true"}, MasterSize: small}

func TestApplicationRunsWithoutWaitingForATick(t *testing.T) {
	withCluster(t, 2, nil, func(c *cluster) {
		began := time.Now()
		id := c.submit(api.Submission{Tags: []string{"Nightly", "nightly"}})
		c.equal("attempt", c.app(id).Attempts[0].State, "ALLOCATED")
		c.settle()
		c.equal("attempt", c.app(id).Attempts[0].State, "LAUNCHED")
		c.equal("master", c.app(id).Attempts[0].Container, api.NewContainerID(id, 1, 0, 1))
		m := &scripted{c: c, id: id}
		m.register()
		c.equal("state", c.app(id).State, api.AppRunning)
		n := m.elsewhere()
		tasks := m.run(2, n)
		c.equal("time", time.Since(began), time.Duration(0))

		c.pass(10 * time.Second)
		n.exit(tasks[0].ID, 7)
		c.settle()
		c.equal("ends", m.hears(), []int{7})
		c.settle()
		c.equal("kept until acknowledged", len(n.held), 2)
		for range 2 {
			c.check(c.Finish(m.token, api.Finish{Status: api.Succeeded}))
		}
		c.settle()
		c.equal("task runs, and files stay while the master does", []bool{n.runs(tasks[1].ID), n.apps[id]}, []bool{false, true})
		c.endMaster(id, 0)
		a := c.app(id)
		c.equal("end", []any{a.State, a.FinalStatus, a.Attempts[0].ExitCode, a.VCoreSeconds, a.Tags, len(a.Nodes)}, "[FINISHED SUCCEEDED 0 30 [nightly] 2]")
		c.checkClean()
	})
}

func TestLongPollsEndWithNews(t *testing.T) {
	withCluster(t, 1, nil, func(c *cluster) {
		n, began := c.fleet[0], time.Now()
		m := c.launch(api.Submission{})
		task := m.run(1, n)[0]
		woken := make(chan any, 3)
		go func() { woken <- len(m.allocate(api.AllocateRequest{WaitMS: 20_000}).Completed) }()
		synctest.Wait()
		n.exit(task.ID, 0)
		c.settle()
		c.equal("ends", <-woken, 1)
		m.poll()
		c.settle()

		version := c.app(m.id).Version
		go func() {
			a, _ := c.AwaitApp(context.Background(), m.id, version)
			woken <- a.State == api.AppKilled
		}()
		go func() {
			orders, _ := c.Heartbeat(context.Background(), nodeapi.Heartbeat{Node: n.id, Session: n.Session, Done: n.done, Wait: true})
			woken <- len(orders.Commands) > 0
		}()
		go func() {
			_, err := c.Allocate(context.Background(), m.token, api.AllocateRequest{ResponseID: m.responseID, WaitMS: 20_000})
			woken <- api.Refused(err, api.AttemptOver)
		}()
		synctest.Wait()
		c.equal("early", len(woken), 0)
		_, err := c.Kill(m.id, "bob")
		c.check(err)
		c.equal("woken", []any{<-woken, <-woken, <-woken, time.Since(began)}, "[true true true 0s]")
		c.settle()
		c.checkClean()
	})
}

func TestSubmissionIsAcceptedOnce(t *testing.T) {
	withCluster(t, 1, map[string]string{"yarn.resourcemanager.max-completed-applications": "2"}, func(c *cluster) {
		early, _ := c.NewApplication()
		id := c.submit(trivial)
		late, _ := c.NewApplication()
		c.restart()
		for _, again := range []api.AppID{id, id, late.ID, late.ID} {
			_, err := c.Submit("alice", again, trivial)
			c.check(err)
		}
		c.equal("applications", len(c.Apps(api.AppFilter{})), 2)
		other := trivial
		other.Name = "other"
		_, err := c.Submit("alice", id, other)
		c.refused(err, api.Conflict)
		_, err = c.Submit("bob", id, trivial)
		c.refused(err, api.Conflict)
		for _, madeUp := range []api.AppID{"application_1_0001", api.NewAppID(c.started, 99), api.NewAppID(c.started+1, 1)} {
			_, err = c.Submit("alice", madeUp, trivial)
			c.refused(err, api.BadRequest)
		}

		recent := c.submit(trivial)
		for _, doomed := range []api.AppID{id, recent, late.ID, c.submit(trivial)} {
			_, err = c.Kill(doomed, "alice")
			c.check(err)
		}
		for range 2 {
			c.equal("history", len(c.Apps(api.AppFilter{})), 2)
			for _, forgotten := range []api.AppID{id, recent, early.ID} {
				_, err = c.Submit("alice", forgotten, trivial)
				c.refused(err, api.Conflict)
			}
			c.restart()
		}
		for at, value := range c.disk.disk {
			if value != nil && (strings.Contains(at[1], string(id)) || at[0] == launchesBucket) {
				t.Errorf("%v is still stored", at)
			}
		}
	})
}

func TestSubmissionsAreBounded(t *testing.T) {
	withCluster(t, 1, map[string]string{"yarnfs.resourcemanager.max-applications": "1"}, func(c *cluster) {
		first := c.submit(trivial)
		next, _ := c.NewApplication()
		_, err := c.Submit("alice", next.ID, trivial)
		c.refused(err, api.Unavailable)
		_, _ = c.Kill(first, "alice")
		_, err = c.Submit("alice", next.ID, trivial)
		c.check(err)
	})
}

func TestNothingIsPromisedThatIsNotStored(t *testing.T) {
	withCluster(t, 1, nil, func(c *cluster) {
		n := c.fleet[0]
		reserved, _ := c.NewApplication()
		c.disk.broken = errors.New("disk full")
		for range 2 {
			_, err := c.Submit("alice", reserved.ID, trivial)
			c.refused(err, api.Unavailable)
		}
		_, err := c.Heartbeat(context.Background(), nodeapi.Heartbeat{Node: n.id, Session: n.Session, Wait: true})
		c.refused(err, api.Unavailable)
	})
}

func TestWhichFailuresCount(t *testing.T) {
	withCluster(t, 2, nil, func(c *cluster) {
		id := c.submit(trivial)
		c.settle()
		for _, code := range []int{1, api.ExitAborted, api.ExitDisksFailed, api.ExitPreempted, api.ExitKilledByRM} {
			c.endMaster(id, code)
			c.equal("state", c.app(id).State, api.AppAccepted)
		}
		attempts := c.app(id).Attempts
		c.equal("moved after a failure", attempts[0].Node != attempts[1].Node, true)
		c.equal("a sixth attempt pauses", attempts[5].State, "SCHEDULED")
		c.pass(retryPause)
		c.endMaster(id, 0)
		if a := c.app(id); a.State != api.AppFailed || !strings.Contains(a.Diagnostics, "failed 2 times") || !strings.Contains(a.Diagnostics, "without telling") {
			t.Errorf("%s: %s", a.State, a.Diagnostics)
		}

		id = c.submit(api.Submission{FailuresValidMS: 5000})
		for range attemptsShown + 5 {
			c.pass(7 * time.Second)
			c.endMaster(id, 1)
		}
		c.equal("attempts shown", len(c.app(id).Attempts), attemptsShown)
		c.pass(retryPause)
		c.endMaster(id, 1)
		c.equal("two failures close together", c.app(id).State, api.AppFailed)
		c.checkClean()
	})
}

func TestMasterRestart(t *testing.T) {
	for _, keep := range []bool{false, true} {
		withCluster(t, 2, nil, func(c *cluster) {
			m := c.launch(api.Submission{KeepContainers: keep})
			n, old := m.elsewhere(), m.token
			tasks := append(m.run(2, n), m.grants(1, n)...)
			m.allocate(api.AllocateRequest{Checkpoint: []byte("so far")})
			n.exit(tasks[0].ID, 3)
			c.settle()
			c.equal("ends", m.hears(), []int{3})
			c.endMaster(m.id, 137)

			_, err := c.Allocate(context.Background(), old, api.AllocateRequest{})
			c.refused(err, api.AttemptOver)
			c.refused(c.Finish(old, api.Finish{Status: api.Succeeded}), api.AttemptOver)
			r := m.register()
			c.equal("attempt", []any{r.Attempt, string(r.Checkpoint), n.runs(tasks[1].ID)}, []any{2, "so far", keep})
			if !keep {
				c.equal("inherited", len(r.Containers)+len(r.Completed)+len(m.hears()), 0)
				return
			}
			c.equal("inherited", []any{len(r.Containers), r.Containers[0].Token, len(r.Completed), m.hears()}, []any{2, "", 1, []int{3}})
			c.check(n.start(r.Containers[1].Token))
		})
	}
}

func TestSilentAndLingeringMastersAreKilled(t *testing.T) {
	withCluster(t, 1, nil, func(c *cluster) {
		m := c.launch(api.Submission{})
		c.pass(time.Hour, m.poll)
		c.equal("attempts", len(c.app(m.id).Attempts), 1)
		c.pass(21 * time.Minute)
		if a := c.app(m.id); a.State != api.AppFailed || !strings.Contains(a.Diagnostics, "silent for 10m") {
			t.Errorf("%s: %s", a.State, a.Diagnostics)
		}
		m = c.launch(api.Submission{})
		c.check(c.Finish(m.token, api.Finish{Status: api.Failed}))
		c.pass(exitGrace)
		c.equal("exit code", c.app(m.id).Attempts[0].ExitCode, api.ExitAppFinished)
		c.checkClean()
	})
}

func TestCredentialsOutliveTheirApplication(t *testing.T) {
	withCluster(t, 1, nil, func(c *cluster) {
		id := c.submit(api.Submission{Master: api.Launch{Tokens: []byte("HDTS")}})
		c.restart()
		c.equal("live", c.Credentials()[id], Credentials{Tokens: []byte("HDTS")})
		a, _ := c.Kill(id, "alice")
		c.restart()
		c.equal("ended", c.Credentials()[id].EndedAt, a.FinishedAt)
		c.check(c.DropCredentials(id))
		c.check(c.Check())
		c.restart()
		c.equal("dropped", len(c.Credentials()), 0)
	})
}
