package webui

import (
	"cmp"
	"slices"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// nodeStates has first those that need a person.
var nodeStates = []api.NodeState{
	api.NodeLost, api.NodeUnhealthy, api.NodeNew, api.NodeDecommissioning, api.NodeRunning, api.NodeShutdown, api.NodeDecommissioned,
}

type nodesPage struct {
	States  []api.NodeState
	Matches map[api.NodeState]int
	Rows    []api.Node
	Pager   pager
}

// matchingNodes are those whose id or rack has the parameter "node" in it.
func (s *Site) matchingNodes(v *visit) []api.Node {
	sought := v.Asked("node")
	return slices.DeleteFunc(s.RM.Nodes(), func(n api.Node) bool { return !mentions(n.ID, sought) && !mentions(n.Rack, sought) })
}

func (s *Site) nodes(v *visit) (any, error) {
	p := nodesPage{States: nodeStates, Matches: map[api.NodeState]int{}}
	nodes := s.matchingNodes(v)
	for _, n := range nodes {
		p.Matches[n.State]++
	}
	slices.SortStableFunc(nodes, func(a, b api.Node) int {
		return cmp.Compare(slices.Index(nodeStates, a.State), slices.Index(nodeStates, b.State))
	})
	p.Rows, p.Pager = cut(v, rowsParam, "Nodes", rowsPerPage, nodes)
	return p, nil
}
