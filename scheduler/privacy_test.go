package scheduler

import (
	"net/http"
	"strings"
	"testing"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/yarnrest"
)

func TestDiagnosticsAreForThoseWhoMayReadTheLogs(t *testing.T) {
	const output = "a line of stderr"
	// Everyone administers the queue, as by YARN's default.
	d := newDaemon(t, map[string]string{
		"yarn.admin.acl": "carol", "yarn.acl.enable": "true", "yarn.resourcemanager.scheduler.class": "CapacityScheduler",
	}).secure().start()
	node := d.as(httpd.Caller{Name: "*", Node: true})
	session, err := d.register(node, registration("localhost:1"))
	d.check(err)
	id := d.submit(d.user("alice"))
	failMaster := func(attempt int) {
		end := api.ContainerStatus{ID: api.NewContainerID(id, attempt, 0, 1), State: api.Done, ExitCode: 1, Diagnostics: output}
		beat := nodeapi.Heartbeat{Node: "localhost:1", Session: session.Session, Containers: []nodeapi.Report{{ContainerStatus: end}}}
		d.check(node.Call(t.Context(), http.MethodPost, nodeapi.HeartbeatPath, beat, new(nodeapi.Orders)))
	}
	ask := func(method, path, body string) {
		t.Helper()
		for user, may := range map[string]bool{"alice": true, "carol": true, "bob": false} {
			status, text := d.raw(d.user(user), method, path, body)
			if status != http.StatusOK || strings.Contains(text, output) != may || strings.Contains(text, "yarn.admin.acl") == may {
				t.Errorf("%s %s answers %s with %d %s", method, path, user, status, text)
			}
		}
	}
	app := "/apps/" + string(id)
	failMaster(1)
	ask(http.MethodPut, api.Prefix+app+"/queue", `{"queue": "default"}`)
	ask(http.MethodPut, api.Prefix+app+"/priority", `{"priority": 0}`)
	failMaster(2)
	ask(http.MethodPost, api.Prefix+app+"/kill", "")
	for _, path := range []string{api.Prefix + "/apps", api.Prefix + app, api.Prefix + app + "?version=0", yarnrest.Prefix + "/apps", yarnrest.Prefix + app} {
		ask(http.MethodGet, path, "")
	}
}

func TestWithoutAuthenticationOthersSeeTheCauseAndNoOutput(t *testing.T) {
	const cause, output = "Container exited with a non-zero exit code 1.", "a line of stderr"
	quote := nodeapi.StderrHeading(4096) + "\n" + output
	// The second is shortened, and loses its heading.
	for _, diagnostics := range []string{cause + "\n" + quote, cause + strings.Repeat("x", 9000) + quote + strings.Repeat("y", 9000) + output} {
		d := newDaemon(t, map[string]string{"yarn.admin.acl": "carol", "yarn.resourcemanager.am.max-attempts": "1"}).start()
		session, err := d.register(d.user(""), registration("localhost:1"))
		d.check(err)
		id := d.submit(d.user("alice"))
		end := api.ContainerStatus{ID: api.NewContainerID(id, 1, 0, 1), State: api.Done, ExitCode: 1, Diagnostics: diagnostics}
		beat := nodeapi.Heartbeat{Node: "localhost:1", Session: session.Session, Containers: []nodeapi.Report{{ContainerStatus: end}}}
		d.check(d.user("").Call(t.Context(), http.MethodPost, nodeapi.HeartbeatPath, beat, new(nodeapi.Orders)))
		app := "/apps/" + string(id)
		for user, may := range map[string]bool{"alice": true, "carol": true, "bob": false, "": false} {
			paths := []string{api.Prefix + "/apps", api.Prefix + app, yarnrest.Prefix + "/apps", yarnrest.Prefix + app}
			if !may { // for the others the page would call the node
				paths = append(paths, "/cluster/apps", "/cluster/app/"+string(id))
			}
			for _, path := range paths {
				if _, text := d.raw(d.user(""), http.MethodGet, path+"?user.name="+user, ""); !strings.Contains(text, cause) || strings.Contains(text, output) != may {
					t.Errorf("%s answers %q with %.2000s", path, user, text)
				}
			}
		}
	}
}
