package prepare

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/local"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
	"github.com/yarnfs/yarnfs/internal/resolve"
	"github.com/yarnfs/yarnfs/internal/sidecar"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
)

// site is a local directory to push to. Its file system may act before the rename that puts an upload in place.
type site struct {
	remote.ReadWriter
	t          *testing.T
	dir, name  string
	keys       map[string]string
	hasLinks   bool
	beforeSwap func() error
	// beforeRemove may delay or fail a removal.
	beforeRemove func(context.Context) error
}

func newSite(t *testing.T, hasLinks bool) *site {
	backend := new(local.Backend)
	t.Cleanup(backend.Close)
	inner, err := backend.Open(&url.URL{}, remotetest.Me(t))
	check.OK(t, err)
	dir := t.TempDir()
	return &site{ReadWriter: inner, t: t, dir: dir, name: dir + "/app", hasLinks: hasLinks}
}

func (s *site) Open(*url.URL, remote.Identity) (remote.ReadWriter, error) { return s, nil }

func (s *site) Link(ctx context.Context, from, to string) error {
	if !s.hasLinks {
		return fs.ErrPermission
	}
	return s.ReadWriter.(remote.Linker).Link(ctx, from, to)
}

func (s *site) Rename(ctx context.Context, from, to string) error {
	if s.beforeSwap != nil && to == s.name && strings.Contains(from, "upload") && !strings.Contains(from, ".yarnfs-old-") {
		if err := s.beforeSwap(); err != nil {
			return err
		}
	}
	return s.ReadWriter.Rename(ctx, from, to)
}

func (s *site) RemoveAll(ctx context.Context, name string) error {
	if s.beforeRemove != nil {
		if err := s.beforeRemove(ctx); err != nil {
			return err
		}
	}
	return s.ReadWriter.RemoveAll(ctx, name)
}

func (s *site) files() remote.Files { return remote.Client{scheme.File: s}.As(remote.Identity{}) }

func (s *site) fs() remote.FS {
	on, _, err := s.files().At("file://" + s.name)
	check.OK(s.t, err)
	return on
}

func (s *site) tryPush(ctx context.Context, content string) error {
	from := filepath.Join(s.t.TempDir(), "from")
	check.OK(s.t, os.WriteFile(from, []byte(content), 0o640))
	p, err := New(hadoopconf.FromMap(s.keys), s.files(), nil)
	check.OK(s.t, err)
	_, err = p.Push(ctx, []string{"file://" + from}, "file://"+s.name)
	return err
}

func (s *site) push(content string) remote.Info {
	s.t.Helper()
	check.OK(s.t, s.tryPush(s.t.Context(), content))
	return remotetest.Stat(s.t, s, s.name)
}

func (s *site) wantReadable(file remote.Info, content string) {
	s.t.Helper()
	remotetest.WantContent(s.t, s, file, []byte(content))
	check.OK(s.t, s.Verify(s.t.Context(), file))
}

func (s *site) wantEntries(count int) {
	s.t.Helper()
	entries, err := os.ReadDir(s.dir)
	check.OK(s.t, err)
	check.Equal(s.t, "the entries of the directory", len(entries), count)
}

func TestOldVersionsStayUntilTheirTimeIsUp(t *testing.T) {
	for _, hasLinks := range []bool{true, false} {
		s := newSite(t, hasLinks)
		first := s.push("first")
		s.beforeSwap = func() error {
			_, err := os.Stat(s.name)
			check.Equal(t, "the name is there during the push", err == nil, hasLinks)
			s.wantReadable(first, "first")
			return nil
		}
		second := s.push("second")
		s.wantReadable(first, "first")
		check.Equal(t, "the old file's mode", remotetest.Stat(t, s, remote.AsidePath(first)).Mode, first.Mode)
		parts, err := resolve.List(t.Context(), s.fs(), remotetest.Stat(t, s, s.dir), 10)
		check.OK(t, err)
		check.Equal(t, "the parts of the directory as a resource", len(parts), 2)

		longAgo := time.Now().Add(-25 * time.Hour)
		check.OK(t, os.Mkdir(s.dir+"/.yarnfs-old-notes", 0o755))
		check.OK(t, os.Chtimes(s.dir+"/.yarnfs-old-notes", longAgo, longAgo))
		check.OK(t, os.Chtimes(filepath.Dir(remote.AsidePath(first)), longAgo, longAgo))
		s.push("third")
		check.Error(t, s.Verify(t.Context(), first), remote.ErrChanged)
		s.wantReadable(second, "second")
		s.wantEntries(3)
	}
}

func TestFailedPushLeavesTheOldVersionInPlace(t *testing.T) {
	for _, hasLinks := range []bool{true, false} {
		s := newSite(t, hasLinks)
		old := s.push("old")
		check.OK(t, os.WriteFile(sidecar.Pack.Path(s.name), nil, 0o600))
		ctx, cancel := context.WithCancel(t.Context())
		s.beforeSwap = func() error {
			cancel()
			return nil
		}
		check.Error(t, s.tryPush(ctx, "new"), context.Canceled)
		remotetest.WantContent(t, s, old, []byte("old"))
		check.Equal(t, "the directory", s.tree(), ".app.yarnfs-pack= app=old")
	}
}

func TestNoOldSidecarLiesBesideTheNewFile(t *testing.T) {
	for keep, entries := range map[string]int{"1d": 2, "0": 1} {
		s := newSite(t, true)
		s.keys = map[string]string{keepOldKey: keep}
		old := s.push("old")
		publish := func(kind sidecar.Kind) error {
			return sidecar.Trust{}.Publish(t.Context(), s.fs(), old, kind, strings.NewReader("old"), nil)
		}
		check.OK(t, errors.Join(publish(sidecar.Index), publish(sidecar.Pack)))
		s.push("new")
		check.Error(t, publish(sidecar.Pack), remote.ErrChanged)
		s.wantEntries(entries)
	}
}

func TestRewrittenVersionIsNotFoundAside(t *testing.T) {
	s := newSite(t, true)
	leased := s.push("aaa")
	check.Eventually(t, "the change time differs", func() bool {
		check.OK(t, os.WriteFile(s.name, []byte("bbb"), 0))
		check.OK(t, os.Chtimes(s.name, leased.ModTime, leased.ModTime))
		return remotetest.Stat(t, s, s.name).ChangeTime != leased.ChangeTime
	})
	s.push("new")
	check.Error(t, s.Verify(t.Context(), leased), remote.ErrChanged)
}

func TestPushFollowsNoPlantedSymlink(t *testing.T) {
	s := newSite(t, true)
	old := s.push("old")
	check.OK(t, os.Symlink(t.TempDir(), filepath.Dir(remote.AsidePath(old))))
	check.Error(t, s.tryPush(t.Context(), "new"), nil, "symlink", keepOldKey)
	s.wantReadable(old, "old")
}
