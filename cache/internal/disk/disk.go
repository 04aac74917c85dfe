package disk

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"strings"
	"sync"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/kernel"
)

const (
	layoutVersion = "1"
	versionFile   = "VERSION"
	lastIDFile    = "last-id"
	trashDir      = "trash"
)

// ErrUnusable means a local dir that a server must leave alone: another's, or a newer release's.
var ErrUnusable = errors.New("cannot use the local dir")

// Disk is one open local dir.
type Disk struct {
	path string
	root *os.Root
	top  *os.File // the same directory; it carries the lock
	hook Hook

	scopes sync.Mutex // keeps an empty scope's folder from going while a copy is made in it

	recording  sync.Mutex // keeps a lower id from overwriting a higher one
	recordedID uint64
}

// MakeRoot makes the folder that Open opens, and with parents the local dir too.
func MakeRoot(localDir string, parents bool) error {
	if parents {
		return os.MkdirAll(cacheapi.DiskRoot(localDir), 0o755)
	}
	err := os.Mkdir(cacheapi.DiskRoot(localDir), 0o755)
	if errors.Is(err, fs.ErrNotExist) {
		return fmt.Errorf("the local dir %s is missing; mount its disk, or make it as the NodeManager's user", localDir)
	}
	return ignoreExist(err)
}

