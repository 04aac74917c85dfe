package storage

import (
	"archive/tar"
	"bytes"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/staging"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/internal/prepare"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/resolve"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func app(n int) api.AppID { return api.NewAppID(1700000000000, n) }

func sum(text string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(text))) }

func tarOf(text string) string {
	var file bytes.Buffer
	w := tar.NewWriter(&file)
	_ = w.WriteHeader(&tar.Header{Name: "member", Mode: 0o644, Size: int64(len(text))})
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return file.String()
}

// service starts a resource manager's part, to which only application 1 is live.
func (s *site) service() *staging.Service {
	service, err := staging.NewService(s.conf(), s.daemon, s.log())
	s.must(err)
	s.background(func(ctx context.Context) { service.Run(ctx, func(id api.AppID) bool { return id == app(1) }) })
	return service
}

func (s *site) stager(service *staging.Service, as remote.Files, user string) staging.Stager {
	stager := staging.Stager{Files: as, Preparer: s.preparer(as)}
	rig.Eventually(s, "the shared cache", func() bool {
		stager.Cluster.StagingDir, stager.Cluster.SharedCacheDir = service.Dirs(s.Context(), user)
		return stager.Cluster.SharedCacheDir != ""
	})
	return stager
}

func (s *site) file(name, text string, kind resource.Type, visibility resource.Visibility) resource.Resource {
	name = filepath.Join(s.local, name)
	s.must(os.MkdirAll(filepath.Dir(name), 0o755))
	s.must(os.WriteFile(name, []byte(text), 0o644))
	return resource.Resource{URL: remote.Join("file:///", name), Type: kind, Visibility: visibility}
}

func (s *site) stage(stager staging.Stager, n int, res resource.Resource) api.LocalResource {
	s.Helper()
	staged, err := stager.Stage(s.Context(), app(n), []resource.Resource{res})
	s.must(err)
	return staged[0]
}

func (s *site) preparer(as remote.Files) *prepare.Preparer {
	p, err := prepare.New(hadoopconf.FromMap(nil), as, nil)
	s.must(err)
	return p
}

// wantIndexed applies a node's own checks to the index.
func (s *site) wantIndexed(res resource.Resource) {
	s.Helper()
	if found, err := s.preparer(s.alice).Index(s.Context(), res.URL); err != nil || !found.UpToDate {
		s.Errorf("%s has no good index: %v", res.URL, err)
	}
}

func testUploadedOnce(s *site) {
	alice, text := s.stager(s.service(), s.alice, "alice"), tarOf("text")
	res := s.file("my env%#1.tar", text, resource.Archive, "")
	results, failures := make([][]api.LocalResource, 6), make([]error, 6)
	var submits sync.WaitGroup
	for i := range results {
		submits.Go(func() { results[i], failures[i] = alice.Stage(s.Context(), app(i), []resource.Resource{res}) })
	}
	submits.Wait()
	s.must(errors.Join(failures...))
	first := results[0][0]
	alice.Progress = func(stage string, _ int64) func(int) { s.Errorf("an unchanged file needed %s", stage); return nil }
	s.file("my env%#1.tar", text, resource.Archive, "")
	for _, other := range append(results, []api.LocalResource{s.stage(alice, 9, res)}) {
		if other[0] != first {
			s.Errorf("got %+v and %+v", other[0], first)
		}
	}
	if !strings.Contains(first.URL, sum(text)) || first.Link != "my env%#1.tar" || first.Visibility != resource.Private || first.ShouldBeUploaded {
		s.Errorf("got %+v", first)
	}
	_, _, err := (&resolve.Resolver{Files: s.alice, MaxEntries: 100}).All(s.Context(), []resource.Resource{first.Resource})
	s.must(err)
	s.wantIndexed(first.Resource)

	alice.Progress = nil
	if _, err := alice.Stage(s.Context(), app(9), []resource.Resource{s.file("bad.zip", "no zip", resource.Archive, "")}); err == nil {
		s.Error("a damaged archive was staged")
	}
	if left, err := s.alice.List(s.Context(), alice.Cluster.StagingDir+"/private/.scratch"); err != nil || len(left) > 0 {
		s.Errorf("left over: %v, %v", left, err)
	}
}

