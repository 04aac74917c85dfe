package containers

import (
	"cmp"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Admit checks a container's token, records the container and sets it going. appToken and masterToken
// may be empty.
func (t *Table) Admit(id api.ContainerID, req api.StartRequest, appToken, masterToken string) (*Container, error) {
	invalid := nodeapi.CheckLaunch(&req.Launch)
	t.mu.Lock()
	defer t.mu.Unlock()
	grant, err := t.verify(id, req.Token)
	if err != nil {
		return nil, err
	} else if invalid != nil {
		return nil, api.Errorf(api.BadRequest, "%v", invalid)
	}
	appID, _ := id.Owner()
	app := t.apps[appID]
	if app != nil && app.rec.Ended() {
		return nil, refusedToken("%s has ended", appID)
	} else if app == nil || app.rec.Digest == "" {
		app = t.addApp(AppRecord{ID: appID, User: grant.User, Digest: grant.AppDigest})
	}
	if nodeapi.Matches(app.rec.Digest, appToken) {
		app.rec.Token = appToken
	}
	if len(req.Launch.Tokens) > 0 {
		app.rec.Tokens = req.Launch.Tokens
	}
	localDir, logDir := t.opts.Health.NextDirs()
	c := t.addContainer(Record{
		Report: nodeapi.Report{
			ContainerStatus: api.ContainerStatus{ID: id, RequestID: grant.RequestID, State: api.Localizing, ExitCode: api.ExitInvalid},
			Size:            grant.Size, Priority: grant.Priority, Master: grant.Master,
		},
		Phase: Admitted, User: grant.User, TokenDigest: nodeapi.Digest(req.Token), Launch: req.Launch, MasterToken: masterToken,
		LocalDir: localDir, LogDir: logDir, Leased: len(req.Launch.Resources) > 0, Expires: grant.ExpiresAt.Time,
	})
	app.save()
	c.save()
	c.follow(c.launchAndAwait)
	return c, nil
}

func refusedToken(format string, args ...any) error {
	return api.Errorf(api.InvalidToken, "the container token is refused: "+format, args...)
}

// verify needs mu.
func (t *Table) verify(id api.ContainerID, token string) (g nodeapi.Grant, err error) {
	known, node := t.containers[id], t.opts.Node
	used := func() error {
		if known.rec.Phase == Barred {
			return api.Errorf(api.AlreadyStarted, "%s was stopped before it was started: %s", id, known.rec.Diagnostics)
		}
		return api.Errorf(api.AlreadyStarted, "the token of %s has been used: the container is %s", id, known.rec.State)
	}
	switch {
	// A repeated start must learn that the first one worked, even if its token has since expired.
	case known != nil && nodeapi.Matches(known.rec.TokenDigest, token):
		return g, used()
	case t.stopping:
		return g, api.Errorf(api.Unavailable, "the node %s is stopping", node)
	case t.registered == nil || t.registering:
		return g, api.Errorf(api.Unavailable, "the node %s is registering with the resource manager", node)
	}
	g, err = nodeapi.Verify(token, t.registered.Keys)
	switch {
	case err != nil:
		return g, err
	case g.Container != id:
		return g, refusedToken("it is for %s, not %s", g.Container, id)
	case g.Node != node:
		return g, refusedToken("it is for the node %s, and this is %s", g.Node, node)
	case known != nil:
		return g, used()
	case g.Epoch != t.registered.Epoch:
		return g, refusedToken("it was granted before the resource manager's last restart or failover (in epoch %d, and this is %d)", g.Epoch, t.registered.Epoch)
	}
	return g, httpd.CheckUser(g.User)
}

// Stop begins to end a container for the resource manager. One that has not come yet is barred. One that
// has ended is reported again.
func (t *Table) Stop(id api.ContainerID, why Ending) {
	why.Code = cmp.Or(why.Code, api.ExitAborted) // a stop must not look like a success
	t.mu.Lock()
	defer t.mu.Unlock()
	c := t.containers[id]
	if c == nil {
		now := time.Now()
		status := api.ContainerStatus{ID: id, State: api.Done, ExitCode: why.Code, Diagnostics: clip(why.Diagnostics)}
		c = t.addContainer(Record{Report: nodeapi.Report{ContainerStatus: status}, Phase: Barred, EndedAt: now, Cleaned: true, Expires: now.Add(t.opts.tokenLife)})
		c.save()
	}
	if c.rec.Live() {
		c.stop(why)
	} else {
		c.announce()
	}
}
