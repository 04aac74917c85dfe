package remote

import (
	"path"
	"strings"
)

// IsGlob reports whether a name or a path has one of the characters that start a glob's special forms.
func IsGlob(name string) bool { return strings.ContainsAny(name, "*?[{") }

// AboveGlob returns the longest start of a clean, absolute path that is no glob. All of its matches lie there.
func AboveGlob(name string) string {
	for IsGlob(name) {
		name = path.Dir(name)
	}
	return name
}