func testNamesAndDirectories(s *site) {
	alice, text := s.stager(s.service(), s.alice, "alice"), tarOf("text")
	plain := s.stage(alice, 1, s.file("a.tar", text, resource.File, ""))
	renamed := s.stage(alice, 1, s.file("b.tar", text, resource.Archive, ""))
	other := s.stage(alice, 1, s.file("a.bin", text, resource.File, ""))
	if renamed.URL != plain.URL || renamed.Timestamp != plain.Timestamp || renamed.Link != "b.tar" || !strings.HasSuffix(other.URL, "/a.bin") {
		s.Errorf("got %v, %v and %v", plain, renamed, other)
	}
	s.wantIndexed(renamed.Resource)
	s.want(s.alice, s.stage(alice, 1, s.file("empty", "", resource.File, "")).URL, "")

	s.file("dir/sub/deep", "one", resource.File, "")
	s.must(os.Symlink("sub/deep", s.local+"/dir/link"))
	dir := resource.Resource{URL: "file://" + s.local + "/dir", Type: resource.File}
	before, again := s.stage(alice, 1, dir), s.stage(alice, 2, dir)
	s.file("dir/sub/deep", "two", resource.File, "")
	if before != again {
		s.Errorf("got %v and %v", before, again)
	}
	s.want(s.alice, s.stage(alice, 3, dir).URL+"/sub/deep", "two")
	s.want(s.alice, before.URL+"/link", "one")
	s.must(os.Symlink("..", s.local+"/dir/sub/loop"))
	if _, err := alice.Stage(s.Context(), app(4), []resource.Resource{dir}); err == nil || !strings.Contains(err.Error(), "leads back") {
		s.Errorf("a loop gave %v", err)
	}
}

func testPrivate(s *site) {
	service := s.service()
	alice := s.stager(service, s.alice, "alice")
	secret := s.stage(alice, 1, s.file("secret", "secret", resource.File, ""))
	if _, err := s.read(s.bob, secret.URL); !errors.Is(err, fs.ErrPermission) {
		s.Errorf("another user's read gave %v", err)
	}
	for _, claimed := range []resource.Visibility{resource.Private, resource.Public} {
		secret.Visibility, secret.ShouldBeUploaded = claimed, true
		service.Share(s.Context(), app(1), s.aliceID, []api.LocalResource{secret})
	}
	if s.exists(s.daemon, s.url+"/shared/"+sum("secret")[:1]) {
		s.Error("a private file has reached the shared cache")
	}
	res := s.file("roots", "root's", resource.File, "")
	s.must(os.Chmod(s.local+"/roots", 0o600))
	if os.Geteuid() == 0 {
		if _, err := alice.Stage(s.Context(), app(1), []resource.Resource{res}); !errors.Is(err, fs.ErrPermission) {
			s.Errorf("staging root's file gave %v", err)
		}
	}
}

func testSquatters(s *site) {
	alice := s.stager(s.service(), s.alice, "alice")
	_, err := s.bob.MakeDir(s.Context(), alice.Cluster.StagingDir, 0o777)
	s.must(err)
	if _, err := alice.Stage(s.Context(), app(1), []resource.Resource{s.file("a", "a", resource.File, "")}); err == nil || !strings.Contains(err.Error(), "yours alone") {
		s.Errorf("another's folder gave %v", err)
	}
	if _, err := s.bob.MakeDir(s.Context(), s.url+"/shared/a", 0o755); !errors.Is(err, fs.ErrPermission) {
		s.Errorf("writing the shared cache gave %v", err)
	}

	s.url += "/second"
	_, err = s.bob.MakeDir(s.Context(), s.url+"/staging", 0o777)
	s.must(err)
	_, err = s.bob.MakeDir(s.Context(), s.url+"/shared", 0o755)
	s.must(err)
	service := s.service()
	rig.Eventually(s, "the refusal of bob's roots", func() bool {
		own, shared := service.Dirs(s.Context(), "alice")
		return own == "" && shared == ""
	})
}

