package manager

import (
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// QueueConfig gives the configuration of the queues that is in force.
func (m *Manager) QueueConfig() *queues.Config {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.core.Config().Queues
}

// identify may wait for a directory service, so it must not run under the lock.
func (m *Manager) identify(user string) queues.User {
	return m.QueueConfig().User(user, m.config.Groups)
}

// Administers reports whether a queue's access list lets user act on the applications in it.
func (m *Manager) Administers(user, queue string) bool {
	return m.QueueConfig().MayAdminister(m.identify(user), queue)
}

// Move puts an application in another queue, to which user must be allowed to submit.
func (m *Manager) Move(id api.AppID, user, queue string) (api.App, error) {
	if queue == "" || len(queue) > maxNameBytes {
		return api.App{}, api.Errorf(api.BadRequest, "a move needs a queue's name, of up to %d bytes", maxNameBytes)
	}
	who := m.identify(user)
	return m.alter(id, func(a *app) error {
		path, err := m.core.Config().Queues.Target(who, queue)
		if err != nil || path == a.Queue {
			return err
		}
		return m.core.Move(id, path)
	})
}

// Prioritize changes an application's priority, as far as the scheduler lets it.
func (m *Manager) Prioritize(id api.AppID, priority int) (api.App, error) {
	return m.alter(id, func(a *app) error {
		if kind := m.core.Config().Queues.Kind; kind != queues.Capacity && priority != a.Priority {
			return api.Errorf(api.BadRequest, "the %s scheduler does not go by priorities; only the capacity scheduler does", kind)
		}
		_, err := m.core.SetPriority(id, priority)
		return err
	})
}

// alter lets do change where a live application stands in core, and stores the outcome.
func (m *Manager) alter(id api.AppID, do func(*app) error) (api.App, error) {
	return m.withApp(id, func(a *app) error {
		if a.State.Ended() {
			return api.Errorf(api.BadRequest, "%s is %s, so its queue and priority cannot change", id, a.State)
		}
		if err := do(a); err != nil {
			return err
		}
		m.syncQueue(a)
		m.schedule()
		return nil
	})
}

// syncQueue stores the queue and the priority that core has given an application.
func (m *Manager) syncQueue(a *app) {
	queue, priority := m.core.QueueOf(a.ID), m.core.Priority(a.ID)
	if queue != a.Queue || priority != a.Priority {
		m.log.Info("application's queue or priority changed", "app", a.ID, "was", a.Queue, "queue", queue, "priority", priority)
		a.Queue, a.Priority = queue, priority
		m.saveApp(a)
	}
}

// Reconfigure puts conf in force under the running applications, or refuses it and changes nothing.
func (m *Manager) Reconfigure(conf core.Config) error {
	return m.change(func() error {
		if err := m.core.Reconfigure(conf); err != nil {
			return err
		}
		for _, a := range m.live {
			m.syncQueue(a)
		}
		m.replan = true
		return nil
	})
}
