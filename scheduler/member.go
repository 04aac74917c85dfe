package scheduler

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/ha"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/internal/group"
)

const (
	raftTimeoutKey = "yarnfs.raft.timeout"

	minMembers, maxMembers = 3, 9
	minRaftTimeout         = 50 * time.Millisecond
)

// groupSettings has no managers for a single resource manager.
type groupSettings struct {
	managers []ha.Manager
	timeout  time.Duration
}

func readGroup(conf *hadoopconf.Config) (groupSettings, error) {
	managers, err := ha.Managers(conf)
	if err != nil || len(managers) == 0 {
		return groupSettings{}, err
	}
	r := conf.Reader()
	g := groupSettings{managers, r.Duration(raftTimeoutKey, time.Second, time.Millisecond)}
	switch {
	case len(managers) < minMembers:
		return g, fmt.Errorf("%s lists %d, and a group needs three or five resource managers. They choose the active one by a majority, "+
			"without ZooKeeper, so two would both stop when either fails. List a third, or set %s to false", ha.IDsKey, len(managers), ha.EnabledKey)
	case len(managers) > maxMembers:
		return g, conf.Invalid(ha.IDsKey, fmt.Sprintf("a list of up to %d", maxMembers))
	case g.timeout < minRaftTimeout || g.timeout > time.Hour:
		return g, conf.Invalid(raftTimeoutKey, fmt.Sprintf("from %v to 1h", minRaftTimeout))
	}
	owners := map[string]string{}
	for _, m := range managers {
		for _, address := range []string{m.Address, m.RaftAddress} {
			if other, taken := owners[address]; taken {
				return g, fmt.Errorf("%s and %s both have the address %s; give each its own %s.ID and %s.ID", other, m.ID, address, ha.AddressKey, ha.RaftAddressKey)
			}
			owners[address] = m.ID
		}
	}
	return g, r.Err()
}

// member is a resource manager of a group. It makes a server for each term that it leads.
type member struct {
	*services
	front *front
	conf  *hadoopconf.Config
	// reload passes SIGHUP on to the active server.
	reload chan os.Signal

	mu sync.Mutex
	// rules are the last that could be read.
	rules rules
}

func runMember(ctx context.Context, opts Options, shared *services, rules rules, peers groupSettings) (err error) {
	self, err := ha.Self(opts.Conf, peers.managers, opts.Listen)
	if err != nil {
		return err
	}
	if len(peers.managers)%2 == 0 {
		opts.Log.Warn("an even number of resource managers survives no more failures than one fewer would", "members", len(peers.managers))
	}
	listener, err := httpd.Listen(cmp.Or(opts.Listen, bound(opts.Conf, self.Address)), opts.Conf, shared.key != nil, opts.Log)
	if err != nil {
		return err
	}
	defer listener.Close()
	raft, err := openMember(opts, shared, peers, self)
	if err != nil {
		return err
	}
	defer func() { err = cmp.Or(err, raft.Close()) }()
	m := &member{
		services: shared, front: newFront(shared, peers.managers, listener.Scheme, self.ID, raft.Leader),
		conf: opts.Conf, reload: make(chan os.Signal, 1), rules: rules,
	}
	return opts.serve(ctx, listener, cmp.Or(opts.Listen, self.Address), m.front, func(ctx context.Context) error {
		signals := background.NewGroupIn(ctx)
		defer signals.Stop(nil)
		signals.Go(func() { m.takeSignals(signals.Context(), opts.Reload) })
		return raft.Run(ctx, func(term *group.Term) error { return m.lead(ctx, term) })
	})
}

func openMember(opts Options, shared *services, peers groupSettings, self ha.Manager) (*group.Member, error) {
	seed, err := readSeed(opts.StateDir)
	if err != nil {
		return nil, err
	}
	socket, err := httpd.ListenTCP(bound(opts.Conf, self.RaftAddress), shared.key != nil)
	if err != nil {
		return nil, fmt.Errorf("%s.%s: %w", ha.RaftAddressKey, self.ID, err)
	}
	addresses := map[string]string{}
	for _, m := range peers.managers {
		addresses[m.ID] = m.RaftAddress
	}
	raft, err := group.Open(group.Options{
		Name: self.ID, Addresses: addresses, Listener: socket, Key: shared.signingKey, Dir: groupDir(opts.StateDir), Timeout: peers.timeout,
		Seed: seed, Seeded: func() error { return setStoreAside(opts.StateDir, opts.Log) }, Log: opts.Log,
	})
	if err != nil {
		return nil, errors.Join(err, socket.Close())
	}
	return raft, nil
}

// lead serves for one term. ctx ends when the daemon stops.
func (m *member) lead(ctx context.Context, term *group.Term) error {
	// The files may have changed while another member was active. A queue that is missed here would lose
	// its applications to another.
	current, _ := m.rereadRules()
	s, err := m.newServer(current, term)
	if err != nil {
		return err
	}
	s.term = term
	defer s.rm.Close()
	m.front.activate(s)
	defer m.front.deactivate()
	m.log.Info("active", "term", term.Number())
	s.tend(term.Context(), m.reload)
	if cause := context.Cause(term.Context()); ctx.Err() == nil {
		m.log.Warn("no longer active", "term", term.Number(), "cause", cause)
	} else {
		m.log.Info("no longer active, since it is stopping", "term", term.Number())
	}
	return nil
}

// rereadRules falls back on the last good ones, since a wrong file must not leave the cluster without a leader.
func (m *member) rereadRules() (current rules, ok bool) {
	m.mu.Lock()
	defer m.mu.Unlock()
	conf, err := m.conf.Reload()
	var fresh rules
	if err == nil {
		fresh, err = readRules(conf, m.rules.hosts)
	}
	if err != nil {
		m.log.Error("the queues and the lists of nodes stay as this resource manager last read them", "error", err)
		m.queueFiles.refusal.Store(new("the queues stay as they were: " + err.Error()))
		return m.rules, false
	}
	m.queueFiles.refusal.Store(nil)
	m.rules = fresh
	return fresh, true
}

// takeSignals lets a standby check its files too, so that a wrong one shows before a failover.
func (m *member) takeSignals(ctx context.Context, signals <-chan os.Signal) {
	for {
		select {
		case <-ctx.Done():
			return
		case signal := <-signals:
			current, ok := m.rereadRules()
			if active, _, _ := m.front.active(); ok && active == nil { // the active server logs its own reading
				m.logQueues(current.config.Core.Queues)
			}
			select {
			case m.reload <- signal:
			default: // one is waiting already
			}
		}
	}
}
