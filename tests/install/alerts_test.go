package install

import (
	"fmt"
	"io"
	"net"
	"net/http"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/testing/hadooptest"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/tests/internal/rig"
)

const rulesFile = "packaging/prometheus/alerts.yml"

type reply struct {
	status int
	body   string
}

func get(t *testing.T, url, token string) reply {
	t.Helper()
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, url, nil)
	rig.Check(t, err)
	request.Close = true
	if token != "" {
		request.Header.Set("Authorization", "Bearer "+token)
	}
	response, err := (&http.Client{Timeout: rig.Patience}).Do(request)
	rig.Check(t, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	rig.Check(t, err)
	return reply{response.StatusCode, string(body)}
}

// scrape asks at the port that the present server has logged.
func scrape(t *testing.T, m *rig.Mount, path, token string) reply {
	t.Helper()
	listening := regexp.MustCompile(`msg="serving metrics" url=(\S+)/metrics`)
	var urls [][]string
	rig.Eventually(t, "the metrics' port", func() bool {
		urls = listening.FindAllStringSubmatch(m.Log(), -1)
		stats := m.Stats()
		return len(urls) > stats.Restarts+stats.Reloads
	})
	return get(t, urls[len(urls)-1][1]+path, token)
}

// sample returns the value of the first series that has the name, and the label if one is given as name="value".
func sample(t *testing.T, page, name string, label ...string) string {
	t.Helper()
	found := regexp.MustCompile(`(?m)^` + name + `\b.*` + regexp.QuoteMeta(strings.Join(label, "")) + `.* (\S+)$`).FindStringSubmatch(page)
	if found == nil {
		t.Errorf("%s %s is not exported", name, label)
		return ""
	}
	return found[1]
}

// selectors returns the name and the label, if any, of each metric that a group of rules reads.
func selectors(t *testing.T, group string) (all [][]string) {
	t.Helper()
	_, rules, _ := strings.Cut(read(t, rulesFile), "- name: "+group+"\n")
	rules, _, _ = strings.Cut(rules, "- name: ")
	for _, found := range regexp.MustCompile(`[ (](yarnfs_\w+)(?:\{(.*?)\})?`).FindAllStringSubmatch(rules, -1) {
		all = append(all, found[1:])
	}
	if len(all) == 0 {
		t.Fatalf("the group %s reads no metric", group)
	}
	return all
}

func TestRules(t *testing.T) {
	t.Parallel()
	rig.Need(t, "promtool")
	noteScripts(t)
	shell(t, filepath.Join(checkout, filepath.Dir(rulesFile)), "promtool check rules --lint-fatal alerts.yml; promtool test rules alerts_test.yml")
	const page = "docs/monitoring.md"
	shell(t, t.TempDir(), `echo "$1" >prometheus.yml; promtool check config --syntax-only prometheus.yml`, documented(t, page, "Scraping the mount", "yaml"))

	names := func(file string) []string {
		return slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(`Yarnfs[A-Z]\w+`).FindAllString(read(t, file), -1))))
	}
	for _, file := range []string{page, "packaging/prometheus/alerts_test.yml"} {
		equal(t, "the alerts in "+file, fmt.Sprint(names(file)), fmt.Sprint(names(rulesFile)))
	}
}

func TestMountExportsWhatRulesRead(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	m := r.Mount(rig.MountOptions{Define: []string{"yarnfs.metrics.address=127.0.0.1:0"}})
	m.Run("--user", "alice", "--visibility", "private", "--files", r.File("payroll", []byte("1"))).Hold()
	page := scrape(t, m, "/metrics", "").body
	for _, s := range selectors(t, "yarnfs-mount") {
		sample(t, page, s[0], s[1])
	}
	equal(t, "the page names a user or a file", strings.Contains(page, "alice") || strings.Contains(page, "payroll"), false)
	equal(t, "the health", scrape(t, m, "/healthz", ""), reply{http.StatusOK, "ok\n"})
	equal(t, "the status of a control route", scrape(t, m, "/yarnfs/v1/leases", "").status, http.StatusNotFound)
}

// The short form only holds the names against the plug-in's source.
func TestPluginExportsWhatRulesRead(t *testing.T) {
	t.Parallel()
	if soak.On() {
		yarn := hadooptest.New(t, hadooptest.Options{NodeManagers: 1, Plugin: true, Site: map[string]string{"hadoop.prometheus.endpoint.enabled": "true"}})
		var page string
		rig.Eventually(t, "the plug-in's metrics", func() bool {
			page = get(t, yarn.NodeManagerURL(1)+"/prom", "").body
			return strings.Contains(page, "yarnfs_")
		})
		for _, s := range selectors(t, "yarnfs-plugin") {
			sample(t, page, s[0])
		}
	}
	const source = "nmagent/hadoop/src/main/java/yarnfs/hadoop/"
	rig.Mentions(t, read(t, source+"Counters.java"), `NAME = "Yarnfs"`, `counter("LazyResources"`, `counter("Fallback" + reason.label`)
	want, got := []string{"yarnfslazyresources"}, []string(nil)
	for _, trouble := range regexp.MustCompile(`\("(\w+)", true, `).FindAllStringSubmatch(read(t, source+"Reason.java"), -1) {
		want = append(want, "yarnfsfallback"+strings.ToLower(trouble[1]))
	}
	for _, s := range selectors(t, "yarnfs-plugin") {
		got = append(got, strings.ReplaceAll(s[0], "_", ""))
	}
	slices.Sort(want)
	slices.Sort(got)
	equal(t, "the counters that the rules read", fmt.Sprint(got), fmt.Sprint(want))
}

func TestScrapesNeedTheSecret(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	secret := "yarnfs.metrics.token-file=" + r.File("token", []byte("\ufeffs3cret\r\n"))
	m := r.Mount(rig.MountOptions{Define: []string{"yarnfs.metrics.address=127.0.0.1:0", secret}})
	for token, status := range map[string]int{"": http.StatusUnauthorized, "s3cre": http.StatusUnauthorized, "s3cret": http.StatusOK} {
		equal(t, "the status for the token "+token, scrape(t, m, "/metrics", token).status, status)
	}

	// --check listens nowhere.
	check := func(address string) *rig.Command {
		return r.Yarnfs("mount", r.Dir(), "--check", "--local-dirs", r.Dir(), "-D", "yarnfs.metrics.address="+address)
	}
	for _, address := range []string{":8043", "0.0.0.0:8043", "worker1.example.com:8043"} {
		check(address).Run().Want(1, "loopback", "yarnfs.metrics.token-file")
		check(address).Args("-D", secret).Output()
	}
	check("127.0.0.1:80430").Run().Want(1, "host:port")
	check("[::1]:8043").Args("-D", "yarnfs.metrics.token-file="+r.File("empty", []byte("\n"))).Run().Want(1, "one word")
}

func TestTakenPortDoesNotStopTheMount(t *testing.T) {
	t.Parallel()
	r := rig.New(t)
	taken, err := net.Listen("tcp", "127.0.0.1:0")
	rig.Check(t, err)
	defer taken.Close()
	m := r.Mount(rig.MountOptions{Define: []string{"yarnfs.metrics.address=" + taken.Addr().String()}})
	m.Await("metrics are not served")
	equal(t, "the job's output", m.Run("--files", r.File("a", []byte("text"))).Script("cat a").Output(), "text")
	if soak.On() {
		taken.Close()
		equal(t, "the status once the port is free", scrape(t, m, "/metrics", "").status, http.StatusOK)
	}
}
