package nmagent

import (
	"errors"
	"fmt"
	"io/fs"
	"math"
	"net/http"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// ownRoutes are those below api.Prefix, by pattern.
func (a *agent) ownRoutes() map[string]httpd.Handler {
	return map[string]httpd.Handler{
		"PUT " + api.Prefix + "/containers/{id}":                 a.startContainer,
		"GET " + api.Prefix + "/containers/{id}":                 a.onContainer("status", a.replyStatus),
		"POST " + api.Prefix + "/containers/{id}/stop":           a.onContainer("stop", a.stopContainer),
		"POST " + api.Prefix + "/containers/{id}/resources":      a.onContainer("localize", a.addResources),
		"GET " + api.Prefix + "/containers/{id}/files/{path...}": a.onContainer("read file", a.serveKept),
		"GET " + api.Prefix + "/containers/{id}/logs/{name}":     a.serveLog,
		"GET " + api.Prefix + "/apps/{id}/logs":                  a.onLogs("list logs", a.listLogs),
		"POST " + api.Prefix + "/apps/{id}/logs/follow":          a.onLogs("follow logs", a.logs.ServeFollow),
		"GET " + api.Prefix + inventory.ListPath:                 httpd.JSON(a.listCache),
	}
}

func (a *agent) routes() http.Handler {
	mux := http.NewServeMux()
	for pattern, handler := range a.ownRoutes() {
		mux.Handle(pattern, handler)
	}
	a.addYarnRoutes(mux)
	mux.Handle("GET /metrics", a.metrics.handler())
	mux.HandleFunc("GET /healthz", a.serveHealth)
	mux.Handle("/", httpd.NoRoute)
	return mux
}

// audit writes the one line that says who did what.
func (a *agent) audit(op, caller string, err error, details ...any) {
	if err == nil {
		a.log.Info("audit", slices.Concat([]any{"op", op, "outcome", "ok", "caller", caller}, details)...)
		return
	}
	a.log.Warn("audit", slices.Concat([]any{"op", op, "outcome", "refused", "caller", caller}, details, []any{"error", fmt.Sprintf("%.2000s", err)})...)
}

// identify names the user who calls, and says whether that is an administrator.
func (a *agent) identify(r *http.Request) (user string, admin bool, err error) {
	a.mu.Lock()
	terms := a.terms
	a.mu.Unlock()
	if terms == nil {
		return "", false, api.Errorf(api.Unavailable, "the node %s has not yet registered, so it cannot tell who calls", a.id)
	}
	caller, err := httpd.Identify(r, terms.UserKey)
	if err != nil {
		return "", false, err
	} else if caller.Node {
		return "", false, api.Errorf(api.Forbidden, "a node's token is for speaking to the resource manager")
	}
	return caller.Name, hadoopconf.Admits(terms.Admins, caller.Name, account.GroupNames), nil
}

// authorize admits an application's own containers, its user, and administrators.
func (a *agent) authorize(r *http.Request, id api.AppID) (caller string, err error) {
	a.mu.Lock()
	app := a.apps[id]
	a.mu.Unlock()
	if app != nil && nodeapi.Matches(app.Digest, httpd.Bearer(r)) {
		return string(id), nil
	}
	owner, known := a.logs.Owner(id)
	if app != nil && app.User != "" {
		owner, known = app.User, true
	}
	if !known { // before the token is judged: it may be that of an application that is still to come here
		return "", api.Errorf(api.NotFound, "%s has nothing on the node %s", id, a.id)
	}
	user, admin, err := a.identify(r)
	if err == nil && user != owner && !admin {
		err = api.Errorf(api.Forbidden, "%s is not %q's; only its user and those in yarn.admin.acl have access", id, user)
	}
	return user, err
}

// permit is authorize with an audit line, which a look at a status does not earn.
func (a *agent) permit(op string, r *http.Request, id api.AppID) error {
	caller, err := a.authorize(r, id)
	if (err != nil || op != "status") && !api.Refused(err, api.NotFound) {
		a.audit(op, caller, err, "from", r.RemoteAddr, "path", fmt.Sprintf("%.300s", r.URL.Path))
	}
	return err
}

func (a *agent) onContainer(op string, handle func(http.ResponseWriter, *http.Request, *container) error) httpd.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		id, err := api.ParseContainerID(r.PathValue("id"))
		if err != nil {
			return err
		}
		app, _ := id.Owner()
		if err := a.permit(op, r, app); err != nil {
			return err
		}
		c := a.findContainer(id)
		if c == nil {
			return api.Errorf(api.NotFound, "%s is not on the node %s, or ended long ago", id, a.id)
		}
		return handle(w, r, c)
	}
}

func (a *agent) onLogs(op string, handle func(http.ResponseWriter, *http.Request, api.AppID) error) httpd.Handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		id, err := api.ParseAppID(r.PathValue("id"))
		if err == nil {
			err = a.permit(op, r, id)
		}
		if err != nil {
			return err
		}
		return handle(w, r, id)
	}
}

