package main

import "cmp"

// server is what gives a job its input.
type server int

const (
	coldYarnfs server = iota
	warmYarnfs
	unpacker
	stockYARN
	ratarmount
	localTree
	library
)

type preparation int

const (
	asUploaded preparation = iota
	withIndex
	withPack // and an index
)

// way is one way to get a job its input.
type way struct {
	title    string
	server   server
	input    *input // nil for the job's own
	prepared preparation
	recorded *job // for the start pack; nil for the input's usual one
	slow     bool
	fill     string
}

var (
	packed       = &way{title: "yarnfs, start pack", prepared: withPack}
	packedZip    = &way{title: "yarnfs, start pack, zip", prepared: withPack, input: envZip}
	packedLarge  = &way{title: "yarnfs, start pack, ten environments", prepared: withPack, input: envLarge}
	packedFive   = &way{title: "yarnfs, its own start pack", prepared: withPack, recorded: fiveJob}
	indexed      = &way{title: "yarnfs, index only", prepared: withIndex}
	unindexed    = &way{title: "yarnfs, no index"}
	bareZip      = &way{title: "yarnfs, zip, no pack", input: envZip}
	lazyFile     = &way{title: "yarnfs"}
	packedSlow   = &way{title: "yarnfs, start pack, slow link", prepared: withPack, slow: true}
	unfilledSlow = &way{title: "yarnfs, start pack, slow link, `--fill none`", prepared: withPack, slow: true, fill: "none"}
	indexedSlow  = &way{title: "yarnfs, index only, slow link, `--fill none`", prepared: withIndex, slow: true, fill: "none"}
	lazyFileSlow = &way{title: "yarnfs, slow link", slow: true}
	warm         = &way{title: "yarnfs, warm, through the mount", server: warmYarnfs, prepared: withPack, fill: "none"}
	complete     = &way{title: "yarnfs, complete on disk", server: warmYarnfs, prepared: withPack, fill: "eager"}

	eager          = &way{title: "`--fill eager`", prepared: withIndex, fill: "eager"}
	eagerUnindexed = &way{title: "`--fill eager`, no index", fill: "eager"}
	eagerZip       = &way{title: "`--fill eager`, zip", input: envZip, fill: "eager"}
	eagerFile      = &way{title: "`--fill eager`", fill: "eager"}

	ratarmounted    = &way{title: "ratarmount", server: ratarmount}
	ratarmountedZip = &way{title: "ratarmount, zip", server: ratarmount, input: envZip}
	unpackFirst     = &way{title: "unpack first", server: unpacker}
	unzipFirst      = &way{title: "unpack first, zip", server: unpacker, input: envZip}
	yarn            = &way{title: "stock YARN", server: stockYARN}
	libraryCopy     = &way{title: "the HDFS library's copy", server: library}
	unpacked        = &way{title: "unpacked tree", server: localTree}
)

// cell is a job served in one way.
type cell struct {
	job *job
	way *way
}

func (c cell) input() *input { return cmp.Or(c.way.input, c.job.input) }

// key names the cell in the output and in the record.
func (c cell) key() string { return "start/job/" + c.job.name + ", " + c.way.title }

// runsIn says whether the cell is measured in that round, the first being 1.
func (c cell) runsIn(round int) bool {
	switch {
	// A NodeManager localizes a file only once. The other two are slow, and decide no target.
	case c.way.server == stockYARN, c == cell{fiveJob, packedSlow}, c == cell{everythingJob, packedSlow}:
		return round == 1
	// These peers take half the time of a round, and no table has them.
	case c.way.server == ratarmount, c.way.server == library, c.way.server == coldYarnfs && c.way.fill == "eager":
		return round%2 == 1
	default:
		return true
	}
}

func cellsOf(j *job, ways ...*way) (cells []cell) {
	for _, w := range ways {
		cells = append(cells, cell{j, w})
	}
	return cells
}
