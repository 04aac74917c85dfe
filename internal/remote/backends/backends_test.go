package backends

import (
	"net/url"
	"testing"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

func TestEachSchemeHasABackend(t *testing.T) {
	set, err := New(hadoopconf.FromMap(nil), nil)
	check.OK(t, err)
	defer set.Close()
	check.Equal(t, "backends", len(set.Client), len(scheme.All))
	for _, s := range scheme.All {
		u := &url.URL{Scheme: s.Name, Host: "localhost", Path: "/a b"}
		opened, err := set.Open(u, remote.Identity{})
		check.OK(t, err)
		check.Equal(t, "URL", opened.URL(u.Path), u.String())
	}
	_, err = set.Open(&url.URL{Scheme: "s3a", Host: "bucket"}, remote.Identity{})
	check.Error(t, err, nil, "s3a://bucket", "use hdfs:// or viewfs:// or file://")
	_, err = set.Open(&url.URL{Scheme: "file", Host: "host"}, remote.Identity{})
	check.Error(t, err, remote.ErrUnsupported, "file:///")
}
