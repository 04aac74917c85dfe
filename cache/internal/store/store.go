package store

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"time"

	bolt "go.etcd.io/bbolt"
	"golang.org/x/sys/unix"
)

const (
	formatVersion = 1
	fileName      = "state.db"
	openMarker    = "state.open" // holds the boot id while the file may have unsynced writes
)

var (
	recordsBucket = []byte("records")
	metaBucket    = []byte("meta")
	headerKey     = []byte("header")
)

// errNewer means a store that a later release wrote.
var errNewer = errors.New("written by a newer release of yarnfs")

// Records maps keys to values. In an update, a nil value deletes its key.
type Records map[string][]byte

type header struct {
	Version int `json:"version"`
	// Generation tells the current store from one left behind in another local dir.
	Generation int64 `json:"generation"`
	// Count shows records that damage has hidden.
	Count int `json:"count"`
}

// Store is an open store, for one goroutine at a time.
type Store struct {
	dir    string
	db     *bolt.DB
	file   os.FileInfo
	header header
}

// Load reads the store in dir. A missing one gives fs.ErrNotExist.
func Load(dir, bootID string) (records Records, generation int64, err error) {
	file := filepath.Join(dir, fileName)
	if _, err := os.Stat(file); err != nil {
		return nil, 0, err
	}
	if boot, err := os.ReadFile(filepath.Join(dir, openMarker)); err == nil && string(boot) != bootID {
		return nil, 0, errors.New("it was open when the machine went down")
	}
	// The descriptor is ours to close if bolt.Open panics.
	f, err := os.Open(file)
	if err != nil {
		return nil, 0, err
	}
	defer f.Close()
	var h header
	records = Records{}
	err = guard(func() error {
		db, err := bolt.Open(file, 0o600, &bolt.Options{ReadOnly: true, Timeout: time.Second,
			OpenFile: func(string, int, os.FileMode) (*os.File, error) { return f, nil }})
		if err != nil {
			return err
		}
		defer db.Close()
		if err := checkMetaPages(f, db.Info().PageSize); err != nil {
			return err
		}
		return db.View(func(tx *bolt.Tx) error {
			if err := checkBuckets(f, tx); err != nil {
				return err
			}
			return readAll(tx, &h, records)
		})
	})
	return records, h.Generation, err
}

func readAll(tx *bolt.Tx, h *header, records Records) error {
	text, err := unwrap(headerKey, tx.Bucket(metaBucket).Get(headerKey))
	if err != nil {
		return err
	}
	if err := json.Unmarshal(text, h); err != nil {
		return err
	}
	if h.Version > formatVersion {
		return fmt.Errorf("%w (format %d, and this one knows %d)", errNewer, h.Version, formatVersion)
	}
	err = tx.Bucket(recordsBucket).ForEach(func(key, stored []byte) error {
		value, err := unwrap(key, stored)
		if err != nil {
			return err
		}
		if _, twice := records[string(key)]; twice {
			return errLoop
		}
		records[string(key)] = slices.Clone(value)
		return nil
	})
	if err == nil && len(records) != h.Count {
		err = fmt.Errorf("it shows %d records of %d", len(records), h.Count)
	}
	return err
}

// setAside keeps a damaged store for inspection, in place of the last one that was.
func setAside(dir string) error {
	return os.Rename(filepath.Join(dir, fileName), filepath.Join(dir, fileName+".damaged"))
}

// exists reports whether dir has a store.
func exists(dir string) bool {
	_, err := os.Lstat(filepath.Join(dir, fileName))
	return err == nil
}

// Remove deletes a store that another has succeeded.
func Remove(dir string) {
	_ = os.Remove(filepath.Join(dir, fileName))
	_ = os.Remove(filepath.Join(dir, openMarker))
}

// Create replaces the store in dir, in one step, with one that holds records.
func Create(dir, bootID string, generation int64, records Records) (*Store, error) {
	if err := markOpen(dir, bootID); err != nil {
		return nil, err
	}
	fresh := filepath.Join(dir, fileName+".tmp")
	_ = os.Remove(fresh)
	if err := writeEmpty(fresh); err != nil {
		_ = os.Remove(fresh)
		return nil, err
	}
	db, err := openUnlocked(fresh)
	if err != nil {
		return nil, err
	}
	s := &Store{dir: dir, db: db, header: header{Version: formatVersion, Generation: generation}}
	if err = s.Update(records); err == nil {
		s.file, err = os.Stat(fresh)
	}
	if err == nil {
		err = os.Rename(fresh, filepath.Join(dir, fileName))
	}
	if err != nil {
		s.Abandon()
		_ = os.Remove(fresh)
		return nil, err
	}
	return s, nil
}

