package cache

import (
	"bytes"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	source "github.com/yarnfs/yarnfs/internal/remote"
)

const (
	mountPoint = "/mount"
	targetKey  = nodeManagerKey + "localizer.cache.target-size-mb"
	graceKey   = "yarnfs.store.rebuild-grace"

	none, background, eager = resource.FillNone, resource.FillBackground, resource.FillEager
)

var (
	alice    = Identity{User: "alice", UID: uint32(os.Geteuid())}
	bob      = Identity{User: "bob", UID: uint32(os.Geteuid())}
	everyone = Filter{All: true}
)

// node is a machine: its disks and sources, and the cache that runs on it through restarts.
type node struct {
	*Cache
	t      *testing.T
	root   string
	dirs   []string
	keys   []string // key=value
	probe  probe
	boots  int
	lastID atomic.Uint64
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
	n := &node{t: t, root: openTempDir(t), keys: append([]string{MaxUtilizationKey + "=100", "yarnfs.fill.delay=1"}, keys...)}
	for i, size := range sizes {
		dir := filepath.Join(n.root, fmt.Sprint("disk", i))
		must(t, os.Mkdir(dir, 0o755))
		if n.dirs = append(n.dirs, dir); canMount() {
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

func (n *node) options() Options {
	return Options{LocalDirs: n.dirs, MountPoint: mountPoint, Conf: n.conf(), LastID: &n.lastID,
		Log:    slog.New(slog.NewTextHandler(n.t.Output(), &slog.HandlerOptions{Level: slog.LevelWarn})),
		bootID: fmt.Sprint("boot-", n.boots),
		wrapFS: func(fs source.ReadWriter, who Identity) source.ReadWriter { return probedFS{fs, &n.probe, who} }}
}

func (n *node) open() {
	n.t.Helper()
	var err error
	n.Cache, err = Open(n.options())
	must(n.t, err)
}

func (n *node) stop(durable bool) {
	n.t.Helper()
	c := n.Cache
	n.Cache = nil
	must(n.t, c.Close(durable))
	equal(n.t, "holders of memory after Close", len(c.slots.byItem)+len(c.slots.waiting), 0)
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
	_ = c.closeStore(false)
	c.running.Lock()
	c.stop(ErrClosed)
	c.running.Unlock()
	c.workers.Wait()
	c.files.closeAll()
	c.closeVolumes()
	_ = c.Remote.Close()
}

// powerCycle spoils the content of every copy that was not synced, as a loss of power may.
func (n *node) powerCycle() {
	n.boots++
	n.lastID.Store(0)
	for _, folder := range n.folders() {
		if mark, _ := os.ReadFile(folder + ".complete"); string(mark) == durableMark {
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
			names, _ := filepath.Glob(filepath.Join(DiskRoot(dir), pattern))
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

func (n *node) try(req Request, s sample) (held, error) {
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

func (n *node) ask(req Request, s sample) held {
	n.t.Helper()
	h, err := n.try(req, s)
	must(n.t, err)
	return h
}

func (n *node) lease(id string, fill resource.Fill, s sample) held {
	n.t.Helper()
	return n.ask(Request{ID: id, Fill: fill}, s)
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
	view, err := n.View(h.ID)
	if err != nil {
		return err
	}
	entries, err := view.Tree()
	if err != nil {
		return err
	}
	var at EntryID
	for name := range strings.FieldsFuncSeq(file, func(r rune) bool { return r == '/' }) {
		var ok bool
		if at, ok = entries.Lookup(at, name); !ok {
			return fmt.Errorf("%s lacks %q", h.URL, file)
		}
	}
	got, want := make([]byte, length), h.sample.files[file]
	count, err := view.ReadAt(at, got, int64(offset))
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
