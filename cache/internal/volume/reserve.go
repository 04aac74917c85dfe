package volume

import (
	"cmp"
	"context"
	"fmt"
	"io/fs"
	"slices"
	"strings"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/background"
)

const (
	// So many of Rules.Timeout may a lease wait for a hung disk, which may only be busy, if no other will
	// do. It waits longer if all of them hang.
	hungWaits, allHungWaits = 6, 60
	hungPoll                = 100 * time.Millisecond
)

// Place is a volume, with the disk that it had when something was put there.
type Place struct {
	Volume *Volume
	Disk   *disk.Disk
}

// Working reports whether that disk is still the volume's, and has not failed. It may hang.
func (p Place) Working() bool { return p.Volume.Working() == p.Disk }

// Wanted describes the room for a new copy.
type Wanted struct {
	// Wish is preferred to Need, also at the price of evicting.
	Need, Wish disk.Room
	// Prefer comes first, and Avoid last. Either may be nil.
	Prefer, Avoid *Volume
	// WaitIfHung waits for a while for a disk that hangs.
	WaitIfHung bool
}

// Reserve chooses a volume for a new copy, taking them in turn. The reservation is kept.
func (s *Set) Reserve(ctx context.Context, w Wanted) (r *Reservation, err error) {
	s.RetryWhileHung(ctx, func() bool {
		r = s.choose(ctx, w)
		return r == nil && w.WaitIfHung
	})
	if r == nil {
		return nil, cmp.Or(context.Cause(ctx), s.noRoom(w.Need))
	}
	return r, nil
}

// RetryWhileHung runs try. If that finds no disk while one hangs, it runs try again once the hung disk
// answers, for as long as a lease may wait.
func (s *Set) RetryWhileHung(ctx context.Context, try func() (lacksDisk bool)) {
	began := time.Now()
	for {
		hung := s.hung()
		if !try() || !s.awaitReturn(ctx, append(hung, s.hung()...), began) {
			return
		}
	}
}

func (s *Set) hung() []*Volume {
	return slices.DeleteFunc(slices.Clone(s.All), func(v *Volume) bool { return !v.Hung() })
}

// awaitReturn reports whether one of these volumes answers again, for a lease that has waited since a time.
func (s *Set) awaitReturn(ctx context.Context, hung []*Volume, since time.Time) bool {
	for len(hung) > 0 {
		waits := time.Duration(hungWaits)
		if len(s.hung()) == len(s.All) {
			waits = allHungWaits
		}
		if slices.ContainsFunc(hung, func(v *Volume) bool { return !v.Hung() }) {
			return time.Since(since) < allHungWaits*s.Rules.Timeout
		}
		if time.Since(since) > waits*s.Rules.Timeout || background.Sleep(ctx, hungPoll) != nil {
			break
		}
	}
	return false
}

func (s *Set) choose(ctx context.Context, w Wanted) *Reservation {
	first := int((s.turn.Add(1) - 1) % int64(len(s.All)))
	order := slices.Concat(s.All[first:], s.All[:first])
	if i := slices.Index(order, w.Prefer); i >= 0 {
		order = slices.Insert(slices.Delete(order, i, i+1), 0, w.Prefer)
	}
	if i := slices.Index(order, w.Avoid); i >= 0 {
		order = append(slices.Delete(order, i, i+1), w.Avoid)
	}
	for _, try := range []struct {
		room           disk.Room
		evict, recheck bool
	}{{room: w.Wish}, {room: w.Wish, evict: true}, {room: w.Need, evict: true, recheck: true}} {
		for _, v := range order {
			if try.recheck && v.Working() == nil {
				v.Check()
			}
			r := v.reserve(ctx, request{room: try.room, evict: try.evict, goodBefore: true})
			if r == nil {
				continue
			}
			if v != s.All[first] { // or the volume after a full one would get two turns
				s.turn.Store(int64(slices.Index(s.All, v) + 1))
			}
			return r
		}
	}
	return nil
}

// ReserveHere is Reserve for a copy that can lie nowhere else. It evicts nothing, and gives nil without room.
func (p Place) ReserveHere(ctx context.Context, room disk.Room) *Reservation {
	r := p.Volume.reserve(ctx, request{room: room, goodBefore: true})
	if r != nil && r.Place != p {
		r.Keep(false)
		return nil
	}
	return r
}

// reserve gives nil if the volume has no room, hangs or has failed.
func (v *Volume) reserve(ctx context.Context, req request) *Reservation {
	d := v.Working()
	if d == nil {
		return nil
	}
	r := &Reservation{Place: Place{v, d}, kept: true}
	err := v.Change(ctx, func(ctx context.Context) error {
		if d.Gone() {
			return fs.ErrNotExist
		}
		if err := r.grant(ctx, req); err != nil {
			return err
		}
		return d.RecordID(v.set.LastID.Load())
	})
	if err == nil {
		return r
	}
	r.Keep(false)
	if !disk.IsFull(err) {
		v.Check()
	}
	return nil
}

func (s *Set) noRoom(need disk.Room) error {
	var states []string
	for _, v := range s.All {
		d := v.Describe()
		if d.Problem == "" {
			d.Problem = humanize.IBytes(uint64(d.FreeBytes)) + " free"
			if inodes := v.unpromisedInodes(); inodes < 2*need.Inodes {
				d.Problem += fmt.Sprintf(", and %d inodes", inodes)
			}
		}
		states = append(states, fmt.Sprintf("%s is %s: %s", d.Dir, d.State, d.Problem))
	}
	return fmt.Errorf("%w for %v (%s)", cacheapi.ErrNoRoom, need, strings.Join(states, "; "))
}

func (v *Volume) unpromisedInodes() int64 {
	d, _ := v.Opened()
	space, _ := Read(context.Background(), v, func(context.Context) (disk.Space, error) { return d.Space() })
	return max(space.FreeInodes-v.Promised().Inodes, 0)
}
