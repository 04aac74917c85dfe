package scheduler

import (
	"context"
	"net/http"
	"os"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/group"
	"github.com/yarnfs/yarnfs/scheduler/internal/manager"
	"github.com/yarnfs/yarnfs/scheduler/internal/webui"
	"github.com/yarnfs/yarnfs/scheduler/internal/yarnrest"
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
	routes := []route{
		{"GET /healthz", anyone, httpd.JSON(s.health)},
		{"GET /metrics", anyone, s.serveMetrics},
		{"GET " + api.Prefix + "/role", anyone, httpd.JSON(s.role)},

		{"GET " + api.Prefix + "/cluster", users, httpd.JSON(func(r *http.Request) (api.Cluster, error) { return s.cluster(r), nil })},
		{"GET " + api.Prefix + "/queues", users, httpd.JSON(func(*http.Request) (api.Queue, error) { return s.rm.Queues(), nil })},
		{"POST " + api.Prefix + "/queues/reload", users, httpd.JSON(s.postReload)},
		{"GET " + api.Prefix + "/nodes", users, httpd.JSON(func(*http.Request) ([]api.Node, error) { return s.rm.Nodes(), nil })},
		{"POST " + api.Prefix + "/nodes/{node}/decommission", users, httpd.JSONBody(s.decommission)},
		{"GET " + api.Prefix + "/apps", users, httpd.JSON(s.listApps)},
		{"POST " + api.Prefix + "/apps", users, httpd.JSON(s.NewApplication)},
		{"GET " + api.Prefix + "/apps/{app}", users, httpd.JSON(s.getApp)},
		{"PUT " + api.Prefix + "/apps/{app}", users, httpd.JSONBody(s.putApp)},
		{"POST " + api.Prefix + "/apps/{app}/kill", users, httpd.JSON(s.Kill)},
		{"PUT " + api.Prefix + "/apps/{app}/queue", users, httpd.JSONBody(s.Move)},
		{"PUT " + api.Prefix + "/apps/{app}/priority", users, httpd.JSONBody(s.Prioritize)},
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
	}
	yarn := yarnrest.Service{Daemon: s, RM: s.rm, Version: s.version, DefaultFS: s.defaultFS}
	for pattern, handler := range yarn.Routes() {
		routes = append(routes, route{pattern, users, handler})
	}
	return routes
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
	c.Version, c.DefaultFS = s.version, s.defaultFS
	c.User, c.ReloadError = callerOf(r), s.reloadError()
	s.storage.describe(r.Context(), &c)
	return c
}
