package yarnrest

import (
	"fmt"
	"net"
	"net/http"

	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

var nodeStates = []api.NodeState{
	api.NodeNew, api.NodeRunning, api.NodeUnhealthy, api.NodeDecommissioning, api.NodeDecommissioned, api.NodeLost, "REBOOTED", api.NodeShutdown,
}

func (s *Service) info(*http.Request) (object, error) {
	return Info(s.Version, s.RM.Cluster().StartedOn, api.HAActive), nil
}

// Info is the answer to GET /info, which a standby gives too.
func Info(version string, started int64, state api.HAState) map[string]any {
	build := "yarnfs " + version
	return object{"clusterInfo": object{
		"id": started, "startedOn": started, "state": "STARTED", "haState": state,
		"resourceManagerVersion": version, "resourceManagerBuildVersion": build, "resourceManagerVersionBuiltOn": "",
		"hadoopVersion": httpd.HadoopVersion, "hadoopBuildVersion": build, "hadoopVersionBuiltOn": "",
	}}
}

func (s *Service) metrics(*http.Request) (object, error) {
	c := s.RM.Counters()
	free := unused(c.Total, c.Used)
	// As in YARN, an application is pending until its master has room, and running from then on.
	root := s.RM.Queues()
	pending := root.PendingApps
	nodes := 0
	for _, count := range c.Nodes {
		nodes += count
	}
	return object{"clusterMetrics": object{
		"appsSubmitted": c.Submitted, "appsPending": pending, "appsRunning": max(c.Apps[api.AppAccepted]+c.Apps[api.AppRunning]-pending, 0),
		"appsCompleted": c.Apps[api.AppFinished], "appsFailed": c.Apps[api.AppFailed], "appsKilled": c.Apps[api.AppKilled],

		"totalMB": c.Total.MemoryMB, "allocatedMB": c.Used.MemoryMB, "availableMB": free.MemoryMB, "pendingMB": c.Pending.MemoryMB, "reservedMB": root.Reserved.MemoryMB,
		"totalVirtualCores": c.Total.VCores, "allocatedVirtualCores": c.Used.VCores, "availableVirtualCores": free.VCores,
		"pendingVirtualCores": c.Pending.VCores, "reservedVirtualCores": root.Reserved.VCores,
		"containersAllocated": c.Containers, "containersPending": c.PendingContainers, "containersReserved": root.ReservedContainers,

		"totalNodes": nodes, "activeNodes": c.Nodes[api.NodeRunning], "unhealthyNodes": c.Nodes[api.NodeUnhealthy],
		"decommissioningNodes": c.Nodes[api.NodeDecommissioning], "decommissionedNodes": c.Nodes[api.NodeDecommissioned],
		"lostNodes": c.Nodes[api.NodeLost], "shutdownNodes": c.Nodes[api.NodeShutdown], "rebootedNodes": 0,
	}}, nil
}

func (s *Service) nodes(r *http.Request) (object, error) {
	states, problem := askedEnums(r.URL.Query(), nodeStates, "states")
	if problem != "" {
		return nil, illegalArgument(problem)
	}
	var nodes []object
	for _, n := range s.RM.Nodes() {
		if among(states, n.State) {
			nodes = append(nodes, nodeShape(n))
		}
	}
	return httpd.YarnList("nodes", "node", nodes), nil
}

func (s *Service) node(r *http.Request) (object, error) {
	id := r.PathValue("node")
	if _, _, err := net.SplitHostPort(id); err != nil {
		return nil, illegalArgument(fmt.Sprintf("%.300q is not a node's id, which is host:port", id))
	}
	for _, n := range s.RM.Nodes() {
		if n.ID == id {
			return object{"node": nodeShape(n)}, nil
		}
	}
	return nil, api.Errorf(api.NotFound, "there is no node %.300q", id)
}

func nodeShape(n api.Node) object {
	free := unused(n.Total, n.Used)
	return object{
		"id": n.ID, "nodeHostName": n.Host, "nodeHTTPAddress": n.ID, "rack": n.Rack, "state": n.State, "version": n.Version,
		"lastHealthUpdate": n.LastHeartbeat, "healthReport": n.HealthReport, "numContainers": n.Containers,
		"usedMemoryMB": n.Used.MemoryMB, "availMemoryMB": free.MemoryMB, "usedVirtualCores": n.Used.VCores, "availableVirtualCores": free.VCores,
		"totalResource": n.Total, "usedResource": n.Used, "availableResource": free,
	}
}

func unused(total, used api.Size) api.Size {
	return api.Size{MemoryMB: max(total.MemoryMB-used.MemoryMB, 0), VCores: max(total.VCores-used.VCores, 0)}
}

func memoryShare(part, whole api.Size) float64 {
	if whole.MemoryMB == 0 {
		return 0
	}
	return float64(part.MemoryMB) / float64(whole.MemoryMB)
}
