package nmagent

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/http"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const yarnPrefix = "/ws/v1/node"

var yarnAppStates = []string{"NEW", "INITING", "RUNNING", "FINISHING_CONTAINERS_WAIT", "APPLICATION_RESOURCES_CLEANINGUP", "FINISHED"}

type object = map[string]any

// viewer is a known caller of YARN's routes. Any may see what runs, but diagnostics quote a job's output.
type viewer struct {
	user  string
	admin bool
}

func (a *agent) addYarnRoutes(mux *http.ServeMux) {
	route := func(answer func(*http.Request, viewer) (object, error)) httpd.Handler {
		return httpd.JSON(func(r *http.Request) (object, error) {
			user, admin, err := a.identify(r)
			if err != nil {
				a.audit("view", user, err, "from", r.RemoteAddr, "path", fmt.Sprintf("%.300s", r.URL.Path))
				return nil, err
			}
			return answer(r, viewer{user, admin})
		})
	}
	mux.Handle("GET "+yarnPrefix, route(a.yarnInfo))
	mux.Handle("GET "+yarnPrefix+"/{$}", route(a.yarnInfo))
	mux.Handle("GET "+yarnPrefix+"/info", route(a.yarnInfo))
	mux.Handle("GET "+yarnPrefix+"/apps", route(a.yarnApps))
	mux.Handle("GET "+yarnPrefix+"/apps/{id}", route(a.yarnApp))
	mux.Handle("GET "+yarnPrefix+"/containers", route(a.yarnContainers))
	mux.Handle("GET "+yarnPrefix+"/containers/{id}", route(a.yarnContainer))
}

func (a *agent) yarnInfo(*http.Request, viewer) (object, error) {
	problem, checkedAt := a.health.report()
	host, _, _ := net.SplitHostPort(a.id)
	return object{"nodeInfo": object{
		"id": a.id, "nodeHostName": host, "nmStartupTime": a.startedAt.UnixMilli(),
		"nodeHealthy": problem == "", "healthReport": problem, "lastNodeUpdateTime": checkedAt.UnixMilli(),
		"totalPmemAllocatedContainersMB": a.size.MemoryMB, "totalVCoresAllocatedContainers": a.size.VCores,
		"totalVmemAllocatedContainersMB": int64(float64(a.size.MemoryMB) * a.virtualRatio),
		"pmemCheckEnabled":               a.checkMemory, "vmemCheckEnabled": a.checkVirtual,
		"resourceTypes":      "memory-mb (unit=Mi), vcores",
		"nodeManagerVersion": a.opts.Version, "nodeManagerBuildVersion": "yarnfs " + a.opts.Version, "nodeManagerVersionBuiltOn": "",
		"hadoopVersion": httpd.HadoopVersion, "hadoopBuildVersion": "yarnfs " + a.opts.Version, "hadoopVersionBuiltOn": "",
	}}, nil
}

// describeApp needs agent.mu.
func describeApp(app *application) object {
	var ids []api.ContainerID
	live := false
	for id, c := range app.containers {
		if live = live || c.State != api.Done; !c.Forgotten {
			ids = append(ids, id)
		}
	}
	described := object{"id": app.ID, "user": app.User}
	switch {
	case !app.ended():
		described["state"] = "RUNNING"
	case live:
		described["state"] = "FINISHING_CONTAINERS_WAIT"
	case !app.Cleaned:
		described["state"] = "APPLICATION_RESOURCES_CLEANINGUP"
	default:
		described["state"] = "FINISHED"
	}
	if slices.Sort(ids); len(ids) > 0 {
		described["containerids"] = ids
	}
	return described
}

func (a *agent) yarnApps(r *http.Request, _ viewer) (object, error) {
	query := r.URL.Query()
	state, user := strings.ToUpper(query.Get("state")), query.Get("user")
	if state != "" && !slices.Contains(yarnAppStates, state) {
		return nil, api.Errorf(api.BadRequest, "the state %.80q is not one of %s", state, strings.Join(yarnAppStates, ", "))
	} else if query.Has("user") && user == "" {
		return nil, api.Errorf(api.BadRequest, "the user must not be empty")
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	var list []object
	for _, id := range slices.Sorted(maps.Keys(a.apps)) {
		if app := a.apps[id]; app.User != "" && cmp.Or(user, app.User) == app.User {
			if described := describeApp(app); state == "" || described["state"] == state {
				list = append(list, described)
			}
		}
	}
	return httpd.YarnList("apps", "app", list), nil
}

func (a *agent) yarnApp(r *http.Request, _ viewer) (object, error) {
	id, err := api.ParseAppID(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	if app := a.apps[id]; app != nil && app.User != "" {
		return object{"app": describeApp(app)}, nil
	}
	return nil, api.Errorf(api.NotFound, "app with id %s not found", id)
}

// describeContainer needs agent.mu.
func (a *agent) describeContainer(c *container, v viewer) object {
	described := object{
		"id": c.ID, "state": c.State, "exitCode": c.ExitCode, "diagnostics": "", "user": c.User, "nodeId": a.id,
		"totalMemoryNeededMB": c.Size.MemoryMB, "totalVCoresNeeded": c.Size.VCores, "executionType": "GUARANTEED",
		"containerLogsLink": a.url + api.Prefix + "/containers/" + string(c.ID) + "/logs/stdout",
	}
	if v.admin || v.user == c.User {
		described["diagnostics"] = c.Diagnostics
	}
	return described
}

// addLogFiles reads the disk, so it comes after agent.mu is released. Only those who may read logs see their names.
func (a *agent) addLogFiles(containers []object, v viewer) {
	names, listed := map[api.ContainerID][]string{}, map[api.AppID]bool{}
	for _, c := range containers {
		id := c["id"].(api.ContainerID)
		if app, _ := id.Owner(); !listed[app] && (v.admin || v.user == c["user"]) {
			listed[app] = true
			files, _ := a.logs.List(app) // there are none once they are aggregated
			for _, file := range files {
				names[file.Container] = append(names[file.Container], file.Name)
			}
		}
		if len(names[id]) > 0 {
			c["containerLogFiles"] = names[id]
		}
	}
}

func (a *agent) yarnContainers(_ *http.Request, v viewer) (object, error) {
	var list []object
	a.mu.Lock()
	for _, id := range slices.Sorted(maps.Keys(a.containers)) {
		if c := a.containers[id]; c.app != nil && !c.Forgotten {
			list = append(list, a.describeContainer(c, v))
		}
	}
	a.mu.Unlock()
	a.addLogFiles(list, v)
	return httpd.YarnList("containers", "container", list), nil
}

func (a *agent) yarnContainer(r *http.Request, v viewer) (object, error) {
	id, err := api.ParseContainerID(r.PathValue("id"))
	if err != nil {
		return nil, err
	}
	var described object
	a.mu.Lock()
	if c := a.containers[id]; c != nil && c.app != nil {
		described = a.describeContainer(c, v)
	}
	a.mu.Unlock()
	if described == nil {
		return nil, api.Errorf(api.NotFound, "container with id, %s, not found", id)
	}
	a.addLogFiles([]object{described}, v)
	return object{"container": described}, nil
}
