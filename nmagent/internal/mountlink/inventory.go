package mountlink

import (
	"context"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
)

const (
	// idleSurvey is the longest time between surveys. Those find what changes without the agent:
	// evictions, and other clients' leases.
	idleSurvey = 30 * time.Second
	// A survey is followed by a rest of surveyRest times its length, and of at least leastSurveyRest.
	surveyRest      = 50
	leastSurveyRest = 500 * time.Millisecond
)

// Inventory is the last survey's result, or nil. The pointer changes only when the content does.
func (l *Link) Inventory() *inventory.Summary { return l.summary.Load() }

// WatchCache surveys the cache after leases begin and end, until ctx ends.
func (l *Link) WatchCache(ctx context.Context) {
	for background.WaitUpTo(ctx, l.cacheUsed, idleSurvey) == nil {
		began := time.Now()
		l.SurveyCache(ctx)
		_ = background.Sleep(ctx, min(max(surveyRest*time.Since(began), leastSurveyRest), idleSurvey)) // the loop sees ctx end
	}
}

// SurveyCache brings Inventory up to date.
func (l *Link) SurveyCache(ctx context.Context) {
	ctx, cancel := context.WithTimeout(ctx, Timeout)
	defer cancel()
	list, err := l.Resources(ctx)
	if err != nil { // CheckHealth reports a mount that does not answer
		return
	}
	summary := inventory.Summarize(list)
	if old := l.summary.Load(); old == nil || !slices.Equal(*old, summary) {
		l.summary.Store(&summary)
	}
}
