package main

import (
	"cmp"
	"fmt"
	"slices"
)

// The pages have only the figures that an operator or a job's owner would act on. The rest are in the
// benchmark's own output.

var (
	bothAndGain = []column{peerColumn, yarnfsColumn, gainColumn}
	ownAndGain  = []column{yarnfsColumn, gainColumn}
	ownOnly     = []column{yarnfsColumn}
)

// pageTitles name the jobs in the manual's tables and in the chart.
var pageTitles = map[*job]string{
	fiveJob:       "Importing five scientific packages",
	statsJob:      "Fitting a small scikit-learn model",
	numpyJob:      "`import numpy`",
	jvmJob:        "Starting a JVM on 290 jars",
	tensorJob:     "Reading one tensor of a 2 GB model",
	everythingJob: "Reading every file",
}

var tables = []table{
	// The README's titles use no term of yarnfs's own.
	{readmeFile, "headline", []string{"Job, on nodes with an empty cache", "Without yarnfs", "With yarnfs", "Gain"}, figureRows(bothAndGain,
		caseRow("plugin/spark-first", "A whole `spark-submit` with a conda environment, compared with stock YARN"),
		cellRow(fiveJob, indexed, unpackFirst, "Importing five scientific Python packages from a tar.gz, compared with unpacking it first"),
		cellRow(numpyJob, packed, unpackFirst, "The best case: `import numpy` with its reads recorded ahead, compared with unpacking first"),
		cellRow(tensorJob, lazyFile, unpackFirst, "Reading one tensor of a 2 GB model, compared with copying the file first"),
		cellRow(everythingJob, packed, unpackFirst, "Reading every file of a tar.gz, compared with unpacking it first"),
	)},
	{manualFile, "start", []string{"Job", "Shipped as", "Unpacking first", "With yarnfs", "Gain"}, figureRows(bothAndGain,
		jobRow(fiveJob, indexed, unpackFirst, "indexed tar.gz"),
		jobRow(statsJob, indexed, unpackFirst, "indexed tar.gz"),
		jobRow(numpyJob, indexed, unpackFirst, "indexed tar.gz"),
		jobRow(numpyJob, bareZip, unzipFirst, "zip"),
		jobRow(jvmJob, packed, unpackFirst, "tar.gz with start pack"),
		jobRow(tensorJob, lazyFile, unpackFirst, "plain file"),
		jobRow(everythingJob, packed, unpackFirst, "tar.gz with start pack"),
	)},
	{manualFile, "prepared", []string{"Job", "Shipped as", "With yarnfs", "Gain"}, figureRows(ownAndGain,
		jobRow(fiveJob, packedFive, unpackFirst, "tar.gz with start pack"),
		jobRow(numpyJob, packed, unpackFirst, "tar.gz with start pack"),
		jobRow(numpyJob, unindexed, unpackFirst, "tar.gz without index"),
	)},
	{manualFile, "warm", []string{"Importing the five packages again", "With yarnfs", "Compared with a local folder"}, figureRows(ownAndGain,
		cellRow(fiveJob, warm, unpacked, "Through the mount"),
		cellRow(fiveJob, complete, unpacked, "Once the resource is complete"),
	)},
	{manualFile, "plugin", []string{"Case", "Stock YARN", "With the plug-in", "Gain"}, figureRows(bothAndGain,
		caseRow("plugin/spark-first", "A whole `spark-submit`"),
		caseRow("plugin/spark-second", "The same `spark-submit` again"),
		caseRow("plugin/spark-executor", "Localizing the first job's executor"),
		caseRow("plugin/numpy", "From submission to the end of `import numpy`"),
		caseRow("plugin/warm", "Starting a container whose files are cached"),
	)},
	{manualFile, "hdfs", []string{"Case", "Compared with", "Time", "Result"}, figureRows(ownAndGain,
		caseRow("cold-nodes/index", fmt.Sprintf("The slowest `import numpy` of %d nodes", coldNodes), fmt.Sprint(coldNodes, " downloads")),
		caseRow("cold-nodes/secured", "Securing the environment on all of them", fmt.Sprint(coldNodes, " downloads")),
		caseRow("node/striped-indexed", "`import numpy` under erasure coding", "plain HDFS"),
		caseRow("node/router-indexed", "`import numpy` through a Router", "plain HDFS"),
	)},
	{manualFile, "node", []string{"Case", "Result"}, figureRows(ownOnly,
		ownRow("memory/indexed-tgz", "The mount server's peak memory while a job imports the five packages"),
		ownRow("node/many-memory", "The mount server's peak memory with 10,000 cached resources"),
		ownRow("node/kills", "The pause in a job's reads when that server is killed or reloaded"),
	)},
	{manualFile, "cluster", []string{"Case", "Result"}, figureRows(ownOnly,
		ownRow("cluster/start", "From `yarnfs submit` to the first task's start"),
		ownRow("cluster/many", "Empty containers run on three nodes"),
		ownRow("cluster/failover", "From the active resource manager's death to a new job's start"),
		ownRow("cluster/idle-agent", "An idle node agent's memory"),
		ownRow("schedule/http-memory", "The resource manager's peak memory with 10,000 nodes"),
		ownRow("schedule/fair", "Containers allocated by the Fair scheduler"),
		ownRow("schedule/capacity", "Containers allocated by the Capacity scheduler"),
	)},
	{manualFile, "conditions", []string{"Condition", "At the latest run"}, conditionRows},
}

// cellRow compares two ways to serve a job.
func cellRow(j *job, ours, theirs *way, labels ...string) row {
	return row{labels, seconds, cell{j, ours}.key(), cell{j, theirs}.key()}
}

func jobRow(j *job, ours, theirs *way, shippedAs string) row {
	return cellRow(j, ours, theirs, pageTitles[j], shippedAs)
}

// ownRow is for a case whose peer, if it has one, is left out.
func ownRow(name string, labels ...string) row {
	i := slices.IndexFunc(benchCases, func(c benchCase) bool { return c.name == name })
	if i < 0 {
		panic("no case is named " + name)
	}
	return row{labels: labels, unit: benchCases[i].unit, yarnfs: name}
}

func caseRow(name string, labels ...string) row {
	r := ownRow(name, labels...)
	r.peer = peerKey(name)
	return r
}

func conditionRows(r record) (rows [][]string) {
	for _, subject := range subjects {
		rows = append(rows, []string{subject, cmp.Or(r.Conditions[subject], notMeasured)})
	}
	return rows
}
