package e2e

import (
	"fmt"
	"net/http"
	"os"
	"path"
	"regexp"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

// cache runs a subcommand, and returns its output with single spaces between the columns.
func (n *node) cache(args ...string) string {
	n.t.Helper()
	output := n.mount.Yarnfs("cache").Args(args...).Output()
	n.t.Logf("$ yarnfs cache %s\n%s", strings.Join(args, " "), output)
	return regexp.MustCompile(` +`).ReplaceAllString(output, " ")
}

// damage changes one byte of a file on disk.
func damage(t *testing.T, name string, offset int64) {
	t.Helper()
	f, err := os.OpenFile(name, os.O_RDWR, 0)
	rig.Check(t, err)
	defer f.Close()
	b := []byte{0}
	_, err = f.ReadAt(b, offset)
	rig.Check(t, err)
	_, err = f.WriteAt([]byte{^b[0]}, offset)
	rig.Check(t, err)
}

func TestListingTheMountFetchesNothing(t *testing.T) {
	n := newNode(t)
	url := n.putFile(packed(n.Rig, "a.zip", "mkdir d; ln -s d link; cd d; "+twoFiles))
	job := n.lazily("--archives", url+"#x", "--files", n.putPrivate("own", "root", noise(1, mib))).Hold()
	before := n.mount.Stats()
	listed := n.Bash(`ls -lR --color=always "$1"; du -a "$1"; yarnfs cache stat --socket "$2" "$3"`, n.mount.Point, n.mount.Socket, job.Path("x/d/unread")).Output()
	rig.Mentions(t, listed, "/a.zip/d/unread", "3145728", "usercache/root/filecache", "/own")
	after := n.mount.Stats()
	equal(t, "bytes fetched", after.SourceBytes, before.SourceBytes)
	equal(t, "NameNode calls", after.NameNodeCalls, before.NameNodeCalls)
}

func TestCacheLs(t *testing.T) {
	n := newNode(t)
	url := n.put("quarter", noise(1, 4*mib))
	job := n.lazily("--files", url).Hold()
	job.Bash("dd if=quarter of=/dev/null bs=1 count=1 skip=1500000").Output()
	n.cache("warm", "--files", n.put("alices", noise(2, kib)), "--user", "alice", "--visibility", "private")
	n.cache("warm", "--files", n.put("bobs", nil), "--user", "bob", "--visibility", "application", "--app", "app_1")
	rig.Mentions(t, n.cache("ls"), "ID STATE SIZE RESIDENT PACK LEASES BLOCKED LAST USED VISIBILITY USER APP SECURED URL\n",
		"10 partial 4.0 MiB 25% - 1 0 in use PUBLIC - - no "+url, "11 complete 1.0 KiB 100% - 0 0", "PRIVATE alice - yes ", "APPLICATION bob app_1 ")
	for filter, want := range map[string]string{
		"--user alice": "alices", "--app app_1": "bobs", "--state Partial": "quarter", "--state complete": "alices bobs", "--user alice --app app_1": "",
	} {
		var list []resource.Status
		n.mount.Yarnfs(strings.Fields("cache ls --json " + filter)...).JSON(&list)
		names := ""
		for _, r := range list {
			names += " " + path.Base(r.URL)
		}
		wantLines(t, names, want)
	}
	n.mount.Yarnfs("cache", "ls", "--state", "warm").Run().Want(exitUsage, "partial")

	rig.Check(t, cluster.Remove(n.remote("quarter")))
	job.Bash("tail -c 1 quarter").Run().Want(1, "Input/output error")
	rig.Mentions(t, n.cache("ls"), "last error of 10: ", "changed on the source")
	rig.Mentions(t, n.cache("stat", job.Path("quarter")), "last error ", "changed on the source")
	rig.Mentions(t, n.cache("leases"), fmt.Sprintf("root root - %d ", job.PID))
	n.cache("stats")
}

func TestBlockedReadsShow(t *testing.T) {
	n := newNode(t, "yarnfs.fetch.bytes-per-second=4k")
	job := n.lazily("--files", n.put("slow", noise(1, mib))).Hold()
	job.Bash("exec head -c 1 slow").Start()
	rig.Eventually(t, "a blocked read", func() bool { return n.mount.Resource("slow").BlockedReads > 0 })
	rig.Mentions(t, n.cache("ls"), "partial 1.0 MiB 0% - 1 1 in use")
	n.ask(0, "GET", "/metrics", "", http.StatusOK, "\nyarnfs_blocked_reads 1\n")
}

func TestWarmShowsItsProgressAndCanBeInterrupted(t *testing.T) {
	n := newNode(t, "yarnfs.fetch.bytes-per-second=1m")
	warm := n.mount.Yarnfs("cache", "warm", "--files", n.put("slow", noise(1, 20*mib))).Env("TERM=xterm").StartOnTerminal()
	partWay := regexp.MustCompile(` [1-9][0-9]? % .* / 20 MiB`)
	rig.Eventually(t, "a bar that is part way", func() bool { return partWay.MatchString(warm.Stdout()) })
	warm.Send("\x03")
	warm.Wait().Want(1)
	warm.Await("interrupt")
	equal(t, "leases", n.mount.Stats().Leases, 0)
}

func TestCacheStat(t *testing.T) {
	n := newNode(t)
	url := n.putFile(packed(n.Rig, "a.zip", twoFiles))
	job := n.lazily("--archives", url+"#x", "--app", "app_1").Hold()
	job.Bash("cat x/small").Output()
	rig.Mentions(t, n.cache("stat", job.Path("x/small")), "source "+url, "PUBLIC ARCHIVE, partial, 0% of 3.0 MiB", "member small, 100% of 6 B",
		"served from mount", fmt.Sprintf("user root, application app_1, pid %d", job.PID))
	rig.Mentions(t, n.cache("stat", job.Path("x/unread")), "member unread, 0% of 3.0 MiB")
	cached := n.mount.Resource("a.zip")
	rig.Mentions(t, n.mount.Yarnfs("cache", "stat", cached.Path).As(rig.Nobody).Output(), "1 lease of other users")
	links := n.lazily("--archives", n.putFile(packed(n.Rig, "links.tar", twoFiles+"; ln -s gone broken"))+"#x").Hold()
	n.mount.Yarnfs("cache", "stat", links.Path("x/broken")).Run().Want(1, "dangles", `has no "gone"`)
	n.mount.Yarnfs("cache", "stat", n.Root).Run().Want(1, "not within a resource")
	n.mount.Yarnfs("cache", "stat", n.Root+"/nothing").Run().Want(1, "no such file")

	n.cache("warm", "--archives", url)
	direct := n.lazily("--archives", url+"#x").Hold()
	rig.Mentions(t, n.cache("stat", direct.Path("x/unread")), "member unread, 100%", "served from disk", fmt.Sprint("pid ", direct.PID), fmt.Sprint("pid ", job.PID))
	kept := n.Dir()
	n.Bash(`cp -P "$1" mount; cp -P "$2" disk`, job.Path("x"), direct.Path("x")).In(kept).Output()
	job.Finish().Want(0)
	direct.Finish().Want(0)
	rig.Mentions(t, n.mount.Yarnfs("cache", "stat", kept+"/mount").Run().Want(1, "its job has ended").Stdout, "nobody; it may be evicted")
	rig.Mentions(t, n.cache("evict", kept+"/disk/small"), "evicted 10 3.0 MiB "+url)
	for _, link := range []string{"/mount", "/mount/small", "/disk"} {
		result := n.mount.Yarnfs("cache", "stat", "--json", kept+link).Run().Want(1, "dangles", "evicted")
		rig.Mentions(t, result.Stdout, `"dangling": true`)
	}
}

func TestVerifyMendsDamageOnDisk(t *testing.T) {
	n := newNode(t, "yarnfs.reuse.enabled=false")
	content := noise(1, 3*mib)
	original := n.File("big", content)
	for _, c := range []struct{ flag, url, member, fill string }{
		{"--files", n.put("whole", content), "", "eager"},
		{"--files", n.put("partial", content), "", "none"},
		{"--archives", n.putFile(packed(n.Rig, "a.tar.gz", "cp "+original+" .")), "/big", "eager"},
		{"--archives", n.putFile(packed(n.Rig, "a.zip", "cp "+original+" .")), "/big", "eager"},
	} {
		job := n.mount.Run(c.flag, c.url+"#x", "--fill", c.fill).Hold()
		job.Bash(`head -c 1 "$1"`, "x"+c.member).Output()
		cached := n.mount.Resource(c.url)
		rig.Mentions(t, n.cache("verify", c.url), c.url+" ok")

		// This comes before any long read, after which the server may find the damage by itself.
		damage(t, cached.DiskPath+c.member, 500_000)
		before := n.mount.Stats().SourceBytes
		rig.Mentions(t, n.cache("verify", c.url), "damaged, and fetched again: "+path.Base(c.url)+c.member)
		if n.mount.Stats().SourceBytes == before {
			t.Errorf("%s: nothing was fetched", c.url)
		}
		n.Command("cmp", "--bytes=1M", cached.DiskPath+c.member, original).Output()

		damage(t, cached.DiskPath+c.member, 500_000)
		n.Command("cmp", cached.Path+c.member, original).Output() // the server checks what it reads back
		rig.Mentions(t, n.cache("verify", c.url), c.url+" ok")
		job.Bash(`cmp "$1" "$3"; cmp "$2" "$3"`, "x"+c.member, cached.Path+c.member, original).Output()
		job.Finish().Want(0)
	}
	omits(t, n.cache("verify"), "damaged")

	// What cannot be mended is not given to another job.
	whole := n.mount.Resource("whole")
	damage(t, whole.DiskPath, 0)
	rig.Check(t, cluster.Remove(n.remote("whole")))
	n.mount.Yarnfs("cache", "verify").Run().Want(1, n.url("whole"), "not repaired")
	again := resource.Resource{URL: whole.URL, Type: resource.File, Timestamp: whole.Timestamp, Visibility: whole.Visibility}
	n.lease(0, "again", control.LeaseRequest{Resources: []resource.Resource{again}}, http.StatusUnprocessableEntity)
}

func TestGCEvictsToTheTarget(t *testing.T) {
	n := newNode(t, "yarn.nodemanager.localizer.cache.target-size-mb=1")
	n.mount.Run("--fill", "eager", "--files", n.put("held", noise(1, 2*mib))).Hold()
	n.cache("warm", "--files", n.put("idle", noise(2, 2*mib)))
	idle := n.mount.Resource("idle")
	rig.Mentions(t, n.cache("gc"), "evicted 1 resource, 2.0 MiB")
	wantLines(t, n.Command("find", n.mount.LocalDirs[0]+"/yarnfs", "-size", "+1M", "-type", "f", "-printf", "%f ").Output(), "held")
	n.mount.Yarnfs("cache", "evict", fmt.Sprint(idle.ID)).Run().Want(1, "cache ls")
	rig.Mentions(t, n.cache("evict", "--all"), "kept 1")
}

func TestMetricsCount(t *testing.T) {
	n := newNode(t)
	url := n.put("data", noise(1, 1000))
	n.lazily("--files", url, "--fill", "eager").Hold()
	n.lazily("--files", url, "true").Output()
	n.lazily("--files", url+".missing", "true").Run().Want(exitFailed)
	metrics := n.ask(rig.Nobody, "GET", "/metrics", "", http.StatusOK, "# TYPE yarnfs_source_bytes_total counter", "\ngo_goroutines ", "\nprocess_open_fds ")
	for _, sample := range []string{
		"source_bytes_total 1000", "resident_bytes 1000", "cache_hits_total 1", "cache_misses_total 1", "resources 1", "leases 1",
		"lease_duration_seconds_count 2", `refusals_total{status="422"} 1`, fmt.Sprintf(`disk_state{dir=%q,state="good"} 1`, n.mount.LocalDirs[0]),
	} {
		rig.Mentions(t, metrics, "\nyarnfs_"+sample+"\n")
	}
	n.ask(rig.Nobody, "GET", "/healthz", "", http.StatusOK, "ok")
	log := n.mount.Log()
	t.Log(log)
	equal(t, "audited leases", strings.Count(log, "msg=audit op=lease outcome=ok caller=root uid=0"), 2)
	equal(t, "audited refusals", strings.Count(log, "msg=audit op=lease outcome=refused caller=root uid=0"), 1)
}
