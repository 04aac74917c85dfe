package local

import (
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

func needRoot(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root can take another user's rights")
	}
}

func TestLocalSymlinks(t *testing.T) {
	s := localSubject(t)
	check.OK(t, os.MkdirAll(s.Dir+"/a/b", 0o755))
	file := remotetest.Write(t, s, s.Dir+"/a/file", []byte("x"))
	for link, target := range map[string]string{
		"absolute": file.Path, "deep": "a/b", "chain": "deep/../file", "dangling": "nowhere", "a/b/loop": "loop",
	} {
		check.OK(t, os.Symlink(target, s.Dir+"/"+link))
	}
	for _, name := range []string{"absolute", "chain", "deep/../file"} {
		if got := remotetest.Stat(t, s, s.Dir+"/"+name); got != file {
			t.Errorf("%s is %+v, want %+v", name, got, file)
		}
	}
	_, err := s.Stat(t.Context(), s.Dir+"/deep/loop")
	remotetest.WantError(t, err, unix.ELOOP)

	children, err := s.List(t.Context(), s.Dir)
	if names := slices.Sorted(maps.Keys(children)); !slices.Equal(names, []string{"a", "absolute", "chain", "deep"}) {
		t.Errorf("listed %v, %v", names, err)
	}
	_, err = s.Create(t.Context(), s.Dir+"/dangling", 0o644)
	remotetest.WantError(t, err, fs.ErrExist)
	check.OK(t, s.RemoveAll(t.Context(), s.Dir+"/absolute"))
	remotetest.Stat(t, s, file.Path)
}

func TestLocalRefusesSpecialFiles(t *testing.T) {
	s := localSubject(t)
	file := remotetest.Write(t, s, s.Dir+"/file", nil)
	check.OK(t, unix.Mkfifo(s.Dir+"/pipe", 0o644))
	open, err := os.Open(file.Path)
	check.OK(t, err)
	defer open.Close()
	magic := fmt.Sprintf("/proc/self/fd/%d", open.Fd())
	check.OK(t, os.Symlink(magic, s.Dir+"/link"))

	for _, name := range []string{s.Dir + "/pipe", "/dev/null", "/proc/self/status", magic, s.Dir + "/link", "/proc/self/root" + file.Path} {
		_, err := s.Stat(t.Context(), name)
		remotetest.WantError(t, err, remote.ErrUnsupported, name)
	}
	check.OK(t, os.Rename(s.Dir+"/pipe", file.Path))
	remotetest.WantError(t, s.CheckRead(t.Context(), file), remote.ErrUnsupported)
}

func TestLocalRefusesAMountMadeLater(t *testing.T) {
	needRoot(t)
	s := localSubject(t)
	point := s.Dir + "/mount point"
	check.OK(t, os.Mkdir(point, 0o755))
	check.OK(t, os.Symlink(point+"/filecache", s.Dir+"/link"))
	remotetest.Stat(t, s, point)

	// Nobody serves this mount, so touching it would hang.
	device, err := os.OpenFile("/dev/fuse", os.O_RDWR, 0)
	if err != nil {
		t.Skip(err)
	}
	defer device.Close()
	if err := unix.Mount("yarnfs", point, "fuse.yarnfs", 0, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0", device.Fd())); err != nil {
		t.Skip(err)
	}
	defer func() { check.OK(t, unix.Unmount(point, unix.MNT_DETACH)) }()
	for _, name := range []string{point, point + "/filecache/1", s.Dir + "/link"} {
		_, err := s.Stat(t.Context(), name)
		remotetest.WantError(t, err, remote.ErrUnsupported, "fuse.yarnfs")
	}
}

func TestLocalRewriteDuringARange(t *testing.T) {
	s := localSubject(t)
	file := remotetest.Write(t, s, s.Dir+"/file", []byte("0123456789"))
	r, err := s.ReadRange(t.Context(), file, 0, 10)
	check.OK(t, err)
	defer r.Close()
	_, err = io.ReadFull(r, make([]byte, 5))
	check.OK(t, err)
	awaitClockTick()
	check.OK(t, os.WriteFile(file.Path, []byte("abcdefghij"), 0o644))
	rest, err := io.ReadAll(r)
	remotetest.WantError(t, err, remote.ErrChanged)
	if len(rest) != 0 {
		t.Errorf("got %q of the new version", rest)
	}

	check.OK(t, os.Chtimes(file.Path, file.ModTime, file.ModTime))
	remotetest.WantError(t, s.Verify(t.Context(), file), remote.ErrChanged)
}

