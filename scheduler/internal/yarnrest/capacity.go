package yarnrest

import (
	"maps"
	"strings"

	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// capacityShaper gives the Capacity scheduler's queues the shape that they have in YARN's replies.
type capacityShaper struct{ conf *queues.Config }

// root is Hadoop's CapacitySchedulerInfo, which has but a few of a queue's fields.
func (s capacityShaper) root(root api.Queue) object {
	all, info := s.queue(root, 0), object{"type": "capacityScheduler"}
	for _, field := range []string{
		"queueName", "queuePath", "capacity", "usedCapacity", "maxCapacity", "weight", "normalizedWeight", "queues", "capacities",
		"queuePriority", "orderingPolicyInfo", "mode", "isAbsoluteResource", "queueType", "creationMethod", "maxParallelApps", "maximumAllocation",
	} {
		info[field] = all[field]
	}
	return info
}

// percent has the precision of Hadoop's floats, so that 0.3 gives 30.
func percent(fraction float64) float32 { return float32(100 * fraction) }

// queue is Hadoop's CapacitySchedulerQueueInfo. weights is the sum of its own weight and its siblings'.
func (s capacityShaper) queue(q api.Queue, weights float64) object {
	c := q.Capacity
	shape := object{
		"capacity": percent(c.Capacity), "maxCapacity": percent(c.MaxCapacity), "usedCapacity": percent(c.UsedCapacity),
		"absoluteCapacity": percent(c.AbsoluteCapacity), "absoluteMaxCapacity": percent(c.AbsoluteMaxCapacity),
		"absoluteUsedCapacity": percent(c.AbsoluteUsedCapacity), "weight": -1, "normalizedWeight": 0,
	}
	if c.Mode == "weight" {
		shape["weight"] = q.Weight
		if weights > 0 {
			shape["normalizedWeight"] = float32(q.Weight / weights)
		}
	}
	partition := object{"partitionName": "", "maxAMLimitPercentage": percent(c.MasterShare), "effectiveMinResource": q.Min, "effectiveMaxResource": q.Max}
	partition["configuredMinResource"], partition["configuredMaxResource"] = s.configured(q.Path)
	maps.Copy(partition, shape)
	usage := object{"partitionName": "", "used": q.Used, "reserved": q.Reserved, "pending": q.Pending}
	maps.Copy(shape, object{
		"queueName": q.Path[strings.LastIndex(q.Path, ".")+1:], "queuePath": q.Path, "state": q.State, "mode": c.Mode,
		"queueType": "parent", "creationMethod": "static", "isAbsoluteResource": c.Mode == "absolute", "hideReservationQueues": false,
		"queuePriority": c.Priority, "orderingPolicyInfo": q.Policy, "maxParallelApps": maxApps(q), "maximumAllocation": q.MaxAllocation,
		"numApplications": q.ActiveApps + q.PendingApps, "resourcesUsed": q.Used, "minEffectiveCapacity": q.Min, "maxEffectiveCapacity": q.Max,
		"allocatedContainers": q.Containers, "pendingContainers": q.PendingContainers, "reservedContainers": q.ReservedContainers,
		"capacities": object{"queueCapacitiesByPartition": []object{partition}}, "resources": usageShape(usage), "nodeLabels": []string{"*"},
	})
	if q.Dynamic {
		shape["creationMethod"] = "dynamicLegacy"
		if c.Mode == "weight" {
			shape["creationMethod"] = "dynamicFlexible"
		}
	}
	if q.Leaf {
		usage["amUsed"], usage["amLimit"] = q.MasterUsed, s.limit(q.MasterMax)
		maps.Copy(shape, s.leaf(q))
		return shape
	}
	var sum float64
	for _, child := range q.Children {
		if child.Capacity.Mode == "weight" {
			sum += child.Weight
		}
	}
	shape["queues"] = childShapes(q, func(child api.Queue) object { return s.queue(child, sum) })
	return shape
}

// leaf is what Hadoop's CapacitySchedulerLeafQueueInfo adds.
func (s capacityShaper) leaf(q api.Queue) object {
	c, masterMax := q.Capacity, s.limit(q.MasterMax)
	var users []object
	for _, u := range c.Users {
		users = append(users, object{
			"username": u.Name, "userWeight": u.Weight, "resourcesUsed": u.Used, "AMResourceUsed": u.MasterUsed, "userResourceLimit": s.limit(u.Limit),
			"numActiveApplications": u.ActiveApps, "numPendingApplications": u.PendingApps, "isActive": u.Pending != api.Size{},
			"resources": usageShape(object{"partitionName": "", "used": u.Used, "pending": u.Pending, "reserved": u.Reserved, "amUsed": u.MasterUsed, "amLimit": masterMax}),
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

func usageShape(usage object) object { return object{"resourceUsagesByPartition": []object{usage}} }

// limit has one vcore where only memory counts, as in Hadoop.
func (s capacityShaper) limit(size api.Size) api.Size {
	if !s.conf.Capacity.Dominant {
		size.VCores = min(size.MemoryMB, 1)
	}
	return size
}

// configured gives a queue's guarantee and maximum as far as the file has them in absolute sizes.
func (s capacityShaper) configured(path string) (least, most api.Size) {
	q, err := s.conf.Resolve(path)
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
