package store

import (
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
type Journal struct {
	Volumes *volume.Set
	BootID  string
	Log     *slog.Logger
	// Changes returns the records that have changed since the last call, or with all, every record.
	Changes func(all bool) Records

	mu         sync.Mutex // held for a whole write, so that records reach the store in order
	store      *Store     // nil while no disk holds it
	place      volume.Place
	generation int64
	failedAt   time.Time
	closed     bool
}

// Load returns the newest store's records, or nil if there is none to trust. Call it before all else.
func (j *Journal) Load() (newest Records, err error) {
	damaged := false
	for _, v := range j.Volumes.All {
		d, failure := v.Opened()
		if d == nil {
			continue
		}
		records, generation, err := Load(d.Path(), j.BootID)
		switch {
		case errors.Is(err, fs.ErrNotExist):
		case errors.Is(err, ErrNewer):
			return nil, fmt.Errorf("the store in %s: %w", d.Path(), err)
		case err != nil:
			// A damaged store cannot be moved away on a failed disk. If it counted, every start would
			// lose the leases again.
			damaged = damaged || failure == nil
			j.Log.Warn("the store cannot be trusted, and is set aside", "dir", d.Path(), "error", errors.Join(err, SetAside(d.Path())))
		case generation > j.generation:
			newest, j.generation = records, generation
		}
	}
	if damaged { // it may have been the newest
		return nil, nil
	}
	return newest, nil
}

// Flush stores all that has changed. If the store's disk fails, the store moves to another. If there
// is none, the cache goes on from memory, and a later Flush tries again.
func (j *Journal) Flush() {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.store != nil {
		err := j.update()
		if err == nil {
			return
		}
		j.Log.Warn("the store is written anew", "dir", j.store.Dir(), "error", err)
		j.store.Abandon()
		Remove(j.store.Dir()) // it is out of date, and a later server must not believe it
		j.store = nil
	}
	if !j.closed && time.Since(j.failedAt) > retryWait {
		j.rewrite()
	}
}

func (j *Journal) update() error {
	if !j.place.Working() {
		return errors.New("its disk has failed")
	}
	changes := j.Changes(false)
	if len(changes) == 0 {
		return nil
	}
	err := j.store.Update(changes)
	if err == nil && !j.store.InPlace() {
		return errors.New("its file is gone")
	}
	return err
}

// rewrite writes the whole state to the first disk that takes it.
func (j *Journal) rewrite() {
	records := j.Changes(true)
	j.generation = max(j.generation+1, time.Now().UnixNano())
	failures := []error{errors.New("no disk can hold the store")}
	for _, v := range j.Volumes.All {
		d := v.Working()
		if d == nil || d.Gone() {
			continue
		}
		s, err := Create(d.Path(), j.BootID, j.generation, records)
		if err != nil {
			failures = append(failures, err)
			continue
		}
		j.store, j.place = s, volume.Place{Volume: v, Disk: d}
		for _, other := range j.Volumes.All {
			if old := other.Working(); old != nil && old != d {
				Remove(old.Path())
			}
		}
		return
	}
	j.failedAt = time.Now()
	j.Log.Error("leases are held in memory only", "error", errors.Join(failures...))
}

// RemoveOld deletes the store that a disk has kept through a failure. Were the current store lost, that
// one would be believed, and what has been leased since would be evicted.
func (j *Journal) RemoveOld(d *disk.Disk) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.store == nil || j.place.Disk != d {
		Remove(d.Path())
	}
}

// Close is Store.Close. Later calls of Flush do nothing.
func (j *Journal) Close(durable bool) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	s := j.store
	j.store, j.closed = nil, true
	if s == nil {
		return nil
	}
	return s.Close(durable)
}
