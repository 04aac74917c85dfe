package main

import (
	"encoding/json"
	"fmt"
	"os"
	"strconv"
	"strings"
	"sync"
	"text/tabwriter"
	"unicode"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"
	"github.com/spf13/cobra"
	"github.com/vbauerster/mpb/v8"
	"github.com/vbauerster/mpb/v8/decor"
)

// printable escapes control characters. Names come from archives and from other users, and could
// otherwise send commands to the terminal.
func printable(text string) string {
	var out strings.Builder
	for _, r := range text {
		if !unicode.IsGraphic(r) {
			out.WriteString(strings.Trim(strconv.QuoteRune(r), "'"))
		} else {
			out.WriteRune(r)
		}
	}
	return out.String()
}

// notify writes a message to standard error.
func notify(message string) {
	lines := strings.Split(strings.TrimSpace(message), "\n")
	for i, line := range lines {
		lines[i] = printable(strings.ReplaceAll(line, "\t", "  "))
	}
	fmt.Fprintln(os.Stderr, "yarnfs: "+strings.Join(lines, "\n  "))
}

// warn writes each warning to standard error.
func warn(warnings ...string) {
	for _, w := range warnings {
		notify("warning: " + w)
	}
}

// output is the choice between a table and JSON.
type output struct{ json bool }

func (o *output) addFlag(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&o.json, "json", false, "print JSON")
}

// print writes value as JSON, or else the rows that text gives, in columns.
func (o *output) print(value any, text func(row func(cells ...any))) error {
	if o.json {
		encoder := json.NewEncoder(os.Stdout)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	text(func(cells ...any) {
		texts := make([]string, len(cells))
		for i, cell := range cells {
			texts[i] = printable(fmt.Sprint(cell))
		}
		_, _ = fmt.Fprintln(w, strings.Join(texts, "\t")) // Flush reports it
	})
	return w.Flush()
}

func size(bytes int64) string { return humanize.IBytes(uint64(max(bytes, 0))) }

func count(n int, noun string) string { return english.Plural(n, noun, "") }

// percent rounds down, so that 100% means all.
func percent(part, whole int64) string {
	if whole == 0 {
		return "100%"
	}
	return fmt.Sprintf("%d%%", part*100/whole)
}

// progress draws bars on standard error, if that is a terminal.
type progress struct {
	display *mpb.Progress

	adding   sync.Mutex // guards the rest
	totals   map[*mpb.Bar]int64
	warnings []string
}

func newProgress() *progress {
	return &progress{display: mpb.New(mpb.WithOutput(os.Stderr), mpb.WithWidth(40)), totals: map[*mpb.Bar]int64{}}
}

func (p *progress) bar(name string, total int64) *mpb.Bar {
	bar := p.display.AddBar(total,
		mpb.PrependDecorators(decor.Name(name, decor.WCSyncSpaceR)),
		mpb.AppendDecorators(decor.Percentage(decor.WCSyncSpace), decor.CountersKibiByte("  % .0f / % .0f"),
			decor.AverageSpeed(decor.SizeB1024(0), "  % .0f")))
	p.adding.Lock()
	defer p.adding.Unlock()
	p.totals[bar] = total
	return bar
}

// Stage implements remote.Progress.
func (p *progress) Stage(name string, total int64) func(int) { return p.bar(name, total).IncrBy }

// Warn keeps a warning for finish, since the bars would be drawn over it.
func (p *progress) Warn(warning string) {
	p.adding.Lock()
	defer p.adding.Unlock()
	p.warnings = append(p.warnings, warning)
}

// finish ends the bars. After a success it fills them first, since indexing a tar skips most of its bytes.
func (p *progress) finish(success bool) {
	for bar, total := range p.totals {
		if success {
			bar.SetTotal(max(total, bar.Current()), true)
		}
		bar.Abort(false)
	}
	p.display.Wait()
	warn(p.warnings...)
}
