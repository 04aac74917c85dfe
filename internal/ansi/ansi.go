// Package ansi reads output that was written for a terminal.
package ansi

import (
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/internal/lazyregexp"
)

// codes finds ECMA-48's control sequences, its commands such as links and titles, and its other escapes, also
// where they are cut short. It also finds the bell and the shifts, which print nothing.
var codes = lazyregexp.New(`\x1b\[[0-?]*[ -/]*[@-~]?|\x1b\][^\a\x1b\n]*|\x1b[ -/]*[0-~]?|[\a\x0e\x0f]`)

// colours are in the order of their numbers. Black and white would vanish on one background or the other.
var colours = [...]string{"", "red", "green", "yellow", "blue", "magenta", "cyan", "", "grey"}

// Style is how a Span looks. Of a terminal's abilities it keeps those that logs use to mean something.
type Style struct {
	// Colour is a name such as "red", or empty for the usual one.
	Colour string
	Bold   bool
}

// Span is text without codes.
type Span struct {
	Style
	Text string
}

// Strip takes the codes out of a text.
func Strip(text string) string { return codes().ReplaceAllLiteralString(text, "") }

// Split is Strip that keeps the styles.
func Split(text string) (spans []Span) {
	var style Style
	from := 0
	for _, at := range append(codes().FindAllStringIndex(text, -1), []int{len(text), len(text)}) {
		if at[0] > from {
			spans = append(spans, Span{style, text[from:at[0]]})
		}
		from = at[1]
		if code := text[at[0]:at[1]]; strings.HasPrefix(code, "\x1b[") && strings.HasSuffix(code, "m") {
			style.apply(strings.Split(code[2:len(code)-1], ";"))
		}
	}
	return spans
}

// apply takes the parameters of "select graphic rendition".
func (s *Style) apply(parameters []string) {
	for i := 0; i < len(parameters); i++ {
		n, err := strconv.Atoi("0" + parameters[i])
		switch {
		case err != nil:
		case n == 0:
			*s = Style{}
		case n == 1 || n == 22:
			s.Bold = n == 1
		case n >= 30 && n <= 37:
			s.Colour = colour(n - 30)
		case n >= 90 && n <= 97:
			s.Colour = colour(n - 90 + 8)
		case n == 39:
			s.Colour = ""
		case n == 38 || n == 48 || n == 58: // the colours of the text, its background and its underline
			name, used := extendedColour(parameters[i+1:])
			i += used
			if n == 38 {
				s.Colour = name
			}
		}
	}
}

// extendedColour reads "5;NUMBER" or "2;RED;GREEN;BLUE", and counts the parameters that it takes.
func extendedColour(parameters []string) (name string, used int) {
	if len(parameters) < 2 || parameters[0] != "5" {
		return "", 4
	}
	n, _ := strconv.Atoi(parameters[1]) // anything else is the usual colour
	return colour(n), 2
}

// colour names one of the first 16 of a terminal's palette, whose second half is the first made bright.
func colour(n int) string {
	switch {
	case n < 0 || n > 15:
		return ""
	case n <= 8:
		return colours[n]
	}
	return colours[n-8]
}
