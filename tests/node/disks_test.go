package node

import (
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/testing/loopdisk"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const (
	diskSize      = 48 << 20
	shortPatience = "yarnfs.disk.timeout=2s"
)

// setFlag replaces the value of one of the agent's flags.
func (n *node) setFlag(name string, values ...string) {
	n.args[slices.Index(n.args, name)+1] = strings.Join(values, ",")
}

func (n *node) awaitProblem(words string) {
	n.t.Helper()
	rig.Eventually(n.t, "the node's problem to be: "+words, func() bool {
		problem := n.rm.look().problem
		return strings.Contains(problem, words) && (problem == "") == (words == "")
	})
}

// onOneDisk has all of the agent's folders on one small disk.
func onOneDisk(t *testing.T) (*node, *loopdisk.Disk) {
	n := prepare(t, nodeKey+"disk-health-checker.min-free-space-per-disk-mb=1", nodeKey+"log.retain-seconds=0")
	disk := loopdisk.New(t, n.Dir(), diskSize, 0)
	n.localDir, n.logDir, n.stateDir = disk.Dir+"/local", disk.Dir+"/logs", disk.Dir+"/state"
	n.setFlag("--local-dirs", n.localDir)
	n.setFlag("--log-dirs", n.logDir)
	n.setFlag("--state-dir", n.stateDir)
	n.useMountAt(filepath.Join(n.stateDir, "mount.sock"))
	n.start()
	return n, disk
}

func TestDiskThatAContainerFills(t *testing.T) {
	t.Parallel()
	for name, into := range map[string]string{"logs": "", "working directory": ">big"} {
		t.Run(name, func(t *testing.T) {
			n, _ := onOneDisk(t)
			bystander, hog := n.newApp(t), n.newApp(t)
			survivor := bystander.startGated(`gate; [ "$(cat data)" = bytes ] && exit 7`, bystander.file("data", "bytes"))
			var ending []api.Container
			for range 4 {
				ending = append(ending, bystander.startGated("gate; exit 3"))
			}
			filler := hog.startGated("head -c 400M /dev/zero " + into + "; : >full; gate; exit 5")

			for _, c := range ending {
				bystander.pass(c)
				bystander.wantEnd(c, 3)
			}
			// Each of these may start or not. Their records are more than the store has room for.
			for range 6 {
				c := bystander.launch(api.Launch{Command: []string{"true"}, Env: map[string]string{"PAD": strings.Repeat("x", 100<<10)}})
				rig.Eventually(t, "a container's end", func() bool { return n.rm.report(c.ID).State == api.Done })
				if r := n.rm.report(c.ID); r.ExitCode != 0 && r.ExitCode != api.ExitDisksFailed {
					t.Errorf("the full disk counts against the job: %+v", r)
				}
			}
			n.agent.Kill()
			n.start()
			hog.pass(filler)
			hog.wantEnd(filler, 5)
			hog.end()

			hog.wantNothingLeft()
			n.awaitProblem("")
			wantText(t, bystander.output(shell("cat more", bystander.file("more", "again"))), "again")
			bystander.pass(survivor)
			bystander.wantEnd(survivor, 7)
		})
	}
}

