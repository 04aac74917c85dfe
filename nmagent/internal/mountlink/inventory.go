package mountlink

import (
	"context"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
)

const (
	// maxRefreshPause is the longest time between refreshes. Those find what changes without the agent:
	// evictions, and other clients' leases.
	maxRefreshPause = 30 * time.Second
	// A refresh is followed by a pause of refreshPauseFactor times its length, and of at least minRefreshPause.
	refreshPauseFactor = 50
	minRefreshPause    = 500 * time.Millisecond
)

// Inventory is what the cache had at the last refresh, or nil. The pointer changes only when the content does.
func (l *Link) Inventory() *inventory.Summary { return l.summary.Load() }

// WatchInventory refreshes Inventory after leases begin and end, until ctx ends.
func (l *Link) WatchInventory(ctx context.Context) {
	for background.WaitUpTo(ctx, l.cacheUsed, maxRefreshPause) == nil {
		began := time.Now()
		l.RefreshInventory(ctx)
		pause := min(max(refreshPauseFactor*time.Since(began), minRefreshPause), maxRefreshPause)
		_ = background.Sleep(ctx, pause) // the loop sees ctx end
	}
}

// RefreshInventory brings Inventory up to date.
func (l *Link) RefreshInventory(ctx context.Context) {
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
