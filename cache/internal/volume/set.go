package volume

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// Options configures a Set.
type Options struct {
	Rules diskhealth.Rules
	// DeleteDelay is how long a discarded copy stays in the trash.
	DeleteDelay time.Duration
	Log         *slog.Logger
	Hook        disk.Hook
	// LastID is the highest item id so far. It is recorded on a disk before a copy is put there.
	LastID *atomic.Uint64
	// Evict discards idle copies on a volume to free bytes. Without partly, it frees all of them or none.
	// It reports whether it has discarded any.
	Evict func(v *Volume, bytes int64, partly bool) bool
	// Back is told of a disk that works again.
	Back func(*disk.Disk)
}

// Set is all the volumes. It is safe for concurrent use.
type Set struct {
	Options
	All       []*Volume
	turn      atomic.Int64 // of Reserve
	discarded chan struct{}
}

// Open locks the local dirs. One that has failed stays in the set, and may come back.
func Open(dirs []string, opts Options) (*Set, error) {
	s := &Set{Options: opts, discarded: make(chan struct{}, 1)}
	var failures []error
	for _, dir := range dirs {
		v := &Volume{Dir: dir, set: s, Writes: diskhealth.NewGate(), freeing: semaphore.NewWeighted(1)}
		s.All = append(s.All, v)
		v.Check()
		if _, err := v.Opened(); errors.Is(err, disk.ErrUnusable) {
			s.Close()
			return nil, err
		} else if err != nil {
			failures = append(failures, err)
		}
	}
	// A server that takes over a live mount starts without a disk too, and waits for one to come back.
	if len(failures) == len(dirs) && opts.LastID.Load() == 0 {
		s.Close()
		return nil, errors.Join(errors.New("no local dir can be used"), errors.Join(failures...))
	}
	return s, nil
}

// Find gives nil for a directory that is no local dir.
func (s *Set) Find(dir string) *Volume {
	if i := slices.IndexFunc(s.All, func(v *Volume) bool { return v.Dir == dir }); i >= 0 {
		return s.All[i]
	}
	return nil
}

// Close unlocks the local dirs.
func (s *Set) Close() {
	for _, v := range s.All {
		v.close()
	}
}

// EmptyTrash finishes the deletions that are due, and returns how many copies are still waiting.
func (s *Set) EmptyTrash(ctx context.Context) (left int) {
	for _, v := range s.All {
		if v.freeing.Acquire(ctx, 1) == nil {
			left += v.emptyTrash(ctx)
			v.freeing.Release(1)
		}
	}
	return left
}

// DeleteTrash is the deletion service. It runs until ctx ends.
func (s *Set) DeleteTrash(ctx context.Context) {
	for {
		var again <-chan time.Time
		if s.EmptyTrash(ctx) > 0 {
			again = time.After(min(max(s.DeleteDelay/10, time.Second), time.Minute))
		}
		select {
		case <-s.discarded:
		case <-again:
		case <-ctx.Done():
			return
		}
	}
}
