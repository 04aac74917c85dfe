package containers

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/boltfile"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/stall"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// stored gives what a crash would leave of a container now.
func (n *node) stored(id api.ContainerID) (found Record) {
	if err := n.opts.Store.Each(containerBucket, boltfile.Decode(func(_ string, r Record, _ int) {
		if r.ID == id {
			found = r
		}
	})); err != nil {
		n.t.Error(err)
	}
	return found
}

func TestAContainerFromStartToCleaning(t *testing.T) {
	n := newNode(t)
	first := api.NewContainerID(testApp, 1, 0, 1)
	var atStart, atForget Record
	n.on("start", func(context.Context) error { atStart = n.stored(first); return nil })
	n.on("forget", func(context.Context) error { atForget = n.stored(first); return nil })
	id, command := n.run(func(l *api.Launch) { l.Env = map[string]string{"OWN": "1", "USER": "forged"} })

	check.Equal(t, "the stored state at the start", atStart.State, api.Localizing)
	spec, r := command.spec, n.Find(id).Record()
	check.Equal(t, "the spec", fmt.Sprint(spec.Args, spec.Dir, spec.MemoryMB, spec.VCores), fmt.Sprint([]string{"work"}, n.path(id), 512, 2))
	for _, want := range []string{"OWN=1", "USER=alice", "CONTAINER_ID=" + string(id), api.AppTokenEnv + "=" + appToken} {
		check.Equal(t, want, slices.Contains(spec.Env, want), true)
	}
	target, err := os.Readlink(n.path(id, "data"))
	check.OK(t, err)
	check.Equal(t, "the link", target, "/served")
	check.Equal(t, "the record", fmt.Sprint(r.State, r.Held, r.Launch.Command, r.Launch.Env), "RUNNING[1] [] map[]")
	check.Equal(t, "the lessee", n.leases.last.User+" "+n.leases.last.App, "alice "+string(testApp))

	command.end(exit(0))
	n.wantEnd(id, 0)
	check.Equal(t, "the diagnostics", n.Find(id).Record().Diagnostics, "")
	n.wantNothingLeft(id)
	check.Equal(t, "the stored state when the executor forgets", atForget.State, api.Done)
}

func TestAFailedCommandIsDescribed(t *testing.T) {
	n := newNode(t)
	n.leases.failedReads = []string{"a read of data failed"}
	id, command := n.run()
	check.OK(t, os.WriteFile(filepath.Join(n.logDir, string(testApp), string(id), "stderr"), []byte("last words"), 0))
	command.end(executor.Result{Code: 7, Diagnostics: "the executor's note"})
	n.wantEnd(id, 7, "a read of data failed\nthe executor's note\nContainer exited with a non-zero exit code 7.\nLast 4096 bytes of stderr:\nlast words")

	// The agent dies before the end is in the logs' journal.
	check.OK(t, n.Sync())
	n.crash()
	check.OK(t, n.opts.Logs.Close())
	journal := filepath.Join(n.logDir, string(testApp), ".containers-v1")
	lines, err := os.ReadFile(journal)
	check.OK(t, err)
	check.OK(t, os.WriteFile(journal, []byte(strings.Split(string(lines), "\n")[1]), 0))
	n.boot()
	logs, err := n.opts.Logs.List(testApp)
	check.OK(t, err)
	check.Equal(t, "the end that the logs have", logs[0].End, api.End{Outcome: api.OutcomeFailed, ExitCode: 7, Reason: "a read of data failed"})
}

func TestARefusedRuntimeIsKeptWithTheLogs(t *testing.T) {
	n := newNode(t)
	id := n.admit(func(l *api.Launch) { l.Env = map[string]string{api.RuntimeEnv: "other"} })
	n.wantEnd(id, api.ExitInvalid, "other")
	logs, err := n.opts.Logs.List(testApp)
	check.OK(t, err)
	check.Equal(t, "the reason that the logs have", logs[0].End.Reason, n.Find(id).Record().Diagnostics)
}

