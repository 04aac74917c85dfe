package store

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/internal/volume"
)

const retryWait = 5 * time.Second

// Journal keeps the store up to date, on whichever disk works. It is safe for concurrent use.
//
// One goroutine at a time writes, in rounds. All who ask while it is at work share its next round.
type Journal struct {
	Volumes *volume.Set
	BootID  string
	Log     *slog.Logger
	// Changes returns the records that have changed since the last call, or with all, every record.
	Changes func(all bool) Records

	mu      sync.Mutex // guards only these two
	next    *round
	writing bool

	// The rest is the writer's.
	store      *Store // nil while no disk holds it
	place      volume.Place
	generation int64
	failedAt   time.Time
	closed     bool
}

type round struct {
	tidy, close, durable bool
	done                 chan struct{}
	err                  error
}

// Load returns the newest store's records, or nil if there is none to trust. Call it before all else.
func (j *Journal) Load() (newest Records, err error) {
	type loaded struct {
		records    Records
		generation int64
	}
	damaged := false
	for _, v := range j.Volumes.All {
		d, failure := v.Opened()
		if d == nil {
			continue
		}
		found, err := volume.Read(context.Background(), v, func(context.Context) (l loaded, err error) {
			l.records, l.generation, err = Load(d.Path(), j.BootID)
			return l, err
		})
		switch {
		case errors.Is(err, fs.ErrNotExist), disk.IsHung(err):
		case errors.Is(err, errNewer):
			return nil, fmt.Errorf("the store in %s was %w; run that release, or delete the folder", d.Path(), err)
		case err != nil:
			asideErr := v.Writes.Do(func() error { return setAside(d.Path()) })
			// A damaged store cannot be moved away on a disk that has failed or hangs. If it counted,
			// every start would lose the leases again.
			damaged = damaged || failure == nil && !disk.IsHung(asideErr)
			j.Log.Warn("the store cannot be trusted, and is set aside", "dir", d.Path(), "error", errors.Join(err, asideErr))
		case found.generation > j.generation:
			newest, j.generation = found.records, found.generation
		}
	}
	if damaged { // it may have been the newest
		return nil, nil
	}
	return newest, nil
}

// Flush stores all that has changed. If the store's disk fails or hangs, the store moves to another. If
// there is none, the cache goes on from memory, and a later Flush tries again.
func (j *Journal) Flush() { j.await(func(*round) {}) }

// Tidy follows the return of a disk. It deletes the store that the disk has kept. Were the current store
// lost, that one would be believed, and what has been leased since would be evicted.
func (j *Journal) Tidy() { j.await(func(r *round) { r.tidy = true }) }

// Close is Store.Close. It stores no more changes, and later calls do nothing.
func (j *Journal) Close(durable bool) error {
	return j.await(func(r *round) { r.close, r.durable = true, durable }).err
}

// await adds to the next round, and returns that once it has been written.
func (j *Journal) await(ask func(*round)) *round {
	j.mu.Lock()
	if j.next == nil {
		j.next = &round{done: make(chan struct{})}
	}
	r := j.next
	ask(r)
	if !j.writing {
		j.writing = true
		go j.writeRounds()
	}
	j.mu.Unlock()
	<-r.done
	return r
}

func (j *Journal) writeRounds() {
	for {
		j.mu.Lock()
		r := j.next
		j.next, j.writing = nil, r != nil
		j.mu.Unlock()
		if r == nil {
			return
		}
		if r.close {
			r.err = j.close(r.durable)
		} else if !j.closed {
			j.write(r.tidy)
		}
		close(r.done)
	}
}

func (j *Journal) write(tidy bool) {
	if s := j.store; s != nil {
		if err := j.update(); err != nil {
			j.Log.Warn("the store could not be updated, and is written anew", "dir", s.Dir(), "error", err)
			s.Abandon()
			remove(j.place) // it is out of date, and a later server must not believe it
			j.store = nil
		}
	}
	switch {
	case j.store == nil && (tidy || time.Since(j.failedAt) > retryWait):
		j.rewrite()
	case tidy:
		j.removeOthers()
	}
}

func (j *Journal) close(durable bool) error {
	s := j.store
	j.store, j.closed = nil, true
	if s == nil {
		return nil
	}
	return j.place.Volume.Writes.Do(func() error { return s.Close(durable) })
}

func (j *Journal) update() error {
	if !j.place.Working() {
		return errors.New("its disk has failed")
	}
	s, changes := j.store, j.Changes(false)
	return j.place.Volume.Writes.Do(func() error {
		if !s.inPlace() {
			return errors.New("its file is gone")
		}
		if len(changes) == 0 {
			return nil
		}
		return s.Update(changes)
	})
}

// rewrite writes the whole state to the first disk that takes it.
func (j *Journal) rewrite() {
	records := j.Changes(true)
	failures := []error{errors.New("no disk can hold the store")}
	for _, v := range j.Volumes.All {
		v.Revive()
		d := v.Working()
		if d == nil {
			continue
		}
		// Each try has a later generation, since one on a disk that hangs may yet succeed.
		generation := max(j.generation+1, time.Now().UnixNano())
		j.generation = generation
		s, err := volume.Write(context.Background(), v, func(ctx context.Context) (*Store, error) {
			return j.create(ctx, d.Path(), generation, records)
		})
		if err != nil {
			failures = append(failures, err)
			continue
		}
		j.store, j.place = s, volume.Place{Volume: v, Disk: d}
		j.removeOthers()
		return
	}
	j.failedAt = time.Now()
	j.Log.Error("leases are held in memory only, and a restart of the server would lose them", "error", errors.Join(failures...))
}

// create runs behind the gate.
func (j *Journal) create(ctx context.Context, dir string, generation int64, records Records) (*Store, error) {
	s, err := Create(dir, j.BootID, generation, records)
	if err != nil {
		Remove(dir) // the old one is about to be out of date, and may be what takes the room
		s, err = Create(dir, j.BootID, generation, records)
	}
	if err == nil && ctx.Err() != nil {
		s.Abandon()
		return nil, context.Cause(ctx)
	}
	return s, err
}

func (j *Journal) removeOthers() {
	for _, v := range j.Volumes.All {
		if d := v.Working(); d != nil && v != j.place.Volume && volume.Ask(v, func() bool { return exists(d.Path()) }) {
			remove(volume.Place{Volume: v, Disk: d})
		}
	}
}

func remove(place volume.Place) {
	_ = place.Volume.Writes.Do(func() error { // otherwise Tidy does it
		Remove(place.Disk.Path())
		return nil
	})
}
