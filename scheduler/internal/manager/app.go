package manager

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize/english"

	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
)

// YARN's attempt states. The last ones are spelt as an application's.
const (
	attemptScheduled = "SCHEDULED"
	attemptAllocated = "ALLOCATED"
	attemptLaunched  = "LAUNCHED"
	attemptRunning   = "RUNNING"
)

const (
	// attemptsShown is how many of an application's last attempts are kept.
	attemptsShown = 50
	// After promptAttempts, each new attempt first waits retryPause. Some failures do not count against the
	// limit on attempts, and could otherwise repeat in a tight loop.
	promptAttempts = 5
	retryPause     = time.Second
	// exitGrace is how long a master that has finished may take to exit.
	exitGrace           = 30 * time.Second
	maxDiagnosticsBytes = 16 << 10
)

type app struct {
	appRecord
	launch      api.Launch
	launchBytes int
	checkpoint  []byte
	nodes       map[string]string
	version     int64
	changed     signal

	// containers have not ended. master is that of the present attempt.
	containers map[api.ContainerID]*container
	master     *container
	numbered   int64
	used       api.Size
	usedSince  time.Time
	// granted have not been sent to the master. ended have not been acknowledged, and their nodes keep them.
	granted, ended []*container
	session        *session
	lastSeen       time.Time
	// deadline is the pause before an attempt, its master's expiry, or the grace for its exit.
	deadline *alarm
	cleared  bool
}

func newApp(r appRecord) *app {
	return &app{appRecord: r, nodes: map[string]string{}, containers: map[api.ContainerID]*container{}}
}

func (a *app) attempt() *api.Attempt { return &a.Attempts[len(a.Attempts)-1] }

// account brings MemorySeconds and VCoreSeconds up to now. It must come before each change of used.
func (a *app) account() {
	if !a.State.Ended() {
		seconds := time.Since(a.usedSince).Seconds()
		a.MemorySeconds += seconds * float64(a.used.MemoryMB)
		a.VCoreSeconds += seconds * float64(a.used.VCores)
	}
	a.usedSince = time.Now()
}

func (a *app) announce() {
	a.version++
	a.changed.fire()
}

func (m *Manager) saveApp(a *app) {
	a.account()
	m.store.Put(appsBucket, string(a.ID), a.appRecord)
	a.announce()
}

func (m *Manager) activate(a *app) {
	m.live[a.ID] = a
	m.liveBytes += a.launchBytes
	m.core.AddApp(core.App{ID: a.ID, User: a.User, Queue: a.Queue, Priority: a.Priority, MasterSize: a.MasterSize})
	m.core.SetResources(a.ID, true, inventory.Keys(nodeapi.Bare(a.launch.Resources), a.User, string(a.ID)))
}

func (m *Manager) newAttempt(a *app) {
	next := api.Attempt{Number: 1, State: attemptScheduled, StartedAt: now(), ExitCode: api.ExitInvalid}
	if len(a.Attempts) > 0 {
		next.Number = a.attempt().Number + 1
	}
	a.Attempts = append(a.Attempts[max(0, len(a.Attempts)+1-attemptsShown):], next)
	a.State, a.Progress, a.numbered = api.AppAccepted, 0, 0
	m.saveApp(a)
}

// askMaster steers clear of the nodes on which earlier attempts have failed.
func (m *Manager) askMaster(a *app) {
	var avoid []string
	for _, at := range a.Attempts {
		if at.Node != "" && at.ExitCode != api.ExitPreempted && at.ExitCode != api.ExitAborted {
			avoid = append(avoid, at.Node)
		}
	}
	m.core.AskMaster(a.ID, avoid...)
	m.replan = true
}

func (m *Manager) watchMaster(a *app) {
	a.deadline.cancel()
	a.deadline = m.watch(&a.lastSeen, m.config.MasterExpiry, func() {
		why := fmt.Sprintf("its master was silent for %v", m.config.MasterExpiry)
		m.stop(a.master, api.ExitKilledByRM, "Container killed because "+why)
		m.failAttempt(a, api.ExitKilledByRM, why, true)
	})
}

func (m *Manager) masterEnded(a *app, end api.ContainerStatus) {
	if a.State.Ended() {
		a.attempt().ExitCode = end.ExitCode
		if m.apps[a.ID] == a {
			m.saveApp(a)
		}
		if a.State == api.AppFinished {
			m.clearNodes(a)
		}
		return
	}
	why := fmt.Sprintf("its master exited with code %d", end.ExitCode)
	if end.ExitCode == 0 {
		why += " without telling the resource manager that it had finished"
	}
	if end.Diagnostics != "" {
		why += ": " + end.Diagnostics
	}
	blameless := []int{api.ExitAborted, api.ExitDisksFailed, api.ExitPreempted, api.ExitKilledByRM}
	m.failAttempt(a, end.ExitCode, why, !slices.Contains(blameless, end.ExitCode))
}

