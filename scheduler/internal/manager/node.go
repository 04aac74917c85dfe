package manager

import (
	"fmt"
	"maps"
	"net"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// goneShown is how long a node that has left is still listed.
	goneShown = 7 * 24 * time.Hour
	// MaxGrace is the longest that a node's decommissioning may take. It stands for YARN's timeout of -1.
	MaxGrace = 365 * 24 * time.Hour
)

type node struct {
	nodeRecord
	host    string
	problem string
	// session is empty for a node that is gone or awaited.
	session  string
	usable   bool
	lastSeen time.Time
	// deadline is its expiry, or once it is gone the end of its listing.
	deadline, grace *alarm
	key             nodeapi.Key

	// commands have not been acknowledged. numbered is the number of the last.
	commands []nodeapi.Command
	numbered int64
	news     signal

	containers map[api.ContainerID]*container
	// apps have had a container here, and the node has not been told of their end.
	apps map[api.AppID]bool
}

func newNode(r nodeRecord) *node {
	host, _, _ := net.SplitHostPort(r.ID) // checked at registration
	return &node{nodeRecord: r, host: host, containers: map[api.ContainerID]*container{}, apps: map[api.AppID]bool{}}
}

func (n *node) awaited() bool { return n.Gone == "" && n.session == "" }

func (n *node) state() api.NodeState {
	switch {
	case n.Gone != "":
		return n.Gone
	case n.LeaveBy != 0:
		return api.NodeDecommissioning
	case n.session == "":
		return api.NodeNew
	case n.problem != "":
		return api.NodeUnhealthy
	}
	return api.NodeRunning
}

// send drops the command if the node has no session. reconcile sends what is needed when it registers.
func (n *node) send(c nodeapi.Command) {
	if n.session != "" {
		n.numbered++
		c.Number = n.numbered
		n.commands = append(n.commands, c)
		n.news.fire()
	}
}

func (m *Manager) saveNode(n *node) { m.store.Put(nodesBucket, n.ID, n.nodeRecord) }

func (m *Manager) watchNode(n *node) {
	n.deadline.cancel()
	n.deadline = m.watch(&n.lastSeen, m.config.NodeExpiry, func() {
		m.takeOutOfService(n, api.NodeLost, fmt.Sprintf("it was silent for %v", m.config.NodeExpiry))
	})
}

// syncUsable tells core, and the masters if tell is set, whether the node may now take containers.
func (m *Manager) syncUsable(n *node, tell bool) {
	usable := n.state() == api.NodeRunning
	if n.session != "" {
		m.core.SetUsable(n.ID, usable)
	}
	if usable && !n.usable {
		m.usableNodes++
	} else if !usable && n.usable {
		m.usableNodes--
	}
	n.usable, m.replan = usable, true
	if !tell {
		return
	}
	view := m.describeNode(n)
	for _, a := range m.live {
		if a.session != nil {
			a.session.nodes[n.ID] = view
			a.session.notify()
		}
	}
}

func (m *Manager) stopAwaiting(n *node) {
	if n.awaited() {
		m.awaited--
		if m.awaited == 0 {
			m.endRecovery()
		}
	}
}

// takeOutOfService leaves a node in the given state, and gives its containers up.
func (m *Manager) takeOutOfService(n *node, state api.NodeState, why string) {
	m.log.Warn("node left", "node", n.ID, "state", state, "cause", why)
	m.stopAwaiting(n)
	connected := n.session != ""
	if n.LeaveBy != 0 {
		state = api.NodeDecommissioned
	}
	n.Gone, n.LeaveBy, n.Void = state, 0, nil
	n.session, n.commands = "", nil
	n.grace.cancel()
	n.news.fire()
	for _, id := range slices.Sorted(maps.Keys(n.containers)) {
		if c := n.containers[id]; c != nil { // a master's end may take others with it
			m.complete(c, api.ExitAborted, fmt.Sprintf("Container released on a *lost* node: %s is %s, because %s", n.ID, state, why))
		}
	}
	clear(n.apps)
	if connected {
		m.core.RemoveNode(n.ID)
	}
	m.syncUsable(n, true)
	m.saveNode(n)
	m.forgetLater(n)
}

func (m *Manager) forgetLater(n *node) {
	n.deadline.cancel()
	n.deadline = m.after(goneShown, func() {
		if !n.Banned {
			delete(m.nodes, n.ID)
			m.store.Delete(nodesBucket, n.ID)
		}
	})
}

// Decommission takes a node out of service, or lets it back in.
func (m *Manager) Decommission(id string, d api.Decommission) (view api.Node, err error) {
	if d.GraceMS < 0 || d.GraceMS > MaxGrace.Milliseconds() {
		return view, api.Errorf(api.BadRequest, "grace_ms is %d; it must be from 0 to a year", d.GraceMS)
	}
	err = m.change(func() error {
		n := m.nodes[id]
		if n == nil {
			return noSuchNode(id)
		}
		if _, excluded := m.hosts.excludes(n.ID, n.Address); excluded && d.Undo {
			return api.Errorf(api.Conflict, excludedText, id)
		}
		n.Banned = !d.Undo
		if n.Banned && n.Gone == "" {
			n.LeaveBy = now() + d.GraceMS
			m.syncUsable(n, true)
		}
		m.saveNode(n)
		m.applyExclusion(n)
		view = m.describeNode(n)
		return nil
	})
	return view, err
}

func noSuchNode(id string) error {
	if _, _, err := net.SplitHostPort(id); err != nil {
		return api.Errorf(api.NotFound, "there is no node %.300q; a node's id is host:port", id)
	}
	return api.Errorf(api.NotFound, "there is no node %.300q; `yarnfs nodes` lists them", id)
}

// SetHosts replaces the include and exclude lists.
func (m *Manager) SetHosts(hosts Hosts) error {
	return m.change(func() error {
		m.hosts = hosts
		for _, n := range m.nodes {
			m.applyExclusion(n)
		}
		return nil
	})
}

// applyExclusion brings a node's state in line with Banned and the include and exclude lists.
func (m *Manager) applyExclusion(n *node) {
	grace, excluded := m.hosts.excludes(n.ID, n.Address)
	before := n.state()
	n.grace.cancel()
	switch out := excluded || n.Banned; {
	case !out && n.Gone == api.NodeDecommissioned:
		n.Gone = api.NodeShutdown
	case !out:
		n.LeaveBy = 0
	case n.Gone != "":
		n.Gone = api.NodeDecommissioned
	default:
		if n.LeaveBy == 0 {
			n.LeaveBy = now() + grace.Milliseconds()
		}
		leave := func() { m.takeOutOfService(n, api.NodeDecommissioned, "it was taken out of service") }
		if n.LeaveBy <= now() {
			leave()
			return
		}
		n.grace = m.after(time.Until(time.UnixMilli(n.LeaveBy)), leave)
	}
	if n.state() != before {
		m.saveNode(n)
		m.syncUsable(n, n.Gone == "")
	}
}
