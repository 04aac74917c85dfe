package manager

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"math/rand/v2"
	"slices"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const tasksPerJob = 6

// job is an application whose master runs each task until it has succeeded once.
type job struct {
	c  *cluster
	id api.AppID
	// succeeded is the truth about the tasks, and excused those that a lost node may make run again.
	succeeded map[int64]int
	excused   map[int64]bool

	// The rest is the master's memory.
	token      string
	registered bool
	responseID int64
	unanswered *api.AllocateRequest
	done       map[int64]bool
	asked      map[int64]bool
	holding    map[api.ContainerID]api.Container
	release    []api.ContainerID
}

// step makes the master's next call. With deaf its reply is lost.
func (j *job) step(deaf bool) {
	c := j.c
	if j.token != c.masters[j.id] {
		j.token, j.registered = c.masters[j.id], false
		j.done, j.holding = nil, map[api.ContainerID]api.Container{}
	}
	if j.masterNode() == nil {
		return
	}
	var err error
	switch {
	case len(j.done) == tasksPerJob:
		if err = c.Finish(j.token, api.Finish{Status: api.Succeeded}); err == nil && !deaf {
			j.exit(0)
		}
	case !j.registered:
		err = j.register(deaf)
	default:
		err = j.allocate(deaf)
	}
	switch {
	case api.Refused(err, api.NotRegistered):
		j.registered = false
	case api.Refused(err, api.AttemptOver):
		j.exit(1)
	case !api.Refused(err, api.Unavailable):
		c.check(err)
	}
}

// masterNode is where the master that holds the token runs, if it does.
func (j *job) masterNode() *agent {
	for _, n := range j.c.fleet {
		if j.masterOn(n) != "" {
			return n
		}
	}
	return nil
}

func (j *job) masterOn(n *agent) api.ContainerID {
	for id, r := range n.held {
		if r.Master && n.runs(id) && j.c.masterToken(id.Owner()) == j.token {
			return id
		}
	}
	return ""
}

func (j *job) exit(code int) {
	if n := j.masterNode(); n != nil {
		n.exit(j.masterOn(n), code)
	}
}

func (j *job) register(deaf bool) error {
	ctx, cancel := context.WithTimeout(context.Background(), time.Millisecond)
	defer cancel()
	r, err := j.c.RegisterMaster(ctx, j.token, api.Registration{Holding: slices.Collect(maps.Values(j.holding))})
	if err != nil || deaf {
		return err
	}
	if j.done == nil {
		j.done = map[int64]bool{}
		_ = json.Unmarshal(r.Checkpoint, &j.done) // the first attempt has none
	}
	j.registered, j.responseID = true, 0
	j.unanswered, j.asked = nil, map[int64]bool{}
	j.absorb(r.Containers, r.Completed)
	return nil
}

func (j *job) allocate(deaf bool) error {
	if j.unanswered == nil {
		j.unanswered = &api.AllocateRequest{ResponseID: j.responseID, Release: j.release}
		j.unanswered.Checkpoint, _ = json.Marshal(j.done)
		busy := maps.Clone(j.done)
		for _, held := range j.holding {
			busy[held.RequestID] = true
		}
		for task := range int64(tasksPerJob) {
			if !busy[task] && !j.asked[task] {
				j.asked[task] = true
				j.unanswered.Asks = append(j.unanswered.Asks, api.Ask{RequestID: task, Size: small, Count: 1})
			}
		}
	}
	r, err := j.c.Allocate(context.Background(), j.token, *j.unanswered)
	if err == nil && !deaf {
		j.responseID, j.unanswered, j.release = r.ResponseID, nil, nil
		j.absorb(r.Allocated, r.Completed)
	}
	return err
}

func (j *job) absorb(granted []api.Container, ends []api.ContainerStatus) {
	for _, g := range granted {
		j.holding[g.ID] = g
		delete(j.asked, g.RequestID)
		if g.Token != "" {
			if err := j.c.agentOf(g.Node).start(g.Token); err != nil && !api.Refused(err, api.AlreadyStarted) {
				j.release = append(j.release, g.ID)
			}
		}
	}
	for _, end := range ends {
		delete(j.holding, end.ID)
		if end.ExitCode == 0 {
			j.done[end.RequestID] = true
		}
	}
}

