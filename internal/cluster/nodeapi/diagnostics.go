package nodeapi

import (
	"fmt"

	"github.com/yarnfs/yarnfs/internal/lazyregexp"
)

// StderrHeading is the line of a container's diagnostics below which the end of its stderr is quoted.
func StderrHeading(bytes int64) string { return fmt.Sprintf("Last %d bytes of stderr:", bytes) }

// quoteStart also finds the gap in diagnostics that were shortened, since the heading may have been there.
var quoteStart = lazyregexp.New(`Last \d+ bytes of stderr:|\n\.\.\.\n`)

// CutStderr gives the part of some diagnostics that comes before any quote of a container's stderr.
func CutStderr(diagnostics string) (before string, found bool) {
	at := quoteStart().FindStringIndex(diagnostics)
	if at == nil {
		return diagnostics, false
	}
	return diagnostics[:at[0]], true
}