func (m *Manager) failAttempt(a *app, exitCode int, why string, counts bool) {
	at := a.attempt()
	at.State, at.FinishedAt = string(api.AppFailed), now()
	at.ExitCode, at.Diagnostics = exitCode, shorten(why)
	m.log.Warn("attempt failed", "attempt", a.ID.AttemptID(at.Number), "cause", at.Diagnostics)
	a.master = nil
	if counts && a.countFailure() >= a.MaxAttempts {
		times := english.Plural(a.Failures, "time", "")
		m.endApp(a, api.AppFailed, api.Failed, fmt.Sprintf("Application %s failed %s; in %s %s", a.ID, times, a.ID.AttemptID(at.Number), why))
		return
	}
	m.closeSession(a)
	if !a.KeepContainers {
		m.stopTasks(a, api.ExitAborted, "Container of a failed attempt")
	}
	a.deadline.cancel()
	m.newAttempt(a)
	if a.attempt().Number <= promptAttempts {
		m.askMaster(a)
	} else {
		a.deadline = m.after(retryPause, func() { m.askMaster(a) })
	}
}

// countFailure returns how many now stand against MaxAttempts.
func (a *app) countFailure() int {
	a.Failures++
	if a.FailuresValidMS == 0 {
		return a.Failures
	}
	a.RecentFailures = append(slices.DeleteFunc(a.RecentFailures, func(at int64) bool { return now()-at > a.FailuresValidMS }), now())
	return len(a.RecentFailures)
}

// stopTasks stops all containers but the master's. No master will hear of them, or of earlier ends.
func (m *Manager) stopTasks(a *app, exitCode int, why string) {
	for _, c := range a.containers {
		if c != a.master {
			c.unwanted = true
			m.stop(c, exitCode, why)
		}
	}
	forget(a.ended)
	a.granted, a.ended = nil, nil
}

func (m *Manager) endApp(a *app, state api.AppState, status api.FinalStatus, diagnostics string) {
	a.account()
	a.State, a.FinalStatus, a.Diagnostics = state, status, shorten(diagnostics)
	a.FinishedAt, a.Progress = now(), 1
	if at := a.attempt(); at.FinishedAt == 0 {
		at.State, at.FinishedAt = string(state), a.FinishedAt
	}
	m.closeSession(a)
	m.core.RemoveApp(a.ID)
	m.stopTasks(a, api.ExitAppFinished, "Container of a completed application")
	a.deadline.cancel()
	switch {
	case a.master == nil:
		m.clearNodes(a)
	case state == api.AppFinished:
		a.deadline = m.after(exitGrace, func() { m.clearNodes(a) })
	default:
		m.stop(a.master, api.ExitKilledByRM, a.Diagnostics)
		m.clearNodes(a)
	}

	delete(m.live, a.ID)
	m.liveBytes -= a.launchBytes
	a.launch, a.checkpoint = api.Launch{}, nil
	m.store.Delete(launchesBucket, string(a.ID))
	m.store.Delete(checkpointsBucket, string(a.ID))
	if c, ok := m.credentials[a.ID]; ok {
		c.EndedAt = a.FinishedAt
		m.credentials[a.ID] = c
		m.store.Put(credentialsBucket, string(a.ID), c)
	}
	m.saveApp(a)
	m.ends[state]++
	m.history = append(m.history, a)
	m.trimHistory()
	m.log.Info("application ended", "app", a.ID, "user", a.User, "state", state, "status", status,
		"memory_seconds", int64(a.MemorySeconds), "vcore_seconds", int64(a.VCoreSeconds))
}

// clearNodes tells the nodes that an application has ended. One that is away learns it when it registers.
func (m *Manager) clearNodes(a *app) {
	a.deadline.cancel()
	if a.cleared {
		return
	}
	a.cleared = true
	for id := range a.nodes {
		if n := m.nodes[id]; n != nil {
			delete(n.apps, a.ID)
			n.send(nodeapi.Command{EndApp: &nodeapi.EndApp{App: a.ID}})
		}
	}
}

func (m *Manager) trimHistory() {
	for len(m.history) > m.config.MaxHistory {
		a := m.history[0]
		m.history[0], m.history = nil, m.history[1:]
		delete(m.apps, a.ID)
		m.store.Delete(appsBucket, string(a.ID))
		for id := range a.nodes {
			m.store.Delete(placementsBucket, placementKey(a, id))
		}
		if compareIDs(a.ID, m.cluster.Forgotten) > 0 {
			m.cluster.Forgotten = a.ID
			m.store.Put(clusterBucket, clusterKey, m.cluster)
		}
	}
}

func placementKey(a *app, node string) string { return string(a.ID) + " " + node }

// Kill ends an application that has not ended, in the name of user.
func (m *Manager) Kill(id api.AppID, user string) (api.App, error) {
	return m.withApp(id, func(a *app) error {
		if !a.State.Ended() {
			m.endApp(a, api.AppKilled, api.Killed, fmt.Sprintf("Application %s was killed by user %s", id, user))
		}
		return nil
	})
}

// shorten keeps both ends of a long text, since the cause may be at either.
func shorten(text string) string {
	if half := maxDiagnosticsBytes / 2; len(text) > 2*half {
		return strings.ToValidUTF8(text[:half]+"\n...\n"+text[len(text)-half:], "")
	}
	return text
}
