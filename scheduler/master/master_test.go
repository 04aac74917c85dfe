package master

import (
	"context"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"reflect"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// faultyCluster is a resource manager and its nodes, in which containers end as soon as they start.
type faultyCluster struct {
	sync.Mutex
	url   string
	nodes []string
	// end gives a started container's exit code, and refuse may keep it from starting.
	end    func(c api.Container) int
	refuse func(c api.Container) error
	// fault may fail a master's call, before or after it has taken effect.
	fault func() error
	// wanted is how many of the first grants are asked back at once.
	wanted int64

	asked      []api.Ask
	largest    int // asks in one request
	resources  []resource.Resource
	asks       map[int64]bool
	blacklist  map[string]bool
	kept       map[api.ContainerID]api.Container // granted, and not started
	ends       []api.ContainerStatus             // not acknowledged
	reported   int
	checkpoint []byte
	granted    int64
	runs       map[int64][]int // exit codes, by task
	places     map[int64][]string
	finish     api.Finish
}

func newFaultyCluster(nodes ...string) *faultyCluster {
	return &faultyCluster{nodes: nodes, kept: map[api.ContainerID]api.Container{}, runs: map[int64][]int{}, places: map[int64][]string{},
		end: func(api.Container) int { return 0 }, refuse: func(api.Container) error { return nil }, fault: func() error { return nil }}
}

func (f *faultyCluster) register(*http.Request, api.Registration) (api.Registered, error) {
	f.asks, f.blacklist, f.reported = map[int64]bool{}, map[string]bool{}, 0
	return api.Registered{Containers: slices.Collect(maps.Values(f.kept)), Completed: f.ends, Checkpoint: f.checkpoint}, nil
}

func (f *faultyCluster) allocate(_ *http.Request, r api.AllocateRequest) (reply api.AllocateResponse, err error) {
	if err := f.fault(); err != nil {
		return reply, err
	}
	if r.Checkpoint != nil {
		f.checkpoint = r.Checkpoint
	}
	f.ends = f.ends[f.reported:]
	for _, id := range r.Release {
		if c, ok := f.kept[id]; ok && f.wanted > 0 {
			f.complete(c, api.ExitPreempted)
		} else if ok {
			f.complete(c, api.ExitAborted)
		}
	}
	for _, node := range r.Blacklist {
		f.blacklist[node] = true
	}
	for _, node := range r.Unblacklist {
		delete(f.blacklist, node)
	}
	for _, ask := range r.Asks {
		f.asked = append(f.asked, ask)
		if ask.Count > 0 {
			f.asks[ask.RequestID] = true
		}
	}
	f.resources = append(f.resources, r.Resources...)
	f.largest = max(f.largest, len(r.Asks))
	node := f.nodes[slices.IndexFunc(f.nodes, func(n string) bool { return !f.blacklist[n] })]
	for _, index := range slices.Sorted(maps.Keys(f.asks)) {
		if len(f.kept) < 5 {
			f.granted++
			c := api.Container{ID: api.NewContainerID("application_1_1", 1, 0, f.granted), Node: node, NodeURL: f.url, RequestID: index, Token: "t"}
			f.kept[c.ID], reply.Allocated = c, append(reply.Allocated, c)
			delete(f.asks, index)
			if f.granted <= f.wanted {
				reply.Preempt = append(reply.Preempt, c.ID)
			}
		}
	}
	reply.Completed, reply.NodeCount, f.reported = f.ends, len(f.nodes), len(f.ends)
	return reply, f.fault()
}

func (f *faultyCluster) complete(c api.Container, code int) {
	delete(f.kept, c.ID)
	f.ends = append(f.ends, api.ContainerStatus{ID: c.ID, RequestID: c.RequestID, ExitCode: code, Diagnostics: "the cause"})
}

func (f *faultyCluster) start(r *http.Request, start api.StartRequest) (none struct{}, err error) {
	c, ok := f.kept[api.ContainerID(path.Base(r.URL.Path))]
	if !ok {
		return none, api.Errorf(api.AlreadyStarted, "used")
	} else if err := f.refuse(c); err != nil {
		return none, err
	} else if start.Launch.Env[indexEnv] != fmt.Sprint(c.RequestID) {
		return none, api.Errorf(api.BadRequest, "the wrong index")
	}
	code := f.end(c)
	f.runs[c.RequestID], f.places[c.RequestID] = append(f.runs[c.RequestID], code), append(f.places[c.RequestID], c.Node)
	f.complete(c, code)
	return none, nil
}

// run starts attempts until one finishes.
func (f *faultyCluster) run(t *testing.T, job Job) {
	mux := http.NewServeMux()
	mux.Handle(api.Prefix+"/master/register", httpd.JSONBody(f.register))
	mux.Handle(api.Prefix+"/master/allocate", httpd.JSONBody(f.allocate))
	mux.Handle(api.Prefix+"/containers/", httpd.JSONBody(f.start))
	mux.Handle(api.Prefix+"/master/finish", httpd.JSONBody(func(_ *http.Request, finish api.Finish) (none struct{}, err error) {
		f.finish = finish
		return none, nil
	}))
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.Lock()
		defer f.Unlock()
		mux.ServeHTTP(w, r)
	}))
	defer server.Close()
	f.url = server.URL
	ctx, cancel := context.WithTimeout(t.Context(), startTimeout)
	defer cancel()
	for {
		if err := Run(ctx, &api.Client{URL: server.URL}, job, func(string) {}); err == nil {
			return
		} else if !api.Refused(err, api.AttemptOver) {
			t.Fatal(err)
		}
	}
}

