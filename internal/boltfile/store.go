// Package boltfile is the store of the node agent and of a single resource manager: JSON records, by bucket
// and name, in one bbolt file. Package writequeue explains the steps of a write.
package boltfile

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/writequeue"
)

// Store is safe for concurrent use.
type Store struct {
	*writequeue.Queue
	db   *bbolt.DB
	opts Options
	// allocated is how far the file has room on its disk. Only commits change it, which run one at a time.
	allocated int64
}

// Each reads a bucket in the order of its names. The value is good only during the call.
func (s *Store) Each(bucket string, visit func(name string, value []byte) error) error {
	return s.db.View(func(tx *bbolt.Tx) error {
		b := tx.Bucket([]byte(bucket))
		if b == nil {
			return nil
		}
		return b.ForEach(func(name, value []byte) error {
			if err := visit(string(name), value); err != nil {
				return fmt.Errorf("%s: the record %.100q of %s is damaged: %w; %s", s.db.Path(), name, bucket, err, s.opts.Remedy)
			}
			return nil
		})
	})
}

// All returns a copy of every record.
func (s *Store) All() (writequeue.Records, error) {
	records := writequeue.Records{}
	err := s.db.View(func(tx *bbolt.Tx) error {
		return tx.ForEach(func(bucket []byte, b *bbolt.Bucket) error {
			if string(bucket) == s.opts.VersionBucket {
				return nil
			}
			return b.ForEach(func(name, value []byte) error {
				records[writequeue.Key{Bucket: string(bucket), Name: string(name)}] = slices.Clone(value)
				return nil
			})
		})
	})
	return records, err
}

// Replace makes records the only ones, in one commit. Nothing else may write meanwhile.
func (s *Store) Replace(records writequeue.Records) error {
	changes, err := s.All()
	if err != nil {
		return err
	}
	for key := range changes {
		changes[key] = nil
	}
	maps.Copy(changes, records)
	return s.commit(changes)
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

func (s *Store) retries(err error) bool {
	return !errors.Is(err, bolterrors.ErrDatabaseNotOpen) && (s.opts.Retry || diskhealth.LacksRoom(err))
}

func (s *Store) commit(records writequeue.Records) error {
	if err := s.db.Update(func(tx *bbolt.Tx) error { return write(tx, records) }); err != nil {
		return fmt.Errorf("%s: %w", s.opts.WriteFailed, err)
	}
	s.keepRoom()
	return nil
}

// write goes in the order of the names: bbolt splits a page only at commit, so any other is quadratic.
func write(tx *bbolt.Tx, records writequeue.Records) error {
	byName := func(x, y writequeue.Key) int { return cmp.Compare(x.Name, y.Name) }
	for _, at := range slices.SortedFunc(maps.Keys(records), byName) {
		bucket, err := tx.CreateBucketIfNotExists([]byte(at.Bucket))
		if err != nil {
			return err
		}
		if value := records[at]; value == nil {
			err = bucket.Delete([]byte(at.Name))
		} else {
			err = bucket.Put([]byte(at.Name), value)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Close stores what has been flushed.
func (s *Store) Close() error { return errors.Join(s.Sync(), s.db.Close()) }
