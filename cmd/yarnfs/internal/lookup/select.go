// Package lookup finds the cached resources that a user's words name: by id, URL, folder or glob, or by a path that
// leads into one. It also explains where such a path leads.
package lookup

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/url"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
)

// globMarks start a glob's special forms. A URL as the cache spells it has each of them percent-encoded.
const globMarks = `*?[{\`

// fit is how closely a word names a resource. A word takes only the resources that it fits best, so a name
// that merely looks like a glob takes no others.
type fit int

const (
	noFit fit = iota
	byGlob
	byFolder
	exactly
)

// Selector is one word that names cached resources: an id, a source, a folder of sources, or a glob.
type Selector struct {
	word string
	id   uint64
	// source is the word as a URL, and folder the start of the URLs below it. Either may be empty.
	source, folder string
	// glob has the pattern in its Path. It is nil for a word without one.
	glob *url.URL
	// nameGlob is set for a glob without a slash, which goes by a source's last name.
	nameGlob bool
	// Also, if set, says what else the word names exactly.
	Also func(resource.Status) bool
}

// ParseSelector reads a word. defaultFS completes hdfs:///path.
func ParseSelector(word, defaultFS string) (Selector, error) {
	s := Selector{word: strings.TrimSpace(word)}
	if id, err := strconv.ParseUint(s.word, 10, 64); err == nil && id > 0 {
		s.id = id
		return s, nil
	}
	// A file system's root is no resource, so a folder is read by way of a name in it.
	text, isFolder := s.word, strings.HasSuffix(s.word, "/")
	if isFolder {
		text += "_"
	}
	u, err := locationOf(text, defaultFS)
	if err != nil {
		return s, err
	}
	if isFolder {
		s.folder = strings.TrimSuffix(u.String(), "_")
	} else {
		s.source, s.folder = u.String(), u.String()+"/"
	}
	if !strings.ContainsAny(s.word, globMarks) {
		return s, nil
	}
	s.nameGlob = !strings.Contains(s.word, "/")
	s.glob, err = s.parseGlob(defaultFS)
	return s, err
}

func locationOf(text, defaultFS string) (*url.URL, error) {
	r, err := resource.Parse(text, resource.File, defaultFS)
	if err != nil {
		return nil, err
	}
	return r.Location()
}

func (s Selector) parseGlob(defaultFS string) (*url.URL, error) {
	pattern := s.word
	if s.nameGlob {
		return &url.URL{Path: pattern}, nil
	} else if strings.HasSuffix(pattern, "/") {
		pattern += "**"
	}
	switch {
	case strings.Contains(pattern, ":/"):
		// What is percent-encoded stands for itself, so it gets a backslash.
		var pairs []string
		for _, mark := range globMarks + "]}," {
			pairs = append(pairs, fmt.Sprintf("%%%X", mark), `\`+string(mark), fmt.Sprintf("%%%x", mark), `\`+string(mark))
		}
		pattern = strings.NewReplacer(pairs...).Replace(pattern)
	case !filepath.IsAbs(pattern):
		dir, err := os.Getwd()
		if err != nil {
			return nil, err
		}
		pattern = filepath.Join(quoteGlob(dir), pattern)
	}
	return locationOf(pattern, defaultFS)
}

func quoteGlob(text string) string {
	var quoted strings.Builder
	for _, r := range text {
		if strings.ContainsRune(globMarks+"]}", r) {
			quoted.WriteByte('\\')
		}
		quoted.WriteRune(r)
	}
	return quoted.String()
}

// IsID reports whether the word is a resource's id, which holds on one node alone.
func (s Selector) IsID() bool { return s.id != 0 }

func (s Selector) fit(r resource.Status) fit {
	switch {
	case s.IsID() && r.ID == s.id:
		return exactly
	case s.IsID():
		return noFit
	case r.URL == s.source || s.Also != nil && s.Also(r):
		return exactly
	case s.folder != "" && strings.HasPrefix(r.URL+"/", s.folder):
		return byFolder
	case s.glob != nil && s.globFits(r.URL):
		return byGlob
	}
	return noFit
}

// globFits also takes what lies in a folder that the glob matches, as `hdfs dfs -rm -r` would.
func (s Selector) globFits(source string) bool {
	u, err := url.Parse(source)
	if err != nil {
		return false
	}
	matches := func(pattern, name string) bool {
		matched, _ := doublestar.Match(pattern, name) // Choice.Err reports a malformed one
		return matched
	}
	if s.nameGlob {
		return matches(s.glob.Path, path.Base(u.Path))
	}
	sameHost := u.Host == s.glob.Host || matches(s.glob.Host, u.Host)
	return u.Scheme == s.glob.Scheme && sameHost && (matches(s.glob.Path, u.Path) || matches(s.glob.Path+"/**", u.Path))
}

// Choice is what some words name in one cache or in several. Show it every list before asking what it takes.
type Choice struct {
	selectors []Selector
	best      []fit
}

// NewChoice takes everything if there is no selector.
func NewChoice(selectors []Selector) *Choice {
	return &Choice{selectors, make([]fit, len(selectors))}
}

// TakesAll reports whether there are no words.
func (c *Choice) TakesAll() bool { return len(c.selectors) == 0 }

// Consider takes in one cache's list.
func (c *Choice) Consider(all []resource.Status) {
	for i, s := range c.selectors {
		for _, r := range all {
			c.best[i] = max(c.best[i], s.fit(r))
		}
	}
}

// Err names the words that fit nothing.
func (c *Choice) Err() (err error) {
	for i, s := range c.selectors {
		switch {
		case c.best[i] != noFit:
		case s.glob != nil && !doublestar.ValidatePattern(s.glob.Path):
			err = errors.Join(err, fmt.Errorf("%q is not in the cache, and as a glob it is malformed; put \\ before a [ or { that stands for itself", s.word))
		default:
			err = errors.Join(err, fmt.Errorf("%q names no resource in the cache; see `yarnfs cache ls`", s.word))
		}
	}
	return err
}

// Pick removes from a list what the words do not name.
func (c *Choice) Pick(all []resource.Status) []resource.Status {
	return slices.DeleteFunc(all, func(r resource.Status) bool {
		for i, s := range c.selectors {
			if s.fit(r) == cmp.Or(c.best[i], exactly) {
				return false
			}
		}
		return !c.TakesAll()
	})
}

// Select returns the cached resources that the words name. Here a word may also be a path within a resource.
// Without words it returns all resources.
func Select(ctx context.Context, client *control.Client, words []string, defaultFS string) ([]resource.Status, error) {
	all, err := client.Resources(ctx)
	if err != nil {
		return nil, err
	}
	var selectors []Selector
	for _, word := range words {
		abs, _ := filepath.Abs(word)
		target, _, _ := follow(abs)
		holdsPath := func(r resource.Status) bool {
			_, from := within(r, target)
			return from != ""
		}
		selector, err := ParseSelector(word, defaultFS)
		if err != nil && !slices.ContainsFunc(all, holdsPath) { // a member's name need not be a valid source's
			return nil, err
		}
		selector.Also = holdsPath
		selectors = append(selectors, selector)
	}
	choice := NewChoice(selectors)
	choice.Consider(all)
	if err := choice.Err(); err != nil {
		return nil, err
	}
	return choice.Pick(all), nil
}