// Whatever crashes and whichever reply is lost: every application ends, no container starts twice, a
// task that has succeeded runs again only if its node was given up, and nothing is left over.
func TestCrashesAtRandom(t *testing.T) {
	seeds := 20
	if soak.On() {
		seeds = 20_000
	}
	for seed := range seeds {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			withCluster(t, 3, map[string]string{"yarn.nm.liveness-monitor.expiry-interval-ms": "30000"}, func(c *cluster) {
				w := &world{cluster: c, rand: rand.New(rand.NewPCG(uint64(seed), 0)), jobs: map[api.AppID]*job{}}
				for range 400 {
					w.upset()
					c.checkBooks()
				}
				w.calmDown()
			})
		})
	}
}

type world struct {
	*cluster
	rand  *rand.Rand
	jobs  map[api.AppID]*job
	order []*job
}

func (w *world) upset() {
	n, deaf := w.fleet[w.rand.IntN(len(w.fleet))], w.rand.IntN(5) == 0
	switch dice := w.rand.IntN(200); {
	case len(w.order) == 0 || dice < 2:
		id := w.submit(api.Submission{KeepContainers: true, MaxAttempts: 1000})
		w.jobs[id] = &job{c: w.cluster, id: id, succeeded: map[int64]int{}, excused: map[int64]bool{}}
		w.order = append(w.order, w.jobs[id])
	case dice < 7:
		w.restart()
	case dice < 12:
		n.Session = ""
	case dice < 15:
		w.order[w.rand.IntN(len(w.order))].exit(137)
	case dice < 16:
		w.lose(n)
	case dice < 40:
		w.endTask(n, w.rand.IntN(4)/3)
	case dice < 110:
		w.order[w.rand.IntN(len(w.order))].step(deaf)
	default:
		n.beat(deaf)
	}
}

// lose silences a node past its expiry, while the others go on.
func (w *world) lose(n *agent) {
	n.silent = true
	granted := map[api.ContainerID]*container{}
	for range 9 {
		w.mu.Lock()
		if books := w.nodes[n.id]; books != nil {
			maps.Copy(granted, books.containers)
		}
		w.mu.Unlock()
		w.pass(5 * time.Second)
	}
	n.silent = false
	w.equal("state", w.Counters().Nodes[api.NodeLost] > 0, true)
	excuse := func(id api.ContainerID, task int64) {
		app, _ := id.Owner()
		w.jobs[app].excused[task] = true
	}
	for id, r := range n.held {
		excuse(id, r.RequestID)
	}
	// A token that is out can still start a given-up container, until the node has reported that.
	for id, c := range granted {
		excuse(id, c.RequestID)
	}
	n.Session = ""
	n.beat(false)
}

func (w *world) endTask(n *agent, code int) {
	for _, id := range slices.Sorted(maps.Keys(n.held)) {
		if r := n.held[id]; n.runs(id) && !r.Master {
			n.exit(id, code)
			if code == 0 {
				app, _ := id.Owner()
				w.jobs[app].succeeded[r.RequestID]++
			}
			return
		}
	}
}

// isBusy asks the nodes too. Just after a restart the manager counts no container, though a master that has
// not heard the reply to its finish still runs.
func (w *world) isBusy() bool {
	return w.Counters().Apps[api.AppFinished] < len(w.order) || w.Counters().Containers > 0 ||
		slices.ContainsFunc(w.order, func(j *job) bool { return j.masterNode() != nil })
}

func (w *world) calmDown() {
	for round := 0; w.isBusy(); round++ {
		if round > 200 {
			w.t.Fatalf("stuck: %+v", w.Apps(api.AppFilter{}))
		}
		time.Sleep(time.Second)
		synctest.Wait()
		w.settle()
		for _, j := range w.order {
			j.step(false)
		}
		w.settle()
		for _, n := range w.fleet {
			w.endTask(n, 0)
		}
	}
	w.settle()
	w.checkClean()
	for _, j := range w.order {
		for task := range int64(tasksPerJob) {
			if times := j.succeeded[task]; times == 0 || times > 1 && !j.excused[task] {
				w.t.Errorf("task %d of %s succeeded %d times", task, j.id, times)
			}
		}
	}
}
