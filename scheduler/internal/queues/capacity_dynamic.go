package queues

import (
	"fmt"
	"slices"
	"strings"
)

const (
	flexiblePrefix = "auto-queue-creation-v2."
	// anyName stands for a queue's name in the keys of templates.
	anyName = "*"
)

func newModel(parent *Queue, isParent bool) *Queue {
	return &Queue{Name: anyName, Path: parent.Path + "." + anyName, Parent: parent, IsParent: isParent, Dynamic: true}
}

// readLeafTemplate is for auto-create-child-queue, which makes leaves with a fixed capacity.
func (l *capacityLoader) readLeafTemplate(q *Queue, p properties) {
	leaf := newModel(q, false)
	l.readTemplates(q, func() {
		l.readQueue(leaf, l.under(q.Path, p.prefixes[0]+"leaf-queue-template."), evenly(InPercent, 0), l.defaults)
	})
	// YARN does not count the applications of such a leaf, whose capacity may be 0 for a time.
	leaf.Capacity.MaxApps = Unlimited
	q.Capacity.newLeaf, q.Capacity.MaxChildren = leaf, p.count("auto-create-child-queue.max-queues", 1000, 0)
}

// readFlexibleTemplates is for auto-queue-creation-v2, which makes parents too, and sizes by weight.
func (l *capacityLoader) readFlexibleTemplates(q *Queue, p properties) {
	if l.legacy && slices.ContainsFunc(q.Children, func(c *Queue) bool { return c.Capacity.Guarantee.Memory.Unit != InWeight }) {
		p.warn(flexiblePrefix+"enabled", "as in Hadoop, %s makes no queues unless its children have weights or %slegacy-queue-mode.enabled=false", q.Path, capacityPrefix)
		l.cannotCreate = append(l.cannotCreate, q)
	}
	l.readTemplates(q, func() { l.readModels(q, p) })
}

// readTemplates refuses nothing, since Hadoop reads a template only when it makes a queue.
func (l *capacityLoader) readTemplates(q *Queue, read func()) {
	if l.onlyWarn(q.Path+" makes no queues until that is corrected", read) {
		l.cannotCreate = append(l.cannotCreate, q)
	}
}

func (l *capacityLoader) readModels(q *Queue, p properties) {
	const depthKey = flexiblePrefix + "maximum-queue-depth"
	depth := min(p.count(depthKey, l.under("", capacityPrefix).count(depthKey, 2, 1), 1), maxDepth)
	leafDefaults := l.defaults
	leafDefaults.UserLimitFactor, leafDefaults.MasterShare = -1, 1
	most := p.count(flexiblePrefix+"max-queues", 1000, 0)
	for parent := q; parent != nil; parent = parent.Capacity.newParent {
		c := &parent.Capacity
		c.MaxChildren, c.newLeaf = most, newModel(parent, false)
		l.readQueue(c.newLeaf, l.template(parent, "leaf-template."), evenly(InWeight, 1), leafDefaults)
		if depth > 1 {
			depth--
			c.newParent = newModel(parent, true)
			l.readQueue(c.newParent, l.template(parent, "parent-template."), evenly(InWeight, 1), l.defaults)
		}
	}
}

// template gives the properties of a parent's new children: under its own path first, then under
// those with wildcards for ever more of its last names.
func (l *capacityLoader) template(parent *Queue, kind string) properties {
	var prefixes []string
	names := strings.Split(parent.Path, ".")
	for i := len(names); i > 0; i-- {
		prefix := capacityPrefix + strings.Join(names, ".") + "." + flexiblePrefix
		prefixes = append(prefixes, prefix+kind, prefix+"template.")
		names[i-1] = anyName
	}
	return l.under(parent.Path, prefixes...)
}

func dynamicCapacity(parent *Queue, name string, leaf bool) (*Queue, error) {
	model := parent.Capacity.newParent
	if leaf {
		model = parent.Capacity.newLeaf
	}
	switch {
	case model == nil:
		return nil, fmt.Errorf("there is no queue %s.%s", parent.Path, name)
	case !isCapacityName(name):
		return nil, fmt.Errorf("%.300q is no name for a queue", name)
	}
	q := *model
	q.Name, q.Path, q.Parent = name, parent.Path+"."+name, parent
	return &q, nil
}

// CheckReload refuses what YARN's Capacity scheduler refuses in a change from old to c.
func (c *Config) CheckReload(old *Config) error {
	if c.Kind != Capacity || old.Kind != Capacity {
		return nil
	}
	return c.checkSuccessor(old.Root)
}

func (c *Config) checkSuccessor(was *Queue) error {
	stopped := was.Capacity.Stopped || c.Capacity.stopped[was.Path]
	stopFirst := fmt.Sprintf("set %s%s.state to STOPPED first", capacityPrefix, was.Path)
	shrinks := func(from, to int64) bool { return to != 0 && to < from }
	switch now := c.Queue(was.Path); {
	case now == nil && stopped:
		return nil
	case now == nil:
		return fmt.Errorf("queue %s (was at %s) cannot be removed while it is running; %s", was.Path, was.Origin, stopFirst)
	case now.IsParent && !was.IsParent && !stopped && !now.Capacity.Stopped:
		return fmt.Errorf("queue %s (%s) cannot become a parent while it is running; %s", was.Path, now.Origin, stopFirst)
	case !now.IsParent && (shrinks(was.Capacity.largest.MemoryMB, now.MaxAllocation.MemoryMB) || shrinks(was.Capacity.largest.VCores, now.MaxAllocation.VCores)):
		return fmt.Errorf("queue %s (%s): its maximum-allocation cannot go below [memory=%d,vcores=%d] without a restart, since masters have been told it",
			was.Path, now.Origin, was.Capacity.largest.MemoryMB, was.Capacity.largest.VCores)
	}
	for _, child := range was.Children {
		if err := c.checkSuccessor(child); err != nil {
			return err
		}
	}
	return nil
}
