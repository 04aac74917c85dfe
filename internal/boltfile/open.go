package boltfile

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"strconv"
	"time"

	"go.etcd.io/bbolt"
	bolterrors "go.etcd.io/bbolt/errors"

	"github.com/yarnfs/yarnfs/internal/writequeue"
)

const (
	versionKey = "version"
	// lockWait gives a daemon that has just been killed the time to drop its lock on the file.
	lockWait = 3 * time.Second
)

// Options say how one daemon's store differs from the other's.
type Options struct {
	// Version is that of its records, and is noted in VersionBucket.
	Version       int
	VersionBucket string

	// Delay is how long flushed writes that nobody waits for may stay in memory.
	Delay time.Duration
	// Retry keeps the writes of a failed commit for the next. Without it, only a lack of room is
	// waited out, and nothing is stored after any other failure.
	Retry bool

	// InUse is the error for a file that another process has open, WriteFailed starts that of a failed
	// commit, and Remedy says what to do about a damaged file.
	InUse, WriteFailed, Remedy string
}

// Open makes the file if there is none. It refuses one that is damaged or of another version, and
// leaves that as it is.
func Open(path string, opts Options) (*Store, error) {
	db, err := opts.open(path, opts.prepare)
	if err != nil {
		return nil, err
	}
	s := &Store{db: db, opts: opts}
	s.Queue = writequeue.New(writequeue.Options{Commit: s.commit, Delay: opts.Delay, Retries: s.retries})
	s.keepRoom()
	return s, nil
}

// Check makes an empty file if there is none, and refuses one that is damaged or in use. It is for a bbolt
// file that a library is to open, and needs only the InUse and Remedy of opts.
func Check(path string, opts Options) error {
	db, err := opts.open(path, func(db *bbolt.DB) error { return db.View(visitAll) })
	if err != nil {
		return err
	}
	return db.Close()
}

func (o Options) open(path string, prepare func(*bbolt.DB) error) (*bbolt.DB, error) {
	db, err := o.openGuarded(path, prepare)
	if errors.Is(err, bolterrors.ErrTimeout) {
		return nil, errors.New(o.InUse)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return db, nil
}

func (o Options) openGuarded(path string, prepare func(*bbolt.DB) error) (db *bbolt.DB, err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if cause := recover(); cause != nil { // bbolt panics at a bad or missing page
			err = fmt.Errorf("it is damaged (%v); %s", cause, o.Remedy)
		}
	}()
	db, err = bbolt.Open(path, 0o600, &bbolt.Options{Timeout: lockWait, FreelistType: bbolt.FreelistMapType})
	if errors.Is(err, bolterrors.ErrInvalid) || errors.Is(err, bolterrors.ErrChecksum) {
		return nil, fmt.Errorf("it is damaged (%w); %s", err, o.Remedy)
	} else if err != nil {
		return nil, err
	}
	if err := errors.Join(prepare(db), SyncDir(filepath.Dir(path))); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// prepare writes only to a new file, so that a daemon can start on a full disk.
func (o Options) prepare(db *bbolt.DB) error {
	var found string
	err := db.View(func(tx *bbolt.Tx) error {
		if b := tx.Bucket([]byte(o.VersionBucket)); b != nil {
			found = string(b.Get([]byte(versionKey)))
		}
		return visitAll(tx)
	})
	ours := strconv.Itoa(o.Version)
	switch {
	case err != nil || found == ours:
		return err
	case found != "":
		return fmt.Errorf("its format is version %.20s, and this yarnfs reads %s; run the newer yarnfs that wrote it", found, ours)
	}
	version := writequeue.Records{{Bucket: o.VersionBucket, Name: versionKey}: []byte(ours)}
	return db.Update(func(tx *bbolt.Tx) error { return write(tx, version) })
}

// visitAll reads every page, so that damage shows now and not under a running job.
func visitAll(tx *bbolt.Tx) error {
	return tx.ForEach(func(_ []byte, b *bbolt.Bucket) error { // damage shows as a panic, never as an error
		return b.ForEach(func(_, _ []byte) error { return nil })
	})
}

// SyncDir makes the names in a folder durable.
func SyncDir(name string) error {
	dir, err := os.Open(name)
	if err != nil {
		return err
	}
	defer dir.Close()
	return dir.Sync()
}
