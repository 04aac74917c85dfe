// Package kernel compares releases of Linux.
package kernel

import (
	"fmt"

	"golang.org/x/sys/unix"
)

// Release is a kernel's name for itself, such as "5.4.0-216-generic".
type Release string

// Running returns this machine's release, or "" if the kernel will not tell.
func Running() Release {
	var name unix.Utsname
	_ = unix.Uname(&name)
	return Release(unix.ByteSliceToString(name.Release[:]))
}

// Before reports whether r is older than major.minor. One that cannot be read counts as old, and gives an error too.
func (r Release) Before(major, minor int) (bool, error) {
	var ownMajor, ownMinor int
	if _, err := fmt.Sscanf(string(r), "%d.%d", &ownMajor, &ownMinor); err != nil {
		return true, fmt.Errorf("%q does not start with a version number", r)
	}
	return ownMajor < major || ownMajor == major && ownMinor < minor, nil
}
