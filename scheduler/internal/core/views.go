package core

import (
	"fmt"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Headroom is how much more an application could get.
func (s *Scheduler) Headroom(id api.AppID) api.Size {
	a := s.apps[id]
	if a == nil {
		return api.Size{}
	}
	s.refresh()
	return s.policy.headroom(a)
}

// Waiting says why an application does not have all that it asks for, or is empty.
func (s *Scheduler) Waiting(id api.AppID) string {
	a := s.apps[id]
	switch {
	case a == nil || a.usage.PendingContainers == 0:
		return ""
	case s.recovering:
		return "the resource manager has restarted, and waits for its nodes to report"
	case s.usableNodes == 0:
		return "no node is usable"
	}
	s.refresh()
	var r *request
	if a.wantedMaster == nil {
		r = a.open[0]
	}
	size, _ := a.demand(r)
	switch {
	case a.promised != api.Size{}:
		return fmt.Sprintf("containers are being preempted to free %s for it", describe(a.promised))
	case len(a.earmarks) > 0:
		return fmt.Sprintf("it has reserved %s, and waits for %s to come free there", a.earmarks[0].node.ID, describe(a.earmarks[0].size))
	case !a.active || s.policy.allows(a, size, r == nil).refused():
		return s.policy.whyRefused(a, size, r == nil)
	case !s.hasRoom(size):
		return s.whyNoRoom(size, r == nil)
	case !a.wakeAt.IsZero() && r != nil && len(r.local) > 0:
		return "it waits a little for room on the hosts or racks that it prefers"
	case a.affinity.waiting:
		return "it waits for room on a node that has its resources (" + affinityKey + "max-wait-ms)"
	case r != nil && !r.strict && len(a.blacklist) > 0:
		return fmt.Sprintf("only nodes on its blacklist have %s free", describe(size))
	}
	return fmt.Sprintf("no node in the places that it insists on has %s free", describe(size))
}

func (s *Scheduler) whyNoRoom(size api.Size, master bool) string {
	why := fmt.Sprintf("no node has %s free", describe(size))
	if master {
		why += " for its master"
	}
	if s.root.usage.ReservedContainers > 0 {
		why += ", apart from room that is reserved for others"
	}
	return why
}

// Queues returns the root queue.
func (s *Scheduler) Queues() api.Queue {
	s.refresh()
	return s.view(s.root)
}

func (s *Scheduler) view(q *queue) api.Queue {
	view := api.Queue{
		Path: q.conf.Path, State: "RUNNING", Leaf: !q.conf.IsParent, Dynamic: q.conf.Dynamic,
		Used: q.usage.Used, Pending: q.usage.Pending, Reserved: q.usage.Reserved, MasterUsed: q.masters.Used,
		Containers: q.usage.Containers, PendingContainers: q.usage.PendingContainers, ReservedContainers: q.usage.ReservedContainers,
		MaxAllocation: smaller(s.MaxAllocation(), s.largestIn(q.conf)),
	}
	for a := range q.residents {
		if !a.active || a.wantedMaster != nil {
			view.PendingApps++
		}
	}
	for _, child := range q.children {
		below := s.view(child)
		view.Children = append(view.Children, below)
		view.PendingApps += below.PendingApps
	}
	slices.SortFunc(view.Children, func(a, b api.Queue) int { return strings.Compare(a.Path, b.Path) })
	view.ActiveApps = q.apps - view.PendingApps
	s.policy.describe(q, &view)
	return view
}
