package queues

import (
	"strings"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// ACL is one of Hadoop's access lists: "user1,user2 group1,group2", or * for everyone. The zero value admits nobody.
type ACL string

const everyone ACL = "*"

// parseACL reads a list in which a leading space means that there are no users, unless it is mere indentation.
func parseACL(text string) ACL {
	if trimmed := strings.TrimSpace(text); trimmed == "" || trimmed == "*" || strings.Contains(text, "\n") {
		return ACL(trimmed)
	}
	return ACL(text)
}

func (a ACL) admits(u User) bool {
	return a == everyone || a != "" && hadoopconf.Admits(string(a), u.Name, func(string) []string { return u.Groups })
}

func (a ACL) namesGroups() bool {
	_, groups, _ := strings.Cut(string(a), " ")
	return strings.TrimSpace(groups) != ""
}

// User is someone with their groups, the primary one first.
type User struct {
	Name   string
	Groups []string
}

type access struct {
	enabled      bool
	staticGroups map[string][]string
	usesGroups   bool
}

func readAccess(conf *hadoopconf.Config) (access, error) {
	const key = "hadoop.user.group.static.mapping.overrides"
	r := conf.Reader()
	a := access{enabled: r.Bool("yarn.acl.enable", false), staticGroups: map[string][]string{}}
	for entry := range strings.SplitSeq(conf.Get(key), ";") {
		if strings.TrimSpace(entry) == "" {
			continue
		}
		fields := strings.FieldsFunc(entry, func(r rune) bool { return r == '=' })
		if len(fields) == 0 || len(fields) > 2 {
			return a, conf.Invalid(key, "user1=group1,group2;user2=group3")
		}
		user, list := strings.TrimSpace(fields[0]), strings.Join(fields[1:], "")
		a.staticGroups[user] = nil
		for group := range strings.SplitSeq(list, ",") {
			if group = strings.TrimSpace(group); group != "" {
				a.staticGroups[user] = append(a.staticGroups[user], group)
			}
		}
	}
	return a, r.Err()
}

// reviewACLs points out the two ways in which lists commonly restrict nobody.
func (c *Config) reviewACLs() {
	for _, q := range c.byPath {
		c.access.usesGroups = c.access.usesGroups || q.Submit.namesGroups() || q.Administer.namesGroups()
	}
	switch {
	case c.Root.Submit == everyone:
	case !c.checksSubmitters():
		c.warnf("%s: the queues' access lists have no effect, because yarn.acl.enable is false", c.Root.Origin)
	case c.Root.Administer == everyone:
		c.warnf("%s: everyone may submit to every queue, because everyone may administer root", c.Root.Origin)
	}
}

// checksSubmitters follows YARN, whose Fair scheduler does so whatever yarn.acl.enable says.
func (c *Config) checksSubmitters() bool { return c.Kind == Fair || c.access.enabled }

// User gives the groups of the static mapping, or else those of lookup, which may be nil. It spares
// the lookup if nothing depends on groups.
func (c *Config) User(name string, lookup func(user string) []string) User {
	groups, static := c.access.staticGroups[name]
	if !static && lookup != nil && c.access.usesGroups {
		groups = lookup(name)
	}
	return User{name, groups}
}

// MayAdminister tells whether the queue's lists let u kill and move others' applications in it.
// Without yarn.acl.enable they let nobody.
func (c *Config) MayAdminister(u User, path string) bool {
	q, err := c.Resolve(path)
	if err != nil {
		q, _ = c.nearest(path)
	}
	for ; q != nil && c.access.enabled; q = q.Parent {
		if q.Administer.admits(u) {
			return true
		}
	}
	return false
}

func (c *Config) checkSubmitter(u User, leaf *Queue) error {
	for q := leaf; q != nil; q = q.Parent {
		if !c.checksSubmitters() || q.Submit.admits(u) || q.Administer.admits(u) {
			return nil
		}
	}
	return api.Errorf(api.Forbidden, "user %q may not submit to queue %s: no access list from there up to root admits them", u.Name, leaf.Path)
}
