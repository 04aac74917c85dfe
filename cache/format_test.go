package cache

import (
	"bytes"
	"context"
	"flag"
	"io"
	"io/fs"
	"net/url"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/store"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
)

// The fixture is a local dir as the first release wrote it, and the sources that it was filled from.
// It never changes: a new format gets a fixture of its own.
const (
	fixtureFile = "testdata/v1.tar.gz"
	fixtureDir  = "/mnt/disk0"
)

var writeFixture = flag.String("write-fixture", "", "write a local dir in today's format to this tar.gz (as root)")

var fixtureFiles = files{"a/one": bytes.Repeat([]byte("one "), 100), bigFile: bytes.Repeat([]byte("0123456789"), 110*kib), smallFile: []byte("last")}

// fixtureFS gives the files of a folder made-up paths and versions.
type fixtureFS struct {
	remote.ReadWriter
	dir string
}

func (f fixtureFS) Stat(_ context.Context, name string) (remote.Info, error) {
	stat, err := os.Stat(filepath.Join(f.dir, name))
	if err != nil {
		return remote.Info{}, err
	}
	info := remote.Info{Path: name, Size: stat.Size(), ModTime: time.Unix(1_700_000_000, 0).UTC(), Mode: 0o644, Owner: "hdfs", Group: "hadoop", FileID: 16400}
	if stat.IsDir() {
		info.Size, info.Mode = 0, fs.ModeDir|0o755
	}
	return info, nil
}

func (f fixtureFS) List(ctx context.Context, dir string) (map[string]remote.Info, error) {
	entries, err := os.ReadDir(filepath.Join(f.dir, dir))
	children := map[string]remote.Info{}
	for _, e := range entries {
		children[e.Name()], _ = f.Stat(ctx, path.Join(dir, e.Name()))
	}
	return children, err
}

func (fixtureFS) CheckRead(context.Context, remote.Info) error { return nil }
func (fixtureFS) Verify(context.Context, remote.Info) error    { return nil }

func (f fixtureFS) ReadRange(_ context.Context, file remote.Info, offset, length int64) (io.ReadCloser, error) {
	p, err := os.ReadFile(filepath.Join(f.dir, file.Path))
	return io.NopCloser(io.NewSectionReader(bytes.NewReader(p), offset, length)), err
}

func (f fixtureFS) Open(*url.URL, remote.Identity) (remote.ReadWriter, error) { return f, nil }

func (n *node) openFixture() {
	n.sources = remote.Client{scheme.File: fixtureFS{dir: filepath.Join(n.root, "source")}}
	n.open()
}

type fixtureEntry struct {
	name       string
	visibility resource.Visibility
	fill       resource.Fill
}

// In the order of their ids. One without a fill has had the start of its big file read.
var fixtureEntries = []fixtureEntry{
	{"plain", resource.Public, eager}, {"a.tgz", resource.Public, eager}, {"a.zip", resource.Private, eager}, {"dir", resource.Application, eager},
	{"plain", resource.Private, none}, {"a.tar", resource.Application, none}, {"a.zip", resource.Public, none}, {"dir", resource.Public, none},
}

func (e fixtureEntry) sample() sample {
	s := sample{Resource: resource.Resource{URL: "file:///apps/" + e.name, Type: resource.Archive, Visibility: e.visibility}, files: fixtureFiles}
	if path.Ext(e.name) == "" {
		s.Type = resource.File
	}
	if e.name == "plain" {
		s.files = files{"": fixtureFiles[bigFile]}
	}
	return s
}

// fixtureJob is root's, whoever runs the test, so that the stored scopes fit.
var fixtureJob = cacheapi.Request{ID: "container_1", App: "application_1", Who: remote.Identity{User: "alice", Tokens: []byte("made up")}, Binding: cacheapi.Binding{PID: 4242}}

func runTar(t *testing.T, args ...string) {
	if out, err := exec.Command("tar", args...).CombinedOutput(); err != nil {
		t.Fatalf("tar: %v: %s", err, out)
	}
}

