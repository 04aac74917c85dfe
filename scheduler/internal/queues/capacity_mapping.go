package queues

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/jsonerror"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// mapping sends the applications of a user or a group to a queue.
type mapping struct {
	// user and group say whom it is for. With neither it is for everyone.
	user, group string
	// action is taken first, and fallback if the target is no leaf.
	action, fallback mappingAction
	// target is a queue's name, of which parts may be variables.
	target string
	create bool
}

type mappingAction int

const (
	mapSkip mappingAction = iota
	mapToTarget
	mapToDefault
	mapReject
	mapSetDefault
)

var mappingVariables = []string{"%user", "%primary_group", "%secondary_group", "%specified", "%default"}

func (l *capacityLoader) readMappings() {
	p := l.under("", capacityPrefix)
	l.config.Capacity.overrideRequested = p.flag("queue-mappings-override.enable", false)
	switch strings.ToLower(p.text("mapping-rule-format")) {
	case "", "legacy":
		l.readMappingList(p)
	case "json":
		l.readMappingJSON(p)
	default:
		p.invalid("mapping-rule-format", "legacy or json")
	}
}

func (l *capacityLoader) readMappingList(p properties) {
	key, _ := p.key("queue-mappings")
	for _, item := range l.conf.Strings(key) {
		var fields []string
		for field := range strings.SplitSeq(item, ":") {
			if field = strings.TrimSpace(field); field != "" {
				fields = append(fields, field)
			}
		}
		if len(fields) != 3 || fields[0] != "u" && fields[0] != "g" {
			p.fail(fmt.Errorf("%s: %s has %q; want u:USER:QUEUE or g:GROUP:QUEUE", l.conf.Origin(key), key, item))
			continue
		}
		if strings.Contains(fields[2], "%application") {
			l.conf.Warn(key, "%s has no effect: yarnfs does not place by an application's name", item)
			continue
		}
		m := mapping{action: mapToTarget, fallback: mapToDefault, target: fields[2], create: true}
		if fields[0] == "g" {
			m.group = fields[1]
		} else if fields[1] != "%user" {
			m.user = fields[1]
		}
		if err := l.addMapping(key, m); err != nil {
			p.fail(fmt.Errorf("%s: %s has %q: %w", l.conf.Origin(key), key, item, err))
		}
	}
}

// addMapping takes the key that m is from.
func (l *capacityLoader) addMapping(key string, m mapping) error {
	c := l.config
	c.Capacity.mappings = append(c.Capacity.mappings, m)
	if m.action != mapToTarget && m.action != mapSetDefault {
		return nil
	}
	for name := range strings.SplitSeq(m.target, ".") {
		if strings.HasPrefix(name, "%") && !slices.Contains(mappingVariables, name) {
			l.conf.Warn(key, "%s is not one of %s, so it is taken for a queue's name", name, strings.Join(mappingVariables, ", "))
		}
	}
	err := c.checkTarget(m.target)
	if err != nil && m.action == mapSetDefault && m.target != "" { // Hadoop looks for that queue only when it is needed
		l.conf.Warn(key, "applications that go to the default queue %s are rejected: %v", m.target, err)
		return nil
	}
	return err
}

// checkTarget checks as much of a target as is the same for all.
func (c *Config) checkTarget(target string) (err error) {
	names := strings.Split(target, ".")
	switch fixed := slices.IndexFunc(names, func(name string) bool { return slices.Contains(mappingVariables, name) }); {
	case fixed < 0:
		_, err = c.findCapacity(target)
	case fixed > 0:
		var q *Queue
		if q, err = c.walkCapacity(names[:fixed], false, true); err == nil && !q.IsParent {
			err = fmt.Errorf("%s is a leaf queue, and has no queues below it", q.Path)
		}
	}
	return err
}

