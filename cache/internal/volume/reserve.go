package volume

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
)

// Place is a volume, with the disk that it had when something was put there.
type Place struct {
	Volume *Volume
	Disk   *disk.Disk
}

// Working reports whether that disk is still the volume's, and has not failed.
func (p Place) Working() bool { return p.Volume.Working() == p.Disk }

// Reservation is the space that one copy may still write. A copy has one from the moment that its disk
// is chosen until it is discarded, and the reservations are a volume's whole account of promises.
type Reservation struct {
	Place
	bytes int64 // guarded by Volume.mu
}

// Resize does not look for room: a job that holds a copy is never refused the rest of it.
func (r *Reservation) Resize(bytes int64) {
	v := r.Volume
	v.mu.Lock()
	defer v.mu.Unlock()
	v.promised += max(bytes-r.bytes, 0)
	v.settled += max(r.bytes-bytes, 0)
	r.bytes = bytes
}

// Beside reserves more bytes on the same disk, evicting for them if need be. It gives nil if there is no room.
func (r *Reservation) Beside(ctx context.Context, bytes int64) *Reservation {
	if !r.Working() {
		return nil
	}
	return r.Volume.reserve(ctx, bytes, true)
}

// tryReserve reserves bytes, or else says how many must be freed first.
func (v *Volume) tryReserve(d *disk.Disk, bytes int64) (r *Reservation, short int64, err error) {
	// While the disk is asked, others may write what they were promised. Those bytes may still count as
	// free in the answer, so they must also still count as promised.
	v.mu.Lock()
	settled := v.settled
	v.mu.Unlock()
	free, full, err := v.measure(d)
	if err != nil {
		return nil, 0, err
	}
	v.mu.Lock()
	defer v.mu.Unlock()
	short = bytes + v.promised - settled - free
	if full != nil {
		short = max(short, full.Shortfall)
	}
	if short > 0 {
		return nil, short, nil
	}
	v.promised += bytes
	return &Reservation{Place{v, d}, bytes}, 0, nil
}

// reserve gives nil if the volume has no room, or does not work.
func (v *Volume) reserve(ctx context.Context, bytes int64, evict bool) (r *Reservation) {
	d := v.Working()
	if d == nil {
		return nil
	}
	try := func() (short int64, err error) {
		r, short, err = v.tryReserve(d, bytes)
		return short, err
	}
	if short, _ := try(); short > 0 && evict {
		v.free(ctx, false, try)
	}
	if r != nil && (d.RecordID(v.set.LastID.Load()) != nil || d.Gone()) {
		r.Resize(0)
		v.Check()
		return nil
	}
	return r
}

// Reserve chooses a volume for a new copy, taking them in turn. It prefers free room for wish bytes, then
// evicting for that, and settles for need. avoid, which may be nil, comes last.
func (s *Set) Reserve(ctx context.Context, need, wish int64, avoid *Volume) (*Reservation, error) {
	first := int((s.turn.Add(1) - 1) % int64(len(s.All)))
	order := slices.Concat(s.All[first:], s.All[:first])
	if i := slices.Index(order, avoid); i >= 0 {
		order = append(slices.Delete(order, i, i+1), avoid)
	}
	for _, try := range []struct {
		bytes          int64
		evict, recheck bool
	}{{bytes: wish}, {bytes: wish, evict: true}, {bytes: need, evict: true, recheck: true}} {
		for _, v := range order {
			if try.recheck && v.Working() == nil {
				v.Check()
			}
			r := v.reserve(ctx, try.bytes, try.evict)
			if r == nil {
				continue
			}
			if v != s.All[first] { // or the volume after a full one would get two turns
				s.turn.Store(int64(slices.Index(s.All, v) + 1))
			}
			return r, nil
		}
	}
	return nil, cmp.Or(context.Cause(ctx), s.noRoom(need))
}

func (s *Set) noRoom(need int64) error {
	var states []string
	for _, v := range s.All {
		d := v.Describe()
		if d.Problem == "" {
			d.Problem = humanize.IBytes(uint64(d.FreeBytes)) + " free, less what leased resources have yet to fetch"
		}
		states = append(states, fmt.Sprintf("%s is %s: %s", d.Dir, d.State, d.Problem))
	}
	return fmt.Errorf("%w for %s (%s)", cacheapi.ErrNoRoom, humanize.IBytes(uint64(need)), strings.Join(states, "; "))
}
