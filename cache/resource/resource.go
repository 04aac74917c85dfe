// Package resource describes the files that a job needs, in YARN's terms.
//
// A [Resource] names a file, archive or directory. [Parse] makes one from what a user types. Give it to package
// mount/control to lease it on one node, or to package scheduler/api to ship it with a container. Either way the
// job finds a link to it in its working directory.
//
// The other types are what a node's cache answers: [Localized] for a resource that has been leased, [Status]
// for one in the cache, [Holding] for a lease, and [Totals] for the whole cache.
package resource

import (
	"errors"
	"fmt"
	"net/url"
	"path"
	"path/filepath"
	"regexp"
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"

	"github.com/yarnfs/yarnfs/internal/remote/scheme"
)

// Type says whether a resource is unpacked.
type Type string

// YARN's resource types.
const (
	File    Type = "FILE"
	Archive Type = "ARCHIVE"
	// Pattern is a jar of which the matching members are unpacked, beside the jar itself.
	Pattern Type = "PATTERN"
)

// Visibility says who shares the cached copy.
type Visibility string

// YARN's visibilities: every user, one user, or one application of one user.
const (
	Public      Visibility = "PUBLIC"
	Private     Visibility = "PRIVATE"
	Application Visibility = "APPLICATION"
)

// Fill says when the bytes that a job has not read are fetched.
type Fill string

// The fill modes: behind the running job, never, or before it starts.
const (
	FillBackground Fill = "background"
	FillNone       Fill = "none"
	FillEager      Fill = "eager"
)

// Resource is a file, archive or directory, and the name that a job knows it by.
type Resource struct {
	// URL is hdfs://authority/path, viewfs://table/path or file:///path. A final "/*" stands for each child.
	// Without a Timestamp, a path that names no file is read as a glob, such as /lib/*.jar.
	URL string `json:"url"`
	// Link is the name in the working directory, by default the URL's last element. A final element
	// "*" links each child of the resource into the working directory itself.
	Link string `json:"link,omitempty"`
	Type Type   `json:"type"`
	// Visibility, when empty, is inferred from the source's permissions.
	Visibility Visibility `json:"visibility,omitempty"`
	// Timestamp is the modification time that the source must have, in milliseconds. 0 takes any.
	Timestamp int64 `json:"timestamp,omitempty"`
	// Pattern must match a member's whole name. Empty selects every member.
	Pattern string `json:"pattern,omitempty"`
	// ClassPath puts the link on CLASSPATH, and narrows "/*" to jars.
	ClassPath bool `json:"classpath,omitempty"`
}

// MaxPerLease is how many resources one lease may name.
const MaxPerLease = 10_000

const (
	maxTextLength = 8192
	maxNameLength = 255 // of one element of a path, as in the kernel
)

// ErrNoNameNode is Parse's error for hdfs:///path without a default cluster.
var ErrNoNameNode = errors.New("it names no NameNode")

var schemePrefix = regexp.MustCompile(`^[A-Za-z][A-Za-z0-9+.-]*:/`)

// Parse reads a URL or local path with an optional #linkname, as users type it.
// defaultFS, Hadoop's fs.defaultFS, completes hdfs:///path and viewfs:///path.
func Parse(text string, kind Type, defaultFS string) (Resource, error) {
	location, link := strings.TrimSpace(text), ""
	if i := strings.LastIndexByte(location, '#'); i >= 0 {
		location, link = location[:i], location[i+1:]
	}
	u, err := parseLocation(location, defaultFS)
	if err != nil {
		return Resource{}, fmt.Errorf("resource %q: %w", text, err)
	}
	r := Resource{URL: u.String(), Link: link, Type: kind}
	return r, r.Validate()
}

