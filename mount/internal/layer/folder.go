package layer

import (
	"cmp"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/mount/internal/kernel"
)

const (
	formatVersion = 1
	recordFile    = "record.json"
	upperDir      = "upper"
	workDir       = "work"
)

// folder is a layer's or some bytecode's own, in cacheapi.LayersDir. Its JSON names are a stored format.
type folder struct {
	LocalDir string `json:"local_dir"`
	Name     string `json:"name"`
}

func layersIn(localDir string) string {
	return filepath.Join(cacheapi.DiskRoot(localDir), cacheapi.LayersDir)
}

func (f folder) path() string   { return filepath.Join(layersIn(f.LocalDir), f.Name) }
func (f folder) upper() string  { return filepath.Join(f.path(), upperDir) }
func (f folder) record() string { return filepath.Join(f.path(), recordFile) }

// layer never changes once it is made.
type layer struct {
	folder
	Job   cacheapi.Job   `json:"job"`
	Owner cacheapi.Owner `json:"owner"`
	Scope string         `json:"scope"`
	// LowerDir is the local dir that has the members' trees, or empty for the mount.
	LowerDir string            `json:"lower_dir,omitempty"`
	Members  map[uint64]member `json:"members"`
	// Bytecode lies between the changes and the layer's one member.
	Bytecode *folder `json:"bytecode,omitempty"`
	// Work names the work dir of a layer that has been rebuilt.
	Work string `json:"work,omitempty"`
}

func (l *layer) work() string { return filepath.Join(l.path(), cmp.Or(l.Work, workDir)) }

type member struct {
	Name  string `json:"name"`
	Epoch int64  `json:"epoch,omitempty"`
}

// record is written last, so a folder without one is unfinished. Nothing is synced, so only a record of
// this boot counts. Created is from before the gate, so one that is written late does not pass for the newest.
type record struct {
	Version  int       `json:"version"`
	BootID   string    `json:"boot_id"`
	Created  time.Time `json:"created"`
	Layer    *layer    `json:"layer,omitempty"`
	Bytecode *bytecode `json:"bytecode,omitempty"`
}

// place says where layers are kept and mounted.
type place struct {
	mountPoint string
	localDirs  []string
	private    bool
	log        *slog.Logger
	// Resume sets these three.
	cache  Cache
	bootID string
	disks  map[string]*disk

	closed   atomic.Bool   // with the mount, so that no trial leaves a mount point behind
	anyWorks atomic.Bool   // a disk has passed its trial
	turn     atomic.Uint32 // among the disks
}

func (p *place) writeRecord(f folder, r record) error {
	r.Version, r.BootID = formatVersion, p.bootID
	text, err := json.Marshal(r)
	if err != nil {
		return err
	}
	// By a rename, or a full disk would empty the record of a layer in use.
	unfinished := f.record() + ".new"
	if err := os.WriteFile(unfinished, text, 0o600); err != nil {
		return err
	}
	return os.Rename(unfinished, f.record())
}

// readRecords returns those of a disk that count, and the folders that have none.
func (p *place) readRecords(localDir string) (all []record, useless []folder) {
	entries, _ := os.ReadDir(layersIn(localDir)) // there may be none
	for _, entry := range entries {
		var r record
		f := folder{LocalDir: localDir, Name: entry.Name()}
		text, err := os.ReadFile(f.record())
		if err == nil && json.Unmarshal(text, &r) == nil && r.Version == formatVersion && r.BootID == p.bootID {
			all = append(all, r)
		} else if err == nil || errors.Is(err, fs.ErrNotExist) {
			useless = append(useless, f)
		}
	}
	return all, useless
}

// jobTag starts the name of each of a job's layers, so that a mount can be told from its name alone.
func jobTag(job cacheapi.Job) string {
	sum := sha256.Sum256(fmt.Appendf(nil, "%s/%d/%s/%s", job.User, job.Reader, job.App, job.Lease))
	return fmt.Sprintf("%x", sum[:4])
}

func randomName() string { return strings.ToLower(rand.Text()[:8]) }

// newName also tells an operator what the layer lies on.
func (l *layer) newName() string {
	if l.LowerDir == "" {
		return jobTag(l.Job) + "-" + randomName() + "-mount"
	}
	return jobTag(l.Job) + "-" + randomName() + "-disk"
}

// make leaves a folder that is there already.
func (f folder) make() error {
	// Not MkdirAll, which would make a local dir anew that has vanished with its disk.
	if err := ignoreExist(os.Mkdir(layersIn(f.LocalDir), 0o700)); err != nil {
		return err
	}
	return ignoreExist(os.Mkdir(f.path(), 0o700))
}