type jsonMapping struct {
	Type            string    `json:"type"`
	Matches         string    `json:"matches"`
	Policy          string    `json:"policy"`
	ParentQueue     string    `json:"parentQueue"`
	FallbackResult  string    `json:"fallbackResult"`
	Value           string    `json:"value"`
	CustomPlacement string    `json:"customPlacement"`
	Create          *jsonBool `json:"create"`
}

// jsonBool may be in quotes, as for Hadoop's parser.
type jsonBool bool

func (b *jsonBool) UnmarshalJSON(text []byte) error {
	value, err := strconv.ParseBool(strings.Trim(string(text), `"`))
	if err != nil {
		return fmt.Errorf("create is %.100s; want true or false", text)
	}
	*b = jsonBool(value)
	return nil
}

func (l *capacityLoader) readMappingJSON(p properties) {
	key, _ := p.key("mapping-rule-json")
	text, err := l.conf.Get(key), error(nil)
	if text == "" {
		if key, _ = p.key("mapping-rule-json-file"); l.conf.Get(key) == "" {
			return
		}
		text, err = hadoopconf.ReadTextFile(l.conf.Get(key))
	}
	var doc struct {
		Rules []jsonMapping `json:"rules"`
	}
	if err == nil {
		err = json.NewDecoder(strings.NewReader(text)).Decode(&doc)
	}
	if err != nil {
		p.fail(fmt.Errorf("%s: %s: %w", l.conf.Origin(key), key, jsonerror.Plain(err)))
		return
	}
	strict := json.NewDecoder(strings.NewReader(text))
	strict.DisallowUnknownFields()
	if err := strict.Decode(&doc); err != nil {
		l.conf.Warn(key, "as in Hadoop, this has no effect: %v", err)
	}
	for i, rule := range doc.Rules {
		if rule.Type == "application" || rule.Policy == "applicationName" || strings.Contains(rule.CustomPlacement, "%application") {
			l.config.warnf("%s: %s: rule %d has no effect: yarnfs does not place by an application's name", l.conf.Origin(key), key, i+1)
			continue
		}
		m, err := rule.mapping()
		if err == nil {
			err = l.addMapping(key, m)
		}
		if err != nil {
			p.fail(fmt.Errorf("%s: %s: rule %d: %w", l.conf.Origin(key), key, i+1, err))
		}
	}
}

var (
	policyTargets = map[string]string{
		"user": "%user", "primaryGroup": "%primary_group", "secondaryGroup": "%secondary_group",
		"primaryGroupUser": "%primary_group.%user", "secondaryGroupUser": "%secondary_group.%user",
	}
	fallbackActions = map[string]mappingAction{"": mapSkip, "skip": mapSkip, "placeDefault": mapToDefault, "reject": mapReject}
)

func (j jsonMapping) mapping() (mapping, error) {
	fallback, known := fallbackActions[j.FallbackResult]
	m := mapping{action: mapToTarget, fallback: fallback, create: j.Create == nil || bool(*j.Create)}
	switch {
	case !known:
		return m, fmt.Errorf("fallbackResult is %q; want skip, placeDefault or reject", j.FallbackResult)
	case j.Matches == "" || j.Matches == "*" && j.Type == "group":
		return m, errors.New("matches needs a name, or for users *")
	case j.Type == "group":
		m.group = j.Matches
	case j.Type != "user":
		return m, fmt.Errorf("type is %q; want user or group", j.Type)
	case j.Matches != "*":
		m.user = j.Matches
	}
	switch j.Policy {
	case "specified":
		m.target = "%specified"
	case "defaultQueue":
		m.action = mapToDefault
	case "reject":
		m.action = mapReject
	case "setDefaultQueue":
		m.action, m.target = mapSetDefault, j.Value
	case "custom":
		m.target = j.CustomPlacement
	default:
		m.target = policyTargets[j.Policy]
		if m.target == "" {
			return m, fmt.Errorf("policy is %q; want one of YARN's, such as specified, user, primaryGroup or custom", j.Policy)
		}
		if j.ParentQueue != "" {
			m.target = j.ParentQueue + "." + m.target
		}
	}
	return m, nil
}

