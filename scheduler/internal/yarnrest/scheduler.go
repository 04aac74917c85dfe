package yarnrest

import (
	"math"
	"net/http"
	"strings"

	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

func (s *Service) scheduler(*http.Request) (object, error) {
	cluster, c := s.RM.Cluster(), s.RM.Counters()
	var info object
	switch cluster.Scheduler {
	case "fair":
		info = object{"type": "fairScheduler", "rootQueue": fairQueueShape(s.RM.Queues(), c.Total)}
	case "capacity":
		info = capacityShaper{s.RM.QueueConfig()}.root(s.RM.Queues())
	default:
		info = object{
			"type": "fifoScheduler", "qstate": "RUNNING", "capacity": 1, "usedCapacity": memoryShare(c.Used, c.Total),
			"minQueueMemoryCapacity": cluster.MinAllocation.MemoryMB, "maxQueueMemoryCapacity": cluster.MaxAllocation.MemoryMB,
			"totalNodeCapacity": c.Total.MemoryMB, "usedNodeCapacity": c.Used.MemoryMB, "availNodeCapacity": unused(c.Total, c.Used).MemoryMB,
			"numNodes": c.Nodes[api.NodeRunning], "numContainers": c.Containers,
		}
	}
	return object{"scheduler": object{"schedulerInfo": info}}, nil
}

func maxApps(q api.Queue) int {
	if q.MaxRunningApps == nil {
		return math.MaxInt32
	}
	return *q.MaxRunningApps
}

func childShapes(q api.Queue, shape func(api.Queue) object) any {
	children := make([]object, len(q.Children))
	for i, child := range q.Children {
		children[i] = shape(child)
	}
	return httpd.YarnList("queues", "queue", children)["queues"]
}

// fairQueueShape is Hadoop's FairSchedulerQueueInfo, or FairSchedulerLeafQueueInfo.
func fairQueueShape(q api.Queue, cluster api.Size) object {
	demand := api.Size{MemoryMB: q.Used.MemoryMB + q.Pending.MemoryMB, VCores: q.Used.VCores + q.Pending.VCores}
	shape := object{
		"queueName": q.Path, "schedulingPolicy": q.Policy, "maxApps": maxApps(q), "preemptable": q.Preemptable,
		"minResources": q.Min, "maxResources": q.Max, "usedResources": q.Used, "demandResources": demand, "reservedResources": q.Reserved,
		"amUsedResources": api.Size{}, "amMaxResources": api.Size{}, "maxContainerAllocation": q.MaxAllocation,
		"fairResources": q.Share, "steadyFairResources": q.SteadyShare, "clusterResources": cluster,
		"allocatedContainers": q.Containers, "pendingContainers": q.PendingContainers, "reservedContainers": q.ReservedContainers,
	}
	if q.Policy != "fair" { // Hadoop spells them FIFO, DRF and fair
		shape["schedulingPolicy"] = strings.ToUpper(q.Policy)
	}
	if q.Leaf && q.ActiveApps+q.PendingApps > 0 { // Hadoop has none for the others
		shape["amUsedResources"], shape["amMaxResources"] = q.MasterUsed, q.MasterMax
	}
	if q.Leaf {
		shape["type"], shape["numActiveApps"], shape["numPendingApps"] = "fairSchedulerLeafQueueInfo", q.ActiveApps, q.PendingApps
	} else if len(q.Children) > 0 {
		shape["childQueues"] = childShapes(q, func(child api.Queue) object { return fairQueueShape(child, cluster) })
	}
	return shape
}
