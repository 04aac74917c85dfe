// Package yarn compares our REST routes with those of stock YARN, through a client written for it.
package yarn

import (
	"encoding/json"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

func TestMain(m *testing.M) { os.Exit(rig.Main(m)) }

type reply struct {
	Status   int
	Location string
	Body     any
}

// python installs the client once, and again when the pins change.
func python(t *testing.T) string {
	rig.Need(t, "python3", "flock")
	cache, err := os.UserCacheDir()
	rig.Check(t, err)
	rig.Check(t, os.MkdirAll(cache, 0o755))
	venv := filepath.Join(cache, "yarnfs-yarn-api-client")
	const script = `exec 9>"$1.lock" && flock 9
		cmp -s "$2" "$1/requirements.txt" && "$1/bin/python" -c 'import yarn_api_client' && exit
		python3 -m venv --clear "$1" && "$1/bin/pip" install -q -r "$2" && cp "$2" "$1/requirements.txt"`
	// Not through the rig, whose environment lacks the user's settings for pip.
	if output, err := exec.CommandContext(t.Context(), "bash", "-c", script, "bash", venv, "testdata/requirements.txt").CombinedOutput(); err != nil {
		t.Fatalf("install yarn-api-client: %v\n%s", err, output)
	}
	return filepath.Join(venv, "bin", "python")
}

func drive(t *testing.T, r *rig.Rig, python, rmURL, nodeURL string) (replies map[string]reply) {
	const content = "a local resource\n"
	input, mark := r.File("input.txt", []byte(content)), filepath.Join(r.Dir(), "mark")
	info, err := os.Stat(input)
	rig.Check(t, err)
	script, err := filepath.Abs("testdata/drive.py")
	rig.Check(t, err)
	output := r.Command(python, script, rmURL, nodeURL, "file://"+input, fmt.Sprint(info.Size()), fmt.Sprint(info.ModTime().UnixMilli()), mark).Output()
	rig.Check(t, json.Unmarshal([]byte(output), &replies))
	if got, err := os.ReadFile(mark); string(got) != content {
		t.Errorf("the master under %s read %q, %v", rmURL, got, err)
	}
	return replies
}

func TestRepliesAreThoseOfStockYARN(t *testing.T) {
	python := python(t)
	r := rig.New(t)
	dev := r.Dev(1)
	nodes, err := dev.Nodes(t.Context())
	rig.Check(t, err)
	ours := drive(t, r, python, dev.URL, nodes[0].URL)

	stock := hadooptest.New(t, hadooptest.Options{NodeManagers: 1, Heartbeat: 100 * time.Millisecond, Site: map[string]string{
		"yarn.resourcemanager.scheduler.class": "org.apache.hadoop.yarn.server.resourcemanager.scheduler.fifo.FifoScheduler",
		"yarn.nodemanager.resource.memory-mb":  "4096", "yarn.nodemanager.resource.cpu-vcores": "4",
		"yarn.scheduler.maximum-allocation-mb": "4096",
	}})
	theirs := drive(t, r, python, stock.ResourceManagerURL(), stock.NodeManagerURL(1))

	// By default stock YARN lets anyone kill anything, and takes an anonymous caller for dr.who.
	for name, status := range map[string]int{"kill by another": http.StatusForbidden, "anonymous new application": http.StatusUnauthorized} {
		if got := ours[name]; got.Status != status {
			t.Errorf("%s: got %+v, want %d", name, got, status)
		}
		delete(theirs, name)
	}
	for name, want := range theirs {
		got := ours[name]
		if got.Status != want.Status || plain(got.Location) != plain(want.Location) {
			t.Errorf("%s: got %+v, YARN gives %+v", name, got, want)
			continue
		}
		for _, difference := range compare("", got.Body, want.Body) {
			t.Errorf("%s: %s", name, difference)
		}
	}

	t.Run("YarnRun", func(t *testing.T) {
		rig.Check(t, stock.Put("/greeting", []byte("hello")))
		got, err := stock.YarnRun("cat link; exit 4", hadooptest.YarnResource{URL: stock.URL + "/greeting", Link: "link", Type: "FILE", Visibility: "PRIVATE"})
		if err != nil || got.Output != "hello" || got.ExitCode != 4 || got.Start <= 0 || got.Total < got.Start {
			t.Errorf("got %+v, %v", got, err)
		}
	})
}
