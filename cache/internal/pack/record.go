package pack

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/lazyregexp"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
	"github.com/yarnfs/yarnfs/internal/startpack"
)

const (
	// A job's start is over once it has read nothing for startQuiet, or has been reading for maxStart.
	startQuiet = 3 * time.Second
	maxStart   = time.Minute
	// minAutomaticBytes is the least that is worth a file at the NameNode.
	minAutomaticBytes = 256 << 10
	// growOnlyTime is how long an automatic pack can only grow. Otherwise two kinds of job would keep
	// replacing each other's pack.
	growOnlyTime = 24 * time.Hour
)

// recording is the reads of an item since it came to this node. Only a cold start can be recorded:
// the kernel does not ask twice.
type recording struct {
	lease string // the one that asked for it; empty if it is automatic

	// The pack that an automatic one would replace, and its ranges if that was of use.
	replaces        *remote.Info
	earlier         []startpack.Range
	replacesDamaged atomic.Bool
	// replayed says that what the job has read of that pack is unknown, and not in the trace.
	replayed atomic.Bool

	mu          sync.Mutex
	trace       startpack.Trace
	first, last time.Time
}

func (r *recording) note(e filetree.Entry, offset int64, length int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.last = time.Now()
	if r.first.IsZero() {
		r.first = r.last
	}
	r.trace.Add(startpack.Range{File: uint32(e.Inode), Offset: offset, Length: int64(length)}, e.Size)
}

// startOver is false for a recording that was asked for, which lasts until it is published.
func (r *recording) startOver() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.lease == "" && !r.first.IsZero() && (time.Since(r.last) > startQuiet || time.Since(r.first) > maxStart)
}

func (r *recording) result() (ranges []startpack.Range, bytes, dropped int64) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.Clone(r.trace.Ranges), r.trace.Bytes, r.trace.Dropped
}

// choose returns what an automatic pack should hold, or nil if there should be no new one.
func (r *recording) choose(ix *archive.Index) []startpack.Range {
	ranges, bytes, dropped := r.result()
	most := ix.Size() / 2 // a job that reads more does as well with the archive
	if bytes < minAutomaticBytes || bytes+dropped > most {
		return nil
	}
	if r.earlier == nil || r.replacesDamaged.Load() {
		return ranges
	}
	both := startpack.Trace{Limit: startpack.MaxBytes}
	add := func(all []startpack.Range) (bytes int64) {
		for _, run := range all {
			both.Add(run, ix.Entry(filetree.ID(run.File)).Size)
			bytes += run.Length
		}
		return bytes
	}
	add(ranges)
	earlier := add(r.earlier)
	switch outside := both.Bytes + both.Dropped - earlier; {
	case outside <= bytes/2, r.replayed.Load() && outside <= earlier/4:
		return nil
	case time.Since(r.replaces.ModTime) > growOnlyTime:
		return ranges // after a replay, the next job adds what it still needs of the old pack
	case both.Dropped > 0 || both.Bytes > min(r.trace.Limit, most):
		return nil
	}
	return both.Ranges
}

// RecordFor has the reads of a new item recorded, until this lease publishes them or ends.
func (s *Start) RecordFor(lease string) {
	if s.applies() {
		s.recording.Store(&recording{lease: lease, trace: startpack.Trace{Limit: s.env.limit}})
	}
}

// RecordsFor returns the lease that has asked for a recording, if one has.
func (s *Start) RecordsFor() string {
	if rec := s.recording.Load(); rec != nil {
		return rec.lease
	}
	return ""
}

// stagingFolder matches the folder to which Spark, MapReduce, Tez or Flink uploads the files of one application.
var stagingFolder = lazyregexp.New(`/(\.sparkStaging|\.staging|(application|job)_\d+_\d+)/`)

// isOneOff reports whether a file goes with its application. A pack would come too late for most of its containers.
func isOneOff(path string) bool { return stagingFolder().MatchString(path) }

// recordAutomatically records a new item's reads, if a pack might come of them.
func (s *Start) recordAutomatically(replaces *remote.Info, earlier []startpack.Range) {
	if _, found := s.parent.Origin.Publisher(); found && s.env.publish && !isOneOff(s.parent.Spec.Source.Path) {
		s.recording.Store(&recording{replaces: replaces, earlier: earlier, trace: startpack.Trace{Limit: s.env.limit}})
	}
}

// Released ends a recording that cannot go on without a lease that has just let the item go.
func (s *Start) Released(lease string, who remote.Identity) {
	switch rec := s.recording.Load(); {
	case rec == nil:
	case rec.lease == lease:
		s.recording.Store(nil)
	case rec.lease == "" && s.parent.Origin.MayPublish(who):
		if _, another := s.parent.Origin.Publisher(); !another {
			s.endRecording(rec, who)
		}
	}
}

// Tend repeats a deletion that a hung disk has put off, and ends an automatic recording once the job has started.
func (s *Start) Tend() {
	s.deleteLater()
	if rec := s.recording.Load(); rec != nil && rec.startOver() {
		if who, found := s.parent.Origin.Publisher(); found {
			s.endRecording(rec, who)
		}
	}
}

// endRecording publishes an automatic pack in the background, if the recording is worth one.
func (s *Start) endRecording(rec *recording, who remote.Identity) {
	c := s.current()
	if !s.recording.CompareAndSwap(rec, nil) || c == nil {
		return
	}
	s.parent.Origin.Upload(sidecar.Pack, who, func(src remote.FS) error {
		lay, err := c.Layout()
		if err == nil {
			if ranges := rec.choose(lay.Index); ranges != nil {
				_, err = s.publish(s.parent.Life, src, who, rec, ranges)
			}
		}
		if errors.Is(err, errOvertaken) || s.parent.Life.Err() != nil {
			return nil
		}
		return err
	})
}

// PublishRecording publishes what was recorded for a lease. No node replaces such a pack.
func (s *Start) PublishRecording(ctx context.Context, lease string, who remote.Identity) (none resource.Pack, err error) {
	rec := s.recording.Load()
	if rec == nil {
		return none, fmt.Errorf("%w: the lease %q was released", cacheapi.ErrConflict, lease)
	}
	ranges, bytes, dropped := rec.result()
	if bytes == 0 && dropped > 0 {
		return none, fmt.Errorf("%s is %s, which leaves no room for a start pack; raise it", LimitKey, humanize.IBytes(uint64(s.env.limit)))
	} else if bytes == 0 {
		return none, fmt.Errorf("no file of %s was read, so there is nothing to put in a start pack", s.parent.Spec.URL)
	}
	src, err := s.parent.Origin.Open(who)
	if err != nil {
		return none, err
	}
	made, err := s.publish(ctx, src, who, rec, ranges)
	made.LeftOutBytes = dropped
	return made, remote.OpError("publish the start pack of", s.parent.Spec.URL, err)
}
