package e2e

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// asEachUser runs a test of `yarnfs run` on its own mount as an ordinary user, and in the long form as root.
func asEachUser(t *testing.T, test func(t *testing.T, r *rig.Rig)) {
	t.Parallel()
	rigs := map[string]func(testing.TB) *rig.Rig{"ordinary": rig.NewRootless, "root": rig.New}
	for _, name := range some(1, "ordinary", "root") {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := rigs[name](t)
			test(t, r)
			wantNothingLeft(t, r)
		})
	}
}

// wantNothingLeft allows for a keeper that is just exiting, but for no mount or file.
func wantNothingLeft(t *testing.T, r *rig.Rig) {
	t.Helper()
	if points := r.MountPoints(); len(points) > 0 {
		t.Fatalf("still mounted: %v", points)
	}
	rig.Eventually(t, "all processes to end", func() bool { return len(r.Processes()) == 0 })
	equal(t, "leftovers", fmt.Sprint(r.Leftovers()), "[]")
}

func TestRunPassesOnStreamsAndWords(t *testing.T) {
	asEachUser(t, func(t *testing.T, r *rig.Rig) {
		archive := packed(r, "a.zip", twoFiles)
		p := r.Yarnfs("run", "--archives", archive+"#x").Env("WORD=kept").
			Script(`cat x/small -; printf '[%s]' "$@" "$WORD"; id -u >&2; dirname "$PWD" >&2; ls /proc/self/fd >&2; exit 7`, "a b", "", "--fill", "*").Start()
		p.Send("typed\n")
		result := p.Finish().Want(7)
		equal(t, "stdout", result.Stdout, "hello\ntyped\n[a b][][--fill][*][kept]")
		equal(t, "the uid, place and descriptors", result.Stderr, r.Bash(`id -u; echo "$TMPDIR"; ls /proc/self/fd`).Output())

		_, err := os.Stat(filepath.Join(r.Home, ".cache/yarnfs/filecache"))
		rig.Check(t, err)
		// A mount that held the pipe would keep cat waiting.
		wantLines(t, r.Bash(`yarnfs run echo piped 2>&1 | cat`).Output(), "piped")
	})
}

func TestRunExitStatuses(t *testing.T) {
	asEachUser(t, func(t *testing.T, r *rig.Rig) {
		script := r.File("script", []byte("exit 3\n"))
		r.Yarnfs("run", "--files", script, "./script").Run().Want(3)
		r.Yarnfs("run", "--files", script+".missing", "true").Run().Want(exitFailed, script+".missing")
		r.Yarnfs("run", script).Run().Want(126, script, "permission denied")
		r.Yarnfs("run", "no-such-program").Run().Want(127, "no-such-program", "not found")
		r.Yarnfs("run").Script(`kill -KILL $$`).Run().Want(128 + int(syscall.SIGKILL))
		r.Yarnfs("run", "true").Env("TMPDIR="+r.Root+"/missing").Run().Want(exitFailed, "$TMPDIR", r.Root+"/missing")
		r.Yarnfs("run", "true").Env("TMPDIR="+script).Run().Want(exitFailed, "$TMPDIR", script)
		r.Yarnfs("run", "--socket", r.Root+"/missing", "true").Run().Want(exitFailed, r.Root+"/missing", "yarnfs mount")
		r.Yarnfs("run", "--local-dirs", script, "true").Run().Want(exitFailed, script, "not a directory", "--local-dirs")
		result := r.Yarnfs("run", "-D", "yarnfs.limit.entries=many", "true").Run().Want(exitFailed, "yarnfs.limit.entries", "many")
		equal(t, "lines of the message "+result.Stderr, strings.Count(result.Stderr, "\n"), 1)
	})
}

func TestRunPassesOnSignals(t *testing.T) {
	asEachUser(t, func(t *testing.T, r *rig.Rig) {
		p := r.Yarnfs("run").Script(`for s in HUP INT QUIT USR1 USR2; do trap "echo got $s" $s; done
			trap 'exit 9' TERM; echo ready; while :; do sleep 0.02; done`).Start()
		p.Await("ready")
		for name, sig := range map[string]syscall.Signal{
			"HUP": syscall.SIGHUP, "INT": syscall.SIGINT, "QUIT": syscall.SIGQUIT, "USR1": syscall.SIGUSR1, "USR2": syscall.SIGUSR2,
		} {
			p.Signal(sig)
			p.Await("got " + name)
		}
		p.Signal(syscall.SIGTERM)
		p.Wait().Want(9)

		job := r.Yarnfs("run").Hold()
		job.Signal(syscall.SIGTERM)
		equal(t, "stderr", job.Wait().Want(128+int(syscall.SIGTERM)).Stderr, "")
	})
}

