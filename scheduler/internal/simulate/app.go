package simulate

import (
	"container/heap"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// app behaves as the built-in master does: it runs preempted work again, and its containers outlive
// a preempted master.
type app struct {
	AppResult
	spec    *Apps
	id      api.AppID
	arrival time.Duration
	asks    []api.Ask
	needs   []need
	tally   *tally

	master *core.Container
	// masterAsked is when it last asked for a master.
	masterAsked time.Duration
	// waiting has the containers yet to be granted, oldest first. unfinished counts the running ones too.
	waiting    []asked
	unfinished int
	listed     bool // in simulation.asking
	latest     *ending
	killed     map[*core.Container]bool // those that an ending still has
}

type asked struct {
	at    time.Duration
	count int
}

func (s *simulation) user(spec *Apps) queues.User {
	if spec.Groups != nil {
		return queues.User{Name: spec.User, Groups: spec.Groups}
	}
	return s.core.Config().Queues.User(spec.User, func(name string) []string {
		if _, known := s.groups[name]; !known && s.lookup != nil {
			s.groups[name] = s.lookup(name)
		}
		return s.groups[name]
	})
}

func (s *simulation) arrive(a *app) {
	s.progressed()
	spec := core.App{ID: a.id, User: a.spec.User, Priority: a.spec.Priority}
	if m := a.spec.Master; m != nil {
		spec.MasterSize = api.Size{MemoryMB: m.MemoryMB, VCores: m.VCores}
	}
	var err error
	if spec.Queue, err = s.core.Config().Queues.Admit(s.user(a.spec), a.spec.Queue); err == nil {
		spec.Queue, err = s.core.Admit(spec)
	}
	if err != nil {
		a.State, a.Reason = Rejected, err.Error()
		return
	}
	a.State, a.Queue = Waiting, s.core.AddApp(spec)
	if s.tallies[a.Queue] == nil {
		s.tallies[a.Queue] = new(tally)
	}
	a.tally = s.tallies[a.Queue]

	var keys []inventory.Key
	for _, r := range a.spec.Resources {
		n := r.need(a.spec.User, string(a.id))
		a.needs = append(a.needs, n)
		keys = append(keys, n.key)
	}
	s.core.SetResources(a.id, false, keys)
	if a.spec.Master != nil {
		s.askMaster(a)
		return
	}
	s.want(a, a.spec.Containers)
	s.ask(a) // at once, so that one that is refused takes no later arrival's place
	s.finishIfDone(a)
}

func (s *simulation) askMaster(a *app) {
	a.masterAsked = s.now
	s.core.AskMaster(a.id)
}

func (s *simulation) want(a *app, count int) {
	if count > 0 {
		a.waiting = append(a.waiting, asked{s.now, count})
		a.Pending += count
	}
	if !a.listed && a.Pending > 0 {
		a.listed = true
		s.asking = append(s.asking, a)
	}
}

func (s *simulation) ask(a *app) {
	listed := a.listed
	a.listed = false
	if !listed || a.spec.Master != nil && a.master == nil {
		return
	}
	for i := range a.asks {
		a.asks[i].Count = min(a.Pending, maxContainers)
	}
	if err := s.core.Ask(a.id, a.asks); err != nil {
		s.leave(a)
		a.State, a.Reason, a.Pending = Rejected, err.Error(), 0
	}
}

func (s *simulation) start(c *core.Container) {
	a, since := s.byID[c.App], time.Duration(0)
	first := a.State == Waiting
	if first {
		a.State, a.StartedAt = Running, new(s.now.Seconds())
	}
	var fetched int64
	if c.Master {
		a.master, since = c, a.masterAsked
		if first {
			s.want(a, a.spec.Containers)
		} else {
			s.want(a, 0)
		}
	} else {
		a.Pending, since = a.Pending-1, a.waiting[0].at
		a.waiting[0].count--
		if a.waiting[0].count == 0 {
			a.waiting = a.waiting[1:]
		}
		if len(a.needs) > 0 {
			s.useCache(c.Node, func(cache *cache) { fetched = cache.take(a.needs) })
		}
	}
	a.Running, s.lastChange = a.Running+1, s.now
	a.tally.grant(c, s.now, s.now-since, fetched)
	s.total.grant(c, s.now, s.now-since, fetched)

	// A master lasts as long as its work, or for the duration if it has none.
	if a.spec.Duration > 0 && (!c.Master || a.spec.Containers == 0) {
		if at := s.now + seconds(a.spec.Duration); a.latest == nil || a.latest.at != at {
			a.latest = &ending{at: at, app: a}
			heap.Push(&s.endings, dueEnding{at, s.total.Allocations, a.latest})
		}
		a.latest.containers = append(a.latest.containers, c)
	}
	if c.Master && a.spec.Containers > 0 {
		s.finishIfDone(a) // its work may have ended while it had no master
	}
}

func (s *simulation) end(e *ending) {
	a := e.app
	if a.latest == e {
		a.latest = nil
	}
	for _, c := range e.containers {
		if a.killed[c] {
			delete(a.killed, c)
			continue
		}
		s.progressed()
		if !c.Master {
			s.free(a, c)
			a.unfinished--
			a.Finished++
		}
		s.finishIfDone(a)
	}
}

func (s *simulation) finishIfDone(a *app) {
	if a.unfinished == 0 && (a.spec.Master == nil || a.master != nil) {
		s.leave(a)
		a.State, a.FinishedAt = Finished, new(s.now.Seconds())
	}
}

func (s *simulation) leave(a *app) {
	s.core.RemoveApp(a.id)
	if a.master != nil {
		s.free(a, a.master)
	}
}

func (s *simulation) free(a *app, c *core.Container) {
	s.core.Free(c)
	s.freed = true
	a.Running, s.lastChange = a.Running-1, s.now
	a.tally.use(c.Size, -1, s.now)
	s.total.use(c.Size, -1, s.now)
	if c.Master {
		a.master = nil
	} else if len(a.needs) > 0 {
		s.useCache(c.Node, func(cache *cache) { cache.drop(a.needs) })
	}
}

func (s *simulation) preempt(c *core.Container) {
	a := s.byID[c.App]
	if a.State != Running {
		return
	}
	s.free(a, c)
	a.Preempted++
	a.tally.Preemptions++
	s.total.Preemptions++
	s.idle.preemptions++
	if a.spec.Duration > 0 {
		if a.killed == nil {
			a.killed = map[*core.Container]bool{}
		}
		a.killed[c] = true
	}
	if c.Master {
		s.core.ClearAsks(a.id)
		s.askMaster(a)
	} else {
		s.want(a, 1)
	}
}
