package docs

import (
	"cmp"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const glossary = repository + "/docs/glossary.md"

var (
	termHeading = regexp.MustCompile(`(?m)^### (.*)$`)
	// commonPhrases contain a word of the glossary, but not in its sense.
	commonPhrases = []string{"mount table", "mount point"}
)

// checkTerms wants each page to explain a word of the glossary, or to link it, where it first uses it.
func checkTerms(c *checker) {
	use := termPattern(c)
	for _, p := range c.pages {
		if p.path == glossary {
			continue
		}
		known := slices.Clone(commonPhrases)
		for _, run := range p.prose {
			for _, m := range use.FindAllStringSubmatch(strings.ToLower(run.text), -1) {
				if !run.explained && !slices.Contains(known, m[1]) {
					c.report(p.path, "the first use of %q is neither a link nor in italics", m[1])
				}
				known = append(known, m[1])
			}
		}
	}
}

// termPattern matches each term in any of its forms. The longest come first, so that "resource manager"
// is no use of "resource".
func termPattern(c *checker) *regexp.Regexp {
	markdown, err := os.ReadFile(glossary)
	rig.Check(c.t, err)
	terms := slices.Clone(commonPhrases)
	for _, m := range termHeading.FindAllStringSubmatch(string(markdown), -1) {
		terms = append(terms, regexp.QuoteMeta(strings.ToLower(m[1])))
	}
	slices.SortFunc(terms, func(a, b string) int { return cmp.Compare(len(b), len(a)) })
	return regexp.MustCompile(`\b(` + strings.Join(terms, "|") + `)(?:s|es|d|ed|ing)?\b`)
}
