package containers

import (
	"context"
	"maps"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// shutdownTimeout bounds each of the two steps of EndAll: ending the containers, and cleaning up.
const shutdownTimeout = 30 * time.Second

// StopAdmitting refuses all later starts.
func (t *Table) StopAdmitting() {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.stopping = true
}

// EndAll ends the containers and cleans up after every application, since the node may never be back. An
// application that has not ended stays on record, and may run here again. It comes after StopAdmitting.
func (t *Table) EndAll(why string) {
	t.opts.Log.Info("stopping, and ending the containers")
	t.stopAll(Ending{api.ExitAborted, why})
	t.finishApps()
	t.TendLeases()
}

func (t *Table) stopAll(why Ending) {
	t.mu.Lock()
	all := slices.Collect(maps.Values(t.containers))
	for _, c := range all {
		c.stop(why)
	}
	t.mu.Unlock()
	ctx, cancel := context.WithTimeout(t.life, shutdownTimeout)
	defer cancel()
	for _, c := range all {
		if background.Wait(ctx, c.done) != nil {
			t.opts.Log.Error("a container has not ended in time, and is left to the next agent", "container", c.rec.ID, "waited", shutdownTimeout)
			return
		}
	}
}

func (t *Table) finishApps() {
	ctx, cancel := context.WithTimeout(t.life, shutdownTimeout)
	defer cancel()
	var pending []chan struct{}
	t.mu.Lock()
	for _, app := range t.apps {
		switch {
		case app.rec.Cleaned:
		case app.rec.Ended():
			pending = append(pending, app.settled)
		default:
			done := make(chan struct{})
			pending = append(pending, done)
			t.opts.Work.Go(func() {
				defer close(done)
				if app.finish(ctx) && t.opts.deleteDelay == 0 {
					app.removeFolders(t.opts.LocalDirs)
				}
			})
		}
	}
	t.mu.Unlock()
	for _, done := range pending {
		_ = background.Wait(ctx, done) // what is left undone is the next agent's
	}
}
