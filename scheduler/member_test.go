package scheduler

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"log/slog"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"
	"weak"

	"github.com/yarnfs/yarnfs/internal/cluster/ha"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/check"
	"github.com/yarnfs/yarnfs/internal/testing/loopback"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
)

func groupKeys(ids ...string) map[string]string {
	host := loopback.FreshHost()
	keys := map[string]string{ha.EnabledKey: "true", ha.IDsKey: strings.Join(ids, ", "), raftTimeoutKey: "300ms"}
	for i, id := range ids {
		keys[ha.AddressKey+"."+id] = fmt.Sprintf("%s:%d", host, 8100+i)
		keys[ha.RaftAddressKey+"."+id] = fmt.Sprintf("%s:%d", host, 8200+i)
	}
	return keys
}

func newGroup(t *testing.T) (members []*daemon) {
	ids := []string{"rm1", "rm2", "rm3"}
	keys := groupKeys(ids...)
	for _, id := range ids {
		keys[ha.IDKey] = id
		members = append(members, newDaemon(t, keys))
	}
	return members
}

func (d *daemon) patientUser() *api.Client {
	c := d.user("alice")
	c.Patience = time.Minute
	return c
}

// fetch follows no redirect.
func (d *daemon) fetch(path, accept string) (http.Response, string) {
	request, err := http.NewRequestWithContext(d.t.Context(), http.MethodGet, d.url+path, nil)
	d.check(err)
	request.Header.Set("Accept", accept)
	request.Close = true
	reply, err := http.DefaultTransport.RoundTrip(request)
	d.check(err)
	defer reply.Body.Close()
	text, err := io.ReadAll(reply.Body)
	d.check(err)
	return *reply, string(text)
}

func (d *daemon) haState() string {
	_, text := d.fetch("/ws/v1/cluster/info", "")
	var info struct{ ClusterInfo struct{ HAState string } }
	d.check(json.Unmarshal([]byte(text), &info))
	return info.ClusterInfo.HAState
}

func TestStandbySendsCallersToTheActiveOne(t *testing.T) {
	t.Parallel()
	members := newGroup(t)
	first := members[0]
	first.check(first.run(""))
	check.Equal(t, "the state", first.haState(), "STANDBY")
	for _, path := range []string{"/ws/v1/cluster/", "/ws/v1/cluster/info/", "/healthz/"} {
		if reply, text := first.fetch(path, ""); reply.StatusCode != http.StatusOK || !strings.Contains(text, "STANDBY") {
			t.Errorf("%s got %s %s", path, reply.Status, text)
		}
	}
	for accept, want := range map[string]string{"text/html": "none is active yet", "application/json": string(api.Standby)} {
		reply, text := first.fetch("/cluster/apps", accept)
		if reply.StatusCode != http.StatusServiceUnavailable || !strings.Contains(text, want) || (reply.Header.Get("Refresh") != "") != (accept == "text/html") {
			t.Errorf("without a leader, %s got %s %v %s", accept, reply.Status, reply.Header, text)
		}
	}
	first.reload <- syscall.SIGHUP
	check.Eventually(t, "a standby to say what it has read", func() bool { return first.logged("queues configured") })
	_, err := os.Stat(first.dir + "/staging")
	check.Error(t, err, os.ErrNotExist) // only the active one looks after staged files, logs and tokens
	for _, d := range members[1:] {
		d.check(d.run(""))
	}
	// A busy machine may change the leader between two questions.
	check.Eventually(t, "one active member to which two standbys point", func() bool {
		var active string
		sentTo := map[string]int{}
		for _, d := range members {
			state := d.haState()
			_, metrics := d.fetch("/metrics", "")
			health, _ := d.fetch("/healthz", "")
			page, _ := d.fetch("/cluster/apps?q=a+b", "text/html")
			switch {
			case health.StatusCode != http.StatusOK:
			case state == "ACTIVE" && strings.Contains(metrics, "yarnfs_rm_active 1") && strings.Contains(metrics, `yarnfs_rm_members{state="present"} 3`):
				active += d.url
			case state == "STANDBY" && strings.Contains(metrics, "yarnfs_rm_active 0") && page.StatusCode == http.StatusTemporaryRedirect:
				sentTo[page.Header.Get("Location")]++
			}
		}
		return sentTo[active+"/cluster/apps?q=a+b"] == 2
	})
}

