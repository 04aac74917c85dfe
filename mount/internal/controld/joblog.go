package controld

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote/local"
)

const (
	jobLogName = "yarnfs.log"
	// jobLogPerm lets the NodeManager's group, which a container's log directory hands down, read the log.
	jobLogPerm = 0o640
	// jobLogWait bounds how long a log disk that hangs delays the end of a lease.
	jobLogWait = 2 * time.Second
)

// JobLogs tells jobs why their reads failed, in a file among their own logs.
type JobLogs struct {
	Files *local.Backend
	Log   *slog.Logger

	leases Leases
	// writing has a *semaphore.Weighted for each lease with a log. Its writes take turns, so that an older
	// text never replaces a newer one.
	writing sync.Map
}

// Resume must come first. It writes the logs that the last server may not have got to.
func (j *JobLogs) Resume(leases Leases) {
	j.leases = leases
	for _, l := range leases.Leases() {
		if len(l.Failures) > 0 {
			j.Update(l.ID)
		}
	}
}

// Update brings a lease's log up to date, in the background. It keeps trying, since another job that shares
// the resource may meet a failure before this one has its log directory.
func (j *JobLogs) Update(lease string) {
	go func() {
		pauses := background.Backoff(time.Second, time.Minute)
		for j.write(context.Background(), lease) != nil {
			time.Sleep(pauses.NextBackOff())
		}
	}()
}

func (j *JobLogs) finish(ctx context.Context, lease string) {
	ctx, cancel := context.WithTimeout(ctx, jobLogWait)
	defer cancel()
	if err := j.write(ctx, lease); err != nil && !errors.Is(err, fs.ErrNotExist) { // the job may have no logs left
		j.Log.Warn("failed reads are missing from the job's log", "lease", lease, "error", err)
	}
	j.writing.Delete(lease)
}

// write puts the whole log in the first folder that takes it. It does nothing for a lease that has ended.
func (j *JobLogs) write(ctx context.Context, lease string) (err error) {
	if l, _ := j.leases.FindLease(lease); len(l.Failures) == 0 || len(l.LogDirs) == 0 {
		return nil
	}
	entry, _ := j.writing.LoadOrStore(lease, semaphore.NewWeighted(1))
	turn := entry.(*semaphore.Weighted)
	if err := turn.Acquire(ctx, 1); err != nil {
		return err
	}
	defer turn.Release(1)
	l, _ := j.leases.FindLease(lease)
	for _, dir := range l.LogDirs {
		failure := j.Files.ReplaceFile(ctx, l.Who, dir, jobLogName, jobLogPerm, jobLog(l.Failures))
		if failure == nil {
			return nil
		}
		if err == nil || errors.Is(err, fs.ErrNotExist) { // most of the folders need not exist
			err = failure
		}
	}
	return err
}

func jobLog(failures []string) []byte {
	text := []byte(`yarnfs fetches this container's files when they are first read. The reads below failed with
"Input/output error" (SIGBUS in a mapped file), in this container or in one that shares the file.

`)
	for _, failure := range failures {
		text = fmt.Appendf(text, "%.2000s\n", strings.ReplaceAll(failure, "\n", "; "))
	}
	if len(failures) == cacheapi.MaxFailures {
		text = append(text, "Further failures are only in the mount's log on this node.\n"...)
	}
	return text
}
