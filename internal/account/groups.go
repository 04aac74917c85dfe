package account

import "strconv"

// GroupNames lists a user's groups. A group that cannot be looked up is left out, so a failure grants no access.
func GroupNames(user string) (names []string) {
	a, err := Lookup(user)
	if err != nil || a.Name != user { // a name of digits must not pass for a uid
		return nil
	}
	for _, gid := range a.Groups {
		if fields, err := system.entry("group", strconv.FormatUint(uint64(gid), 10)); err == nil {
			names = append(names, fields[0])
		}
	}
	return names
}
