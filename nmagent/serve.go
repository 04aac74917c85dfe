package nmagent

import (
	"context"
	"errors"
	"maps"
	"runtime/debug"
	"slices"
	"sync"
	"time"

	"github.com/coreos/go-systemd/v22/daemon"

	"github.com/yarnfs/yarnfs/internal/boltfile"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// stopTimeout bounds each of the two steps of a stop: ending the containers, and putting their logs away.
const stopTimeout = 30 * time.Second

func (a *agent) load() error {
	return errors.Join(
		a.store.Each(appBucket, boltfile.Decode(func(_ string, r appRecord, _ int) { a.addApp(r) })),
		a.store.Each(containerBucket, boltfile.Decode(func(_ string, r containerRecord, _ int) {
			if c := a.addContainer(r); !c.Forgotten {
				a.news[c.ID] = c
			}
		})),
	)
}

// resume goes on from where the last agent was.
func (a *agent) resume() {
	a.mu.Lock()
	defer a.mu.Unlock()
	live := 0
	for _, c := range a.containers {
		if c.app != nil && !c.Cleaned {
			a.follow(c, true)
		}
		if c.State != api.Done {
			live++
		}
	}
	for _, id := range a.logs.Apps() {
		if user, _ := a.logs.Owner(id); a.apps[id] == nil { // the store was lost; the resource manager will end it
			a.saveApp(a.addApp(appRecord{ID: id, User: user}))
		}
	}
	for _, app := range a.apps {
		if app.ended() && !app.Cleaned {
			a.work.Go(func() { a.windUp(app) })
		}
	}
	if live > 0 {
		a.log.Info("recovered", "containers", live)
		return
	}
	_ = a.runner.MarkBoot() // each start tries again, and says why not
}

func (a *agent) serve(ctx context.Context, listener *httpd.Listener) error {
	a.resume()
	a.finding.Wait() // or a container that was RUNNING would be LOCALIZING again, and refuse more resources
	a.work.Go(func() { a.health.watchDisks(a.life) })
	for _, s := range a.scripts {
		a.every(s.interval, func() {
			if problem := s.problem(a.life); a.life.Err() == nil {
				a.health.set("script "+s.name, problem)
			}
		})
	}
	a.every(a.tendInterval, a.tend)

	ctx, fail := context.WithCancel(ctx)
	defer fail()
	serving, stopServing := context.WithCancel(a.life)
	served := make(chan error, 1)
	go func() {
		defer fail()
		served <- listener.Serve(serving, a.routes(), a.log)
	}()
	if !a.opts.Dev { // without the resource manager it is still watching over its containers
		_, _ = daemon.SdNotify(false, daemon.SdNotifyReady)
	}
	a.surveyCache(ctx) // for the first heartbeat
	a.work.Go(a.watchCache)
	err := a.track(ctx)

	a.mu.Lock()
	a.stopping = true
	a.mu.Unlock()
	switch dismissed := errors.Is(err, errDismissed); {
	case dismissed:
		a.stopAll("Container killed because its node was decommissioned.")
		a.putAway()
	case err != nil && !a.opts.Dev || a.supervised: // a mistake in the set-up is no reason to end jobs
		a.log.Info("stopping; containers go on")
	default:
		a.stopAll("Container killed because its node agent was stopped.")
		a.putAway()
		a.leave()
	}
	stopServing()
	return errors.Join(err, <-served)
}

// tend does the chores that nothing waits for.
func (a *agent) tend() {
	a.checkMount()
	problem := ""
	if err := a.store.Failure(); err != nil {
		problem = err.Error()
	}
	a.health.set("store", problem)
	a.tendLeases()
	a.expire(time.Now())
	// The runtime would take minutes to give back what a burst of containers has used.
	if a.worked.Swap(false) {
		debug.FreeOSMemory()
	}
}

func (a *agent) checkMount() {
	if problem := a.mount.problem(a.life); a.life.Err() == nil {
		a.health.set("mount", problem)
	}
}

func (a *agent) stopAll(why string) {
	a.log.Info("stopping, and ending the containers")
	a.mu.Lock()
	all := slices.Collect(maps.Values(a.containers))
	for _, c := range all {
		a.stop(c, ending{api.ExitAborted, why})
	}
	a.mu.Unlock()
	limit := time.After(stopTimeout)
	for _, c := range all {
		select {
		case <-c.done:
		case <-limit:
			a.log.Error("a container did not end", "container", c.ID)
			return
		}
	}
}

// putAway treats each application as ended, since this node may never be back. One that in fact goes on
// stays on record, and may run here again.
func (a *agent) putAway() {
	ctx, cancel := context.WithTimeout(a.life, stopTimeout)
	defer cancel()
	var all sync.WaitGroup
	a.mu.Lock()
	for _, app := range a.apps {
		if app.Cleaned {
			continue
		}
		ended := app.ended()
		all.Go(func() {
			if ended {
				select {
				case <-app.settled:
				case <-ctx.Done():
				}
			} else if a.retire(ctx, app) && a.deleteDelay == 0 {
				a.removeFolders(app)
			}
		})
	}
	a.mu.Unlock()
	finished := make(chan struct{})
	go func() { all.Wait(); close(finished) }()
	select {
	case <-finished:
	case <-ctx.Done():
	}
	a.tendLeases()
}
