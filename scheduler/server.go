package scheduler

import (
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/group"
	"github.com/yarnfs/yarnfs/scheduler/internal/hostfiles"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
	"github.com/yarnfs/yarnfs/scheduler/internal/webui"
)

// server puts the manager on HTTP: it knows who calls, and what they may do.
type server struct {
	*services
	rm *manager.Manager
	// term is nil for a single resource manager.
	term *group.Term
}

// newServer recovers what store holds. The caller closes its manager.
func (s *services) newServer(r rules, store manager.Store) (*server, error) {
	r.config.LogDir, r.config.Groups = s.storage.logs.AppDir, s.groupsOf
	s.logQueues(r.config.Core.Queues)
	rm, err := manager.New(r.config, r.hosts, store, s.log)
	return &server{services: s, rm: rm}, err
}

// tend does the work that no request asks for, until ctx ends.
func (s *server) tend(ctx context.Context, reload <-chan os.Signal) {
	s.metrics.server.Store(s)
	defer s.metrics.server.Store(nil)
	// Its context ends in the same moment as a term, so a former leader sends HDFS nothing more.
	work := background.NewGroupIn(ctx)
	defer work.Stop(nil)
	s.storage.tend(work, s.rm)
	s.watchQueues(work)
	for {
		select {
		case <-ctx.Done():
			return
		case <-reload:
			s.reloadHosts()
			s.refreshQueues(true)
		}
	}
}

func (s *server) reloadHosts() {
	hosts, err := hostfiles.ReloadLists(s.queueFiles.site)
	if err != nil {
		err = fmt.Errorf("the lists stay as they were: %w", err)
	} else {
		err = s.rm.SetHosts(hosts)
	}
	s.record("", "", "refresh-nodes", "", err)
}

// access says who may use a route. It is checked before the body is read.
type access int

const (
	anyone access = iota
	users
	masters
	nodes
)

type route struct {
	pattern string
	access  access
	handler httpd.Handler
}

func (s *server) routes() []route {
	return append([]route{
		{"GET /healthz", anyone, httpd.JSON(s.health)},
		{"GET /metrics", anyone, s.serveMetrics},
		{"GET " + api.Prefix + "/role", anyone, httpd.JSON(s.role)},

		{"GET " + api.Prefix + "/cluster", users, httpd.JSON(func(r *http.Request) (api.Cluster, error) { return s.cluster(r), nil })},
		{"GET " + api.Prefix + "/queues", users, httpd.JSON(func(*http.Request) (api.Queue, error) { return s.rm.Queues(), nil })},
		{"POST " + api.Prefix + "/queues/reload", users, httpd.JSON(s.postReload)},
		{"GET " + api.Prefix + "/nodes", users, httpd.JSON(func(*http.Request) ([]api.Node, error) { return s.rm.Nodes(), nil })},
		{"POST " + api.Prefix + "/nodes/{node}/decommission", users, httpd.JSONBody(s.decommission)},
		{"GET " + api.Prefix + "/apps", users, httpd.JSON(s.listApps)},
		{"POST " + api.Prefix + "/apps", users, httpd.JSON(s.newApplication)},
		{"GET " + api.Prefix + "/apps/{app}", users, httpd.JSON(s.getApp)},
		{"PUT " + api.Prefix + "/apps/{app}", users, httpd.JSONBody(s.putApp)},
		{"POST " + api.Prefix + "/apps/{app}/kill", users, httpd.JSON(s.kill)},
		{"PUT " + api.Prefix + "/apps/{app}/queue", users, httpd.JSONBody(s.move)},
		{"PUT " + api.Prefix + "/apps/{app}/priority", users, httpd.JSONBody(s.prioritize)},
		{"GET " + api.Prefix + "/apps/{app}/aggregated/{node}", users, httpd.JSON(s.listAggregated)},
		{"GET " + api.Prefix + "/apps/{app}/aggregated/{node}/{container}/{name}", users, s.serveAggregated},

		{"POST " + api.Prefix + "/master/register", masters, httpd.JSONBody(func(r *http.Request, body api.Registration) (api.Registered, error) {
			return s.rm.RegisterMaster(r.Context(), httpd.Bearer(r), body)
		})},
		{"POST " + api.Prefix + "/master/allocate", masters, httpd.JSONBody(func(r *http.Request, body api.AllocateRequest) (api.AllocateResponse, error) {
			return s.rm.Allocate(r.Context(), httpd.Bearer(r), body)
		})},
		{"POST " + api.Prefix + "/master/finish", masters, httpd.JSONBody(func(r *http.Request, body api.Finish) (struct{}, error) {
			return struct{}{}, s.rm.Finish(httpd.Bearer(r), body)
		})},

		{"POST " + api.Prefix + nodeapi.RegisterPath, nodes, httpd.JSONBody(s.registerNode)},
		{"POST " + api.Prefix + nodeapi.HeartbeatPath, nodes, httpd.JSONBody(s.heartbeat)},
	}, s.yarnRoutes()...)
}

