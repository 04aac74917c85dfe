package scheduler

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/testing/soak"
	"github.com/yarnfs/yarnfs/scheduler/internal/hostfiles"
)

const (
	stockSchedulers = "org.apache.hadoop.yarn.server.resourcemanager.scheduler."
	// stockWorkload is what tests/hadoop/Judge.java submits.
	stockWorkload = `{"nodes": [{"memory_mb": 16384, "vcores": 16}],
		"apps": [{"user": "u", "groups": ["g"], "queue": "a", "containers": 20, "memory_mb": 1024, "vcores": 1}]}`
)

// stockCase is a line of testdata/stock.txt: "OUTCOME | MESSAGE | KIND: TEXT".
//
// OUTCOME is "refused", or how many containers of stockWorkload run. Where we differ on purpose, it is Hadoop's,
// a slash, and ours. MESSAGE is a part of our error or of a warning. If it is empty, there must be no warning.
// KIND and TEXT are for write. In TEXT, DIR is the configuration's folder, and RM is the schedulers' package.
type stockCase struct{ hadoops, ours, message, kind, text string }

func stockCases(t *testing.T) (cases []stockCase) {
	table, err := os.ReadFile("testdata/stock.txt")
	if err != nil {
		t.Fatal(err)
	}
	for line := range strings.Lines(string(table)) {
		if columns := strings.Split(line, "|"); len(columns) == 3 {
			hadoops, ours, _ := strings.Cut(strings.TrimSpace(columns[0]), "/")
			kind, text, _ := strings.Cut(strings.TrimSpace(columns[2]), ": ")
			cases = append(cases, stockCase{hadoops, cmp.Or(ours, hadoops), strings.TrimSpace(columns[1]), kind, text})
		}
	}
	return cases
}

