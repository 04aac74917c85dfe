package viewfs

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"regexp"
	"strconv"
	"strings"
	"unicode"

	"github.com/yarnfs/yarnfs/internal/remote"
)

// maxTargetBytes bounds what a regex link makes of a path.
const maxTargetBytes = 8192

var (
	// variable is a group's number or name in a regex link's target.
	variable = regexp.MustCompile(`\$(\{\w+\}|\w+)`)
	// javaGroup is an escaped character or a group in the replacement of Java's replaceAll.
	javaGroup = regexp.MustCompile(`\\.|\$(\{\w+\}|\d)`)
	// javaClass finds an intersection or a union of character classes, which RE2 reads as plain characters.
	javaClass = regexp.MustCompile(`\[(\\.|[^\]\\])*(\[|&&)`)
	// literalStart is the plain text at the start of an anchored pattern, and the character after it.
	literalStart = regexp.MustCompile(`^\^([\w/-]*)(.?)`)
)

// regexLink is a linkRegex entry.
type regexLink struct {
	link   *link
	source string
	// pattern is nil if RE2 cannot stand in for Java's engine.
	pattern *regexp.Regexp
	// prefix starts each path that matches. It may be empty.
	prefix       string
	replacements []replacement
}

// replacement is one replaceresolveddstpath interceptor.
type replacement struct {
	pattern  *regexp.Regexp
	template string
}

// readRegexLink reads "[INTERCEPTORS#.]REGEX".
func readRegexLink(entry string, to *link) (*regexLink, error) {
	settings, source, found := strings.Cut(entry, "#.")
	if !found {
		settings, source = "", entry
	}
	r := &regexLink{link: to, source: source, prefix: prefixOf(source)}
	r.pattern = r.compile(source)
	for interceptor := range strings.FieldsFuncSeq(settings, func(c rune) bool { return c == ';' }) {
		parts := strings.Split(strings.TrimRight(interceptor, ":"), ":")
		if len(parts) != 3 || !strings.EqualFold(strings.TrimSpace(parts[0]), "replaceresolveddstpath") {
			return nil, errors.New(`want replaceresolveddstpath:REGEX:TEXT before "#." in the key`)
		}
		r.replacements = append(r.replacements, replacement{r.compile(parts[1]), goTemplate(parts[2])})
	}
	return r, nil
}

// compile marks the link as refused if it fails.
func (r *regexLink) compile(source string) *regexp.Regexp {
	pattern, err := regexp.Compile(source)
	if err == nil && javaClass.MatchString(source) {
		pattern, err = nil, errors.New("it has a character class within another")
	}
	if err != nil {
		r.link.refusal = fmt.Errorf("this linkRegex is %w (%s): %w; the syntax is RE2: Java's, without look-around and back-references",
			remote.ErrUnsupported, r.link.key, err)
	}
	return pattern
}

func prefixOf(source string) string {
	found := literalStart.FindStringSubmatch(source)
	if found == nil || hasOuterAlternative(source) {
		return ""
	}
	text, next := found[1], found[2]
	if text != "" && strings.ContainsAny(next, "?*{") { // the last character is optional
		return text[:len(text)-1]
	}
	return text
}

// hasOuterAlternative reports whether a pattern may have a "|" outside all groups.
func hasOuterAlternative(source string) bool {
	depth, inClass := 0, false
	for i := 0; i < len(source); i++ {
		switch c := source[i]; {
		case c == '\\':
			i++
		case c == '[' || c == ']':
			inClass = c == '['
		case inClass:
		case c == '(':
			depth++
		case c == ')':
			depth--
		case c == '|' && depth <= 0:
			return true
		}
	}
	return false
}

func goTemplate(java string) string {
	return javaGroup.ReplaceAllStringFunc(java, func(piece string) string {
		if escaped, ok := strings.CutPrefix(piece, `\`); ok {
			return strings.ReplaceAll(escaped, "$", "$$")
		}
		return "${" + strings.Trim(piece, "${}") + "}"
	})
}

// find follows Hadoop: the first match that has a group fills it in, and the last match ends the mount point.
func (r *regexLink) find(name string) (route, bool) {
	if r.pattern == nil {
		// Any path that might match is refused, since the tree would lead it to another file.
		return route{link: r.link}, strings.HasPrefix(name, r.prefix)
	}
	matches := r.pattern.FindAllStringSubmatchIndex(name, -1)
	if matches == nil || r.link.refusal != nil {
		return route{link: r.link}, matches != nil
	}
	target := variable.ReplaceAllStringFunc(r.link.target, func(text string) string {
		group := r.groupIndex(strings.Trim(text, "${}"))
		for _, match := range matches {
			if group >= 0 && match[2*group] >= 0 {
				return name[match[2*group]:match[2*group+1]]
			}
		}
		return text
	})
	for _, step := range r.replacements {
		if len(target) <= maxTargetBytes {
			target = step.pattern.ReplaceAllString(target, step.template)
		}
	}
	filled := &link{key: r.link.key, target: target}
	if len(target) > maxTargetBytes {
		filled.refusal = fmt.Errorf("a target of more than %d bytes is %w (%s)", maxTargetBytes, remote.ErrUnsupported, r.link.key)
		return route{link: filled}, true
	}
	end := matches[len(matches)-1][1]
	return route{link: filled, rest: path.Clean("/" + name[end:])}, isJavaURI(target)
}

func (r *regexLink) groupIndex(name string) int {
	if number, err := strconv.Atoi(name); err == nil && number <= r.pattern.NumSubexp() {
		return number
	}
	return r.pattern.SubexpIndex(name)
}

// isJavaURI reports whether java.net.URI takes a text. Hadoop passes over a regex link that gives any other.
func isJavaURI(text string) bool {
	u, err := url.Parse(text)
	if err != nil {
		return false
	}
	isIllegal := func(c rune) bool { return unicode.IsSpace(c) || unicode.IsControl(c) }
	return !strings.ContainsAny(text, "\"<>\\^`{|}") && !strings.ContainsFunc(text, isIllegal) && !strings.ContainsAny(u.RawPath, "[]")
}
