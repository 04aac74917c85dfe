package webui

import (
	"slices"
	"strings"
	"sync"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
)

var outcomes = []string{"waiting", "running", "succeeded", "failed", "killed"}

type appsPage struct {
	manager.Counters
	api.Activity
	Healthy, Draining, Troubled int

	Outcomes []string
	// Matches counts by outcome, and under "" all, the applications that the other filters let through.
	Matches map[string]int
	Rows    []api.App
	Pager   pager
}

func (s *Site) activityByQueue() map[string]api.Activity {
	return api.ActivityByQueue(s.RM.Apps(api.AppFilter{States: []api.AppState{api.AppAccepted, api.AppRunning}}))
}

func (s *Site) apps(v *visit) (any, error) {
	c := s.RM.Counters()
	p := appsPage{
		Counters: c, Healthy: c.Nodes[api.NodeRunning], Draining: c.Nodes[api.NodeDecommissioning],
		Troubled: c.Nodes[api.NodeUnhealthy] + c.Nodes[api.NodeLost], Outcomes: outcomes, Matches: map[string]int{},
	}
	p.Activity = s.activityByQueue()["root"]
	sought, wanted := v.Asked("q"), words(v.Asked("state"))
	if wanted != "" && !slices.Contains(outcomes, wanted) {
		return nil, api.Errorf(api.BadRequest, "the state %.50q is not one of %s", wanted, strings.Join(outcomes, ", "))
	}
	for _, a := range slices.Backward(s.RM.Apps(api.AppFilter{User: v.Asked("user"), Queue: v.Asked("queue")})) {
		if !mentions(a.Name, sought) && !mentions(string(a.ID), sought) {
			continue
		}
		p.Matches[""]++
		p.Matches[outcome(a)]++
		if wanted == "" || wanted == outcome(a) {
			p.Rows = append(p.Rows, a)
		}
	}
	p.Rows, p.Pager = cut(v, rowsParam, "Applications", rowsPerPage, p.Rows)
	p.Rows = s.Withhold(v.User, p.Rows)
	return p, nil
}

type appPage struct {
	api.App
	// Readable says that the viewer may read its logs.
	Readable   bool
	NodesPager pager
	Missing    []missing
	containerTable
	Held resourceTable
	// Named has the URLs of its resources, once it has ended.
	Named []string
}

func (s *Site) findApp(v *visit) (api.App, error) {
	id, err := api.ParseAppID(v.PathValue("app"))
	if err != nil {
		return api.App{}, err
	}
	return s.RM.App(id)
}

func (s *Site) app(v *visit) (any, error) {
	app, err := s.findApp(v)
	if err != nil {
		return nil, err
	}
	app = s.Withhold(v.User, []api.App{app})[0]
	p := appPage{App: app, Readable: v.owns(app)}
	var nodes []string
	nodes, p.NodesPager = cut(v, nodesParam, "Nodes", appNodes, nodesOf(app))
	var noCache []missing
	var asking sync.WaitGroup
	if p.Readable && app.State.Ended() {
		p.Named = s.RM.Resources(app.ID)
	} else if p.Readable {
		asking.Go(func() { p.Held, noCache = s.resourcesOf(v, app.ID, nodes) })
	}
	p.containerTable, p.Missing = s.containers(v, app, nodes)
	asking.Wait()
	for _, m := range noCache {
		if !slices.ContainsFunc(p.Missing, func(named missing) bool { return named.Node == m.Node }) {
			p.Missing = append(p.Missing, m)
		}
	}
	slices.Reverse(p.Attempts)
	return p, nil
}