// write gives a folder with the Capacity scheduler, whose queue a has everything and b nothing, as changed by c.
func (c stockCase) write(t *testing.T) string {
	dir := t.TempDir()
	text := strings.NewReplacer("DIR", dir, "RM.", stockSchedulers).Replace(c.text)
	site, capacity := "hadoop.tmp.dir="+dir+"; yarnfs.staging-dir="+dir, "root.queues=a,b; a.capacity=100"
	files := map[string]string{"workload.json": stockWorkload}
	switch c.kind {
	case "site", "capacity":
		for setting := range strings.SplitSeq(text, "; ") {
			if strings.HasPrefix(setting, "yarn.") || c.kind == "site" && !strings.HasPrefix(setting, "root.") {
				site += "; " + setting
			} else {
				capacity += "; " + setting
			}
		}
	case "fair":
		site += "; yarn.resourcemanager.scheduler.class=" + stockSchedulers + "fair.FairScheduler"
		files["fair-scheduler.xml"] = "<allocations>" + text + "</allocations>"
	case "hosts", "hosts.xml":
		site += "; " + hostfiles.ExcludeKey + "=" + filepath.Join(dir, c.kind)
		files[c.kind] = text
	case "racks":
		site += "; net.topology.node.switch.mapping.impl=org.apache.hadoop.net.TableMapping; " + hostfiles.TableKey + "=" + filepath.Join(dir, c.kind)
		files[c.kind] = text
	default:
		files[c.kind] = siteXML("", text)
	}
	capacity = strings.NewReplacer("; a.", "; root.a.", "; b.", "; root.b.").Replace(capacity)
	files["yarn-site.xml"], files["capacity-scheduler.xml"] = siteXML("", site), siteXML("yarn.scheduler.capacity.", capacity)
	for name, content := range files {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(content), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func siteXML(prefix, settings string) string {
	text := "<configuration>\n"
	for setting := range strings.SplitSeq(settings, "; ") {
		key, value, _ := strings.Cut(setting, "=")
		text += fmt.Sprintf("<property><name>%s%s</name><value>%s</value></property>\n", prefix, key, value)
	}
	return text + "</configuration>\n"
}

// simulateFolder gives what `yarnfs simulate` would print on standard error too.
func simulateFolder(t *testing.T, dir string, overrides ...string) (conf *hadoopconf.Config, result Simulation, warnings []string, err error) {
	conf, err = hadoopconf.Load(dir, overrides)
	if err != nil {
		t.Fatal(err)
	}
	warn := func(texts ...string) { warnings = append(warnings, texts...) }
	warn(conf.Warnings()...)
	result, err = Simulate(conf, filepath.Join(dir, "workload.json"), warn)
	return conf, result, warnings, err
}

// refusalOf gives why a resource manager does not start, or nil if it does.
func refusalOf(t *testing.T, conf *hadoopconf.Config) error {
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	return Run(ctx, Options{Conf: conf, Log: slog.New(slog.DiscardHandler), Ready: func(string) { stop() }})
}

func TestStockConfigurations(t *testing.T) {
	for _, c := range stockCases(t) {
		conf, result, warnings, err := simulateFolder(t, c.write(t), "yarn.resourcemanager.webapp.address=127.0.0.1:0")
		outcome, said := "refused", fmt.Sprint(err)
		if err == nil {
			outcome, said = strconv.Itoa(result.Apps[0].Running), strings.Join(warnings, "\n")
		} else if refusal := refusalOf(t, conf); fmt.Sprint(refusal) != said {
			t.Errorf("%s: simulate says %q, and the daemon %q", c.text, err, refusal)
		}
		if outcome != c.ours || !strings.Contains(said, c.message) || c.message == "" && said != "" {
			t.Errorf("%s: got %s and %q, want %s and %q", c.text, outcome, said, c.ours, c.message)
		}
	}
}

func TestSimulateForetellsWhatStopsTheDaemon(t *testing.T) {
	dir := stockCase{kind: "site", text: "k=v"}.write(t)
	const address, group = "yarn.resourcemanager.webapp.address=", "yarn.resourcemanager.ha.enabled=true yarn.resourcemanager.ha.rm-ids=a,b"
	const hosts = " yarn.resourcemanager.hostname.a=127.0.0.1 yarn.resourcemanager.hostname.b=127.0.0.2 yarn.resourcemanager.hostname.c=127.0.0.3"
	notAKey := filepath.Join(dir, "workload.json")
	for settings, want := range map[string]string{
		"yarnfs.resourcemanager.max-applications=0":                         "whole number",
		"yarnfs.source.timeout=soon yarn.resourcemanager.am.max-attempts=0": "am.max-attempts",
		"yarnfs.staging-dir=s3a://bucket/x":                                 "an hdfs://",
		"hadoop.security.authentication=maybe":                              "simple or kerberos",
		"yarnfs.auth.key-file=" + notAKey:                                   "openssl genpkey",
		"yarnfs.tls.cert-file=" + notAKey:                                   "yarnfs.tls.key-file is not set",
		address + "127.0.0.1:99999":                                         "invalid port",
		group + hosts:                                                       "three or five",
		group + ",c yarn.resourcemanager.ha.id=d" + hosts:                   "one of",
	} {
		conf, _, _, err := simulateFolder(t, dir, strings.Fields(settings)...)
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		} else if refusal, doctors := refusalOf(t, conf), CheckConfig(conf); fmt.Sprint(refusal) != err.Error() || fmt.Sprint(doctors) != err.Error() {
			t.Errorf("%s: simulate says %q, the daemon %q, and doctor %q", settings, err, refusal, doctors)
		}
	}
}

func TestSimulateForetellsAnOpenAddressAndGoesOn(t *testing.T) {
	conf, result, warnings, err := simulateFolder(t, stockCase{kind: "site", text: "yarn.resourcemanager.webapp.address=0.0.0.0:0"}.write(t))
	if err != nil || result.Apps[0].Running != 16 {
		t.Fatalf("got %+v and %v", result, err)
	}
	refusal := refusalOf(t, conf)
	if refusal == nil || len(warnings) != 1 || !strings.HasSuffix(warnings[0], refusal.Error()) || CheckConfig(conf) == nil {
		t.Errorf("simulate says %q, and the daemon %v", warnings, refusal)
	}
}

func TestBindHost(t *testing.T) {
	dir := stockCase{kind: "site", text: "yarn.resourcemanager.webapp.address=127.0.0.1:0"}.write(t)
	for host, want := range map[string]string{"127.0.0.2": "http://127.0.0.2:", "0.0.0.0": "http://127.0.0.1:"} {
		conf, _, warnings, err := simulateFolder(t, dir, bindHostKey+"="+host)
		if err != nil || strings.Contains(fmt.Sprint(warnings), "no effect until") != (host == "0.0.0.0") {
			t.Errorf("%s: got %v and %q", host, err, warnings)
		}
		ctx, stop := context.WithCancel(t.Context())
		var url string
		err = Run(ctx, Options{Conf: conf, Log: slog.New(slog.DiscardHandler), Ready: func(at string) {
			url = at
			stop()
		}})
		stop()
		if err != nil || !strings.HasPrefix(url, want) {
			t.Errorf("%s: it served at %q and gave %v; want %s", host, url, err, want)
		}
	}
	keyed := hadoopconf.FromMap(map[string]string{bindHostKey: "0.0.0.0", "yarnfs.auth.key-file": "key.pem"})
	if got := bound(keyed, "rm:8088"); got != "0.0.0.0:8088" {
		t.Errorf("with authentication, got %s", got)
	}
}

func TestSimulateNeedsNoSecrets(t *testing.T) {
	dir := stockCase{kind: "site", text: "yarnfs.auth.key-file=DIR/no; yarnfs.tls.cert-file=DIR/workload.json; yarnfs.tls.key-file=DIR/no; " +
		"yarnfs.tls.ca-file=DIR/no; yarn.resourcemanager.hostname=0.0.0.0; hadoop.security.authentication=kerberos; yarn.http.policy=HTTPS_ONLY"}.write(t)
	_, _, warnings, err := simulateFolder(t, dir)
	if err != nil || len(warnings) != 3 || strings.Count(fmt.Sprint(warnings), "is not checked") != 3 {
		t.Errorf("got %v and %q", err, warnings)
	}
}

func TestStockResourceManagerAgreesWithTheTable(t *testing.T) {
	soak.Only(t) // it starts a stock ResourceManager for each line
	cases := stockCases(t)
	home := t.TempDir()
	// The script takes YARN's jars for a folder that has YARN's file.
	if err := os.CopyFS(filepath.Join(home, "conf"), os.DirFS(cases[0].write(t))); err != nil {
		t.Fatal(err)
	}
	args := []string{home, "java", "../tests/hadoop/Judge.java"}
	for _, c := range cases {
		args = append(args, c.write(t))
	}
	hadoop := func(args ...string) string {
		var stderr strings.Builder
		cmd := exec.CommandContext(t.Context(), "../tests/hadoop/cluster", args...)
		cmd.Stderr = &stderr
		out, err := cmd.Output()
		if err != nil {
			t.Fatalf("%v\n%s%s", err, out, &stderr)
		}
		return string(out)
	}
	hadoop(home, "jars", "yarn")
	verdicts := strings.Split(strings.TrimSpace(hadoop(args...)), "\n")
	if len(verdicts) != len(cases) {
		t.Fatalf("%d verdicts on %d configurations: %q", len(verdicts), len(cases), verdicts)
	}
	for i, c := range cases {
		if outcome, _, _ := strings.Cut(verdicts[i], " "); outcome != c.hadoops {
			t.Errorf("%s: Hadoop gives %s, and the table %s", c.text, verdicts[i], c.hadoops)
		}
	}
}

func TestAFileSystemThatWeLackStopsNothing(t *testing.T) {
	dir := stockCase{kind: "site", text: "fs.defaultFS=s3a://bucket; yarn.log-aggregation-enable=true; yarn.sharedcache.enabled=true"}.write(t)
	_, _, warnings, err := simulateFolder(t, dir, "yarnfs.staging-dir=")
	for _, want := range []string{"logs stay on the nodes", "staged on one machine", "the shared cache is off"} {
		if err != nil || !strings.Contains(fmt.Sprint(warnings), want) {
			t.Errorf("got %v and %q, want %q", err, warnings, want)
		}
	}
}
