// Package setups tests yarnfs against HDFS as large installations run it: with Routers, erasure coding,
// encryption and SSDs. The contract of all file systems runs on each, and Hadoop's own client is the oracle.
package setups

import (
	"fmt"
	"log/slog"
	"net/url"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/backends"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const (
	kib = 1 << 10
	mib = 1 << 20

	exitFailed = 125
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// site is a running cluster, and Hadoop's client of it.
type site struct {
	*hadooptest.Cluster
	opts hadooptest.Options
	java *hadooptest.Shell
	dirs atomic.Int64
}

func newSite(t *testing.T, opts hadooptest.Options) *site {
	t.Helper()
	rig.Binary(t)
	if opts.Site == nil {
		opts.Site = map[string]string{}
	}
	opts.Site["dfs.blocksize"] = fmt.Sprint(remotetest.BlockSize)
	opts.Site["dfs.ls.limit"] = "10"
	s := &site{Cluster: hadooptest.New(t, opts), opts: opts}
	s.java = s.Shell(t)
	if opts.Secure {
		t.Setenv("KRB5_CONFIG", s.Krb5Conf())
		t.Setenv("KRB5CCNAME", "FILE:"+s.CCache("hdfs"))
	}
	return s
}

func (s *site) fs(t *testing.T, args ...string) {
	t.Helper()
	rig.Check(t, s.java.Run(hadooptest.FsShell, args...))
}

// newDir makes an empty folder that anyone may enter.
func (s *site) newDir(t *testing.T, parent string) string {
	t.Helper()
	dir := filepath.Join(parent, fmt.Sprint("dir", s.dirs.Add(1)))
	s.fs(t, "-mkdir", "-p", dir)
	return dir
}

// upload runs a command of FsShell's on a local file with the data, and on name.
func (s *site) upload(t *testing.T, name string, data []byte, command ...string) error {
	local := filepath.Join(t.TempDir(), "data")
	rig.Check(t, os.WriteFile(local, data, 0o644))
	return s.java.Run(hadooptest.FsShell, append(command, local, name)...)
}

func (s *site) put(t *testing.T, name string, data []byte, options ...string) {
	t.Helper()
	rig.Check(t, s.upload(t, name, data, append(options, "-put", "-d")...))
}

func (s *site) get(t *testing.T, name string) ([]byte, error) {
	local := filepath.Join(t.TempDir(), "data")
	if err := s.java.Run(hadooptest.FsShell, "-get", name, local); err != nil {
		return nil, err
	}
	return os.ReadFile(local)
}

// open returns a new client, which knows nothing of earlier faults.
func (s *site) open(t *testing.T, who remote.Identity, overrides ...string) remote.ReadWriter {
	t.Helper()
	conf, err := hadoopconf.Load(s.ConfDir, overrides)
	rig.Check(t, err)
	sources, err := backends.New(conf, slog.New(slog.NewTextHandler(t.Output(), nil)))
	rig.Check(t, err)
	t.Cleanup(sources.Close)
	u, err := url.Parse(s.URL)
	rig.Check(t, err)
	fsys, err := sources.HDFS.Open(u, who)
	rig.Check(t, err)
	return fsys
}

func (s *site) superuser(t *testing.T) remote.Identity {
	if s.opts.Secure {
		return remote.Identity{User: "hdfs", OwnLogin: true}
	}
	return remotetest.Me(t)
}

// stranger has only what a job has.
func (s *site) stranger(t *testing.T) remote.Identity {
	if !s.opts.Secure {
		return remotetest.Stranger
	}
	tokens, err := os.ReadFile(s.TokenFile("bob"))
	rig.Check(t, err)
	return remote.Identity{User: "bob", Tokens: tokens}
}

// newRig runs its commands as the superuser.
func (s *site) newRig(t *testing.T) *rig.Rig {
	r := rig.New(t)
	r.Env = append(r.Env, "HADOOP_CONF_DIR="+s.ConfDir)
	if s.opts.Secure {
		r.Env = append(r.Env, "KRB5_CONFIG="+s.Krb5Conf(), "KRB5CCNAME=FILE:"+s.CCache("hdfs"))
	}
	return r
}