func (s *server) handler() http.Handler {
	mux := http.NewServeMux()
	mux.Handle("/", httpd.Fallback(mux, httpd.NoRoute))
	// YARN's clients find the active resource manager by whether its page answers.
	page := s.page()
	mux.Handle(webui.Root, page)
	mux.Handle(webui.Root+"/", page)
	mux.Handle("GET /{$}", http.RedirectHandler(webui.Root, http.StatusFound))
	for _, route := range s.routes() {
		mux.Handle(route.pattern, httpd.Handler(func(w http.ResponseWriter, r *http.Request) error {
			caller, err := s.admit(r, route.access)
			if err == nil {
				err = route.handler(w, r.WithContext(context.WithValue(r.Context(), callerKey{}, caller)))
			} else if api.Refused(err, api.Unauthorized) || api.Refused(err, api.Forbidden) {
				s.record(caller, remoteAddress(r), "authenticate", route.pattern, err)
			}
			s.metrics.countRefusal(err)
			return err
		}))
	}
	return mux
}

func (s *server) health(*http.Request) (map[string]string, error) {
	return healthy(api.HAActive), s.rm.Check()
}

func healthy(state api.HAState) map[string]string {
	return map[string]string{"status": "ok", "ha_state": string(state)}
}

func (s *server) role(*http.Request) (api.Role, error) {
	role := api.Role{State: api.HAActive}
	if s.term != nil {
		role.Term = s.term.Number()
	}
	return role, nil
}

func (s *server) cluster(r *http.Request) api.Cluster {
	c := s.rm.Cluster()
	c.Version, c.User, c.ReloadError = s.version, callerOf(r), s.reloadError()
	s.storage.describe(r.Context(), &c)
	return c
}

func (s *server) reloadError() string {
	if refusal := s.queueFiles.refusal.Load(); refusal != nil {
		return *refusal
	}
	return ""
}

func (s *server) listApps(r *http.Request) ([]api.App, error) {
	query := r.URL.Query()
	filter := api.AppFilter{User: query.Get("user"), Queue: query.Get("queue")}
	for name := range strings.SplitSeq(query.Get("states"), ",") {
		if state := api.AppState(strings.ToUpper(strings.TrimSpace(name))); slices.Contains(yarnAppStates, state) {
			filter.States = append(filter.States, state)
		} else if state != "" {
			return nil, api.Errorf(api.BadRequest, "%.50q is not an application's state, such as ACCEPTED, RUNNING, FINISHED, FAILED or KILLED", name)
		}
	}
	return s.withhold(callerOf(r), s.rm.Apps(filter)), nil
}

// findApp gives the application in the path, as the caller may see it.
func (s *server) findApp(r *http.Request) (api.App, error) {
	id, err := api.ParseAppID(r.PathValue("app"))
	if err != nil {
		return api.App{}, err
	}
	app, err := s.rm.App(id)
	return s.shownTo(r, app), err
}

func (s *server) getApp(r *http.Request) (api.App, error) {
	text := r.URL.Query().Get("version")
	if text == "" {
		return s.findApp(r)
	}
	id, err := api.ParseAppID(r.PathValue("app"))
	if err != nil {
		return api.App{}, err
	}
	version, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return api.App{}, api.Errorf(api.BadRequest, "the version %.50q is not a whole number", text)
	}
	app, err := s.rm.AwaitApp(r.Context(), id, version)
	return s.shownTo(r, app), err
}

func (s *server) putApp(r *http.Request, submission api.Submission) (api.App, error) {
	id, err := api.ParseAppID(r.PathValue("app"))
	if err != nil {
		return api.App{}, err
	}
	return s.submit(r, id, submission)
}

func (s *server) newApplication(r *http.Request) (api.NewApplication, error) {
	if err := needUser(r); err != nil {
		return api.NewApplication{}, err
	}
	return s.rm.NewApplication()
}

func (s *server) submit(r *http.Request, id api.AppID, submission api.Submission) (app api.App, err error) {
	defer s.audit(r, "submit", string(id), &err)
	if err := needUser(r); err != nil {
		return app, err
	}
	app, err = s.rm.Submit(callerOf(r), id, submission)
	if err == nil && len(submission.Master.Tokens) > 0 {
		s.storage.renewer.Wake()
	}
	return app, err
}

func (s *server) kill(r *http.Request) (app api.App, err error) {
	defer s.audit(r, "kill", r.PathValue("app"), &err)
	return s.alter(r, "kill", func(id api.AppID) (api.App, error) { return s.rm.Kill(id, callerOf(r)) })
}

func (s *server) decommission(r *http.Request, d api.Decommission) (node api.Node, err error) {
	operation := "decommission"
	if d.Undo {
		operation = "recommission"
	}
	defer s.audit(r, operation, r.PathValue("node"), &err)
	if err := s.needAdmin(r, operation+" nodes"); err != nil {
		return node, err
	}
	return s.rm.Decommission(r.PathValue("node"), d)
}

func remoteAddress(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // set by the server
	return host
}
