package archive

import "strings"

// A tree may grow to hundreds of megabytes. It is kept in pages without pointers, so that growing copies
// nothing, and the garbage collector has nothing to scan. A first page starts small, as most trees are.

const (
	pageLength     = 1 << 11
	textPageLength = 1 << 16
)

// pages is a list that only grows.
type pages[T any] struct {
	pages  [][]T
	length int
}

// at returns a pointer that is valid until the next add.
func (p *pages[T]) at(i uint32) *T { return &p.pages[i/pageLength][i%pageLength] }

func (p *pages[T]) add(value T) uint32 {
	page := p.length / pageLength
	if page == len(p.pages) {
		p.pages = append(p.pages, make([]T, 0, min(p.length, pageLength)))
	}
	p.pages[page] = append(p.pages[page], value)
	p.length++
	return uint32(p.length - 1)
}

// textPages holds names and link targets. None lies across two pages.
type textPages []*strings.Builder

func (t *textPages) add(s string) (at uint32) {
	last := len(*t) - 1
	if last < 0 || (*t)[last].Len()+len(s) >= textPageLength {
		*t = append(*t, new(strings.Builder))
		last++
		(*t)[last].Grow(min(last, 1) * textPageLength)
	}
	at = uint32(last*textPageLength + (*t)[last].Len())
	(*t)[last].WriteString(s)
	return at
}

func (t textPages) get(at uint32, length int) string {
	return t[at/textPageLength].String()[at%textPageLength:][:length]
}
