package scheduler

import (
	"maps"
	"strings"

	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// yarnCapacity gives the Capacity scheduler's queues the shape that they have in YARN's replies.
type yarnCapacity struct{ conf *queues.Config }

// root is Hadoop's CapacitySchedulerInfo, which has but a few of a queue's fields.
func (y yarnCapacity) root(root api.Queue) object {
	all, info := y.queue(root, 0), object{"type": "capacityScheduler"}
	for _, field := range []string{
		"queueName", "queuePath", "capacity", "usedCapacity", "maxCapacity", "weight", "normalizedWeight", "queues", "capacities",
		"queuePriority", "orderingPolicyInfo", "mode", "isAbsoluteResource", "queueType", "creationMethod", "maxParallelApps", "maximumAllocation",
	} {
		info[field] = all[field]
	}
	return info
}

// yarnPercent has the precision of Hadoop's floats, so that 0.3 gives 30.
func yarnPercent(fraction float64) float32 { return float32(100 * fraction) }

// queue is Hadoop's CapacitySchedulerQueueInfo. weights is the sum of its own weight and its siblings'.
func (y yarnCapacity) queue(q api.Queue, weights float64) object {
	c := q.Capacity
	shape := object{
		"capacity": yarnPercent(c.Capacity), "maxCapacity": yarnPercent(c.MaxCapacity), "usedCapacity": yarnPercent(c.UsedCapacity),
		"absoluteCapacity": yarnPercent(c.AbsoluteCapacity), "absoluteMaxCapacity": yarnPercent(c.AbsoluteMaxCapacity),
		"absoluteUsedCapacity": yarnPercent(c.AbsoluteUsedCapacity), "weight": -1, "normalizedWeight": 0,
	}
	if c.Mode == "weight" {
		shape["weight"] = q.Weight
		if weights > 0 {
			shape["normalizedWeight"] = float32(q.Weight / weights)
		}
	}
	partition := object{"partitionName": "", "maxAMLimitPercentage": yarnPercent(c.MasterShare), "effectiveMinResource": q.Min, "effectiveMaxResource": q.Max}
	partition["configuredMinResource"], partition["configuredMaxResource"] = y.configured(q.Path)
	maps.Copy(partition, shape)
	usage := object{"partitionName": "", "used": q.Used, "reserved": q.Reserved, "pending": q.Pending}
	maps.Copy(shape, object{
		"queueName": q.Path[strings.LastIndex(q.Path, ".")+1:], "queuePath": q.Path, "state": q.State, "mode": c.Mode,
		"queueType": "parent", "creationMethod": "static", "isAbsoluteResource": c.Mode == "absolute", "hideReservationQueues": false,
		"queuePriority": c.Priority, "orderingPolicyInfo": q.Policy, "maxParallelApps": yarnMaxApps(q), "maximumAllocation": q.MaxAllocation,
		"numApplications": q.ActiveApps + q.PendingApps, "resourcesUsed": q.Used, "minEffectiveCapacity": q.Min, "maxEffectiveCapacity": q.Max,
		"allocatedContainers": q.Containers, "pendingContainers": q.PendingContainers, "reservedContainers": q.ReservedContainers,
		"capacities": object{"queueCapacitiesByPartition": []object{partition}}, "resources": yarnUsage(usage), "nodeLabels": []string{"*"},
	})
	if q.Dynamic {
		shape["creationMethod"] = "dynamicLegacy"
		if c.Mode == "weight" {
			shape["creationMethod"] = "dynamicFlexible"
		}
	}
	if q.Leaf {
		usage["amUsed"], usage["amLimit"] = q.MasterUsed, y.limit(q.MasterMax)
		maps.Copy(shape, y.leaf(q))
		return shape
	}
	var sum float64
	for _, child := range q.Children {
		if child.Capacity.Mode == "weight" {
			sum += child.Weight
		}
	}
	shape["queues"] = yarnChildren(q, func(child api.Queue) object { return y.queue(child, sum) })
	return shape
}

// leaf is what Hadoop's CapacitySchedulerLeafQueueInfo adds.
func (y yarnCapacity) leaf(q api.Queue) object {
	c, masterMax := q.Capacity, y.limit(q.MasterMax)
	var users []object
	for _, u := range c.Users {
		users = append(users, object{
			"username": u.Name, "userWeight": u.Weight, "resourcesUsed": u.Used, "AMResourceUsed": u.MasterUsed, "userResourceLimit": y.limit(u.Limit),
			"numActiveApplications": u.ActiveApps, "numPendingApplications": u.PendingApps, "isActive": u.Pending != api.Size{},
			"resources": yarnUsage(object{"partitionName": "", "used": u.Used, "pending": u.Pending, "reserved": u.Reserved, "amUsed": u.MasterUsed, "amLimit": masterMax}),
		})
	}
	return object{
		"type": "capacitySchedulerLeafQueueInfo", "queueType": "leaf", "isAutoCreatedLeafQueue": q.Dynamic,
		"numActiveApplications": q.ActiveApps, "numPendingApplications": q.PendingApps, "numContainers": q.Containers,
		"maxApplications": c.MaxApps, "maxApplicationsPerUser": c.MaxAppsPerUser, "defaultPriority": c.DefaultPriority,
		"userLimit": c.UserLimitPercent, "userLimitFactor": c.UserLimitFactor, "users": httpd.YarnList("users", "user", users)["users"],
		"configuredMaxAMResourceLimit": c.MasterShare, "AMResourceLimit": masterMax, "usedAMResource": q.MasterUsed,
		"preemptionDisabled": !q.Preemptable, "intraQueuePreemptionDisabled": true, "maxApplicationLifetime": -1, "defaultApplicationLifetime": -1,
	}
}

func yarnUsage(usage object) object { return object{"resourceUsagesByPartition": []object{usage}} }

// limit has one vcore where only memory counts, as in Hadoop.
func (y yarnCapacity) limit(size api.Size) api.Size {
	if !y.conf.Capacity.Dominant {
		size.VCores = min(size.MemoryMB, 1)
	}
	return size
}

// configured gives a queue's guarantee and maximum as far as the file has them in absolute sizes.
func (y yarnCapacity) configured(path string) (least, most api.Size) {
	q, err := y.conf.Resolve(path)
	if err != nil { // a reload has just removed it
		return least, most
	}
	absolute := func(p queues.Part) int64 {
		if p.Unit != queues.InAbsolute {
			return 0
		}
		return int64(p.Value)
	}
	size := func(p queues.Portion) api.Size {
		return api.Size{MemoryMB: absolute(p.Memory), VCores: absolute(p.VCores)}
	}
	return size(q.Capacity.Guarantee), size(q.Capacity.Max)
}
