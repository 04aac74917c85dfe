package manager

import (
	"cmp"
	"context"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	maxCheckpointBytes = 1 << 20
	maxURLBytes        = 4096
	// maxClaimed bounds what a master may claim, and maxNews the grants, and the ends, in one reply.
	maxClaimed = 200_000
	maxNews    = 10_000
)

// session is a master's registration.
type session struct {
	last api.AllocateResponse
	// open means that the request after last has been applied, and waits for news.
	open bool
	// told is how many of the application's ends are in last.
	told  int
	nodes map[string]api.Node
	// warned are to be preempted, and the master has yet to be told.
	warned []*container
	news   signal
}

func (s *session) notify() {
	if s != nil {
		s.news.fire()
	}
}

func (m *Manager) closeSession(a *app) {
	a.session.notify()
	a.session, m.replan = nil, true
	m.core.ClearAsks(a.ID)
}

// runningAttempt is attemptOf that refuses an ended application. It also notes that the master is alive.
func (m *Manager) runningAttempt(token string) (*app, error) {
	a, err := m.attemptOf(token)
	if err != nil {
		return nil, err
	}
	if a.State.Ended() {
		return nil, api.Errorf(api.AttemptOver, "%s is %s", a.ID, a.State)
	}
	a.lastSeen = time.Now()
	return a, nil
}

// CheckMaster refuses a token that is not that of a present attempt.
func (m *Manager) CheckMaster(token string) error {
	m.mu.Lock()
	_, err := m.attemptOf(token)
	m.mu.Unlock()
	if err != nil {
		return cmp.Or(m.sync(), err)
	}
	return nil
}

// RegisterMaster first waits for the nodes after a restart, so that it can list the application's containers.
func (m *Manager) RegisterMaster(ctx context.Context, token string, r api.Registration) (reply api.Registered, err error) {
	if err := checkTrackingURL(r.TrackingURL); err != nil {
		return reply, err
	}
	if len(r.Holding) > maxClaimed {
		return reply, api.Errorf(api.BadRequest, "a registration may list %d containers, not %d", maxClaimed, len(r.Holding))
	}
	recovered := read(m, func() <-chan struct{} {
		if m.recovered == nil {
			return nil
		}
		return m.recovered.next()
	})
	pause(ctx, recovered, maxWait)
	err = m.change(func() error {
		a, err := m.runningAttempt(token)
		if err != nil {
			return err
		}
		if m.recovered != nil || ctx.Err() != nil {
			return api.Errorf(api.Unavailable, "the resource manager waits for its nodes after a restart")
		}
		if err := m.claim(a, r.Holding); err != nil {
			return err
		}
		m.noteStart(a.master)
		m.closeSession(a)
		a.session, a.granted = &session{nodes: map[string]api.Node{}}, nil
		a.State, a.attempt().State, a.TrackingURL = api.AppRunning, attemptRunning, r.TrackingURL
		m.saveApp(a)
		reply = api.Registered{
			App: a.ID, Attempt: a.attempt().Number, Queue: a.Queue, Checkpoint: a.checkpoint, Completed: statuses(a.ended),
			MinAllocation: m.core.MinAllocation(), MaxAllocation: m.core.MaxAllocationFor(a.ID),
		}
		for _, id := range slices.Sorted(maps.Keys(a.containers)) {
			c := a.containers[id]
			if !c.master && !c.unwanted { // one that is being stopped may yet turn out to have succeeded
				reply.Containers = append(reply.Containers, m.handOver(c))
			}
			if c.warned {
				a.session.warn(c)
			}
		}
		return nil
	})
	return reply, err
}

func checkTrackingURL(url string) error {
	if len(url) > maxURLBytes {
		return api.Errorf(api.BadRequest, "a tracking URL may have %d bytes, not %d", maxURLBytes, len(url))
	}
	return nil
}

// claim makes sure that the master will hear of the end of each container that it believes it has, even
// one that we lost in a restart.
func (m *Manager) claim(a *app, claims []api.Container) error {
	ended := map[api.ContainerID]bool{}
	for _, c := range a.ended {
		ended[c.ID] = true
	}
	unknown := 0
	for _, claimed := range claims {
		if owner, _ := claimed.ID.Owner(); owner != a.ID {
			return api.Errorf(api.BadRequest, "%.100q is not a container of %s", claimed.ID, a.ID)
		} else if a.containers[claimed.ID] == nil && !ended[claimed.ID] {
			unknown++
		}
	}
	// Each stays in memory until its end is acknowledged, and a master may register as often as it likes.
	if booked := len(a.containers) + len(a.ended); unknown > 0 && booked+unknown > 2*maxClaimed {
		return api.Errorf(api.BadRequest, "%s has %d containers and unacknowledged ends, and may claim no more", a.ID, booked)
	}
	for _, claimed := range claims {
		if c := a.containers[claimed.ID]; c != nil {
			c.unwanted = false
			continue
		}
		switch n := m.nodes[claimed.Node]; {
		case ended[claimed.ID]:
		case n != nil && n.awaited() && n.containers[claimed.ID] == nil:
			m.track(a, n, claimed, false).started = true
		default:
			ended[claimed.ID] = true
			// No node has it. The empty node only gives forget something to remove it from.
			c := m.track(a, newNode(nodeRecord{}), claimed, false)
			m.complete(c, api.ExitAborted, "Container lost: it had not started, or its node was gone, when the resource manager restarted")
		}
	}
	return nil
}

