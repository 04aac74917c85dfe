// Package slurm tests `yarnfs run` under the real srun.
package slurm

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

// Each task reads a part of the archive only when the task before it, and that task's run, have ended.
const task = `set -eu
	touch "started-$SLURM_PROCID"
	until [ "$(ls started-* | wc -l)" = 4 ]; do sleep 0.1; done
	before=$((SLURM_PROCID - 1))
	until [ $before = -1 ] || { [ -s "run-$before" ] && ! kill -0 "$(cat "run-$before")" 2>/dev/null; }; do sleep 0.1; done
	cmp "env/part$SLURM_PROCID" "$1/part$SLURM_PROCID"
	echo "$SLURM_PROCID $(hostname)" >"result-$SLURM_PROCID"
	echo $PPID >"run-$SLURM_PROCID"`

func TestTasksOnTwoNodesShareADirectory(t *testing.T) {
	soak.Only(t)
	rig.Need(t, "slurmctld", "slurmd", "srun", "ip")
	r := rig.NewRootless(t)
	tree, work := r.Dir(), r.Dir()
	r.Bash(`for n in 0 1 2 3; do head -c 2M /dev/urandom >"$1/part$n"; done; tar -czf env.tar.gz -C "$1" .; yarnfs index env.tar.gz`, tree).In(work).Output()
	script, err := os.ReadFile("testdata/cluster")
	rig.Check(t, err)

	result := r.Command("unshare", "--mount", "--net", "--uts", "--pid", "--fork", "--kill-child", "--mount-proc").
		Args("bash", r.File("cluster", script), r.Dir(), r.Root, rig.Binary(t)).
		// Without a home that it can write, as with one on NFS, each node has its cache among its temporary files.
		Args("env", "-u", "TMPDIR", "HOME=/").
		Args("srun", "--nodes", "2", "--ntasks-per-node", "2", "--distribution", "cyclic", "yarnfs", "run", "--workdir", ".", "--fill", "none").
		Args("--archives", "env.tar.gz#env", "--", "bash", "-c", task, "bash", tree).As(0).In(work).Run().Want(0)
	if result.Stderr != "" {
		t.Errorf("the job has complained: %s", result.Stderr)
	}
	if got, want := r.Bash(`cat result-*`).In(work).Output(), "0 node1\n1 node2\n2 node1\n3 node2\n"; got != want {
		t.Errorf("the results are %q, want %q", got, want)
	}
	left, err := filepath.Glob(filepath.Join(work, "*"))
	rig.Check(t, err)
	if slices.ContainsFunc(left, func(name string) bool { return filepath.Base(name) == "env" || strings.Contains(name, "yarnfs-links") }) {
		t.Errorf("links are left among %q", left)
	}
}
