package dev

import (
	"fmt"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestOnOneNode(t *testing.T) {
	c := newCluster(t, rig.New, "--nodes", "1")
	c.run("bad submissions", testBadSubmissions) // first, since it wants no application to be there
	c.run("words and streams", testWordsAndStreams)
	c.run("ways to kill", testWaysToKill)
	c.run("kept file", testKeptFile)
	c.run("packed archive", testPackedArchive)
	c.run("examples", testExamples)
}

func testWordsAndStreams(t *testing.T, c *cluster) {
	words := []string{"", "a b", "$HOME", "{{PWD}}", "<LOG_DIR>", "'\"\\", "*", "two\nlines", "ü", "--", "-n"}
	equal(t, "the words", c.submit("--", "printf", "[%s]").Args(words...).Output(), "["+strings.Join(words, "][")+"]")

	r := c.submit("-n", "7", "--env", "A=$B {{C}}", "--env", "MINE").Env("MINE=yes").
		Script(`printf "$YARNFS_TASK_INDEX"; sleep 0.1; printf "/$YARNFS_TASK_COUNT $MINE %s" "$A"; echo "e$YARNFS_TASK_INDEX" >&2`).Run().Want(0)
	id := appPattern.FindString(r.Stderr)
	stdout, stderr := []string{}, []string{"yarnfs: submitted " + id}
	for i := range 7 {
		stdout, stderr = append(stdout, fmt.Sprintf("%d/7 yes $B {{C}}", i)), append(stderr, fmt.Sprint("e", i))
	}
	wantLines(t, r.Stdout, stdout...)
	wantLines(t, r.Stderr, stderr...)
	rig.Mentions(t, c.Yarnfs("logs", id).Output(), "(task 6) stdout <==\n6/7", "(task 0) stderr <==\ne0")
	equal(t, "one log", c.Yarnfs("logs", id, "--task", "3", "--name", "stderr", "--raw").Output(), "e3\n")
	wantLines(t, c.Yarnfs("logs", id, "-f").Output(), stdout...)
	c.Yarnfs("logs", id, "--task", "7").Run().Want(1, "no such logs")
}

func TestFailuresAndRetries(t *testing.T) {
	c := newCluster(t, rig.New, "--nodes", "2")
	c.submit("-n", "2").Script(`[ $YARNFS_TASK_INDEX = 0 ] && sleep 600; exit 3`).Run().Want(1, "FAILED", "task 1 ", "exit code 3")
	c.submit("--", "no-such-program").Run().Want(1, "no-such-program", "127")

	r := c.submit("--retries", "1").Script(`echo $YARNFS_NODE; ! mkdir "$1/tried" 2>/dev/null`, c.Dir()).Run().Want(0, "running again: task 0")
	if nodes := strings.Fields(r.Stdout); len(nodes) != 2 || nodes[0] == nodes[1] {
		t.Errorf("the task ran on %q, want two different nodes", nodes)
	}
}

func testBadSubmissions(t *testing.T, c *cluster) {
	for says, flags := range map[string][]string{
		"-n 0": {"-n", "0"}, "--memory": {"--memory", "0"}, "--retries": {"--retries", "-1"}, "UNSET": {"--env", "UNSET"},
		"UTF-8": {"--env", "A=\xff"}, "--keep": {"--keep", "../x"}, "ftp://x": {"--rm", "ftp://x"},
	} {
		c.submit(flags...).Args("--", "true").Run().Want(exitUsage, says)
	}
	c.submit().Run().Want(exitUsage, "no command")
	c.submit("--", "true").Env("YARNFS_RM=").Run().Want(exitUsage, "--rm")
	c.submit("--memory", "5000", "--", "true").Run().Want(1, "5000 MB", "4096 MB")
	c.submit("--files", "absent.txt", "--", "true").Run().Want(1, "absent.txt")
	c.submit("--files", c.File("a", nil)+","+c.File("a", nil), "--", "true").Run().Want(1, `"a"`)
	c.Yarnfs("kill", "job7").Run().Want(exitUsage, "job7")
	c.Yarnfs("logs", "application_1_0001").Run().Want(1, "application_1_0001")
	equal(t, "the applications", c.Yarnfs("apps", "--json").Output(), "[]\n")
	c.Yarnfs("dev", "--dir", c.dir, "--listen", "127.0.0.1:0").Run().Want(1, "another `yarnfs dev`")
}

func testWaysToKill(t *testing.T, c *cluster) {
	const script = `echo $$; exec sleep 600`
	killed := func(id, output string) {
		t.Helper()
		equal(t, "the state", c.app(id).State, api.AppKilled)
		pid, err := strconv.Atoi(strings.TrimSpace(output))
		rig.Check(t, err)
		rig.Eventually(t, "the container's end", func() bool { return syscall.Kill(pid, 0) != nil })
	}
	p := c.submit().Script(script).Start()
	rig.Eventually(t, "the output", func() bool { return p.Stdout() != "" })
	p.Signal(syscall.SIGINT)
	r := p.Wait().Want(exitInterrupted, "is killed")
	killed(appPattern.FindString(r.Stderr), r.Stdout)

	r = c.Bash(`yarnfs submit -- sh -c 'while echo $$; do sleep 0.01; done' | head -1`).Run().Want(1, "broken pipe")
	killed(appPattern.FindString(r.Stderr), r.Stdout)

	id := strings.TrimSpace(c.submit("--detach", "--name", "a\x1b[2Jb").Script(script).Output())
	follower := c.Yarnfs("logs", id, "-f").Start()
	rig.Eventually(t, "the output", func() bool { return follower.Stdout() != "" })
	rig.Mentions(t, c.Yarnfs("apps", "--states", "running").Output(), id, `a\x1b[2Jb`)
	rig.Mentions(t, c.Yarnfs("kill", id).Output(), "is killed")
	killed(id, follower.Wait().Want(0).Stdout)
}

func testKeptFile(t *testing.T, c *cluster) {
	rig.Need(t, "python3")
	const job = `
import os, pathlib, sys, urllib.request
env, note = os.environ, pathlib.Path(sys.argv[1], "url")
if env["YARNFS_TASK_INDEX"] == "0":
    pathlib.Path("result").write_text("kept")
    note.write_text(f"{env['YARNFS_NODE']}/yarnfs/v1/containers/{env['CONTAINER_ID']}/files/result")
else:
    request = urllib.request.Request(note.read_text(), headers={"Authorization": "Bearer " + env["YARNFS_APP_TOKEN"]})
    sys.stdout.buffer.write(urllib.request.urlopen(request).read())`
	const oneAtATime = "--vcores=3"
	equal(t, "the file", c.submit("-n", "2", oneAtATime, "--keep", "result", "--", "python3", "-c", job, c.Dir()).Output(), "kept")
}

func testPackedArchive(_ *testing.T, c *cluster) {
	c.submit("--archives", c.File("env.tar.xz", []byte("packed"))+"#env", "--", "env/bin/python").Run().
		Want(1, "warning: file:", "env.tar.xz stays packed", "env is a file; an archive stays packed unless")
}
