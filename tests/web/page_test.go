package web

import (
	"archive/zip"
	"bytes"
	"fmt"
	"io"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const (
	// markup is what users might call things. It has no slash, dot or comma, so it serves for files and queues.
	markup = `"'><img src=x onerror=alert(1) class=injected>&amp;{{7}}`

	// lastLine is how the long log ends.
	lastLine = "0003000\n"

	queues = `<allocations><queueMaxAMShareDefault>-1</queueMaxAMShareDefault>
		<queue name="research"><weight>3</weight><queue name="training"/></queue>
		<queue name="held"><maxRunningApps>0</maxRunningApps></queue></allocations>`
)

// archive has the members 0 to 7, of 512 KiB each.
func archive(t *testing.T) []byte {
	var packed bytes.Buffer
	w, noise := zip.NewWriter(&packed), rand.NewChaCha8([32]byte{})
	for i := range 8 {
		member, err := w.CreateHeader(&zip.FileHeader{Name: fmt.Sprint(i), Method: zip.Store})
		rig.Check(t, err)
		_, err = io.CopyN(member, noise, 512<<10)
		rig.Check(t, err)
	}
	rig.Check(t, w.Close())
	return packed.Bytes()
}

// site is one cluster, with authentication, and one browser on it.
type site struct {
	*rig.Cluster
	*browser
	health string // the nodes' health script prints this file
}

func newSite(t *testing.T) *site {
	r := rig.New(t)
	script := r.File("health", []byte("#!/bin/sh\ncat \"$0.says\" 2>/dev/null\n"))
	rig.Check(t, os.Chmod(script, 0o755))
	c := r.Cluster(rig.ClusterOptions{Nodes: 2, Conf: filepath.Dir(r.File("fair-scheduler.xml", []byte(queues))), Define: []string{
		"yarn.admin.acl=" + admin, "yarn.resourcemanager.scheduler.class=FairScheduler", "yarn.log-aggregation-enable=true",
		"yarn.nodemanager.remote-app-log-dir=file://" + r.Dir() + "/logs", "yarnfs.staging-dir=file://" + r.Dir() + "/staging",
		"yarn.nodemanager.health-checker.script.path=" + script, "yarn.nodemanager.health-checker.interval-ms=300",
	}})
	return &site{c, newBrowser(t, c.RM.URL), script + ".says"}
}

func (s *site) submit(flags ...string) *rig.Command {
	return s.As(alice, "submit").Args(flags...).As(aliceUID)
}

func TestThePage(t *testing.T) {
	s := newSite(t)
	s.checkSigningIn()
	s.open("/")
	s.shows("main", "No applications yet", "2 healthy")
	s.fits("empty")
	s.follow("header", "Cache")
	s.shows("main", "Nothing to show yet", "2 of 2 answered")

	// A task takes most of a node, so each has one. Task 0 reads the member 1, and task 1 the member 6.
	gate := filepath.Join(s.Dir(), "gate")
	running := s.submit("--name", "train", "--queue", "research.training", "-n", "2", "--memory", "6144", "--fill", "none",
		"--visibility", "private", "--archives", s.File(markup+" 模型+.zip", archive(t))+"#env").Script(`
		cat env/$((1 + 5 * YARNFS_TASK_INDEX)) >/dev/null
		seq -f %0100g 3000 >"$LOG_DIRS/$2"; printf '\n%s\n</pre>\377\n' "$2" >&2; echo read
		until [ -e "$1" ]; do sleep 0.1; done`, gate, markup).Start()
	rig.Eventually(t, "both tasks", func() bool { return strings.Count(running.Stdout(), "read") == 2 })
	failing := s.submit("--name", markup, "--memory", "128", "--visibility", "public", "--fill", "eager", "--files", s.File("for-all", []byte("content")), "-n", "3").
		Script(`cd "$2"; touch "started$YARNFS_TASK_INDEX"
		case $YARNFS_TASK_INDEX in
			0) exit ;;
			1) exec sleep 600 ;;
		esac
		until [ -e started1 ] && [ -e seen ]; do sleep 0.1; done
		seq 200 >&2; printf '\e[1;31mno module\e[0m %s\n' "$1" >&2; exit 3`, markup, s.TmpDir).Start()
	s.open("/cluster/apps")
	s.await("#apps", "33%")
	rig.Check(t, os.WriteFile(filepath.Join(s.TmpDir, "seen"), nil, 0o644))
	failing.Wait().Want(1, "no module "+markup)
	s.submit("--name", "later", "--queue", "held", "--detach", "true").Output()
	unplaced := s.submit("--name", "模型 a+b", "--memory", "8192", "--detach", "true").Output()

	failed := s.checkApplications()
	s.checkQueues()
	resource := s.checkCache()
	s.checkLogs("Live on")
	s.As(alice, "kill", strings.TrimSpace(unplaced)).Output()
	rig.Check(t, os.WriteFile(gate, nil, 0o644))
	running.Wait().Want(0)
	s.await("#origin", "Aggregated")
	log := s.checkLogs("Aggregated from")
	s.checkTrackingURLs()
	s.checkOthersRights(failed, log, resource)
	s.checkNodesInTrouble(log)
	s.RM.Kill()
	s.RM.Start()
	s.open(failed + "/")
	s.checkOutcomes()
	s.shows("#named", "for-all")
}

// checkApplications gives the path of one that has failed.
func (s *site) checkApplications() string {
	waiting, err := s.Client(s.Token(alice)).Apps(s.t.Context(), api.AppFilter{Queue: "held"})
	rig.Check(s.t, err)
	if len(waiting) != 1 || waiting[0].Waiting == "" {
		s.t.Fatalf("the held queue has %+v", waiting)
	}
	s.follow("header", "Applications")
	s.await("#apps", "8192 MB")
	s.await(".tiles", "1 and 2 waiting") // they are counted a moment before the rows are listed
	s.await("#vcores", "4 of 16")
	if rows := s.all("#apps tbody tr", `e.querySelector("a").innerText + " " + e.querySelector(".badge").innerText`); !slices.Equal(rows,
		[]string{"模型 a+b waiting", "later waiting", markup + " failed", "train running"}) {
		s.t.Errorf("the applications are %q", rows)
	}
	s.shows("#apps", waiting[0].Waiting, "exit code 3")
	s.fits("apps")
	s.follow("#apps", "later")
	s.shows("#waiting", waiting[0].Waiting)
	s.fits("waiting")
	s.refused(http.StatusNotFound, "/cluster/app/application_1_0001")
	s.shows("main", "not found")

	s.follow("header", "Applications")
	s.enter(http.StatusOK, "[name=q]", "型 A+b")
	s.shows(".tabs", "all 1", "waiting 1", "running 0")
	s.enter(http.StatusOK, "[name=q]", markup)
	s.shows(".tabs", "all 1", "running 0", "failed 1")
	s.follow(".tabs", "running")
	s.shows("main", "No application matches")
	s.follow(".tabs", "failed")
	s.follow("#apps", markup)
	s.shows("#diagnostics", "Why it failed", "no module "+markup)
	failed := s.path()
	s.checkOutcomes()
	s.fits("failed")
	s.follow("#named", "for-all")
	s.shows("#resources", "for-all")
	s.open(failed)
	s.follow("#diagnostics", "task 2’s stderr")
	s.shows("h1", "Task 2’s stderr", "exit code 3")
	s.shows("#log .red.bold", "no module")
	s.hides("[1;31m", "[0m")
	if seen := s.all("#log .red", "e.getBoundingClientRect().bottom <= innerHeight"); seen[0] != "true" {
		s.t.Error("the end of the log is out of sight")
	}
	s.fits("stderr")
	return failed
}

// checkOutcomes is on the page of the application that has failed.
func (s *site) checkOutcomes() {
	s.t.Helper()
	s.await("#containers", "exit code -107")
	rows := s.all("#containers tbody tr", `e.querySelector("th").firstChild.data + " " + e.querySelector(".badge").innerText`)
	rows = slices.DeleteFunc(rows, func(row string) bool { return strings.HasPrefix(row, "master") }) // it may still be exiting
	if !slices.Equal(rows, []string{"task 2 failed", "task 1 stopped", "task 0 succeeded"}) {
		s.t.Errorf("the tasks are %q", rows)
	}
	s.shows("#containers tbody tr:first-child .reason a", "exit code 3")
	s.shows("#tally", "1 failed", "1 stopped", "1 succeeded")
}

func (s *site) checkQueues() {
	root, err := s.Client(s.Token(alice)).Queues(s.t.Context())
	rig.Check(s.t, err)
	research := root.Children[slices.IndexFunc(root.Children, func(q api.Queue) bool { return q.Path == "root.research" })]
	s.follow("header", "Queues")
	s.shows(`tr:has([aria-label="root.research.training"])`, fmt.Sprintf("%d%%", 100*research.Used.MemoryMB/research.Share.MemoryMB))
	s.shows(`tr:has([aria-label="root"]) [data-label=Waiting]`, "2")
	if bars := s.all(`tr:has([aria-label="root"]) .share rect:last-of-type`, `e.getAttribute("width")`); len(bars) != 2 || bars[1] != "0.25" {
		s.t.Errorf("the root's bars are %q", bars)
	}
	s.fits("queues")
	s.follow("#queues", "research")
	if rows := s.text("#apps tbody th a"); rows != "train" {
		s.t.Errorf("the queue's applications are %q", rows)
	}
}

// checkCache gives the path of the private archive.
func (s *site) checkCache() string {
	s.follow("header", "Cache")
	s.shows("#resources", "for-all", markup+" 模型+.zip")
	s.fits("cache")
	s.enter(http.StatusOK, "[name=q]", " 模型+.ZIP")
	s.shows(".tiles", "1 in 2 copies", "1.0 MiB of 8.0 MiB", "7.0 MiB 87% not unpacked")
	s.shows("#holders", "512 KiB", "3.5 MiB")
	s.follow("#resources", markup+" 模型+.zip")
	s.maps("192+32", "32+32")
	s.fits("resource")
	resource := s.path()
	s.shows("#holders", alice, s.Nodes[0].Address(), s.Nodes[1].Address())
	s.follow("#holders", "train")
	s.follow("#resources", "模型")
	if s.path() != resource {
		s.t.Errorf("the application leads to %s, not back to %s", s.path(), resource)
	}
	return resource
}

// maps takes, for each copy, its first resident cell and their number.
func (s *site) maps(want ...string) {
	s.t.Helper()
	got := s.all("#copies .map", `[...e.children].map(r => r.className.baseVal + r.getAttribute("x") + "+" + r.getAttribute("width"))`)
	slices.Sort(got)
	if !slices.Equal(got, want) {
		s.t.Errorf("the maps have %q, want %q", got, want)
	}
}

// checkLogs gives the path of a long log, and ends on another of the same container.
func (s *site) checkLogs(origin string) (long string) {
	s.open("/cluster/apps?q=train")
	s.follow("#apps", "train")
	s.shows("#containers", "task 0", "task 1")
	s.fits("app")
	s.follow("#containers", markup)
	s.shows("#origin", origin)
	s.shows("#cut", "last 256 KiB", "296 KiB")
	if text := s.all("#log", "e.textContent")[0]; len(text) != 256<<10 || !strings.HasSuffix(text, lastLine) {
		s.t.Errorf("the tail has %d bytes, and ends in %q", len(text), text[max(len(text)-20, 0):])
	}
	long = s.path()
	s.follow(".tabs", "stderr")
	if text := s.all("#log", "e.textContent")[0]; text != "\n"+markup+"\n</pre>\ufffd\n" {
		s.t.Errorf("the log is %q", text)
	}
	s.fits("log")
	return long
}

// checkTrackingURLs plays a master, which may register any text.
func (s *site) checkTrackingURLs() {
	ctx, client, tokenFile := s.t.Context(), s.Client(s.Token(alice)), filepath.Join(s.TmpDir, "token")
	reserved, err := client.NewApplication(ctx)
	rig.Check(s.t, err)
	_, err = client.Submit(ctx, reserved.ID, api.Submission{Type: markup[:20], Tags: []string{markup}, Master: api.Launch{
		Command: []string{"sh", "-c", `echo "$YARNFS_MASTER_TOKEN" >"$0.new"; mv "$0.new" "$0"; exec sleep 600`, tokenFile},
	}})
	rig.Check(s.t, err)
	var token []byte
	rig.Eventually(s.t, "the master", func() bool { token, _ = os.ReadFile(tokenFile); return token != nil })
	master := s.Client(strings.TrimSpace(string(token)))
	for url, links := range map[string]int{"javascript:alert(1)": 0, s.RM.URL + "/" + markup: 1} {
		_, err := master.Register(ctx, api.Registration{TrackingURL: url})
		rig.Check(s.t, err)
		s.open("/cluster/app/" + string(reserved.ID))
		s.shows(".facts", url, markup[:20])
		if len(s.all("#tracking a", "e.href")) != links {
			s.t.Errorf("%s is not shown with %d links", url, links)
		}
	}
	_, err = client.Kill(ctx, reserved.ID)
	rig.Check(s.t, err)
	rig.Eventually(s.t, "the master's end", func() bool { return !slices.Contains(slices.Collect(maps.Values(s.Processes())), "sleep 600") })
}

func (s *site) checkNodesInTrouble(aggregatedLog string) {
	rig.Check(s.t, os.WriteFile(s.health, []byte("ERROR "+markup+"\n"), 0o644))
	s.follow("header", "Nodes")
	s.await("#nodes", "unhealthy")
	s.shows("#nodes", markup)
	s.fits("nodes")
	s.enter(http.StatusOK, "[name=node]", markup)
	s.shows("main", "No node matches")

	query, err := url.Parse(aggregatedLog)
	rig.Check(s.t, err)
	node := s.Node(query.Query().Get("node"))
	node.Kill()
	s.follow("header", "Cache")
	s.shows(".missing", node.Address(), "refused")
	s.shows("#answered", "1 of 2")
	s.fits("missing")
	s.open(aggregatedLog)
	s.shows("#log", lastLine)
}
