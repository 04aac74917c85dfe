package layer

import (
	"errors"
	"os"
	"sync"
	"sync/atomic"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// disk guards the work in one local dir. What runs behind its gate may outlast its caller, and so must change
// none of the caller's variables.
type disk struct {
	gate *diskhealth.Gate
	// unread says that the disk may have folders which the set does not know: those of an earlier server, and
	// those that could not be discarded or were finished late, since the disk hung.
	unread atomic.Bool
	// writing is held shared while a folder has no record yet, and alone by those who must not meet such a
	// folder. It is taken only behind the gate.
	writing sync.RWMutex
	trial   atomic.Pointer[trial]
}

func newDisks(localDirs []string, cache Cache) map[string]*disk {
	disks := map[string]*disk{}
	for _, dir := range localDirs {
		disks[dir] = &disk{gate: cache.Gate(dir)}
		disks[dir].unread.Store(true)
	}
	return disks
}

// disk gives one that never hangs for a dir that only an earlier mount had.
func (p *place) disk(localDir string) *disk {
	if d := p.disks[localDir]; d != nil {
		return d
	}
	return &disk{gate: diskhealth.NewGate()}
}

func ask[T any](d *disk, work func() (T, error)) (T, error) {
	result, err := diskhealth.Ask(d.gate, work)
	if errors.Is(err, diskhealth.ErrHung) {
		d.unread.Store(true)
	}
	return result, err
}

func (d *disk) do(work func() error) error {
	_, err := ask(d, func() (any, error) { return nil, work() })
	return err
}

// write is do for work that makes a folder.
func (d *disk) write(work func() error) error {
	return d.do(func() error {
		d.writing.RLock()
		defer d.writing.RUnlock()
		return work()
	})
}

// alone is do while no folder is being made.
func (d *disk) alone(work func() error) error {
	return d.do(func() error {
		d.writing.Lock()
		defer d.writing.Unlock()
		return work()
	})
}

// read is do for work that reads a tree which the cache has just vouched for. The gate also shuts for a disk
// that is only frozen, and such a tree can still be read.
func (d *disk) read(work func() error) error {
	if d.gate.Hung() {
		return work()
	}
	return d.do(work)
}

// check says why a folder cannot be used, or is nil.
func (p *place) check(f folder) error {
	return p.disk(f.LocalDir).do(func() error {
		_, upperErr := os.Lstat(f.upper())
		_, recordErr := os.Lstat(f.record())
		return errors.Join(upperErr, recordErr)
	})
}

// measure is diskUsage, or 0 while the disk hangs.
func (p *place) measure(folders ...folder) int64 {
	var bytes atomic.Int64
	_ = p.disk(folders[0].LocalDir).gate.DoLong(func() error {
		bytes.Store(diskUsage(folders...))
		return nil
	})
	return bytes.Load()
}

// discard has a folder deleted, at the latest when its disk is read again.
func (p *place) discard(f folder) {
	p.cache.DiscardLayer(f.LocalDir, f.Name)
	if d := p.disk(f.LocalDir); d.gate.Hung() {
		d.unread.Store(true)
	}
}

// readUnread returns the records of the unread disks that answer, and discards the folders without one.
func (p *place) readUnread() (all []record) {
	for localDir, d := range p.disks {
		if !d.unread.Swap(false) {
			continue
		}
		found, _ := ask(d, func() ([]record, error) { // a disk that hangs stays unread
			d.writing.Lock()
			defer d.writing.Unlock()
			records, useless := p.readRecords(localDir)
			for _, f := range useless {
				p.discard(f)
			}
			return records, nil
		})
		all = append(all, found...)
	}
	return all
}
