package setups

import (
	"fmt"
	"path/filepath"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/remotetest"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// setup is a folder whose files are all stored or reached in one special way.
type setup struct {
	dir string
	// policy is that of erasure coding, and storage a storage policy.
	policy, storage string
	zoneBits        int
	// facts are what doctor must say of it.
	facts []string
}

func (s *site) prepare(t *testing.T, u setup) {
	t.Helper()
	s.fs(t, "-mkdir", "-p", u.dir)
	if u.zoneBits > 0 {
		rig.Check(t, s.MakeZone(u.dir, u.zoneBits))
	}
	if u.policy != "" {
		rig.Check(t, s.java.Run(hadooptest.ECAdmin, "-enablePolicy", "-policy", u.policy))
		rig.Check(t, s.java.Run(hadooptest.ECAdmin, "-setPolicy", "-path", u.dir, "-policy", u.policy))
	}
	if u.storage != "" {
		rig.Check(t, s.java.Run(hadooptest.StoragePolicyAdmin, "-setStoragePolicy", "-path", u.dir, "-policy", u.storage))
	}
}

// check holds each setup to the contract of all file systems, and to what a user does there.
func (s *site) check(t *testing.T, setups ...setup) {
	for _, u := range setups {
		t.Run(strings.ReplaceAll(u.dir[1:], "/", "-"), func(t *testing.T) {
			s.prepare(t, u)
			t.Run("contract", func(t *testing.T) {
				remotetest.Run(t, func(t *testing.T) remotetest.Subject { return s.subject(t, u) })
			})
			t.Run("commands", func(t *testing.T) { s.testCommands(t, u) })
		})
	}
}

func (s *site) subject(t *testing.T, u setup) remotetest.Subject {
	me := s.superuser(t)
	subject := remotetest.Subject{
		ReadWriter: s.open(t, me), User: me.User, Dir: s.newDir(t, u.dir), URL: s.URL, Encrypted: u.zoneBits > 0,
		AsStranger: func(t *testing.T) remote.ReadWriter { return s.open(t, s.stranger(t)) },
		Put:        func(name string, data []byte) error { return s.upload(t, name, data, "-put", "-d") },
		Get:        func(name string) ([]byte, error) { return s.get(t, name) },
		Append:     func(name string, data []byte) error { return s.upload(t, name, data, "-appendToFile") },
		Truncate: func(name string, size int64) error {
			return s.java.Run(hadooptest.FsShell, "-truncate", "-w", fmt.Sprint(size), name)
		},
	}
	if u.policy != "" {
		// A striped file can only get a new group, which leaves a short one in its middle.
		subject.Append = func(name string, data []byte) error { return s.upload(t, name, data, "-appendToFile", "-n") }
		subject.Truncate = nil
	}
	return subject
}

// testCommands runs a job on an archive and a file that Hadoop has stored, and on an archive that yarnfs has pushed.
func (s *site) testCommands(t *testing.T, u setup) {
	r, dir := s.newRig(t), s.newDir(t, u.dir)
	data := remotetest.RandomBytes(1, 3*mib+5)
	local := r.File("data", data)
	archive := filepath.Join(r.Dir(), "env.tar.gz")
	r.Bash(`tar -czf "$1" -C "$2" data`, archive, filepath.Dir(local)).Output()
	s.fs(t, "-put", local, archive, dir)
	r.Yarnfs("index", s.URL+dir+"/env.tar.gz").Output()
	r.Yarnfs("push", archive, s.URL+dir+"/pushed.tar.gz").Output()

	job := r.Yarnfs("run", "--local-dirs", r.Dir(), "--fill", "none", "--files", s.URL+dir+"/data").
		Args("--archives", s.URL+dir+"/env.tar.gz#env,"+s.URL+dir+"/pushed.tar.gz#pushed").
		Script(`echo begun; read -r; for copy in data env/data pushed/data; do cmp "$copy" "$1"; done`, local).Start()
	job.Await("begun")
	r.Yarnfs("doctor", "--timeout=2m", "-D", rig.AnyDiskWillDo, "--local-dirs", r.Dir(), s.URL+dir+"/data").Diagnose().Passes().
		Has("sources", "ok", append([]string{"/data can be read"}, u.facts...)...)
	// The job has yet to read the version that this replaces.
	r.Yarnfs("push", r.File("data", []byte("next")), s.URL+dir+"/data").Output()
	job.Send("\n")
	job.Wait().Want(0)
}
