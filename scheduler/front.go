package scheduler

import (
	"context"
	"errors"
	"net/http"
	"strings"
	"sync"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/ha"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/yarnrest"
)

// front takes a member's requests. It hands them to the server of the present term, or answers as a standby.
type front struct {
	*services
	self string
	// urls has each member's by id, and group all of them as api.GroupHeader does.
	urls    map[string]string
	group   string
	leader  func() string
	standby http.Handler

	mu sync.Mutex
	// server and routes are nil between terms. activated is closed when the next term begins.
	server    *server
	routes    http.Handler
	activated chan struct{}
}

func newFront(shared *services, managers []ha.Manager, scheme, self string, leader func() string) *front {
	f := &front{
		services: shared, self: self, urls: map[string]string{}, group: ha.URLs(managers, scheme), leader: leader,
		activated: make(chan struct{}),
	}
	for _, m := range managers {
		f.urls[m.ID] = m.URL(scheme)
	}
	// As in YARN, a standby answers for itself only where the question is about itself.
	mux := http.NewServeMux()
	mux.Handle("/", httpd.Fallback(mux, httpd.Handler(f.redirect)))
	mux.Handle("GET /metrics", httpd.Handler(shared.serveMetrics))
	mux.Handle("GET /healthz", httpd.JSON(func(*http.Request) (map[string]string, error) { return healthy(api.HAStandby), nil }))
	mux.Handle("GET "+api.Prefix+"/role", httpd.JSON(f.role))
	mux.Handle("GET "+yarnrest.Prefix, httpd.JSON(f.yarnInfo))
	mux.Handle("GET "+yarnrest.Prefix+"/info", httpd.JSON(f.yarnInfo))
	f.standby = mux
	return f
}

func (f *front) activate(s *server) {
	routes := s.handler()
	f.mu.Lock()
	defer f.mu.Unlock()
	f.server, f.routes = s, routes
	close(f.activated)
	f.activated = make(chan struct{})
}

func (f *front) deactivate() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.server, f.routes = nil, nil
}

// active gives a nil server unless this member leads at this very moment.
func (f *front) active() (s *server, routes http.Handler, activated <-chan struct{}) {
	f.mu.Lock()
	s, routes, activated = f.server, f.routes, f.activated
	f.mu.Unlock()
	if s != nil && s.term.Failure() != nil {
		s = nil
	}
	return s, routes, activated
}

func (f *front) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	w.Header().Set(api.GroupHeader, f.group)
	s, routes, _ := f.active()
	if s == nil {
		f.standby.ServeHTTP(w, r)
		return
	}
	// The term's end also ends the requests that wait for news.
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	defer context.AfterFunc(s.term.Context(), cancel)()
	answer := &fencedAnswer{ResponseWriter: w, failure: s.term.Failure}
	routes.ServeHTTP(answer, r.WithContext(ctx))
	if !answer.passes() {
		clear(w.Header())
		w.Header().Set(api.GroupHeader, f.group)
		f.standby.ServeHTTP(w, r)
	}
}

// role can wait, so that those who look for the active member learn of it at once, and need not ask often.
func (f *front) role(r *http.Request) (api.Role, error) {
	s, _, activated := f.active()
	if s == nil && r.URL.Query().Get("wait") == "true" {
		_ = background.WaitUpTo(r.Context(), activated, api.RoleWait) // the reply is made whatever has ended the wait
		s, _, _ = f.active()
	}
	if s == nil {
		return api.Role{State: api.HAStandby}, nil
	}
	return s.role(r)
}

func (f *front) yarnInfo(r *http.Request) (map[string]any, error) {
	_, err := f.admitUser(r)
	return yarnrest.Info(f.version, f.started.UnixMilli(), api.HAStandby), err
}

// redirect is YARN's: status 307, which has a client repeat the method and the body.
func (f *front) redirect(w http.ResponseWriter, r *http.Request) error {
	leader := f.leader()
	active := f.urls[leader]
	if active == "" || leader == f.self {
		const message = "This resource manager is a standby, and none is active yet. Most of them must be running."
		w.Header().Set("Retry-After", "1")
		if !strings.Contains(r.Header.Get("Accept"), "text/html") {
			return api.Errorf(api.Standby, message)
		}
		w.Header().Set("Refresh", "2") // so that a browser tries again by itself
		http.Error(w, message, http.StatusServiceUnavailable)
		return nil
	}
	w.Header().Set("Location", active+r.URL.RequestURI())
	refusal, _ := errors.AsType[*api.Error](api.Errorf(api.Standby, "This resource manager is a standby. The active one is %s.", active))
	refusal.Status = http.StatusTemporaryRedirect
	return refusal
}

// fencedAnswer drops an answer that begins after its term has ended, since it may show what was never stored.
type fencedAnswer struct {
	http.ResponseWriter
	failure          func() error
	decided, dropped bool
}

func (a *fencedAnswer) passes() bool {
	if !a.decided {
		a.decided, a.dropped = true, a.failure() != nil
	}
	return !a.dropped
}

func (a *fencedAnswer) WriteHeader(status int) {
	if a.passes() {
		a.ResponseWriter.WriteHeader(status)
	}
}

func (a *fencedAnswer) Write(data []byte) (int, error) {
	if !a.passes() {
		return 0, a.failure()
	}
	return a.ResponseWriter.Write(data)
}

// Unwrap lets http.ResponseController set deadlines.
func (a *fencedAnswer) Unwrap() http.ResponseWriter { return a.ResponseWriter }
