package scheduler

import (
	"cmp"
	"fmt"
	"net/http"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const anyHost = "*"

type callerKey struct{}

// callerOf gives the user, who is "" if anonymous, or on a node's route the host of its credential.
func callerOf(r *http.Request) string {
	name, _ := r.Context().Value(callerKey{}).(string)
	return name
}

func (s *server) admit(r *http.Request, needed access) (name string, err error) {
	switch needed {
	case masters:
		return "", s.rm.CheckMaster(httpd.Bearer(r))
	case users:
		caller, err := httpd.Identify(r, s.key)
		if err == nil && caller.Node {
			err = api.Errorf(api.Forbidden, "this route is for users, and the token is a node's")
		}
		return caller.Name, err
	case nodes:
		return s.admitNode(r)
	}
	return "", nil
}

// admitNode never says Forbidden, which would make the node end its containers.
func (s *server) admitNode(r *http.Request) (host string, err error) {
	if s.key == nil {
		return anyHost, nil
	}
	if host, ok := s.vouched.get(httpd.Bearer(r)); ok {
		return host, nil
	}
	caller, err := httpd.Identify(r, s.key)
	if err != nil {
		return "", err
	}
	if !caller.Node {
		return caller.Name, api.Errorf(api.Unauthorized, "this route is for nodes, and the token is a user's; make one with `yarnfs token --node HOST`")
	}
	s.vouched.put(httpd.Bearer(r), caller.Name)
	return caller.Name, nil
}

// vouched remembers nodes' tokens for a minute: 10,000 signatures a second would take a whole core.
type vouched struct {
	mu    sync.Mutex
	hosts map[string]string
	since time.Time
}

func (v *vouched) get(token string) (host string, ok bool) {
	v.mu.Lock()
	defer v.mu.Unlock()
	if time.Since(v.since) > time.Minute {
		v.hosts, v.since = map[string]string{}, time.Now()
	}
	host, ok = v.hosts[token]
	return host, ok
}

func (v *vouched) put(token, host string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	v.hosts[token] = host
}

func needUser(r *http.Request) error {
	if callerOf(r) == "" {
		return api.Errorf(api.Unauthorized, "Unable to obtain user name, user not authenticated: add ?user.name=NAME")
	}
	return nil
}

func (s *server) isAdmin(user string) bool { return hadoopconf.Admits(s.admins, user, s.groups.of) }

func (s *server) needAdmin(r *http.Request, deed string) error {
	err := needUser(r)
	if err == nil && !s.isAdmin(callerOf(r)) {
		return api.Errorf(api.Forbidden, "%s may not %s: only those in yarn.admin.acl may", callerOf(r), deed)
	}
	return err
}

// alterable gives the application in the path, if the caller may do deed to it.
func (s *server) alterable(r *http.Request, deed string) (app api.App, err error) {
	id, err := api.ParseAppID(r.PathValue("app"))
	if err = cmp.Or(err, needUser(r)); err != nil {
		return app, err
	}
	if app, err = s.rm.App(id); err != nil {
		return app, err
	}
	if user := callerOf(r); user != app.User && !s.isAdmin(user) && !s.rm.Administers(user, app.Queue) {
		return api.App{}, api.Errorf(api.Forbidden, "%s may not %s %s: only its owner %s, those in yarn.admin.acl, and with yarn.acl.enable the administrators of %s may",
			user, deed, id, app.User, app.Queue)
	}
	return app, nil
}

// audit is for defer.
func (s *server) audit(r *http.Request, operation, target string, err *error) {
	s.record(callerOf(r), remoteAddress(r), operation, target, *err)
}

// record writes a line of the audit log, with the fields of YARN's.
func (s *server) record(user, address, operation, target string, err error) {
	fields := []any{"user", fmt.Sprintf("%.300s", user), "ip", address, "operation", operation, "target", fmt.Sprintf("%.300s", target)}
	if err != nil {
		s.log.Warn("audit", append(fields, "result", "FAILURE", "description", fmt.Sprintf("%.1000s", err))...)
	} else {
		s.log.Info("audit", append(fields, "result", "SUCCESS")...)
	}
}
