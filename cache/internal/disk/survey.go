package disk

import (
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"
)

// Survey is what the inodes of a tree say, without a look at any content.
type Survey struct {
	// Room counts a file once, however many names it has. It is what `du` shows.
	Room    Room
	Entries int
	// Changed is the newest ctime. The kernel sets that at any change, and no program can set it back.
	Changed time.Time
}

func (s *Survey) add(other Survey) {
	s.Room, s.Entries = s.Room.Plus(other.Room), s.Entries+other.Entries
	if other.Changed.After(s.Changed) {
		s.Changed = other.Changed
	}
}

func surveyOf(st *unix.Stat_t) Survey {
	bytes := st.Blocks * 512
	if st.Mode&unix.S_IFMT != unix.S_IFDIR && st.Nlink > 1 {
		bytes /= int64(st.Nlink)
	}
	return Survey{Room{bytes, 1}, 1, time.Unix(st.Ctim.Unix())}
}

// NextStamp returns a time that no earlier change of a file comes after, and that each later one does.
// It waits for a tick of the coarse clock that file times are taken from.
func NextStamp() time.Time {
	now := time.Now().Round(0)
	for {
		var coarse unix.Timespec
		if unix.ClockGettime(unix.CLOCK_REALTIME_COARSE, &coarse) != nil || coarse.Nano() > now.UnixNano() || time.Now().Before(now) {
			return now
		}
		time.Sleep(time.Millisecond)
	}
}

// Survey looks at every entry of the tree. It uses several cores, since a lease waits for it.
func (f *Folder) Survey() (Survey, error) {
	s := new(surveyor)
	s.workers.SetLimit(writerCount() - 1)
	err := f.disk.step("survey", f.dir, func() error {
		return errors.Join(s.entries(unix.AT_FDCWD, []string{f.Path()}), s.workers.Wait())
	})
	return s.total, err
}

// Measure returns the room of the tree, its folder and the files that describe it. It leaves out the
// source copy, the windows and the start pack.
func (f *Folder) Measure() (Room, error) {
	tree, err := f.Survey()
	if err != nil && !errors.Is(err, fs.ErrNotExist) { // there is no tree before the first fetch
		return Room{}, err
	}
	for _, m := range []Meta{"", Manifest, Complete, Index, Sums} {
		var st unix.Stat_t
		if unix.Lstat(filepath.Join(f.disk.path, f.dir+string(m)), &st) == nil {
			tree.add(surveyOf(&st))
		}
	}
	return tree.Room, nil
}

type surveyor struct {
	workers errgroup.Group
	mu      sync.Mutex
	total   Survey
}

func (s *surveyor) entries(dir int, names []string) error {
	var found Survey
	for _, name := range names {
		var st unix.Stat_t
		if err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
			return &fs.PathError{Op: "stat", Path: name, Err: err}
		}
		found.add(surveyOf(&st))
		if st.Mode&unix.S_IFMT != unix.S_IFDIR {
			continue
		}
		child, err := unix.Openat(dir, name, unix.O_RDONLY|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_NOATIME|unix.O_CLOEXEC, 0)
		if err != nil {
			return &fs.PathError{Op: "open", Path: name, Err: err}
		}
		if s.workers.TryGo(func() error { return s.directory(child) }) {
			continue
		}
		if err := s.directory(child); err != nil {
			return err
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total.add(found)
	return nil
}

// directory closes dir.
func (s *surveyor) directory(dir int) error {
	opened := os.NewFile(uintptr(dir), "")
	defer opened.Close()
	names, err := opened.Readdirnames(0)
	if err != nil {
		return err
	}
	return s.entries(dir, names)
}
