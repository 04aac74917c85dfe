package resolve

import (
	"context"
	"errors"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
)

func TestAllSettlesWildcardsTimesAndVisibility(t *testing.T) {
	check := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	dir, err := os.MkdirTemp("/tmp", "yarnfs-pin-") // every ancestor must be open to all
	check(err)
	defer os.RemoveAll(dir)
	check(os.Chmod(dir, 0o755))
	for name, mode := range map[string]os.FileMode{"open": 0o644, "shut": 0o600} {
		path := filepath.Join(dir, name)
		check(os.WriteFile(path, nil, mode))
		check(os.Chmod(path, mode))
		check(os.Chtimes(path, time.Time{}, time.UnixMilli(1234)))
	}
	client, err := backends.New(hadoopconf.FromMap(nil), nil)
	check(err)
	defer client.Close()
	who, err := remote.Self()
	check(err)
	got, _, err := (&Resolver{Files: client.As(who), MaxEntries: 10}).All(t.Context(), []resource.Resource{{URL: "file://" + dir + "/*", Type: resource.File}})
	check(err)
	if want := []resource.Resource{
		{URL: "file://" + dir + "/open", Link: "open", Type: resource.File, Visibility: resource.Public, Timestamp: 1234},
		{URL: "file://" + dir + "/shut", Link: "shut", Type: resource.File, Visibility: resource.Private, Timestamp: 1234},
	}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

// stubborn answers whatever has become of the context, as a client may that has the reply at hand.
type stubborn struct {
	remote.ReadWriter
	afterStat func()
}

func (s stubborn) Open(*url.URL, remote.Identity) (remote.ReadWriter, error) { return s, nil }

func (s stubborn) Stat(_ context.Context, name string) (remote.Info, error) {
	s.afterStat()
	return remote.Info{Path: name, Mode: 0o600}, nil
}

func (stubborn) CheckRead(context.Context, remote.Info) error { return fs.ErrPermission }

func TestCancelledCheckProvesNoRightToRead(t *testing.T) {
	ctx, cancel := context.WithCancel(t.Context())
	r := Resolver{Files: remote.Client{scheme.File: stubborn{afterStat: cancel}}.As(remote.Identity{}), MaxEntries: 1}
	_, err := r.Check(ctx, resource.Resource{URL: "file:///secret", Type: resource.File, Visibility: resource.Private})
	if !errors.Is(err, context.Canceled) {
		t.Errorf("got the error %v", err)
	}
}
