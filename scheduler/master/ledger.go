package master

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// maxOpen bounds the tasks that run at once, and with them the checkpoint.
	maxOpen = 10_000
	// askAhead is how many tasks that have never had a container are asked for at once.
	askAhead = 1_000
	// maxAsks keeps a request well within the limit of its body.
	maxAsks = 20_000
	// maxMishaps ends a task that takes its node down with it, or that no node will start.
	maxMishaps = 20
	// A command may itself exit with the number of api.ExitLost. So after maxLostEnds mishaps, that code
	// counts as the task's own failure.
	maxLostEnds = 2
)

// task is one that has not yet succeeded, and for which, or for a later one, a container has been granted.
type task struct {
	// Container is nil while the task waits for one. It has no token.
	Container *api.Container `json:"container,omitempty"`
	Failures  int            `json:"failures,omitempty"`
	// Mishaps counts the ends that were not the task's fault.
	Mishaps  int    `json:"mishaps,omitempty"`
	FailedOn string `json:"failed_on,omitempty"`
}

// record is the checkpoint. A container is in it before it is started, and its end before that is
// acknowledged, so a later attempt neither repeats work nor overlooks a failure.
type record struct {
	// Each task below Next has succeeded, unless it is Open.
	Next int64           `json:"next"`
	Open map[int64]*task `json:"open"`
	// Failure says why the job has failed.
	Failure string `json:"failure,omitempty"`
}

// ledger decides what to ask for and what to start. It does no I/O.
type ledger struct {
	record
	job    Job
	notify func(string)

	changed   bool    // since the last checkpoint
	asked     int64   // the tasks from Next to here have been asked for
	again     []int64 // open tasks to ask for
	served    []int64 // tasks whose grant has left asks at the other places
	described bool    // the resource manager knows the job's resources
	givenBack []api.ContainerID
	refused   map[api.ContainerID]error // given back, since they did not start
	nodes     blacklist
}

func newLedger(job Job, notify func(string)) *ledger {
	return &ledger{record: record{Open: map[int64]*task{}}, job: job, notify: notify,
		refused: map[api.ContainerID]error{}, nodes: blacklist{strikes: map[string]int{}}}
}

func (l *ledger) succeeded() int { return int(l.Next) - len(l.Open) }

func (l *ledger) over() bool { return l.Failure != "" || l.succeeded() == l.job.Tasks }

func (l *ledger) containers() (all []api.Container) {
	for _, t := range l.Open {
		if t.Container != nil {
			all = append(all, *t.Container)
		}
	}
	return all
}

// askAgain queues the asks and the blacklist again, since each registration makes the resource manager drop them.
func (l *ledger) askAgain() {
	l.asked, l.again, l.served = l.Next, nil, nil
	l.changed, l.described, l.nodes.sent = l.Next > 0, false, nil
	l.givenBack = slices.Collect(maps.Keys(l.refused))
	for index, t := range l.Open {
		if t.Container == nil {
			l.again = append(l.again, index)
		}
	}
}

// request takes what there is to tell the resource manager.
func (l *ledger) request() (r api.AllocateRequest, err error) {
	limit := min(int64(l.job.Tasks), l.Next+min(askAhead, int64(maxOpen-len(l.Open))))
	for l.asked = max(l.asked, l.Next); l.asked < limit; l.asked++ {
		l.again = append(l.again, l.asked)
	}
	// Asks are taken back first, since a task may be in both lists.
	for ; len(l.served) > 0 && len(r.Asks) < maxAsks; l.served = l.served[1:] {
		r.Asks = l.job.asks(r.Asks, l.served[0], 0)
	}
	for ; len(l.again) > 0 && len(r.Asks) < maxAsks; l.again = l.again[1:] {
		if index := l.again[0]; index >= l.Next || l.waits(index) {
			r.Asks = l.job.asks(r.Asks, index, 1)
		}
	}
	if !l.described {
		r.Resources, l.described = nodeapi.Bare(l.job.Launch.Resources), true
	}
	r.Progress, r.Release = float64(l.succeeded())/float64(l.job.Tasks), l.givenBack
	r.Blacklist, r.Unblacklist = l.nodes.changes(l.Open)
	if l.changed {
		r.Checkpoint, err = encode(firstVersion, l.record)
	}
	l.givenBack, l.changed = nil, false
	return r, err
}

