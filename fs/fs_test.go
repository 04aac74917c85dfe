package fs

import (
	"errors"
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hanwen/go-fuse/v2/fuse"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

// fakeTree is env, which holds the directory bin, the file lib with the hard link bin/tool, and a symlink.
type fakeTree []filetree.Entry

var (
	modTime = time.Unix(1_700_000_000, 5)
	sample  = fakeTree{
		{Kind: filetree.Directory, Links: 3, FirstChild: 1, Children: 3},
		{Name: "bin", Kind: filetree.Directory, Inode: 1, Links: 2, FirstChild: 4, Children: 1},
		{Name: "lib", Inode: 2, Links: 2, Size: 513, ModTime: modTime},
		{Name: "link", Kind: filetree.Symlink, Inode: 3, Links: 1, Size: 3, Target: "lib"},
		{Name: "tool", Parent: 1, Inode: 2, Links: 2, Size: 513, ModTime: modTime},
	}
)

func (t fakeTree) Len() int                            { return len(t) }
func (t fakeTree) Entry(id filetree.ID) filetree.Entry { return t[id] }

func (t fakeTree) Lookup(dir filetree.ID, name string) (filetree.ID, bool) {
	for id, e := range t {
		if id > 0 && e.Parent == dir && e.Name == name {
			return filetree.ID(id), true
		}
	}
	return 0, false
}

type fakeCache struct {
	listings []cacheapi.Listing
	listedAt time.Time
	failure  error // of Tree and ReadAt
}

func (c *fakeCache) Listings() []cacheapi.Listing       { return c.listings }
func (c *fakeCache) ListedAt() time.Time                { return c.listedAt }
func (c *fakeCache) ResidentBytes() int64               { return 4097 }
func (c *fakeCache) Tree(uint64) (filetree.Tree, error) { return sample, c.failure }

func (c *fakeCache) Listing(id uint64) (cacheapi.Listing, error) {
	for _, l := range c.listings {
		if l.ID == id {
			return l, nil
		}
	}
	return cacheapi.Listing{}, cacheapi.ErrNotFound
}

func (c *fakeCache) ReadAt(id uint64, file filetree.ID, p []byte, offset int64) (int, error) {
	return copy(p, fmt.Sprint(id, file, offset)), c.failure
}

func (c *fakeCache) set(listings ...cacheapi.Listing) {
	c.listings, c.listedAt = listings, c.listedAt.Add(time.Nanosecond)
}

var (
	public  = cacheapi.Listing{ID: 10, Scope: "filecache", Name: "env"}
	private = cacheapi.Listing{ID: 11, Scope: "usercache/alice/filecache", Name: "env", Private: true, Owner: cacheapi.Owner{UID: 1000}}
)

func newFS() (*FS, *fakeCache) {
	cache := &fakeCache{listedAt: modTime}
	cache.set(public, private)
	return New(cache, fuse.CAP_NO_OPENDIR_SUPPORT), cache
}

func lookup(f *FS, dir uint64, name string) (out fuse.EntryOut, status fuse.Status) {
	status = f.Lookup(nil, &fuse.InHeader{NodeId: dir}, name, &out)
	return out, status
}

func walk(t *testing.T, f *FS, path string) (out fuse.EntryOut) {
	t.Helper()
	out.NodeId = fuse.FUSE_ROOT_ID
	for name := range strings.SplitSeq(path, "/") {
		var status fuse.Status
		out, status = lookup(f, out.NodeId, name)
		check.Equal(t, "looking up "+name, status.Ok() && out.NodeId != 0, true)
	}
	return out
}

// list takes at most limit entries after an offset, and returns the offset to go on from.
func list(t *testing.T, f *FS, dir, offset uint64, limit int) (names []string, next uint64) {
	t.Helper()
	check.Equal(t, "status", f.list(&fuse.ReadIn{InHeader: fuse.InHeader{NodeId: dir}, Offset: offset}, func(e fuse.DirEntry, _, _ node) bool {
		if len(names) == limit {
			return false
		}
		names, next = append(names, e.Name), e.Off
		return true
	}), fuse.OK)
	return names, next
}

// The kernel keeps these numbers across an upgrade.
func TestNodeIDsAreFixed(t *testing.T) {
	f, _ := newFS()
	for path, want := range map[string]uint64{
		"filecache":                 0x43c63d1016c62b70,
		"filecache/10":              10 << 27,
		"filecache/10/env":          10<<27 | 1,
		"filecache/10/env/lib":      10<<27 | 3,
		"filecache/10/env/bin/tool": 10<<27 | 3,
	} {
		check.Equal(t, path, walk(t, f, path).NodeId, want)
	}
}

func TestModesAreYARNs(t *testing.T) {
	f, _ := newFS()
	own := f.owner.Uid
	for path, want := range map[string][2]uint32{
		"filecache/10/env":                      {syscall.S_IFDIR | 0o755, own},
		"filecache/10/env/lib":                  {syscall.S_IFREG | 0o555, own},
		"filecache/10/env/link":                 {syscall.S_IFLNK | 0o777, own},
		"usercache":                             {syscall.S_IFDIR | 0o755, own},
		"usercache/alice":                       {syscall.S_IFDIR | 0o700, 1000},
		"usercache/alice/filecache/11":          {syscall.S_IFDIR | 0o700, 1000},
		"usercache/alice/filecache/11/env/lib":  {syscall.S_IFREG | 0o500, 1000},
		"usercache/alice/filecache/11/env/link": {syscall.S_IFLNK | 0o777, 1000},
	} {
		got := walk(t, f, path)
		check.Equal(t, path, [2]uint32{got.Mode, got.Uid}, want)
	}
	lib := walk(t, f, "filecache/10/env/lib")
	check.Equal(t, "size, blocks and links", [3]uint64{lib.Size, lib.Blocks, uint64(lib.Nlink)}, [3]uint64{513, 2, 2})
	check.Equal(t, "the time", lib.ModTime().Equal(modTime), true)
}

func TestFolderOfSeveralReadersCanOnlyBePassedThrough(t *testing.T) {
	f, cache := newFS()
	other := private
	other.ID, other.Owner.UID = 12, 1001
	cache.set(private, other)
	got := walk(t, f, "usercache/alice/filecache")
	check.Equal(t, "mode and owner", [2]uint32{got.Mode, got.Uid}, [2]uint32{syscall.S_IFDIR | 0o711, f.owner.Uid})
}

func TestOnlyWhatIsWithinAResourceIsRememberedForEver(t *testing.T) {
	f, _ := newFS()
	folder, top := walk(t, f, "filecache/10"), walk(t, f, "filecache/10/env")
	check.Equal(t, "the name of a resource", folder.EntryTimeout(), upperTimeout)
	check.Equal(t, "a name within it", top.EntryTimeout(), forever)
	miss, status := lookup(f, top.NodeId, "absent")
	check.Equal(t, "a miss within it", [3]any{status, miss.NodeId, miss.EntryTimeout()}, [3]any{fuse.OK, uint64(0), forever})
	_, status = lookup(f, walk(t, f, "filecache").NodeId, "99")
	check.Equal(t, "a miss above it", status, fuse.ENOENT)
	_, status = lookup(f, top.NodeId, strings.Repeat("n", 256))
	check.Equal(t, "a long name", status, fuse.Status(syscall.ENAMETOOLONG))
}

func TestListingGoesOnFromAnyOffset(t *testing.T) {
	f, _ := newFS()
	top := walk(t, f, "filecache/10/env").NodeId
	for limit := 1; limit <= 5; limit++ {
		var all []string
		for names, next := list(t, f, top, 0, limit); names != nil; names, next = list(t, f, top, next, limit) {
			all = append(all, names...)
		}
		check.Equal(t, "names", fmt.Sprint(all), "[. .. bin lib link]")
	}
}

func TestListingOfResourcesGoesOnAcrossAChange(t *testing.T) {
	f, cache := newFS()
	second, third := public, public
	second.ID, third.ID = 20, 30
	cache.set(third, public, second)
	dir := walk(t, f, "filecache")
	_, next := list(t, f, dir.NodeId, 0, 3)
	cache.set(second, third)
	rest, _ := list(t, f, dir.NodeId, next, 10)
	check.Equal(t, "the rest", fmt.Sprint(rest), "[20 30]")
	later := walk(t, f, "filecache")
	check.Equal(t, "the time has moved, so the kernel lists it again", later.ModTime().After(dir.ModTime()), true)
}

func TestReadsAndTheirErrors(t *testing.T) {
	f, cache := newFS()
	read := func(node uint64) (string, fuse.Status) {
		result, status := f.Read(nil, &fuse.ReadIn{InHeader: fuse.InHeader{NodeId: node}, Offset: 7}, make([]byte, 100))
		if !status.Ok() {
			return "", status
		}
		data, _ := result.Bytes(nil)
		return string(data), status
	}
	tool := walk(t, f, "filecache/10/env/bin/tool").NodeId
	data, _ := read(tool)
	check.Equal(t, "the resource, file and offset that were asked for", data, "10 2 7")
	_, status := read(folderID(10))
	check.Equal(t, "reading a folder", status, fuse.EISDIR)
	target, _ := f.Readlink(nil, &fuse.InHeader{NodeId: walk(t, f, "filecache/10/env/link").NodeId})
	check.Equal(t, "the symlink", string(target), "lib")

	for failure, want := range map[error]fuse.Status{
		errors.New("no source"): fuse.EIO,
		cacheapi.ErrNotFound:    fuse.Status(syscall.ESTALE),
		cacheapi.ErrClosed:      ErrHandOver,
	} {
		cache.failure = fmt.Errorf("wrapped: %w", failure)
		_, status = read(tool)
		check.Equal(t, "read: "+failure.Error(), status, want)
		_, status = lookup(f, folderID(10), "env")
		check.Equal(t, "lookup: "+failure.Error(), status, want)
	}
}

func TestNodesThatAreGoneAreStale(t *testing.T) {
	f, cache := newFS()
	nodes := []uint64{walk(t, f, "usercache/alice").NodeId, folderID(11), NodeID(11, 2), NodeID(10, 99)}
	cache.set(public)
	for _, node := range nodes {
		status := f.GetAttr(nil, &fuse.GetAttrIn{InHeader: fuse.InHeader{NodeId: node}}, new(fuse.AttrOut))
		check.Equal(t, fmt.Sprintf("node %#x", node), status, fuse.Status(syscall.ESTALE))
	}
}
