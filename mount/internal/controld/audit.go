package controld

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
)

const maxAuditedResources = 50

// audit writes the one line that says who did what.
func (s *Server) audit(op string, c caller, details ...any) {
	s.Log.Info("audit", slices.Concat([]any{"op", op, "outcome", "ok", "caller", c.name, "uid", c.UID, "pid", c.PID}, details)...)
}

func (s *Server) auditLease(c caller, req *cacheapi.Request, grant *cacheapi.Grant, took time.Duration) {
	var resources []string
	granted := slices.DeleteFunc(slices.Clone(grant.Resources), func(r resource.Localized) bool { return r.Refusal != nil })
	for _, r := range granted[:min(len(granted), maxAuditedResources)] {
		resources = append(resources, fmt.Sprintf("%d %s %s", r.ID, r.Visibility, r.URL))
	}
	s.audit("lease", c, "lease", req.ID, "user", req.Who.User, "reader", req.Who.UID, "app", req.App,
		"count", len(granted), "resources", resources, "took", took)
}

// isAbandoned reports whether a request has failed only because its caller hung up.
func isAbandoned(err error) bool { return errors.Is(err, context.Canceled) }

// auditRefusal also counts the refusal.
func (s *Server) auditRefusal(op string, c caller, path string, err error, details ...any) {
	s.metrics.countRefusal(err)
	outcome := "refused"
	if isAbandoned(err) {
		outcome = "abandoned"
	}
	s.Log.Warn("audit", slices.Concat([]any{"op", op, "outcome", outcome, "caller", c.name, "uid", c.UID, "pid", c.PID}, details,
		[]any{"path", fmt.Sprintf("%.300s", path), "status", statusOf(err), "error", fmt.Sprintf("%.2000s", err)})...)
}
