package main

import (
	"encoding/xml"
	"flag"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/check"
)

const thisCheckout = "../.."

var update = flag.Bool("update", false, "rewrite the pages from figures.json, as after a change to tables.go")

func TestPagesAreThoseOfTheRecord(t *testing.T) {
	if *update {
		check.OK(t, updatePages(thisCheckout, newRecord()))
	}
	files, err := renderPages(thisCheckout, newRecord())
	check.OK(t, err)
	check.OK(t, xml.Unmarshal([]byte(files[chartFile]), new(struct{})))
	for name, want := range files {
		got, err := os.ReadFile(filepath.Join(thisCheckout, name))
		check.OK(t, err)
		if string(got) != want {
			t.Errorf("%s is not what the benchmark writes; run go test ./tests/bench -update", name)
		}
		if strings.Contains(want, notMeasured+" |") || strings.Contains(want, notMeasured+"<") {
			t.Errorf("%s lacks a figure; run make bench", name)
		}
	}
}

func TestRecordHasOnlyPresentCases(t *testing.T) {
	r, err := readRecord(filepath.Join(thisCheckout, recordFile))
	check.OK(t, err)
	for _, c := range allCells() {
		delete(r.Figures, c.key())
	}
	for _, c := range benchCases {
		delete(r.Figures, c.name)
		delete(r.Figures, peerKey(c.name))
	}
	for key := range r.Figures {
		t.Errorf("no case measures %q; delete it from %s", key, recordFile)
	}
}

func TestARunChangesOnlyItsOwnRowsInBothPages(t *testing.T) {
	before, err := renderPages(thisCheckout, newRecord())
	check.OK(t, err)
	measured := newRecord()
	measured.add("plugin/spark-first", samples{1234})
	measured.add(peerKey("plugin/spark-first"), samples{4936})
	after, err := renderPages(thisCheckout, measured)
	check.OK(t, err)
	for _, name := range []string{readmeFile, manualFile} {
		var changed []string
		for line := range strings.Lines(after[name]) {
			if !strings.Contains(before[name], line) {
				changed = append(changed, line)
			}
		}
		if len(changed) != 1 || !strings.HasSuffix(changed[0], "| 4,900 s | 1,200 s | 4.0 times faster |\n") {
			t.Errorf("the new lines of %s are %q", name, changed)
		}
	}
	if _, err := tables[0].writeInto(strings.Replace(before[readmeFile], "<!-- /bench:", "", 1), measured); err == nil {
		t.Error("a page that lacks a marker was accepted")
	}
}

func TestPagesClaimOnlyWhatTheNoiseAllows(t *testing.T) {
	for figure, want := range map[float64]string{0: "0", 0.0612: "0.061", 0.1: "0.10", 0.996: "1.0", 3.96: "4.0", 9.97: "10", 46.6: "47", 164000: "160,000"} {
		check.Equal(t, "the figure", count.rounded(figure), want)
	}
	for _, c := range []struct {
		yarnfs, peer spread
		want         string
	}{
		{spread{0.258, 0.24, 0.29}, spread{5.35, 5.2, 5.6}, "21 times faster"},
		{spread{2.43, 2.3, 2.6}, spread{6.5, 6.4, 6.8}, "2.7 times faster"},
		{spread{33, 33, 33}, spread{28, 27, 29}, "1.2 times slower"},
		{spread{87, 58, 177}, spread{70, 55, 92}, "about the same"},
		{spread{70, 55, 92}, spread{87, 58, 177}, "about the same"},
		{spread{100, 100, 100}, spread{104, 104, 104}, "about the same"},
	} {
		check.Equal(t, "the gain", gainColumn(seconds, c.yarnfs, c.peer), c.want)
	}
}

func TestATargetAloneLeavesThePages(t *testing.T) {
	c := cell{numpyJob, packed}
	r := &startRun{scope: &scope{harness: &harness{measured: newRecord()}}, usages: map[cell][]usage{c: {{time: 1}}}}
	r.keepFigures(targetCases)
	check.Equal(t, "figures kept for the targets", len(r.measured.Figures), 0)
	r.keepFigures(figureCases)
	check.Equal(t, "figures kept for the jobs", len(r.measured.Figures), 1)
}
