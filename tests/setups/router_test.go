package setups

import (
	"errors"
	"fmt"
	"io/fs"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestRouter(t *testing.T) {
	sites := map[string]hadooptest.Options{"Kerberos": {Router: true, Secure: true, KMS: true, DataProtection: "integrity"}}
	if soak.On() {
		sites["simple"] = hadooptest.Options{Router: true, KMS: true}
	}
	for name, opts := range sites {
		t.Run(name, func(t *testing.T) {
			s, facts := newSite(t, opts), []string{"a Router"}
			if opts.Secure {
				facts = append(facts, "DataNode SASL (integrity)")
			}
			t.Run("twins", s.testTwinsOnTwoNameservices)
			t.Run("audit", s.testAuditLog)
			s.check(t, setup{dir: "/data/plain", facts: facts}, setup{dir: "/data/zone", zoneBits: 128, facts: []string{"128-bit key"}})
			if soak.On() {
				s.check(t, setup{dir: "/first", facts: facts})
				t.Run("several destinations", s.testSeveralDestinations)
			}
		})
	}
}

// testTwinsOnTwoNameservices makes two files that differ in nothing but their nameservice and their bytes.
func (s *site) testTwinsOnTwoNameservices(t *testing.T) {
	fsys := s.open(t, s.superuser(t))
	next := func(dir string) uint64 { return remotetest.Stat(t, fsys, s.newDir(t, dir)).FileID }
	for first, second := next("/"), next("/data"); first != second; {
		if first < second {
			first = next("/")
		} else {
			second = next("/data")
		}
	}
	s.put(t, "/twin", []byte("wrong"))
	s.put(t, "/data/twin", []byte("right"))
	s.fs(t, "-touch", "-m", "-t", "20200101:000000", "/twin", "/data/twin")
	decoy, file := remotetest.Stat(t, fsys, "/twin"), remotetest.Stat(t, fsys, "/data/twin")
	check.Equal(t, "the other file's version", decoy.Version(), file.Version())
	remotetest.WantContent(t, fsys, decoy, []byte("wrong"))
	remotetest.WantContent(t, fsys, file, []byte("right"))

	s.fs(t, "-rm", file.Path)
	remotetest.WantError(t, fsys.Verify(t.Context(), file), remote.ErrChanged)
	_, err := remotetest.ReadRange(t, fsys, file, 0, file.Size)
	remotetest.WantError(t, err, fs.ErrNotExist)
}

func (s *site) testAuditLog(t *testing.T) {
	name, who := s.newDir(t, "/data")+"/audited", s.stranger(t)
	s.put(t, name, []byte("words"))
	fsys := s.open(t, who)
	remotetest.WantContent(t, fsys, remotetest.Stat(t, fsys, name), []byte("words"))
	var opens []string
	rig.Eventually(t, "the open is in the audit log", func() bool {
		for line := range strings.Lines(s.Nameservice(1).Log("namenode")) {
			if strings.Contains(line, fmt.Sprintf("cmd=open\tsrc=%s\t", name)) {
				opens = append(opens, line)
			}
		}
		return opens != nil
	})
	check.Equal(t, "opens", len(opens), 1)
	rig.Mentions(t, opens[0], "ugi="+who.User)
}

// testSeveralDestinations has a mount point whose calls each go to either nameservice.
func (s *site) testSeveralDestinations(t *testing.T) {
	first, second := s.Nameservice(0), s.Nameservice(1)
	rig.Check(t, errors.Join(first.Put("/random/both", []byte("copy")), second.Put("/random/both", []byte("copy"))))
	rig.Check(t, second.Put("/random/one", []byte("words")))
	rig.Check(t, s.AddMountPoint("/random", "ns0,ns1", "/random", "-order", "RANDOM"))
	fsys := s.open(t, s.superuser(t))
	rig.Eventually(t, "the Router has the mount point", func() bool {
		_, err := fsys.Stat(t.Context(), "/random/one")
		return err == nil
	})
	both, one := remotetest.Stat(t, fsys, "/random/both"), remotetest.Stat(t, fsys, "/random/one")
	for range 20 {
		check.OK(t, errors.Join(fsys.CheckRead(t.Context(), both), fsys.Verify(t.Context(), both)))
		remotetest.WantContent(t, fsys, both, []byte("copy"))
	}

	rig.Check(t, second.StopDaemon("namenode"))
	outcomes := make(chan error, 2)
	go func() { outcomes <- fsys.Verify(t.Context(), one) }()
	go func() { outcomes <- remotetest.CheckRangeIs(t, fsys, one, []byte("words"), 0, one.Size) }()
	check.OK(t, errors.Join(second.StartDaemon("namenode"), <-outcomes, <-outcomes))
}

// Hadoop's client cannot read there either.
func TestWireEncryptionThroughARouterIsRefusedByName(t *testing.T) {
	soak.Only(t)
	s := newSite(t, hadooptest.Options{Router: true, DaemonSite: map[string]string{
		"dfs.block.access.token.enable": "true", "dfs.encrypt.data.transfer": "true",
	}})
	rig.Check(t, s.Put("/data/file", []byte("words")))
	_, err := s.get(t, "/data/file")
	check.Error(t, err, nil, "getDataEncryptionKey")
	fsys := s.open(t, s.superuser(t))
	err = fsys.CheckRead(t.Context(), remotetest.Stat(t, fsys, "/data/file"))
	remotetest.WantError(t, err, remote.ErrUnsupported, "dfs.encrypt.data.transfer through a Router")
}