// Allocate applies a master's request once, however often it is sent, and waits for news.
func (m *Manager) Allocate(ctx context.Context, token string, r api.AllocateRequest) (reply api.AllocateResponse, err error) {
	var s *session
	var news <-chan struct{}
	err = m.step(func() error {
		a, err := m.registered(token)
		if err != nil {
			return err
		}
		s = a.session
		if r.ResponseID != s.last.ResponseID || s.open {
			return nil
		}
		if err := m.apply(a, r); err != nil {
			return err
		}
		s.open = true
		if len(a.granted)+len(a.ended)+len(s.nodes)+len(s.warned) == 0 && r.WaitMS > 0 {
			news = s.news.next()
		}
		return nil
	})
	if err != nil {
		return reply, cmp.Or(m.sync(), err)
	}
	pause(ctx, news, min(time.Duration(min(r.WaitMS, maxWait.Milliseconds()))*time.Millisecond, m.config.MasterExpiry/3))
	// The reply is made even if the caller has gone. Its repeat then gets this reply, and is not applied again.
	err = m.change(func() error {
		a, err := m.registered(token)
		switch {
		case err != nil:
			return err
		case a.session != s:
			return api.Errorf(api.InvalidMasterRequest, "the master registered again while this request waited")
		case s.open && r.ResponseID == s.last.ResponseID:
			m.answer(a)
		case r.ResponseID < 0 || r.ResponseID != s.last.ResponseID-1:
			return api.Errorf(api.InvalidMasterRequest, "the response id is %d, but the last reply had %d", r.ResponseID, s.last.ResponseID)
		}
		reply = s.last
		return nil
	})
	return reply, err
}

func (m *Manager) registered(token string) (*app, error) {
	a, err := m.runningAttempt(token)
	if err == nil && a.session == nil {
		err = api.Errorf(api.NotRegistered, "the master of %s is not registered: it must register, also after a restart of the resource manager", a.ID)
	}
	return a, err
}

func (m *Manager) apply(a *app, r api.AllocateRequest) error {
	if len(r.Checkpoint) > maxCheckpointBytes {
		return api.Errorf(api.TooLarge, "the checkpoint has %s bytes, and the limit is %s",
			humanize.Comma(int64(len(r.Checkpoint))), humanize.IBytes(maxCheckpointBytes))
	}
	for _, id := range r.Release {
		if owner, _ := id.Owner(); owner != a.ID {
			return api.Errorf(api.BadRequest, "cannot release %.100q, which is not a container of %s", id, a.ID)
		}
	}
	// A request that is refused will be sent again. Applying a blacklist twice is harmless, and applying asks
	// twice is not, so the asks come after all that can be refused.
	m.replan = m.replan || len(r.Asks)+len(r.Blacklist)+len(r.Unblacklist) > 0
	if err := m.core.Blacklist(a.ID, r.Blacklist, r.Unblacklist); err != nil {
		return err
	}
	if len(r.Resources) > 0 {
		a.noteResources(r.Resources)
		m.core.SetResources(a.ID, false, inventory.Keys(r.Resources, a.User, string(a.ID)))
	}
	if err := m.core.Ask(a.ID, r.Asks); err != nil {
		return err
	}
	a.Progress = min(max(r.Progress, 0), 1)
	if len(r.Checkpoint) > 0 {
		a.checkpoint = r.Checkpoint
		m.store.Put(checkpointsBucket, string(a.ID), r.Checkpoint)
	}
	s := a.session
	forget(a.ended[:s.told])
	a.ended, s.told = a.ended[s.told:], 0
	for _, id := range r.Release {
		if c := a.containers[id]; c != nil && !c.master {
			m.takeBack(c)
		}
	}
	return nil
}

func (m *Manager) answer(a *app) {
	s := a.session
	s.open, s.told = false, min(len(a.ended), maxNews)
	s.last = api.AllocateResponse{
		ResponseID: s.last.ResponseID + 1, Completed: statuses(a.ended[:s.told]), UpdatedNodes: slices.Collect(maps.Values(s.nodes)),
		Headroom: m.core.Headroom(a.ID), NodeCount: m.usableNodes,
	}
	clear(s.nodes)
	// As in YARN, a container that ended before it was sent is sent all the same, since it has used up an ask.
	count := min(len(a.granted), maxNews)
	for _, c := range a.granted[:count] {
		s.last.Allocated = append(s.last.Allocated, m.handOver(c))
	}
	a.granted = a.granted[count:]
	if len(a.granted) > 0 {
		s.told, s.last.Completed = 0, nil // no end or warning may come before its grant
	} else {
		s.last.Preempt = s.takeWarnings()
	}
	s.notify()
}

func statuses(ended []*container) (list []api.ContainerStatus) {
	for _, c := range ended {
		list = append(list, *c.end)
	}
	return list
}

// Finish ends the application in the name of its master, who need not be registered.
func (m *Manager) Finish(token string, f api.Finish) error {
	if !slices.Contains([]api.FinalStatus{api.Succeeded, api.Failed, api.Killed}, f.Status) {
		return api.Errorf(api.BadRequest, "the status is %.50q; it must be SUCCEEDED, FAILED or KILLED", f.Status)
	}
	if err := checkTrackingURL(f.TrackingURL); err != nil {
		return err
	}
	return m.change(func() error {
		if a, err := m.attemptOf(token); err != nil || a.State == api.AppFinished {
			return err
		}
		a, err := m.runningAttempt(token)
		if err == nil {
			m.noteStart(a.master)
			a.TrackingURL = cmp.Or(f.TrackingURL, a.TrackingURL)
			m.endApp(a, api.AppFinished, f.Status, f.Diagnostics)
		}
		return err
	})
}
