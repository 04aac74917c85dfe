package hadoopconf

import (
	"slices"
	"strings"
)

// Admits applies one of Hadoop's access lists: "user1,user2 group1,group2", where * is everyone.
// groups is asked only if the answer depends on it.
func Admits(acl, user string, groups func(user string) []string) bool {
	users, allowed, _ := strings.Cut(acl, " ")
	has := func(list, name string) bool {
		return slices.ContainsFunc(strings.Split(list, ","), func(entry string) bool {
			entry = strings.TrimSpace(entry)
			return entry == "*" || entry != "" && entry == name
		})
	}
	if has(users, user) || has(allowed, "") {
		return true
	}
	return user != "" && strings.TrimSpace(allowed) != "" && slices.ContainsFunc(groups(user), func(g string) bool { return has(allowed, g) })
}
