package core

import (
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// policy is what differs between FIFO, Fair and Capacity. A reload makes a new one.
type policy interface {
	rules() rules

	// resized follows a change in the cluster's size, or a call of resize. It comes before the next
	// decision, and all ranks and refusals are then worked out afresh.
	resized()
	// queueChanged follows the making or the removal of a dynamic queue.
	queueChanged(q *queue, added bool)

	// admit checks a submission, or a move if moved is set. The leaf may be yet to be made.
	admit(spec App, leaf *queues.Queue, moved *app) error
	priority(spec App, leaf *queues.Queue) (int, error)
	// added follows an application's entry into a leaf. It must call activate, at once or when a limit
	// allows, unless the application is active already, as after a move or a reload. removed follows its
	// exit. During both calls the queue's usage includes the application's. The queue's counts of
	// applications include it during added, and no longer during removed.
	added(a *app)
	removed(a *app)
	// changed follows each change in what an application uses or asks for, even once it has ended.
	changed(a *app)

	// A rank is read again whenever something below it has changed.
	rankQueue(q *queue) rank
	rankApp(a *app) rank
	allows(a *app, size api.Size, master bool) refusal
	// whyRefused says why an application is not active, or why allows refuses.
	whyRefused(a *app, size api.Size, master bool) string
	// delays gives how long a request insists on its hosts, and how much longer on its racks.
	delays(a *app, r *request) (rack, anywhere time.Duration)
	// reserves says whether the application may reserve one more node.
	reserves(a *app, size api.Size) bool
	// preempt warns containers, and says when to call it again even if nothing changes.
	preempt(now time.Time) (again time.Time)

	headroom(a *app) api.Size
	describe(q *queue, view *api.Queue)
}

// rules are a policy's constants.
type rules struct {
	// memoryOnly lets nodes be given more vcores than they have.
	memoryOnly bool
	// step is that in which sizes grow, if it is not the minimum.
	step api.Size
	// passesLimited lets a request go ahead of one that a limit or a delay holds back.
	passesLimited bool
	// breaksDeadlocks preempts masters when nothing else runs and none can go on.
	breaksDeadlocks bool
	// grace is from a warning to the kill. Without reviewEvery, preempt is never called.
	grace, reviewEvery time.Duration
}

// refusal names whose limit a container would pass; the zero value allows it. Containers of that size
// are then barred there until a container below that queue or user ends, or the policy calls reopen.
type refusal struct {
	queue *queue
	user  *user
}

func (r refusal) refused() bool { return r != refusal{} }

func (s *Scheduler) newPolicy() policy {
	switch s.conf.Queues.Kind {
	case queues.Fair:
		return newFairPolicy(s)
	case queues.Capacity:
		return newCapacityPolicy(s)
	default:
		return fifoPolicy{s}
	}
}