func TestStartsThatAreRefused(t *testing.T) {
	n := newNode(t)
	for words, spoil := range map[string]func(*nodeapi.Grant){
		"it is for container_": func(g *nodeapi.Grant) { g.Container = api.NewContainerID(testApp, 2, 0, 1) },
		"it is for the node":   func(g *nodeapi.Grant) { g.Node = "localhost:2" },
		"epoch 3":              func(g *nodeapi.Grant) { g.Epoch = 3 },
	} {
		id, req := n.grant(spoil)
		n.wantRefusal(id, req, api.InvalidToken, words)
	}
	id, req := n.grant(func(g *nodeapi.Grant) { g.User = "../root" })
	n.wantRefusal(id, req, api.BadRequest, "not a user name")

	id, req = n.grant()
	n.wantRefusal(id, api.StartRequest{Token: req.Token}, api.BadRequest, "one of command and shell")
	check.Error(t, n.Register(nodeapi.Registration{}, func(nodeapi.Registration) (nodeapi.Registered, error) {
		n.wantRefusal(id, req, api.Unavailable, "is registering")
		return nodeapi.Registered{}, errBroken
	}), errBroken)
	// Only the answer may have been lost, and the resource manager then takes this container for lost.
	n.wantRefusal(id, req, api.Unavailable, "is registering")
	check.Equal(t, "records", len(n.Records()), 0)
	check.OK(t, n.Register(nodeapi.Registration{}, func(nodeapi.Registration) (nodeapi.Registered, error) { return *n.Registered(), nil }))

	_, err := n.Admit(id, req, "", "")
	check.OK(t, err)
	n.SetKeys(nil)
	n.wantRefusal(id, req, api.AlreadyStarted, "has been used")
	id, req = n.grant()
	n.wantRefusal(id, req, api.InvalidToken, "its key")
	n.StopAdmitting()
	n.wantRefusal(id, req, api.Unavailable, "is stopping")
}

func TestStopBeforeTheStart(t *testing.T) {
	n := newNode(t)
	id, req := n.grant()
	n.Stop(id, Ending{Diagnostics: "not wanted"})
	n.wantEnd(id, api.ExitAborted, "not wanted")
	check.Equal(t, "news", len(n.News(10)), 1)
	check.OK(n.t, n.Sync())
	n.crash()
	n.boot()
	check.Equal(t, "the phase", n.Find(id).Record().Phase, Barred)
	n.wantRefusal(id, req, api.AlreadyStarted, "stopped before it was started: not wanted")
	check.Equal(t, "starts", n.count("start"), 0)
}

func TestStopDuringLocalization(t *testing.T) {
	n := newNode(t)
	n.hang("lease")
	id := n.admit()
	n.awaitCall("lease")
	n.Stop(id, byMaster)
	n.wantEnd(id, byMaster.Code, byMaster.Diagnostics)
	check.Equal(t, "starts", n.count("start"), 0)
	check.Equal(t, "the stored state once it is reported", n.stored(id).State, api.Done)

	// The mount may act on the abandoned call after the release, so there is one more.
	for range 2 {
		n.TendLeases()
		check.Equal(t, "releases", n.count("release"), 2)
	}
	n.wantNothingLeft(id)
}

func TestStopAsTheLeaseIsGranted(t *testing.T) {
	n := newNode(t)
	n.on("lease", func(context.Context) error {
		n.Stop(api.NewContainerID(testApp, 1, 0, 1), byMaster)
		return nil
	})
	id := n.admit()
	n.wantEnd(id, byMaster.Code)
	check.Equal(t, "starts", n.count("start"), 0)
	n.wantNothingLeft(id)
}

func TestStopAsTheCommandStarts(t *testing.T) {
	n := newNode(t)
	n.executor.deaf = true
	n.on("start", func(context.Context) error {
		n.Stop(api.NewContainerID(testApp, 1, 0, 1), byMaster)
		return nil
	})
	id, command := n.run()
	<-command.stopped
	check.Equal(t, "the state", n.Find(id).Record().State, api.Killing)
	command.end(executor.Result{Code: 137, Stopped: true})
	n.wantEnd(id, byMaster.Code)
}

func TestStopOfARunningContainer(t *testing.T) {
	n := newNode(t)
	n.executor.deaf = true
	id, command := n.run()
	n.Find(id).Stop(byMaster)
	n.Stop(id, Ending{api.ExitPreempted, "a later reason"})
	<-command.stopped
	check.Equal(t, "the stored reason", *n.stored(id).Stop, byMaster)
	check.Equal(t, "resources held while it still runs", len(n.held(id)), 1)
	command.end(executor.Result{Code: 137, Stopped: true})
	n.wantEnd(id, byMaster.Code, byMaster.Diagnostics)
	n.wantNothingLeft(id)
}

func TestACommandThatEndsFirstKeepsItsExitCode(t *testing.T) {
	n := newNode(t)
	n.executor.deaf = true
	id, command := n.run()
	n.Stop(id, byMaster)
	command.end(exit(0))
	n.wantEnd(id, 0)

	n.Delivered(n.News(10))
	n.Stop(id, byMaster)
	news := n.News(10)
	check.Equal(t, "news after a stop that came too late", len(news), 1)
	check.Equal(t, "its exit code", news[0].ExitCode, 0)
}

