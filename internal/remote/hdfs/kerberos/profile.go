package kerberos

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

// These bounds are far above any real configuration.
const (
	maxFiles   = 256
	maxNesting = 16
)

// includedName is MIT's rule for the files that includedir reads. It leaves out what editors and rpm leave behind.
var includedName = regexp.MustCompile(`^([A-Za-z0-9_-]+|[^.].*\.conf)$`)

// relation is one "name = value" of krb5.conf. Its path is the section, any subsections, and the name.
type relation struct {
	path  []string
	value string
}

// profile is the content of krb5.conf and of the files that it includes, in the order of reading.
// The Kerberos library's own parser knows no includes, and fails on values that it has no use for.
type profile []relation

// all returns the values at a path.
func (p profile) all(path ...string) (values []string) {
	for _, r := range p {
		if slices.Equal(r.path, path) {
			values = append(values, r.value)
		}
	}
	return values
}

// setting returns a value of [libdefaults]. If there are several, the first counts.
func (p profile) setting(name string) string {
	if values := p.all("libdefaults", name); len(values) > 0 {
		return values[0]
	}
	return ""
}

// readProfile reads a list of files or folders, as KRB5_CONFIG has it. Those that are missing are
// passed over, and if that is all of them the error matches errNoProfile.
func readProfile(list string) (profile, error) {
	var reader profileReader
	found := false
	for _, path := range filepath.SplitList(list) {
		info, err := os.Stat(path)
		switch {
		case errors.Is(err, fs.ErrNotExist):
			continue
		case err == nil && info.IsDir():
			err = reader.readFolder(path)
		case err == nil:
			err = reader.readFile(path)
		}
		if err != nil {
			return nil, err
		}
		found = true
	}
	if !found {
		return nil, fmt.Errorf("%s: %w", list, errNoProfile)
	}
	return reader.profile, nil
}

var errNoProfile = errors.New("no such Kerberos configuration")

type profileReader struct {
	profile   profile
	including []fs.FileInfo // the files being read, outermost first
	filesRead int
}

func (r *profileReader) readFolder(path string) error {
	entries, err := os.ReadDir(path)
	if err != nil {
		return err
	}
	for _, entry := range entries {
		if !includedName.MatchString(entry.Name()) {
			continue
		}
		if err := r.readFile(filepath.Join(path, entry.Name())); err != nil {
			return err
		}
	}
	return nil
}

func (r *profileReader) readFile(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil:
		return err
	case !info.Mode().IsRegular():
		return nil // such as a folder under includedir, or a link to /dev/null that switches a file off
	case slices.ContainsFunc(r.including, func(outer fs.FileInfo) bool { return os.SameFile(outer, info) }):
		return fmt.Errorf("%s includes itself", path)
	case r.filesRead == maxFiles:
		return fmt.Errorf("%s: the configuration has more than %d files", path, maxFiles)
	}
	text, err := hadoopconf.ReadTextFile(path)
	if err != nil {
		return err
	}
	r.filesRead++
	r.including = append(r.including, info)
	defer func() { r.including = r.including[:len(r.including)-1] }()

	parser := profileParser{include: r.include, add: func(found relation) { r.profile = append(r.profile, found) }}
	for number, line := range strings.Split(text, "\n") {
		if err := parser.parseLine(line); err != nil {
			return fmt.Errorf("%s:%d: %w", path, number+1, err)
		}
	}
	return nil
}

func (r *profileReader) include(path string, folder bool) error {
	if folder {
		return r.readFolder(path)
	}
	return r.readFile(path)
}

var includeLine = regexp.MustCompile(`^include(dir)?\s+([^=\s].*)$`)

// profileParser parses the lines of one file.
type profileParser struct {
	include func(path string, folder bool) error
	add     func(relation)

	path    []string // the open section and subsections
	pending string   // a name without a value, whose "{" may be on the next line
}

func (p *profileParser) parseLine(line string) error {
	line = strings.TrimSpace(line)
	if match := includeLine.FindStringSubmatch(line); match != nil {
		return p.include(match[2], match[1] != "")
	}
	switch {
	case line == "" || line[0] == '#' || line[0] == ';':
		return nil
	case line[0] == '[':
		name, _, closed := strings.Cut(line[1:], "]")
		if !closed {
			return errors.New("the section's name lacks its ]")
		}
		p.path = []string{strings.ToLower(strings.TrimSpace(name))}
		return nil
	case len(p.path) == 0:
		return nil // all before the first section is a comment
	case line[0] == '{':
		return p.open(p.pending)
	case line[0] == '}':
		if len(p.path) == 1 {
			return errors.New("this } closes nothing")
		}
		p.path = p.path[:len(p.path)-1]
		return nil
	}
	return p.parseRelation(line)
}

func (p *profileParser) parseRelation(line string) error {
	name, value, found := strings.Cut(line, "=")
	if !found {
		return errors.New("expected name = value")
	}
	name = strings.TrimSuffix(strings.TrimSpace(name), "*")
	value = strings.TrimSpace(value)
	switch {
	case value == "":
		p.pending = name
	case value[0] == '{':
		return p.open(name)
	default:
		p.add(relation{append(slices.Clone(p.path), name), plainValue(value)})
	}
	return nil
}

func (p *profileParser) open(name string) error {
	if len(p.path) > maxNesting {
		return fmt.Errorf("braces are nested more than %d deep", maxNesting)
	}
	p.path = append(p.path, name)
	return nil
}

var trailingComment = regexp.MustCompile(`\s+[#;].*`)

// plainValue takes off quotes, or a comment.
func plainValue(value string) string {
	if quoted, ok := strings.CutPrefix(value, `"`); ok {
		value, _, _ = strings.Cut(quoted, `"`)
		return value
	}
	return trailingComment.ReplaceAllString(value, "")
}
