package volume

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"sync"
	"sync/atomic"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// No promise takes the last hundredth of a disk, up to these amounts. That is left for the store, for the
// errors of estimates, and for the other programs on the node.
const marginBytes, marginInodes = 64 << 20, 1024

// account is the room that a volume has promised. The bytes that are not being written are really
// allocated, as the disk's ballast. Inodes cannot be, and are only counted.
type account struct {
	// granting is held, behind the volume's gate, to raise promised or to change the ballast.
	granting sync.Mutex
	ballast  atomic.Int64 // as it was last seen

	mu       sync.Mutex // guards only memory, that of the reservations too
	promised disk.Room
	writing  int64 // a part of promised
}

// unwritten returns what the ballast must hold.
func (a *account) unwritten() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.promised.Bytes - a.writing
}

// Reservation is the room that one copy may still write. The reservations are a volume's whole account.
type Reservation struct {
	Place
	// room includes writing. Unless it is kept, it is no more than that.
	room, writing disk.Room
	kept          bool
}

// set needs account.mu.
func (r *Reservation) set(room, writing disk.Room) {
	if !r.kept {
		room = disk.Room{}
	}
	room = writing.Plus(room.Beyond(writing))
	a := &r.Volume.account
	a.promised = a.promised.Plus(room).Beyond(r.room)
	a.writing += writing.Bytes - r.writing.Bytes
	r.room, r.writing = room, writing
}

// Keep says whether the copy is to be promised anything. It does no I/O.
func (r *Reservation) Keep(kept bool) {
	a := &r.Volume.account
	a.mu.Lock()
	defer a.mu.Unlock()
	r.kept = kept
	r.set(r.room, r.writing)
	r.Volume.noteSpareBallast()
}

// Resume takes room out of ballast that is promised to nobody, such as that of an earlier server, if it
// covers all of it. It does no I/O.
func (r *Reservation) Resume(room disk.Room) {
	a := &r.Volume.account
	a.mu.Lock()
	defer a.mu.Unlock()
	if r.room.IsZero() && a.promised.Bytes+room.Bytes <= a.ballast.Load() {
		r.set(room, r.writing)
	}
}

// Lacks reports whether the reservation is kept, and is less than room.
func (r *Reservation) Lacks(room disk.Room) bool {
	a := &r.Volume.account
	a.mu.Lock()
	defer a.mu.Unlock()
	return r.kept && !room.Beyond(r.room).IsZero()
}

// Promise makes the reservation this large. With evict, idle copies go if that is enough.
func (r *Reservation) Promise(ctx context.Context, room disk.Room, evict bool) error {
	return r.Volume.Change(ctx, func(ctx context.Context) error { return r.grant(ctx, request{room: room, evict: evict}) })
}

// Spend lets write use room, out of the reservation. What that lacks must be free, or be freed by evicting.
// write runs behind the volume's gate.
func (r *Reservation) Spend(ctx context.Context, room disk.Room, write func(context.Context) error) error {
	return r.spend(ctx, request{room: room, spend: true, evict: true}, write)
}

// SpendBeside is Spend for what a copy can do without. It leaves the reservation whole, and the disk good.
func (r *Reservation) SpendBeside(ctx context.Context, room disk.Room, write func(context.Context) error) error {
	beside := &Reservation{Place: r.Place}
	return beside.spend(ctx, request{room: room, spend: true, evict: true, goodAfter: true}, write)
}

// WriterBeside takes room for each write, for a file whose size is not known beforehand. It leaves the
// reservation whole.
func (r *Reservation) WriterBeside(ctx context.Context, file io.Writer) io.Writer {
	return spendingWriter{ctx, &Reservation{Place: r.Place}, file}
}

type spendingWriter struct {
	ctx   context.Context
	space *Reservation
	file  io.Writer
}

func (w spendingWriter) Write(p []byte) (int, error) {
	own := bytes.Clone(p) // the write may outlast this call
	err := w.space.Spend(w.ctx, disk.Room{Bytes: int64(len(own))}, func(context.Context) error {
		_, err := w.file.Write(own)
		return err
	})
	if err != nil {
		return 0, err
	}
	return len(p), nil
}

func (r *Reservation) spend(ctx context.Context, req request, write func(context.Context) error) error {
	return r.Volume.Change(ctx, func(ctx context.Context) error {
		if err := r.begin(ctx, req); err != nil {
			return err
		}
		defer r.EndSpending(req.room)
		return write(ctx)
	})
}