func TestFailedLaunches(t *testing.T) {
	refusal := func(status int) func(*node) {
		return func(n *node) { n.fail("lease", &control.Error{Status: status, Message: "the mount's words"}) }
	}
	for name, c := range map[string]struct {
		spoil func(*node)
		code  int
		words string
	}{
		"a bad source":     {refusal(http.StatusUnprocessableEntity), api.ExitInvalid, "localization failed: the mount's words"},
		"no room":          {refusal(http.StatusInsufficientStorage), api.ExitDisksFailed, "the mount's words"},
		"a draining mount": {refusal(http.StatusServiceUnavailable), api.ExitAborted, "the mount's words"},
		"no mount":         {func(n *node) { n.fail("lease", control.ErrUnreachable) }, api.ExitAborted, "no yarnfs mount answers"},
		"the executor":     {func(n *node) { n.fail("start", errBroken) }, api.ExitInvalid, "start the container: it is broken"},
		"the health": {func(n *node) {
			n.crash()
			check.OK(n.t, errors.Join(os.RemoveAll(n.localDir), os.WriteFile(n.localDir, nil, 0o600)))
			n.boot()
		}, api.ExitDisksFailed, "disks have failed: 1/1 local-dirs are bad"},
		"the local dir": {func(n *node) {
			check.OK(n.t, os.WriteFile(filepath.Join(n.localDir, "usercache"), nil, 0o600))
		}, api.ExitDisksFailed, "not a directory"},
		"the log dir": {func(n *node) {
			check.OK(n.t, os.WriteFile(filepath.Join(n.logDir, string(testApp)), nil, 0o600))
		}, api.ExitDisksFailed, "make the log folder"},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNode(t)
			c.spoil(n)
			id := n.admit()
			n.wantEnd(id, c.code, c.words)
			check.Equal(t, "the mount's health was checked first", n.count("check health") > 0, c.code == api.ExitAborted)
			check.Equal(t, "the stored exit code", n.stored(id).ExitCode, c.code)
			n.wantNothingLeft(id)
		})
	}
}

func TestNothingStartsUnlessItIsStored(t *testing.T) {
	n := newNode(t)
	mend := n.breakStore()
	id := n.admit()
	n.Find(id).AwaitStored(t.Context())
	check.Equal(t, "the answer to the start", n.Find(id).Record().ExitCode, api.ExitDisksFailed)
	check.Equal(t, "leases, starts and forgets", n.count("lease")+n.count("start")+n.count("forget"), 0)
	mend()
	n.wantNothingLeft(id)
}

func TestNewsAndExpiry(t *testing.T) {
	n := newNode(t)
	id, command := n.run()
	<-n.HasNews()
	stale := n.News(10)
	command.end(exit(3))
	n.wantEnd(id, 3)
	n.Delivered(stale)
	news := n.News(10)
	check.Equal(t, "news after a stale report", len(news), 1)
	n.Delivered(news)
	check.Equal(t, "news after the end's report", len(n.News(10)), 0)
	n.wantNothingLeft(id)

	tomorrow := time.Now().Add(24 * time.Hour)
	n.Expire(tomorrow)
	check.Equal(t, "containers listed until the master has heard", len(n.register().Containers), 1)
	n.Forget([]api.ContainerID{id, "unknown"})
	check.Equal(t, "containers listed after that", len(n.register().Containers), 0)
	n.Expire(time.Now().Add(30 * time.Minute))
	check.Equal(t, "records while the token is good", len(n.Records()), 1)
	n.Expire(tomorrow)
	check.OK(n.t, n.Sync())
	check.Equal(t, "records after that", len(n.Records()), 0)
	check.Equal(t, "the stored record", n.stored(id).ID, "")
}

func TestStartWaitsForAStateDirThatStalls(t *testing.T) {
	n := newNode(t)
	resume := stall.Gate(t, n.opts.Health.StateGate())
	id := n.admit()
	check.Error(t, n.Sync(), diskhealth.ErrHung)
	resume()
	n.awaitCommand(id).end(exit(0))
	n.wantEnd(id, 0)
}

func TestEndOfAnUnlaunchedContainerIsNotToldBeforeItIsStored(t *testing.T) {
	n := newNode(t)
	n.hang("lease")
	id := n.admit()
	n.awaitCall("lease")
	stall.Gate(t, n.opts.Health.StateGate())
	n.Find(id).Stop(byMaster)
	n.awaitCall("release")
	n.opts.Work.Stop(nil)
	check.Equal(t, "the state that is reported", n.register().Containers[0].State, api.Killing)
}
