package queues

import (
	"cmp"
	"fmt"
	"strings"
)

// The placement rules.
const (
	ruleSpecified      = "specified"
	ruleUser           = "user"
	rulePrimaryGroup   = "primaryGroup"
	ruleSecondaryGroup = "secondaryGroupExistingQueue"
	ruleNestedUser     = "nestedUserQueue"
	ruleDefault        = "default"
	ruleReject         = "reject"
)

type rule struct {
	name   string
	create bool
	queue  string // the default rule's
	parent *rule  // gives the queue under which this rule's is
}

func defaultRules(create, userAsDefault bool) []rule {
	rules := []rule{{name: ruleSpecified, create: create}}
	if userAsDefault {
		rules = append(rules, rule{name: ruleUser, create: create})
	}
	return append(rules, rule{name: ruleDefault, create: true, queue: DefaultPath})
}

// terminal tells whether the rule is meant to settle every application.
func (r *rule) terminal() bool {
	passes := r.name == ruleSpecified || r.name == ruleSecondaryGroup || !r.create
	return r.name == ruleReject || !passes && (r.parent == nil || r.parent.terminal())
}

func (c *Config) readRules(policy *element) error {
	var rules []rule
	var last *element
	for _, e := range policy.Children {
		if !strings.EqualFold(e.Name, "rule") {
			c.ignore(e, "")
			continue
		}
		r, err := c.readRule(e, false)
		if err != nil {
			return err
		}
		if last != nil && rules[len(rules)-1].terminal() {
			before := rules[len(rules)-1]
			// Hadoop 2 never counts a nested rule as the last, so its files go on after one.
			if before.parent == nil {
				return fmt.Errorf("%s: <queuePlacementPolicy>: <rule> %s can never be reached, because %s before it settles every application", e.Origin, r.name, before.name)
			}
		}
		rules = append(rules, r)
		last = e
	}
	switch {
	case last == nil:
		c.warnf("%s has no <rule>, and is ignored", where(policy, ""))
	case !rules[len(rules)-1].terminal():
		return fmt.Errorf("%s: <queuePlacementPolicy>: an application could get past the last <rule>, %s; end with default or reject", last.Origin, last.Attr("name"))
	default:
		c.Fair.rules = rules
	}
	return nil
}

func (c *Config) readRule(e *element, nested bool) (rule, error) {
	create := strings.ToLower(cmp.Or(strings.TrimSpace(e.Attr("create")), "true"))
	r := rule{name: strings.TrimSpace(e.Attr("name")), create: create == "true"}
	fail := func(problem string) (rule, error) {
		return r, fmt.Errorf("%s: <queuePlacementPolicy>: <rule> %.100q %s", e.Origin, r.name, problem)
	}
	c.ignoreAttributes(e, "", "name", "create", "queue")
	var inner *element
	for _, child := range e.Children {
		if !strings.EqualFold(child.Name, "rule") {
			c.ignore(child, "")
			continue
		}
		if inner != nil {
			c.warnf("%s holds several rules; only the last counts", where(e, ""))
		}
		inner = child
	}
	switch {
	case inner == nil:
	case nested:
		c.warnf("%s is ignored: rules nest only two deep", where(inner, ""))
	case r.name == ruleSpecified || r.name == ruleDefault || r.name == ruleReject:
		return fail("cannot hold another rule")
	default:
		parent, err := c.readRule(inner, true)
		if err != nil {
			return r, err
		}
		r.parent = &parent
	}
	switch r.name {
	case ruleSpecified, ruleUser:
	case rulePrimaryGroup, ruleSecondaryGroup:
		c.access.usesGroups = true
	case ruleDefault:
		r.queue = c.readDefaultQueue(e)
	case ruleNestedUser, ruleReject:
		if nested {
			return fail("cannot stand inside another rule")
		}
		if r.name == ruleNestedUser && r.parent == nil {
			return fail("needs a rule inside it, which gives the parent queue")
		}
	default:
		return fail("is not known; want specified, user, primaryGroup, secondaryGroupExistingQueue, nestedUserQueue, default or reject")
	}
	if !r.create && create != "false" {
		c.warnf("%s has create=%.100q; as in Hadoop, anything but true counts as false", where(e, ""), create)
	}
	return r, nil
}

// readDefaultQueue gives the path that the rule default names.
func (c *Config) readDefaultQueue(e *element) string {
	given := strings.TrimSpace(e.Attr("queue"))
	if strings.Trim(given, ".") != given {
		c.warnf("%s has the queue %.100q, which begins or ends with a period; as in Hadoop, it gives %s", where(e, ""), given, DefaultPath)
		return DefaultPath
	}
	path := fullPath(cmp.Or(given, defaultName))
	for name := range strings.SplitSeq(path, ".") {
		if err := checkName(name); err != nil {
			c.warnf("%s has the queue %.100q, so its applications are rejected: %v", where(e, ""), given, err)
			break
		}
	}
	return path
}

func (c *Config) placeFair(u User, requested string) (string, error) {
	for i := range c.Fair.rules {
		if path, err := c.apply(&c.Fair.rules[i], u, requested); path != "" || err != nil {
			return path, err
		}
	}
	return "", rejected(u, requested)
}

func rejected(u User, requested string) error {
	return fmt.Errorf("the queue placement policy rejects user %q, who asked for queue %q", u.Name, requested)
}

// apply gives "" to leave the application to the next rule.
func (c *Config) apply(r *rule, u User, requested string) (path string, err error) {
	under := RootPath
	if r.parent != nil {
		under, err = c.apply(r.parent, u, requested)
		if q := c.byPath[under]; under == "" || q != nil && !q.IsParent {
			return "", err
		}
	}
	child := func(name string) string {
		return under + "." + strings.ReplaceAll(strings.TrimSpace(name), ".", "_dot_")
	}
	switch r.name {
	case ruleSpecified:
		if strings.Trim(strings.TrimSpace(requested), ".") != requested {
			return "", fmt.Errorf("the queue name %q cannot begin or end with a period or a space", requested)
		}
		if requested == defaultName {
			return "", nil
		}
		path = fullPath(requested)
	case ruleUser, ruleNestedUser:
		path = child(u.Name)
	case rulePrimaryGroup:
		if len(u.Groups) == 0 {
			return "", fmt.Errorf("user %q has no group, which the placement rule primaryGroup needs", u.Name)
		}
		path = child(u.Groups[0])
	case ruleSecondaryGroup:
		for i, group := range u.Groups {
			if i > 0 && c.byPath[child(group)] != nil {
				return child(group), nil
			}
		}
		return "", nil
	case ruleDefault:
		path = r.queue
	case ruleReject:
		return "", rejected(u, requested)
	}
	if !r.create && c.byPath[path] == nil {
		return "", nil
	}
	return path, nil
}
