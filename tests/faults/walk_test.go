package faults

import (
	"os"
	"testing"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestMountKeepsOutOfDirsThatTheNodeManagerWalks(t *testing.T) {
	t.Parallel()
	const key = "yarn.nodemanager.disk-health-checker.working-dir-content-accessibility-validation.enabled"
	r := rig.New(t)
	theirs := r.Dir()
	define := []string{key + "=true", "yarn.nodemanager.local-dirs=" + theirs}
	r.Yarnfs("mount", r.Dir(), "--socket", r.Dir()+"/s", "-D", define[0], "-D", define[1]).Run().Want(1, key, theirs, "--local-dirs")
	r.Mount(rig.MountOptions{Define: define}).Stop()
	made, err := os.ReadDir(theirs)
	rig.Check(t, err)
	equal(t, "what was made in the NodeManager's dir", len(made), 0)
}
