package kerberos

import (
	"context"
	"errors"
	"net"
	"regexp"
	"slices"
	"strings"
)

// ExpandHost replaces the _HOST in a principal such as hdfs/_HOST@REALM by the host's canonical name, as Hadoop does.
func ExpandHost(ctx context.Context, principal, host string) string {
	name, _, _ := strings.Cut(principal, "@")
	service, found := strings.CutSuffix(name, "/_HOST")
	if !found {
		return principal
	}
	return service + "/" + strings.ToLower(canonicalHost(ctx, host)) + principal[len(name):]
}

// canonicalHost is Java's getCanonicalHostName: the reverse name, if it leads back to the address.
func canonicalHost(ctx context.Context, host string) string {
	addresses, _ := net.DefaultResolver.LookupHost(ctx, host)
	for _, address := range addresses {
		names, _ := net.DefaultResolver.LookupAddr(ctx, address)
		for _, name := range names {
			if back, _ := net.DefaultResolver.LookupHost(ctx, name); slices.Contains(back, address) {
				return strings.TrimSuffix(name, ".")
			}
		}
	}
	return host
}

// CompilePattern compiles one of Hadoop's patterns for principals. It has *, ?, [a-z], [!a-z] and {a,b},
// and unlike in a shell's, a * also matches a slash.
func CompilePattern(pattern string) (*regexp.Regexp, error) {
	var expression strings.Builder
	groups, inSet := 0, false
	for i := 0; i < len(pattern); i++ {
		piece := regexp.QuoteMeta(pattern[i : i+1])
		switch c := pattern[i]; {
		case c == '\\' && i+1 < len(pattern):
			i++
			piece = regexp.QuoteMeta(pattern[i : i+1])
		case inSet && pattern[i-1] == '[' && (c == '!' || c == '^'):
			piece = "^"
		case inSet && c == ']':
			piece, inSet = "]", false
		case inSet:
		case c == '[':
			piece, inSet = "[", true
		case c == '*':
			piece = ".*"
		case c == '?':
			piece = "."
		case c == '{':
			piece = "(?:"
			groups++
		case c == ',' && groups > 0:
			piece = "|"
		case c == '}' && groups > 0:
			piece = ")"
			groups--
		}
		expression.WriteString(piece)
	}
	if inSet || groups > 0 {
		return nil, errors.New("a [ or { is not closed")
	}
	return regexp.Compile("^(?s:" + expression.String() + ")$")
}