func testSharedCache(s *site) {
	service, text := s.service(), tarOf("public")
	alice, bob := s.stager(service, s.alice, "alice"), s.stager(service, s.bob, "bob")
	res := s.file("env.tar", text, resource.Archive, resource.Public)
	first := s.stage(alice, 1, res)
	_, _, err := (&resolve.Resolver{Files: s.bob, MaxEntries: 100}).All(s.Context(), []resource.Resource{first.Resource})
	s.must(err)
	service.Share(s.Context(), app(1), s.aliceID, []api.LocalResource{first})

	digits := sum(text)
	second := s.stage(bob, 2, res)
	if want := remote.Join(s.url, "shared", digits[:1], digits[1:2], digits[2:3], digits, "env.tar"); !first.ShouldBeUploaded || second.URL != want || second.ShouldBeUploaded {
		s.Fatalf("got %+v, and then %+v", first, second)
	}
	s.want(s.bob, second.URL, text)
	s.wantIndexed(second.Resource)
	if again := s.stage(alice, 3, res); again.Resource != first.Resource || again.ShouldBeUploaded {
		s.Errorf("alice's file has moved: %+v", again)
	}

	// A file under a false checksum is shared under its true one.
	honest := s.file("tool", "good", resource.File, resource.Public)
	planted := s.stage(alice, 4, honest)
	s.must(s.alice.RemoveAll(s.Context(), planted.URL))
	s.must(s.put(s.alice, planted.URL, "evil"))
	planted.Timestamp = 0
	service.Share(s.Context(), app(4), s.aliceID, []api.LocalResource{planted})
	s.want(s.bob, s.stage(bob, 5, honest).URL, "good")
	if got := s.stage(bob, 5, s.file("tool", "evil", resource.File, resource.Public)); !strings.HasPrefix(got.URL, s.url+"/shared/") {
		s.Errorf("got %v", got)
	}
}

func testCleaning(s *site) {
	alice := s.stager(s.service(), s.alice, "alice")
	var asked atomic.Int64
	rm := httptest.NewServer(httpd.JSON(func(*http.Request) ([]api.App, error) { asked.Add(1); return []api.App{{ID: app(1)}}, nil }))
	defer rm.Close()
	live := s.stage(alice, 1, s.file("live", "live", resource.File, ""))
	stale := s.stage(alice, 2, s.file("stale", "stale", resource.File, ""))
	used := s.file("used", "used", resource.File, "")
	s.stage(alice, 2, used)
	area := alice.Cluster.StagingDir + "/private"
	s.must(s.put(s.alice, area+"/.scratch/leftover", ""))
	s.age(s.alice, area)
	aged := s.stage(alice, 3, used)
	if time.Since(time.UnixMilli(aged.Timestamp)) < 24*time.Hour {
		s.Error("use has changed the file's timestamp")
	}
	for range 2 {
		s.must(alice.Clean(s.Context(), s.conf(), &api.Client{URL: rm.URL}))
	}
	s.want(s.alice, live.URL, "live")
	s.want(s.alice, aged.URL, "used")
	claims, _ := s.alice.List(s.Context(), area+"/.claims")
	scratch, _ := s.alice.List(s.Context(), area+"/.scratch")
	if s.exists(s.alice, stale.URL) || len(claims) != 2 || len(scratch) != 0 || asked.Load() != 1 {
		s.Errorf("after %d cleanings there are %d claims, %d leftovers, and perhaps the stale file", asked.Load(), len(claims), len(scratch))
	}

	// A submit waits for a cleaner, and uploads again what that one took.
	s.must(s.put(s.alice, area+"/.cleaning", ""))
	done := make(chan error)
	go func() {
		_, err := alice.Stage(s.Context(), app(4), []resource.Resource{used})
		done <- err
	}()
	rig.Eventually(s, "the claim", func() bool { return s.exists(s.alice, area+"/.claims/"+sum("used")+"."+string(app(4))) })
	time.Sleep(100 * time.Millisecond)
	s.must(s.alice.RemoveAll(s.Context(), area+"/"+sum("used")))
	s.must(s.alice.RemoveAll(s.Context(), area+"/.cleaning"))
	s.must(<-done)
	s.want(s.alice, aged.URL, "used")
}

func testSharedCleaning(s *site) {
	service := s.service()
	alice, bob := s.stager(service, s.alice, "alice"), s.stager(service, s.bob, "bob")
	shared := map[string]api.LocalResource{}
	for _, name := range []string{"live", "stale"} {
		res := s.file(name, name, resource.File, resource.Public)
		service.Share(s.Context(), app(2), s.aliceID, []api.LocalResource{s.stage(alice, 2, res)})
		shared[name] = s.stage(bob, 2, res)
	}
	service.Share(s.Context(), app(1), s.aliceID, []api.LocalResource{shared["live"]}) // a master that names the URL itself
	s.age(s.daemon, s.url+"/shared")
	s.service()
	rig.Eventually(s, "the cleaner", func() bool {
		claims, _ := s.daemon.List(s.Context(), s.url+"/shared/.claims")
		return len(claims) == 1 && !s.exists(s.bob, shared["stale"].URL)
	})
	s.want(s.bob, shared["live"].URL, "live")
}
