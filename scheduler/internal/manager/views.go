package manager

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

func (m *Manager) describe(a *app, withNodes bool) api.App {
	a.account()
	view := api.App{
		ID: a.ID, User: a.User, Name: a.Name, Type: a.Type, Queue: a.Queue, Priority: a.Priority, Tags: a.Tags,
		State: a.State, FinalStatus: a.FinalStatus, Progress: a.Progress, Diagnostics: a.Diagnostics, TrackingURL: a.TrackingURL,
		StartedAt: a.StartedAt, FinishedAt: a.FinishedAt, MemorySeconds: int64(a.MemorySeconds), VCoreSeconds: int64(a.VCoreSeconds),
		Attempts: slices.Clone(a.Attempts), LogDir: a.LogDir, Version: a.version, Preempted: a.Preempted,
	}
	if !a.State.Ended() {
		view.Allocated, view.RunningContainers = a.used, len(a.containers)
		view.Waiting, view.PendingContainers = m.core.Waiting(a.ID), m.core.Usage(a.ID).PendingContainers
	}
	if withNodes {
		view.Nodes = maps.Clone(a.nodes)
	}
	return view
}

// withApp lets do change an application, and describes the result.
func (m *Manager) withApp(id api.AppID, do func(*app) error) (view api.App, err error) {
	err = m.change(func() error {
		a := m.apps[id]
		if a == nil {
			return api.Errorf(api.NotFound, "app with id: %s not found; the last %d that ended are remembered", id, m.config.MaxHistory)
		}
		if err := do(a); err != nil {
			return err
		}
		view = m.describe(a, true)
		return nil
	})
	return view, err
}

// App describes an application.
func (m *Manager) App(id api.AppID) (api.App, error) {
	return m.withApp(id, func(*app) error { return nil })
}

// AwaitApp is App that first waits for a version other than this one.
func (m *Manager) AwaitApp(ctx context.Context, id api.AppID, version int64) (api.App, error) {
	pause(ctx, read(m, func() <-chan struct{} {
		if a := m.apps[id]; a != nil && a.version == version {
			return a.changed.next()
		}
		return nil
	}), maxWait)
	return m.App(id)
}

// within takes a queue by its path, with or without "root.", or by its last name, as Capacity does.
func within(path, queue string) bool {
	below := func(parent string) bool { return strings.HasPrefix(path+".", parent+".") }
	return queue == "" || below(queue) || below("root."+queue) || path[strings.LastIndex(path, ".")+1:] == queue
}

// Apps lists applications, oldest first.
func (m *Manager) Apps(f api.AppFilter) []api.App {
	list := read(m, func() []api.App {
		list := []api.App{}
		for _, a := range m.apps {
			if within(a.Queue, f.Queue) && (f.User == "" || f.User == a.User) && (len(f.States) == 0 || slices.Contains(f.States, a.State)) {
				list = append(list, m.describe(a, false))
			}
		}
		return list
	})
	slices.SortFunc(list, func(a, b api.App) int { return cmp.Or(cmp.Compare(a.StartedAt, b.StartedAt), compareIDs(a.ID, b.ID)) })
	return list
}

func (m *Manager) describeNode(n *node) api.Node {
	view := api.Node{ID: n.ID, Host: n.host, Rack: n.Rack, URL: n.URL, State: n.state(), HealthReport: n.problem, Version: n.Version, Total: n.Total}
	if !n.lastSeen.IsZero() {
		view.LastHeartbeat = n.lastSeen.UnixMilli()
	}
	if n.session != "" {
		view.Used, view.Containers = m.core.NodeUsed(n.ID)
	}
	return view
}

// Nodes lists the nodes by id.
func (m *Manager) Nodes() []api.Node {
	list := read(m, func() []api.Node {
		list := make([]api.Node, 0, len(m.nodes))
		for _, n := range m.nodes {
			list = append(list, m.describeNode(n))
		}
		return list
	})
	slices.SortFunc(list, func(a, b api.Node) int { return cmp.Compare(a.ID, b.ID) })
	return list
}

// Queues returns the root queue.
func (m *Manager) Queues() api.Queue { return read(m, m.core.Queues) }

// Cluster fills in what the manager knows.
func (m *Manager) Cluster() api.Cluster {
	return read(m, func() api.Cluster {
		return api.Cluster{
			ID: m.started, StartedOn: m.started, Scheduler: string(m.core.Config().Queues.Kind),
			MinAllocation: m.core.MinAllocation(), MaxAllocation: m.core.MaxAllocation(),
		}
	})
}

// Counters sums the cluster up.
type Counters struct {
	// Apps counts live applications, and the ended ones of this run and of the history that it recovered.
	Apps      map[api.AppState]int
	Submitted int
	Nodes     map[api.NodeState]int

	Total, Used, Pending          api.Size
	Containers, PendingContainers int
	// Warned counts the containers whose masters were warned of preemption, and Preempted those that ended of it.
	Warned, Preempted int
}

// Counters returns the present sums.
func (m *Manager) Counters() Counters {
	return read(m, func() Counters {
		total, usage := m.core.Totals()
		c := Counters{
			Apps: maps.Clone(m.ends), Nodes: map[api.NodeState]int{}, Total: total, Used: usage.Used, Pending: usage.Pending,
			Containers: usage.Containers, PendingContainers: usage.PendingContainers, Warned: m.warnings, Preempted: m.preempted,
		}
		for _, a := range m.live {
			c.Apps[a.State]++
		}
		for _, count := range c.Apps {
			c.Submitted += count
		}
		for _, n := range m.nodes {
			c.Nodes[n.state()]++
		}
		return c
	})
}

// Live reports whether an application has been accepted and has not ended.
func (m *Manager) Live(id api.AppID) bool { return read(m, func() bool { return m.live[id] != nil }) }

// Check returns once the manager and its store have both answered.
func (m *Manager) Check() error { return m.change(func() error { return nil }) }

// Containers lists those of an application that use room now, in no order.
func (m *Manager) Containers(id api.AppID) []api.Container {
	return read(m, func() (list []api.Container) {
		if a := m.live[id]; a != nil {
			for _, c := range a.containers {
				list = append(list, c.Container)
			}
		}
		return list
	})
}
