// Command bench measures yarnfs and its peers on real HDFS. Run it with make bench.
//
// There are two kinds of case. A benchCase has its own rounds, of yarnfs and at most one peer. The
// startCases share one matrix of cells, each of which is a job that is served in one way. The files
// cases_*.go list both kinds, with their targets.
//
// Each case's result is printed with its target, and saved in figures.json. From that file come the
// tables of README.md and docs/performance.md, which tables.go lists, and the chart.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"log"
	"os"
	"os/signal"
	"regexp"
	"slices"
	"syscall"
	"time"
)

// benchCases run in this order. The longest is last, and no page needs it.
var benchCases = slices.Concat(fileCases, memoryCases, restartCases, nodeCases, callsCases, coldNodesCases, setupCases, layerCases,
	largeCases, entriesCases, clusterCases, dockerCases, failoverCases, frozenCases, scheduleCases, pluginCases, manyFailoversCases)

// selection is the cases to run.
type selection struct {
	start []startCase
	other []benchCase
}

func main() {
	yarnfs := flag.String("yarnfs", "bin/yarnfs", "the `binary` to measure")
	filter := flag.String("run", "", "run only the cases whose name matches this `regexp`")
	rounds := flag.Int("rounds", 5, "measured rounds of each case; slow cases take about half as many")
	pages := flag.String("pages", ".", "the `checkout` whose README and manual get the figures; empty to only print them")
	against := flag.String("against", "", "compare with this other `binary`, round by round, and only print the ratios")
	list := flag.Bool("list", false, "list the cases and run none")
	inputs := flag.Bool("inputs", false, "build the inputs of all cases and run none")
	flag.Parse()
	log.SetFlags(log.Ltime)

	cases, err := selectCases(*filter)
	if err == nil && (*rounds < 1 || flag.NArg() > 0) {
		err = errors.New("want at least one round, and no arguments")
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(2)
	}
	switch {
	case *list:
		cases.list()
	case *inputs:
		err = withHarness(*yarnfs, (*harness).buildInputs)
	case *against != "":
		err = withHarness(*yarnfs, func(h *harness) error { return h.compareWith(*against, cases, *rounds) })
	default:
		err = withHarness(*yarnfs, func(h *harness) error { return h.measureAll(cases, *rounds, *pages) })
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func selectCases(filter string) (selection, error) {
	pattern, err := regexp.Compile(filter)
	if err != nil {
		return selection{}, fmt.Errorf("-run: %w", err)
	}
	cases := selection{
		slices.DeleteFunc(slices.Concat(figureCases, targetCases), func(c startCase) bool { return !pattern.MatchString(c.name) }),
		slices.DeleteFunc(slices.Clone(benchCases), func(c benchCase) bool { return !pattern.MatchString(c.name) }),
	}
	if len(cases.start)+len(cases.other) == 0 {
		return cases, fmt.Errorf("no case matches %q; see -list", filter)
	}
	return cases, nil
}

func (cases selection) list() {
	for _, c := range cases.start {
		fmt.Printf("%-26s %s\n", c.name, c.title)
	}
	for _, c := range cases.other {
		fmt.Printf("%-26s %s\n", c.name, c.title)
	}
}

func withHarness(yarnfs string, work func(*harness) error) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	h, err := newHarness(ctx, yarnfs)
	if err != nil {
		return err
	}
	return errors.Join(work(h), h.root.remove())
}

// measureAll fails if a case could not be measured, but goes on with the others. A missed target is a
// result, not a failure.
func (h *harness) measureAll(cases selection, rounds int, pages string) error {
	if pages != "" {
		if _, err := renderPages(pages, h.measured); err != nil { // before the work, not after it
			return err
		}
	}
	h.noteMachine()
	p := &progress{measured: h.measured, pages: pages, began: time.Now()}
	if len(cases.start) > 0 {
		p.run("start", func() ([]verdict, error) { return h.runStart(cases.start, rounds, p.save) })
	}
	for _, c := range cases.other {
		if h.ctx.Err() != nil {
			break
		}
		p.run(c.name, func() ([]verdict, error) {
			r, err := h.runCase(c, rounds)
			if err != nil {
				return nil, err
			}
			h.measured.add(c.name, r.yarnfs)
			h.measured.add(peerKey(c.name), r.peer)
			return []verdict{c.judge(r)}, nil
		})
	}
	return errors.Join(p.finish(), context.Cause(h.ctx))
}

// progress prints and saves each result as soon as it is known, so that an interrupted run loses nothing.
type progress struct {
	measured record
	pages    string // empty to save nothing
	began    time.Time
	missed   []verdict
	failures []error
}

func (p *progress) run(name string, work func() ([]verdict, error)) {
	began := time.Now()
	verdicts, err := work()
	for _, v := range verdicts {
		fmt.Print(v)
		if !v.met {
			p.missed = append(p.missed, v)
		}
	}
	p.fail(name, err)
	p.save()
	log.Printf("%s took %v", name, time.Since(began).Round(time.Second))
}

func (p *progress) fail(what string, err error) {
	if err != nil {
		log.Printf("%s FAILED: %v", what, err)
		p.failures = append(p.failures, fmt.Errorf("%s: %w", what, err))
	}
}

func (p *progress) save() {
	if p.pages != "" && len(p.measured.Figures) > 0 {
		p.fail("writing the pages", updatePages(p.pages, p.measured))
	}
}

// finish repeats what needs a look.
func (p *progress) finish() error {
	fmt.Printf("\nThe run took %v. Targets missed: %d.\n", time.Since(p.began).Round(time.Second), len(p.missed))
	for _, v := range p.missed {
		fmt.Print(v)
	}
	return errors.Join(p.failures...)
}
