package manager

import (
	"cmp"
	"encoding/json"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/core"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

const (
	// maxReserved is how many later ids may be reserved before an unused one lapses.
	maxReserved = 100_000
	// maxLiveBytes bounds the launches of all live applications together.
	maxLiveBytes = 512 << 20
	maxNameBytes = 1024
	// YARN's limits on tags.
	maxTags, maxTagBytes = 10, 100
)

// NewApplication reserves an id.
func (m *Manager) NewApplication() (reply api.NewApplication, err error) {
	err = m.step(func() error {
		m.sequence++
		m.reserved[m.sequence] = true
		delete(m.reserved, m.sequence-maxReserved)
		reply = api.NewApplication{ID: api.NewAppID(m.started, m.sequence), MaxAllocation: m.core.MaxAllocation()}
		return nil
	})
	return reply, err
}

// Submit accepts an application, or finds it accepted already.
func (m *Manager) Submit(user string, id api.AppID, s api.Submission) (view api.App, err error) {
	if err := checkSubmission(s); err != nil {
		return view, err
	}
	digest, size := measure(s)
	who := m.identify(user)
	err = m.change(func() error {
		a := m.apps[id]
		if a == nil {
			if a, err = m.accept(who, id, s, digest, size); err != nil {
				return err
			}
		} else if a.User != user || a.Digest != digest {
			return api.Errorf(api.Conflict, "%s is a different application already; reserve a new id", id)
		}
		view = m.describe(a, true)
		return nil
	})
	return view, err
}

// measure leaves the tokens out of the digest, since a client that tries again may get new ones.
func measure(s api.Submission) (digest string, size int) {
	size, s.Master.Tokens = len(s.Master.Tokens), nil
	text, err := json.Marshal(s)
	if err != nil {
		panic(err)
	}
	return nodeapi.Digest(string(text)), size + len(text)
}

func (m *Manager) accept(who queues.User, id api.AppID, s api.Submission, digest string, size int) (*app, error) {
	user := who.Name
	cluster, sequence := id.Parts()
	switch {
	case cluster == m.started && m.reserved[sequence]:
	case cluster < m.cluster.FirstStart || cluster > m.started || cluster == m.started && sequence > m.sequence:
		return nil, api.Errorf(api.BadRequest, "%s was not reserved here; ask for a new application's id first", id)
	case cluster == m.started || compareIDs(id, m.cluster.Forgotten) <= 0:
		return nil, api.Errorf(api.Conflict, "%s is too old, and may have run already; reserve a new id", id)
	}
	if err := m.store.Failure(); err != nil { // or it would run later, although its user was refused
		return nil, cannotStore(err)
	}
	if len(m.live) >= m.config.MaxLive {
		return nil, api.Errorf(api.Unavailable, "the resource manager is full: the applications that have not ended are at its limit of %d (%s)",
			m.config.MaxLive, maxLiveKey)
	}
	if m.liveBytes+size > maxLiveBytes {
		return nil, api.Errorf(api.Unavailable, "the resource manager is full: the submissions of the applications that have not ended may take %s together",
			humanize.IBytes(maxLiveBytes))
	}
	queue, err := m.core.Config().Queues.Admit(who, s.Queue)
	if err != nil {
		return nil, err
	}
	queue, err = m.core.Admit(core.App{ID: id, User: user, Queue: queue, Priority: s.Priority, MasterSize: s.MasterSize})
	if err != nil {
		return nil, err
	}
	a := newApp(appRecord{
		ID: id, User: user, Name: cmp.Or(s.Name, "N/A"), Type: cmp.Or(s.Type, "YARN"), Queue: queue, Priority: s.Priority, Digest: digest,
		MasterSize: s.MasterSize, MaxAttempts: min(cmp.Or(s.MaxAttempts, m.config.DefaultAttempts), m.config.MaxAttempts),
		FailuresValidMS: s.FailuresValidMS, KeepContainers: s.KeepContainers, FinalStatus: api.Undefined, StartedAt: now(),
	})
	for _, tag := range s.Tags {
		if tag = strings.ToLower(tag); !slices.Contains(a.Tags, tag) { // as in YARN
			a.Tags = append(a.Tags, tag)
		}
	}
	if m.config.LogDir != nil {
		a.LogDir = m.config.LogDir(user, id)
	}
	a.launch, a.launchBytes, a.version = s.Master, size, m.cluster.Epoch<<32
	m.store.Put(launchesBucket, string(id), a.launch)
	if len(a.launch.Tokens) > 0 {
		m.credentials[id] = Credentials{Tokens: a.launch.Tokens}
		m.store.Put(credentialsBucket, string(id), m.credentials[id])
	}
	if cluster == m.started {
		delete(m.reserved, sequence)
	}
	a.noteResources(nodeapi.Bare(a.launch.Resources))
	m.apps[id] = a
	m.activate(a)
	a.Priority = m.core.Priority(id)
	m.newAttempt(a)
	m.askMaster(a)
	m.log.Info("application accepted", "app", id, "user", user, "queue", queue)
	return a, nil
}

func checkSubmission(s api.Submission) error {
	switch {
	case max(len(s.Name), len(s.Type), len(s.Queue)) > maxNameBytes:
		return api.Errorf(api.BadRequest, "an application's name, type and queue may each have up to %d bytes", maxNameBytes)
	case len(s.Tags) > maxTags || slices.ContainsFunc(s.Tags, func(tag string) bool { return len(tag) > maxTagBytes }):
		return api.Errorf(api.BadRequest, "an application may have up to %d tags of %d bytes", maxTags, maxTagBytes)
	case s.MaxAttempts < 0 || s.FailuresValidMS < 0:
		return api.Errorf(api.BadRequest, "max_attempts and failures_valid_ms cannot be negative")
	}
	if err := nodeapi.CheckLaunch(&s.Master); err != nil {
		return api.Errorf(api.BadRequest, "the master cannot be started: %v", err)
	}
	return nil
}