func TestEachTaskSucceedsOnceThroughFaults(t *testing.T) {
	seeds := uint64(8)
	if soak.On() {
		seeds = 200
	}
	for seed := range seeds {
		random, f := rand.New(rand.NewPCG(seed, 0)), newFaultyCluster("a:1", "b:1", "c:1")
		job := Job{Tasks: 1 + random.IntN(40), Retries: random.IntN(3)}
		f.fault = func() error {
			return map[int]error{0: api.Errorf(api.AttemptOver, "killed"), 1: api.Errorf(api.NotRegistered, "restarted")}[random.IntN(20)]
		}
		f.refuse = func(api.Container) error {
			return map[int]error{0: api.Errorf(api.InvalidToken, "expired"), 1: errors.New("broken")}[random.IntN(20)]
		}
		f.end = func(c api.Container) int {
			if len(f.runs[c.RequestID]) < job.Retries {
				return 1
			}
			return []int{0, 0, 0, 0, api.ExitAborted, api.ExitPreempted, api.ExitDisksFailed}[random.IntN(7)]
		}
		f.run(t, job)
		if f.finish.Status != api.Succeeded || len(f.runs) != job.Tasks {
			t.Fatalf("seed %d: %+v, with %d of %d tasks run", seed, f.finish, len(f.runs), job.Tasks)
		}
		for index, codes := range f.runs {
			if slices.Index(codes, 0) != len(codes)-1 {
				t.Errorf("seed %d: task %d ended with %v", seed, index, codes)
			}
		}
	}
}

func TestFailuresAreBounded(t *testing.T) {
	for code, runs := range map[int]int{3: 2, api.ExitPhysicalMemory: 2, api.ExitLost: 2 + maxLostEnds, api.ExitAborted: maxMishaps + 1} {
		random, f := rand.New(rand.NewPCG(1, 0)), newFaultyCluster("a:1")
		f.fault = func() error { return map[int]error{0: api.Errorf(api.AttemptOver, "killed")}[random.IntN(5)] }
		f.end = func(api.Container) int { return code }
		f.run(t, Job{Tasks: 1, Retries: 1})
		if want := fmt.Sprintf("on a:1) ended with exit code %d: the cause", code); f.finish.Status != api.Failed || len(f.runs[0]) != runs ||
			!strings.Contains(f.finish.Diagnostics, want) || !strings.Contains(f.finish.Diagnostics, "task 0") {
			t.Errorf("exit code %d: %+v after %d runs, want %d", code, f.finish, len(f.runs[0]), runs)
		}
	}
}