func TestLocalFileOfAnotherOwnerIsAnotherVersion(t *testing.T) {
	needRoot(t)
	s := localSubject(t)
	file := remotetest.Write(t, s, s.Dir+"/file", []byte("mine"))
	awaitClockTick()
	check.OK(t, os.Link(file.Path, s.Dir+"/link"))
	remotetest.WantContent(t, s, file, []byte("mine"))
	check.OK(t, os.Chown(file.Path, int(remotetest.Stranger.UID), -1))
	_, err := remotetest.ReadRange(t, s, file, 0, file.Size)
	remotetest.WantError(t, err, remote.ErrChanged, "another owner")
}

func TestLocalACL(t *testing.T) {
	s := localSubject(t)
	stranger := s.AsStranger(t)
	// Version 2, then tag, permissions and id: the owner, uid 54321, the group, the mask, others.
	const acl = "\x02\x00\x00\x00" + "\x01\x00\x07\x00\xff\xff\xff\xff" + "\x02\x00\x04\x00\x31\xd4\x00\x00" +
		"\x04\x00\x00\x00\xff\xff\xff\xff" + "\x10\x00\x04\x00\xff\xff\xff\xff" + "\x20\x00\x00\x00\xff\xff\xff\xff"
	if err := unix.Setxattr(s.Dir, "system.posix_acl_default", []byte(acl), 0); err != nil {
		t.Skip(err)
	}
	remotetest.CheckInheritedACLIsDropped(t, s, stranger)
}

func TestLocalRightsStayOnTheirThread(t *testing.T) {
	needRoot(t)
	dir := openTempDir(t)
	root := openFS(t, remotetest.Me(t))
	file := remotetest.Write(t, root, dir+"/file", nil)
	check.OK(t, root.SetAccess(t.Context(), file.Path, 0o040, "", "777"))
	check.OK(t, os.Chmod(dir, 0o777))
	member := remotetest.Stranger
	member.Groups = []uint32{777}
	if own := remotetest.Write(t, openFS(t, member), dir+"/own", nil); own.Owner != "54321" || own.Group != "54321" {
		t.Errorf("the user made %+v", own)
	}

	var users sync.WaitGroup
	for _, who := range []remote.Identity{remotetest.Me(t), member, remotetest.Stranger, remotetest.Stranger} {
		fsys, allowed := openFS(t, who), who.UID == 0 || len(who.Groups) > 0
		users.Go(func() {
			for range 300 {
				if err := fsys.CheckRead(t.Context(), file); (err == nil) != allowed {
					t.Errorf("%+v: got %v", who, err)
					return
				}
			}
		})
	}
	users.Wait()

	threads, err := filepath.Glob("/proc/self/task/*/status")
	check.OK(t, err)
	for _, thread := range threads {
		status, _ := os.ReadFile(thread)
		for line := range strings.Lines(string(status)) {
			key, value, _ := strings.Cut(line, ":")
			ids := strings.Fields(value)
			if slices.Contains([]string{"Uid", "Gid", "Groups"}, key) && (slices.Contains(ids, "54321") || slices.Contains(ids, "777")) {
				t.Errorf("%s kept %s", thread, line)
			}
		}
	}
}

func localSubject(t *testing.T) remotetest.Subject {
	return remotetest.Subject{
		ReadWriter: openFS(t, remotetest.Me(t)), Dir: openTempDir(t), URL: "file://",
		AsStranger: func(t *testing.T) remote.ReadWriter {
			needRoot(t)
			return openFS(t, remotetest.Stranger)
		},
		Append: func(name string, data []byte) error {
			awaitClockTick()
			file, err := os.OpenFile(name, os.O_WRONLY|os.O_APPEND, 0)
			if err != nil {
				return err
			}
			_, err = file.Write(data)
			return errors.Join(err, file.Close())
		},
		Truncate: os.Truncate,
	}
}

// awaitClockTick outlasts the coarse clock that stamps local files.
func awaitClockTick() { time.Sleep(20 * time.Millisecond) }

func openTempDir(t *testing.T) string {
	dir, err := filepath.EvalSymlinks(t.TempDir())
	check.OK(t, errors.Join(err, os.Chmod(dir, 0o755), os.Chmod(filepath.Dir(dir), 0o755)))
	return dir
}

func openFS(t *testing.T, who remote.Identity) remote.ReadWriter {
	backend := new(Backend)
	t.Cleanup(backend.Close)
	fsys, err := backend.Open(&url.URL{Scheme: "file"}, who)
	check.OK(t, err)
	return fsys
}

func TestContract(t *testing.T) { remotetest.Run(t, localSubject) }
