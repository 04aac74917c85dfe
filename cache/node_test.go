package cache

import (
	"bytes"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/local"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
	"github.com/yarnfs/yarnfs/internal/testing/failpoint"
)

const (
	kib          = 1 << 10
	diskCheckKey = diskhealth.KeyPrefix
	readStep     = "source ReadRange"
	mountPoint   = "/mount"
	targetKey    = nodeManagerKey + "localizer.cache.target-size-mb"
	graceKey     = "yarnfs.store.rebuild-grace"

	none, filling, eager = resource.FillNone, resource.FillBackground, resource.FillEager
)

var (
	alice    = remote.Identity{User: "alice", UID: uint32(os.Geteuid())}
	bob      = remote.Identity{User: "bob", UID: uint32(os.Geteuid())}
	everyone = cacheapi.Filter{All: true}
)

// node is a machine: its disks and sources, and the cache that runs on it through restarts.
type node struct {
	*Cache
	t       *testing.T
	root    string
	dirs    []string
	keys    []string // key=value
	steps   failpoint.Set
	sources remote.Client
	log     io.Writer
	boots   int
	lastID  atomic.Uint64
	// dropped counts the files whose pages the kernel was to drop, and told the failures that jobs were to learn of.
	dropped, told atomic.Int64
}

// newNode starts a cache on two roomy disks.
func newNode(t *testing.T, keys ...string) *node {
	n := newMachine(t, keys, 512*mib, 512*mib)
	n.open()
	return n
}

// newSmallNode starts a cache on disks whose sizes matter.
func newSmallNode(t *testing.T, sizes []int64, keys ...string) *node {
	needMounts(t)
	n := newMachine(t, keys, sizes...)
	n.open()
	return n
}

func newMachine(t *testing.T, keys []string, sizes ...int64) *node {
	n := &node{t: t, root: openTempDir(t), keys: append([]string{diskhealth.MaxUtilizationKey + "=100", "yarnfs.fill.delay=1", "yarnfs.unpack.delay=1"}, keys...)}
	files := new(local.Backend)
	t.Cleanup(files.Close)
	n.sources, n.log = remote.Client{scheme.File: files}, t.Output()
	for i, size := range sizes {
		dir := filepath.Join(n.root, fmt.Sprint("disk", i))
		must(t, os.Mkdir(dir, 0o755))
		n.dirs = append(n.dirs, dir)
		if canMount() {
			mountDisk(t, dir, size) // also spares a sync of the machine's whole file system
		}
	}
	t.Cleanup(func() {
		if n.Cache != nil {
			n.stop(false)
		}
		eventually(t, "no file is left open", func() bool { return len(openBelow(n.root)) == 0 })
	})
	return n
}

func (n *node) conf() *hadoopconf.Config {
	conf, err := hadoopconf.Load("", n.keys)
	must(n.t, err)
	return conf
}

func (n *node) options() cacheapi.Options {
	return cacheapi.Options{
		LocalDirs: n.dirs, MountPoint: mountPoint, Conf: n.conf(), LastID: &n.lastID, Sources: n.steps.Sources(n.sources),
		Log:        slog.New(slog.NewTextHandler(n.log, &slog.HandlerOptions{Level: slog.LevelWarn})),
		DirectView: func(dir string) (string, error) { return dir, nil },
		DropPages:  func(_ uint64, files []filetree.ID) { n.dropped.Add(int64(len(files))) },
		ReadFailed: func(string) { n.told.Add(1) },
		Unlinked:   func(uint64) {},
	}
}

func (n *node) open() {
	n.t.Helper()
	var err error
	n.Cache, err = open(n.options(), fmt.Sprint("boot-", n.boots), n.steps.Disk)
	must(n.t, err)
}

// stall holds the reads of one file at the source, until resume is called.
func (n *node) stall(path string) (stalled *atomic.Int64, resume func()) {
	return n.steps.Stall(readStep, path)
}

func (n *node) sourceCalls() int64 { return n.steps.Count("source ") }

func (n *node) stop(durable bool) {
	n.t.Helper()
	c := n.Cache
	n.Cache = nil
	must(n.t, c.Close(durable))
	equal(n.t, "the queue is idle after Close", c.items.Queue.Idle(), true)
}

func (n *node) restart() {
	n.t.Helper()
	n.stop(false)
	n.open()
}

// crash ends the cache without a last commit, and without its deletions.
func (n *node) crash() {
	c := n.Cache
	n.Cache = nil
	_ = c.journal.Close(false)
	c.work.Stop(cacheapi.ErrClosed)
	c.closeFiles()
}

// powerCycle spoils the content of every copy that was not synced, as a loss of power may.
func (n *node) powerCycle() {
	n.boots++
	n.lastID.Store(0)
	for _, folder := range n.folders() {
		if mark, _ := os.ReadFile(folder + ".complete"); string(mark) == "durable" {
			continue
		}
		unseal(folder)
		eachFile(n.t, folder, func(name string, size int64) {
			must(n.t, os.Truncate(name, 0))
			must(n.t, os.Truncate(name, size))
		})
	}
}

