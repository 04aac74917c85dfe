package containers

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/nmagent/internal/mountlink"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

type application struct {
	table *Table
	// rec and containers are guarded by Table.mu, but for the ID and User, which never change.
	rec        AppRecord
	containers map[api.ContainerID]*Container
	// running counts its containers until they end, and cleaning until their folders are gone or known to hang.
	running, cleaning sync.WaitGroup
	// settled is closed after its end, when at most a delayed deletion is left to do.
	settled chan struct{}
}

// addApp needs mu.
func (t *Table) addApp(r AppRecord) *application {
	app := &application{table: t, rec: r, containers: map[api.ContainerID]*Container{}, settled: make(chan struct{})}
	t.apps[r.ID] = app
	return app
}

func (a *application) record() AppRecord {
	a.table.mu.Lock()
	defer a.table.mu.Unlock()
	return a.rec
}

// save needs Table.mu.
func (a *application) save() {
	a.table.opts.Store.Put(appBucket, string(a.rec.ID), &a.rec)
	a.table.opts.Store.Flush()
}

// EndApp stops an application's containers, and then cleans up after it. It may be repeated. An application
// that was never here is recorded too, so that a start which comes late is refused.
func (t *Table) EndApp(id api.AppID) {
	t.mu.Lock()
	defer t.mu.Unlock()
	app := t.apps[id]
	if app == nil {
		t.addApp(AppRecord{ID: id, EndedAt: time.Now(), Cleaned: true}).save()
		return
	} else if app.rec.Ended() {
		return
	}
	app.rec.EndedAt = time.Now()
	app.save()
	for id, c := range app.containers {
		c.stop(Ending{api.ExitAppFinished, "Container killed after its application had ended."})
		if t.news[id] == nil {
			c.forget()
		}
	}
	t.opts.Work.Go(app.clean)
}

// clean takes the steps after the application's end.
func (a *application) clean() {
	t := a.table
	settle := sync.OnceFunc(func() { close(a.settled) })
	defer settle()
	if !a.finish(t.life) {
		return
	}
	if t.opts.deleteDelay != 0 {
		settle()
	}
	var hung []string
	if t.opts.deleteDelay != diskhealth.NeverDelete {
		if !t.awaitDeletion(a.record().EndedAt) {
			return
		}
		hung = a.removeFolders(t.opts.LocalDirs)
	}
	if len(hung) > 0 {
		settle()
		if a.removeOnceBack(t.life, hung) != nil {
			return
		}
	}
	t.mu.Lock()
	a.rec.Cleaned = true
	a.rec.Tokens, a.rec.Token = nil, ""
	a.save()
	t.mu.Unlock()
	t.opts.Log.Info("application ended", "app", a.rec.ID)
}

// finish waits for the containers, has the mount remove the application's resources, and aggregates its
// logs. It reports false if ctx ends first.
func (a *application) finish(ctx context.Context) bool {
	a.running.Wait()
	if ctx.Err() != nil {
		return false
	}
	call, cancel := context.WithTimeout(ctx, mountlink.Timeout)
	defer cancel()
	// A mount that misses this call removes the resources once they have been idle for long.
	if err := a.table.opts.Leases.EndApplication(call, string(a.rec.ID)); !errors.Is(err, control.ErrUnreachable) {
		a.table.warn("cannot tell the mount that an application has ended", err, "app", a.rec.ID)
	}
	return a.table.opts.Logs.Finish(ctx, a.rec.ID, a.identity()) == nil
}

// identity gives the rights with which the node reads and writes for the application.
func (a *application) identity() remote.Identity {
	who := remote.Identity{User: a.rec.User, UID: account.Nobody, GID: account.Nobody, Tokens: a.record().Tokens}
	if user, err := a.table.opts.Sandbox.AccountFor(who.User); err == nil {
		who.UID, who.GID, who.Groups = user.UID, user.GID, user.Groups
	}
	return who
}

// share tells the shared cache of a container's resources. It names the versions that were leased, since
// the request may have had wildcards, or no timestamps.
func (a *application) share(asked []api.LocalResource, leased []resource.Localized) {
	wanted := map[string]bool{}
	for _, r := range asked {
		if u, err := r.Location(); err == nil && r.ShouldBeUploaded {
			wanted[u.String()] = true
		}
	}
	used := make([]api.LocalResource, len(leased))
	for i, r := range leased {
		u, err := r.Location()
		used[i] = api.LocalResource{Resource: r.Resource, ShouldBeUploaded: err == nil && wanted[u.String()]}
	}
	a.table.opts.Work.Go(func() { a.table.opts.Share(a.table.life, a.rec.ID, a.identity(), used) })
}
