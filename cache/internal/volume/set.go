package volume

import (
	"context"
	"errors"
	"log/slog"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/background"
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
	// MakeDirs has a missing local dir made.
	MakeDirs bool
	// Evict discards idle copies on a volume to free room, all of it or none. It reports whether it did.
	Evict func(v *Volume, room disk.Room) bool
}

// Set is all the volumes. It is safe for concurrent use.
type Set struct {
	Options
	All      []*Volume
	turn     atomic.Int64 // of Reserve
	watchers *background.Group
}

// Open locks the local dirs. One that has failed or hangs stays in the set, and may come back.
func Open(dirs []string, opts Options) (*Set, error) {
	s := &Set{Options: opts, watchers: background.NewGroup()}
	for _, dir := range dirs {
		v := &Volume{
			Dir: dir, Reads: diskhealth.NewGate(), Writes: diskhealth.NewGate(), set: s,
			freeing: semaphore.NewWeighted(1), freeable: make(chan struct{}, 1), failure: errUnopened,
		}
		s.All = append(s.All, v)
		v.watch()
	}
	s.Each((*Volume).Check)
	var failures []error
	for _, v := range s.All {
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

// Each works on all volumes at once, so that none waits for another.
func (s *Set) Each(work func(*Volume)) {
	var all sync.WaitGroup
	for _, v := range s.All {
		all.Go(func() { work(v) })
	}
	all.Wait()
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
	s.watchers.Stop(cacheapi.ErrClosed)
	for _, v := range s.All {
		v.close()
	}
}

// EmptyTrash finishes the deletions that are due, and returns how many copies are still waiting.
func (s *Set) EmptyTrash(ctx context.Context) int {
	var left atomic.Int64
	s.Each(func(v *Volume) { left.Add(int64(v.EmptyTrash(ctx))) })
	return int(left.Load())
}
