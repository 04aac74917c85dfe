package master

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"

	"github.com/dustin/go-humanize"
	"github.com/klauspost/compress/gzip"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// Command is the hidden command of yarnfs that calls Run.
	Command = nodeapi.MasterCommand
	// MaxTasks is how many tasks a job may have.
	MaxTasks = 1_000_000
	// MaxPlaces keeps the asks of all open tasks within what the resource manager takes.
	MaxPlaces = 96

	indexEnv = "YARNFS_TASK_INDEX"
	countEnv = "YARNFS_TASK_COUNT"

	// The job travels in the variables jobEnv0, jobEnv1..., which only its user can read. The kernel
	// takes 128 KiB for each, and commonly 2 MiB for all.
	jobEnv       = nodeapi.JobEnv
	jobPartBytes = 100 << 10
	maxJobParts  = 15

	// A job with Places has placesVersion, so that an older master refuses it and does not run it anywhere.
	// Likewise one for Docker has runtimeVersion, since an older master would start it on a node that ignores the image.
	firstVersion   = 1
	placesVersion  = 2
	runtimeVersion = 3

	maxDecodedBytes = 16 << 20
	masterMemoryMB  = 256
)

// Job is what the master is to run.
type Job struct {
	Tasks int `json:"tasks"`
	// Retries is how often each task may fail and run again.
	Retries int        `json:"retries"`
	Size    api.Size   `json:"size"`
	Launch  api.Launch `json:"launch"`
	// Places are where each task is asked for, beside api.Anywhere, which Strict closes.
	Places []Place `json:"places,omitempty"`
	Strict bool    `json:"strict,omitempty"`
}

// Place is a host or a rack. A strict rack is named only for the sake of its hosts.
type Place struct {
	Name   string `json:"name"`
	Strict bool   `json:"strict,omitempty"`
}

// asks gives all that a task needs with a count of 1, and takes them back with 0.
func (j Job) asks(list []api.Ask, index int64, count int) []api.Ask {
	for _, p := range j.Places {
		list = append(list, api.Ask{RequestID: index, Place: p.Name, Size: j.Size, Count: count, Strict: p.Strict})
	}
	return append(list, api.Ask{RequestID: index, Place: api.Anywhere, Size: j.Size, Count: count, Strict: j.Strict})
}

// version is the oldest that says all of the job.
func (j Job) version() int {
	switch {
	case j.Launch.NeedsIsolation():
		return runtimeVersion
	case len(j.Places) > 0:
		return placesVersion
	}
	return firstVersion
}

// Submission returns the master's part of a submission.
func (j Job) Submission() (api.Submission, error) {
	tokens := j.Launch.Tokens
	j.Launch.Tokens = nil // the master finds them in its token file
	encoded, err := encode(j.version(), j)
	if err != nil {
		return api.Submission{}, fmt.Errorf("the job: %w", err)
	}
	env := map[string]string{}
	for part := range slices.Chunk(base64.StdEncoding.AppendEncode(nil, encoded), jobPartBytes) {
		env[jobEnv+strconv.Itoa(len(env))] = string(part)
	}
	if len(env) > maxJobParts {
		return api.Submission{}, fmt.Errorf("the command, variables and resource names take over %d KiB compressed; pass them in a file", maxJobParts*jobPartBytes>>10*3/4)
	}
	return api.Submission{
		Type:           "YARNFS",
		Master:         api.Launch{Shell: nodeapi.MasterShell, Env: env, Tokens: tokens},
		MasterSize:     api.Size{MemoryMB: masterMemoryMB, VCores: 1},
		KeepContainers: true,
	}, nil
}

// ReadJob finds the job that Submission has put in the master's environment.
func ReadJob(getenv func(string) string) (j Job, err error) {
	var text strings.Builder
	for i := range maxJobParts {
		text.WriteString(getenv(jobEnv + strconv.Itoa(i)))
	}
	encoded, err := base64.StdEncoding.DecodeString(text.String())
	if err == nil {
		j, err = decode[Job](encoded)
	}
	if err != nil {
		return j, fmt.Errorf("read the job from $%s0, which `yarnfs submit` sets: %w", jobEnv, err)
	}
	return j, nil
}

// envelope is the format of jobs and checkpoints, inside gzip. A client, and each attempt's node, may
// run another version of yarnfs.
type envelope[T any] struct {
	Version int `json:"version"`
	Value   T   `json:"value"`
}

// Making a compressor costs more than a checkpoint does.
var compressors = sync.Pool{New: func() any { return gzip.NewWriter(nil) }}

func encode[T any](version int, value T) ([]byte, error) {
	text, err := json.Marshal(envelope[T]{version, value})
	if err != nil {
		return nil, err
	} else if len(text) > maxDecodedBytes {
		return nil, fmt.Errorf("it takes %s, over the limit of %s", humanize.IBytes(uint64(len(text))), humanize.IBytes(maxDecodedBytes))
	}
	var encoded bytes.Buffer
	w := compressors.Get().(*gzip.Writer)
	defer compressors.Put(w)
	w.Reset(&encoded)
	_, _ = w.Write(text) // Close reports it
	err = w.Close()
	return encoded.Bytes(), err
}

func decode[T any](encoded []byte) (value T, err error) {
	r, err := gzip.NewReader(bytes.NewReader(encoded))
	if err != nil {
		return value, err
	}
	var e envelope[json.RawMessage]
	if err := json.NewDecoder(io.LimitReader(r, maxDecodedBytes)).Decode(&e); err != nil {
		return value, err
	}
	if e.Version < firstVersion || e.Version > runtimeVersion {
		return value, fmt.Errorf("it has format %d, and this node's yarnfs reads up to %d; upgrade the node", e.Version, runtimeVersion)
	}
	err = json.Unmarshal(e.Value, &value)
	return value, err
}
