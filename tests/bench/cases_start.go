package main

import (
	"fmt"
	"math"
	"slices"
)

// startCase asks for some cells, and may judge them against a target.
type startCase struct {
	name, title string
	cells       []cell
	target      string
	judge       func(*startRun) (result string, met bool)
}

var commonWays = []*way{packed, packedSlow, ratarmounted, unpackFirst, yarn, yarnSlow, unpacked}

// figureCases hold every cell, in the order of the table.
var figureCases = []startCase{
	figuresOf(numpyJob, slices.Concat([]*way{packed, packedZip, packedLarge, indexed, bareZip, unindexed, packedSlow, unfilledSlow, indexedSlow},
		[]*way{ratarmounted, ratarmountedZip, unpackFirst, unzipFirst, yarn, yarnSlow, unpacked})...),
	figuresOf(stdlibJob, packed, ratarmounted, unpackFirst, unpacked),
	figuresOf(pyarrowJob, packed, ratarmounted, unpackFirst, unpacked),
	figuresOf(pandasJob, commonWays...),
	figuresOf(fiveJob, slices.Concat([]*way{warm, complete}, commonWays)...),
	figuresOf(jvmJob, commonWays...),
	figuresOf(tensorJob, lazyFile, lazyFileSlow, unpackFirst, yarn, yarnSlow, unpacked),
	figuresOf(everythingJob, commonWays...),
	figuresOf(inOrderJob, lazyFile, libraryCopy),
}

var targetCases = []startCase{
	faster("pack-tgz", "`import numpy`, empty cache, tar.gz with a start pack", 18, numpyJob, packed, unpackFirst),
	faster("pack-zip", "`import numpy`, empty cache, zip with a start pack", 10, numpyJob, packedZip, unzipFirst),
	faster("other-stdlib", stdlibJob.title+", with the pack from `import numpy`", 4, stdlibJob, packed, unpackFirst),
	faster("other-pyarrow", pyarrowJob.title+", with the pack from `import numpy`", 4, pyarrowJob, packed, unpackFirst),
	faster("other-five", "all five packages, with the pack from `import numpy`", 2.5, fiveJob, packed, unpackFirst),
	faster("indexed-tgz", "`import numpy`, indexed tar.gz without a pack", 5, numpyJob, indexed, unpackFirst),
	faster("bare-zip", "`import numpy`, zip with no preparation", 5, numpyJob, bareZip, unzipFirst),
	faster("unindexed-tgz", "`import numpy`, tar.gz that nobody indexed", 1.2, numpyJob, unindexed, unpackFirst),
	faster("read-all", "reading every file", 1.2, everythingJob, packed, unpackFirst),
	besideRatarmount(2),
	inOrderRate(0.9),
	shareSent(0.1),
	nearly("warm", "all five packages, warm through a layer on the mount, beside the unpacked tree", 1.2, fiveJob, warm, unpacked),
	nearly("complete", "all five packages, through a layer on the complete tree, beside the unpacked tree", 1.08, fiveJob, complete, unpacked),
	nearly("ten-times", "`import numpy` from ten environments in one tar.gz, beside one", 1.5, numpyJob, packedLarge, packed),
}

func figuresOf(j *job, ways ...*way) startCase {
	return startCase{name: "start/job/" + j.name, title: "the figures of each peer for " + j.title, cells: cellsOf(j, ways...)}
}

func compared(name, title string, goal target, j *job, ours, theirs *way) startCase {
	return startCase{"start/" + name, title, cellsOf(j, ours, theirs), goal.text, func(r *startRun) (string, bool) {
		both := r.compare(j, ours, theirs)
		return both.formatRatio(), goal.met(both)
	}}
}

func faster(name, title string, factor float64, j *job, ours, theirs *way) startCase {
	return compared(name, title, timesFaster(factor), j, ours, theirs)
}

func nearly(name, title string, factor float64, j *job, ours, theirs *way) startCase {
	return compared(name, title, within(factor), j, ours, theirs)
}

// besideRatarmount gives the worst of the jobs that read part of an indexed archive.
func besideRatarmount(factor float64) startCase {
	var cells []cell // in pairs
	for _, j := range []*job{numpyJob, stdlibJob, pyarrowJob, pandasJob, fiveJob, jvmJob} {
		cells = append(cells, cellsOf(j, packed, ratarmounted)...)
	}
	cells = append(cells, cellsOf(numpyJob, indexed, ratarmounted, packedZip, ratarmountedZip)...)
	goal := timesFaster(factor)
	return startCase{"start/ratarmount", "cold jobs that read part of an indexed archive, beside ratarmount: the worst", cells, goal.text, func(r *startRun) (string, bool) {
		var worst result
		for pair := range slices.Chunk(cells, 2) {
			if both := r.compare(pair[0].job, pair[0].way, pair[1].way); worst.yarnfs == nil || both.timeRatio() > worst.timeRatio() {
				worst, worst.title = both, pair[0].job.title+"; "+pair[0].way.title
			}
		}
		return fmt.Sprintf("%s (%s)", worst.formatRatio(), worst.title), goal.met(worst)
	}}
}

func inOrderRate(share float64) startCase {
	cells := cellsOf(inOrderJob, lazyFile, libraryCopy)
	return startCase{"start/in-order", "a large file read in order, beside the HDFS library's plain copy", cells, fmt.Sprint(share, " of the rate"), func(r *startRun) (string, bool) {
		rate := 1 / r.compare(inOrderJob, lazyFile, libraryCopy).timeRatio()
		return fmt.Sprintf("%.2f of the rate", math.Floor(rate*100)/100), rate >= share
	}}
}

// shareSent takes the slow link, whose proxy counts abandoned reads too.
func shareSent(share float64) startCase {
	c := cell{numpyJob, unfilledSlow}
	return startCase{"start/bytes", "bytes sent for `import numpy`, with a start pack, `--fill none`", []cell{c}, fmt.Sprintf("under %g%%", share*100), func(r *startRun) (string, bool) {
		sent := slices.Max(r.figures(c, func(u usage) float64 { return u.sent })) / float64(r.shipments[c.shipping()].size)
		return fmt.Sprintf("%.1f%% of the archive", sent*100), sent < share
	}}
}
