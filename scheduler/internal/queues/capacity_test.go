package queues

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

// capacityXML takes key=value with semicolons between, and puts the first on line 2. A key is under
// yarn.scheduler.capacity. unless it begins with yarn.
func capacityXML(settings string) string {
	text := "<configuration>\n"
	for setting := range strings.SplitSeq(settings, ";") {
		key, value, _ := strings.Cut(setting, "=")
		if !strings.HasPrefix(key, "yarn.") {
			key = capacityPrefix + key
		}
		text += fmt.Sprintf("<property><name>%s</name><value>%s</value></property>\n", key, value)
	}
	return text + "</configuration>\n"
}

func loadCapacityXML(t testing.TB, text string, site ...string) (*Config, error) {
	t.Helper()
	dir := t.TempDir()
	if err := os.WriteFile(filepath.Join(dir, capacityFile), []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	conf, err := hadoopconf.Load(dir, site)
	if err != nil {
		t.Fatal(err)
	}
	return Load(conf)
}

func mustLoadCapacity(t testing.TB, settings string, site ...string) *Config {
	t.Helper()
	c, err := loadCapacityXML(t, capacityXML(settings), site...)
	if err != nil {
		t.Fatal(err)
	}
	return c
}

const (
	capacityHalves = "root.queues=a,b;root.a.capacity=50;root.b.capacity=50;"
	// capacityStock has the values of the file that Hadoop ships.
	capacityStock = "maximum-applications=10000;maximum-am-resource-percent=0.1;resource-calculator=org.apache.hadoop.yarn.util.resource.DefaultResourceCalculator;" +
		"root.queues=default;root.default.capacity=100;root.default.user-limit-factor=1;root.default.maximum-capacity=100;root.default.state=RUNNING;" +
		"root.default.acl_submit_applications=*;root.default.acl_administer_queue=*;root.default.acl_application_max_priority=*;" +
		"root.default.maximum-application-lifetime=-1\n  ;root.default.default-application-lifetime=-1\n  ;node-locality-delay=40;rack-locality-additional-delay=-1;" +
		"queue-mappings=;queue-mappings-override.enable=false;per-node-heartbeat.maximum-offswitch-assignments=1;application.fail-fast=false;" +
		"workflow-priority-mappings=;workflow-priority-mappings-override.enable=false"
)

func TestCapacityStockFileLoadsWithoutAWord(t *testing.T) {
	c := mustLoadCapacity(t, capacityStock)
	if path, err := c.Admit(User{Name: "u"}, ""); c.Kind != Capacity || len(c.Warnings) > 0 || path != DefaultPath {
		t.Errorf("%s places in %q (%v), and warns %q", c.Kind, path, err, c.Warnings)
	}
}

func TestCapacityFileAsEditorsSaveIt(t *testing.T) {
	clean := capacityXML("root.queues=a,b;root.a.capacity=25;root.b.capacity=75;root.b.state=STOPPED;root.a.ordering-policy=fair")
	wide := []byte{0xff, 0xfe}
	for _, unit := range utf16.Encode([]rune(`<?xml version="1.0" encoding="UTF-16"?>` + clean)) {
		wide = append(wide, byte(unit), byte(unit>>8))
	}
	for name, text := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":       string(wide),
		"Latin-1":      "<?xml version=\"1.0\" encoding=\"ISO-8859-1\"?><!-- \xe9 -->" + clean,
		"indented":     strings.NewReplacer("<value>", "<value>\n\t ", "</value>", "\n</value>", "<name>", "<name> ", "a,b", "a,\n b,").Replace(clean),
		"letter case":  strings.NewReplacer("STOPPED", "stopped", "fair", "Fair").Replace(clean),
		"numbers":      strings.NewReplacer("25", "25.0", "75", "75%").Replace(clean),
	} {
		c, err := loadCapacityXML(t, text)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		a, b := c.Queue("root.a").Capacity, c.Queue("root.b").Capacity
		if a.Guarantee != evenly(InPercent, 25) || b.Guarantee != evenly(InPercent, 75) || !a.FairOrder || !b.Stopped || len(c.Warnings) > 0 {
			t.Errorf("%s: got %+v and %+v, and the warnings %q", name, a, b, c.Warnings)
		}
	}
}