func parseLocation(location, defaultFS string) (*url.URL, error) {
	if location == "" {
		return nil, errors.New("the path is empty")
	}
	if !schemePrefix.MatchString(location) {
		abs, err := filepath.Abs(location)
		return &url.URL{Scheme: scheme.File.Name, Path: abs}, err
	}
	u, err := url.Parse(strings.NewReplacer("?", "%3F", "#", "%23").Replace(location))
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	home, err := url.Parse(defaultFS)
	if err == nil && u.Host == "" && u.Scheme == home.Scheme && u.Scheme != scheme.File.Name {
		u.Host = home.Host
	}
	if u.Scheme == scheme.HDFS.Name && u.Host == "" {
		return nil, fmt.Errorf("%w, and fs.defaultFS (%q) is not an HDFS; "+
			"write hdfs://host:port/path, or give --conf", ErrNoNameNode, defaultFS)
	}
	return u, nil
}

// Location returns the URL in the one spelling that the cache knows it by.
func (r Resource) Location() (*url.URL, error) {
	u, err := url.Parse(r.URL)
	if err != nil {
		return nil, errors.Unwrap(err)
	}
	kind, err := scheme.Find(u.Scheme)
	switch {
	case err != nil:
		return nil, err
	case kind == scheme.HDFS && u.Host == "": // a view has a default table
		return nil, errors.New("the URL names no NameNode or nameservice")
	case kind.Local && u.Host != "" && u.Host != "localhost":
		return nil, fmt.Errorf("a file URL cannot name the host %q; write file:///path", u.Host)
	case u.User != nil || u.RawQuery != "" || u.Fragment != "":
		return nil, errors.New("the URL must have no user, query or fragment")
	case !path.IsAbs(u.Path) || path.Clean(u.Path) == "/" || strings.ContainsRune(u.Path, 0):
		return nil, errors.New("the URL needs an absolute path below /")
	case !utf8.ValidString(u.Path):
		return nil, errors.New("the path is not UTF-8")
	}
	if kind.Local {
		u.Host = ""
	}
	return &url.URL{Scheme: u.Scheme, Host: u.Host, Path: path.Clean(u.Path)}, nil
}

// LinkName returns Link, or its default.
func (r Resource) LinkName() string {
	if r.Link != "" {
		return path.Clean(r.Link)
	}
	u, err := r.Location()
	if err != nil {
		return ""
	}
	return path.Base(u.Path)
}

// Validate reports what is wrong with r, without looking at its source.
func (r Resource) Validate() error {
	if max(len(r.URL), len(r.Link), len(r.Pattern)) > maxTextLength {
		return fmt.Errorf("resource %.80q: its URL, link or pattern is over %d bytes", r.URL, maxTextLength)
	}
	if err := r.validate(); err != nil {
		return fmt.Errorf("resource %q: %w", r.URL, err)
	}
	return nil
}

func (r Resource) validate() error {
	u, err := r.Location()
	if err != nil {
		return err
	}
	switch {
	case r.Type != File && r.Type != Archive && r.Type != Pattern:
		return fmt.Errorf("the type %q is not FILE, ARCHIVE or PATTERN", r.Type)
	case r.Visibility != "" && r.Visibility != Public && r.Visibility != Private && r.Visibility != Application:
		return fmt.Errorf("the visibility %q is not PUBLIC, PRIVATE or APPLICATION", r.Visibility)
	case r.Link != "" && path.Base(u.Path) == "*":
		return errors.New("a wildcard cannot have a link name")
	case r.Link != "" && (!filepath.IsLocal(r.Link) || r.LinkName() == "." || strings.ContainsRune(r.Link, 0)):
		return fmt.Errorf("the link name %q must be a relative path inside the working directory", r.Link)
	case slices.ContainsFunc(strings.Split(r.Link, "/"), func(name string) bool { return len(name) > maxNameLength }):
		return fmt.Errorf("the link name %.40q... is too long: each part may have %d bytes", r.Link, maxNameLength)
	case r.Pattern != "" && r.Type != Pattern:
		return errors.New("only the type PATTERN takes a pattern")
	case r.Pattern == "":
		return nil
	}
	// The second form is the one that is matched; an unclosed \Q is valid only in the first.
	for _, form := range []string{r.Pattern, `\A(?:` + r.Pattern + `)\z`} {
		if _, err := syntax.Parse(form, syntax.Perl); err != nil {
			return fmt.Errorf("pattern: %w (the syntax is RE2: Java's, without look-around and back-references)", err)
		}
	}
	return nil
}
