package manager

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/subtle"
	"maps"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
)

const (
	maxNodes    = 50_000
	maxCommands = 1000
)

// RegisterNode opens a node's session. r has been checked and has its rack; address is where it came from.
func (m *Manager) RegisterNode(r nodeapi.Registration, address string) (reply nodeapi.Registered, err error) {
	err = m.change(func() error {
		n, known := m.nodes[r.ID]
		if !known {
			if len(m.nodes) >= maxNodes {
				return api.Errorf(api.Unavailable, "the resource manager knows %d nodes, which is its limit", maxNodes)
			}
			n = newNode(nodeRecord{ID: r.ID, Gone: api.NodeShutdown})
		}
		switch _, excluded := m.hosts.excludes(r.ID, address); {
		case n.LeaveBy != 0: // it may serve until its grace is over
		case excluded:
			return api.Errorf(api.Forbidden, excludedText, r.ID)
		case n.Banned:
			return api.Errorf(api.Forbidden, "%s is decommissioned; `yarnfs nodes recommission %[1]s` lets it back in", r.ID)
		}
		m.nodes[n.ID] = n
		before, awaited := n.state(), n.awaited()
		m.stopAwaiting(n)
		n.nodeRecord = nodeRecord{
			ID: r.ID, URL: r.URL, Address: address, Rack: r.Rack, Total: r.Total, Version: r.Version,
			Banned: n.Banned, LeaveBy: n.LeaveBy, Void: n.Void,
		}
		n.session = rand.Text()
		n.commands, n.numbered = nil, 0
		n.problem = shorten(r.Health.Problem)
		n.key = m.keys[len(m.keys)-1].Key
		n.news.fire()
		m.core.SetNode(core.Node{ID: n.ID, Host: n.host, Rack: n.Rack, Total: n.Total})
		m.watchNode(n)
		m.reconcile(n, r, awaited)
		m.syncUsable(n, known && !awaited && n.state() != before)
		m.saveNode(n)
		m.log.Info("node registered", "node", n.ID, "rack", n.Rack, "memory_mb", n.Total.MemoryMB, "vcores", n.Total.VCores, "containers", len(r.Containers))
		reply = nodeapi.Registered{Session: n.session, Epoch: m.cluster.Epoch, Keys: m.keysForNodes()}
		return nil
	})
	return reply, err
}

// reconcile compares our containers on a node with the full list in its registration. One that we do not
// know is given to its application only if the node is awaited, since only our restart loses track of any.
func (m *Manager) reconcile(n *node, r nodeapi.Registration, awaited bool) {
	void, listed := map[api.ContainerID]bool{}, map[api.ContainerID]bool{}
	for _, id := range n.Void {
		void[id] = true
	}
	n.Void = nil
	for _, report := range r.Containers {
		listed[report.ID] = true
		c := n.containers[report.ID]
		if c == nil {
			c = m.trackUnknown(n, report, awaited && !void[report.ID])
		}
		if c.end == nil && c.room == nil {
			owner, _ := c.ID.Owner()
			m.occupy(c, m.core.Recover(core.Container{
				App: owner, Node: n.ID, Size: report.Size, Priority: report.Priority, RequestID: report.RequestID,
				Master: c.app != nil && c.app.master == c, // an earlier attempt's must not stand in for the next
			}))
		}
		if c.expired { // it did start before its token expired, but the report was late
			c.stop, c.expired = nil, false
		}
		if c.app == nil {
			c.stop = stopUnwanted(c.ID)
		}
		if c.app == nil || c.end != nil && c.end.ExitCode == api.ExitAborted {
			n.Void = append(n.Void, c.ID)
		}
	}
	// Masters come last: the end of one stops its application's other containers, which must be known by then.
	for _, master := range []bool{false, true} {
		for _, report := range r.Containers {
			if report.Master == master {
				m.applyReport(n, report)
			}
		}
	}
	for _, id := range slices.Sorted(maps.Keys(n.containers)) {
		if c := n.containers[id]; c != nil && c.end == nil {
			m.repeatOrders(c, listed[id])
		}
	}
	for _, id := range r.Apps {
		if !n.apps[id] && m.live[id] == nil {
			n.send(nodeapi.Command{EndApp: &nodeapi.EndApp{App: id}})
		} else {
			n.apps[id] = true
		}
	}
}

// trackUnknown tracks a container that we did not know of. It goes to its application, if that can still want it.
func (m *Manager) trackUnknown(n *node, r nodeapi.Report, trusted bool) *container {
	id, attempt := r.ID.Owner()
	a := m.live[id]
	if a != nil && (!trusted || r.Master || a.containers[r.ID] != nil || attempt != a.attempt().Number && !a.KeepContainers) {
		a = nil
	}
	return m.track(a, n, api.Container{ID: r.ID, Size: r.Size, Priority: r.Priority, RequestID: r.RequestID}, r.Master)
}