// Open locks a local dir against other servers. It writes nothing, so a frozen disk can be opened and
// read. LayOut must follow. hook may be nil.
func Open(localDir string, hook Hook) (*Disk, error) {
	d, err := openUnlocked(localDir)
	if err != nil {
		return nil, err
	}
	d.hook = hook
	err = d.lock()
	if err == nil {
		_, err = d.checkVersion()
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// openUnlocked refuses a folder that another user could change.
func openUnlocked(localDir string) (_ *Disk, err error) {
	d := &Disk{path: cacheapi.DiskRoot(localDir)}
	if d.root, err = os.OpenRoot(d.path); err != nil {
		return nil, err
	}
	d.top, err = d.root.Open(".")
	if err == nil {
		err = d.checkOwner()
	}
	if err != nil {
		d.Close()
		return nil, err
	}
	return d, nil
}

// LayOut makes what is missing of the layout.
func (d *Disk) LayOut() error {
	recorded, err := d.checkVersion()
	if err == nil && !recorded {
		err = d.root.WriteFile(versionFile, []byte(layoutVersion+"\n"), 0o644)
	}
	return errors.Join(err, d.root.MkdirAll("filecache", 0o755), d.root.MkdirAll("usercache", 0o755), d.root.MkdirAll(trashDir, 0o700))
}

func (d *Disk) checkOwner() error {
	var st unix.Stat_t
	if err := withFD(d.top, func(fd int) error { return unix.Fstat(fd, &st) }); err != nil {
		return err
	}
	if int(st.Uid) != os.Geteuid() {
		return fmt.Errorf("%w: %s must belong to uid %d, but is the cache of uid %d; give each user's mount its own local dirs",
			ErrUnusable, d.path, os.Geteuid(), st.Uid)
	}
	if st.Mode&0o002 != 0 {
		return fmt.Errorf("%w: every user can write in %s, and so could change what jobs read; delete it", ErrUnusable, d.path)
	}
	return nil
}

func (d *Disk) checkVersion() (recorded bool, err error) {
	text, err := d.root.ReadFile(versionFile)
	switch found := strings.Trim(string(text), "\x00\n"); {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return false, err
	case found != "" && found != layoutVersion:
		return true, fmt.Errorf("%w: %s was written by a newer release of yarnfs (layout version %.20q, and this one knows %s); "+
			"run that release, or delete the folder", ErrUnusable, d.path, found, layoutVersion)
	default:
		return found != "", nil
	}
}

// withFD lends a descriptor that cannot be closed, and reused, while it is in use.
func withFD(file *os.File, use func(fd int) error) error {
	conn, err := file.SyscallConn()
	if err != nil {
		return err
	}
	if closed := conn.Control(func(fd uintptr) { err = use(int(fd)) }); closed != nil {
		return closed
	}
	return err
}

func (d *Disk) statfs() (st unix.Statfs_t, err error) {
	err = withFD(d.top, func(fd int) error { return unix.Fstatfs(fd, &st) })
	return st, err
}

// Close releases the lock.
func (d *Disk) Close() {
	d.unlock()
	_ = d.top.Close()
	_ = d.root.Close()
}

// Path returns the folder that holds the layout.
func (d *Disk) Path() string { return d.path }

// Sync makes everything written so far durable.
func (d *Disk) Sync() error {
	return d.step("sync", "", func() error { return withFD(d.top, unix.Syncfs) })
}

// SyncHidesErrors reports whether Sync can succeed although a write was lost, as it does before Linux 5.8.
func SyncHidesErrors() bool {
	old, _ := kernel.Running().Before(5, 8) // an unknown release counts as old
	return old
}

// LastID returns what RecordID last stored, or 0.
func (d *Disk) LastID() uint64 {
	text, _ := d.root.ReadFile(lastIDFile)
	id, _ := strconv.ParseUint(strings.TrimSpace(string(text)), 10, 64)
	return id
}

// RecordID remembers the highest id given out, so that none is reused after the store is lost.
func (d *Disk) RecordID(id uint64) error {
	d.recording.Lock()
	defer d.recording.Unlock()
	d.recordedID = max(d.recordedID, id)
	f, err := d.root.OpenFile(lastIDFile, os.O_WRONLY|os.O_CREATE, 0o600)
	if err != nil {
		return err
	}
	_, err = fmt.Fprintf(f, "%20d\n", d.recordedID) // of fixed width, so that it needs no truncation
	return errors.Join(err, f.Close())
}

// reachable reports whether uid could run programs straight from this disk.
func (d *Disk) reachable(uid uint32) bool {
	if st, err := d.statfs(); err != nil || st.Flags&unix.ST_NOEXEC != 0 {
		return false
	}
	if int(uid) == os.Geteuid() {
		return true
	}
	resolved, err := filepath.EvalSymlinks(d.path)
	return err == nil && openToAll(d.path) && openToAll(resolved)
}

func openToAll(dir string) bool {
	for ; dir != "/"; dir = filepath.Dir(dir) {
		if info, err := os.Stat(dir); err != nil || info.Mode()&0o001 == 0 {
			return false
		}
	}
	return true
}

// Scan finds every resource that has left anything on the disk, and returns their folders by id.
func (d *Disk) Scan() (map[uint64]string, error) {
	scopes := []string{"filecache"}
	users, err := d.names("usercache")
	if err != nil {
		return nil, err
	}
	for _, user := range users {
		scopes = append(scopes, path.Join("usercache", user, "filecache"))
		apps, err := d.names(path.Join("usercache", user, "appcache"))
		if err != nil {
			return nil, err
		}
		for _, app := range apps {
			scopes = append(scopes, path.Join("usercache", user, "appcache", app, "filecache"))
		}
	}
	found := map[uint64]string{}
	for _, scope := range scopes {
		names, err := d.names(scope)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			name, _, _ = strings.Cut(name, ".")
			if id, err := strconv.ParseUint(name, 10, 64); err == nil {
				found[id] = scope + "/" + name
			}
		}
	}
	return found, nil
}

// names lists a directory, which may be missing.
func (d *Disk) names(dir string) ([]string, error) {
	f, err := d.root.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0)
	if errors.Is(err, fs.ErrNotExist) || errors.Is(err, unix.ENOTDIR) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	names, err := f.Readdirnames(0)
	if errors.Is(err, fs.ErrNotExist) { // an empty scope's folder has just been removed
		return nil, nil
	}
	return names, err
}
