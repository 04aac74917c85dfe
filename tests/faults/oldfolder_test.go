package faults

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// The last release counted an index among a folder's files.
func TestFolderThatTheLastReleaseStoredKeepsItsIndex(t *testing.T) {
	t.Parallel()
	released := rig.ReleasedBinary(t, lastRelease)
	n := newNode(t)
	binary := filepath.Join(n.Dir(), "yarnfs")
	n.Command("install", released, binary).Output()
	n.mount = n.Mount(rig.MountOptions{Binary: binary})
	folder, file := n.Dir(), freshName(kib)
	rig.Check(t, os.WriteFile(filepath.Join(folder, file), contentOf(file), 0o644))
	rig.Check(t, os.WriteFile(filepath.Join(folder, ".a.tar.yarnfs-index"), []byte("index"), 0o644))
	job := n.reader("--files", folder+"#m")

	n.Command("install", rig.Binary(t), binary).Output()
	n.reload()
	job.read("m/" + file)
	equal(t, "the running job's index", n.Command("cat", job.path("m/.a.tar.yarnfs-index")).Output(), "index")
	equal(t, "what a new job sees", n.mount.Run("--files", folder+"#m", "--", "ls", "-A", "m/").Output(), file+"\n")
	equal(t, "what the job was told", job.finish(), "")
}
