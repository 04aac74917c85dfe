package boltfile

import (
	"bytes"
	"fmt"
	"maps"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"go.etcd.io/bbolt"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/loopdisk"
)

// The resource manager's store is strict, and the node agent's is lazy. This one never commits unasked.
var (
	strict = Options{Version: 1, VersionBucket: "format", InUse: "it is taken", WriteFailed: "no luck", Remedy: "move it away"}
	lazy   = Options{Version: 1, VersionBucket: "meta", Delay: time.Hour, Retry: true, WriteFailed: "no luck"}
)

// refusedName fails a commit, since bbolt refuses an empty key.
const refusedName = ""

func open(t *testing.T, opts Options) (s *Store, path string) {
	t.Helper()
	path = filepath.Join(t.TempDir(), "db")
	s, err := Open(path, opts)
	check.OK(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s, path
}

func contents(t *testing.T, s *Store, bucket string) map[string]int {
	records := map[string]int{}
	if err := s.Each(bucket, Decode(func(name string, n, _ int) { records[name] = n })); err != nil {
		t.Error(err)
	}
	return records
}

func lastTransaction(s *Store) (id int) {
	_ = s.db.View(func(tx *bbolt.Tx) error { id = tx.ID(); return nil })
	return id
}

func flushAndSync(s *Store) error {
	s.Flush()
	return s.Sync()
}

func TestOnlyWholeStepsAreStored(t *testing.T) {
	for _, opts := range []Options{strict, lazy} {
		s, path := open(t, opts)
		s.Put("b", "gone", 1)
		s.Put("b", "kept", 1)
		s.Flush()
		s.Delete("b", "gone")
		s.Put("b", "kept", 2)
		s.Flush()
		s.Put("b", "half", 3)
		check.OK(t, s.Close())
		s, err := Open(path, opts)
		check.OK(t, err)
		check.Equal(t, "the records", fmt.Sprint(contents(t, s, "b")), "map[kept:2]")
		check.OK(t, s.Close())
		info, err := os.Stat(path)
		check.OK(t, err)
		check.Equal(t, "the mode of a file of secrets", info.Mode().Perm(), 0o600)
	}
}

func TestSyncCoversEveryEarlierChange(t *testing.T) {
	for _, opts := range []Options{strict, lazy} {
		s, _ := open(t, opts)
		var writers sync.WaitGroup
		for w := range uint64(8) {
			writers.Go(func() {
				bucket, model, random := strconv.FormatUint(w, 10), map[string]int{}, rand.New(rand.NewPCG(w, 1))
				for i := range 100 {
					name := strconv.Itoa(random.IntN(5))
					switch random.IntN(8) {
					case 0:
						err := s.Sync()
						if got := contents(t, s, bucket); err != nil || !maps.Equal(got, model) {
							t.Errorf("got %v, %v; want %v", got, err, model)
						}
					case 1, 2:
						s.Delete(bucket, name)
						delete(model, name)
					default:
						s.Put(bucket, name, i)
						model[name] = i
					}
					s.Flush()
				}
			})
		}
		writers.Wait()
	}
}

func TestWritesShareACommitAndNeverWaitForOne(t *testing.T) {
	s, _ := open(t, strict)
	before := lastTransaction(s)
	slowDisk, err := s.db.Begin(true)
	check.OK(t, err)
	for i := range 2000 {
		s.Put("b", fmt.Sprint(i), i)
		s.Flush()
	}
	_ = slowDisk.Rollback()
	check.OK(t, s.Sync())
	if commits, stored := lastTransaction(s)-before, len(contents(t, s, "b")); commits > 2 || stored != 2000 {
		t.Errorf("%d commits stored %d writes", commits, stored)
	}
}

func TestALazyWriteWaitsForItsDelay(t *testing.T) {
	s, _ := open(t, lazy)
	s.Put("b", "n", 1)
	s.Flush()
	check.Equal(t, "records before the delay", len(contents(t, s, "b")), 0)

	brief := lazy
	brief.Delay = time.Millisecond
	s, _ = open(t, brief)
	s.Put("b", "n", 1)
	s.Put("b", refusedName, 2)
	s.Flush()
	check.Eventually(t, "the commit fails unasked", func() bool { return s.Failure() != nil })
	s.Delete("b", refusedName)
	s.Flush()
	check.Eventually(t, "it is repeated unasked", func() bool { return contents(t, s, "b")["n"] == 1 })
}

func TestWithRetryAFailedWriteLosesNothing(t *testing.T) {
	s, _ := open(t, lazy)
	s.Put("b", "kept", 1)
	s.Put("b", refusedName, 2)
	for _, err := range []error{flushAndSync(s), s.Sync(), s.Failure()} {
		check.Error(t, err, nil, "no luck: ")
	}
	s.Delete("b", refusedName)
	check.OK(t, flushAndSync(s))
	check.OK(t, s.Failure())
	check.Equal(t, "the records", fmt.Sprint(contents(t, s, "b")), "map[kept:1]")
	check.Equal(t, "failed for good", background.IsClosed(s.Failed()), false)
}

func TestWithoutRetryNothingIsStoredAfterAFailure(t *testing.T) {
	s, _ := open(t, strict)
	for _, name := range []string{refusedName, "later"} {
		s.Put("b", name, 1)
		check.Error(t, flushAndSync(s), nil, "no luck: ")
	}
	<-s.Failed()
	check.Error(t, s.Failure(), nil, "no luck: ")
	check.Equal(t, "records", len(contents(t, s, "b")), 0)
	check.Error(t, s.Close(), nil, "no luck: ")
}

func TestAFullDiskIsWaitedOut(t *testing.T) {
	t.Parallel()
	dir := loopdisk.New(t, t.TempDir(), 24<<20, 0).Dir
	path, ballast := filepath.Join(dir, "db"), filepath.Join(dir, "ballast")
	s, err := Open(path, strict)
	check.OK(t, err)
	check.Error(t, os.WriteFile(ballast, make([]byte, 24<<20), 0o600), syscall.ENOSPC, "")
	s.Put("b", "within the spare room", strings.Repeat("x", spareRoom/4))
	check.OK(t, flushAndSync(s))
	check.OK(t, s.Close())

	s, err = Open(path, strict)
	check.OK(t, err)
	s.Put("c", "past it", strings.Repeat("x", 2*spareRoom))
	check.Error(t, flushAndSync(s), syscall.ENOSPC, "no luck: ")
	check.OK(t, os.Remove(ballast))
	check.Eventually(t, "the write is repeated", func() bool { return s.Failure() == nil })
	check.Equal(t, "failed for good", background.IsClosed(s.Failed()), false)
	check.OK(t, s.Each("c", Decode(func(_, text string, _ int) { check.Equal(t, "its length", len(text), 2*spareRoom) })))
	check.OK(t, s.Close())
}

func TestRefusesAFileInUse(t *testing.T) {
	t.Parallel() // it waits for lockWait
	_, path := open(t, strict)
	_, err := Open(path, strict)
	check.Equal(t, "the error", fmt.Sprint(err), strict.InUse)
}

func TestRefusesWhatItCannotRead(t *testing.T) {
	s, path := open(t, strict)
	for i := range 500 {
		s.Put("b", fmt.Sprint(i), strings.Repeat("x", 100))
	}
	s.Put(strict.VersionBucket, versionKey, strict.Version+1)
	check.OK(t, flushAndSync(s))
	check.Error(t, s.Each("b", Decode(func(string, int, int) {})), nil, path+`: the record "0" of b is damaged`)
	check.OK(t, s.Close())
	newer, err := os.ReadFile(path)
	check.OK(t, err)
	header := 2 * os.Getpagesize()
	for _, c := range []struct {
		data []byte
		want string
	}{
		{newer, "its format is version 2"},
		{bytes.Repeat([]byte("junk"), 1<<14), "it is damaged"},
		{append(newer[:header:header], make([]byte, len(newer)-header)...), "it is damaged"},
		{newer[:2*header], "it is damaged"},
	} {
		path := filepath.Join(t.TempDir(), "db")
		check.OK(t, os.WriteFile(path, c.data, 0o600))
		_, err := Open(path, strict)
		check.Error(t, err, nil, path+": "+c.want)
		if after, _ := os.ReadFile(path); !bytes.Equal(after, c.data) {
			t.Errorf("the file was changed though %s", c.want)
		}
	}
}