func TestCapacityErrorsNameQueuePropertyAndLine(t *testing.T) {
	// The last setting of each is the wrong one.
	for settings, want := range map[string]string{
		"root.a.capacity=50;root.b.capacity=50.5;root.queues=a,b":                         "queue root:|add up to 100, not 100.5",
		"root.a.capacity=50;root.queues=a,b":                                              "queue root:|root.b.capacity is not set",
		"root.queues=a,b;root.a.capacity=50;root.b.capacity=50,0":                         "queue root.b:|a percentage",
		"root.queues=a,b;root.a.capacity=50;root.b.capacity=2w":                           "queue root.b:|legacy-queue-mode",
		"root.queues=a;root.a.capacity=NaN":                                               "queue root.a:",
		"root.queues=a;root.a.capacity=[memory=4096];root.a.maximum-capacity=[memory=99]": "queue root.a:|at least its capacity",
		capacityHalves + "root.a.maximum-capacity=2w":                                     "queue root.a:",
		capacityHalves + "root.a.state=PAUSED":                                            "queue root.a:|RUNNING or STOPPED",
		capacityHalves + "root.state=STOPPED;root.a.state=RUNNING":                        "queue root.a:|parent root is stopped",
		capacityHalves + "root.a.user-limit-factor=many":                                  "queue root.a:",
		capacityHalves + "root.user-settings.u.weight=2":                                  "queue root.a:|at most 1",
		capacityHalves + "root.a.ordering-policy=lifo":                                    "queue root.a:|fifo or fair",
		capacityHalves + "root.a.maximum-allocation-mb=9000":                              "queue root.a:|8192",
		capacityHalves + "resource-calculator=Mine":                                       "DominantResourceCalculator",
		capacityHalves + "queue-mappings=u:alice":                                         "u:USER:QUEUE",
		capacityHalves + "queue-mappings=u:alice:c":                                       `no queue "c"`,
		capacityHalves + "queue-mappings=u:%user:a.%user":                                 "root.a is a leaf",
		capacityHalves + `mapping-rule-format=json;mapping-rule-json={"rules":1}`:         "rules cannot be a JSON number",
		capacityHalves + `mapping-rule-format=json;mapping-rule-json={"rules":[{}]}`:      "rule 1",
	} {
		_, err := loadCapacityXML(t, capacityXML(settings))
		key, _, _ := strings.Cut(settings[strings.LastIndexByte(settings, ';')+1:], "=")
		for _, part := range append(strings.Split(want, "|"), capacityPrefix+key, fmt.Sprintf("%s:%d", capacityFile, strings.Count(settings, ";")+2)) {
			if err == nil || !strings.Contains(err.Error(), part) {
				t.Errorf("%s: got %v, want %q", settings, err, part)
			}
		}
	}
}

func TestCapacityWarnsOfWhatHasNoEffect(t *testing.T) {
	for setting, want := range map[string]string{
		"root.a.accessible-node-labels=gpu":                      "does not implement",
		"root.a.maximum-application-lifetime=60":                 "does not implement",
		"root.c.capacity=10":                                     "root.queues does not list c",
		"root.user-limit-factor=2":                               "a parent queue",
		"root.a.maximum-allocation=memory=4096,yarn.io/gpu=2":    "counts memory and vcores",
		"schedule-asynchronously.enable=true":                    "does not implement",
		preemptionPrefix + "intra-queue-preemption.enabled=true": "does not implement",
	} {
		key, _, _ := strings.Cut(setting, "=")
		got := mustLoadCapacity(t, capacityHalves+setting).Warnings
		if len(got) != 1 || !strings.Contains(got[0], key) || !strings.Contains(got[0], want) || !strings.Contains(got[0], capacityFile+":5") {
			t.Errorf("%s: got %q, want %q", setting, got, want)
		}
	}
}

const capacityTeams = "root.queues=default,a,dev,p,q,users;root.default.capacity=1w;root.a.capacity=1w;root.dev.capacity=1w;root.p.capacity=1w;root.q.capacity=1w;" +
	"root.p.queues=x,y;root.p.x.capacity=1w;root.p.y.capacity=1w;root.q.queues=x;root.q.x.capacity=1w;root.users.capacity=1w;root.users.auto-queue-creation-v2.enabled=true;"

func TestCapacityPlacement(t *testing.T) {
	rules := func(list string) string { return `mapping-rule-format=json;mapping-rule-json={"rules":[` + list + `]}` }
	for _, c := range []struct{ settings, user, requested, want string }{
		{"", "u", "", "root.default"},
		{"", "u", "y", "root.p.y"},
		{"", "u", "q.x", "root.q.x"},
		{"", "u", "x", "ambiguous"},
		{"", "u", "p", "parent queue"},
		{"", "u", "nowhere", "no queue"},
		{"", "u", "root.users.team.u", "root.users.team.u"},
		{"", "u", "root.users.too.deep.u", "no queue"},
		{"queue-mappings=u:v:dev,u:u:a,u:u:y", "u", "default", "root.a"},
		{"queue-mappings=u:u:a", "u", "y", "root.p.y"},
		{"queue-mappings=u:u:a;queue-mappings-override.enable=true", "u", "y", "root.a"},
		{"queue-mappings=u:v:a;queue-mappings-override.enable=true", "u", "y", "root.p.y"},
		{"queue-mappings=g:ops:a", "u", "", "root.a"},
		{"queue-mappings=u:%user:%user", "a", "", "root.a"},
		{"queue-mappings=u:%user:%user", "u", "", "root.default"},
		{"queue-mappings=u:%user:%primary_group", "u", "", "root.dev"},
		{"queue-mappings=u:%user:%secondary_group", "u", "", "root.p.y"},
		{"queue-mappings=u:%user:users.%user", "j.doe", "", "root.users.j_dot_doe"},
		{rules(`{"type":"user","matches":"*","policy":"primaryGroupUser","parentQueue":"root.users"}`), "u", "", "root.users.dev.u"},
		{rules(`{"type":"user","matches":"*","policy":"user","parentQueue":"root.users","create":false,"fallbackResult":"reject"}`), "u", "", "rejects"},
		{rules(`{"type":"user","matches":"*","policy":"setDefaultQueue","value":"root.a"},{"type":"group","matches":"ops","policy":"defaultQueue"}`), "u", "", "root.a"},
		{"root.acl_submit_applications= ;root.acl_administer_queue= ;root.p.acl_submit_applications= ops", "u", "y", "root.p.y"},
		{"root.acl_submit_applications= ;root.acl_administer_queue= ;root.a.acl_administer_queue=u", "u", "a", "root.a"},
		{"root.acl_submit_applications= ;root.acl_administer_queue= ;root.a.acl_submit_applications=ops", "u", "a", "may not submit"},
		{"root.a.acl_submit_applications=v", "u", "a", "root.a"},
	} {
		got, err := mustLoadCapacity(t, capacityTeams+c.settings, "yarn.acl.enable=true").Admit(User{c.user, []string{"dev", "ops", "y"}}, c.requested)
		if got != c.want && (err == nil || strings.HasPrefix(c.want, RootPath) || !strings.Contains(err.Error(), c.want)) {
			t.Errorf("%+v: got %q, %v", c, got, err)
		}
	}
}

