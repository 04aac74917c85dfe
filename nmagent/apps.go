package nmagent

import (
	"context"
	"errors"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/mount/control"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// endApp may be repeated. An application that was never here is noted too, lest a late start bring it.
func (a *agent) endApp(id api.AppID) {
	a.mu.Lock()
	defer a.mu.Unlock()
	app := a.apps[id]
	if app == nil {
		a.saveApp(a.addApp(appRecord{ID: id, EndedAt: time.Now(), Cleaned: true}))
		return
	} else if app.ended() {
		return
	}
	app.EndedAt = time.Now()
	a.saveApp(app)
	for _, c := range app.containers {
		if a.stop(c, ending{api.ExitAppFinished, "Container killed after its application had ended."}); a.news[c.ID] == nil {
			a.forget(c)
		}
	}
	a.work.Go(func() { a.windUp(app) })
}

// windUp takes the steps after an application's end. Each may be repeated after a crash.
func (a *agent) windUp(app *application) {
	retired := a.retire(a.life, app)
	if a.deleteDelay != 0 {
		close(app.settled)
	} else {
		defer close(app.settled)
	}
	if !retired {
		return
	}
	if a.deleteDelay != never {
		if !a.sleepUntil(a.appRecordOf(app).EndedAt.Add(a.deleteDelay)) {
			return
		}
		a.removeFolders(app)
	}
	a.updateApp(app, func() { app.Cleaned, app.Tokens, app.Token = true, nil, "" })
	a.log.Info("application ended", "app", app.ID)
}

// retire waits for an application's containers, and lets go of its resources and logs.
func (a *agent) retire(ctx context.Context, app *application) bool {
	if app.running.Wait(); ctx.Err() != nil {
		return false
	}
	call, cancel := context.WithTimeout(ctx, mountTimeout)
	defer cancel()
	// A mount that misses this removes them once they have been idle for long.
	if err := a.mount.EndApplication(call, string(app.ID)); !errors.Is(err, control.ErrUnreachable) {
		a.warn(err, "app", app.ID)
	}
	return a.logs.Finish(ctx, app.ID, a.identity(app)) == nil
}

func (a *agent) removeFolders(app *application) {
	app.tidying.Wait()
	for _, dir := range a.opts.LocalDirs {
		a.warn(workdir.Remove(app.dirIn(dir)), "app", app.ID)
	}
}

// identity gives the rights with which the node writes for an application.
func (a *agent) identity(app *application) remote.Identity {
	who := remote.Identity{User: app.User, UID: account.Nobody, GID: account.Nobody, Tokens: a.appRecordOf(app).Tokens}
	if user, err := a.users.accountFor(app.User); err == nil {
		who.UID, who.GID, who.Groups = user.UID, user.GID, user.Groups
	}
	return who
}

// share claims what comes from the shared cache, and uploads what asks for it, in the version that the
// container has.
func (a *agent) share(c *container, asked []api.LocalResource, leased []resource.Localized) {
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
	if len(used) > 0 {
		go a.staging.Share(a.life, c.app.ID, a.identity(c.app), used)
	}
}

// expire drops the records that have no more use.
func (a *agent) expire(now time.Time) {
	a.mu.Lock()
	defer a.mu.Unlock()
	for id, c := range a.containers {
		keeps := len(c.Launch.Keep) > 0 && c.app != nil && !c.app.ended()
		if !c.Forgotten || !c.Cleaned || c.Leased || keeps || now.Before(c.Expires) || now.Sub(c.EndedAt) < a.remember {
			continue
		}
		if delete(a.containers, id); c.app != nil {
			delete(c.app.containers, id)
		}
		a.store.Delete(containerBucket, string(id))
	}
	for id, app := range a.apps {
		if app.Cleaned && len(app.containers) == 0 && now.Sub(app.EndedAt) > a.tokenLife {
			delete(a.apps, id)
			a.store.Delete(appBucket, string(id))
		}
	}
	a.store.Flush()
}

func (a *agent) findContainer(id api.ContainerID) *container {
	a.mu.Lock()
	defer a.mu.Unlock()
	return a.containers[id]
}