func TestWorkLeavesABadNode(t *testing.T) {
	f := newFaultyCluster("bad:1", "good:1")
	f.end = func(c api.Container) int { return map[string]int{"bad:1": 1}[c.Node] }
	f.run(t, Job{Tasks: 50, Retries: 1})
	if last := f.places[49]; f.finish.Status != api.Succeeded || !slices.Equal(f.places[0], f.nodes) || !slices.Equal(last, f.nodes[1:]) {
		t.Errorf("%+v; the first task ran on %v, and the last on %v", f.finish, f.places[0], last)
	}
}

func TestTasksAreAskedForAsOthersAreGranted(t *testing.T) {
	l := newLedger(Job{Tasks: askAhead + 50}, func(string) {})
	for _, want := range []int{askAhead, 30, 20, 0} {
		if r, err := l.request(); err != nil || len(r.Asks) != want {
			t.Fatalf("after %d grants: %d asks, %v; want %d", l.Next, len(r.Asks), err, want)
		}
		for range 30 {
			l.granted(api.Container{ID: api.NewContainerID("application_1_1", 1, 0, l.Next), RequestID: l.Next})
		}
	}
}

func TestAnImpossibleAskFailsTheJob(t *testing.T) {
	f := newFaultyCluster("a:1")
	f.fault = func() error { return api.Errorf(api.InvalidResourceRequest, "too large") }
	f.run(t, Job{Tasks: 1})
	if f.finish.Status != api.Failed || !strings.Contains(f.finish.Diagnostics, "too large") {
		t.Error(f.finish)
	}
}

func TestALargeJobArrivesWhole(t *testing.T) {
	noise := make([]byte, 2<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(noise)
	job := Job{Tasks: 2, Launch: api.Launch{Command: []string{"", "$HOME <LOG_DIR>\n", base64.StdEncoding.EncodeToString(noise[:300<<10])}}}
	s, err := job.Submission()
	if err != nil {
		t.Fatal(err)
	}
	if got, err := ReadJob(func(name string) string { return s.Master.Env[name] }); err != nil || !reflect.DeepEqual(got, job) {
		t.Errorf("the job changed on its way: %v", err)
	}
	job.Launch.Command[0] = base64.StdEncoding.EncodeToString(noise)
	if _, err := job.Submission(); err == nil {
		t.Error("a job that no environment can hold was taken")
	}
}

func TestTheFullestCheckpointFits(t *testing.T) {
	r, random := record{Next: MaxTasks, Open: map[int64]*task{}}, rand.New(rand.NewPCG(1, 0))
	for i := range int64(maxOpen) {
		node := fmt.Sprintf("node-%d.rack-%d.example.com:8042", random.IntN(10_000), random.IntN(500))
		index := i*100 + random.Int64N(100)
		r.Open[index] = &task{Failures: 1, FailedOn: node, Container: &api.Container{
			ID: api.NewContainerID("application_1700000000000_0001", 1, 3, random.Int64N(MaxTasks)), Node: node, NodeURL: "https://" + node, RequestID: index}}
	}
	if encoded, err := encode(firstVersion, r); err != nil || len(encoded) > 1<<20 {
		t.Errorf("%d bytes, %v", len(encoded), err)
	}
}

func TestFormatOne(t *testing.T) {
	read := func(name string) []byte {
		encoded, err := os.ReadFile("testdata/" + name)
		if err != nil {
			t.Fatal(err)
		}
		return encoded
	}
	job, err := decode[Job](read("job-v1.gz"))
	if want := (Job{Tasks: 3, Retries: 2, Size: api.Size{MemoryMB: 512, VCores: 1}, Launch: api.Launch{Command: []string{"true"}}}); err != nil || !reflect.DeepEqual(job, want) {
		t.Errorf("%+v, %v", job, err)
	}
	r, err := decode[record](read("checkpoint-v1.gz"))
	if want := (record{5, map[int64]*task{4: {&api.Container{ID: "c", Node: "n:1", RequestID: 4}, 1, 2, "m:1"}}, "why"}); err != nil || !reflect.DeepEqual(r, want) {
		t.Errorf("%+v, %v", r, err)
	}
	newer, _ := encode(runtimeVersion+1, job)
	if _, err := decode[json.RawMessage](newer); err == nil || !strings.Contains(err.Error(), "upgrade") {
		t.Errorf("a newer format gave %v", err)
	}
}