// BeginSpending is Spend for a caller who is behind the gate already, and whose writes take a while.
func (r *Reservation) BeginSpending(ctx context.Context, room disk.Room, evict bool) error {
	return r.begin(ctx, request{room: room, spend: true, evict: evict})
}

func (r *Reservation) begin(ctx context.Context, req request) error {
	if r.startWriting(req.room) {
		r.Volume.lowerBallast(r.Disk, req.room.Bytes+writeSlack)
		return nil
	}
	err := r.grant(ctx, req)
	r.Volume.lowerBallast(r.Disk, 0)
	return err
}

// startWriting reports false if that takes more than has been promised.
func (r *Reservation) startWriting(room disk.Room) bool {
	a := &r.Volume.account
	a.mu.Lock()
	defer a.mu.Unlock()
	writing := r.writing.Plus(room)
	covered := writing.Beyond(r.room).IsZero()
	if covered {
		r.set(r.room, writing)
	}
	return covered
}

// EndSpending says that room has been written, and so shows in what the disk says.
func (r *Reservation) EndSpending(room disk.Room) {
	a := &r.Volume.account
	a.mu.Lock()
	defer a.mu.Unlock()
	r.set(r.room.Beyond(room), r.writing.Beyond(room))
}

// request asks for a reservation of room, or with spend, for that much more to be written now.
type request struct {
	room         disk.Room
	spend, evict bool
	// The disk must be within YARN's thresholds before the room is taken, or after.
	goodBefore, goodAfter bool
}

// grant runs behind the volume's gate.
func (r *Reservation) grant(ctx context.Context, req request) error {
	if !r.Working() {
		return disk.Fault(fmt.Errorf("%s has failed", r.Volume.Dir))
	}
	short, err := r.tryGrant(req)
	if err == nil && !short.IsZero() && req.evict {
		short, err = r.Volume.free(ctx, short, func() (disk.Room, error) { return r.tryGrant(req) })
	}
	if err == nil && !short.IsZero() {
		err = fmt.Errorf("%w for %v in %s", cacheapi.ErrNoRoom, req.room, r.Volume.Dir)
	}
	return disk.Fault(err)
}

// tryGrant grants a request, or else says how much must be freed first.
func (r *Reservation) tryGrant(req request) (short disk.Room, err error) {
	v, a := r.Volume, &r.Volume.account
	a.granting.Lock()
	defer a.granting.Unlock()
	// The promises are read before the disk is asked. What is written in between then counts twice, and
	// not as free.
	a.mu.Lock()
	more := req.room.Beyond(r.room)
	if req.spend {
		more = req.room.Plus(r.writing).Beyond(r.room)
	}
	promised, unwritten := a.promised, a.promised.Bytes-a.writing
	a.mu.Unlock()
	if short, err = v.shortfall(r.Disk, promised, more, req); err != nil || !short.IsZero() {
		return short, err
	}
	if !req.spend {
		if err := v.raiseBallast(r.Disk, unwritten+more.Bytes); disk.IsFull(err) { // a quota, or another writer was quicker
			return disk.Room{Bytes: max(more.Bytes, 1)}, nil
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if req.spend {
		r.set(r.room, r.writing.Plus(req.room))
	} else {
		r.set(req.room, r.writing)
	}
	v.noteSpareBallast() // the reservation may have lapsed meanwhile
	return short, nil
}

// shortfall needs granting.
func (v *Volume) shortfall(d *disk.Disk, promised, more disk.Room, req request) (short disk.Room, err error) {
	if more.IsZero() {
		return short, nil
	}
	space, full, err := v.measure(d)
	if err != nil {
		return short, err
	}
	v.account.ballast.Store(d.Ballast())
	free := disk.Room{Bytes: space.Free + v.account.ballast.Load(), Inodes: space.FreeInodes}
	margin := disk.Room{Bytes: min(space.Total/100, marginBytes), Inodes: min(space.Inodes/100, marginInodes)}
	short = promised.Plus(more).Plus(margin).Beyond(free)
	if more.Inodes == 0 { // others may have taken some that were promised, which is nothing to this request
		short.Inodes = 0
	}
	if req.goodAfter {
		full = v.set.Rules.Check(diskhealth.Space{Free: space.Free - more.Bytes, Total: space.Total}, false)
	}
	if full != nil && (req.goodBefore || req.goodAfter) {
		short.Bytes = max(short.Bytes, full.Shortfall)
	}
	return short, nil
}

// Promised returns the room that copies may still write.
func (v *Volume) Promised() disk.Room {
	v.account.mu.Lock()
	defer v.account.mu.Unlock()
	return v.account.promised
}
