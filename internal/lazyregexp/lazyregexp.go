// Package lazyregexp compiles a pattern at its first use. The binary starts once for every container, and
// would otherwise compile all of its patterns each time.
package lazyregexp

import (
	"regexp"
	"sync"
)

// New returns a function that gives the compiled pattern. That panics if the pattern is malformed.
func New(pattern string) func() *regexp.Regexp {
	return sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(pattern) })
}