// startContainer needs no more than the container's token.
func (a *agent) startContainer(w http.ResponseWriter, r *http.Request) error {
	id, err := api.ParseContainerID(r.PathValue("id"))
	if err != nil {
		return err
	}
	var req api.StartRequest
	if err := httpd.Decode(w, r, &req); err != nil {
		return err
	}
	c, err := a.admit(id, req, httpd.Bearer(r), "")
	if err != nil {
		a.audit("start", "", err, "from", r.RemoteAddr, "container", id)
		return err
	}
	a.audit("start", string(c.app.ID), nil, "from", r.RemoteAddr, "container", id, "user", c.User)
	if a.store.Sync() != nil {
		select { // the launch fails too, unless the disk recovers first
		case <-c.done:
		case <-r.Context().Done():
		}
	}
	return a.replyStatus(w, r, c)
}

func (a *agent) replyStatus(w http.ResponseWriter, _ *http.Request, c *container) error {
	httpd.Reply(w, http.StatusOK, a.recordOf(c).ContainerStatus)
	return nil
}

func (a *agent) stopContainer(w http.ResponseWriter, r *http.Request, c *container) error {
	a.mu.Lock()
	a.stop(c, ending{api.ExitKilledByMaster, "Container killed by the ApplicationMaster."})
	a.mu.Unlock()
	a.warn(a.store.Sync())
	return a.replyStatus(w, r, c)
}

func (a *agent) addResources(w http.ResponseWriter, r *http.Request, c *container) error {
	var req api.LocalizeRequest
	if err := httpd.Decode(w, r, &req); err != nil {
		return err
	}
	if err := a.localize(r.Context(), c, req.Resources); err != nil {
		return err
	}
	return a.replyStatus(w, r, c)
}

func (a *agent) serveKept(w http.ResponseWriter, r *http.Request, c *container) error {
	record, name := a.recordOf(c), path.Clean(r.PathValue("path"))
	kept := filepath.IsLocal(name) && slices.ContainsFunc(record.Launch.Keep, func(top string) bool {
		top = path.Clean(top)
		return top == "." || strings.HasPrefix(name+"/", top+"/")
	})
	if !kept || record.RunAs == nil || !a.appRecordOf(c.app).EndedAt.IsZero() {
		return api.Errorf(api.NotFound, "%s does not keep %.200q", c.ID, name)
	}
	var file *os.File
	err := inWorkDir(c, record.RunAs, func(dir *os.Root) (err error) {
		file, err = dir.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK, 0) // it may be a FIFO
		return err
	})
	if failed := (*fs.PathError)(nil); errors.As(err, &failed) {
		return api.Errorf(api.NotFound, "the file %.200q of %s: %v", name, c.ID, failed.Err)
	} else if err != nil {
		return err
	}
	defer file.Close()
	info, err := file.Stat()
	if err != nil {
		return err
	} else if !info.Mode().IsRegular() {
		return api.Errorf(api.BadRequest, "%.200q of %s is not a regular file", name, c.ID)
	}
	w.Header().Set("Content-Type", "application/octet-stream")
	http.ServeContent(w, r, "", info.ModTime(), file)
	return nil
}

func (a *agent) serveLog(w http.ResponseWriter, r *http.Request) error {
	id, err := api.ParseContainerID(r.PathValue("id"))
	if err != nil {
		return err
	}
	app, _ := id.Owner()
	if err := a.permit("read log", r, app); err != nil {
		return err
	}
	tail, err := countAsked(r, "tail", math.MaxInt64)
	if err != nil {
		return err
	}
	return a.logs.ServeLog(w, id, r.PathValue("name"), tail)
}

// countAsked reads a parameter of the query, whose default is most.
func countAsked(r *http.Request, name string, most int64) (int64, error) {
	text := r.FormValue(name)
	if text == "" {
		return most, nil
	}
	n, err := strconv.ParseInt(text, 10, 64)
	if err != nil || n < 0 || n > most {
		return 0, api.Errorf(api.BadRequest, "%s takes a whole number from 0 to %d, not %.50q", name, most, text)
	}
	return n, nil
}

func (a *agent) listLogs(w http.ResponseWriter, _ *http.Request, id api.AppID) error {
	list, err := a.logs.List(id)
	if err == nil {
		httpd.Reply(w, http.StatusOK, append([]api.LogFile{}, list...))
	}
	return err
}

func (a *agent) serveHealth(w http.ResponseWriter, _ *http.Request) {
	a.mu.Lock()
	registered := a.terms != nil
	a.mu.Unlock()
	switch problem, _ := a.health.report(); {
	case problem != "":
		http.Error(w, "unhealthy; see /ws/v1/node/info", http.StatusServiceUnavailable)
	case !registered:
		http.Error(w, "not yet registered with the resource manager", http.StatusServiceUnavailable)
	default:
		_, _ = fmt.Fprintln(w, "ok")
	}
}
