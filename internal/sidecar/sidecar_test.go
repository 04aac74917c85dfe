package sidecar

import (
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"testing/iotest"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/local"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func newArchive(t *testing.T, mode fs.FileMode) (remote.FS, remote.Info) {
	files := new(local.Backend)
	t.Cleanup(files.Close)
	src, err := remote.Client{scheme.File: files}.Open(&url.URL{Scheme: "file"}, remote.Identity{UID: uint32(os.Geteuid())})
	check.OK(t, err)
	name := filepath.Join(t.TempDir(), "a.tgz")
	check.OK(t, errors.Join(os.WriteFile(name, nil, 0o600), os.Chmod(name, mode)))
	archive, err := src.Stat(t.Context(), name)
	check.OK(t, err)
	return src, archive
}

func TestSidecarIsNoMoreReadableThanItsArchive(t *testing.T) {
	for mode, want := range map[fs.FileMode]fs.FileMode{0o777: 0o644, 0o640: 0o640, 0o600: 0o600} {
		src, archive := newArchive(t, mode)
		check.OK(t, Trust{}.Publish(t.Context(), src, archive, Pack, strings.NewReader("pack"), nil))
		found, err := Trust{}.Find(t.Context(), src, archive, Pack)
		check.OK(t, err)
		check.Equal(t, "the sidecar", [2]any{filepath.Base(found.Path), found.Mode}, [2]any{".a.tgz.yarnfs-pack", want})

		archive.Mode = 0o600
		_, err = Trust{}.Find(t.Context(), src, archive, Pack)
		check.Equal(t, "it is untrusted once the archive is closed", errors.As(err, new(Untrusted)), want != 0o600)
	}
}

func TestFailedUploadLeavesNothingAndBlamesADeletedArchive(t *testing.T) {
	src, archive := newArchive(t, 0o644)
	failure := errors.New("the block does not exist")
	check.Error(t, Trust{}.Publish(t.Context(), src, archive, Index, iotest.ErrReader(failure), nil), failure)
	check.Error(t, Trust{}.Publish(t.Context(), src, archive, Index, strings.NewReader("index"), func() error { return failure }), failure)
	check.OK(t, os.Remove(archive.Path))
	check.Error(t, Trust{}.Publish(t.Context(), src, archive, Index, iotest.ErrReader(failure), nil), fs.ErrNotExist)
	left, _ := os.ReadDir(filepath.Dir(archive.Path))
	check.Equal(t, "files left", len(left), 0)
}
