package local

import (
	"fmt"
	"io/fs"
	"os/user"
	"strconv"

	"github.com/yarnfs/yarnfs/internal/remote"
)

// accountNames remembers the names of owners and groups, by their numbers.
type accountNames map[[2]string][2]string

// apply replaces numbers with names, where they have one.
func (known accountNames) apply(info remote.Info) remote.Info {
	numbers := [2]string{info.Owner, info.Group}
	names, ok := known[numbers]
	if !ok {
		names = numbers
		if owner, err := user.LookupId(info.Owner); err == nil {
			names[0] = owner.Username
		}
		if group, err := user.LookupGroupId(info.Group); err == nil {
			names[1] = group.Name
		}
		known[numbers] = names
	}
	info.Owner, info.Group = names[0], names[1]
	return info
}

// accountNumbers takes names or numbers, as Info has them, and gives -1 for an empty one.
func accountNumbers(owner, group string) (uid, gid int, err error) {
	if found, err := user.Lookup(owner); err == nil {
		owner = found.Uid
	}
	if found, err := user.LookupGroup(group); err == nil {
		group = found.Gid
	}
	numbers := [2]int{-1, -1}
	for i, name := range []string{owner, group} {
		if name == "" {
			continue
		}
		number, err := strconv.ParseUint(name, 10, 32)
		if err != nil {
			return 0, 0, fmt.Errorf("%w: no user or group is named %q", fs.ErrInvalid, name)
		}
		numbers[i] = int(number)
	}
	return numbers[0], numbers[1], nil
}