func TestReleasedStoreBecomesAGroupsAndComesBack(t *testing.T) {
	t.Parallel()
	members := newGroup(t)
	single := members[2]
	stateDir := filepath.Join(single.dir, "state")
	released, err := os.ReadFile("internal/manager/testdata/v1.db")
	single.check(err)
	single.check(os.Mkdir(stateDir, 0o700))
	single.check(os.WriteFile(filepath.Join(stateDir, manager.StoreName), released, 0o600))
	wantApps := func(c *api.Client, want string) {
		t.Helper()
		apps, err := c.Apps(t.Context(), api.AppFilter{})
		single.check(err)
		var got []string
		for _, app := range apps {
			got = append(got, app.Name+" "+string(app.State))
		}
		check.Equal(t, "the applications", strings.Join(got, ", "), want)
	}
	for _, d := range members {
		d.check(d.run(""))
	}
	client := members[0].patientUser()
	wantApps(client, "ended KILLED, live RUNNING")
	check.Eventually(t, "every member to follow", func() bool {
		_, metrics := (&daemon{t: t, url: client.Active()}).fetch("/metrics", "")
		_, err := client.Cluster(t.Context())
		return err == nil && strings.Contains(metrics, `yarnfs_rm_members{state="present"} 3`)
	})
	single.stop()
	single.check(os.RemoveAll(stateDir))
	members[0].submit(client) // it needs both of the others, so both have it
	const all = "ended KILLED, live RUNNING, N/A ACCEPTED"
	wantApps(client, all)

	// The last member's disk is enough to start again from.
	last := members[0]
	members[1].stop()
	last.stop()
	last.keys[ha.EnabledKey] = "false"
	check.Error(t, last.run("127.0.0.1:0"), nil, "belongs to a member of a group", "--leave-group")
	last.check(LeaveGroup(Options{Conf: hadoopconf.FromMap(last.keys), StateDir: filepath.Join(last.dir, "state")}))
	wantApps(last.start().user("alice"), all)
}

func TestWrongGroupIsRefusedWithTheReason(t *testing.T) {
	t.Parallel()
	for want, change := range map[string]map[string]string{
		"two would both stop when either fails":             {ha.IDsKey: "a,b,a"},
		"lists no resource managers":                        {ha.IDsKey: ""},
		"webapp.address.d or yarn.resourcemanager.hostname": {ha.IDsKey: "a,b,d"},
		"one of yarn.resourcemanager.ha.rm-ids":             {ha.IDKey: "z"},
		"3 of the resource managers":                        {ha.IDKey: ""},
		"b and c both have the address":                     {ha.RaftAddressKey + ".b": "", ha.RaftAddressKey + ".c": ""},
		"is not a loopback address":                         {ha.RaftAddressKey + ".a": "0.0.0.0:0"},
		raftTimeoutKey:                                      {raftTimeoutKey: "0"},
	} {
		d := newDaemon(t, groupKeys("a", "b", "c"))
		d.keys[ha.IDKey] = "a"
		maps.Copy(d.keys, change)
		check.Error(t, d.run(""), nil, want)
	}
}

func TestOneProcessServesSeveralTerms(t *testing.T) {
	d := newDaemon(t, nil)
	conf := hadoopconf.FromMap(d.keys)
	shared, err := newServices(conf, "", slog.New(slog.DiscardHandler))
	d.check(err)
	defer shared.storage.close()
	rules, err := readRules(conf, manager.Hosts{})
	d.check(err)
	store, err := manager.OpenStore(d.dir)
	d.check(err)
	defer store.Close()
	var former weak.Pointer[manager.Manager]
	for range 2 {
		s, err := shared.newServer(rules, store)
		d.check(err)
		term, end := context.WithCancel(t.Context())
		var work sync.WaitGroup
		work.Go(func() { s.tend(term, nil) })
		check.Eventually(t, "the staging root to be made", func() bool { return os.Remove(d.dir+"/staging") == nil })
		shared.storage.staging.Dirs(term, "alice")
		end()
		work.Wait()
		s.rm.Close()
		former = weak.Make(s.rm)
	}
	check.Eventually(t, "a former manager's memory to be freed", func() bool {
		runtime.GC()
		return former.Value() == nil
	})
}

func TestAnswerAfterItsTermIsDropped(t *testing.T) {
	var failure error
	early, late := httptest.NewRecorder(), httptest.NewRecorder()
	begun := &fencedAnswer{ResponseWriter: early, failure: func() error { return failure }}
	fmt.Fprint(begun, "half ")
	failure = io.EOF
	fmt.Fprint(begun, "whole")
	dropped := &fencedAnswer{ResponseWriter: late, failure: begun.failure}
	http.Error(dropped, "stale", http.StatusTeapot)
	check.Equal(t, "the answers", fmt.Sprint(early.Body, late.Body, late.Code, dropped.passes()), "half whole  200 false")
}
