package main

import (
	"fmt"
	"slices"
	"strings"
	"testing"
)

func TestTargetsAreJudged(t *testing.T) {
	judged := func(u unit, goal target, yarnfs, peer samples) verdict {
		return benchCase{target: goal}.judge(result{u, yarnfs, peer})
	}
	for want, v := range map[string]verdict{
		"6.00x faster: 2 s (1-9 in 3 runs) compared with 12 s (11-13 in 2 runs)\n\ttarget met: 5x faster": judged(seconds, timesFaster(5), samples{9, 1, 2}, samples{11, 13}),

		"4.00x faster: 1 s compared with 4 s\n\ttarget MISSED": judged(seconds, timesFaster(5), samples{1}, samples{4}),
		"1.25x slower: 5 s compared with 4 s\n\ttarget met":    judged(seconds, within(1.3), samples{5}, samples{4}),
		"0.50x as much: 2010 MB":                               judged(megabytes, noTarget, samples{2013e6}, samples{4026e6}),
		"met: at most 20 ms more":                              judged(milliseconds, addsAtMost(20, milliseconds), samples{0.119}, samples{0.1}),
		"MISSED: at most 30 ms more":                           judged(milliseconds, addsAtMost(30, milliseconds), samples{0.131}, samples{0.1}),
		"1 MiB (1-5 in 3 runs)\n\ttarget MISSED":               judged(mebibytes, atMost(4, mebibytes), samples{1 << 20, 1 << 20, 5 << 20}, nil),
		"MISSED: at least 50 a second":                         judged(perSecond, atLeast(50, perSecond), samples{49, 60, 60}, nil),
	} {
		if !strings.Contains(v.String(), want) {
			t.Errorf("the row is\n%swant it to have %q", v, want)
		}
	}
}

func TestStartTargets(t *testing.T) {
	for _, c := range targetCases {
		for _, wanted := range c.cells {
			if !slices.Contains(allCells(), wanted) || !wanted.runsIn(3) {
				t.Errorf("%s wants %s, which is not measured repeatedly", c.name, wanted.key())
			}
		}
	}
	r := &startRun{usages: map[cell][]usage{}, shipments: map[shipping]shipment{{input: envTarGz, prepared: withPack, slow: true}: {size: 1000}}}
	for _, c := range allCells() {
		r.usages[c] = []usage{{time: 10}}
		if c.way.server == coldYarnfs {
			r.usages[c] = []usage{{time: 2, sent: 100}}
		}
	}
	r.usages[cell{jvmJob, packed}] = []usage{{time: 8}}
	r.usages[cell{jvmJob, eager}] = []usage{{time: 7}}
	r.usages[cell{statsJob, indexed}] = []usage{{time: 2, peaks: peaks{900e6, 50e6}}, {time: 2, peaks: peaks{900e6, 256e6}}}
	delete(r.usages, cell{fiveJob, warm})
	got := map[string]string{}
	for _, v := range r.verdicts(targetCases) {
		got[v.name] = fmt.Sprint(v.met, " ", v.result)
	}
	for name, want := range map[string]string{
		"start/pack-zip":   "false 5.00x faster: 2 s compared with 10 s",
		"start/pack-five":  "true 5.00x faster: 2 s compared with 10 s",
		"start/in-order":   "true 5.00 of the rate",
		"start/ratarmount": "false 1.25x faster: 8 s compared with 10 s, for start/job/jvm, yarnfs, start pack",
		"start/eager":      "false 1.14x slower: 8 s compared with 7 s, for start/job/jvm, yarnfs, start pack",
		"start/bytes":      "false 10.0% of the archive",
		"start/memory":     "false 256 MB, for start/job/stats, yarnfs, index only",
		"start/warm":       "",
	} {
		if got[name] != want {
			t.Errorf("%s gave %q, want %q", name, got[name], want)
		}
	}
}
