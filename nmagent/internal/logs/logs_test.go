package logs

import (
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"golang.org/x/sys/unix"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/internal/testing/stall"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

func scaled(usual, long int) int {
	if soak.On() {
		return long
	}
	return usual
}

func TestFollowGivesEachByteOnce(t *testing.T) {
	for seed := range uint64(scaled(3, 100)) {
		n, random, want := newNode(t, nil), rand.New(rand.NewPCG(seed, 0)), output{}
		_, wait := n.follow()
		for i := range 20 {
			dir := n.create(i)
			for range random.IntN(5) {
				name, text := streams[random.IntN(2)], strings.Repeat(string(rune('a'+random.IntN(26))), []int{1, 1, 80, 80, 4096, chunkSize}[random.IntN(6)])
				n.write(dir, name, text)
				want[fmt.Sprint(i, "/", name)] += text
				switch random.IntN(20) {
				case 0:
					n.restart(i)
				case 1, 2:
					n.server.CloseClientConnections()
				case 3, 4, 5:
					time.Sleep(3 * time.Millisecond)
				}
			}
			n.store.Load().Ended(id(i), api.NewEnd(0, ""))
		}
		n.finish()
		n.same(wait(), want)
		_, wait = n.follow()
		n.same(wait(), want)
		n.same(n.read(func() {}), want)
		if !n.empty() {
			t.Error("logs are left on the node")
		}
	}
}

func TestABacklogDoesNotSpeedUpThePollingOfAnUnwatchedContainer(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		s, f := &Store{eventsFD: -1}, &follower{wake: make(chan struct{}, 1), queued: map[*container]bool{}}
		c := &container{gate: diskhealth.NewGate(), app: &application{followers: map[*follower]bool{f: true}}}
		for range 20 { // once for each chunk
			s.watch(c)
			time.Sleep(time.Millisecond)
		}
		looks := 0
		for second := time.After(time.Second); second != nil; {
			select {
			case <-f.wake:
				looks++
				s.watch(c)
			case <-second:
				second = nil
			}
		}
		if looks != 4 {
			t.Errorf("it was looked at %d times in a second", looks)
		}
	})
}

func TestOutputComesWhileContainersRun(t *testing.T) {
	containers := scaled(200, 2000)
	n := newNode(t, nil)
	sofar, wait := n.follow()
	dirs := make([]string, containers)
	for i := range dirs {
		dirs[i] = n.create(i)
	}
	for i := range 20 {
		name := fmt.Sprint(i%2*(containers-1), "/stdout")
		want := sofar(name) + "half a line"
		n.write(dirs[i%2*(containers-1)], "stdout", "half a line")
		n.eventually("the output", func() bool { return sofar(name) == want })
	}
	n.must(os.WriteFile(dirs[0]+"/stdout", []byte("anew"), 0))
	n.eventually("the truncated log", func() bool { return strings.HasSuffix(sofar("0/stdout"), "lineanew") })
	n.finish()
	if got := wait(); len(got) != 2 {
		t.Errorf("got %q", got)
	}
	s := n.store.Load()
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.watches)+len(s.containers)+len(s.apps) > 0 {
		t.Errorf("%d watches and %d containers are left", len(s.watches), len(s.containers))
	}
}

func TestAggregationInMidRead(t *testing.T) {
	n := newNode(t, nil)
	n.write(n.create(1), "stdout", "one")
	n.write(n.create(2), "stdout", "two")
	want, calls := output{"1/stdout": "one", "2/stdout": "two"}, 0
	n.same(n.read(func() {
		calls++
		if calls == 3 {
			n.finish()
		}
	}), want)
	n.app.State, n.app.Nodes["host:1"] = api.AppFinished, "http://"+closedPort()
	n.same(n.read(func() {}), want)
	n.app.Nodes = nil
	n.same(n.read(func() {}), want)
}

func closedPort() string {
	server := httptest.NewServer(nil)
	defer server.Close()
	return server.Listener.Addr().String()
}

func TestOnlyTheUsersRegularFilesAreLogs(t *testing.T) {
	n := newNode(t, nil)
	dir, secret := n.create(1), filepath.Join(t.TempDir(), "secret")
	n.must(os.WriteFile(secret, []byte("secret"), 0o600))
	n.write(dir, "stderr", "mine")
	n.must(errors.Join(os.Remove(dir+"/stdout"), os.Symlink(secret, dir+"/stdout"), unix.Mkfifo(dir+"/fifo", 0o666), os.Mkdir(dir+"/sub", 0o500)))
	if n.self.UID == 0 {
		n.must(os.Link(secret, dir+"/hard"))
	}
	for _, name := range []string{"stdout", "fifo", "sub", "hard", "../" + journalName} {
		if _, err := n.reader.Client.Node(n.server.URL).Log(t.Context(), id(1), name); !api.Refused(err, api.NotFound) {
			t.Errorf("%s gave %v", name, err)
		}
	}
	if tail := n.store.Load().Tail(id(1), "stderr", 3); tail != "ine" {
		t.Errorf("the tail is %q", tail)
	}
	want := output{"1/stderr": "mine"}
	sofar, wait := n.follow()
	n.eventually("stderr", func() bool { return sofar("1/stderr") != "" })
	n.same(n.read(func() {}), want)
	n.finish()
	n.same(wait(), want)
	n.same(n.read(func() {}), want)
	if _, err := os.Stat(secret); err != nil || !n.empty() {
		t.Errorf("deletion went wrong: %v", err)
	}
}

