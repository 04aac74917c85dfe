// Package docs holds the manual against the code. "The manual" in docs/contributing.md has the rules.
package docs

import (
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/russross/blackfriday/v2"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const repository = "../.."

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

type page struct {
	path    string
	anchors []string
	links   []string
	prose   []prose
	spans   []string // of code, within a sentence or a table
	blocks  []block
	rows    []row
}

// prose is a run of plain text in a sentence or in a table's body.
type prose struct {
	text      string
	explained bool // it is a link, or in italics
}

type block struct {
	language, text string
	comment        string // the one just above it
}

// row is a row of a table, with the texts of its cells and of the headings above them.
type row struct {
	headings, cells []string
	names           []string // the spans of code in the first cell
}

func manual(t *testing.T) []*page {
	t.Helper()
	paths, err := filepath.Glob(repository + "/docs/*.md")
	rig.Check(t, err)
	pages := []*page{readPage(t, repository+"/README.md")}
	for _, path := range paths {
		pages = append(pages, readPage(t, path))
	}
	return pages
}

// notInAnchor is what GitHub drops from a heading.
var notInAnchor = regexp.MustCompile(`[^\pL\pN _-]`)

func readPage(t *testing.T, path string) *page {
	t.Helper()
	markdown, err := os.ReadFile(path)
	rig.Check(t, err)
	p := &page{path: path}
	tree := blackfriday.New(blackfriday.WithExtensions(blackfriday.CommonExtensions &^ blackfriday.Autolink)).Parse(markdown)
	for _, n := range below(tree) {
		switch n.Type {
		case blackfriday.Heading:
			p.anchors = append(p.anchors, strings.ReplaceAll(notInAnchor.ReplaceAllString(strings.ToLower(textOf(n)), ""), " ", "-"))
		case blackfriday.Link, blackfriday.Image:
			p.links = append(p.links, string(n.Destination))
		case blackfriday.Text:
			if !within(n, blackfriday.Heading, blackfriday.TableHead, blackfriday.Image) {
				p.prose = append(p.prose, prose{string(n.Literal), within(n, blackfriday.Link, blackfriday.Emph)})
			}
		case blackfriday.Code:
			p.spans = append(p.spans, string(n.Literal))
		case blackfriday.CodeBlock:
			b := block{language: string(n.Info), text: strings.TrimSpace(string(n.Literal))}
			if n.Prev != nil && strings.HasPrefix(textOf(n.Prev), "<!--") {
				b.comment = textOf(n.Prev)
			}
			p.blocks = append(p.blocks, b)
		case blackfriday.TableRow:
			if n.Parent.Type == blackfriday.TableBody {
				p.rows = append(p.rows, readRow(n))
			}
		}
	}
	return p
}

func readRow(n *blackfriday.Node) (r row) {
	heading := n.Parent.Prev.FirstChild.FirstChild
	for cell := n.FirstChild; cell != nil; cell, heading = cell.Next, heading.Next {
		r.headings, r.cells = append(r.headings, textOf(heading)), append(r.cells, textOf(cell))
	}
	for _, part := range below(n.FirstChild) {
		if part.Type == blackfriday.Code {
			r.names = append(r.names, string(part.Literal))
		}
	}
	return r
}

func below(top *blackfriday.Node) (all []*blackfriday.Node) {
	top.Walk(func(n *blackfriday.Node, entering bool) blackfriday.WalkStatus {
		if entering {
			all = append(all, n)
		}
		return blackfriday.GoToNext
	})
	return all
}

func within(n *blackfriday.Node, kinds ...blackfriday.NodeType) bool {
	return n != nil && (slices.Contains(kinds, n.Type) || within(n.Parent, kinds...))
}

func textOf(top *blackfriday.Node) string {
	var all []byte
	for _, n := range below(top) {
		all = append(all, n.Literal...)
	}
	return string(all)
}

// code gives the page's spans and the lines of its blocks, those that end in a backslash joined.
func (p *page) code() (lines []string) {
	for _, b := range p.blocks {
		if b.language != "" { // not a diagram or a log
			lines = append(lines, strings.Split(strings.ReplaceAll(b.text, "\\\n", " "), "\n")...)
		}
	}
	return append(lines, p.spans...)
}
