package simulate

import (
	"fmt"
	"reflect"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"

	"github.com/yarnfs/yarnfs/scheduler/internal/core"
)

func runText(conf core.Config, text string) (Result, error) {
	w, err := Parse(strings.NewReader(text))
	if err != nil {
		return Result{}, err
	}
	return Run(conf, w, func(user string) []string { return []string{user + "s"} })
}

func mustRun(t *testing.T, conf core.Config, text string) Result {
	t.Helper()
	r, err := runText(conf, text)
	if err != nil {
		t.Fatal(err)
	}
	return r
}

const plain = `{"nodes": [{"count": 1, "memory_mb": 8192, "vcores": 8}],
 "apps": [{"name": "a", "user": "u", "queue": "q", "containers": 2, "memory_mb": 1024, "vcores": 1}]}
`

func TestAWorkloadAsEditorsSaveIt(t *testing.T) {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(plain)
	for _, text := range []string{plain, "\ufeff" + plain, strings.ReplaceAll(plain, "\n", "\r\n"), wide} {
		r := mustRun(t, configure(t, ""), text)
		expect(t, "result", fmt.Sprintln(r.Allocations, r.Apps[0].Name, r.Apps[0].Queue, r.Apps[0].Running, r.Total.Utilization), "2 a root.q 2 0.25\n")
	}
}

func TestWrongWorkloads(t *testing.T) {
	conf := configure(t, "")
	app := func(fields string) string {
		return `{"nodes": [{"memory_mb": 4294967296, "vcores": 1}], "apps": [{}, {` + fields + `}]}`
	}
	for text, want := range map[string]string{
		"":                                    "empty",
		"[]":                                  "found a JSON array; want an object",
		"{}":                                  `needs the lists "nodes" and "apps"`,
		"{\n\"nodes\": [,]}":                  "line 2: malformed JSON",
		plain[:70]:                            "line 2: malformed JSON: it ends too soon",
		plain + "}":                           "text follows",
		app(`"memory": 1`):                    `apps[1]: unknown field "memory"; the fields are name, user,`,
		app(`"containers": "2"`):              "apps[1]: containers is a JSON string; want a whole number",
		app(`"containers": -2`):               "apps[1]: containers is -2; want 0 to",
		app(`"master": true`):                 "want an object with memory_mb, vcores",
		app(`"duration_s": 1e300`):            "duration_s is 1e+300",
		app(`"hosts": ["x"]`):                 `apps[1]: hosts: no node is named "x"`,
		app(`"racks": ["x"]`):                 `apps[1]: racks: no node is in "x"`,
		app(`"strict": true`):                 "strict needs hosts or racks",
		app(`"resources": [{}]`):              "apps[1]: resources[0]: name is missing",
		app(`"count": 1e3`):                   "want a whole number",
		app(`"count":9,"containers":9000000`): "",
		app(`"count":9,"containers":9000000,"duration_s":1`):                                                     "containers that can start",
		`{"nodes": [{"vcores": 1}], "apps": []}`:                                                                 "nodes[0]: memory_mb is 0",
		`{"nodes": [{"memory_mb": 1, "vcores": 1}, {"memory_mb": 1, "vcores": 1, "host": "NODE1"}], "apps": []}`: `nodes[1]: an earlier node is named "node1"`,
	} {
		if _, err := runText(conf, text); (err == nil) != (want == "") || !strings.Contains(fmt.Sprint(err), want) {
			t.Errorf("%s: got %v, want %s", text, err, want)
		}
	}
}

func TestWaitsAndUtilization(t *testing.T) {
	const workload = `{"nodes": [{"memory_mb": 2048, "vcores": 4}], "apps": [
		{"name": "a", "queue": "a", "containers": 4, "duration_s": 10},
		{"name": "b", "queue": "b", "count": 2, "arrival_s": 20, "interval_s": 10, "duration_s": 10}]%s}`
	r := mustRun(t, configure(t, ""), fmt.Sprintf(workload, ""))
	expect(t, "end", fmt.Sprint(r.VirtualSeconds, " ", r.Stop, " ", r.Apps[2].Name, " ", r.Apps[2].State), "40 settled b-2 finished")
	a := r.Queues[0]
	expect(t, "a", fmt.Sprint(a.Allocations, a.MeanWait, a.P95Wait, a.MaxWait, a.Utilization), "4 5 10 10 0.5")
	expect(t, "all", fmt.Sprint(r.Total.Utilization, r.Total.VCoreUtilization), "0.75 0.375")

	r = mustRun(t, configure(t, ""), fmt.Sprintf(workload, `, "until_s": 5`))
	expect(t, "cut short", fmt.Sprint(r.VirtualSeconds, r.Total.Pending, " ", r.Stop, " ", r.Apps[1].State, " ", r.running()), "5 2 until not_arrived 2 0 0")
}

