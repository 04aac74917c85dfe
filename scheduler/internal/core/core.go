package core

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/queues"
)

// Config is what an operator sets.
type Config struct {
	// Min is the smallest container and, except under Fair, the step in which sizes grow. Max is the largest.
	Min, Max api.Size
	// MasterShare is how much of the cluster masters may use under FIFO. The first master starts even if it is larger.
	MasterShare float64
	// Queues has the policy and its tree. Nil means FIFO.
	Queues *queues.Config
	// Heartbeat is the time in which YARN would offer each node once. It turns missed offers into a delay.
	Heartbeat time.Duration
	Affinity  AffinityConfig
}

// Configure reads YARN's keys, and the file of the scheduler that they choose.
func Configure(conf *hadoopconf.Config) (c Config, err error) {
	if c.Queues, err = queues.Load(conf); err != nil {
		return c, err
	}
	c.Min, c.Max = c.Queues.MinAllocation, c.Queues.MaxAllocation
	r := conf.Reader()
	c.MasterShare = r.Float("yarnfs.scheduler.fifo.max-am-share", 0.5, 0, 1)
	c.Heartbeat = r.Interval("yarn.resourcemanager.nodemanagers.heartbeat-interval-ms", time.Second, time.Millisecond)
	c.Affinity = configureAffinity(r)
	return c, r.Err()
}

// Scheduler has the nodes, the applications and what they ask for. A call about a node or an
// application that it does not have changes nothing.
type Scheduler struct {
	conf   Config
	policy policy
	rules  rules
	// smallest is no larger than any container that is asked for.
	smallest api.Size

	nodes    map[string]*node
	nodeList []*node
	// places has the usable nodes of each host and rack, and of api.Anywhere, which is also anywhere.
	places   map[string]*index
	anywhere *index
	// lastTotal and sizes remember nodes that have gone, so that an ask waits for their return.
	lastTotal map[string]api.Size
	sizes     map[api.Size]int
	// capacity and free are those of the usable nodes. As in YARN, capacity also has what is in use on the others,
	// or the containers of a node that drains would be charged against the room that is left.
	capacity, free api.Size
	usableNodes    int

	root   *queue
	queues map[string]*queue
	apps   map[api.AppID]*app

	loop
	earmarks   earmarkChecks
	preemption preemption
	stall      stall
	affinity   affinity

	ticks      uint64 // orders arrivals and grants
	recovering bool
}

// Usage is what is in use, what is asked for, and the part of the latter that is earmarked on nodes.
type Usage struct {
	Used, Pending, Reserved                           api.Size
	Containers, PendingContainers, ReservedContainers int
}

// Plan is what Schedule has decided.
type Plan struct {
	Granted []*Container
	// Warned will be preempted after a grace period, of which their masters should be told. Spared were
	// warned before, and may run on after all.
	Warned, Spared []*Container
	// Preempt is to be stopped with api.ExitPreempted. Each keeps its room until Free is called.
	Preempt []*Container
	// Wake is when to call Schedule even if nothing has changed. It is zero if time alone changes nothing.
	Wake time.Time
}

// New returns an empty cluster.
func New(conf Config) *Scheduler {
	s := &Scheduler{
		nodes: map[string]*node{}, anywhere: new(index), smallest: conf.Max,
		lastTotal: map[string]api.Size{}, sizes: map[api.Size]int{}, apps: map[api.AppID]*app{},
	}
	s.places = map[string]*index{api.Anywhere: s.anywhere}
	s.watchers = map[string]map[*app]struct{}{}
	s.shapes = map[shape]shapes{}
	s.resetTree(conf)
	return s
}

// resetTree starts a new tree, with no application in it.
func (s *Scheduler) resetTree(conf Config) {
	if conf.Queues == nil {
		conf.Queues = queues.Default()
	}
	conf.Heartbeat = cmp.Or(conf.Heartbeat, time.Second)
	s.conf, s.queues = conf, map[string]*queue{}
	s.smallest = smaller(s.smallest, larger(conf.Min, api.Size{MemoryMB: 1}))
	s.root = s.buildQueue(conf.Queues.Root, nil)
	s.policy = s.newPolicy()
	s.rules = s.policy.rules()
	s.gains++ // a full node may have room by the new rules
	s.resize()
}

// Config gives the configuration in force.
func (s *Scheduler) Config() Config { return s.conf }

// Reconfigure changes the configuration under the running applications, which stay in their queues and
// keep running. One that it refuses changes nothing.
func (s *Scheduler) Reconfigure(conf Config) error {
	apps := slices.SortedFunc(maps.Values(s.apps), oldestFirst)
	trial := New(conf)
	if was, is := s.conf.Queues.Kind, trial.conf.Queues.Kind; was != is {
		return api.Errorf(api.BadRequest, "a change from the %s scheduler to the %s scheduler takes a restart", was, is)
	}
	if err := trial.conf.Queues.CheckReload(s.conf.Queues); err != nil {
		return api.Errorf(api.BadRequest, "%v", err)
	}
	for _, a := range apps {
		leaf, err := trial.resolve(a.Queue)
		if err != nil {
			return api.Errorf(api.BadRequest, "queue %s still has %s, so it must stay a leaf queue: %v", a.Queue, a.ID, err)
		}
		trial.ensureQueue(leaf)
	}

	s.flush()
	var ended []*app
	seen := map[*app]bool{}
	for _, n := range s.nodeList {
		for _, c := range n.containers {
			if c.app.ended && !seen[c.app] {
				seen[c.app] = true
				ended = append(ended, c.app)
			}
		}
	}
	s.resetTree(conf)
	// Those that run come first, so that none that waits takes their place under a limit.
	running := slices.DeleteFunc(slices.Clone(apps), func(a *app) bool { return !a.active })
	waiting := slices.DeleteFunc(apps, func(a *app) bool { return a.active })
	for _, a := range slices.Concat(running, waiting, ended) {
		s.enterWithPriority(a, s.leafOrFallback(a.Queue))
	}
	s.pardonAll() // the new rules warn anew whichever containers they want
	return nil
}

// SetRecovering is for the time after a restart in which nodes have yet to report. Nothing is placed
// then, and no ask is refused for the nodes' sizes.
func (s *Scheduler) SetRecovering(recovering bool) { s.recovering = recovering }

// Totals gives the size of the cluster, and the use of all applications.
func (s *Scheduler) Totals() (capacity api.Size, all Usage) { return s.capacity, s.root.usage }

func (s *Scheduler) tick() uint64 {
	s.ticks++
	return s.ticks
}

func (u *Usage) use(size api.Size, count int) {
	u.Used, u.Containers = add(u.Used, size, count), u.Containers+count
}

func (u *Usage) want(size api.Size, count int) {
	u.Pending, u.PendingContainers = add(u.Pending, size, count), u.PendingContainers+count
}

func (u *Usage) reserve(size api.Size, count int) {
	u.Reserved, u.ReservedContainers = add(u.Reserved, size, count), u.ReservedContainers+count
}

func (u *Usage) add(other Usage, sign int) {
	u.Used, u.Containers = add(u.Used, other.Used, sign), u.Containers+sign*other.Containers
	u.Pending, u.PendingContainers = add(u.Pending, other.Pending, sign), u.PendingContainers+sign*other.PendingContainers
	u.Reserved, u.ReservedContainers = add(u.Reserved, other.Reserved, sign), u.ReservedContainers+sign*other.ReservedContainers
}
