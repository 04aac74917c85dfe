package manager

import (
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
)

const preemptedText = "Container preempted by scheduler"

// preempt carries out that part of a plan. Core times the grace between a warning and its kill.
func (m *Manager) preempt(plan core.Plan) {
	for _, room := range plan.Spared {
		if c := m.placed[room]; c != nil {
			c.warned = false
		}
	}
	for _, room := range plan.Warned {
		if c := m.placed[room]; c != nil && c.app != nil {
			c.warned = true
			m.warnings++
			c.app.session.warn(c)
		}
	}
	for _, room := range plan.Preempt {
		if c := m.placed[room]; c != nil {
			m.log.Info("container preempted", "container", c.ID, "node", c.Node, "master", c.master)
			m.stop(c, api.ExitPreempted, preemptedText)
		}
	}
}

func (s *session) warn(c *container) {
	if s != nil && !c.unwanted {
		s.warned = append(s.warned, c)
		s.notify()
	}
}

// takeWarnings leaves out those that have lapsed since.
func (s *session) takeWarnings() (ids []api.ContainerID) {
	for _, c := range s.warned {
		if c.warned && c.end == nil {
			ids = append(ids, c.ID)
		}
	}
	s.warned = nil
	return ids
}

// takeBack ends a container that its master gives back. One that was warned counts as preempted.
func (m *Manager) takeBack(c *container) {
	if c.warned {
		m.stop(c, api.ExitPreempted, preemptedText+", and given back by its application")
	} else {
		m.stop(c, api.ExitAborted, "Container released by application")
	}
}

func (m *Manager) countPreempted(c *container) {
	m.preempted++
	if a := c.app; a != nil {
		a.Preempted.Containers++
		a.Preempted.Size.MemoryMB += c.Size.MemoryMB
		a.Preempted.Size.VCores += c.Size.VCores
		if c.master {
			a.Preempted.Masters++
		}
	}
}
