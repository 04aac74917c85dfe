package scheduler

import (
	"cmp"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"strings"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/lazyregexp"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/hostfiles"
)

const (
	defaultRack = "/default-rack"
	// maxNodeSize keeps sums over all nodes far from overflow.
	maxNodeSize = 1 << 40
)

var nodeIDPattern = lazyregexp.New(`^([\w.-]{1,253}|\[[\w:.%]{2,60}\]):\d{1,5}$`)

func (s *server) registerNode(r *http.Request, node nodeapi.Registration) (reply nodeapi.Registered, err error) {
	defer s.audit(r, "register-node", node.ID, &err)
	host, err := checkRegistration(node)
	if err != nil {
		return reply, err
	}
	if allowed := callerOf(r); allowed != anyHost && !strings.EqualFold(allowed, host) {
		return reply, api.Errorf(api.Unauthorized, "the token is for the node %s, not for %s; make one with `yarnfs token --node %[2]s`", allowed, host)
	}
	rack, err := s.racks.Rack(r.Context(), host)
	node.Rack = "/" + strings.TrimPrefix(cmp.Or(rack, node.Rack, defaultRack), "/")
	if err != nil { // a running node must not be kept out by this
		s.log.Warn("the node's rack could not be looked up, so it may be on the wrong one", "node", node.ID, "rack", node.Rack, "error", err)
	}
	reply, err = s.rm.RegisterNode(node, remoteAddress(r))
	reply.UserKey, reply.Admins = s.key, s.admins
	if s.term != nil {
		reply.Group = s.term.Group()
	}
	return reply, err
}

func checkRegistration(node nodeapi.Registration) (host string, err error) {
	if !nodeIDPattern().MatchString(node.ID) {
		return "", api.Errorf(api.BadRequest, "%.300q is not a node's id, which is host:port", node.ID)
	}
	host, _, _ = net.SplitHostPort(node.ID) // it has matched
	// Masters and users send their tokens to this URL.
	if u, err := url.Parse(node.URL); err != nil || u.Scheme != "http" && u.Scheme != "https" || !strings.EqualFold(u.Hostname(), host) {
		return "", api.Errorf(api.BadRequest, "%.300q is not an http or https URL on %s", node.URL, host)
	}
	if max(len(node.URL), len(node.Rack), len(node.Version)) > 1024 {
		return "", api.Errorf(api.BadRequest, "a node's URL, rack and version may each have up to 1024 bytes")
	}
	fits := func(size api.Size, least int64) bool {
		return min(size.MemoryMB, size.VCores) >= least && max(size.MemoryMB, size.VCores) <= maxNodeSize
	}
	if !fits(node.Total, 1) {
		return "", api.Errorf(api.BadRequest, "a node cannot offer %d MB and %d vcores", node.Total.MemoryMB, node.Total.VCores)
	}
	for _, c := range node.Containers {
		if _, err := api.ParseContainerID(string(c.ID)); err != nil {
			return "", err
		}
		if !fits(c.Size, 0) {
			return "", api.Errorf(api.BadRequest, "%s cannot hold %d MB and %d vcores", c.ID, c.Size.MemoryMB, c.Size.VCores)
		}
	}
	return host, nil
}

// heartbeat does not compare the token's host with the node: the session is a secret that proves which node it is.
func (s *server) heartbeat(r *http.Request, h nodeapi.Heartbeat) (nodeapi.Orders, error) {
	s.metrics.heartbeats.Inc()
	return s.rm.Heartbeat(r.Context(), h)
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

func (s *server) reloadHosts() {
	hosts, err := hostfiles.ReloadLists(s.queueFiles.site)
	if err != nil {
		err = fmt.Errorf("the lists stay as they were: %w", err)
	} else {
		err = s.rm.SetHosts(hosts)
	}
	s.record("", "", "refresh-nodes", "", err)
}
