package docs

import (
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

type checker struct {
	t        *testing.T
	rig      *rig.Rig
	source   *source
	yarnfs   *command
	pages    []*page
	problems []string
}

func (c *checker) report(file, format string, args ...any) {
	c.problems = append(c.problems, strings.TrimPrefix(file, repository+"/")+": "+fmt.Sprintf(format, args...))
}

func (c *checker) check(pages ...*page) []string {
	c.pages, c.problems = pages, nil
	checkCommands(c)
	checkKeys(c)
	checkMessages(c)
	checkLinks(c)
	checkPaths(c)
	checkTerms(c)
	return slices.Compact(slices.Sorted(slices.Values(c.problems)))
}

func TestPagesAgreeWithTheCode(t *testing.T) {
	t.Parallel()
	c := &checker{t: t, rig: rig.New(t), source: readSource(t)}
	c.yarnfs = c.command()
	for _, problem := range c.check(manual(t)...) {
		t.Error(problem)
	}

	// That page ends with what each check must find in it.
	wrong := readPage(t, "testdata/wrong.md")
	wanted := strings.Split(wrong.blocks[len(wrong.blocks)-1].text, "\n")
	rig.Mentions(t, strings.Join(c.check(wrong), "\n"), wanted...)
}

func checkMessages(c *checker) {
	for _, p := range c.pages {
		for _, r := range p.rows {
			for _, message := range r.names {
				if r.headings[0] == "Message" && !c.source.has(message) && !isErrno(message) {
					c.report(p.path, "nothing says %q", message)
				}
			}
		}
	}
}

// has looks for the message within one string. … stands for any text.
func (s *source) has(message string) bool {
	pattern := regexp.MustCompile(strings.ReplaceAll(regexp.QuoteMeta(message), "…", ".*"))
	for t := range s.texts {
		if pattern.MatchString(t.value) {
			return true
		}
	}
	return false
}

func isErrno(message string) bool {
	for errno := range unix.EHWPOISON {
		if strings.EqualFold(message, errno.Error()) {
			return true
		}
	}
	return false
}

func checkLinks(c *checker) {
	for _, p := range c.pages {
		for _, link := range p.links {
			if strings.HasPrefix(link, "https://") {
				continue
			}
			name, anchor, _ := strings.Cut(link, "#")
			target := p.path
			if name != "" {
				target = filepath.Join(filepath.Dir(p.path), name)
			}
			if !exists(target) || anchor != "" && !slices.Contains(readPage(c.t, target).anchors, anchor) {
				c.report(p.path, "the link %s leads nowhere", link)
			}
		}
	}
}

// ourPath starts with a folder of this repository. Those of bin and dist are not there until they are built.
var ourPath = regexp.MustCompile(`^(?:\./)?((?:\.ci|cache|cmd|docs|examples|fs|internal|mount|nmagent|packaging|scheduler|tests)/[\w./-]*)$`)

func checkPaths(c *checker) {
	for _, p := range c.pages {
		for _, word := range strings.Fields(strings.Join(p.code(), " ")) {
			if m := ourPath.FindStringSubmatch(word); m != nil && !exists(filepath.Join(repository, m[1])) {
				c.report(p.path, "there is no path %s", m[1])
			}
		}
	}
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}
