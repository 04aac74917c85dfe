package e2e

import "testing"

func TestDataNodeSASLIsIgnoredWithoutKerberos(t *testing.T) {
	n := newNode(t)
	run := n.Yarnfs("run", "--conf", cluster.ConfDir, "--local-dirs", n.Dir(), "-D", "dfs.data.transfer.protection=privacy")
	wantLines(t, run.Args("--files", n.put("whole", []byte("whole\n"))).Script("cat whole").Output(), "whole")
}
