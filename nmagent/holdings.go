package nmagent

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// idleSurvey finds what changes without the agent: evictions, and other clients' leases.
	idleSurvey = 30 * time.Second
	// A survey is followed by a rest of surveyRest times its length, and of at least leastSurveyRest.
	surveyRest      = 50
	leastSurveyRest = 500 * time.Millisecond
)

// watchCache keeps agent.held true. It asks the mount after leases begin and end.
func (a *agent) watchCache() {
	for rest := time.Duration(0); a.sleepUntil(time.Now().Add(rest)); {
		select {
		case <-a.cacheUsed:
		case <-time.After(idleSurvey):
		case <-a.life.Done():
			return
		}
		began := time.Now()
		a.surveyCache(a.life)
		rest = min(max(surveyRest*time.Since(began), leastSurveyRest), idleSurvey)
	}
}

func (a *agent) surveyCache(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, mountTimeout)
	defer cancel()
	list, err := a.mount.Resources(ctx)
	if err != nil { // the node's health tells of that
		return
	}
	summary := inventory.Summarize(list)
	if old := a.held.Load(); old == nil || !slices.Equal(*old, summary) {
		a.held.Store(&summary)
	}
}

// listCache applies the users' rights itself, since the mount shows the agent everything.
func (a *agent) listCache(r *http.Request) (listing inventory.Listing, err error) {
	user, admin, err := a.identify(r)
	if err != nil {
		a.audit("list cache", user, err, "from", r.RemoteAddr)
		return listing, err
	}
	limit, err := countAsked(r, "limit", inventory.MaxListed)
	if err != nil {
		return listing, err
	}
	ctx, cancel := context.WithTimeout(r.Context(), mountTimeout)
	defer cancel()
	all, err := a.mount.Resources(ctx)
	if err != nil {
		return listing, api.Errorf(api.Unavailable, "list the cache: %v", err)
	}
	query := inventory.Query{Key: r.FormValue("key"), URLPart: r.FormValue("url"), Limit: int(limit), User: user, Admin: admin}
	listing = inventory.List(all, query)
	if query.Key != "" {
		for i := range listing.Largest {
			c := &listing.Largest[i]
			if c.Map, err = a.mount.Map(ctx, c.ID); err != nil { // it may have been evicted since
				c.LastError = cmp.Or(c.LastError, "no map: "+err.Error())
			}
		}
	}
	stats, err := a.mount.Stats(ctx)
	if err != nil {
		return listing, api.Errorf(api.Unavailable, "sum up the cache: %v", err)
	}
	listing.ChargedBytes, listing.TargetBytes = stats.ChargedBytes, stats.TargetBytes
	return listing, nil
}