func ignoreExist(err error) error {
	if errors.Is(err, fs.ErrExist) {
		return nil
	}
	return err
}

func (p *place) target(l *layer) string {
	return filepath.Join(kernel.LayersRoot(p.mountPoint), l.Name, l.Scope)
}

func (p *place) describe(l *layer) control.Layer {
	lower := p.mountPoint
	if l.LowerDir != "" {
		lower = cacheapi.DiskRoot(l.LowerDir)
	}
	described := control.Layer{Target: p.target(l), Upper: l.upper(), Work: l.work()}
	if l.Bytecode != nil {
		described.Lowers = append(described.Lowers, l.Bytecode.upper())
	}
	described.Lowers = append(described.Lowers, filepath.Join(lower, l.Scope))
	return described
}

// dirMode is YARN's, for the directories of the layer's resources.
func (l *layer) dirMode() fs.FileMode {
	if l.Scope == cacheapi.Scope(resource.Public, "", "") {
		return 0o755
	}
	return 0o700
}

// create makes a layer's folder on the first disk that takes it. It prefers the disk
// of the bytecode, which can then be linked into the next, and then that of the tree.
func (p *place) create(l *layer) (err error) {
	dirs := p.cache.DirsWithRoom()
	if len(dirs) == 0 {
		return cacheapi.ErrNoRoom
	}
	first := slices.Index(dirs, cmp.Or(l.Bytecode, &folder{LocalDir: l.LowerDir}).LocalDir)
	if first < 0 {
		first = int(p.turn.Add(1)) % len(dirs)
	}
	name := cmp.Or(l.Name, l.newName())
	for _, dir := range slices.Concat(dirs[first:], dirs[:first]) {
		if err = p.try(dir); err != nil {
			continue
		}
		placed, began := *l, time.Now()
		placed.folder = folder{LocalDir: dir, Name: name}
		if err = p.disk(dir).write(func() error { return p.layOut(&placed, began) }); err == nil {
			l.folder = placed.folder
			return nil
		}
		p.discard(placed.folder)
	}
	return err
}

// layOut makes what is missing of a layer's folder, and writes its record.
func (p *place) layOut(l *layer, created time.Time) error {
	if err := l.make(); err != nil {
		return err
	}
	if err := errors.Join(makeOwnDir(unix.AT_FDCWD, l.upper(), l), ignoreExist(os.Mkdir(l.work(), 0o700))); err != nil {
		return err
	}
	if err := openMembers(l); err != nil {
		return err
	}
	return p.writeRecord(l.folder, record{Created: created, Layer: l})
}

// openMembers gives each member on a disk a folder among the changes. That hides the mode of the one
// around its tree, which only root may enter.
func openMembers(l *layer) error {
	if l.LowerDir == "" || l.Owner.UID == 0 {
		return nil
	}
	upper, err := os.Open(l.upper())
	if err != nil {
		return err
	}
	defer upper.Close()
	for id := range l.Members {
		if err := makeOwnDir(int(upper.Fd()), strconv.FormatUint(id, 10), l); err != nil {
			return err
		}
	}
	return nil
}

// makeOwnDir makes a directory that is the job's, unless something has that name.
func makeOwnDir(parent int, name string, l *layer) error {
	err := unix.Mkdirat(parent, name, uint32(l.dirMode()))
	if err == nil && os.Geteuid() == 0 {
		err = unix.Fchownat(parent, name, int(l.Owner.UID), int(l.Owner.GID), unix.AT_SYMLINK_NOFOLLOW)
	}
	if ignoreExist(err) != nil {
		return &fs.PathError{Op: "mkdir", Path: name, Err: err}
	}
	return nil
}

// makeTarget makes the mount point. All above it stays the mount's, so no job can turn the path elsewhere.
func (p *place) makeTarget(l *layer) error {
	return p.amongTargets(func() error {
		// A private mount is short-lived, and would only start and end more slowly with one mount more.
		if err := kernel.MakeLayersRoot(p.mountPoint, !p.private && os.Geteuid() == 0); err != nil {
			return err
		}
		return os.MkdirAll(p.target(l), 0o711)
	})
}

// amongTargets does work on the layers' mount points, behind the gate of the local dir that holds them, if one does.
func (p *place) amongTargets(work func() error) error {
	for _, dir := range p.localDirs {
		if strings.HasPrefix(p.mountPoint, dir+"/") && !kernel.LayersRootIsInMemory(p.mountPoint) {
			return p.disk(dir).do(work)
		}
	}
	return work()
}