// moveStore gives the store's records another local dir.
func (n *node) moveStore(from, to string) {
	n.rewriteStore(func(records store.Records) {
		for key, text := range records {
			records[key] = bytes.ReplaceAll(text, []byte(from), []byte(to))
		}
	})
}

func makeFixture(t *testing.T, file string) {
	n := newMachine(t, nil, 64*mib)
	sources := files{"plain": fixtureFiles[bigFile], "a.zip": packZip(fixtureFiles), "a.tar": packTar(fixtureFiles), "a.tgz": packTarGzip(fixtureFiles)}
	for name, p := range fixtureFiles {
		sources["dir/"+name] = p
	}
	for name, p := range sources {
		writeFile(t, filepath.Join(n.root, "source/apps", name), p)
	}
	n.openFixture()
	for _, e := range fixtureEntries {
		req := fixtureJob
		req.Fill = e.fill
		h := n.ask(req, e.sample())
		must(t, n.readRange(h, h.sample.big(), 0, 10))
	}
	n.stop(true)
	n.moveStore(n.dirs[0], fixtureDir)
	runTar(t, "-czf", file, "-C", n.root, "--numeric-owner", "--sort=name", "disk0/yarnfs", "source")
}

func TestFormatVersion1(t *testing.T) {
	t.Parallel()
	if *writeFixture != "" {
		makeFixture(t, *writeFixture)
	}
	for _, start := range []string{"restart", "reboot", "rebuild"} {
		t.Run(start, func(t *testing.T) {
			n := newMachine(t, nil, 64*mib)
			runTar(t, "-xzf", fixtureFile, "-C", n.root, "--no-same-owner")
			n.moveStore(fixtureDir, n.dirs[0])
			if os.Geteuid() != 0 { // root has made the fixture, and an ordinary user's trees cannot be written
				for _, mark := range n.glob("filecache/*.complete", "usercache/*/filecache/*.complete", "usercache/*/appcache/*/filecache/*.complete") {
					must(t, exec.Command("chmod", "-R", "a-w", strings.TrimSuffix(mark, ".complete")).Run())
				}
			}
			switch start {
			case "reboot":
				n.powerCycle()
			case "rebuild":
				store.Remove(cacheapi.DiskRoot(n.dirs[0]))
			}
			n.openFixture()
			var kept []held
			for i, e := range fixtureEntries {
				h := held{resource.Localized{ID: firstID + uint64(i), Path: mountPoint + "/"}, e.sample()}
				lost := start == "reboot" && (e.fill == none || e.visibility == resource.Application)
				equal(t, e.name+" is cached", n.cached(h), !lost)
				if lost {
					continue
				}
				kept = append(kept, h)
				s := n.state(h)
				equal(t, "resource", [3]any{s.URL, s.Visibility, s.State == resource.Complete}, [3]any{h.sample.URL, e.visibility, e.fill == eager})
				if e.fill == eager || start == "restart" {
					must(t, n.readRange(h, h.sample.big(), 0, 10))
				}
				if v := n.verify(h); v.Damaged != nil || v.Error != "" || v.CheckedBytes != s.ResidentBytes {
					t.Errorf("%+v from verifying %+v", v, s)
				}
			}
			equal(t, "bytes fetched for what was stored", n.fetched(), 0)
			for _, h := range kept {
				must(t, n.readAll(h))
			}
			if start == "restart" {
				l := n.Leases()[0]
				equal(t, "lease", [5]any{l.ID, l.User, l.App, l.Binding, len(l.Resources)},
					[5]any{fixtureJob.ID, "alice", fixtureJob.App, fixtureJob.Binding, len(fixtureEntries)})
				equal(t, "tokens", string(l.Who.Tokens), "made up")
			}
			equal(t, "id of a known resource", n.lease("new", none, fixtureEntries[1].sample()).ID, firstID+1)
			equal(t, "id of a new resource", n.lease("new", none, fixtureEntries[1].sample().as(resource.Private)).ID, firstID+uint64(len(fixtureEntries)))
		})
	}
}
