package webui

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// fakeNodes are count nodes behind one server, which is told the number of the one that is asked.
func fakeNodes(t *testing.T, count int, answer func(w http.ResponseWriter, r *http.Request, node int)) (*Site, []api.Node) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		node, _ := strconv.Atoi(strings.Split(r.URL.Path, "/")[1])
		answer(w, r, node)
	}))
	t.Cleanup(server.Close)
	nodes := make([]api.Node, count)
	for i := range nodes {
		nodes[i] = api.Node{ID: fmt.Sprintf("n%05d:1", i), URL: fmt.Sprint(server.URL, "/", i), State: api.NodeRunning}
	}
	agents, err := NewNodes("")
	if err != nil {
		t.Fatal(err)
	}
	agents.http.Timeout, agents.limit = time.Minute, time.Minute
	return &Site{Nodes: agents}, nodes
}

func surveyOf(s *Site, query string, nodes []api.Node) (found survey, copies int) {
	v := &visit{Request: httptest.NewRequest(http.MethodGet, "/cluster/cache"+query, nil), Site: s, client: &api.Client{HTTP: s.Nodes.http}}
	found = s.survey(v, nodes, url.Values{}, func(_ string, l *inventory.Listing) { copies += len(l.Largest) })
	return found, copies
}

func TestAViewOfTenThousandNodesAsksOneBatch(t *testing.T) {
	var asked atomic.Int64
	s, nodes := fakeNodes(t, 10_000, func(w http.ResponseWriter, r *http.Request, node int) {
		asked.Add(1)
		if node < 500 || node >= 1000 || r.URL.Query().Get("limit") != "100" {
			t.Errorf("node %d was asked %s", node, r.URL)
		}
		listing := inventory.Listing{Sums: inventory.Sums{SavedBytes: 2}}
		switch node {
		case 600: // more than it was asked for
			listing.Largest = make([]inventory.Copy, 101)
		case 601:
			listing.Largest = []inventory.Copy{{URL: strings.Repeat("x", maxReplyBytes)}}
		case 602:
			http.Redirect(w, r, "/0", http.StatusFound)
			return
		}
		httpd.Reply(w, http.StatusOK, listing)
	})
	nodes[603].State = api.NodeLost
	found, copies := surveyOf(s, "?batch=2", nodes)
	if asked.Load() != 499 || found.Answered != 497 || found.SavedBytes != 2*497 || copies != 100 {
		t.Errorf("%d were asked, and gave %d copies and %+v", asked.Load(), copies, found)
	}
	if want := (pager{"Nodes", 501, 1000, 10_000, "/cluster/cache?batch=1", "/cluster/cache?batch=3"}); found.NodesPager != want {
		t.Errorf("got %+v, want %+v", found.NodesPager, want)
	}
	if !slices.EqualFunc(found.Missing, []missing{{"n00601:1", "over the limit"}, {"n00602:1", "302"}, {"n00603:1", "lost"}},
		func(got, want missing) bool { return got.Node == want.Node && strings.Contains(got.Cause, want.Cause) }) {
		t.Errorf("missing are %+v", found.Missing)
	}
}

func TestSilentNodesAreNamed(t *testing.T) {
	s, nodes := fakeNodes(t, 2*parallelNodes, func(_ http.ResponseWriter, r *http.Request, _ int) { <-r.Context().Done() })
	s.Nodes.limit = 200 * time.Millisecond
	found, _ := surveyOf(s, "", nodes)
	if len(found.Missing) != len(nodes) || slices.ContainsFunc(found.Missing, func(m missing) bool { return m.Cause != "no answer in time" }) {
		t.Errorf("missing are %+v", found.Missing)
	}

	if !s.Nodes.turns.TryAcquire(parallelViews) {
		t.Fatal("the view has kept its turn")
	}
	if found, _ = surveyOf(s, "", nodes); len(found.Missing) != 1 || !strings.Contains(found.Missing[0].Cause, "too many pages") {
		t.Errorf("without a turn, missing are %+v", found.Missing)
	}
}

func TestANodesRowShowsItsDisksTroubles(t *testing.T) {
	var listing inventory.Listing
	listing.SetTotals(resource.Totals{Repairs: 3, UnstoredBytes: 2 << 20, Disks: []resource.Disk{{State: "hung"}, {State: "good"}, {State: "hung"}}})
	v := &visit{
		Request: httptest.NewRequest(http.MethodGet, "/cluster/cache", nil), Site: &Site{IsAdmin: func(string) bool { return false }},
		Data: cachePage{NodeRows: []nodeRow{{"n:1", listing}}},
	}
	var page strings.Builder
	if err := parse("cache").ExecuteTemplate(&page, "main", v); err != nil {
		t.Fatal(err)
	}
	for _, want := range []string{"2 disks hung", "repairs: 3", "without being stored: 2.0 MiB"} {
		if !strings.Contains(page.String(), want) {
			t.Errorf("no %q in:\n%s", want, &page)
		}
	}
}