func (l *ledger) waits(index int64) bool {
	return l.Open[index] != nil && l.Open[index].Container == nil
}

// granted reports whether the container is one to start.
func (l *ledger) granted(c api.Container) bool {
	for ; l.Next <= c.RequestID && c.RequestID < int64(l.job.Tasks); l.Next++ {
		l.Open[l.Next] = &task{}
	}
	switch t := l.Open[c.RequestID]; {
	case t == nil || t.Container != nil && t.Container.ID != c.ID:
		l.givenBack = append(l.givenBack, c.ID)
		return false
	case t.Container == nil:
		kept := c
		kept.Token = ""
		t.Container, l.changed = &kept, true
		if len(l.job.Places) > 0 {
			l.served = append(l.served, c.RequestID)
		}
	}
	return c.Token != "" && l.refused[c.ID] == nil
}

func (l *ledger) taskIn(id api.ContainerID, index int64) *task {
	if t := l.Open[index]; t != nil && t.Container != nil && t.Container.ID == id {
		return t
	}
	return nil
}

// notStarted gives a container back. Its task runs again only after the container's end is reported, since
// it may have started after all, with only the answer lost.
func (l *ledger) notStarted(c api.Container, err error) {
	if l.taskIn(c.ID, c.RequestID) != nil {
		l.refused[c.ID] = err
		l.givenBack = append(l.givenBack, c.ID)
	}
}

func (l *ledger) ended(end api.ContainerStatus) {
	t := l.taskIn(end.ID, end.RequestID)
	if t == nil { // a repeat, or one that was never started
		if l.waits(end.RequestID) || end.RequestID >= l.Next && end.RequestID < l.asked {
			l.again = append(l.again, end.RequestID) // its grant may have ended unseen
		}
		return
	}
	node, refusal := t.Container.Node, l.refused[end.ID]
	delete(l.refused, end.ID)
	t.Container, l.changed = nil, true
	if end.ExitCode == 0 {
		delete(l.Open, end.RequestID)
		delete(l.nodes.strikes, node)
		return
	}
	what := fmt.Sprintf("task %d (%s on %s) %s", end.RequestID, end.ID, node, describe(end, refusal))
	preempted := end.ExitCode == api.ExitPreempted || errors.Is(refusal, errWanted)
	switch {
	case preempted:
	case isMishap(end, refusal, t.Mishaps):
		t.Mishaps++
	default:
		t.Failures++
	}
	if !preempted && !api.Refused(refusal, api.InvalidToken) {
		t.FailedOn = node
		l.nodes.strikes[node]++
	}
	if t.Failures > l.job.Retries || t.Mishaps > maxMishaps {
		if tries := t.Failures + t.Mishaps; tries > 1 {
			what = fmt.Sprintf("after %d tries, %s", tries, what)
		}
		l.Failure = cmp.Or(l.Failure, what)
		return
	}
	l.notify("running again: " + what)
	l.again = append(l.again, end.RequestID)
}

func isMishap(end api.ContainerStatus, refusal error, earlier int) bool {
	if api.Refused(refusal, api.BadRequest) || api.Refused(refusal, api.TooLarge) || api.Refused(refusal, api.Forbidden) {
		return false
	}
	return refusal != nil || end.ExitCode == api.ExitLost && earlier < maxLostEnds ||
		slices.Contains([]int{api.ExitAborted, api.ExitDisksFailed, api.ExitKilledByRM}, end.ExitCode)
}

func describe(end api.ContainerStatus, refusal error) string {
	switch why := strings.TrimSpace(end.Diagnostics); {
	case refusal != nil:
		return "did not start: " + refusal.Error()
	case why == "":
		return fmt.Sprintf("ended with exit code %d", end.ExitCode)
	default:
		return fmt.Sprintf("ended with exit code %d: %s", end.ExitCode, why)
	}
}
