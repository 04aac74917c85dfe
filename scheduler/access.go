package scheduler

import (
	"fmt"
	"net"
	"net/http"

	"github.com/yarnfs/yarnfs/internal/account"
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
		return s.admitUser(r)
	case nodes:
		return s.admitNode(r)
	}
	return "", nil
}

func (s *services) admitUser(r *http.Request) (name string, err error) {
	caller, err := httpd.Identify(r, s.key)
	if err == nil && caller.Node {
		err = api.Errorf(api.Forbidden, "this route is for users, and the token is a node's")
	}
	return caller.Name, err
}

// admitNode never answers Forbidden: a node takes that for its decommissioning, and ends its containers.
func (s *server) admitNode(r *http.Request) (host string, err error) {
	if s.key == nil {
		return anyHost, nil
	}
	if host, ok := s.nodeTokens.Get(httpd.Bearer(r)); ok {
		return host, nil
	}
	caller, err := httpd.Identify(r, s.key)
	if err != nil {
		return "", err
	}
	if !caller.Node {
		return caller.Name, api.Errorf(api.Unauthorized, "this route is for nodes, and the token is a user's; make one with `yarnfs token --node HOST`")
	}
	s.nodeTokens.Put(httpd.Bearer(r), caller.Name)
	return caller.Name, nil
}

func needUser(r *http.Request) error {
	if callerOf(r) == "" {
		return api.Errorf(api.Unauthorized, "Unable to obtain user name, user not authenticated: add ?user.name=NAME")
	}
	return nil
}

// groupsOf remembers its answers, since a lookup starts a process for each of the user's groups.
func (s *services) groupsOf(user string) []string {
	groups, known := s.groups.Get(user)
	if !known {
		groups = account.GroupNames(user)
		if groups != nil { // none may mean that the lookup failed
			s.groups.Put(user, groups)
		}
	}
	return groups
}

func (s *server) isAdmin(user string) bool { return hadoopconf.Admits(s.admins, user, s.groupsOf) }

func (s *server) needAdmin(r *http.Request, deed string) error {
	err := needUser(r)
	if err == nil && !s.isAdmin(callerOf(r)) {
		return api.Errorf(api.Forbidden, "%s may not %s: only those in yarn.admin.acl may", callerOf(r), deed)
	}
	return err
}

// audit takes a pointer so that it can be deferred, and still see the handler's result.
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

func remoteAddress(r *http.Request) string {
	host, _, _ := net.SplitHostPort(r.RemoteAddr) // set by the server
	return host
}
