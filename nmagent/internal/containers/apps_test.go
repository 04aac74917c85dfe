package containers

import (
	"fmt"
	"io"
	"os"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/nmagent/internal/executor"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

func (n *node) wantAppCleaned() {
	n.t.Helper()
	check.Eventually(n.t, "the application is cleaned", func() bool { return n.App(testApp).Cleaned })
	check.Equal(n.t, "its folder is there", exists(n.appDir()), false)
	check.Equal(n.t, "its token", n.App(testApp).Token, "")
}

func TestEndOfAnApplication(t *testing.T) {
	n := newNode(t)
	n.executor.deaf = true
	id, command := n.run()
	n.EndApp(testApp)
	n.EndApp(testApp)
	<-command.stopped
	check.Equal(t, "ends at the mount while a container runs", n.count("end application"), 0)
	command.end(executor.Result{Stopped: true})
	n.wantEnd(id, api.ExitAppFinished)
	n.wantAppCleaned()
	check.Equal(t, "ends at the mount", n.count("end application"), 1)

	check.Equal(t, "forgotten before its end is delivered", n.Find(id).Record().Forgotten, false)
	n.Delivered(n.News(10))
	sent := n.register()
	check.Equal(t, "what a registration lists", len(sent.Containers)+len(sent.Apps), 0)
	n.Expire(time.Now().Add(24 * time.Hour))
	check.Equal(t, "records", len(n.Records())+len(n.Apps()), 0)
}

func TestAStartAfterItsApplicationsEndIsRefused(t *testing.T) {
	n := newNode(t)
	n.EndApp(testApp)
	id, req := n.grant()
	n.wantRefusal(id, req, api.InvalidToken, "has ended")
}

func TestKeptFilesLastAsLongAsTheApplication(t *testing.T) {
	n := newNode(t)
	id, command := n.run(func(l *api.Launch) { l.Keep = []string{"result"} })
	for _, name := range []string{"result", "scratch"} {
		check.OK(t, os.WriteFile(n.path(id, name), []byte(name), 0o600))
	}
	_, err := n.Find(id).OpenKept("scratch")
	check.Error(t, err, nil, "does not keep")
	command.end(exit(0))
	n.await(id, "is cleaned", func(r Record) bool { return r.Cleaned })
	check.Equal(t, "the other file is there", exists(n.path(id, "scratch")), false)
	n.Forget([]api.ContainerID{id})
	n.Expire(time.Now().Add(24 * time.Hour))

	kept, err := n.Find(id).OpenKept("result")
	check.OK(t, err)
	defer kept.Close()
	content, err := io.ReadAll(kept)
	check.OK(t, err)
	check.Equal(t, "the content", string(content), "result")

	n.EndApp(testApp)
	_, err = n.Find(id).OpenKept("result")
	check.Error(t, err, nil, "does not keep")
	n.wantAppCleaned()
}

func TestEndAllLeavesNothingButTheRecords(t *testing.T) {
	n := newNode(t)
	running, _ := n.run()
	n.hang("lease")
	localizing := n.admit()
	check.Eventually(t, "the second lease is asked for", func() bool { return n.count("lease") == 2 })
	n.StopAdmitting()
	n.EndAll("the node is leaving")
	for _, id := range []api.ContainerID{running, localizing} {
		r := n.Find(id).Record()
		check.Equal(t, "the record", fmt.Sprintln(r.ExitCode, r.Diagnostics, r.Leased, r.Cleaned), fmt.Sprintln(api.ExitAborted, "the node is leaving", false, true))
	}
	check.Equal(t, "the application's folder is there", exists(n.appDir()), false)
	check.Equal(t, "ends at the mount", n.count("end application"), 1)
	check.Equal(t, "the application has ended", n.App(testApp).Ended(), false)
}
