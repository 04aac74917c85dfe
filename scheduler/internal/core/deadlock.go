package core

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// deadlockPatience is YARN's wait before a preemption. Meanwhile a node may join, or a master give up.
const deadlockPatience = 15 * time.Second

// stall is a cluster on which only masters run, and each waits for a container. Their share cannot
// rule that out: the room that they leave may be too small for any that they ask for.
type stall struct {
	deadline time.Time
	// victims counts the preempted masters that still use room. No master starts until it is free.
	victims int
	// stuck counts the applications whose master runs and waits for a container.
	stuck int
}

func (s *stall) note(a *app) {
	if stuck := a.master != nil && len(a.open) > 0; stuck && !a.stuck {
		a.stuck = true
		s.stuck++
	} else if !stuck && a.stuck {
		a.stuck = false
		s.stuck--
	}
}

func (s *Scheduler) stalled() bool {
	masters := s.root.masters.Containers
	return s.rules.breaksDeadlocks && masters > 1 && s.root.usage.Containers == masters && s.stall.stuck == masters && s.stall.victims == 0
}

// breakDeadlock takes the fewest masters that stand in the way of the oldest application that can be
// helped. They are all younger than it, so two applications never take turns at this.
func (s *Scheduler) breakDeadlock() {
	changed := s.preemption.unreviewed
	if s.rules.breaksDeadlocks {
		s.preemption.unreviewed = false
	}
	switch {
	case !s.stalled():
		s.stall.deadline = time.Time{}
	case s.stall.deadline.IsZero() && changed:
		s.stall.deadline = s.now.Add(deadlockPatience)
	}
	if s.stall.deadline.IsZero() || s.now.Before(s.stall.deadline) {
		return
	}
	s.stall.deadline = time.Time{}
	for _, a := range slices.SortedFunc(maps.Values(s.apps), oldestFirst) {
		if !a.stuck {
			continue
		}
		victims := s.fewestInTheWay(a)
		for _, c := range victims {
			c.fate = killed
			c.bookDoom(1)
		}
		if victims != nil {
			s.stall.victims = len(victims)
			s.plan.Preempt = append(s.plan.Preempt, victims...)
			return
		}
	}
}

func (s *Scheduler) fewestInTheWay(a *app) (fewest []*Container) {
	for _, n := range s.nodeList {
		way := n.inTheWay(a, s.counted(a.open[0].size))
		if way != nil && (fewest == nil || cmp.Or(cmp.Compare(len(way), len(fewest)), youngestFirst(way[0], fewest[0])) < 0) {
			fewest = way
		}
	}
	return fewest
}

func youngestFirst(a, b *Container) int { return cmp.Compare(b.app.arrival, a.app.arrival) }

// inTheWay gives the containers of younger applications without which its first request would fit, or nil.
func (n *node) inTheWay(a *app, size api.Size) []*Container {
	if !n.usable || len(n.containers) == 0 || !a.allows(a.open[0], n) {
		return nil
	}
	room := add(n.Total, n.used, -1)
	containers := slices.SortedFunc(slices.Values(n.containers), youngestFirst)
	for i, c := range containers {
		if c.app.arrival <= a.arrival {
			break
		}
		room = add(room, c.Size, 1)
		if fits(size, larger(room, api.Size{})) {
			return containers[:i+1]
		}
	}
	return nil
}