func TestFrozenDiskOfTwo(t *testing.T) {
	n := prepare(t, shortPatience, nodeKey+"log.retain-seconds=0", nodeKey+"recovery.supervised=true")
	disk := loopdisk.New(t, n.Dir(), diskSize, 0)
	frozenLocal, frozenLogs := disk.Dir+"/local", disk.Dir+"/logs"
	n.setFlag("--local-dirs", frozenLocal, n.localDir) // the mount point goes in the first
	n.setFlag("--log-dirs", frozenLogs, n.logDir)
	n.useMountAt(filepath.Join(n.stateDir, "mount.sock"))
	n.start()
	before, during := n.newApp(t), n.newApp(t)
	for range 2 {
		before.output(shell("cat data", before.file("data", "bytes")))
	}

	disk.Freeze()
	var first []api.Container
	for range 2 { // one has its turn on the frozen disk
		own := during.file("data", "bytes")
		own.Visibility = resource.Private // so that it needs a layer, whose mount point is on that disk
		first = append(first, during.launch(shell("chmod +x data && cat data", own)))
	}
	for _, c := range first {
		during.wantEnd(c, 0)
		wantText(t, during.stdout(c), "bytes")
	}
	rig.Mentions(t, n.agent.Stderr(), "a dir takes no more containers", frozenLocal, frozenLogs)
	status, body := n.get("/healthz", "")
	wantText(t, http.StatusText(status), "OK")
	rig.Mentions(t, body, frozenLocal, frozenLogs, "does not answer")
	before.end()
	rig.Eventually(t, "the good disk's folders to go", func() bool { return !exists(before.dir()) && !exists(filepath.Join(n.logDir, string(before.id))) })

	survivor := during.startGated("gate; exit 7")
	n.agent.Signal(syscall.SIGTERM)
	rig.Eventually(t, "the agent to stop", func() bool { return rig.Ended(n.agent.PID) })
	n.start()
	t.Cleanup(disk.Thaw) // before the new agent is stopped
	during.pass(survivor)
	during.wantEnd(survivor, 7)
	wantText(t, during.output(shell("echo $LOCAL_DIRS")), during.dir()+"\n")

	disk.Thaw()
	rig.Eventually(t, "the thawed disk to be cleared and used", func() bool {
		_, body := n.get("/healthz", "")
		left, _ := filepath.Glob(filepath.Join(frozenLocal, "usercache", user, "appcache", string(before.id)))
		return !strings.Contains(body, disk.Dir) && len(left) == 0 && !exists(filepath.Join(frozenLogs, string(before.id)))
	})
	rig.Mentions(t, during.output(shell("echo $LOCAL_DIRS")), frozenLocal)
}

func TestFrozenStateDir(t *testing.T) {
	n := prepare(t, shortPatience)
	disk := loopdisk.New(t, n.Dir(), diskSize, 0)
	n.stateDir = disk.Dir
	n.setFlag("--state-dir", n.stateDir)
	n.useMountAt(filepath.Join(n.stateDir, "mount.sock"))
	n.start()
	a, other := n.newApp(t), n.newApp(t)
	reader := a.startGated("gate; cat data >read; exit 7", a.file("data", "bytes"))
	other.output(shell("true", other.file("data", "bytes")))

	disk.Freeze()
	n.awaitProblem("state dir")
	// Heartbeats go on, and so does the mount, whose log is on that disk.
	end := n.rm.send(nodeapi.Command{EndApp: &nodeapi.EndApp{App: other.id}})
	rig.Eventually(t, "the application's folder to go", func() bool { return !exists(other.dir()) })
	a.pass(reader)
	rig.Eventually(t, "the container to read", func() bool {
		text, _ := os.ReadFile(a.path(reader.ID, "read"))
		return string(text) == "bytes"
	})

	if n.rm.look().done >= end {
		t.Error("a command that is not stored was reported as done")
	}
	disk.Thaw()
	n.rm.awaitDone(t, end)
	a.wantEnd(reader, 7)
	n.awaitProblem("")
	a.output(shell("true"))
}

func TestLaunchWaitsForAnOnlyDiskThatStalls(t *testing.T) {
	n := prepare(t, shortPatience)
	disk := loopdisk.New(t, n.Dir(), diskSize, 0)
	n.setFlag("--log-dirs", disk.Dir+"/logs")
	n.start()
	a := n.newApp(t)
	disk.Freeze()
	early := a.launch(shell("exit 7"))
	n.awaitProblem("log-dirs")
	late := a.launch(shell("exit 8"))
	disk.Thaw()
	a.wantEnd(early, 7)
	a.wantEnd(late, 8)
}
