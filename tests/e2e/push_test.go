package e2e

import (
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestPushOfAFolderInUse(t *testing.T) {
	n := newNode(t)
	push := func(version string) *rig.Command {
		dir := n.Dir()
		n.Bash(`mkdir -p blobs model/{empty,sub}; echo "$1" >blobs/1; ln -s ../../blobs/1 model/sub/weights; echo "$1" >'model/a #1'
			tar -czf model/env.tgz -C blobs 1`, version).In(dir).Output()
		return n.Yarnfs("push", "model", "model/a #1", n.url("models")).In(dir)
	}
	rig.Mentions(t, push("old").Output(), n.url("models/model/.env.tgz.yarnfs-index"), n.url("models/a%20%231"))
	flags, script := []string{"--files", n.url("models/model"), "--archives", n.url("models/model/env.tgz")}, `cat model/sub/weights model/a* env.tgz/1; ls model`
	job := n.lazily(flags...).Hold()
	push("new").Output()
	wantLines(t, job.Bash(script).Output(), "old old old a #1 empty env.tgz sub")
	wantLines(t, n.lazily(flags...).Script(script).Output(), "new new new a #1 empty env.tgz sub")

	// HDFS takes no colon in a name.
	before := strings.Join(hdfsNames(t, n.remote("models")), " ")
	n.Yarnfs("push", n.File("fine", nil), n.File("a:b", nil), n.url("models")).Run().Want(1, "a:b")
	equal(t, "the folder after a failed push", strings.Join(hdfsNames(t, n.remote("models")), " "), before)
}

func TestPublishersAreWarnedOfAnAuthoriserByPath(t *testing.T) {
	n := newNode(t)
	ranger := "-Ddfs.namenode.inode.attributes.provider.class=org.apache.ranger.authorization.hadoop.RangerHdfsAuthorizer"
	n.Yarnfs("push", ranger, packed(n.Rig, "a.tgz", "touch a"), n.url("")).Run().Want(0, "authorises by path")
	n.Yarnfs("index", ranger, n.url("a.tgz")).Run().Want(0, "authorises by path")
	equal(t, "the warnings for a plain file", n.Yarnfs("push", ranger, n.File("plain", nil), n.url("")).Run().Want(0).Stderr, "")
}