func TestLogsThatAreNotAggregatedExpire(t *testing.T) {
	notADir := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(notADir, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	for _, keys := range []map[string]string{{"yarn.log-aggregation-enable": "false"}, {"yarn.nodemanager.remote-app-log-dir": notADir + "/logs"}} {
		n := newNode(t, keys)
		n.write(n.create(0), "stdout", "kept")
		n.finish()
		n.restart()
		if user := n.store.Load().Owner(testApp); user != "alice" || len(n.store.Load().Unfinished()) > 0 {
			t.Errorf("after a restart the owner is %q, and %v are unfinished", user, n.store.Load().Unfinished())
		}
		_, wait := n.follow()
		n.same(wait(), output{"0/stdout": "kept"})
		longAgo := time.Now().Add(-4 * time.Hour)
		n.must(os.Chtimes(filepath.Join(n.opts.Dirs[0], string(testApp), finishedName), longAgo, longAgo))
		n.restart()
		n.eventually("deletion", n.empty)
	}
}

func TestJournalVersion1(t *testing.T) {
	n := newNode(t, nil)
	dir := filepath.Join(n.opts.Dirs[0], string(testApp))
	foreign := filepath.Join(n.opts.Dirs[0], string(api.NewAppID(1, 2)))
	n.must(errors.Join(os.MkdirAll(filepath.Join(dir, string(id(3))), 0o700), os.Mkdir(foreign, 0o700)))
	n.must(os.WriteFile(filepath.Join(dir, string(id(3)), "stdout"), []byte("old"), 0o600))
	n.must(os.WriteFile(dir+"/.containers-v1", []byte(`
{"id":"container_1700000000000_0001_01_0000
{"id":"container_1700000000000_0001_01_000003","request_id":8,"master":true,"user":"alice","uid":0,"gid":0}`), 0o600))
	n.restart()
	got, err := n.store.Load().List(testApp)
	if want := []api.LogFile{{Container: id(3), RequestID: 8, Master: true, Name: "stdout", Size: 3}}; err != nil || !reflect.DeepEqual(got, want) {
		t.Errorf("got %v, %v", got, err)
	}
	if _, err := os.Stat(foreign); errors.Is(err, fs.ErrNotExist) || len(n.store.Load().Unfinished()) != 1 {
		t.Error("another's folder was taken over")
	}
}

func TestLogsOfADirThatIsReadLateAreUploaded(t *testing.T) {
	n := newNode(t, nil)
	n.write(n.create(1), "stdout", "late")
	resume := stall.Gate(t, n.opts.Gate(""))
	n.restart()
	resume() // the dir is tried again only after a pause
	n.finish()
	n.app.Nodes = nil
	n.same(n.read(func() {}), output{"1/stdout": "late"})
}

func TestLogsThatWereNotUploadedStay(t *testing.T) {
	n := newNode(t, nil)
	n.create(1)
	s := n.store.Load()
	s.apps[testApp].ended = true
	if err := s.removeUploaded(s.apps[testApp], 0); !errors.Is(err, errFoundLate) || n.empty() {
		t.Errorf("got %v, and the logs are gone: %v", err, n.empty())
	}
}

func TestTheNextAgentEndsADeletion(t *testing.T) {
	n := newNode(t, nil)
	trash := filepath.Join(n.opts.Dirs[0], trashPrefix+"1")
	n.must(os.MkdirAll(filepath.Join(trash, "container"), 0o700))
	n.restart()
	n.eventually("deletion", func() bool {
		_, err := os.Lstat(trash)
		return errors.Is(err, fs.ErrNotExist)
	})
}

func TestUploadWaitsForADirThatStallsAfterItsStart(t *testing.T) {
	n := newNode(t, nil)
	n.write(n.create(1), "stdout", "all")
	uploads := n.store.Load().uploads
	n.must(uploads.Acquire(t.Context(), parallelUploads))
	go n.finish()
	n.eventually("the upload to wait for its turn", func() bool { return !uploads.TryAcquire(0) })
	resume := stall.Gate(t, n.opts.Gate(""))
	uploads.Release(parallelUploads)
	time.Sleep(time.Second) // the stall, which outlasts the pause before the second try
	resume()
	<-n.ended
	n.app.Nodes = nil
	n.same(n.read(func() {}), output{"1/stdout": "all"})
}