func TestCapacityReloadRules(t *testing.T) {
	old := mustLoadCapacity(t, capacityHalves)
	for settings, want := range map[string]string{
		"root.queues=a,b,c;root.a.capacity=1w;root.b.capacity=1w;root.c.capacity=1w": "",
		"root.queues=a;root.a.capacity=100;root.b.state=STOPPED":                     "",
		"root.queues=a;root.a.capacity=100":                                          "root.b.state to STOPPED first",
		capacityHalves + "root.a.queues=x;root.a.x.capacity=100":                     "cannot become a parent",
		capacityHalves + "root.a.maximum-allocation-mb=2048":                         "cannot go below",
	} {
		if err := mustLoadCapacity(t, settings).CheckReload(old); (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", settings, err, want)
		}
	}
}

// Whatever loads has sizes that can be computed with, and places an application in a leaf or nowhere.
func FuzzCapacitySettings(f *testing.F) {
	f.Add(capacityStock, "default")
	f.Add(capacityTeams+"queue-mappings=u:%user:users.%user,g:dev:%secondary_group", "users.a.b")
	f.Add("legacy-queue-mode.enabled=false;root.queues=a,b;root.a.capacity=[memory=1Gi,vcores=50%];root.b.capacity=3w;root.b.auto-create-child-queue.enabled=true", "b.c")
	f.Add(capacityTeams+`mapping-rule-format=json;mapping-rule-json={"rules":[{"type":"user","matches":"*","policy":"custom","customPlacement":"%specified.%user"}]}`, "")
	f.Fuzz(func(t *testing.T, settings, requested string) {
		keys := map[string]string{classKey: "CapacityScheduler"}
		for setting := range strings.SplitSeq(settings, ";") {
			if key, value, _ := strings.Cut(setting, "="); !strings.Contains(key, "json-file") {
				keys[capacityPrefix+key] = value
			}
		}
		c, err := Load(hadoopconf.FromMap(keys))
		if err != nil {
			return
		}
		for path, q := range c.byPath {
			for _, part := range []Part{q.Capacity.Guarantee.Memory, q.Capacity.Guarantee.VCores, q.Capacity.Max.Memory, q.Capacity.Max.VCores} {
				if sane := part.Value >= 0 && part.Value <= float64(Unbounded); !sane {
					t.Errorf("%s has %+v", path, part)
				}
			}
		}
		if path, err := c.Admit(User{"u", []string{"dev", "a"}}, requested); err == nil {
			if q, err := c.Resolve(path); err != nil || q.IsParent {
				t.Errorf("it goes to %s, which is no leaf: %v", path, err)
			}
		}
	})
}

func TestAParentThatCannotMakeQueuesRejectsApplicationsForThem(t *testing.T) {
	for _, settings := range []string{
		capacityHalves + "root.auto-queue-creation-v2.enabled=true;queue-mappings=u:v:root.new",
		capacityTeams + "root.auto-queue-creation-v2.enabled=true;root.auto-queue-creation-v2.template.state=odd",
	} {
		if path, err := mustLoadCapacity(t, settings).Admit(User{Name: "u"}, "root.new"); err == nil {
			t.Errorf("%s: it goes to %s", settings, path)
		}
	}
}

func TestAQueueWithADotInItsNameIsFoundByItsPath(t *testing.T) {
	c := mustLoadCapacity(t, "root.queues=p.a;root.p.a.capacity=100")
	if path, err := c.Admit(User{Name: "u"}, "root.p.a"); path != "root.p.a" || c.Queue(path).Parent != c.Root {
		t.Errorf("got %q, %v", path, err)
	}
}
