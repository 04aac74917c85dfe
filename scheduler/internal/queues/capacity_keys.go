package queues

import (
	"fmt"
	"strings"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

const (
	capacityPrefix   = "yarn.scheduler.capacity."
	preemptionPrefix = "yarn.resourcemanager.monitor.capacity.preemption."
	// maxCapacityErrors keeps the report on a file that is wrong throughout readable.
	maxCapacityErrors = 20
)

// capacityKeys reads properties, and remembers which, so that the others can be warned of.
type capacityKeys struct {
	conf *hadoopconf.Config
	read map[string]bool
	errs []error
}

// properties are those of one queue, or with an empty path the scheduler's own. The first prefix that
// has a property gives it.
type properties struct {
	*capacityKeys
	path     string
	prefixes []string
}

func (k *capacityKeys) under(path string, prefixes ...string) properties {
	return properties{k, path, prefixes}
}

func (p properties) key(name string) (key string, set bool) {
	key = p.prefixes[0] + name
	for _, prefix := range p.prefixes {
		if _, ok := p.conf.Lookup(prefix + name); ok {
			p.read[prefix+name] = true
			if !set {
				key, set = prefix+name, true
			}
		}
	}
	return key, set
}

func (p properties) text(name string) string {
	key, _ := p.key(name)
	return p.conf.Get(key)
}

func (p properties) fail(err error) {
	if err == nil || len(p.errs) >= maxCapacityErrors {
		return
	}
	if p.path != "" {
		err = fmt.Errorf("queue %s: %w", p.path, err)
	}
	p.errs = append(p.errs, err)
}

func (p properties) invalid(name, want string, args ...any) {
	key, _ := p.key(name)
	p.fail(p.conf.Invalid(key, fmt.Sprintf(want, args...)))
}

func property[T any](p properties, name string, get func(r *hadoopconf.Reader, key string) T) T {
	key, _ := p.key(name)
	r := p.conf.Reader()
	value := get(r, key)
	p.fail(r.Err())
	return value
}

func (p properties) warn(name, effect string, args ...any) {
	key, _ := p.key(name)
	p.conf.Warn(key, effect, args...)
}

// count and number take the nearest value in their range, since Hadoop checks neither.
func (p properties) count(name string, def, least int) int {
	return int(property(p, name, func(r *hadoopconf.Reader, key string) int64 {
		return r.ClampedInt(key, int64(def), int64(least), Unlimited)
	}))
}

func (p properties) number(name string, def, least, most float64) float64 {
	return property(p, name, func(r *hadoopconf.Reader, key string) float64 { return r.ClampedFloat(key, def, least, most) })
}

func (p properties) flag(name string, def bool) bool {
	return property(p, name, func(r *hadoopconf.Reader, key string) bool { return r.Bool(key, def) })
}

// onlyWarn turns the errors of read into warnings, and tells whether there were any. It is for keys that Hadoop
// does not look at when it starts.
func (l *capacityLoader) onlyWarn(effect string, read func()) bool {
	before := len(l.errs)
	read()
	found := l.errs[before:]
	for _, err := range found {
		l.config.warnf("%v (%s)", err, effect)
	}
	l.errs = l.errs[:before]
	return len(found) > 0
}

// idleValues are the settings that we do not implement, each with the value at which YARN does what we do.
var idleValues = map[string]string{
	"acl_application_max_priority":                     "*",
	"accessible-node-labels":                           "*",
	"maximum-application-lifetime":                     "-1",
	"default-application-lifetime":                     "-1",
	"application.fail-fast":                            "false",
	"workflow-priority-mappings-override.enable":       "false",
	"per-node-heartbeat.maximum-offswitch-assignments": "1",
	"per-node-heartbeat.maximum-container-assignments": "100",
	"per-node-heartbeat.multiple-assignments-enabled":  "true",
	"schedule-asynchronously.enable":                   "false",
	"reservable":                                       "false",
	"intra-queue-preemption.enabled":                   "false",
	"select_based_on_reserved_containers":              "false",
}

// warnOfUnread names each property that has had no effect.
func (c *Config) warnOfUnread(k *capacityKeys) {
	keys := append(k.conf.Keys(capacityPrefix), k.conf.Keys(preemptionPrefix)...)
	for _, key := range append(keys, k.conf.Keys("yarn.scheduler.queue-placement-rules.")...) {
		if k.read[key] || k.conf.Get(key) == "" || isIdle(key, k.conf.Get(key)) {
			continue
		}
		why := "yarnfs does not implement it"
		if rest, ok := strings.CutPrefix(key, capacityPrefix+RootPath+"."); ok {
			why = c.whyUnread(rest)
		}
		c.warnf("%s: %s has no effect: %s", k.conf.Origin(key), key, why)
	}
}

func isIdle(key, value string) bool {
	for name, idle := range idleValues {
		if strings.EqualFold(value, idle) && strings.HasSuffix(key, "."+name) {
			return true
		}
	}
	return false
}

// whyUnread takes a key without its "root.".
func (c *Config) whyUnread(rest string) string {
	q := c.Root
	for {
		name, after, more := strings.Cut(rest, ".")
		child := c.Capacity.named[q.Path+"."+name]
		switch {
		case more && child != nil:
			q, rest = child[0], after
		case more && (after == "capacity" || after == "maximum-capacity" || after == "state" || after == "queues") && !strings.Contains(name, "template"):
			return fmt.Sprintf("%s%s.queues does not list %s", capacityPrefix, q.Path, name)
		case q.IsParent:
			return "yarnfs does not implement it for " + q.Path + ", a parent queue"
		default:
			return "yarnfs does not implement it for " + q.Path + ", a leaf queue"
		}
	}
}
