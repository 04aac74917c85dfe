package faults

import (
	"fmt"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// wantLayersCharged compares the charge with du, and returns it.
func (n *node) wantLayersCharged() int64 {
	n.t.Helper()
	n.gc()
	total := n.Bash(`shopt -s nullglob; du -scB1 /dev/null "$1"/yarnfs/layers/* | tail -1 | cut -f1`, n.mount.LocalDirs[0]).Output()
	charged := n.mount.Stats().LayerBytes
	equal(n.t, "the layers' bytes", fmt.Sprintln(charged), total)
	return charged
}

func TestLayersAndBytecodeCountByTheirBlocks(t *testing.T) {
	n := localNode(t, targetKey+"4")
	dir := n.Dir()
	n.Bash(`mkdir pkg; touch pkg/m.py; zip -qr env.zip pkg`).In(dir).Output()
	lease := func(id string) string {
		granted, err := n.mount.Client.Lease(n.mount.Context(), id, control.LeaseRequest{Fill: resource.FillEager,
			Resources: []resource.Resource{{URL: "file://" + dir + "/env.zip", Type: resource.Archive}}})
		rig.Check(t, err)
		return granted.Resources[0].Path
	}
	compile := func(id, size string) {
		n.Bash(`cd "$1/pkg"; mkdir -p __pycache__; head -c $3 /dev/zero >__pycache__/m.$2.pyc`, lease(id), id, size).Output()
	}
	n.Bash(`cd "$1"; for i in {1..100}; do echo >tiny$i; ln tiny$i link$i; done; truncate -s 1G sparse`, lease("holder")).Output()
	held := n.wantLayersCharged()

	// The second bytecode shares a file with the first, on which a layer still lies.
	compile("a", "1M")
	n.release("a")
	lease("on the first")
	compile("b", "1M")
	n.release("b")
	equal(t, "MiB of bytecode", (n.wantLayersCharged()-held)/mib, 2)
	n.release("on the first")

	// The resource is leased, and so only its bytecode can go.
	compile("c", "3M")
	n.release("c")
	equal(t, "the bytes past the target", n.wantLayersCharged(), held)
}
