package nmagent

import (
	"cmp"
	"time"

	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// admit records a container and sets it going. appToken and masterToken may be empty.
func (a *agent) admit(id api.ContainerID, req api.StartRequest, appToken, masterToken string) (*container, error) {
	invalid := nodeapi.CheckLaunch(&req.Launch)
	a.mu.Lock()
	defer a.mu.Unlock()
	grant, err := a.verify(id, req.Token)
	if err != nil {
		return nil, err
	} else if invalid != nil {
		return nil, api.Errorf(api.BadRequest, "%v", invalid)
	}
	appID, _ := id.Owner()
	app := a.apps[appID]
	if app == nil || app.Digest == "" && !app.ended() { // the second is known only by its logs
		app = a.addApp(appRecord{ID: appID, User: grant.User, Digest: grant.AppDigest})
	} else if app.ended() {
		return nil, api.Errorf(api.InvalidToken, "the container token is refused: %s has ended", appID)
	}
	if nodeapi.Matches(app.Digest, appToken) {
		app.Token = appToken
	}
	if len(req.Launch.Tokens) > 0 {
		app.Tokens = req.Launch.Tokens
	}
	localDir, logDir := a.health.nextDirs()
	c := a.addContainer(containerRecord{
		Report: nodeapi.Report{
			ContainerStatus: api.ContainerStatus{ID: id, RequestID: grant.RequestID, State: api.Localizing, ExitCode: api.ExitInvalid},
			Size:            grant.Size, Priority: grant.Priority, Master: grant.Master,
		},
		User: grant.User, TokenDigest: nodeapi.Digest(req.Token), Launch: req.Launch, MasterToken: masterToken,
		LocalDir: localDir, LogDir: logDir, Leased: len(req.Launch.Resources) > 0, Expires: grant.ExpiresAt.Time,
	})
	a.saveApp(app)
	a.save(c)
	a.follow(c, false)
	return c, nil
}

// verify needs agent.mu.
func (a *agent) verify(id api.ContainerID, token string) (g nodeapi.Grant, err error) {
	known := a.containers[id]
	used := func() error {
		if known.User == "" {
			return api.Errorf(api.AlreadyStarted, "%s was stopped before it was started: %s", id, known.Diagnostics)
		}
		return api.Errorf(api.AlreadyStarted, "the token of %s has been used: the container is %s", id, known.State)
	}
	refused := func(format string, args ...any) error {
		return api.Errorf(api.InvalidToken, "the container token is refused: "+format, args...)
	}
	switch {
	// A repeat must hear that the first start stands, even if its token has since gone bad.
	case known != nil && nodeapi.Matches(known.TokenDigest, token):
		return g, used()
	case a.stopping:
		return g, api.Errorf(api.Unavailable, "the node %s is stopping", a.id)
	case a.terms == nil || a.registering:
		return g, api.Errorf(api.Unavailable, "the node %s is registering with the resource manager", a.id)
	}
	switch g, err = nodeapi.Verify(token, a.terms.Keys); {
	case err != nil:
		return g, err
	case g.Container != id:
		return g, refused("it is for %s, not %s", g.Container, id)
	case g.Node != a.id:
		return g, refused("it is for the node %s, and this is %s", g.Node, a.id)
	case known != nil:
		return g, used()
	case g.Epoch != a.terms.Epoch:
		return g, refused("it is of the resource manager's epoch %d, which has since restarted as %d", g.Epoch, a.terms.Epoch)
	}
	return g, httpd.CheckUser(g.User)
}

// stop begins to end a container, for the first reason that is given. It needs agent.mu.
func (a *agent) stop(c *container, why ending) {
	if c.State != api.Done && c.Stop == nil {
		c.State, c.Stop = api.Killing, &why
		a.save(c)
		c.cancel()
	}
}

// stopByID also ends a container that has not come yet, so that it never starts.
func (a *agent) stopByID(id api.ContainerID, why ending) {
	why.Code = cmp.Or(why.Code, api.ExitAborted) // never a success
	a.mu.Lock()
	defer a.mu.Unlock()
	c := a.containers[id]
	if c == nil {
		now := time.Now()
		status := api.ContainerStatus{ID: id, State: api.Done, ExitCode: why.Code, Diagnostics: clip(why.Diagnostics)}
		c = a.addContainer(containerRecord{Report: nodeapi.Report{ContainerStatus: status}, EndedAt: now, Cleaned: true, Expires: now.Add(a.tokenLife)})
		a.save(c)
	}
	if a.stop(c, why); c.State == api.Done {
		a.announce(c)
	}
}
