package containers

import (
	"fmt"
	"os"
	"testing"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const deleteDelayKey = "yarn.nodemanager.delete.debug-delay-sec"

func TestRestartDuringLocalization(t *testing.T) {
	n := newNode(t)
	n.hang("lease")
	id := n.admit()
	n.awaitCall("lease")
	n.crash()
	n.mend("lease")
	check.Equal(t, "live containers", n.boot(), 1)
	n.awaitCommand(id).end(exit(4))
	n.wantEnd(id, 4)
	check.Equal(t, "starts", n.count("start"), 1)
	n.wantNothingLeft(id)
}

func TestRestartBeforeAStopDuringLocalizationTookEffect(t *testing.T) {
	n := newNode(t)
	n.hang("lease")
	n.hang("release")
	id := n.admit()
	n.awaitCall("lease")
	n.Stop(id, byMaster)
	check.OK(n.t, n.Sync())
	n.crash()
	n.mend("lease")
	n.mend("release")
	n.boot()
	n.wantEnd(id, byMaster.Code)
	check.Equal(t, "starts", n.count("start"), 0)
	n.wantNothingLeft(id)
}

func TestRestartWhileTheCommandRuns(t *testing.T) {
	for _, stored := range []Phase{Admitted, Launched} {
		t.Run(fmt.Sprint("stored in phase ", stored), func(t *testing.T) {
			n := newNode(t)
			id, command := n.run()
			if stored == Launched {
				check.OK(n.t, n.Sync())
			}
			onDisk := n.stored(id)
			check.Equal(t, "the stored phase", onDisk.storedPhase(), stored)
			n.crash()
			check.Equal(t, "the command was stopped with its agent", background.IsClosed(command.done), false)
			n.boot()
			r := n.Find(id).Record()
			check.Equal(t, "the record, at once", fmt.Sprintln(r.State, r.Held, r.RunAs.UID), fmt.Sprintln(api.Running, []uint64{1}, os.Geteuid()))
			command.end(exit(5))
			n.wantEnd(id, 5)
			check.Equal(t, "starts", n.count("start"), 1)
			n.wantNothingLeft(id)
		})
	}
}

func TestCommandEndsWithoutAnAgent(t *testing.T) {
	n := newNode(t)
	id, command := n.run()
	n.crash()
	command.end(exit(6))
	n.boot()
	n.wantEnd(id, 6)
	n.wantNothingLeft(id)
}

func TestRestartDuringAStop(t *testing.T) {
	n := newNode(t)
	n.executor.deaf = true
	id, command := n.run()
	n.Stop(id, byMaster)
	<-command.stopped
	n.crash()
	n.boot()
	<-command.stopped
	check.Equal(t, "the state", n.Find(id).Record().State, api.Killing)
	command.end(executor.Result{Code: 137, Stopped: true})
	n.wantEnd(id, byMaster.Code, byMaster.Diagnostics)
}

func TestRestartBeforeTheEndIsStored(t *testing.T) {
	n := newNode(t)
	id, command := n.run()
	n.hang("release")
	command.end(exit(7))
	n.awaitCall("release")
	n.crash()
	n.mend("release")
	n.boot()
	n.wantEnd(id, 7)
	check.Equal(t, "starts", n.count("start"), 1)
	n.wantNothingLeft(id)
}

func TestRestartBeforeCleaning(t *testing.T) {
	n := newNode(t)
	n.crash()
	n.keys[deleteDelayKey] = "3600"
	n.boot()
	id, command := n.run()
	command.end(exit(8))
	n.awaitCall("forget")
	n.EndApp(testApp)
	check.OK(n.t, n.Sync())
	n.crash()
	check.Equal(t, "the working directory is there", exists(n.path(id)), true)
	delete(n.keys, deleteDelayKey)
	check.Equal(t, "live containers", n.boot(), 0)
	n.wantEnd(id, 8)
	n.wantNothingLeft(id)
	n.wantAppCleaned()
}

func TestALostCommandIsNotStartedAgain(t *testing.T) {
	for words, lose := range map[string]func(*node, api.ContainerID){
		"the record of its processes is gone": func(n *node, id api.ContainerID) { _ = n.executor.Forget(string(id)) },
		"it is broken":                        func(n *node, _ api.ContainerID) { n.fail("recover", errBroken) },
	} {
		t.Run(words, func(t *testing.T) {
			n := newNode(t)
			id, _ := n.run()
			check.OK(n.t, n.Sync())
			n.crash()
			lose(n, id)
			n.boot()
			n.wantEnd(id, api.ExitLost, words)
			check.Equal(t, "starts", n.count("start"), 1)
			n.wantNothingLeft(id)
		})
	}
}

func TestRestartWithoutTheStore(t *testing.T) {
	n := newNode(t)
	id, command := n.run()
	n.crash()
	check.OK(t, os.Remove(n.storePath))
	n.fail("release", errBroken)
	n.boot()
	check.Equal(t, "the stray has ended", background.IsClosed(command.done), true)
	check.Equal(t, "forgets while its lease stands", n.count("forget"), 0)
	<-command.stopped

	n.crash()
	n.mend("release")
	n.boot()
	check.Equal(t, "forgets", n.count("forget"), 1)
	check.Equal(t, "resources held", len(n.held(id)), 0)
	sent := n.register()
	check.Equal(t, "what a registration lists", fmt.Sprint(sent.Containers, sent.Apps), fmt.Sprint([]int{}, []api.AppID{testApp}))

	n.run() // the application that was known only by its logs can go on
	check.Equal(t, "its token", n.App(testApp).Token, appToken)
}