func TestCtrlCReachesTheJobAndSparesItsMount(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	p := r.Yarnfs("run", "--fill", "none", "--files", r.File("data", []byte("still served"))).
		Script(`trap 'cat data; exit 5' INT; echo ready; read _`).StartOnTerminal()
	p.Await("ready")
	p.Send("\x03")
	p.Wait().Want(5)
	p.Await("still served")
	wantNothingLeft(t, r)
}

func TestRunWaitsForBackgroundProcesses(t *testing.T) {
	asEachUser(t, func(t *testing.T, r *rig.Rig) {
		p := r.Yarnfs("run", "--fill", "none", "--files", r.File("data", []byte("read late"))).
			Script(`exec 3<&0; setsid sh -c 'read _ <&3; cat data; exec sleep 600' & exit 4`).Start()
		p.Await("waiting for the processes that the command left running")
		p.Send("go\n")
		p.Await("read late")
		p.Signal(syscall.SIGTERM)
		equal(t, "status", p.Wait().Status, 4)
	})
}

func TestRunRemovesOnlyItsWorkingDirectory(t *testing.T) {
	asEachUser(t, func(t *testing.T, r *rig.Rig) {
		outside := r.File("kept", []byte("kept"))
		archive := packed(r, "a.zip", "echo hello >small")
		for range 2 {
			result := r.Yarnfs("run", "--fill", "eager", "--archives", archive+"#x").
				Script(`cat x/small; mkdir -p a/b; touch a/b/c; ln -s "${1%/*}" a/out; chmod 0 a/b a .`, outside).Run().Want(0)
			wantLines(t, result.Stdout+result.Stderr, "hello")
		}
		equal(t, "the file outside", string(read(t, outside)), "kept")
	})
}

func TestRunsAtOnceShareAMount(t *testing.T) {
	asEachUser(t, func(t *testing.T, r *rig.Rig) {
		archive, dir := packed(r, "a.zip", twoFiles), r.Dir()
		start := func() *rig.Process {
			return r.Yarnfs("run", "--local-dirs", dir, "--fill", "none", "--archives", archive+"#x").
				Script(`echo ready; read _ || :; cat x/small`).Start()
		}
		jobs := []*rig.Process{start(), start(), start(), start()}
		for _, job := range jobs {
			job.Await("ready")
		}
		isLayer := func(point string) bool { return strings.HasPrefix(point, dir+"/yarnfs/run/mnt-rw/") }
		equal(t, "mounts", fmt.Sprint(slices.DeleteFunc(r.MountPoints(), isLayer)), "["+dir+"/yarnfs/run/mnt]")
		var stats struct{ Leases, Resources int }
		r.Yarnfs("cache", "stats", "--local-dirs", dir, "--json").JSON(&stats)
		equal(t, "leases and resources", fmt.Sprint(stats), "{4 1}")

		// Others come and go just as these leave.
		for _, job := range jobs {
			job.Send("go\n")
			late := start()
			late.Send("go\n")
			jobs = append(jobs, late)
		}
		for _, job := range jobs {
			result := job.Wait().Want(0)
			wantLines(t, result.Stdout+result.Stderr, "ready hello")
		}
	})
}

func TestSharedMountHoldsNoLockOfItsFirstRun(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	lock := r.File("lock", nil)
	first := r.Bash(`exec 9<"$1"; flock 9; exec yarnfs run sh -c 'echo ready; read _'`, lock).Start()
	first.Await("ready")
	second := r.Yarnfs("run").Hold()
	first.Send("go\n")
	first.Wait().Want(0)
	r.Command("flock", "--nonblock", lock, "true").Run().Want(0)
	second.Finish().Want(0)
}

