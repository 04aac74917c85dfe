package cache

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"strings"
	"time"
)

const (
	// maxFailuresKept, for each lease, also bounds the size of the job's log and how often it is written.
	maxFailuresKept = 8
	jobLogName      = "yarnfs.log"
	// jobLogWait bounds how long a log disk that hangs delays the end of a lease.
	jobLogWait = 2 * time.Second
)

// readFailed records why a job is about to see EIO: in the log, on the resource and on its leases.
func (c *Cache) readFailed(it *item, file string, err error) error {
	if err == nil || errors.Is(err, ErrNotFound) || errors.Is(err, ErrClosed) {
		return err
	}
	c.failedReads.Add(1)
	subject := fmt.Sprintf("reading %q from %s failed: ", path.Join(it.Name, file), it.URL)
	message := subject + strings.ReplaceAll(err.Error(), " "+it.URL+":", ":")
	sameFile := func(earlier string) bool { return strings.HasPrefix(earlier, subject) }
	c.mu.Lock()
	repeated := it.lastError == message
	it.lastError = message
	var holders []string
	for _, l := range it.leases {
		holders = append(holders, l.id)
		if len(l.Failures) < maxFailuresKept && !slices.ContainsFunc(l.Failures, sameFile) {
			l.Failures, repeated = append(l.Failures, message), false
			c.dirtyLeases[l.id] = struct{}{}
			c.startExplaining(l)
		}
	}
	c.mu.Unlock()
	if !repeated {
		c.log.Error("read failed", "id", it.ID, "url", it.URL, "file", file, "leases", holders, "error", err)
	}
	return err
}

// startExplaining brings the job's log up to date, behind the read. It keeps trying, since a job that
// shares the resource may meet the failure before this one has a log directory. It needs Cache.mu.
func (c *Cache) startExplaining(l *lease) {
	if len(l.LogDirs) == 0 || len(l.Failures) == 0 {
		return
	}
	c.spawn(func() {
		for pause := time.Second; c.explain(l.ctx, l) != nil && sleep(l.ctx, pause) == nil; {
			pause = min(2*pause, time.Minute)
		}
	})
}

// explainAtLast completes the job's log before the lease ends, after which its logs are collected.
func (c *Cache) explainAtLast(ctx context.Context, l *lease) {
	ctx, cancel := context.WithTimeout(ctx, jobLogWait)
	defer cancel()
	if err := c.explain(ctx, l); err != nil {
		c.log.Log(ctx, levelOf(err), "failed reads are missing from the job's log", "lease", l.id, "error", err)
	}
}

// explain writes the job's log whole, if it lacks a failure, to the first folder that takes it.
func (c *Cache) explain(ctx context.Context, l *lease) (err error) {
	select {
	case l.explaining <- struct{}{}:
		defer func() { <-l.explaining }()
	case <-ctx.Done():
		return context.Cause(ctx)
	}
	c.mu.Lock()
	t, explained := l.terms, l.explained
	c.mu.Unlock()
	if explained == len(t.Failures) {
		return nil
	}
	for _, dir := range t.LogDirs {
		failure := c.pool.Local.ReplaceFile(ctx, t.Who, dir, jobLogName, 0o640, jobLog(t.Failures))
		if failure == nil {
			c.mu.Lock()
			defer c.mu.Unlock()
			l.explained = len(t.Failures)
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
	if len(failures) == maxFailuresKept {
		text = append(text, "Further failures are only in the mount's log on this node.\n"...)
	}
	return text
}
