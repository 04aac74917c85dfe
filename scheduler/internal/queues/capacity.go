package queues

import (
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"strings"
	"time"
	"unicode"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

// capacityLoader reads capacity-scheduler.xml, as Hadoop 3.4 does.
type capacityLoader struct {
	*capacityKeys
	config *Config
	legacy bool
	count  int
	// defaults are what a queue has unless it says otherwise.
	defaults     CapacityQueue
	perQueueApps int
	// cannotCreate has the parents that are told to make queues on demand, but cannot.
	cannotCreate []*Queue
	// weighted has the users for whom there is a weight under a prefix.
	weighted map[string][]string
}

func (c *Config) loadCapacity(conf *hadoopconf.Config) error {
	l := &capacityLoader{capacityKeys: &capacityKeys{conf: conf, read: map[string]bool{}}, config: c, weighted: map[string][]string{}}
	l.readSettings()
	l.readPreemption()
	c.Root = &Queue{Name: RootPath, Path: RootPath}
	l.readTree(c.Root)
	if len(l.errs) == 0 {
		l.readMappings()
	}
	// Only now, since a mapping to a queue that cannot be made is no error in Hadoop.
	for _, q := range l.cannotCreate {
		q.Capacity.newLeaf, q.Capacity.newParent = nil, nil
	}
	c.warnOfUnread(l.capacityKeys)
	return errors.Join(l.errs...)
}

func (l *capacityLoader) own(path string) properties { return l.under(path, capacityPrefix+path+".") }

func (l *capacityLoader) readSettings() {
	p, site, c := l.under("", capacityPrefix), l.under("", "yarn."), &l.config.Capacity
	switch class := p.text("resource-calculator"); strings.ToLower(class[strings.LastIndexByte(class, '.')+1:]) {
	case "", "defaultresourcecalculator":
	case "dominantresourcecalculator":
		c.Dominant = true
	default:
		p.invalid("resource-calculator", "org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator or DominantResourceCalculator")
	}
	l.legacy = p.flag("legacy-queue-mode.enabled", true)
	c.MaxApps = p.count("maximum-applications", 10000, 0)
	c.MaxPriority = site.count("cluster.max-application-priority", 0, 0)
	c.NodeDelay = p.count("node-locality-delay", 40, -1)
	c.RackDelay = p.count("rack-locality-additional-delay", -1, -1)
	c.userParallelAppsDefault = p.count("user.max-parallel-apps", Unlimited, 0)
	l.perQueueApps = p.count("global-queue-max-application", -1, -1)
	l.defaults = CapacityQueue{MinUserPercent: 100, UserLimitFactor: 1, MasterShare: 0.1, ParallelApps: p.count("max-parallel-apps", Unlimited, 0)}
	readLimits(&l.defaults, p)

	c.userParallelApps, c.named, c.stopped = map[string]int{}, map[string][]*Queue{}, map[string]bool{}
	for _, key := range l.conf.Keys(capacityPrefix) {
		name := strings.TrimPrefix(key, capacityPrefix)
		if prefix, rest, ok := strings.Cut(key, "user-settings."); ok && strings.HasSuffix(rest, ".weight") {
			l.weighted[prefix] = append(l.weighted[prefix], strings.TrimSuffix(rest, ".weight"))
		} else if rest, ok := strings.CutPrefix(name, "user."); ok && strings.HasSuffix(rest, ".max-parallel-apps") {
			c.userParallelApps[strings.TrimSuffix(rest, ".max-parallel-apps")] = p.count(name, Unlimited, 0)
		} else if path, ok := strings.CutSuffix(name, ".state"); ok && strings.EqualFold(l.conf.Get(key), "STOPPED") {
			c.stopped[path] = true
		}
	}
}

func (l *capacityLoader) readPreemption() {
	p, site := l.under("", preemptionPrefix), l.under("", "yarn.resourcemanager.scheduler.monitor.")
	const proportional = "ProportionalCapacityPreemptionPolicy"
	enabled := site.flag("enable", false)
	if key, _ := site.key("policies"); enabled && l.conf.Get(key) != "" {
		enabled = false
		for _, class := range l.conf.Strings(key) {
			if strings.HasSuffix(class, proportional) {
				enabled = true
			} else {
				l.config.warnf("%s: %s: %s has no effect: yarnfs implements only %s", l.conf.Origin(key), key, class, proportional)
			}
		}
	}
	if p.flag("observe_only", false) && enabled {
		key, _ := p.key("observe_only")
		l.config.warnf("%s: %s turns preemption off; yarnfs does not log what it would take", l.conf.Origin(key), key)
		enabled = false
	}
	read := func() {
		l.config.Capacity.Preemption = CapacityPreemption{
			Enabled:            enabled,
			Interval:           time.Duration(p.count("monitoring_interval", 3000, 1)) * time.Millisecond,
			WaitBeforeKill:     time.Duration(p.count("max_wait_before_kill", 15000, 0)) * time.Millisecond,
			PerRound:           p.number("total_preemption_per_round", 0.1, 0, 1),
			DeadZone:           p.number("max_ignored_over_capacity", 0.1, 0, 1000),
			NaturalTermination: p.number("natural_termination_factor", 0.2, 0, 1),
		}
	}
	if enabled {
		read()
	} else {
		l.onlyWarn("preemption is off", read)
	}
}

// readTree reads a queue that has its name and its parent, and those below it.
func (l *capacityLoader) readTree(q *Queue) {
	p, c := l.own(q.Path), &l.config.Capacity
	c.named[q.Path] = []*Queue{q}
	listKey, _ := p.key("queues")
	names, guarantee := l.conf.Strings(listKey), evenly(InPercent, 0)
	if q.Parent == nil {
		q.Origin, guarantee = l.conf.Origin(listKey), evenly(InPercent, 100)
	} else if q.Name != RootPath && q.Path == q.Parent.Path+"."+q.Name { // root, and a name with a dot, are no short names
		c.named[q.Name] = append(c.named[q.Name], q)
	}
	fromTemplate, flexible := p.flag("auto-create-child-queue.enabled", false), p.flag(flexiblePrefix+"enabled", false)
	if q.Parent == nil && len(names) == 0 && !flexible {
		names = []string{"default"} // as in the file that Hadoop ships
	}
	if q.Path == DefaultPath && len(l.conf.Strings(capacityPrefix+"root.queues")) == 0 {
		guarantee = evenly(InPercent, 100)
	}
	q.IsParent = len(names) > 0 || fromTemplate || flexible
	l.readQueue(q, p, guarantee, l.defaults)
	if fromTemplate && flexible {
		flexible = false
		p.warn(flexiblePrefix+"enabled", "it has no effect beside auto-create-child-queue.enabled")
	}
	before := len(l.errs)
	var listed []*Queue // as in Hadoop, one that is listed twice counts twice in the sum of capacities
	for _, name := range names {
		child := &Queue{Name: name[strings.LastIndexByte(name, '.')+1:], Path: q.Path + "." + name, Parent: q, Origin: l.conf.Origin(listKey)}
		l.count++
		switch {
		case l.count > maxQueues || strings.Count(child.Path, ".") > maxDepth:
			p.fail(fmt.Errorf("%s: %s: a cluster may have %d queues, in %d levels", child.Origin, listKey, maxQueues, maxDepth))
			return
		case slices.ContainsFunc(strings.Split(name, "."), func(part string) bool { return checkName(part) != nil }):
			p.invalid("queues", "names of up to %d bytes with commas between them; %.300q is none", maxNameBytes, name)
		case c.named[child.Path] != nil:
			p.warn("queues", "%s is listed twice", child.Path)
			listed = append(listed, c.named[child.Path][0])
		default:
			if child.Name != name {
				p.warn("queues", "%s has a dot, but is one queue, directly below %s", name, q.Path)
			}
			q.Children = append(q.Children, child)
			listed = append(listed, child)
			l.readTree(child)
		}
	}
	if l.legacy && q.IsParent && len(l.errs) == before {
		l.checkChildren(q, listed, p)
	}
	switch {
	case flexible:
		l.readFlexibleTemplates(q, p)
	case fromTemplate:
		l.readLeafTemplate(q, p)
	}
}

// isCapacityName is for a queue that is made on demand.
func isCapacityName(name string) bool {
	return name != "" && len(name) <= 255 && !strings.ContainsFunc(name, func(r rune) bool {
		return r == '.' || r == '*' || unicode.IsSpace(r) || !unicode.IsPrint(r)
	})
}

// readQueue reads what a queue says of itself. It needs IsParent.
func (l *capacityLoader) readQueue(q *Queue, p properties, guarantee Portion, defaults CapacityQueue) {
	var parent CapacityQueue
	if q.Parent != nil {
		parent = q.Parent.Capacity
	}
	q.Capacity = defaults
	c := &q.Capacity
	l.readSizes(q, p, guarantee)
	l.readMaxAllocation(q, p)
	c.Priority = p.count("priority", 0, math.MinInt32)
	c.DisablePreemption = p.flag("disable_preemption", parent.DisablePreemption)
	c.ParallelApps = p.count("max-parallel-apps", defaults.ParallelApps, 0)
	q.Submit, q.Administer = readQueueACL(q, p, "acl_submit_applications"), readQueueACL(q, p, "acl_administer_queue")

	switch state := strings.ToUpper(p.text("state")); {
	case state == "" || state == "STOPPED":
		c.Stopped = parent.Stopped || state == "STOPPED"
	case state != "RUNNING":
		p.invalid("state", "RUNNING or STOPPED")
	case parent.Stopped:
		p.invalid("state", "STOPPED or nothing, since its parent %s is stopped", q.Parent.Path)
	}
	if q.IsParent {
		l.readParentOrder(q, p, parent.ByPriority)
	} else {
		l.readLeaf(c, p)
	}
	l.readUserWeights(q, p, parent.UserWeights)
}

func readQueueACL(q *Queue, p properties, name string) ACL {
	key, set := p.key(name)
	if !set && q.Parent == nil {
		return everyone
	}
	return parseACL(p.conf.ACL(key))
}

func (l *capacityLoader) readParentOrder(q *Queue, p properties, inherited bool) {
	q.Capacity.ByPriority = inherited
	switch order := strings.ToLower(p.text("ordering-policy")); order {
	case "":
	case "utilization", "priority-utilization":
		q.Capacity.ByPriority = order != "utilization"
	case "fifo", "fair":
		key, _ := p.key("ordering-policy")
		delete(l.read, key)
	default:
		p.invalid("ordering-policy", "utilization or priority-utilization for a parent queue")
	}
}

func (l *capacityLoader) readLeaf(c *CapacityQueue, p properties) {
	readLimits(c, p)
	c.DefaultPriority = p.count("default-application-priority", 0, math.MinInt32)
	c.MaxApps, c.SharedApps = p.count("maximum-applications", -1, -1), l.config.Capacity.MaxApps
	if l.perQueueApps > 0 && c.MaxApps < 0 {
		c.SharedApps = min(c.SharedApps, l.perQueueApps)
		if c.Guarantee.Memory.Unit != InAbsolute {
			c.MaxApps = l.perQueueApps
		}
	}
	switch order := strings.ToLower(p.text("ordering-policy")); order[strings.LastIndexByte(order, '.')+1:] {
	case "", "fifo", "fifoorderingpolicy", "fifo-with-partitions", "fifo-for-pending-apps",
		"fifoorderingpolicywithexclusivepartitions", "fifoorderingpolicyforpendingapps":
	case "fair", "fairorderingpolicy":
		c.FairOrder = true
	default:
		p.invalid("ordering-policy", "fifo or fair for a leaf queue")
	}
	c.SizeBasedWeight = p.flag("ordering-policy.fair.enable-size-based-weight", false)
}

// readLimits reads what a leaf and the scheduler as a whole may both set, over the defaults in c.
func readLimits(c *CapacityQueue, p properties) {
	c.MinUserPercent = p.number("minimum-user-limit-percent", c.MinUserPercent, 0, 100)
	c.MasterShare = p.number("maximum-am-resource-percent", c.MasterShare, 0, 100)
	c.UserLimitFactor = p.number("user-limit-factor", c.UserLimitFactor, math.Inf(-1), Unlimited)
	if c.UserLimitFactor < 0 && c.UserLimitFactor != -1 {
		c.UserLimitFactor = 0
		p.warn("user-limit-factor", "as in Hadoop, it counts as 0, so applications are rejected; only -1 is no limit")
	}
}

func (l *capacityLoader) readUserWeights(q *Queue, p properties, inherited map[string]float64) {
	c := &q.Capacity
	own := map[string]float64{}
	for _, prefix := range p.prefixes {
		for _, user := range l.weighted[prefix] {
			own[user] = p.number("user-settings."+user+".weight", 1, -1e6, 1e6)
		}
	}
	c.UserWeights = inherited
	if len(own) > 0 {
		c.UserWeights = map[string]float64{}
		maps.Copy(c.UserWeights, inherited)
		maps.Copy(c.UserWeights, own)
	}
	if q.IsParent {
		return
	}
	for _, user := range slices.Sorted(maps.Keys(c.UserWeights)) {
		if weight := c.UserWeights[user]; weight >= 0 && weight*c.MinUserPercent <= 100+1e-4 {
			continue
		}
		name, from := "user-settings."+user+".weight", p
		for above := q.Parent; above != nil; above = above.Parent {
			if _, set := from.key(name); !set {
				from.prefixes = l.own(above.Path).prefixes
			}
		}
		from.invalid(name, "at least 0 and at most %.4g, which is 100 over the queue's minimum-user-limit-percent", 100/c.MinUserPercent)
	}
}
