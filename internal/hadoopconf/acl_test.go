package hadoopconf

import "testing"

func TestAdmits(t *testing.T) {
	groups := func(user string) []string { return map[string][]string{"bob": {"ops"}}[user] }
	for acl, want := range map[string]string{
		"": "", " ": "", "*": "alice bob ops ", " *": "alice bob ops ", "alice": "alice ", "ops": "ops ", " ops": "bob ",
		"alice,carol ops,dev": "alice bob ", "root,": "", "root, ops": "bob ", "root,*": "alice bob ops ",
	} {
		got := ""
		for _, user := range []string{"alice", "bob", "ops"} {
			if Admits(acl, user, groups) {
				got += user + " "
			}
		}
		if got != want {
			t.Errorf("%q admits %q, want %q", acl, got, want)
		}
	}
	if Admits("root,", "", groups) {
		t.Error("an empty entry admits the anonymous")
	}
}