// openUnlocked gives bbolt's lock back. The disk's own keeps other servers away, and a server that dies while
// a disk hangs would hold this one against the next.
func openUnlocked(name string) (*bolt.DB, error) {
	f, err := os.OpenFile(name, os.O_RDWR, 0)
	if err != nil {
		return nil, err
	}
	db, err := bolt.Open(name, 0o600, &bolt.Options{
		NoSync: true, NoGrowSync: true, Timeout: time.Second,
		InitialMmapSize: 64 << 20, // each growth of the map copies all that the transaction holds
		OpenFile:        func(string, int, os.FileMode) (*os.File, error) { return f, nil },
	})
	if err != nil {
		return nil, err // bbolt has closed the file
	}
	if err := unix.Flock(int(f.Fd()), unix.LOCK_UN); err != nil {
		return nil, errors.Join(err, db.Close())
	}
	return db, nil
}

// writeEmpty makes a database without records. bbolt syncs a new one whatever its options, which on a
// busy disk would hold up the mount's start, so it makes this one in memory.
func writeEmpty(name string) error {
	fd, err := unix.MemfdCreate(fileName, unix.MFD_CLOEXEC)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	inMemory := fmt.Sprint("/proc/self/fd/", fd)
	db, err := bolt.Open(inMemory, 0o600, nil)
	if err != nil {
		return err
	}
	pages, err := os.ReadFile(inMemory)
	if err := errors.Join(err, db.Close()); err != nil {
		return err
	}
	return os.WriteFile(name, pages, 0o600)
}

func markOpen(dir, bootID string) error {
	marker := filepath.Join(dir, openMarker)
	if old, err := os.ReadFile(marker); err == nil && string(old) == bootID {
		return nil
	}
	if err := os.WriteFile(marker+".tmp", []byte(bootID), 0o600); err != nil {
		return err
	}
	return os.Rename(marker+".tmp", marker)
}

// Update applies changes in one transaction. After an error the store must be abandoned.
func (s *Store) Update(changes Records) error {
	return guard(func() error {
		return s.db.Update(func(tx *bolt.Tx) error {
			records, err := tx.CreateBucketIfNotExists(recordsBucket)
			if err != nil {
				return err
			}
			// bbolt splits nodes only at commit, so unsorted inserts take quadratic time.
			for _, key := range slices.Sorted(maps.Keys(changes)) {
				if err := s.apply(records, []byte(key), changes[key]); err != nil {
					return err
				}
			}
			meta, err := tx.CreateBucketIfNotExists(metaBucket)
			if err != nil {
				return err
			}
			text, _ := json.Marshal(s.header)
			return meta.Put(headerKey, wrap(headerKey, text))
		})
	})
}

func (s *Store) apply(records *bolt.Bucket, key, value []byte) error {
	if records.Get(key) != nil {
		s.header.Count--
	}
	if value == nil {
		return records.Delete(key)
	}
	s.header.Count++
	return records.Put(key, wrap(key, value))
}

// Dir returns the folder that the store is in.
func (s *Store) Dir() string { return s.dir }

// inPlace reports whether the file that is being updated is still the one that Load would read.
func (s *Store) inPlace() bool {
	now, err := os.Stat(filepath.Join(s.dir, fileName))
	return err == nil && os.SameFile(now, s.file)
}

// Close closes the store. With durable it is trusted after a reboot too, and otherwise until one.
func (s *Store) Close(durable bool) error {
	if !durable {
		return guard(s.db.Close)
	}
	if err := guard(func() error { return errors.Join(s.db.Sync(), s.db.Close()) }); err != nil {
		return err
	}
	return os.Remove(filepath.Join(s.dir, openMarker))
}

// Abandon closes a store that has failed.
func (s *Store) Abandon() {
	// A panic inside bbolt can leave its locks held, and Close would then wait for ever.
	go func() { _ = s.Close(false) }()
}

// guard turns the panics and memory faults that bbolt meets in a damaged file into errors.
func guard(f func() error) (err error) {
	defer debug.SetPanicOnFault(debug.SetPanicOnFault(true))
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("bbolt: %v", p)
		}
	}()
	return f()
}

// wrap adds a checksum, which bbolt keeps only for its meta pages.
func wrap(key, value []byte) []byte {
	return binary.LittleEndian.AppendUint32(slices.Clip(value), checksum(key, value))
}

func unwrap(key, stored []byte) ([]byte, error) {
	n := len(stored) - crc32.Size
	if n < 0 || binary.LittleEndian.Uint32(stored[n:]) != checksum(key, stored[:n]) {
		return nil, fmt.Errorf("the record %.40q fails its checksum", key)
	}
	return stored[:n], nil
}

func checksum(key, value []byte) uint32 {
	return crc32.Update(crc32.ChecksumIEEE(key), crc32.IEEETable, value)
}