func TestRunThatWaitsForAnotherCanBeEnded(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	dir := r.Dir()
	// This stands for a run that was stopped while it started the mount.
	r.Bash(`mkdir -p "$1"; exec 9>"$1/gate.lock"; flock 9; echo ready; read _`, dir+"/yarnfs/run").Start().Await("ready")
	p := r.Yarnfs("run", "--local-dirs", dir, "true").Start()
	hasWorkDir := func() bool { entries, _ := os.ReadDir(r.TmpDir); return len(entries) > 0 }
	rig.Eventually(t, "its working directory", hasWorkDir)
	p.Signal(syscall.SIGTERM)
	p.Wait().Want(128 + int(syscall.SIGTERM))
	equal(t, "its working directory is left", hasWorkDir(), false)
}

func TestOwnMountKeepsItsCache(t *testing.T) {
	asEachUser(t, func(t *testing.T, r *rig.Rig) {
		archive, dir := packed(r, "a.zip", twoFiles), r.Dir()
		fetched := func() int64 {
			var stats struct {
				SourceBytes int64 `json:"source_bytes"`
			}
			r.Yarnfs("run", "--local-dirs", dir, "--fill", "none", "--archives", archive+"#x").
				Script(`grep -q hello x/small; yarnfs cache stats --local-dirs "$1" --json`, dir).JSON(&stats)
			return stats.SourceBytes
		}
		equal(t, "the first run fetches", fetched() > 0, true)
		equal(t, "bytes fetched by the second run", fetched(), 0)
	})
}

func TestJobOutlivesItsKilledRun(t *testing.T) {
	asEachUser(t, func(t *testing.T, r *rig.Rig) {
		gate := filepath.Join(r.Dir(), "gate")
		p := r.Yarnfs("run", "--fill", "none", "--files", r.File("data", []byte("read late"))).
			Script(`echo ready; until [[ -e $1 ]]; do sleep 0.02; done; cat data`, gate).Start()
		p.Await("ready")
		p.Signal(syscall.SIGKILL)
		p.Wait()
		r.Yarnfs("run", "true").Output() // the last run to leave, but the lease is still in use
		rig.Check(t, os.WriteFile(gate, nil, 0o644))
		rig.Eventually(t, "the mount to end by itself", func() bool { return len(r.Processes()) == 0 })
		rig.Mentions(t, p.Stdout(), "read late")
	})
}

// The first run is the keeper's parent, so the server becomes its child.
func TestOwnMountOutlivesItsKeeper(t *testing.T) {
	asEachUser(t, func(t *testing.T, r *rig.Rig) {
		dir := r.Dir()
		run := func(words string) *rig.Command {
			return r.Yarnfs("run", "--local-dirs", dir, "--fill", "none", "--files", r.File("data", []byte(words))).Script(`echo ready; read _ || :; cat data`)
		}
		killKeeper := func() {
			var stats control.Stats
			r.Yarnfs("cache", "stats", "--local-dirs", dir, "--json").JSON(&stats)
			rig.Check(t, syscall.Kill(stats.KeeperPID, syscall.SIGKILL))
		}
		first := run("first").Start()
		first.Await("ready")
		killKeeper()
		equal(t, "a run that joins", run("second").Output(), "ready\nsecond")
		killKeeper()
		result := first.Finish().Want(0)
		equal(t, "the first run", result.Stdout+result.Stderr, "ready\nfirst")
		wantNothingLeft(t, r)

		// With its last run killed too, nobody tells the mount to end.
		last := run("last").Start()
		last.Await("ready")
		killKeeper()
		last.Kill()
		rig.Eventually(t, "the mount to end by itself", func() bool { return len(r.Processes()) == 0 })
	})
}

func TestKilledRunOfAnotherUserLosesOnlyItsLease(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Mount(rig.MountOptions{})
	job := m.Run("--files", r.File("data", nil)).As(rig.Nobody).Hold()
	job.Kill()
	rig.Eventually(t, "the lease to end", func() bool { return m.Stats().Leases == 0 })
	// Root must not delete at a path that a user has named.
	_, err := os.Lstat(job.Path("data"))
	rig.Check(t, err)
}

func TestOrdinaryUserReadsHDFS(t *testing.T) {
	n := newNode(t)
	n.Yarnfs("push", packed(n.Rig, "a.tar.gz", twoFiles), n.url("a.tar.gz")).Output()
	r := rig.NewRootless(t)
	for _, fill := range []string{"none", "eager"} {
		output := r.Yarnfs("run", "--fill", fill, "--archives", n.url("a.tar.gz")+"#x").
			Script(`cat x/small; echo >x/small || echo refused; touch x/new || echo refused`).Output()
		wantLines(t, output, "hello refused refused")
	}
	wantNothingLeft(t, r)
}
