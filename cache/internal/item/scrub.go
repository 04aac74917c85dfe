package item

import (
	"context"
	"log/slog"
	"maps"
	"slices"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/cpu"
	"github.com/yarnfs/yarnfs/cache/internal/localcopy"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/background"
)

const (
	// fileBytes is what the opening of a file counts for, since a spinning disk must seek.
	fileBytes = 64 << 10
	// scrubStep is the least pause, so that small files need not each sleep.
	scrubStep = 50 * time.Millisecond
)

// Scrub reads complete copies back from their disks, to find the damage that leaves no trace in an inode.
type Scrub struct {
	// Interval is how long a copy may go unread.
	Interval       time.Duration
	BytesPerSecond int64
	// Bytes counts what has been read.
	Bytes atomic.Int64
}

// Run scrubs the copies that are due, one at a time and the most overdue first.
func (s *Scrub) Run(env *Env) {
	due := map[*Item]time.Time{}
	for it := range env.Catalog.Listed {
		if c := it.Copy(); c != nil && c.State().IsSealed() && time.Since(c.ScrubbedAt()) >= s.Interval {
			due[it] = c.ScrubbedAt()
		}
	}
	pace := s.pace()
	for _, it := range slices.SortedFunc(maps.Keys(due), func(a, b *Item) int { return due[a].Compare(due[b]) }) {
		c := it.Copy()
		if c == nil || c.Space.Volume.Hung() || !c.Intact() {
			continue
		}
		result := it.verify(it.parent.Life, pace)
		if it.parent.Life.Err() != nil {
			continue
		}
		logScrub(env.Log, result)
		c.NoteScrubbed()
	}
}

// logScrub says nothing of a copy that is sound.
func logScrub(log *slog.Logger, result resource.Verification) {
	log = log.With("id", result.ID, "url", result.URL)
	switch damaged := len(result.Damaged); {
	case damaged > 0 && result.Error == "":
		log.Warn("the scrub has found damaged files, and has repaired them", "files", damaged)
	case damaged > 0:
		log.Warn("the scrub has found damaged files, and could not repair them", "files", damaged, "error", result.Error)
	case result.Error != "":
		log.Warn("the scrub could not read a resource back", "error", result.Error)
	}
}

// pace keeps the scrub within its budget, and off the cores that jobs want.
func (s *Scrub) pace() localcopy.Pace {
	var owed atomic.Int64 // a time.Duration; a read on a hung disk may outlast its turn
	return func(ctx context.Context, bytes int64, files int) error {
		s.Bytes.Add(bytes)
		seconds := float64(max(bytes, int64(files)*fileBytes)) / float64(s.BytesPerSecond)
		if time.Duration(owed.Add(int64(seconds*float64(time.Second)))) < scrubStep {
			return nil
		}
		if err := background.Sleep(ctx, time.Duration(owed.Swap(0))); err != nil {
			return err
		}
		return cpu.Rest(ctx, scrubStep)
	}
}
