package prepare

import (
	"context"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

func (s *site) refuseName(name string) {
	s.name, s.beforeSwap = s.dir+"/"+name, func() error { return fs.ErrPermission }
}

func TestFailedPushKeepsFilesReadableForRunningJobs(t *testing.T) {
	s := newSite(t, true)
	_, err := s.pushFrom(makeTree(t, "d/a=old", "d/z=old"), "d", "")
	check.OK(t, err)
	leased := []remote.Info{remotetest.Stat(t, s, s.dir+"/d/a"), remotetest.Stat(t, s, s.dir+"/d/z")}
	check.Eventually(t, "the change time would differ", func() bool {
		return remotetest.Stat(t, s, t.TempDir()).ChangeTime > max(leased[0].ChangeTime, leased[1].ChangeTime)
	})
	push := func(files ...string) error {
		_, err := s.pushFrom(makeTree(t, files...), "d", "")
		for _, file := range leased {
			s.wantReadable(file, "old")
		}
		return err
	}
	s.refuseName("d/z")
	check.Error(t, push("d/a=new", "d/z=new"), fs.ErrPermission)
	check.Equal(t, "the folder", s.tree(), "d/ d/a=old d/z=old")

	longAgo := time.Now().Add(-25 * time.Hour)
	check.OK(t, os.Chtimes(filepath.Dir(remote.AsidePath(leased[0])), longAgo, longAgo))
	leased = append(leased, remotetest.Stat(t, s, s.dir+"/d/a"))
	s.beforeSwap = nil
	check.OK(t, push("d/z=new"))
	leased = leased[1:] // its time is up
	check.OK(t, push("d/a=new"))
}

func TestFileThatAppearsDuringTheUploadIsKept(t *testing.T) {
	for refused, want := range map[string]string{"none": "a=ours z=ours", "z": "a=theirs"} {
		s := newSite(t, true)
		s.refuseName(refused)
		var theirs remote.Info
		p, err := New(hadoopconf.FromMap(nil), s.files(), func(string, int64) func(int) {
			check.OK(t, os.WriteFile(s.dir+"/a", []byte("theirs"), 0o644))
			theirs = remotetest.Stat(t, s, s.dir+"/a")
			return func(int) {}
		})
		check.OK(t, err)
		from := "file://" + makeTree(t, "a=ours", "z=ours")
		_, err = p.Push(t.Context(), []string{from + "/a", from + "/z"}, "file://"+s.dir)
		check.Equal(t, "the push failed", err != nil, refused == "z")
		check.Equal(t, "the folder", s.tree(), want)
		s.wantReadable(theirs, "theirs")
	}
}

// lateRename carries a rename out even if its caller has stopped waiting, as a NameNode does.
type lateRename struct {
	remote.ReadWriter
	interrupt func()
}

func (l lateRename) Rename(ctx context.Context, from, to string) error {
	if err := l.ReadWriter.Rename(ctx, from, to); err != nil {
		return err
	}
	l.interrupt()
	return ctx.Err()
}

func TestInterruptDuringTheLastRenameIsTakenBack(t *testing.T) {
	s := newSite(t, false)
	ctx, cancel := context.WithCancel(t.Context())
	s.ReadWriter = lateRename{s.ReadWriter, cancel}
	check.Error(t, s.tryPush(ctx, "new"), context.Canceled)
	s.wantEntries(0)
}

const manyFiles = 5 * parallelFiles

// failPushOfMany fails at its first name, and returns the error's text.
func (s *site) failPushOfMany() string {
	var files []string
	for i := range manyFiles {
		files = append(files, fmt.Sprintf("d/%02d=new", i))
	}
	check.OK(s.t, os.Mkdir(s.dir+"/d", 0o755))
	s.refuseName("d/00")
	_, err := s.pushFrom(makeTree(s.t, files...), "d", "")
	check.Error(s.t, err, fs.ErrPermission)
	return err.Error()
}

func TestSlowRollbackLeavesNothing(t *testing.T) {
	s := newSite(t, true)
	remotetest.Stat(t, s, s.dir) // what the backend shares must not belong to the fake clock
	synctest.Test(t, func(t *testing.T) {
		s.t = t
		s.beforeRemove = func(context.Context) error {
			time.Sleep(cleanupTime * 2 / 3)
			return nil
		}
		s.failPushOfMany()
		check.Equal(t, "the folder", s.tree(), "d/")
	})
}

func TestRollbackNamesWhatIsLeft(t *testing.T) {
	for fault, givesUp := range map[error]bool{remote.ErrUnavailable: true, fs.ErrInvalid: false} {
		s := newSite(t, true)
		var tries atomic.Int32
		s.beforeRemove = func(context.Context) error {
			tries.Add(1)
			return fault
		}
		report := s.failPushOfMany()
		left, err := os.ReadDir(s.dir + "/d")
		check.OK(t, err)
		check.Equal(t, "the files that are left", len(left), manyFiles)
		for _, file := range left {
			check.Equal(t, file.Name()+" is named", strings.Contains(report, "/d/"+file.Name()+" may be left"), true)
		}
		check.Equal(t, "it gave up after "+fault.Error(), tries.Load() <= parallelFiles, givesUp)
	}
}
