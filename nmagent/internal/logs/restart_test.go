package logs

import (
	"io"
	"reflect"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// stopAgent aggregates the logs of an application that goes on, and starts the next agent.
func (n *node) stopAgent() {
	n.must(n.store.Load().Finish(n.Context(), testApp, n.self))
	n.restart()
}

func (n *node) wantEnds(want map[int64]api.End) {
	n.Helper()
	got := map[int64]api.End{}
	n.must(n.reader.Each(n.Context(), n.app, nil, func(f api.LogFile, _ io.Reader) error {
		got[f.RequestID] = f.End
		return nil
	}))
	if !reflect.DeepEqual(got, want) {
		n.Errorf("the ends are %v, want %v", got, want)
	}
}

func TestEndsLastAsLongAsTheLogs(t *testing.T) {
	n := newNode(t, nil)
	want := map[int64]api.End{
		1: {Outcome: api.OutcomeSucceeded},
		2: {Outcome: api.OutcomeFailed, ExitCode: api.ExitPhysicalMemory, Reason: "too much"},
		3: {Outcome: api.OutcomeStopped, ExitCode: api.ExitPreempted},
		4: {},
	}
	for i, end := range want {
		n.create(int(i))
		if end.Known() {
			n.store.Load().Ended(id(int(i)), api.NewEnd(end.ExitCode, end.Reason))
		}
	}
	n.wantEnds(want)
	n.must(n.store.Load().Close())
	n.store.Store(nil)
	n.restart(4)
	n.wantEnds(want)
	n.finish()
	n.wantEnds(want)
}

func TestLogsFromBeforeAnAgentWasStoppedAreGivenWithTheLaterOnes(t *testing.T) {
	n := newNode(t, nil)
	n.app.State = api.AppRunning
	n.write(n.create(1), "stdout", "first")
	n.stopAgent()
	n.write(n.create(2), "stdout", "second")
	n.same(n.read(func() {}), output{"1/stdout": "first", "2/stdout": "second"})

	sofar, wait := n.follow()
	n.eventually("both", func() bool { return sofar("1/stdout") == "first" && sofar("2/stdout") == "second" })
	// An agent that the follower never reaches runs a container.
	unseen, err := Open(n.opts)
	n.must(err)
	dir, err := unseen.Create(t.TempDir(), Container{ID: id(3), RequestID: 3, User: "alice", UID: n.self.UID, GID: n.self.GID})
	n.must(err)
	n.write(dir, "stdout", "third")
	n.must(unseen.Finish(t.Context(), testApp, n.self))
	n.must(unseen.Close())
	n.restart(2)
	n.eventually("the third", func() bool { return sofar("3/stdout") == "third" })
	n.finish()
	n.same(wait(), output{"1/stdout": "first", "2/stdout": "second", "3/stdout": "third"})
}

func TestLogsThatDiedWithARestartedAgentAreMissedAloud(t *testing.T) {
	n := newNode(t, nil)
	n.write(n.create(1), "stdout", "first")
	n.stopAgent()
	n.server.Close()
	for _, c := range []struct {
		node  api.NodeState
		app   api.AppState
		ends  time.Duration // after the file was written
		warns bool
	}{
		{api.NodeRunning, api.AppRunning, 0, true},
		{api.NodeLost, api.AppFailed, time.Hour, true},
		{api.NodeLost, api.AppFailed, -time.Hour, false},
		{api.NodeShutdown, api.AppRunning, 0, false},
	} {
		var warning error
		n.reader.Warn = func(err error) { warning = err }
		n.reader.Nodes = func() []api.Node { return []api.Node{{ID: "host:1", State: c.node}} }
		n.app.State, n.app.FinishedAt = c.app, time.Now().Add(c.ends).UnixMilli()
		n.same(n.read(func() {}), output{"1/stdout": "first"})
		if (warning != nil) != c.warns {
			t.Errorf("%+v gave the warning %v", c, warning)
		}
	}
}
