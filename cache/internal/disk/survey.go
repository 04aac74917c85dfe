package disk

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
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

// Names is what a survey has found in a directory, and below it. It spares the next survey the listing of each
// directory, which is a third of the work. That is safe, since a directory gets a later ctime with other names.
type Names struct {
	files string // all but the directories, each followed by a separator
	dirs  []subdir
	// Memory is about how many bytes the whole takes. It is set only at the top.
	Memory int
}

const separator = "\x00"

type subdir struct {
	name  string
	names *Names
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

// Survey looks at every entry of the tree. It uses several cores, since a lease waits for it. known is what an
// earlier survey of the unchanged tree has returned, or nil.
func (f *Folder) Survey(known *Names) (Survey, *Names, error) {
	s, top := new(surveyor), cmp.Or(known, new(Names))
	s.workers.SetLimit(writerCount())
	err := f.disk.step("survey", f.dir, func() error {
		s.workers.Go(func() error {
			if known != nil {
				return s.revisit(unix.AT_FDCWD, known)
			}
			return s.visit(unix.AT_FDCWD, []string{f.Path()}, top)
		})
		return s.workers.Wait()
	})
	if known == nil {
		top.Memory = s.memory
	}
	return s.total, top, err
}

// Measure returns the room of the tree, its folder and the files that describe it. It leaves out the
// source copy, the windows and the start pack.
func (f *Folder) Measure() (Room, error) {
	tree, _, err := f.Survey(nil)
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
	memory  int
}

// subdirBytes is about what a directory takes in Names.
const subdirBytes = 128

func (s *surveyor) add(found Survey, memory int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.total.add(found)
	s.memory += memory
}

func (s *Survey) addEntry(dir int, name string) (isDir bool, err error) {
	var st unix.Stat_t
	if err := unix.Fstatat(dir, name, &st, unix.AT_SYMLINK_NOFOLLOW); err != nil {
		return false, &fs.PathError{Op: "stat", Path: name, Err: err}
	}
	s.add(surveyOf(&st))
	return st.Mode&unix.S_IFMT == unix.S_IFDIR, nil
}

// enter opens a directory for work, which another core takes if one is free.
func (s *surveyor) enter(dir int, name string, flag int, work func(opened int) error) error {
	opened, err := unix.Openat(dir, name, flag|unix.O_DIRECTORY|unix.O_NOFOLLOW|unix.O_CLOEXEC, 0)
	if err != nil {
		return &fs.PathError{Op: "open", Path: name, Err: err}
	}
	task := func() error {
		defer unix.Close(opened)
		return work(opened)
	}
	if s.workers.TryGo(task) {
		return nil
	}
	return task()
}

// visit fills names in.
func (s *surveyor) visit(dir int, entries []string, names *Names) error {
	var found Survey
	var files strings.Builder
	for _, name := range entries {
		isDir, err := found.addEntry(dir, name)
		if err != nil {
			return err
		}
		if !isDir {
			files.WriteString(name + separator)
			continue
		}
		below := new(Names)
		names.dirs = append(names.dirs, subdir{name, below})
		if err := s.enter(dir, name, unix.O_RDONLY|unix.O_NOATIME, func(opened int) error { return s.list(opened, below) }); err != nil {
			return err
		}
	}
	names.files = files.String()
	s.add(found, files.Cap()+len(names.dirs)*subdirBytes)
	return nil
}

func (s *surveyor) list(dir int, names *Names) error {
	var entries []string
	var buffer [8 << 10]byte
	for {
		n, err := unix.ReadDirent(dir, buffer[:])
		if err != nil {
			return os.NewSyscallError("getdents", err)
		}
		if n == 0 {
			return s.visit(dir, entries, names)
		}
		_, _, entries = unix.ParseDirent(buffer[:n], -1, entries)
	}
}

func (s *surveyor) revisit(dir int, names *Names) error {
	var found Survey
	for _, sub := range names.dirs {
		if _, err := found.addEntry(dir, sub.name); err != nil {
			return err
		}
		if err := s.enter(dir, sub.name, unix.O_PATH, func(opened int) error { return s.revisit(opened, sub.names) }); err != nil {
			return err
		}
	}
	for rest := names.files; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, separator)
		if _, err := found.addEntry(dir, name); err != nil {
			return err
		}
	}
	s.add(found, 0)
	return nil
}
