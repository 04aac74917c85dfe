package node

import (
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestContainers(t *testing.T) {
	startNode(t, nodeKey+"admin-env=SITE=ours", "yarnfs.executor.min.user.id=100", "yarnfs.executor.allowed.system.users=daemon,bin,root").each(map[string]func(*testing.T, *app){
		"environment": testEnvironment, "shell": testShell, "master": testMaster, "users": testUsers, "failures": testFailures,
		"failed read": testFailedRead, "stops": testStops, "more resources": testMoreResources, "kept files": testKeptFiles,
		"links in a job's folders": testPlantedLinks, "end of an application": testEndOfApplication,
	})
}

func testEnvironment(t *testing.T, a *app) {
	jar := a.file("lib/a.jar", "jar")
	jar.ClassPath = true
	c := a.launch(api.Launch{Command: []string{"env"}, Resources: []api.LocalResource{jar},
		Env: map[string]string{"RAW": `$HOME {{X}} "q"`, "USER": "root", "SITE": "mine", "LC_ALL": "C", "CLASSPATH": "/own"}})
	a.wantEnd(c, 0)
	env := a.stdout(c)
	for _, want := range []string{
		"CONTAINER_ID=" + string(c.ID), "USER=nobody", "LOGNAME=nobody", "HOME=/home/", "NM_HOST=" + host, "PWD=" + a.path(c.ID, ""),
		"LOCAL_DIRS=" + a.dir(), "LOG_DIRS=" + filepath.Join(a.logDir, string(a.id), string(c.ID)), `RAW=$HOME {{X}} "q"`, "SITE=ours", "LC_ALL=C",
		"CLASSPATH=" + a.path(c.ID, "lib/a.jar") + ":/own", "YARNFS_APP_TOKEN=" + a.token, "YARNFS_NODE=" + a.url, "YARNFS_RM=" + a.rm.url,
	} {
		if !slices.Contains(strings.Split(env, "\n"), want) {
			t.Errorf("no %s in:\n%s", want, env)
		}
	}
	for _, name := range []string{"YARNFS_TOKEN", "YARNFS_MASTER_TOKEN", "TMPDIR", "HADOOP_TOKEN_FILE_LOCATION"} {
		if strings.Contains(env, name+"=") {
			t.Errorf("the container has %s", name)
		}
	}
}

func testShell(t *testing.T, a *app) {
	wantText(t, a.output(api.Launch{
		Shell:  `echo "{{A}}" '{"a":{"b":1}}' >"<LOG_DIR>/stdout"; stat -c '%U %a' . tmp $HADOOP_TOKEN_FILE_LOCATION >>$LOG_DIRS/stdout; [ $JVM_PID = $$ ]`,
		Env:    map[string]string{"A": "{{B}}x<CPS>$Z", "B": "${Z}b", "Z": "$USER", "USER": "root"},
		Tokens: []byte("HDTS\x00\x00\x00"),
	}), `nobodybx:nobody {"a":{"b":1}}`+"\nnobody 700\nnobody 700\nnobody 600\n")
}

func testMaster(t *testing.T, a *app) {
	start := func(l api.Launch) api.Container {
		c := a.grant()
		for range 2 { // as after a lost reply
			a.rm.order(t, nodeapi.Command{Start: &nodeapi.StartMaster{Container: c.ID, StartRequest: api.StartRequest{Token: c.Token, Launch: l}, AppToken: a.token, MasterToken: "m"}})
		}
		return c
	}
	c := start(shell("echo $YARNFS_MASTER_TOKEN $YARNFS_APP_TOKEN"))
	a.wantEnd(c, 0)
	wantText(t, a.stdout(c), "m "+a.token+"\n")
	a.wantEnd(start(api.Launch{}), api.ExitInvalid, "one of command and shell")
}

func testUsers(t *testing.T, first *app) {
	for name, cause := range map[string]string{"daemon": "", "root": "root is not allowed", "bin": "banned", "sys": "below min.user.id (100)", "no-such-user": "no such Unix user", "65534": "no such Unix user"} {
		a := first.newApp(t)
		a.user = name
		if cause == "" {
			wantText(t, a.output(shell("id -un")), name+"\n")
		} else {
			a.wantEnd(a.launch(shell("true")), api.ExitInvalid, cause)
		}
	}
}

func testFailures(t *testing.T, a *app) {
	a.wantEnd(a.launch(shell("seq 100000 >&2; echo the cause >&2; exit 3")), 3, "exit code 3", "100000\nthe cause")
	a.wantEnd(a.launch(api.Launch{Command: []string{"no-such-program"}}), 127, "no-such-program")
	missing, secret := a.file("missing", ""), a.file("secret", "root's")
	missing.URL += "-not"
	rig.Check(t, os.Chmod(strings.TrimPrefix(secret.URL, "file://"), 0o600))
	a.wantEnd(a.launch(shell("true", a.file("fine", ""), missing)), api.ExitInvalid, "localization failed", missing.URL)
	a.wantEnd(a.launch(shell("true", secret)), api.ExitInvalid, "permission denied")
	a.end()
	a.wantNothingLeft()
}

func testFailedRead(t *testing.T, a *app) {
	data := a.file("data", strings.Repeat("x", 8<<20))
	source := strings.TrimPrefix(data.URL, "file://")
	c := a.launch(api.Launch{Shell: ": >waiting; until [ -e passed ]; do sleep 0.02; done; cat data >/dev/null", Resources: []api.LocalResource{data}, Fill: resource.FillNone})
	rig.Eventually(t, "the start", func() bool { return exists(a.path(c.ID, "waiting")) })
	rig.Check(t, os.Truncate(source, 0))
	a.pass(c)
	a.wantEnd(c, 1, source, "Input/output error")
	log, err := drain(a.client().Log(t.Context(), c.ID, "yarnfs.log"))
	rig.Check(t, err)
	rig.Mentions(t, log, source, "changed")
}

func testStops(t *testing.T, a *app) {
	byMaster, byManager, unstarted := a.startGated("gate"), a.startGated("gate"), a.grant()
	_, err := a.client().Stop(t.Context(), byMaster.ID)
	rig.Check(t, err)
	a.wantEnd(byMaster, api.ExitKilledByMaster, "ApplicationMaster")
	for _, c := range []api.Container{byManager, unstarted} {
		a.rm.order(t, nodeapi.Command{Stop: &nodeapi.Stop{Container: c.ID, ExitCode: api.ExitPreempted, Diagnostics: "for another queue"}})
		a.wantEnd(c, api.ExitPreempted, "for another queue")
	}
	_, err = a.client().Start(t.Context(), unstarted, shell("true"))
	wantRefusal(t, err, api.AlreadyStarted, "stopped before it was started")
}

func testMoreResources(t *testing.T, a *app) {
	c := a.startGated("gate; cat first deep/second; stat -c %U deep", a.file("first", "1"))
	_, err := a.client().Localize(t.Context(), c.ID, []api.LocalResource{a.file("first", "other"), a.file("deep/second", "2")})
	rig.Check(t, err)
	missing := a.file("third", "")
	missing.URL += "-not"
	_, err = a.client().Localize(t.Context(), c.ID, []api.LocalResource{missing})
	wantRefusal(t, err, api.BadRequest, missing.URL)
	a.pass(c)
	a.wantEnd(c, 0, missing.URL)
	wantText(t, a.stdout(c), "12nobody\n")
	_, err = a.client().Localize(t.Context(), c.ID, []api.LocalResource{a.file("late", "")})
	wantRefusal(t, err, api.Conflict, "DONE")
	a.end()
	a.wantNothingLeft()
}

func testKeptFiles(t *testing.T, a *app) {
	c := a.launch(api.Launch{Shell: "mkdir -p out/sub a; for f in out/sub/part a/kept a/not outside; do echo $f >$f; done", Keep: []string{"out/", "./a/kept", "absent"}})
	a.wantEnd(c, 0)
	a.rm.order(t, nodeapi.Command{Forget: []api.ContainerID{c.ID}})
	rig.Eventually(t, "the removal of the rest", func() bool { return !exists(a.path(c.ID, "a/not")) && !exists(a.path(c.ID, "outside")) })
	for _, name := range []string{"out/sub/part", "a/kept"} {
		text, err := drain(a.client().KeptFile(t.Context(), c.ID, name))
		rig.Check(t, err)
		wantText(t, text, name+"\n")
	}
	for name, kind := range map[string]api.Exception{"outside": api.NotFound, "absent": api.NotFound, "out": api.BadRequest} {
		_, err := drain(a.client().KeptFile(t.Context(), c.ID, name))
		wantRefusal(t, err, kind, name)
	}
	a.end()
	a.wantNothingLeft()
}

// The agent is root, and must neither read, write nor delete through what a job leaves in its folders.
func testPlantedLinks(t *testing.T, a *app) {
	private := a.File("private", []byte("root's"))
	outside, next := filepath.Dir(private), a.grant()
	rig.Check(t, os.Chmod(private, 0o600))
	script := fmt.Sprintf("mkdir out; ln -s %[1]s out/file; mkfifo out/fifo; ln -s %[2]s dir; ln -s %[2]s ../%[3]s; : >waiting; sleep 600", private, outside, next.ID)
	c := a.launch(api.Launch{Shell: script, Keep: []string{"out", "dir/x"}})
	rig.Eventually(t, "the links", func() bool { return exists(a.path(c.ID, "waiting")) })
	for _, name := range []string{"out/file", "out/fifo"} {
		if text, err := drain(a.client().KeptFile(t.Context(), c.ID, name)); err == nil {
			t.Errorf("%s was served: %q", name, text)
		}
	}
	if _, err := a.client().Localize(t.Context(), c.ID, []api.LocalResource{a.file("dir/new", "")}); err == nil {
		t.Error("a link was made outside the working directory")
	}
	_, err := a.client().Start(t.Context(), next, shell("pwd -P", a.file("link", "")))
	rig.Check(t, err)
	a.wantEnd(next, 0)
	wantText(t, a.stdout(next), a.path(next.ID, "")+"\n")
	a.end()
	a.wantNothingLeft()
	if entries, err := os.ReadDir(outside); err != nil || len(entries) != 1 || !exists(private) {
		t.Errorf("the folder that was linked to now has %v, %v", entries, err)
	}
}

func testEndOfApplication(t *testing.T, a *app) {
	own := a.file("own", "x")
	own.Visibility = resource.Application
	cached := func() bool {
		all, err := a.mount.Resources(t.Context())
		rig.Check(t, err)
		return slices.ContainsFunc(all, func(r resource.Status) bool { return r.App == string(a.id) })
	}
	first := a.launch(shell("cat own; mkdir ro; touch ro/f $LOCAL_DIRS/scratch; chmod 0 ro", own))
	a.wantEnd(first, 0)
	rig.Eventually(t, "the working directory's removal", func() bool { return !exists(a.path(first.ID, "")) })
	if !cached() {
		t.Error("an APPLICATION resource did not outlast its container")
	}
	running, late := a.startGated("gate", own), a.grant()
	a.end()
	a.wantEnd(running, api.ExitAppFinished)
	a.wantNothingLeft()
	rig.Eventually(t, "the resource's removal", func() bool { return !cached() })
	wantText(t, a.stdout(first), "x")
	_, err := a.client().Start(t.Context(), late, shell("true"))
	wantRefusal(t, err, api.InvalidToken, "has ended")
}
