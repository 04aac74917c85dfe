package disk

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

var modTime = time.Unix(1_600_000_000, 0)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openDisk(t *testing.T) *Disk {
	dir, err := os.MkdirTemp("", "yarnfs-disk-") // no other user could enter t.TempDir
	must(t, err)
	must(t, os.Chmod(dir, 0o755))
	must(t, MakeRoot(dir, false))
	d, err := Open(dir, nil)
	must(t, err)
	must(t, d.LayOut())
	t.Cleanup(func() {
		d.unseal(".")
		d.Close()
		must(t, os.RemoveAll(dir))
	})
	return d
}

type bytesInput struct {
	archive.Input
	p []byte
}

func (in bytesInput) ReadRange(_ context.Context, _ int, offset, length int64) (io.ReadCloser, error) {
	return io.NopCloser(bytes.NewReader(in.p[offset:][:length])), nil
}

// written returns a copy whose one file with content, a/file, has been written.
func written(t *testing.T, d *Disk, dir string) (*Folder, *archive.Index) {
	var packed bytes.Buffer
	tw := tar.NewWriter(&packed)
	for _, h := range []tar.Header{{Name: "a/file", Size: 4}, {Name: "b/empty"}, {Name: "c/", Typeflag: tar.TypeDir},
		{Name: "b/hard", Typeflag: tar.TypeLink, Linkname: "a/file"}, {Name: "soft", Typeflag: tar.TypeSymlink, Linkname: "a/file"}} {
		h.ModTime = modTime
		must(t, tw.WriteHeader(&h))
		_, err := tw.Write([]byte("data")[:h.Size])
		must(t, err)
	}
	must(t, tw.Close())
	ix, err := archive.Tar.Index(t.Context(), bytesInput{p: packed.Bytes()}, int64(packed.Len()), archive.Options{ModTime: modTime, Encoded: io.Discard})
	must(t, err)

	c := d.Folder(dir, "env")
	must(t, c.Create(false))
	w, err := c.Writer()
	must(t, err)
	defer w.Close()
	f, err := w.Open("a/file")
	must(t, err)
	_, err = f.WriteString("data")
	must(t, errors.Join(err, f.Close()))
	return c, ix
}

func wantTree(t *testing.T, c *Folder, content string) {
	t.Helper()
	for name, want := range map[string]string{"a/file": content, "b/hard": content, "soft": content, "b/empty": ""} {
		if got, err := os.ReadFile(filepath.Join(c.Path(), name)); err != nil || string(got) != want {
			t.Errorf("%s holds %q: %v", name, got, err)
		}
	}
	for _, name := range []string{".", "a", "a/file", "b", "b/empty", "c", "soft"} {
		info, err := os.Lstat(filepath.Join(c.Path(), name))
		must(t, err)
		if !info.ModTime().Equal(modTime) || info.Mode().IsRegular() && info.Mode() != 0o555 {
			t.Errorf("%s has the time %v and the mode %v", name, info.ModTime(), info.Mode())
		}
	}
	if names, err := c.disk.names(c.dir); err != nil || len(names) != 1 {
		t.Errorf("the folder holds %q: %v", names, err)
	}
}

func TestSealAndReplaceGiveTheFinalTree(t *testing.T) {
	c, ix := written(t, openDisk(t), "filecache/10")
	for range 2 {
		must(t, c.Seal(ix, cacheapi.MountOwner()))
		wantTree(t, c, "data")
	}
	dir, _ := ix.Lookup(0, "a")
	file, _ := ix.Lookup(dir, "file")
	for _, outcome := range []error{nil, io.ErrUnexpectedEOF} {
		err := c.Replace(ix, file, func(f *os.File) error {
			_, err := f.WriteString(map[bool]string{true: "good", false: "ba"}[outcome == nil])
			return errors.Join(err, outcome)
		})
		if !errors.Is(err, outcome) {
			t.Fatalf("got %v, want %v", err, outcome)
		}
		must(t, c.Seal(ix, cacheapi.MountOwner()))
		wantTree(t, c, "good")
	}
}

