package core

import (
	"maps"
	"slices"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

func (p *capacityPolicy) describe(q *queue, view *api.Queue) {
	conf, c := &q.conf.Capacity, &q.capacity
	view.Min, view.Max = c.guarantee, c.most
	view.Share, view.SteadyShare = c.guarantee, c.guarantee
	view.Preemptable = p.settings.Preemption.Enabled && !conf.DisablePreemption
	if conf.ParallelApps < queues.Unlimited {
		view.MaxRunningApps = new(conf.ParallelApps)
	}
	if conf.Stopped && q.apps > 0 {
		view.State = "DRAINING"
	} else if conf.Stopped {
		view.State = "STOPPED"
	}
	figures := &api.QueueCapacity{
		Mode: conf.Guarantee.Memory.Unit.String(), Priority: conf.Priority, Capacity: 1, MaxCapacity: 1,
		AbsoluteCapacity: c.fraction, AbsoluteMaxCapacity: c.mostFraction,
		UsedCapacity: p.usedCapacity(q), AbsoluteUsedCapacity: p.dominant(q.charged()),
	}
	view.Capacity = figures
	if q.parent != nil {
		figures.Capacity = fractionOf(c.fraction, q.parent.capacity.fraction)
		figures.MaxCapacity = fractionOf(c.mostFraction, q.parent.capacity.mostFraction)
	}
	if conf.Guarantee.Memory.Unit == queues.InWeight {
		view.Weight = conf.Guarantee.Memory.Value
	}
	switch {
	case q.conf.IsParent && conf.ByPriority:
		view.Policy = "priority-utilization"
	case q.conf.IsParent:
		view.Policy = "utilization"
	default:
		p.describeLeaf(q, view)
	}
}

func (p *capacityPolicy) describeLeaf(q *queue, view *api.Queue) {
	conf, figures := &q.conf.Capacity, view.Capacity
	view.Policy, view.MasterMax = "fifo", p.masterLimit(q)
	if conf.FairOrder {
		view.Policy = "fair"
	}
	figures.MaxApps, figures.MaxAppsPerUser = p.maxApps(q)
	figures.UserLimitPercent, figures.UserLimitFactor = conf.MinUserPercent, conf.UserLimitFactor
	figures.MasterShare, figures.DefaultPriority = conf.MasterShare, conf.DefaultPriority
	for _, name := range slices.Sorted(maps.Keys(q.users)) {
		if u := q.users[name]; u.apps > 0 {
			figures.Users = append(figures.Users, api.QueueUser{
				Name: name, Weight: u.weight(), Used: u.usage.Used, Limit: p.userLimit(u), MasterUsed: u.masters.Used,
				Pending: u.usage.Pending, Reserved: u.usage.Reserved, ActiveApps: u.capacity.started, PendingApps: u.apps - u.capacity.started,
			})
		}
	}
}
