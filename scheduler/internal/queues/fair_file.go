package queues

import (
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

type element = hadoopconf.Element

func isQueue(e *element) bool { return e.Name == "queue" || e.Name == "pool" }

// where names an element, and the queue that it is in, if any.
func where(e *element, path string) string {
	if path == "" {
		return fmt.Sprintf("%s: <%s>", e.Origin, e.Name)
	}
	return fmt.Sprintf("%s: queue %s: <%s>", e.Origin, path, e.Name)
}

func wrongValue(e *element, path string, err error) error {
	return fmt.Errorf("%s is %.100q; %w", where(e, path), strings.TrimSpace(e.Text), err)
}

// queueDefaults maps each top-level default to the queue's element that it stands in for.
var queueDefaults = map[string]string{
	"queueMaxResourcesDefault":            "maxResources",
	"queueMaxAppsDefault":                 "maxRunningApps",
	"queueMaxAMShareDefault":              "maxAMShare",
	"defaultQueueSchedulingPolicy":        "schedulingPolicy",
	"defaultQueueSchedulingMode":          "schedulingPolicy",
	"defaultMinSharePreemptionTimeout":    "minSharePreemptionTimeout",
	"defaultFairSharePreemptionTimeout":   "fairSharePreemptionTimeout",
	"fairSharePreemptionTimeout":          "fairSharePreemptionTimeout",
	"defaultFairSharePreemptionThreshold": "fairSharePreemptionThreshold",
}

func (c *Config) readAllocations(allocations *element) error {
	declared, err := c.readTopLevel(allocations)
	if err != nil {
		return err
	}
	// The root may be written or left out.
	root := &element{Name: "queue", Origin: allocations.Origin, Children: declared}
	for _, e := range declared {
		if strings.EqualFold(strings.TrimSpace(e.Attr("name")), RootPath) {
			root = e
			if len(declared) > 1 {
				return fmt.Errorf("%s: no other queue can stand beside root; put them inside it", where(e, RootPath))
			}
		}
	}
	c.Root = &Queue{Name: RootPath, Path: RootPath, IsParent: true, Submit: everyone, Administer: everyone, Fair: c.Fair.defaults}
	c.byPath = map[string]*Queue{RootPath: c.Root}
	if err := c.readQueue(c.Root, []*element{root}, 0); err != nil {
		return err
	}
	if c.byPath[DefaultPath] == nil {
		if q, err := c.dynamicFair(c.Root, defaultName, true); err == nil {
			q.Dynamic, q.Fair.Max = false, c.Fair.defaults.Max
			c.Root.Children = append(c.Root.Children, q)
		}
	}
	return nil
}

// readTopLevel reads all but the queues, which it returns: a default holds wherever it stands.
func (c *Config) readTopLevel(allocations *element) (declared []*element, err error) {
	f := &c.Fair
	f.userMaxApps, f.userMaxAppsDefault = map[string]int{}, Unlimited
	defaults := &Queue{Fair: FairQueue{
		Weight: 1, Max: unbounded, MaxRunningApps: Unlimited, MaxAMShare: 0.5, Order: OrderFair,
		MinShareTimeout: Never, FairShareTimeout: Never, FairShareThreshold: 0.5, Preemptable: true,
	}}
	last := map[string]*element{}
	for _, e := range allocations.Children {
		last[e.Name] = e
	}
	for _, e := range allocations.Children {
		single := queueDefaults[e.Name] != "" || e.Name == "userMaxAppsDefault" || e.Name == "queuePlacementPolicy"
		switch {
		case isQueue(e):
			declared = append(declared, e)
		case single && last[e.Name] != e:
			c.warnf("%s is ignored, because there is a later one at %s", where(e, ""), last[e.Name].Origin)
		case e.Name == "fairSharePreemptionTimeout" && last["defaultFairSharePreemptionTimeout"] != nil: // the newer name wins
		case queueDefaults[e.Name] != "":
			if err = c.readSetting(defaults, queueDefaults[e.Name], e); err == nil && defaults.Fair.Order == OrderFIFO {
				err = wrongValue(e, "", errors.New("want fair or drf, since fifo is for leaves only"))
			}
		case e.Name == "userMaxAppsDefault":
			if f.userMaxAppsDefault, err = (fairSetting{c, e, ""}).appLimit(); err != nil {
				err = wrongValue(e, "", err)
			}
		case e.Name == "user":
			err = c.readUser(e)
		case e.Name == "queuePlacementPolicy":
			err = c.readRules(e)
		default:
			c.ignore(e, "")
		}
		if err != nil {
			return nil, err
		}
	}
	f.defaults = defaults.Fair
	return declared, nil
}

func (c *Config) readUser(user *element) error {
	name := strings.TrimSpace(user.Attr("name"))
	if name == "" {
		c.warnf("%s has no name attribute, and is ignored", where(user, ""))
		return nil
	}
	for _, e := range user.Children {
		if e.Name != "maxRunningApps" {
			c.ignore(e, "")
			continue
		}
		most, err := fairSetting{c, e, ""}.appLimit()
		if err != nil {
			return fmt.Errorf("%s: user %s: <%s> is %.100q; %w", e.Origin, name, e.Name, e.Text, err)
		}
		c.Fair.userMaxApps[name] = most
	}
	return nil
}

func (c *Config) ignore(e *element, path string) {
	if strings.Contains(strings.ToLower(e.Name), "reservation") {
		c.warnf("%s is ignored: reserving capacity ahead of time is not implemented", where(e, path))
	} else {
		c.warnf("%s is not known here, and is ignored", where(e, path))
	}
}

func (c *Config) ignoreAttributes(e *element, path string, known ...string) {
	for _, attr := range e.Attrs {
		if attr.Name.Space == "" && attr.Name.Local != "xmlns" && !slices.Contains(known, attr.Name.Local) {
			c.warnf("%s: the attribute %s is not known here, and is ignored", where(e, path), attr.Name.Local)
		}
	}
}

// readQueue reads a queue's settings, and then its children, which inherit some. As in YARN, a queue
// that is declared twice has the contents of both.
func (c *Config) readQueue(q *Queue, declarations []*element, depth int) error {
	q.Origin = declarations[0].Origin
	children, orderAt := map[string][]*element{}, declarations[0]
	var names []string
	for i, declaration := range declarations {
		if i > 0 {
			c.warnf("%s is declared at %s too; the later settings win", where(declaration, q.Path), q.Origin)
		}
		q.IsParent = q.IsParent || strings.EqualFold(strings.TrimSpace(declaration.Attr("type")), "parent")
		c.ignoreAttributes(declaration, q.Path, "name", "type")
		for _, e := range declaration.Children {
			if !isQueue(e) {
				if strings.HasPrefix(e.Name, "scheduling") {
					orderAt = e
				}
				if err := c.readSetting(q, e.Name, e); err != nil {
					return err
				}
				continue
			}
			name := strings.TrimSpace(e.Attr("name"))
			if err := checkName(name); err != nil {
				return fmt.Errorf("%s is named %.100q; %w", where(e, q.Path), name, err)
			}
			if children[name] == nil {
				names = append(names, name)
			}
			q.IsParent = true
			children[name] = append(children[name], e)
		}
	}
	c.reviewQueue(q, orderAt)
	for _, name := range names {
		child := c.newFairQueue(q, name)
		q.Children = append(q.Children, child)
		c.byPath[child.Path] = child
		if depth >= maxDepth || len(c.byPath) > maxQueues {
			return fmt.Errorf("%s: there may be up to %d queues, nested up to %d deep", where(children[name][0], q.Path), maxQueues, maxDepth)
		}
		if err := c.readQueue(child, children[name], depth+1); err != nil {
			return err
		}
	}
	return nil
}

// reviewQueue keeps a queue whose policy conflicts with its place. Hadoop 3 starts without such a queue, but here
// an application could then make it anew, with none of its limits.
func (c *Config) reviewQueue(q *Queue, orderAt *element) {
	f := &q.Fair
	if !f.Max.Memory.Relative && (f.Max.Memory.Value < f.Min.Memory.Value || f.Max.VCores.Value < f.Min.VCores.Value) {
		c.warnf("%s: queue %s: <maxResources> is below <minResources>, and is raised to it", q.Origin, q.Path)
	}
	if q.IsParent && f.Order == OrderFIFO {
		f.Order = c.Fair.defaults.Order
		c.warnf("%s: fifo is for leaves only, so this parent is %s", where(orderAt, q.Path), f.Order)
	}
	if f.Order == OrderDRF && q.Parent != nil && q.Parent.Fair.Order == OrderFair {
		c.warnf("%s: it is drf, but %s shares out memory only; make that drf too", where(orderAt, q.Path), q.Parent.Path)
	}
}

func (c *Config) newFairQueue(parent *Queue, name string) *Queue {
	q := &Queue{Name: name, Path: parent.Path + "." + name, Parent: parent, MaxAllocation: parent.MaxAllocation, Fair: c.Fair.defaults}
	f, p := &q.Fair, &parent.Fair
	f.MinShareTimeout, f.FairShareTimeout = p.MinShareTimeout, p.FairShareTimeout
	f.FairShareThreshold, f.Preemptable = p.FairShareThreshold, p.Preemptable
	return q
}

func (c *Config) dynamicFair(parent *Queue, name string, leaf bool) (*Queue, error) {
	q := c.newFairQueue(parent, name)
	q.Dynamic, q.IsParent = true, !leaf
	if parent.Fair.MaxChild != nil {
		q.Fair.Max = *parent.Fair.MaxChild
	}
	if q.Fair.Order == OrderDRF && parent.Fair.Order == OrderFair {
		return nil, fmt.Errorf("queue %s cannot be made: it would be drf, and %s is fair", q.Path, parent.Path)
	}
	return q, nil
}
