package master

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// startsPerNode is for each node, so that one that hangs holds up no other.
	startsPerNode = 8
	// startPatience rides out the restart of a node's agent, and startTimeout ends the wait for one that hangs.
	startPatience = 10 * time.Second
	startTimeout  = 2 * time.Minute

	idleWait = 30 * time.Second
	// startingWait is how late a failed start may be noticed.
	startingWait = 250 * time.Millisecond
	// pardonAfter is how long the job may stand still before its blacklist is dropped. The nodes that are
	// left may all be too small for its tasks.
	pardonAfter = 10 * time.Second
)

var errWanted = errors.New("it was given back, since the scheduler wants its room")

type master struct {
	*ledger
	rm         *api.Client
	responseID int64
	lastActive time.Time

	unrecorded []api.Container // to start once a checkpoint has them
	starting   map[api.ContainerID]bool
	turns      map[string]*semaphore.Weighted // by node
	starters   sync.WaitGroup
	outcomes   chan outcome
}

type outcome struct {
	container api.Container
	err       error
}

// Run returns nil once it has reported the job's end, be that a failure. After an error the next
// attempt takes over. notify is told of each task that runs again.
func Run(ctx context.Context, rm *api.Client, job Job, notify func(string)) error {
	m := &master{ledger: newLedger(job, notify), rm: rm, starting: map[api.ContainerID]bool{},
		turns: map[string]*semaphore.Weighted{}, outcomes: make(chan outcome, maxOpen)}
	ctx, cancel := context.WithCancel(ctx)
	defer m.starters.Wait()
	defer cancel()
	err := m.resume(ctx)
	for {
		switch {
		case api.Refused(err, api.NotRegistered):
			err = m.register(ctx)
		case api.Refused(err, api.InvalidResourceRequest): // another attempt would fare no better
			m.Failure, err = err.Error(), nil
		case err != nil:
			return err
		case !m.over():
			err = m.step(ctx)
		default:
			if err = rm.Finish(ctx, m.verdict()); err == nil {
				return nil
			}
		}
	}
}

func (m *master) verdict() api.Finish {
	if m.Failure == "" {
		return api.Finish{Status: api.Succeeded}
	}
	return api.Finish{Status: api.Failed, Diagnostics: fmt.Sprintf("%s\n%d of %d tasks had succeeded", m.Failure, m.succeeded(), m.job.Tasks)}
}

// resume takes over from the attempts before, if any.
func (m *master) resume(ctx context.Context) error {
	r, err := m.rm.Register(ctx, api.Registration{})
	if err != nil {
		return err
	}
	if len(r.Checkpoint) == 0 {
		m.registered(r)
		return nil
	}
	if m.record, err = decode[record](r.Checkpoint); err != nil {
		return fmt.Errorf("read the last attempt's checkpoint: %w", err)
	}
	m.notify(fmt.Sprintf("the master's attempt %d takes over; %d of %d tasks have succeeded", r.Attempt, m.succeeded(), m.job.Tasks))
	return m.register(ctx) // again, now with the containers from the checkpoint
}

func (m *master) register(ctx context.Context) error {
	r, err := m.rm.Register(ctx, api.Registration{Holding: m.containers()})
	if err == nil {
		m.registered(r)
	}
	return err
}

func (m *master) registered(r api.Registered) {
	m.responseID = 0
	m.askAgain()
	m.applyNews(r.Containers, r.Completed)
}

func (m *master) applyNews(grants []api.Container, ends []api.ContainerStatus) {
	for _, c := range grants {
		if m.granted(c) {
			m.unrecorded = append(m.unrecorded, c)
		}
	}
	for _, end := range ends {
		m.ended(end)
	}
	if len(grants)+len(ends) > 0 {
		m.lastActive = time.Now()
	}
}

func (m *master) collectStarts() {
	for len(m.outcomes) > 0 {
		o := <-m.outcomes
		delete(m.starting, o.container.ID)
		if o.err != nil && !api.Refused(o.err, api.AlreadyStarted) {
			m.notStarted(o.container, o.err)
		}
	}
}

// giveBack returns the wanted containers that have not started, which costs no work. The others
// use their grace period, in which they may finish.
func (m *master) giveBack(wanted []api.ContainerID, recorded []api.Container) {
	if len(wanted) == 0 {
		return
	}
	m.collectStarts()
	unstarted := maps.Clone(m.starting)
	for _, c := range slices.Concat(recorded, m.unrecorded) {
		unstarted[c.ID] = true
	}
	for _, id := range wanted {
		if unstarted[id] {
			m.refused[id] = errWanted
			m.givenBack = append(m.givenBack, id)
		}
	}
}

// step is one exchange with the resource manager.
func (m *master) step(ctx context.Context) error {
	m.collectStarts()
	if len(m.nodes.sent) > 0 && time.Since(m.lastActive) >= pardonAfter && len(m.containers()) == 0 {
		clear(m.nodes.strikes)
	}
	request, err := m.request()
	if err != nil {
		return err
	}
	request.ResponseID, request.WaitMS = m.responseID, m.wait().Milliseconds()
	reply, err := m.rm.Allocate(ctx, request)
	if err != nil {
		return err
	}
	m.responseID, m.nodes.total = reply.ResponseID, reply.NodeCount
	recorded := m.unrecorded
	m.unrecorded = nil
	m.applyNews(reply.Allocated, reply.Completed)
	m.giveBack(reply.Preempt, recorded)
	for _, c := range recorded {
		if m.taskIn(c.ID, c.RequestID) != nil && !m.starting[c.ID] && m.refused[c.ID] == nil && !m.over() {
			m.start(ctx, c)
		}
	}
	return nil
}

func (m *master) wait() time.Duration {
	switch {
	case len(m.unrecorded)+len(m.again)+len(m.served) > 0:
		return 0
	case len(m.starting) > 0:
		return startingWait
	case len(m.nodes.sent) > 0:
		return pardonAfter
	}
	return idleWait
}

func (m *master) start(ctx context.Context, c api.Container) {
	launch := m.job.Launch
	launch.Env = map[string]string{}
	maps.Copy(launch.Env, m.job.Launch.Env)
	launch.Env[indexEnv], launch.Env[countEnv] = strconv.FormatInt(c.RequestID, 10), strconv.Itoa(m.job.Tasks)
	if m.turns[c.Node] == nil {
		m.turns[c.Node] = semaphore.NewWeighted(startsPerNode)
	}
	turn, client := m.turns[c.Node], *m.rm
	client.Patience = min(client.Patience, startPatience)
	m.starting[c.ID] = true
	m.starters.Go(func() {
		limited, cancel := context.WithTimeout(ctx, startTimeout)
		defer cancel()
		err := turn.Acquire(limited, 1)
		if err == nil {
			_, err = client.Node(c.NodeURL).Start(limited, c, launch)
			turn.Release(1)
		}
		if errors.Is(err, context.DeadlineExceeded) && limited.Err() != nil {
			err = fmt.Errorf("its node gave no answer within %v", startTimeout)
		}
		select {
		case m.outcomes <- outcome{c, err}:
		case <-ctx.Done():
		}
	})
}
