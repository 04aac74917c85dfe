package e2e

import (
	"testing"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestNoJobStartsOnBytesThatCannotBeHad(t *testing.T) {
	n := newNode(t)
	whole := n.put("whole", []byte("whole\n"))
	n.put("dir/part", []byte("part\n"))
	unreadable := [][]string{
		{"--files", n.put("app.jar", []byte("jar\n"))},
		{"--files", n.url("dir")},
		{"--archives", n.putFile(packed(n.Rig, "a.zip", twoFiles))},
	}
	// The long timeout shows that the refusal does not wait for it.
	dirs := n.Dir()
	run := func(flags ...string) *rig.Command {
		return n.Yarnfs("run", "--conf", cluster.ConfDir, "--local-dirs", dirs, "-D", "yarnfs.source.timeout=1d").Args(flags...)
	}
	run("--fill", "eager", "--files", whole).Script("true").Output()
	mismatch := []string{"-D", "dfs.data.transfer.protection=privacy", "-D", "yarnfs.source.stall-timeout=1s"}
	wantLines(t, run(mismatch...).Args("--files", whole).Script("cat whole").Output(), "whole")

	var jobs []*rig.Process
	for _, flags := range unreadable {
		jobs = append(jobs, run(mismatch...).Args(flags...).Script("echo started").Start())
	}
	for _, job := range jobs {
		result := job.Wait().Want(exitFailed, "no DataNode gives a byte", "dfs.data.transfer.protection")
		equal(t, "the job's output", result.Stdout, "")
	}
}
