package webui

import (
	"slices"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
)

var outcomes = []string{"waiting", "running", "succeeded", "failed", "killed"}

type appsPage struct {
	manager.Counters
	Running, Waiting, Healthy, Troubled int

	Outcomes []string
	// Matches counts by outcome, and under "" all, the applications that the other filters let through.
	Matches map[string]int
	Rows    []api.App
	Pager   pager
}

func (s *Site) apps(v *visit) (any, error) {
	c := s.RM.Counters()
	p := appsPage{
		Counters: c, Running: c.Apps[api.AppRunning], Waiting: c.Apps[api.AppAccepted],
		Healthy: c.Nodes[api.NodeRunning], Troubled: c.Nodes[api.NodeUnhealthy] + c.Nodes[api.NodeLost],
		Outcomes: outcomes, Matches: map[string]int{},
	}
	sought, wanted := v.Asked("q"), words(v.Asked("state"))
	if wanted != "" && !slices.Contains(outcomes, wanted) {
		return nil, api.Errorf(api.BadRequest, "the state %.50q is not one of %v", wanted, outcomes)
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
	Readable bool
	containerTable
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
	slices.Reverse(app.Attempts)
	return appPage{app, v.owns(app), s.containers(v, app)}, nil
}
