package e2e

import (
	"fmt"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestCacheListsAndCounts(t *testing.T) {
	n := newNode(t)
	wantLines(t, n.mount.Yarnfs("cache", "ls", "--json").Output(), "[]")
	url := n.put("data", noise(1, 1000))
	n.mount.Run("--files", url, "--fill", "eager", "--visibility", "application", "--app", "app_1").Hold()

	// Decoded without our own types, so that a renamed field shows.
	var list []map[string]any
	n.Yarnfs("cache", "ls", "--socket", n.mount.Socket, "--json").JSON(&list)
	if len(list) != 1 {
		t.Fatalf("want one resource, have %v", list)
	}
	r := n.mount.Resource("data")
	for field, want := range map[string]any{
		"id": float64(r.ID), "url": url, "type": "FILE", "visibility": "APPLICATION", "user": "root", "app": "app_1",
		"state": "complete", "path": r.Path, "size": 1000.0, "resident_bytes": 1000.0, "leases": 1.0,
	} {
		equal(t, field, list[0][field], want)
	}
	_, err := time.Parse(time.RFC3339, fmt.Sprint(list[0]["last_used"]))
	rig.Check(t, err)

	var stats map[string]any
	n.Yarnfs("cache", "stats", "--socket", n.mount.Socket, "--json").JSON(&stats)
	equal[any](t, "source_bytes", stats["source_bytes"], 1000.0)
	equal[any](t, "resident_bytes", stats["resident_bytes"], 1000.0)
	pid, _ := stats["server_pid"].(float64)
	rig.Mentions(t, n.Processes()[int(pid)], "server")

	rig.Mentions(t, n.mount.Yarnfs("cache", "ls").Output(), "RESIDENT", "complete", "100%", "in use", url)
	rig.Mentions(t, n.mount.Yarnfs("cache", "stats").Output(), n.mount.Point, "1000 B", n.mount.LocalDirs[0])
}

func TestCacheIsTended(t *testing.T) {
	n := newNode(t)
	url := n.putFile(packed(n.Rig, "a.zip", "echo hello >small"))
	rig.Mentions(t, n.mount.Yarnfs("cache", "warm", "--archives", url).Output(), "complete")
	job := n.lazily("--archives", url+"#x").Hold()
	rig.Mentions(t, n.mount.Yarnfs("cache", "stat", job.Path("x/small")).Output(), url, "small", "disk", fmt.Sprint("pid ", job.PID))
	rig.Mentions(t, n.mount.Yarnfs("cache", "verify").Output(), "ok")
	n.mount.Yarnfs("cache", "evict", url).Run().Want(1, url, "lease")
	job.Finish().Want(0)
	rig.Mentions(t, n.mount.Yarnfs("cache", "evict", url).Output(), "evicted")
	equal(t, "resources", len(n.mount.List()), 0)
}

func TestMountDrains(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Mount(rig.MountOptions{})
	data := r.File("data", []byte("words"))
	job := m.Run("--fill", "none", "--files", data).Hold()
	m.Signal(syscall.SIGTERM)
	m.Await("draining")
	m.Run("--files", data, "true").Run().Want(exitFailed, "draining")
	equal(t, "content", string(read(t, job.Path("data"))), "words")
	job.Finish().Want(0)
	m.Wait().Want(0)
	wantNothingLeft(t, r)
}

func TestSecondMountLeavesTheFirstAlone(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Mount(rig.MountOptions{})
	job := m.Run("--fill", "eager", "--files", r.File("data", []byte("words"))).Hold()
	mount := func(point, dir, socket string) rig.Result {
		return r.Yarnfs("mount", point, "--local-dirs", dir, "--socket", socket).Run()
	}
	mount(m.Point, r.Dir(), r.Dir()+"/s").Want(1, m.Point, "already mounted")
	mount(r.Dir(), r.Dir(), m.Socket).Want(1, m.Socket)
	mount(r.Dir(), m.LocalDirs[0], r.Dir()+"/s").Want(1, m.LocalDirs[0], "another")
	r.Yarnfs("run", "--local-dirs", m.LocalDirs[0], "true").Run().Want(exitFailed, m.LocalDirs[0], "another")
	equal(t, "content", string(read(t, job.Path("data"))), "words")
	equal(t, "leases", m.Stats().Leases, 1)
}

func TestVersionAndHelp(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	rig.Mentions(t, r.Yarnfs("version").Output(), "yarnfs "+rig.Version)
	rig.Mentions(t, r.Yarnfs("--version").Output(), rig.Version)
	for command, want := range map[string][]string{
		"":         {"run", "mount", "cache", "index", "push", "version", "--conf", "-D", "Examples:"},
		"run":      {"--files", "--archives", "--libjars", "--pattern", "--visibility", "--fill", "--app", "#linkname", "125", "Examples:"},
		"mount":    {"--local-dirs", "--socket", "SIGTERM", "SIGHUP", "Examples:"},
		"cache":    {"ls", "stats", "warm", "evict", "verify", "gc"},
		"cache ls": {"--json", "--socket"},
		"index":    {".yarnfs-index", "Examples:"},
		"push":     {"LOCAL... URL", "Examples:"},
	} {
		rig.Mentions(t, r.Yarnfs(strings.Fields(command+" --help")...).Output(), want...)
	}
}

func TestUsageErrors(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	for line, want := range map[string]string{
		"rnu":                                   "Did you mean",
		"cache":                                 "a subcommand is needed",
		"cache lss":                             `"lss"`,
		"mount":                                 "MOUNTPOINT",
		"index":                                 "URL",
		"push a":                                "LOCAL... URL",
		"cache stat":                            "PATH",
		"run":                                   "no command",
		"run --nope true":                       "--nope",
		"run -D novalue true":                   "key=value",
		"run --fill soon true":                  "background, none or eager",
		"run --visibility all true":             "public, private or application",
		"run --pattern x true":                  "needs --archives",
		"run --archives a.jar --pattern ( true": "pattern",
		"run --files s3a://bucket/a true":       `"s3a" is not supported`,
		"run --files hdfs:///a true":            "fs.defaultFS",
		"run --files a#../b true":               "inside the working directory",
		"run --files a/*#b true":                "wildcard",
		"run --files a,,b true":                 "empty",
		"run --files a b -- true":               "commas",
		"run --socket s --local-dirs d true":    "not both",
		"mount m --socket s":                    "--local-dirs",
		"mount m --socket s --local-dirs d --log-level loud": "--log-level",
	} {
		t.Run(line, func(t *testing.T) {
			result := r.Yarnfs(strings.Fields(line)...).Run()
			equal(t, "status", result.Status, exitUsage)
			equal(t, "stdout", result.Stdout, "")
			rig.Mentions(t, result.Stderr, "yarnfs: ", want, "--help")
		})
	}
	wantNothingLeft(t, r)
}
