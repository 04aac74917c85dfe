package main

import (
	"errors"
	"fmt"
)

// job is a program that prints something which depends on what it has read.
type job struct {
	name  string // in the names of cases
	title string
	input *input
	// argv finds the input at root.
	argv func(root string) []string
}

// rightAnswer is what the job prints on the unpacked tree. Asking also brings its files into the page cache.
func (s *scope) rightAnswer(j *job) (string, error) {
	tree, err := j.input.tree(s)
	if err != nil {
		return "", err
	}
	answer, err := s.output(j.argv(tree)...)
	if err == nil && answer == "" {
		return "", errors.New("the job prints nothing to check")
	}
	return answer, err
}

func (j *job) checkAnswer(got, want string) error {
	if got != want {
		return fmt.Errorf("%s printed %.200q, but %.200q on the unpacked tree", j.title, got, want)
	}
	return nil
}

var (
	numpyJob = pythonJob("numpy", "`import numpy`", `import numpy
print(numpy.__version__, numpy.arange(1000).sum())`)
	fiveJob = pythonJob("five", "all five packages", `import numpy, pandas, scipy, sklearn, pyarrow
print([m.__version__ for m in (numpy, pandas, scipy, sklearn, pyarrow)], pandas.Series(numpy.arange(1000)).sum())`)
	statsJob = pythonJob("stats", "`import scipy.stats, sklearn.ensemble`", `import scipy.stats, sklearn.ensemble
print(scipy.stats.norm.cdf(1), sklearn.ensemble.RandomForestRegressor(3, random_state=1).fit([[0], [1], [2]], [0, 1, 4]).predict([[2]]))`)
	// This scans nothing, since Arrow's threads can abort a Python that exits just after a scan.
	datasetJob = pythonJob("dataset", "`import pandas.io.parquet, pyarrow.dataset`", `import pandas.io.parquet, pyarrow.dataset
print(pyarrow.dataset.dataset(pyarrow.table(pandas.DataFrame({'n': range(1000)}))).schema.types, pyarrow.dataset.field('n') > 41)`)
	stdlibJob = pythonJob("stdlib", "`import asyncio, sqlite3, ssl`", `import asyncio, sqlite3, ssl
print(ssl.OPENSSL_VERSION, sqlite3.connect(':memory:').execute('select 6 * 7').fetchone(), asyncio.run(asyncio.sleep(0, 'slept')))`)
	pyarrowJob = pythonJob("pyarrow", "`import pyarrow`", `import pyarrow
print(pyarrow.__version__, pyarrow.py_buffer(b'bytes').hex())`)

	// Configuration searches every jar for a site file, and prints the defaults that one of them holds.
	jvmJob = &job{"jvm", "a JVM on 290 jars", jars, func(root string) []string {
		return []string{"java", "-XX:-UsePerfData", "-cp", root + "/yarn-jars/*:" + root + "/hdfs-jars/*", "org.apache.hadoop.conf.Configuration"}
	}}
	tensorJob = &job{"tensor", "one tensor of a 2 GB model", model, func(root string) []string {
		return []string{systemPython, "-S", "-c", readTensor, root}
	}}
	everythingJob = shellJob("everything", "reading every file", envTarGz, `cd "$1" && find . -type f -print0 | LC_ALL=C sort -z | xargs -0 cat | cksum`)
	inOrderJob    = shellJob("in-order", "reading the model in order", model, `cksum <"$1"`)
)

// systemPython is found once, because python3 on the PATH may be a slow wrapper.
var systemPython = "python3"

const readTensor = `import json, mmap, sys, zlib
with open(sys.argv[1], 'rb') as file:
    model = memoryview(mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ))
data = 8 + int.from_bytes(model[:8], 'little')
begin, end = json.loads(bytes(model[8:data]))['layers.37.weight']['data_offsets']
print(end - begin, zlib.crc32(model[data + begin:data + end]))`

// pythonJob writes no .pyc files, so that no job helps the next one on a writable tree.
func pythonJob(name, title, program string) *job {
	return &job{name, title, envTarGz, func(root string) []string { return []string{root + "/bin/python", "-B", "-c", program} }}
}

func shellJob(name, title string, in *input, script string) *job {
	return &job{name, title, in, func(root string) []string { return []string{"bash", "-o", "pipefail", "-c", script, "bash", root} }}
}
