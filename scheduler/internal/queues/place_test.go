package queues

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

func memberOfOwnGroups(name string) []string {
	if name == "loner" {
		return nil
	}
	return []string{name + "group", name + "sub1", name + "sub2"}
}

func TestFairPlacement(t *testing.T) {
	const declared = `<queue name="leaf"/><queue name="ann"/><queue name="parent" type="parent"/><queue name="anngroup" type="parent"/>
		<queue name="bobgroup"/><queue name="bobsub2"/><queue name="cysub1"><queue name="cy"/></queue>`
	const otherwise = `<rule name="default"/>`
	nested := func(attrs, inner string) string {
		return policy(`<rule name="nestedUserQueue" ` + attrs + `><rule ` + inner + `/></rule>` + otherwise)
	}
	for _, c := range []struct {
		rules, key string
		// Each is "user queue outcome". An outcome is a path, or part of a refusal.
		submissions []string
	}{
		{"", "", []string{"u leaf root.leaf", "u root.leaf root.leaf", "u new.er root.new.er", "u default root.u", "u  root.u", "u root.default root.default",
			"first.last  root.first_dot_last", "u rootless root.rootless", "u parent not a leaf", "u root not a leaf", "u leaf.x is a leaf",
			"u .a period", "u a. period", "u a..b empty", "u " + strings.Repeat("a.", 99) + "a deep"}},
		{"", "user-as-default-queue=false", []string{"u default root.default", "u new root.new"}},
		{"", "allow-undeclared-pools=false", []string{"u new root.default", "ann new root.ann", "u leaf root.leaf"}},
		{policy(`<rule name="specified"/><rule name="reject"/>`), "", []string{"u new root.new", "u default rejects"}},
		{policy(`<rule name="specified" create="false"/><rule name="default" queue="leaf"/>`), "", []string{"u new root.leaf", "u ann root.ann"}},
		{policy(`<rule name="primaryGroup"/>`), "", []string{"u leaf root.ugroup", "a.b  root.a_dot_bgroup", "loner  has no group"}},
		{policy(`<rule name="primaryGroup" create="false"/><rule name="secondaryGroupExistingQueue"/>` + otherwise), "", []string{"bob  root.bobgroup", "u  root.default"}},
		{policy(`<rule name="secondaryGroupExistingQueue"/>` + otherwise), "", []string{"bob  root.bobsub2", "ann  root.default"}},
		{nested("", `name="primaryGroup"`), "", []string{"u  root.ugroup.u", "ann  root.anngroup.ann", "bob  root.default"}},
		{nested("", `name="primaryGroup" create="false"`), "", []string{"u  root.default", "ann  root.anngroup.ann"}},
		{nested(`create="false"`, `name="secondaryGroupExistingQueue"`), "", []string{"cy  root.cysub1.cy", "ann  root.default"}},
		{nested("", `name="specified" create="false"`), "", []string{"u parent root.parent.u", "u leaf root.default", "u new root.default"}},
		{nested("", `name="default" queue="root.parent"`), "", []string{"a.b  root.parent.a_dot_b"}},
		{policy(`<rule name="user"><rule name="primaryGroup"/></rule>`), "", []string{"u  root.ugroup.u"}},
	} {
		var keys []string
		if c.key != "" {
			keys = []string{fairPrefix + c.key}
		}
		conf := mustLoadFair(t, declared+c.rules, keys...)
		for _, submission := range c.submissions {
			words := strings.SplitN(submission, " ", 3)
			path, err := conf.Admit(conf.User(words[0], memberOfOwnGroups), words[1])
			if strings.HasPrefix(words[2], "root.") {
				prints(t, fmt.Sprint(c.rules, c.key, words, err), path, words[2])
			} else {
				mentions(t, fmt.Sprint(c.rules, c.key, words), err, words[2])
			}
		}
	}
}

func TestAMoveFollowsNoRule(t *testing.T) {
	path, err := mustLoadFair(t, policy(`<rule name="reject"/>`)).Target(User{Name: "u"}, "default")
	prints(t, fmt.Sprint(err), path, "root.default")
	_, err = Default().Target(User{Name: "u"}, "default")
	mentions(t, "under FIFO", err, "cannot move")
}

func TestFairAccessLists(t *testing.T) {
	const file = `<queue name="root"><aclSubmitApps> </aclSubmitApps><aclAdministerApps>boss</aclAdministerApps>
		<queue name="p"><aclSubmitApps>ann,bob cygroup</aclSubmitApps>
			<queue name="a"><aclSubmitApps> disub2</aclSubmitApps><aclAdministerApps>ed</aclAdministerApps></queue></queue>
		<queue name="open"><aclSubmitApps>*</aclSubmitApps></queue></queue>`
	for _, enabled := range []bool{false, true} {
		c := mustLoadFair(t, file, fmt.Sprint("yarn.acl.enable=", enabled), "hadoop.user.group.static.mapping.overrides=fay=x,cygroup;")
		for path, want := range map[string][2]string{
			"root.p.a": {"[boss ann bob cy di ed fay]", "[boss ed]"}, "root.p.new": {"[boss ann bob cy fay]", "[boss]"},
			"root.open": {"[boss ann bob cy di ed fay disub2]", "[boss]"}, "root.new": {"[boss]", "[boss]"},
		} {
			var submit, administer []string
			for name := range strings.FieldsSeq("boss ann bob cy di ed fay disub2") {
				u := c.User(name, memberOfOwnGroups)
				if _, err := c.Admit(u, path); err == nil {
					submit = append(submit, name)
				} else if refusal, ok := errors.AsType[*api.Error](err); !ok || refusal.Exception != api.Forbidden {
					t.Errorf("%s in %s: %v", name, path, err)
				}
				if c.MayAdminister(u, path) {
					administer = append(administer, name)
				}
			}
			prints(t, "may submit to "+path, submit, want[0])
			if !enabled {
				want[1] = "[]"
			}
			prints(t, "may administer "+path, administer, want[1])
		}
	}
}