func TestGroupsComeFromTheWorkloadTheMappingOrTheMachine(t *testing.T) {
	conf := configure(t, `<queuePlacementPolicy><rule name="primaryGroup"/></queuePlacementPolicy>`, "hadoop.user.group.static.mapping.overrides=y=mapped")
	r := mustRun(t, conf, `{"nodes": [], "apps": [{"user": "y", "groups": ["given"]}, {"user": "y"}, {"user": "z"}, {"groups": []}]}`)
	expect(t, "queues", []string{r.Apps[0].Queue, r.Apps[1].Queue, r.Apps[2].Queue, string(r.Apps[3].State)}, "[root.given root.mapped root.zs rejected]")
}

func TestLocality(t *testing.T) {
	const workload = `{"nodes": [{"count": 4, "racks": 2, "memory_mb": 1024, "vcores": 1}], "apps": [{"containers": 4, %s}]}`
	conf := configure(t, "", "yarn.scheduler.fair.locality.threshold.node=0.5", "yarn.scheduler.fair.locality.threshold.rack=1")
	for fields, want := range map[string]string{
		`"hosts": ["node1"]`:                  "1 1 2 1.5",
		`"hosts": ["node1"], "strict": true`:  "1 0 0 0",
		`"racks": ["/rack2"], "strict": true`: "0 2 0 0",
	} {
		f := mustRun(t, conf, fmt.Sprintf(workload, fields)).Total
		expect(t, fields, fmt.Sprint(f.NodeLocal, f.RackLocal, f.OffSwitch, f.MaxWait), want)
	}
}

func TestBytesFetched(t *testing.T) {
	const workload = `{"nodes": [{"count": 4, "memory_mb": 1024, "vcores": 1, "cache_mb": %d}], "apps": [
		{"count": 4, "interval_s": 100, "duration_s": 1, "resources": [{"name": "env", "size_mb": 100, "visibility": %q}]}]}`
	for _, c := range []struct {
		cacheMB           int
		visibility, aware string
		fetchedMB         string
	}{{100, "public", "true", "100"}, {100, "public", "false", "400"}, {99, "public", "true", "400"}, {100, "application", "true", "400"}} {
		r := mustRun(t, configure(t, "", "yarnfs.scheduler.cache-affinity.enabled="+c.aware), fmt.Sprintf(workload, c.cacheMB, c.visibility))
		expect(t, fmt.Sprint(c), r.Total.BytesFetched>>20, c.fetchedMB)
	}
}

func TestAllWorkEndsAndRepeats(t *testing.T) {
	const timeouts = "<defaultFairSharePreemptionTimeout>1</defaultFairSharePreemptionTimeout><defaultFairSharePreemptionThreshold>1</defaultFairSharePreemptionThreshold>"
	confs := []core.Config{configure(t, "", asFIFO), configure(t, timeouts, promptPreemption...), configure(t, timeouts+drf, promptPreemption...)}
	rapid.Check(t, func(rt *rapid.T) {
		draw := func(most int) int { return rapid.IntRange(0, most).Draw(rt, "n") }
		conf, w := confs[draw(2)], Workload{Nodes: []Nodes{nodes(3+draw(2), 8192, 16)}}
		for range 1 + draw(5) {
			a := job(fmt.Sprint("q", draw(2)), draw(30), 1024*int64(1+draw(3)), 1).at(float64(draw(20))).lasting(float64(1 + draw(60)))
			a.Resources = []Resource{{Name: fmt.Sprint(draw(2)), SizeMB: 500}}
			if draw(1) == 1 {
				a = a.mastered(1024, 1)
			}
			w.Apps = append(w.Apps, a)
		}
		first, err := Run(conf, w, nil)
		for i, a := range first.Apps {
			if a.State != Finished || a.Running != 0 || a.Finished != w.Apps[i].Containers {
				rt.Errorf("%+v", a)
			}
		}
		second, _ := Run(conf, w, nil)
		if err != nil || first.Total != second.Total || !reflect.DeepEqual(first.Apps, second.Apps) {
			rt.Errorf("%v: %+v, and then %+v", err, first, second)
		}
	})
}

func FuzzWorkload(f *testing.F) {
	f.Add(plain)
	f.Add(`{"nodes":[{"count":3,"racks":2,"memory_mb":4096,"vcores":4}],"until_s":9,"apps":[{"count":2,"master":{},"hosts":["node1"],"duration_s":1,"resources":[{"name":"r","size_mb":1}]}]}`)
	conf := configure(f, "<defaultFairSharePreemptionTimeout>1</defaultFairSharePreemptionTimeout>", promptPreemption...)
	f.Fuzz(func(t *testing.T, text string) {
		if r, err := runText(conf, text); err == nil && (r.Stop == Unsettled || r.Total.Utilization > 1.000001) {
			t.Errorf("%s with %+v", r.Stop, r.Total)
		}
	})
}