func TestSealReachesEveryEntryOfALargeTree(t *testing.T) {
	files := []archive.File{{Dir: true, ModTime: modTime}}
	for n := range 2*sealStride + 1 {
		files = append(files, archive.File{Path: fmt.Sprintf("d%d/f%d", n%7, n), ModTime: modTime})
	}
	ix, err := archive.FromFiles(files, archive.Limits{})
	must(t, err)
	c := openDisk(t).Folder("filecache/10", "env")
	must(t, c.Create(false))
	must(t, c.Seal(ix, cacheapi.MountOwner()))
	for id := range filetree.ID(ix.Len()) {
		if info, err := os.Lstat(filepath.Join(c.Path(), ix.Path(id))); err != nil || !info.ModTime().Equal(modTime) {
			t.Fatalf("%q is missing, or has the wrong time: %v", ix.Path(id), err)
		}
	}
}

func TestSealRefusesLostBytes(t *testing.T) {
	for _, lose := range []func(string) error{os.Remove, func(name string) error { return os.Truncate(name, 2) }} {
		c, ix := written(t, openDisk(t), "filecache/10")
		must(t, lose(filepath.Join(c.Path(), "a/file")))
		if c.Seal(ix, cacheapi.MountOwner()) == nil {
			t.Error("a copy with lost bytes was sealed")
		}
	}
}

func TestPrivateTreeIsItsReadersButOutOfReach(t *testing.T) {
	const reader, stranger = 54321, 54322
	if os.Geteuid() != 0 {
		if os.Getenv("CI") == "true" {
			t.Fatal("acting as other users needs root")
		}
		t.Skip("acting as other users needs root")
	}
	c, ix := written(t, openDisk(t), "usercache/alice/filecache/10")
	must(t, c.Seal(ix, cacheapi.Owner{UID: reader, GID: reader}))
	for id := range filetree.ID(ix.Len()) {
		var stat syscall.Stat_t
		must(t, syscall.Lstat(filepath.Join(c.Path(), ix.Path(id)), &stat))
		if stat.Uid != reader || stat.Gid != reader {
			t.Errorf("%q belongs to %d:%d", ix.Path(id), stat.Uid, stat.Gid)
		}
	}
	for _, uid := range []uint32{reader, stranger} {
		cat := exec.Command("cat", filepath.Join(c.Path(), "a/file"))
		cat.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: uid}} // in root's group
		if out, _ := cat.Output(); len(out) > 0 || c.Readable(uid) {
			t.Errorf("uid %d read %q", uid, out)
		}
	}
}

func TestCopyBelowAClosedDirectoryIsNotReadable(t *testing.T) {
	const reader = 54321
	c, _ := written(t, openDisk(t), "filecache/10")
	before := c.Readable(reader)
	must(t, os.Chmod(filepath.Dir(c.disk.path), 0o700))
	if !before || c.Readable(reader) {
		t.Errorf("readable: %t before, and %t after", before, c.Readable(reader))
	}
}

func TestScanFindsWhatDiscardHasNotTaken(t *testing.T) {
	d := openDisk(t)
	want := map[uint64]string{10: "filecache/10", 11: "usercache/a.b/filecache/11", 12: "usercache/a.b/appcache/app.1/filecache/12"}
	for _, dir := range want {
		c, ix := written(t, d, dir)
		must(t, c.Seal(ix, cacheapi.MountOwner()))
		must(t, c.WriteMeta(Manifest, func(io.Writer) error { return nil }))
	}
	want[13] = "filecache/13" // only what a crash left
	must(t, d.root.WriteFile("filecache/13.json.tmp", nil, 0o600))
	for id, dir := range maps.Clone(want) {
		if got, err := d.Scan(); err != nil || !maps.Equal(got, want) {
			t.Fatalf("found %v, want %v: %v", got, want, err)
		}
		must(t, d.Folder(dir, "").Discard())
		delete(want, id)
	}
	if users, err := d.names("usercache"); err != nil || len(users) > 0 {
		t.Errorf("the users %q are left: %v", users, err)
	}
	for i, delay := range []time.Duration{time.Hour, 0} {
		if left, err := d.EmptyTrash(t.Context(), delay); err != nil || left != 3*(1-i) {
			t.Errorf("%d copies are left with a delay of %v: %v", left, delay, err)
		}
	}
}

func TestOpenLeavesAloneWhatIsNotItsOwn(t *testing.T) {
	for name, spoil := range map[string]func(root string) error{
		"a newer layout":  func(root string) error { return os.WriteFile(filepath.Join(root, versionFile), []byte("2\n"), 0o644) },
		"writable by all": func(root string) error { return os.Chmod(root, 0o777) },
	} {
		d := openDisk(t)
		d.Close()
		must(t, spoil(d.path))
		if _, err := Open(filepath.Dir(d.path), nil); !errors.Is(err, ErrUnusable) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
