package fs

import (
	"cmp"
	"crypto/sha256"
	"encoding/binary"
	"path"
	"slices"
	"sort"
	"strconv"
	"syscall"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
)

// upperTree is a snapshot of the directories above the resources.
type upperTree struct {
	// changed is every directory's mtime. The kernel drops a cached listing when that moves.
	changed time.Time
	dirs    map[uint64]*upperDir
	byPath  map[string]*upperDir
}

type upperDir struct {
	tree    *upperTree
	id      uint64
	parent  *upperDir
	owner   fuse.Owner
	perm    uint32
	entries []upperEntry // by id, which is also the offset: a listing can go on across changes
	byName  map[string]node
}

type upperEntry struct {
	name string
	id   uint64
}

// upperID uses a strong hash because users choose their applications' names.
func upperID(dir string) uint64 {
	if dir == "." {
		return fuse.FUSE_ROOT_ID
	}
	sum := sha256.Sum256([]byte(dir))
	return upperBit | binary.LittleEndian.Uint64(sum[:])>>2
}

func (f *FS) upperTree() *upperTree {
	current := func() *upperTree {
		if t := f.upper.Load(); t != nil && t.changed.Equal(f.cache.ListedAt()) {
			return t
		}
		return nil
	}
	if t := current(); t != nil {
		return t
	}
	f.building.Lock()
	defer f.building.Unlock()
	if t := current(); t != nil {
		return t
	}
	t := &upperTree{changed: f.cache.ListedAt(), dirs: map[uint64]*upperDir{}, byPath: map[string]*upperDir{}}
	for _, top := range []string{".", "filecache", "usercache"} {
		d := t.dir(top)
		d.owner, d.perm = f.owner, 0o755
	}
	for _, l := range f.cache.Listings() {
		scope := t.dir(l.Scope)
		scope.add(strconv.FormatUint(l.ID, 10), folderID(l.ID), &folder{fs: f, Listing: l})
		f.guard(scope, l)
	}
	for _, d := range t.dirs {
		slices.SortFunc(d.entries, func(a, b upperEntry) int { return cmp.Compare(a.id, b.id) })
	}
	f.upper.Store(t)
	return t
}

// guard closes a user's directories to all but the reader of what lies below. The kernel shares one
// listing among all users, so with several readers they can only be passed through.
func (f *FS) guard(d *upperDir, l cacheapi.Listing) {
	for ; d.perm != 0o755; d = d.parent {
		if d.perm == 0 {
			d.owner, d.perm = fuse.Owner{Uid: l.Owner.UID, Gid: f.owner.Gid}, 0o700
		} else if d.owner.Uid != l.Owner.UID {
			d.owner, d.perm = f.owner, 0o711
		}
	}
}

func (t *upperTree) dir(name string) *upperDir {
	if d := t.byPath[name]; d != nil {
		return d
	}
	d := &upperDir{tree: t, id: upperID(name), byName: map[string]node{}}
	t.byPath[name], t.dirs[d.id], d.parent = d, d, d
	if name != "." {
		d.parent = t.dir(path.Dir(name))
		d.parent.add(path.Base(name), d.id, d)
	}
	return d
}

func (d *upperDir) add(name string, id uint64, child node) {
	d.entries, d.byName[name] = append(d.entries, upperEntry{name, id}), child
}

func (d *upperDir) attr(out *fuse.Attr) {
	setAttr(out, d.id, syscall.S_IFDIR|d.perm, d.owner, 0, uint32(2+len(d.entries)), d.tree.changed)
}

func (d *upperDir) timeout() time.Duration           { return upperTimeout }
func (d *upperDir) parentID() uint64                 { return d.parent.id }
func (d *upperDir) lookup(name string) (node, error) { return d.byName[name], nil }

func (d *upperDir) children(after uint64, yield func(string, uint64, node) bool) error {
	first := sort.Search(len(d.entries), func(i int) bool { return d.entries[i].id > after })
	for _, e := range d.entries[first:] {
		if !yield(e.name, e.id, d.byName[e.name]) {
			break
		}
	}
	return nil
}