func (c *Config) placeCapacity(u User, requested string) (string, error) {
	if requested == "default" {
		requested = ""
	}
	if requested != "" && requested != DefaultPath && !c.Capacity.overrideRequested {
		return c.findCapacity(requested)
	}
	defaultQueue := DefaultPath
	for _, m := range c.Capacity.mappings {
		if m.user != "" && m.user != u.Name || m.group != "" && !slices.Contains(u.Groups, m.group) {
			continue
		}
		action, names := m.action, c.expandTarget(m.target, u, requested, defaultQueue)
		if action == mapToTarget {
			if q, err := c.walkCapacity(names, true, m.create); err == nil && !q.IsParent {
				return q.Path, nil
			}
			action = m.fallback
		}
		switch action {
		case mapToDefault:
			return c.findCapacity(defaultQueue)
		case mapReject:
			return "", api.Errorf(api.Forbidden, "a rule of %smapping-rule-json rejects this application of %s", capacityPrefix, u.Name)
		case mapSetDefault:
			defaultQueue = strings.Join(names, ".")
		case mapSkip, mapToTarget:
		}
	}
	return c.findCapacity(cmp.Or(requested, "default"))
}

// expandTarget gives the names on a target's path. One is empty if its variable has no value.
func (c *Config) expandTarget(target string, u User, requested, defaultQueue string) (names []string) {
	escape := func(name string) string { return strings.ReplaceAll(name, ".", "_dot_") }
	for name := range strings.SplitSeq(target, ".") {
		switch name {
		case "%user":
			name = escape(u.Name)
		case "%specified":
			name = requested
		case "%default":
			name = defaultQueue
		case "%primary_group":
			name = ""
			if len(u.Groups) > 0 {
				name = escape(u.Groups[0])
			}
		case "%secondary_group":
			name = ""
			for _, group := range u.Groups[min(1, len(u.Groups)):] {
				if _, err := c.walkCapacity(append(slices.Clip(names), escape(group)), false, false); err == nil {
					name = escape(group)
					break
				}
			}
		}
		names = append(names, strings.Split(name, ".")...)
	}
	return names
}

func (c *Config) findCapacity(name string) (string, error) {
	q, err := c.walkCapacity(strings.SplitN(name, ".", maxDepth+2), true, true)
	if err != nil {
		return "", err
	}
	if q.IsParent {
		return "", fmt.Errorf("%s is a parent queue; applications run in leaves", q.Path)
	}
	return q.Path, nil
}

// walkCapacity follows a path that begins with root, or with a name that only one queue has. With
// create it goes on through queues that would be made on demand, the last of them a leaf or not.
func (c *Config) walkCapacity(names []string, leaf, create bool) (*Queue, error) {
	found := c.Capacity.named[names[0]]
	// A queue that is listed with a dot in its name has no queue at each step of its path.
	if whole := c.Capacity.named[strings.Join(names, ".")]; len(whole) == 1 {
		return whole[0], nil
	}
	switch {
	case len(found) == 0:
		return nil, fmt.Errorf("there is no queue %.300q", strings.Join(names, "."))
	case len(found) > 1:
		return nil, fmt.Errorf("the name %s is ambiguous: give a whole path, such as %s or %s", names[0], found[0].Path, found[1].Path)
	}
	q := found[0]
	for i, name := range names[1:] {
		if listed := c.Capacity.named[q.Path+"."+name]; listed != nil {
			q = listed[0]
			continue
		}
		if !create {
			return nil, fmt.Errorf("there is no queue %s.%s", q.Path, name)
		}
		var err error
		if q, err = dynamicCapacity(q, name, leaf && i == len(names)-2); err != nil {
			return nil, err
		}
	}
	return q, nil
}
