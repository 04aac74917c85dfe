// Package boltfile is the store of the node agent and of the resource manager: JSON records, by bucket
// and name, in one bbolt file.
//
// A write takes three steps. Put and Delete stage it. Flush queues all that is staged as one whole,
// which a crash keeps or loses together. Sync waits until all that is queued is on disk. Only Sync
// waits, so a daemon can do the first two under its own lock. All that is queued during one commit
// shares the next, and with it one fsync.
package boltfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// retryPause keeps a store without a Delay from spinning on a full disk.
const retryPause = 200 * time.Millisecond

// Store is safe for concurrent use.
type Store struct {
	db     *bbolt.DB
	opts   Options
	failed chan struct{}
	// committing is held for a whole commit, and is taken before mu.
	committing sync.Mutex
	// allocated is how far the file has room on its disk. committing guards it.
	allocated int64

	mu     sync.Mutex
	staged writes
	// next is the batch that still takes writes, if any. last is the newest, even once it is committed.
	next, last *batch
	failure    error
}

// batch is the writes of one commit.
type batch struct {
	writes writes
	// due starts the commit, unless Sync stops it to commit at once.
	due  *time.Timer
	done chan struct{}
	err  error // set before done is closed
}

type key struct{ bucket, name string }

// writes has the records' JSON. A nil value deletes.
type writes map[key][]byte

// Each reads a bucket in the order of its names. The value is good only during the call.
func (s *Store) Each(bucket string, visit func(name string, value []byte) error) error {
	return s.db.View(func(tx *bbolt.Tx) error {
		b := tx.Bucket([]byte(bucket))
		if b == nil {
			return nil
		}
		return b.ForEach(func(name, value []byte) error {
			if err := visit(string(name), value); err != nil {
				return fmt.Errorf("%s: the record %.100q of %s is damaged: %w", s.db.Path(), name, bucket, err)
			}
			return nil
		})
	})
}

// Decode turns a function of records into a visitor for Each. size is that of the record's JSON.
func Decode[T any](use func(name string, record T, size int)) func(string, []byte) error {
	return func(name string, text []byte) error {
		var record T
		err := json.Unmarshal(text, &record)
		if err == nil {
			use(name, record, len(text))
		}
		return err
	}
}

// Put stages a copy of record.
func (s *Store) Put(bucket, name string, record any) {
	text, err := json.Marshal(record)
	if err != nil {
		panic(err) // the record's type has no JSON form, which is a mistake in the program
	}
	s.stage(key{bucket, name}, text)
}

// Delete stages a removal.
func (s *Store) Delete(bucket, name string) { s.stage(key{bucket, name}, nil) }

func (s *Store) stage(at key, text []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.staged[at] = text
}

// Flush queues what is staged, as one whole. It is committed after Options.Delay at the latest.
func (s *Store) Flush() {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.staged) > 0 {
		maps.Copy(s.nextBatch(s.opts.Delay).writes, s.staged)
		s.staged = writes{}
	}
}

// nextBatch needs mu.
func (s *Store) nextBatch(delay time.Duration) *batch {
	if s.next == nil {
		b := &batch{writes: writes{}, done: make(chan struct{})}
		b.due = time.AfterFunc(delay, func() { s.commit(b) })
		s.next, s.last = b, b
	}
	return s.next
}

// Sync returns once all that has been flushed is on disk.
func (s *Store) Sync() error {
	s.mu.Lock()
	last := s.last
	s.mu.Unlock()
	if last == nil {
		return nil
	}
	if last.due.Stop() {
		s.commit(last)
	}
	<-last.done
	return last.err
}

// commit lets b take more writes until the commit before it is over. No later batch exists until
// then, so batches are committed in order.
func (s *Store) commit(b *batch) {
	s.committing.Lock()
	defer s.committing.Unlock()
	defer close(b.done)
	s.mu.Lock()
	taken := b.writes
	b.writes, s.next = nil, nil
	b.err = s.failure
	s.mu.Unlock()
	if b.err != nil && !s.retries(b.err) {
		return
	}
	b.err = s.write(taken)

	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = b.err
	switch {
	case b.err == nil:
	case !s.retries(b.err):
		close(s.failed)
	case !errors.Is(b.err, bolterrors.ErrDatabaseNotOpen):
		retry := s.nextBatch(max(s.opts.Delay, retryPause))
		maps.Copy(taken, retry.writes) // the newer writes win
		retry.writes = taken
	}
}

func (s *Store) retries(err error) bool { return s.opts.Retry || diskhealth.LacksRoom(err) }

// write needs committing.
func (s *Store) write(w writes) error {
	err := s.db.Update(w.apply)
	if err == nil {
		s.keepRoom()
		return nil
	}
	return fmt.Errorf("%s: %w", s.opts.WriteFailed, err)
}

// apply writes in the order of the names: bbolt splits a page only at commit, so any other is quadratic.
func (w writes) apply(tx *bbolt.Tx) error {
	byName := func(x, y key) int { return cmp.Compare(x.name, y.name) }
	for _, at := range slices.SortedFunc(maps.Keys(w), byName) {
		bucket, err := tx.CreateBucketIfNotExists([]byte(at.bucket))
		if err != nil {
			return err
		}
		if value := w[at]; value == nil {
			err = bucket.Delete([]byte(at.name))
		} else {
			err = bucket.Put([]byte(at.name), value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Failure is the error of the last commit, if that failed.
func (s *Store) Failure() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.failure
}

// Failed is closed once a store without Options.Retry has failed for good, and so stores nothing more.
func (s *Store) Failed() <-chan struct{} { return s.failed }

// Close stores what has been flushed.
func (s *Store) Close() error { return errors.Join(s.Sync(), s.db.Close()) }
