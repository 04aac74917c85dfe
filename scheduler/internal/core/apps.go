package core

import (
	"cmp"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// App is an application as it is submitted, once it has been placed: Queue is a whole path.
type App struct {
	ID          api.AppID
	User, Queue string
	Priority    int
	MasterSize  api.Size
}

type app struct {
	App
	arrival  uint64
	priority int
	queue    *queue
	user     *user
	// An active application is within the limits on how many may run. An ended one may still use room.
	active, ended bool
	books
	containers []*Container
	earmarks   []*earmark

	master *Container
	// wantedMaster is nil unless it waits for one, which should not run on the nodes in avoid.
	wantedMaster   *api.Size
	avoid          []string
	masterEarmarks int
	stuck          bool // counted in stall.stuck

	requests map[requestKey]*request
	// open has the requests with containers to come, in order of service.
	open      []*request
	askCount  int
	blacklist map[string]bool

	member member
	// wants has the shapes for which it is worth another turn.
	wants shapes
	moved bool // in Scheduler.moved
	// passed counts the first open requests that have no room in their places.
	passed int
	wakeAt time.Time
	// watching has the places where new room should wake it. Each wakes it once, and is then in lapsed
	// until rewatch.
	watching, lapsed []string

	fair     fairApp
	capacity capacityApp
	affinity appAffinity
}

func oldestFirst(a, b *app) int { return cmp.Compare(a.arrival, b.arrival) }

// newestFirst gives its containers in the order in which they are preempted.
func (a *app) newestFirst() []*Container {
	return slices.SortedFunc(slices.Values(a.containers), cheapestFirst)
}

// demand gives the size and the number of a request's containers. A nil request is that for the master.
func (a *app) demand(r *request) (size api.Size, count int) {
	switch {
	case r != nil:
		return r.size, r.total
	case a.wantedMaster != nil:
		return *a.wantedMaster, 1
	}
	return api.Size{}, 0
}

// Admit checks a submission, and gives the queue that it goes to.
func (s *Scheduler) Admit(spec App) (queue string, err error) {
	s.refresh()
	leaf, err := s.resolve(spec.Queue)
	if err != nil {
		return "", err
	}
	spec.Queue = leaf.Path
	if spec.MasterSize != (api.Size{}) {
		_, err = s.checkSize(spec.MasterSize, leaf, nil)
	}
	if err == nil {
		_, err = s.policy.priority(spec, leaf)
	}
	if err == nil {
		err = s.policy.admit(spec, leaf, nil)
	}
	return leaf.Path, err
}

// AddApp takes an application that has been admitted, now or before a restart, and gives its queue.
// That is another if its own can no longer be had.
func (s *Scheduler) AddApp(spec App) (queue string) {
	a := s.apps[spec.ID]
	if a == nil {
		a = &app{App: spec, arrival: s.tick()}
		s.apps[spec.ID] = a
		s.enterWithPriority(a, s.leafOrFallback(spec.Queue))
	}
	return a.Queue
}

func (s *Scheduler) enterWithPriority(a *app, q *queue) {
	if priority, err := s.policy.priority(a.App, q.conf); err == nil {
		a.priority = priority
	}
	s.enter(a, q)
}

func (s *Scheduler) leafOrFallback(path string) *queue {
	for _, path := range []string{path, queues.DefaultPath} {
		if leaf, err := s.resolve(path); err == nil {
			return s.ensureQueue(leaf)
		}
	}
	var first *queue
	s.root.walk(func(q *queue) {
		if first == nil && !q.conf.IsParent {
			first = q
		}
	})
	if first != nil {
		return first
	}
	spare := *s.root.conf // a file may have only parents
	spare.Name, spare.Path, spare.Parent = "(unplaced)", "root.(unplaced)", s.root.conf
	spare.Children, spare.IsParent, spare.Dynamic = nil, false, true
	return s.ensureQueue(&spare)
}

// RemoveApp drops an application's asks. Its containers keep their room until they are freed.
func (s *Scheduler) RemoveApp(id api.AppID) {
	if a := s.apps[id]; a != nil {
		s.ClearAsks(id)
		s.dropMasterAsk(a)
		delete(s.apps, id)
		a.ended = true
		s.unwatch(a)
		s.leave(a)
		a.affinity.master, a.affinity.others = needs{}, needs{}
		s.prune(a.user)
	}
}

// Move puts an application in another leaf, with the containers that it has.
func (s *Scheduler) Move(id api.AppID, path string) error {
	a := s.apps[id]
	if a == nil {
		return nil
	}
	s.refresh()
	leaf, err := s.resolve(path)
	if err != nil || leaf.Path == a.Queue {
		return err
	}
	if s.queues[leaf.Path] == nil && s.conf.Queues.Kind == queues.Fair {
		return api.Errorf(api.BadRequest, "there is no queue %s, and a move does not make one", leaf.Path)
	}
	spec := a.App
	spec.Queue = leaf.Path
	if err := s.policy.admit(spec, leaf, a); err != nil {
		return err
	}
	s.dropEarmarks(a, func(*earmark) bool { return true })
	s.transfer(a, s.ensureQueue(leaf), func() {})
	return nil
}

// SetPriority changes an application's priority, and gives the one that it then has.
func (s *Scheduler) SetPriority(id api.AppID, priority int) (int, error) {
	a := s.apps[id]
	if a == nil {
		return priority, nil
	}
	spec := a.App
	spec.Priority = priority
	effective, err := s.policy.priority(spec, a.queue.conf)
	if err != nil {
		return a.priority, err
	}
	s.transfer(a, a.queue, func() { a.App, a.priority = spec, effective })
	return effective, nil
}

// QueueOf gives the path of an application's queue.
func (s *Scheduler) QueueOf(id api.AppID) string {
	if a := s.apps[id]; a != nil {
		return a.Queue
	}
	return ""
}

// Priority gives an application's priority, after its queue's default and the cluster's maximum.
func (s *Scheduler) Priority(id api.AppID) int {
	if a := s.apps[id]; a != nil {
		return a.priority
	}
	return 0
}

// AskMaster asks for an attempt's master. It goes to a node in avoid only if no other has room.
func (s *Scheduler) AskMaster(id api.AppID, avoid ...string) {
	if a := s.apps[id]; a != nil {
		s.dropMasterAsk(a)
		size := s.round(a.MasterSize, a.queue.conf)
		a.wantedMaster, a.avoid = &size, slices.Clone(avoid)
		a.want(size, 1)
		s.asked(a)
	}
}

func (s *Scheduler) dropMasterAsk(a *app) {
	if a.wantedMaster != nil {
		a.want(*a.wantedMaster, -1)
		a.wantedMaster, a.avoid = nil, nil
		s.asked(a)
	}
}

// asked follows a change in what an application asks for.
func (s *Scheduler) asked(a *app) {
	if len(a.watching) > 2*a.askCount+1 { // most are places that it no longer asks for
		s.unwatch(a)
	}
	s.trimEarmarks(a)
	s.wake(a)
	s.touch(a)
}

// Usage gives what an application uses and asks for, its master included.
func (s *Scheduler) Usage(id api.AppID) Usage {
	if a := s.apps[id]; a != nil {
		return a.usage
	}
	return Usage{}
}

func (a *app) want(size api.Size, count int) {
	a.book(func(b *books) { b.usage.want(size, count) })
}