func (n *node) glob(patterns ...string) (all []string) {
	for _, dir := range n.dirs {
		for _, pattern := range patterns {
			names, _ := filepath.Glob(filepath.Join(cacheapi.DiskRoot(dir), pattern))
			all = append(all, names...)
		}
	}
	return all
}

// stored lists the copies' folders on all disks, and the files beside them.
func (n *node) stored() []string {
	return n.glob("filecache/*", "usercache/*/filecache/*", "usercache/*/appcache/*/filecache/*")
}

func (n *node) folders() (all []string) {
	for _, name := range n.stored() {
		if filepath.Ext(name) == "" {
			all = append(all, name)
		}
	}
	return all
}

func (n *node) trash() []string { return n.glob("trash/*") }

func eachFile(t *testing.T, top string, visit func(name string, size int64)) {
	must(t, filepath.Walk(top, func(name string, info fs.FileInfo, err error) error {
		if err == nil && info.Mode().IsRegular() {
			visit(name, info.Size())
		}
		return err
	}))
}

// held is a leased sample.
type held struct {
	resource.Localized
	sample sample
}

func (h held) direct() bool { return !strings.HasPrefix(h.Path, mountPoint+"/") }

func (n *node) try(req cacheapi.Request, s sample) (held, error) {
	req.Resources = []resource.Resource{s.Resource}
	if req.Who.User == "" {
		req.Who = alice
	}
	grant, err := n.Lease(n.t.Context(), req)
	if err != nil {
		return held{}, err
	}
	return held{grant.Resources[0], s}, nil
}

func (n *node) ask(req cacheapi.Request, s sample) held {
	n.t.Helper()
	h, err := n.try(req, s)
	must(n.t, err)
	return h
}

func (n *node) lease(id string, fill resource.Fill, s sample) held {
	n.t.Helper()
	return n.ask(cacheapi.Request{ID: id, Fill: fill}, s)
}

func (n *node) release(id string) resource.Holding { return n.Release(n.t.Context(), id) }

// warm leaves a complete copy that nobody holds.
func (n *node) warm(s sample) held {
	n.t.Helper()
	defer n.release("warm")
	return n.lease("warm", eager, s)
}

func (n *node) state(h held) resource.Status {
	n.t.Helper()
	s, err := n.Find(h.ID, everyone)
	must(n.t, err)
	return s
}

func (n *node) cached(h held) bool {
	_, err := n.Find(h.ID, everyone)
	return err == nil
}

func (n *node) awaitComplete(h held) {
	n.t.Helper()
	eventually(n.t, h.URL+" is complete", func() bool { return n.state(h).State == resource.Complete })
}

func (n *node) fetched() int64 { return n.Totals().SourceBytes }

// readRange reads as the mount does. Wrong bytes fail the test, whatever becomes of the error.
func (n *node) readRange(h held, file string, offset, length int) error {
	entries, err := n.Tree(h.ID)
	if err != nil {
		return err
	}
	var at filetree.ID
	for name := range strings.FieldsFuncSeq(file, func(r rune) bool { return r == '/' }) {
		var ok bool
		if at, ok = entries.Lookup(at, name); !ok {
			return fmt.Errorf("%s lacks %q", h.URL, file)
		}
	}
	got, want := make([]byte, length), h.sample.files[file]
	count, err := n.ReadAt(h.ID, at, got, int64(offset))
	if err == nil && !bytes.Equal(got[:count], want[min(offset, len(want)):min(offset+length, len(want))]) {
		n.t.Errorf("wrong bytes in %q of resource %d (%s), at %d+%d", file, h.ID, h.URL, offset, length)
	}
	return err
}

func (n *node) readFile(h held, file string) error {
	return n.readRange(h, file, 0, len(h.sample.files[file])+1)
}

func (n *node) readAll(h held) error {
	for _, file := range h.sample.files.names() {
		if err := n.readFile(h, file); err != nil {
			return err
		}
	}
	return n.readLinked(h, h.sample.files.names()...)
}

// readLinked reads as a job does whose link leads straight to the disk.
func (n *node) readLinked(h held, names ...string) error {
	for _, file := range names {
		if !h.direct() {
			break
		}
		got, err := os.ReadFile(filepath.Join(h.Path, file))
		if err != nil {
			return err
		}
		if !bytes.Equal(got, h.sample.files[file]) {
			n.t.Errorf("wrong bytes in %s", filepath.Join(h.Path, file))
		}
	}
	return nil
}

func forSamples(t *testing.T, names []string, test func(t *testing.T, name string)) {
	t.Parallel()
	for _, name := range names {
		t.Run(name, func(t *testing.T) { test(t, name) })
	}
}
