package routes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"slices"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/nmagent/internal/mountlink"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// The mount lets the agent see and do everything, so the routes of this file apply the users' rights themselves.

const maxAuditedResources = 50

// cacheUser identifies the caller, and audits a refusal. An anonymous one may only look.
func (s *Server) cacheUser(op string, r *http.Request) (viewer, error) {
	v, err := s.identify(r)
	if err == nil && v.user == "" && r.Method != http.MethodGet {
		err = api.Errorf(api.Unauthorized, "an anonymous caller cannot change the cache; give user.name")
	}
	if err != nil {
		s.Audit(op, v.user, err, "from", r.RemoteAddr)
	}
	return v, err
}

func (s *Server) resourcesFor(ctx context.Context, v viewer) ([]resource.Status, error) {
	ctx, cancel := context.WithTimeout(ctx, mountlink.Timeout)
	defer cancel()
	all, err := s.Mount.Resources(ctx)
	if err != nil {
		return nil, api.Errorf(api.Unavailable, "list the cache: %v", err)
	}
	query := inventory.Query{User: v.user, Admin: v.admin}
	return slices.DeleteFunc(all, func(r resource.Status) bool { return !query.Sees(r) }), nil
}

func (s *Server) listResources(r *http.Request) ([]resource.Status, error) {
	v, err := s.cacheUser("list cache", r)
	if err != nil {
		return nil, err
	}
	return s.resourcesFor(r.Context(), v)
}

func (s *Server) listCache(r *http.Request) (listing inventory.Listing, err error) {
	v, err := s.cacheUser("list cache", r)
	if err != nil {
		return listing, err
	}
	limit, err := countAsked(r, "limit", inventory.MaxListed)
	if err != nil {
		return listing, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), mountlink.Timeout)
	defer cancel()
	all, err := s.resourcesFor(ctx, v)
	if err != nil {
		return listing, err
	}
	leases, err := s.Mount.Leases(ctx)
	if err != nil {
		return listing, api.Errorf(api.Unavailable, "list the leases: %v", err)
	}
	query := inventory.Query{
		Key: r.FormValue("key"), URLPart: r.FormValue("url"), App: r.FormValue("app"), Limit: int(limit), User: v.user, Admin: v.admin,
	}
	listing = inventory.List(all, leases, query)
	if query.Key != "" {
		for i := range listing.Largest {
			c := &listing.Largest[i]
			if c.Map, err = s.Mount.Map(ctx, c.ID); err != nil { // it may have been evicted since
				c.LastError = cmp.Or(c.LastError, "cannot tell which parts are cached: "+err.Error())
			}
		}
	}
	stats, err := s.Mount.Stats(ctx)
	if err != nil {
		return listing, api.Errorf(api.Unavailable, "read the cache's totals: %v", err)
	}
	listing.SetTotals(stats.Totals)
	return listing, nil
}

func (s *Server) evict(w http.ResponseWriter, r *http.Request) error {
	v, err := s.cacheUser("evict", r)
	if err != nil {
		return err
	}
	var asked api.EvictRequest
	if err := httpd.Decode(w, r, &asked); err != nil {
		return err
	} else if len(asked.IDs) > api.MaxEvictions {
		return api.Errorf(api.TooLarge, "one request may evict at most %d resources", api.MaxEvictions)
	}
	visible, err := s.resourcesFor(r.Context(), v)
	if err != nil {
		return err
	}
	evictions := []api.Eviction{}
	for _, res := range visible {
		if !slices.Contains(asked.IDs, res.ID) {
			continue
		}
		kept, err := s.evictOne(r.Context(), v, res)
		s.Audit("evict", v.user, cmp.Or(err, kept), "from", r.RemoteAddr, "id", res.ID, "url", res.URL)
		if err != nil {
			return api.Errorf(api.Unavailable, "evict %s: %v", res.URL, err)
		}
		eviction := api.Eviction{ID: res.ID}
		if kept != nil {
			eviction.Kept = kept.Error()
		}
		evictions = append(evictions, eviction)
	}
	httpd.Reply(w, http.StatusOK, evictions)
	return nil
}

// evictOne tells the reason for which a resource is kept from a failure of the mount.
func (s *Server) evictOne(ctx context.Context, v viewer, res resource.Status) (kept, err error) {
	if res.Visibility == resource.Public && !v.admin {
		return fmt.Errorf("resource %d (%s) is public, and only those in yarn.admin.acl may evict it", res.ID, res.URL), nil
	}
	ctx, cancel := context.WithTimeout(ctx, mountlink.Timeout)
	defer cancel()
	_, err = s.Mount.Evict(ctx, res.ID)
	refusal, refused := errors.AsType[*control.Error](err)
	switch {
	case refused && refusal.Status == http.StatusNotFound: // it has gone meanwhile
		return nil, nil
	case refused && refusal.Status == http.StatusConflict:
		return refusal, nil
	}
	return nil, err
}

// warm answers with one report a line.
func (s *Server) warm(w http.ResponseWriter, r *http.Request) error {
	v, err := s.cacheUser("warm", r)
	if err != nil {
		return err
	}
	var asked api.WarmRequest
	if err := httpd.Decode(w, r, &asked); err != nil {
		return err
	}
	send := func(report api.WarmReport) {
		w.Header().Set("Content-Type", "application/x-ndjson")
		_ = json.NewEncoder(w).Encode(report) // these fail only if the caller has gone, which ends the context
		_ = http.NewResponseController(w).Flush()
	}
	last, refusal := s.Warmer.Warm(r.Context(), v.user, v.admin, asked, send)
	outcome := refusal
	if last.Error != "" {
		outcome = cmp.Or(interruption(r), errors.New(last.Error))
		last.Error = outcome.Error()
	}
	var urls []string
	for _, res := range asked.Resources[:min(len(asked.Resources), maxAuditedResources)] {
		urls = append(urls, fmt.Sprintf("%.300s", res.URL))
	}
	s.Audit("warm", v.user, outcome, "from", r.RemoteAddr, "count", len(asked.Resources), "resources", urls)
	if refusal == nil {
		send(last)
	}
	return refusal
}

// interruption is nil while the request goes on.
func interruption(r *http.Request) error {
	if r.Context().Err() == nil {
		return nil
	}
	return fmt.Errorf("the node agent is stopping, or the caller has gone: %w", r.Context().Err())
}
