package main

import (
	"cmp"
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

var (
	commonWays = []*way{packed, packedSlow, eager, ratarmounted, unpackFirst, yarn, unpacked}
	localPeers = []*way{eager, ratarmounted, unpackFirst, unpacked}
)

// figureCases hold every cell. Only they change the pages, so that all of a job's figures there are from one run.
var figureCases = []startCase{
	figuresOf(numpyJob, slices.Concat([]*way{packed, packedZip, packedLarge, indexed, bareZip, unindexed, packedSlow, unfilledSlow, indexedSlow},
		[]*way{eager, eagerZip, eagerUnindexed, ratarmounted, ratarmountedZip, unpackFirst, unzipFirst, yarn, unpacked})...),
	figuresOf(stdlibJob, slices.Concat([]*way{packed}, localPeers)...),
	figuresOf(pyarrowJob, slices.Concat([]*way{packed}, localPeers)...),
	figuresOf(fiveJob, slices.Concat([]*way{warm, complete, packedFive, indexed}, commonWays)...),
	figuresOf(statsJob, slices.Concat([]*way{indexed}, localPeers)...),
	figuresOf(datasetJob, slices.Concat([]*way{indexed}, localPeers)...),
	figuresOf(jvmJob, commonWays...),
	figuresOf(tensorJob, lazyFile, lazyFileSlow, eagerFile, unpackFirst, yarn, unpacked),
	figuresOf(everythingJob, commonWays...),
	figuresOf(inOrderJob, lazyFile, eagerFile, libraryCopy),
}

// coldJob is a cell of ours with default settings, and the peers that get the same input.
type coldJob struct {
	cell
	eager *way
	// ratarmount is nil for a plain file. It is nil for a tar.gz without an index too, since ratarmount has one.
	ratarmount *way
}

var coldJobs = []coldJob{
	{cell{numpyJob, packed}, eager, ratarmounted},
	{cell{numpyJob, indexed}, eager, ratarmounted},
	{cell{numpyJob, unindexed}, eagerUnindexed, nil},
	{cell{numpyJob, packedZip}, eagerZip, ratarmountedZip},
	{cell{numpyJob, bareZip}, eagerZip, ratarmountedZip},
	{cell{stdlibJob, packed}, eager, ratarmounted},
	{cell{pyarrowJob, packed}, eager, ratarmounted},
	{cell{fiveJob, packedFive}, eager, ratarmounted},
	{cell{fiveJob, packed}, eager, ratarmounted},
	{cell{fiveJob, indexed}, eager, ratarmounted},
	{cell{statsJob, indexed}, eager, ratarmounted},
	{cell{datasetJob, indexed}, eager, ratarmounted},
	{cell{jvmJob, packed}, eager, ratarmounted},
	{cell{everythingJob, packed}, eager, ratarmounted},
	{cell{tensorJob, lazyFile}, eagerFile, nil},
	{cell{inOrderJob, lazyFile}, eagerFile, nil},
}

var targetCases = []startCase{
	// Without a pack these imports are bound by the cores: the five packages read 150 MB, for which nearly twice
	// that must be inflated. Most is needed at once, for large libraries, and nothing tells which of their code
	// will run. The comparison with ratarmount has the same bound.
	faster("indexed-five", "all five packages, indexed tar.gz without a pack", 3.2, fiveJob, indexed, unpackFirst),
	faster("indexed-stats", statsJob.title+", indexed tar.gz without a pack", 3.2, statsJob, indexed, unpackFirst),
	faster("indexed-dataset", datasetJob.title+", indexed tar.gz without a pack", 3.2, datasetJob, indexed, unpackFirst),
	faster("pack-five", "all five packages, with their own pack", 4, fiveJob, packedFive, unpackFirst),
	nearly("pack-five-tree", "all five packages, with their own pack, compared with the unpacked tree", 1.35, fiveJob, packedFive, unpacked),
	faster("pack-tgz", "`import numpy`, empty cache, tar.gz with a start pack", 18, numpyJob, packed, unpackFirst),
	faster("pack-zip", "`import numpy`, empty cache, zip with a start pack", 10, numpyJob, packedZip, unzipFirst),
	faster("other-stdlib", stdlibJob.title+", with the pack from `import numpy`", 4, stdlibJob, packed, unpackFirst),
	faster("other-pyarrow", pyarrowJob.title+", with the pack from `import numpy`", 4, pyarrowJob, packed, unpackFirst),
	// A cold run also starts and ends its own mount, which is a sixth of this job.
	faster("indexed-tgz", "`import numpy`, indexed tar.gz without a pack", 15, numpyJob, indexed, unpackFirst),
	// A zip's member can only be inflated from its start, and zip's coarse times make some .pyc files stale.
	faster("bare-zip", "`import numpy`, zip with no preparation", 5, numpyJob, bareZip, unzipFirst),
	// The job waits for one core to inflate all of the archive.
	faster("unindexed-tgz", "`import numpy`, tar.gz that nobody indexed", 4, numpyJob, unindexed, unpackFirst),
	faster("read-all", "reading every file", 1.5, everythingJob, packed, unpackFirst),
	worstCold("ratarmount", "cold jobs on an indexed archive, compared with ratarmount: the worst", timesFaster(2), func(c coldJob) *way { return c.ratarmount }),
	worstCold("eager", "cold jobs, compared with `--fill eager`: the worst", neverSlower, func(c coldJob) *way { return c.eager }),
	inOrderRate(0.9),
	serverMemory(256),
	shareSent(0.1),
	// With fewer than ten rounds, the noise can take either of these two past its target.
	nearly("warm", "all five packages, warm through a layer on the mount, compared with the unpacked tree", 1.2, fiveJob, warm, unpacked),
	nearly("complete", "all five packages, through a layer on the complete tree, compared with the unpacked tree", 1.08, fiveJob, complete, unpacked),
	nearly("ten-times", "`import numpy` from ten environments in one tar.gz, compared with one", 1.5, numpyJob, packedLarge, packed),
}

func figuresOf(j *job, ways ...*way) startCase {
	return startCase{name: "start/job/" + j.name, title: "the figures of yarnfs and of each peer for " + j.title, cells: cellsOf(j, ways...)}
}

func compared(name, title string, goal target, j *job, ours, theirs *way) startCase {
	return startCase{"start/" + name, title, cellsOf(j, ours, theirs), goal.text, func(r *startRun) (string, bool) {
		both := r.compare(j, ours, theirs)
		return both.String(), goal.met(both)
	}}
}

func faster(name, title string, factor float64, j *job, ours, theirs *way) startCase {
	return compared(name, title, timesFaster(factor), j, ours, theirs)
}

func nearly(name, title string, factor float64, j *job, ours, theirs *way) startCase {
	return compared(name, title, within(factor), j, ours, theirs)
}

// worstCold gives the worst of the cold jobs that have such a peer.
func worstCold(name, title string, goal target, peerOf func(coldJob) *way) startCase {
	var cells []cell // in pairs
	for _, c := range coldJobs {
		if theirs := peerOf(c); theirs != nil {
			cells = append(cells, cellsOf(c.job, c.way, theirs)...)
		}
	}
	return startCase{"start/" + name, title, cells, goal.text, func(r *startRun) (string, bool) {
		compare := func(pair []cell) result { return r.compare(pair[0].job, pair[0].way, pair[1].way) }
		pairs := slices.Collect(slices.Chunk(cells, 2))
		worst := slices.MaxFunc(pairs, func(a, b []cell) int { return cmp.Compare(compare(a).ratio(), compare(b).ratio()) })
		return fmt.Sprintf("%s, for %s", compare(worst), worst[0].key()), goal.met(compare(worst))
	}}
}

// serverMemory gives the largest figure of any round.
func serverMemory(limitMB float64) startCase {
	var cells []cell
	for _, c := range coldJobs {
		cells = append(cells, c.cell)
	}
	return startCase{"start/memory", "the server's peak memory in the cold jobs: the worst", cells, "under " + megabytes.format(limitMB*megabytes.size), func(r *startRun) (string, bool) {
		peakOf := func(c cell) float64 { return slices.Max(r.figures(c, func(u usage) float64 { return u.serverMemory })) }
		worst := slices.MaxFunc(cells, func(a, b cell) int { return cmp.Compare(peakOf(a), peakOf(b)) })
		peak := peakOf(worst)
		if peak == 0 {
			return "no server was seen", false
		}
		return fmt.Sprintf("%s, for %s", megabytes.format(peak), worst.key()), peak < limitMB*megabytes.size
	}}
}

// inOrderRate's peer only writes a local file. Our job also reads each byte back through FUSE, with its checksum.
func inOrderRate(share float64) startCase {
	cells := cellsOf(inOrderJob, lazyFile, libraryCopy)
	return startCase{"start/in-order", "a large file read in order, compared with the HDFS library's plain copy", cells, fmt.Sprint(share, " of the rate"), func(r *startRun) (string, bool) {
		rate := 1 / r.compare(inOrderJob, lazyFile, libraryCopy).ratio()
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
