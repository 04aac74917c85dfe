package node

import (
	"fmt"
	"math/rand/v2"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestContainersOutliveTheirAgent(t *testing.T) {
	a := startNode(t, nodeKey+"recovery.supervised=true", "yarnfs.node.renew-interval=50ms").newApp(t)
	own := a.file("own", "+")
	own.Visibility = resource.Private
	written := ""
	for _, sig := range []syscall.Signal{syscall.SIGKILL, syscall.SIGTERM} {
		url := a.url
		written += "+"
		wantText(t, a.output(api.Launch{Command: []string{"sh", "-ec", "cat own; chmod u+w own; printf + >>own"}, Resources: []api.LocalResource{own}}), written)
		endsMeanwhile, goesOn := a.startGated("gate; cat data; echo late >&2; exit 7", a.file("data", "1")), a.startGated("gate; cat data more", a.file("data", "2"))
		a.agent.Signal(sig)
		a.agent.Wait()
		a.pass(endsMeanwhile)
		rig.Eventually(t, "an end without an agent", func() bool {
			for _, command := range a.Processes() {
				if strings.Contains(command, "exit 7") {
					return false
				}
			}
			return true
		})
		a.start()
		wantText(t, a.url, url)
		status, err := a.client().Status(t.Context(), goesOn.ID)
		rig.Check(t, err)
		wantText(t, string(status.State), string(api.Running))
		a.wantEnd(endsMeanwhile, 7, "late")
		wantText(t, a.stdout(endsMeanwhile), "1")
		_, err = a.client().Start(t.Context(), goesOn, shell("true"))
		wantRefusal(t, err, api.AlreadyStarted)

		_, err = a.mount.Release(t.Context(), string(goesOn.ID)) // as if the mount had lost its store
		rig.Check(t, err)
		rig.Eventually(t, "the lease's renewal", func() bool {
			held, _ := a.mount.Holding(t.Context(), string(goesOn.ID))
			return len(held.Resources) == 1 && held.Reader == rig.Nobody
		})
		_, err = a.client().Localize(t.Context(), goesOn.ID, []api.LocalResource{a.file("more", "3")})
		rig.Check(t, err)
		a.pass(goesOn)
		a.wantEnd(goesOn, 0)
		wantText(t, a.stdout(goesOn), "23")
	}
	a.end()
	a.agent.Kill()
	a.start()
	a.wantNothingLeft()
	rig.Eventually(t, "the layer to go", func() bool {
		stats, err := a.mount.Stats(t.Context())
		return err == nil && stats.Layers == 0
	})
}

// The kills fall on every step of a container's life.
func TestEachContainerRunsOnceThroughKills(t *testing.T) {
	a := startNode(t, "yarnfs.node.renew-interval=50ms").newApp(t)
	kills, random := 3, rand.New(rand.NewPCG(5, 1))
	if soak.On() {
		kills = 100
	}
	runs, data, client := filepath.Join(a.TmpDir, "runs"), a.file("data", "x"), a.client()
	var all []api.Container
	for range kills {
		var starts sync.WaitGroup
		for range 6 {
			c, code := a.grant(), len(all)%100
			all = append(all, c)
			starts.Go(func() {
				_, err := client.Start(t.Context(), c, shell(fmt.Sprintf("cat data && echo $CONTAINER_ID >>%s && exit %d", runs, code), data))
				if err != nil && !api.Refused(err, api.AlreadyStarted) {
					t.Error(err)
				}
			})
		}
		time.Sleep(time.Duration(random.IntN(120)) * time.Millisecond)
		a.agent.Kill()
		a.start()
		starts.Wait()
	}
	var want []string
	for i, c := range all {
		a.wantEnd(c, i%100)
		want = append(want, string(c.ID))
	}
	text, err := os.ReadFile(runs)
	rig.Check(t, err)
	if got := slices.Sorted(slices.Values(strings.Fields(string(text)))); !slices.Equal(got, want) {
		t.Errorf("ran %v, want %v", got, want)
	}
	a.end()
	a.wantNothingLeft()
}

func TestKillBeforeTheFirstStartOfABoot(t *testing.T) {
	a := startNode(t).newApp(t)
	stats, err := a.mount.Stats(t.Context())
	rig.Check(t, err)
	rig.Check(t, syscall.Kill(stats.ServerPID, syscall.SIGSTOP)) // which holds the container in localization
	c := a.launch(shell("exit 9", a.file("data", "")))
	a.agent.Kill()
	rig.Check(t, syscall.Kill(stats.ServerPID, syscall.SIGCONT))
	a.start()
	a.wantEnd(c, 9)
}

func TestContainersThatALostStoreKnewAreEnded(t *testing.T) {
	a := startNode(t).newApp(t)
	a.startGated("gate; : stray", a.file("data", ""))
	a.agent.Kill()
	rig.Check(t, os.Remove(filepath.Join(a.stateDir, "node.db")))
	a.start()
	for _, command := range a.Processes() {
		if strings.Contains(command, ": stray") {
			t.Errorf("the node has registered, and still runs %q", command)
		}
	}
	a.end()
	a.wantNothingLeft()
}

func TestStoppingAndDecommissioning(t *testing.T) {
	a := startNode(t).newApp(t)
	c := a.startGated("gate", a.file("data", ""))
	a.agent.Signal(syscall.SIGTERM)
	a.agent.Wait().Want(0)
	a.wantEnd(c, api.ExitAborted, "agent was stopped")
	if !a.rm.look().left {
		t.Error("the node did not say that it was leaving")
	}
	a.wantNothingLeft()

	a.start()
	a.startGated("gate", a.file("data", "")) // the application has not ended
	a.rm.change(func() { a.rm.session, a.rm.dismissed = "", true })
	a.agent.Wait().Want(1, "decommissioned")
	a.wantNothingLeft()
}

func TestDelayedDeletionAndExpiry(t *testing.T) {
	a := startNode(t, nodeKey+"delete.debug-delay-sec=3600", nodeKey+"duration-to-track-stopped-containers=0", "yarnfs.node.renew-interval=20ms").newApp(t)
	c := a.grant(func(_ *nodeapi.Grant, _ *nodeapi.Key, expiry *time.Time) { *expiry = time.Now().Add(4 * time.Second) })
	_, err := a.client().Start(t.Context(), c, shell("touch evidence"))
	rig.Check(t, err)
	a.wantEnd(c, 0)
	a.end()
	a.agent.Signal(syscall.SIGTERM)
	a.agent.Wait().Want(0)
	if !exists(a.path(c.ID, "evidence")) {
		t.Error("the working directory was removed early")
	}
	a.args = append(a.args, "-D", nodeKey+"delete.debug-delay-sec=1")
	a.start()
	a.wantNothingLeft()
	rig.Eventually(t, "the record's expiry", func() bool {
		_, err := a.client().Status(t.Context(), c.ID)
		return api.Refused(err, api.NotFound)
	})
	_, err = a.client().Start(t.Context(), c, shell("true"))
	wantRefusal(t, err, api.InvalidToken, "expired")
}

func TestHealth(t *testing.T) {
	n := prepare(t, nodeKey+"disk-health-checker.interval-ms=20", nodeKey+"health-checker.interval-ms=50", "yarnfs.node.renew-interval=50ms")
	verdict, mount := n.File("verdict", nil), n.Mount(rig.MountOptions{})
	n.args = append(n.args, "--socket", mount.Socket, "-D", nodeKey+"health-checker.script.path=/bin/cat", "-D", nodeKey+"health-checker.script.opts="+verdict)
	n.start()
	a := n.newApp(t)
	await := func(problem string, healthz int) {
		t.Helper()
		rig.Eventually(t, "the health report "+problem, func() bool {
			now := n.rm.look().problem
			status, _ := n.get("/healthz", "")
			return strings.Contains(now, problem) && (now == "") == (problem == "") && status == healthz
		})
	}
	rig.Check(t, os.WriteFile(verdict, []byte("fine so far\nERROR no fan\n"), 0o644))
	await("ERROR no fan", http.StatusServiceUnavailable)
	rig.Check(t, os.Remove(verdict)) // an exit code is no verdict
	await("", http.StatusOK)

	rig.Check(t, syscall.Mount("tmpfs", n.logDir, "tmpfs", syscall.MS_RDONLY, ""))
	await("1/1 log-dirs are bad", http.StatusServiceUnavailable)
	a.wantEnd(a.launch(shell("true")), api.ExitDisksFailed, "read-only")
	n.Unmount(n.logDir)
	await("", http.StatusOK)

	mount.Stop() // it is the operator's, so the agent starts no other
	a.wantEnd(a.launch(shell("true", a.file("data", ""))), api.ExitAborted, "no yarnfs mount answers")
	await("the mount is down", http.StatusServiceUnavailable)
	mount.Start()
	await("", http.StatusOK)
	wantText(t, a.output(shell("cat data", a.file("data", "back"))), "back")
}

func TestOwnMountOutlivesItsKeeperAndIsStartedAgain(t *testing.T) {
	a := startNode(t).newApp(t)
	before, err := a.mount.Stats(t.Context())
	rig.Check(t, err)
	rig.Check(t, syscall.Kill(before.KeeperPID, syscall.SIGKILL))
	rig.Eventually(t, "the keeper's end", func() bool { return syscall.Kill(before.KeeperPID, 0) != nil })
	wantText(t, a.output(shell("cat data", a.file("data", "kept"))), "kept")
	stats, err := a.mount.Stats(t.Context())
	rig.Check(t, err)
	if stats.ServerPID != before.ServerPID {
		t.Error("the server did not outlive its keeper")
	}

	rig.Check(t, syscall.Kill(stats.KeeperPID, syscall.SIGTERM))
	rig.Eventually(t, "the mount's end", func() bool { return a.Processes()[stats.KeeperPID] == "" })
	wantText(t, a.output(shell("cat data", a.file("data", "x"))), "x")
	a.Yarnfs(a.args...).Run().Want(1, "another node agent is using")
}
