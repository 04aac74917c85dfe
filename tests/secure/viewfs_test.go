package secure

import (
	"path"
	"strings"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// The mount has only the tokens that run gets, and a link that the job does not use must not get in their way.
func testViewFS(n *node) {
	file := strings.TrimPrefix(n.put("alice", "viewed"), n.cluster.URL)
	table := []string{
		"fs.viewfs.mounttable.t.link./home=" + n.cluster.URL + path.Dir(file),
		"fs.viewfs.mounttable.t.link./unused=s3a://bucket/",
	}
	mount := n.Mount(rig.MountOptions{Conf: n.cluster.ConfDir, Define: table})
	n.wantWords(mount.Run("-D", table[0], "-D", table[1], "--files", "viewfs://t/home/viewed", "cat", "viewed").Env(n.ticket("alice")))
}