// repeatOrders sends again what the node's last session may not have delivered.
func (m *Manager) repeatOrders(c *container, listed bool) {
	switch {
	case !listed && c.stop != nil && (c.started || c.room == nil):
		m.complete(c, c.stop.ExitCode, c.stop.Diagnostics)
	case !listed && c.started:
		m.complete(c, api.ExitAborted, "Container lost: its node "+c.node.ID+" came back without it")
	case c.stop != nil:
		c.node.send(nodeapi.Command{Stop: c.stop})
	case !listed && c.master:
		if c.room == nil {
			m.occupy(c, m.core.Recover(core.Container{App: c.app.ID, Node: c.node.ID, Size: c.Size, Master: true}))
		}
		m.startMaster(c)
	}
}

// applyReport takes in a node's report, which may be late or repeated.
func (m *Manager) applyReport(n *node, r nodeapi.Report) {
	switch c := n.containers[r.ID]; {
	case c == nil && r.State == api.Done:
		n.send(nodeapi.Command{Forget: []api.ContainerID{r.ID}})
	case r.State == api.Done:
		m.complete(c, r.ExitCode, r.Diagnostics)
	case c == nil || c.end != nil:
		n.send(nodeapi.Command{Stop: stopUnwanted(r.ID)})
		if id, _ := r.ID.Owner(); m.live[id] == nil && !n.apps[id] {
			n.send(nodeapi.Command{EndApp: &nodeapi.EndApp{App: id}})
		}
	default:
		m.noteStart(c)
	}
}

func stopUnwanted(id api.ContainerID) *nodeapi.Stop {
	return &nodeapi.Stop{Container: id, ExitCode: api.ExitKilledByRM, Diagnostics: "Container killed: the resource manager has given it up"}
}

func (m *Manager) sessionOf(h nodeapi.Heartbeat) (*node, error) {
	n := m.nodes[h.Node]
	if n == nil || n.session == "" || subtle.ConstantTimeCompare([]byte(n.session), []byte(h.Session)) != 1 {
		return nil, api.Errorf(api.NotRegistered, "%.300q has no such session, and must register again", h.Node)
	}
	return n, nil
}

// Heartbeat takes a node's news. Its cost does not grow with the cluster, and without news or
// commands it does not wait for the store.
func (m *Manager) Heartbeat(ctx context.Context, h nodeapi.Heartbeat) (orders nodeapi.Orders, err error) {
	var news <-chan struct{}
	err = m.step(func() error {
		n, err := m.sessionOf(h)
		if err != nil {
			return err
		}
		m.applyHeartbeat(n, h)
		if h.Wait && len(n.commands) == 0 && n.session != "" {
			news = n.news.next()
		}
		return nil
	})
	if err != nil || h.Leaving {
		return orders, cmp.Or(m.sync(), err)
	} else if !h.Wait {
		return orders, nil
	}
	pause(ctx, news, min(m.config.Heartbeat, maxWait))
	err = m.step(func() error {
		n, err := m.sessionOf(h)
		if err == nil {
			orders.Commands = slices.Clone(n.commands[:min(len(n.commands), maxCommands)])
		}
		return err
	})
	if err != nil || len(orders.Commands) > 0 {
		err = cmp.Or(m.sync(), err)
	}
	return orders, err
}

func (m *Manager) applyHeartbeat(n *node, h nodeapi.Heartbeat) {
	n.lastSeen = time.Now()
	for len(n.commands) > 0 && n.commands[0].Number <= h.Done {
		if keys := n.commands[0].Keys; keys != nil {
			n.key = keys[len(keys)-1]
		}
		n.commands[0], n.commands = nodeapi.Command{}, n.commands[1:]
	}
	if problem := shorten(h.Health.Problem); problem != n.problem {
		before := n.state()
		n.problem = problem
		if n.state() != before {
			if problem == "" {
				m.log.Info("node is healthy again", "node", n.ID)
			} else {
				m.log.Warn("node is unhealthy, and gets no new containers", "node", n.ID, "report", problem)
			}
			m.syncUsable(n, true)
		}
	}
	if h.Cache != nil {
		m.core.SetInventory(n.ID, *h.Cache)
	}
	for _, report := range h.Containers {
		m.applyReport(n, report)
	}
	switch {
	case h.Leaving:
		m.takeOutOfService(n, api.NodeShutdown, "its agent stopped")
	case n.LeaveBy != 0 && len(n.apps)+len(n.containers)+len(n.commands) == 0:
		m.takeOutOfService(n, api.NodeDecommissioned, "its applications have ended")
	}
}
