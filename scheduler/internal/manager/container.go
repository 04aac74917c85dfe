package manager

import (
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
)

// container is in its node's table from its grant until its master has acknowledged its end.
type container struct {
	api.Container
	// app is nil for one that runs on though it has been given up.
	app  *app
	node *node
	// room is nil once it has ended, and while its node is awaited.
	room   *core.Container
	master bool
	// fresh means that no token has been made for it, and started that its node has reported it.
	fresh, started bool
	// unwanted means that no master is to hear of its end.
	unwanted bool
	// warned means that core wants its room for another application.
	warned bool
	expiry *alarm
	// stop is the command that was sent to end it. expired means that its only reason was an unused token.
	stop    *nodeapi.Stop
	expired bool
	end     *api.ContainerStatus
}

func (m *Manager) track(a *app, n *node, grant api.Container, master bool) *container {
	grant.Node, grant.NodeURL, grant.Token = n.ID, n.URL, ""
	c := &container{Container: grant, app: a, node: n, master: master, unwanted: a == nil}
	n.containers[c.ID] = c
	if a != nil {
		a.containers[c.ID] = c
	}
	return c
}

func (m *Manager) occupy(c *container, room *core.Container) {
	c.room, c.Size = room, room.Size
	m.placed[room] = c
	c.app.use(c.Size, 1)
}

func (a *app) use(size api.Size, times int64) {
	if a != nil {
		a.account()
		a.used.MemoryMB += times * size.MemoryMB
		a.used.VCores += times * size.VCores
	}
}

func (m *Manager) grant(room *core.Container) {
	a, n := m.live[room.App], m.nodes[room.Node]
	a.numbered++
	at := a.attempt()
	id := api.NewContainerID(a.ID, at.Number, m.cluster.Epoch, a.numbered)
	c := m.track(a, n, api.Container{ID: id, Priority: room.Priority, RequestID: room.RequestID}, room.Master)
	m.occupy(c, room)
	n.apps[a.ID] = true
	if a.nodes[n.ID] != n.URL {
		a.nodes[n.ID] = n.URL
		m.store.Put(placementsBucket, placementKey(a, n.ID), n.URL)
		a.announce()
	}
	if !c.master {
		c.fresh = true
		a.granted = append(a.granted, c)
		a.session.notify()
		return
	}
	a.master = c
	at.State, at.Container, at.Node = attemptAllocated, id, n.ID
	m.saveApp(a)
	m.watchMaster(a)
	m.startMaster(c)
}

func (m *Manager) startMaster(c *container) {
	a := c.app
	c.node.send(nodeapi.Command{Start: &nodeapi.StartMaster{
		StartRequest: api.StartRequest{Token: m.issue(c), Launch: a.launch},
		Container:    c.ID, AppToken: m.appToken(a), MasterToken: m.masterToken(a.ID, a.attempt().Number),
	}})
}

// handOver describes a container to its master, with a token if it may still be started.
func (m *Manager) handOver(c *container) api.Container {
	grant := c.Container
	c.fresh = false
	if !c.started && c.room != nil && c.stop == nil {
		grant.Token = m.issue(c)
	}
	return grant
}

func (m *Manager) noteStart(c *container) {
	c.started = true
	c.expiry.cancel()
	if a := c.app; a != nil && a.master == c && a.attempt().State == attemptAllocated {
		a.attempt().State = attemptLaunched
		m.saveApp(a)
	}
}

// stop has the node end a container. Its room is free only once the node says so, because a token
// that is out may be used at any moment.
func (m *Manager) stop(c *container, exitCode int, why string) {
	c.expired = false
	switch {
	case c.end != nil || c.stop != nil:
	case c.fresh:
		m.complete(c, exitCode, why)
	default:
		c.expiry.cancel()
		c.stop = &nodeapi.Stop{Container: c.ID, ExitCode: exitCode, Diagnostics: why}
		c.node.send(nodeapi.Command{Stop: c.stop})
	}
}

func (m *Manager) complete(c *container, exitCode int, why string) {
	if c.end != nil {
		return
	}
	c.end = &api.ContainerStatus{ID: c.ID, RequestID: c.RequestID, State: api.Done, ExitCode: exitCode, Diagnostics: shorten(why)}
	c.expiry.cancel()
	if exitCode == api.ExitPreempted {
		m.countPreempted(c)
	}
	a := c.app
	if c.room != nil {
		m.core.Free(c.room)
		delete(m.placed, c.room)
		a.use(c.Size, -1)
		c.room, m.replan = nil, true
	}
	if a != nil {
		delete(a.containers, c.ID)
	}
	switch {
	case a != nil && a.master == c:
		a.master = nil
		m.masterEnded(a, *c.end)
		forget([]*container{c})
	case c.master || c.unwanted:
		forget([]*container{c})
	default:
		a.ended = append(a.ended, c)
		a.session.notify()
	}
}

// forget lets the nodes drop the exit codes of ended containers.
func forget(containers []*container) {
	byNode := map[*node][]api.ContainerID{}
	for _, c := range containers {
		delete(c.node.containers, c.ID)
		if !c.fresh {
			byNode[c.node] = append(byNode[c.node], c.ID)
		}
	}
	for n, ids := range byNode {
		n.send(nodeapi.Command{Forget: ids})
	}
}
