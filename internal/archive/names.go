package archive

import (
	"slices"
	"strings"
)

// checkMemberPath checks a path as an archive spells it.
func checkMemberPath(path string) error {
	// The slack is for "./" and a final slash; checkPlace has the exact limit.
	if len(path) > maxPath+len(".//") {
		return pathTooLong()
	}
	if strings.IndexByte(path, 0) >= 0 {
		return corruptf("the name contains a NUL byte")
	}
	if strings.Contains(path, "..") && slices.Contains(strings.Split(path, "/"), "..") {
		return failf(ErrUnsafe, `the name contains ".."`)
	}
	return nil
}

// checkPlace applies the fixed limits to an entry.
func checkPlace(name string, pathLength, depth int) error {
	switch {
	case len(name) > maxName:
		return failf(ErrLimit, "a name is longer than %d bytes", maxName)
	case pathLength > maxPath:
		return pathTooLong()
	case depth > maxDepth:
		return failf(ErrLimit, "the path is more than %d levels deep", maxDepth)
	}
	return nil
}

func checkTarget(target string) error {
	if len(target) > maxPath {
		return targetTooLong()
	}
	if target == "" || strings.IndexByte(target, 0) >= 0 {
		return corruptf("the link target is empty or contains a NUL byte")
	}
	return nil
}

func isEntryName(name string) bool {
	return name != "" && name != "." && name != ".." &&
		strings.IndexByte(name, '/') < 0 && strings.IndexByte(name, 0) < 0
}

func childPathLength(parentLength uint16, name string) int {
	if parentLength == 0 {
		return len(name)
	}
	return int(parentLength) + len("/") + len(name)
}

func pathTooLong() error { return failf(ErrLimit, "the path is longer than %d bytes", maxPath) }

func targetTooLong() error {
	return failf(ErrLimit, "the link target is longer than %d bytes", maxPath)
}
