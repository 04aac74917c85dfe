package scheduler

import (
	"cmp"
	"net/http"
	"slices"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/yarnrest"
)

// The exported methods in this file are those of yarnrest.Daemon. Our own routes use them too, so both kinds
// of route apply the same rights and write the same audit log.

func (s *server) listApps(r *http.Request) ([]api.App, error) {
	query := r.URL.Query()
	filter := api.AppFilter{User: query.Get("user"), Queue: query.Get("queue")}
	for name := range strings.SplitSeq(query.Get("states"), ",") {
		if state := api.AppState(strings.ToUpper(strings.TrimSpace(name))); slices.Contains(yarnrest.AppStates, state) {
			filter.States = append(filter.States, state)
		} else if state != "" {
			return nil, api.Errorf(api.BadRequest, "%.50q is not an application's state, such as ACCEPTED, RUNNING, FINISHED, FAILED or KILLED", name)
		}
	}
	return s.Apps(r, filter), nil
}

// Apps lists applications, as the caller may see them.
func (s *server) Apps(r *http.Request, filter api.AppFilter) []api.App {
	return s.withhold(callerOf(r), s.rm.Apps(filter))
}

// App gives the application in the path, as the caller may see it.
func (s *server) App(r *http.Request) (api.App, error) {
	id, err := api.ParseAppID(r.PathValue("app"))
	if err != nil {
		return api.App{}, err
	}
	app, err := s.rm.App(id)
	return s.shownTo(r, app), err
}

func (s *server) getApp(r *http.Request) (api.App, error) {
	text := r.URL.Query().Get("version")
	if text == "" {
		return s.App(r)
	}
	id, err := api.ParseAppID(r.PathValue("app"))
	if err != nil {
		return api.App{}, err
	}
	version, err := strconv.ParseInt(text, 10, 64)
	if err != nil {
		return api.App{}, api.Errorf(api.BadRequest, "the version %.50q is not a whole number", text)
	}
	app, err := s.rm.AwaitApp(r.Context(), id, version)
	return s.shownTo(r, app), err
}

func (s *server) putApp(r *http.Request, submission api.Submission) (api.App, error) {
	id, err := api.ParseAppID(r.PathValue("app"))
	if err != nil {
		return api.App{}, err
	}
	return s.Submit(r, id, submission)
}

func (s *server) NewApplication(r *http.Request) (api.NewApplication, error) {
	if err := needUser(r); err != nil {
		return api.NewApplication{}, err
	}
	return s.rm.NewApplication()
}

func (s *server) Submit(r *http.Request, id api.AppID, submission api.Submission) (app api.App, err error) {
	defer s.audit(r, "submit", string(id), &err)
	if err := needUser(r); err != nil {
		return app, err
	}
	app, err = s.rm.Submit(callerOf(r), id, submission)
	if err == nil && len(submission.Master.Tokens) > 0 {
		s.storage.renewer.Wake()
	}
	return app, err
}

func (s *server) Kill(r *http.Request) (app api.App, err error) {
	defer s.audit(r, "kill", r.PathValue("app"), &err)
	return s.alter(r, "kill", func(id api.AppID) (api.App, error) { return s.rm.Kill(id, callerOf(r)) })
}

func (s *server) Move(r *http.Request, to api.Move) (app api.App, err error) {
	defer s.audit(r, "move", r.PathValue("app")+" to "+to.Queue, &err)
	return s.alter(r, "move", func(id api.AppID) (api.App, error) { return s.rm.Move(id, callerOf(r), strings.TrimSpace(to.Queue)) })
}

func (s *server) Prioritize(r *http.Request, to api.Prioritize) (app api.App, err error) {
	defer s.audit(r, "prioritize", r.PathValue("app"), &err)
	return s.alter(r, "change the priority of", func(id api.AppID) (api.App, error) { return s.rm.Prioritize(id, to.Priority) })
}

// alter lets do change the application in the path, if the caller may. deed names that in a refusal.
func (s *server) alter(r *http.Request, deed string, do func(api.AppID) (api.App, error)) (api.App, error) {
	id, err := api.ParseAppID(r.PathValue("app"))
	if err = cmp.Or(err, needUser(r)); err != nil {
		return api.App{}, err
	}
	app, err := s.rm.App(id)
	if err != nil {
		return app, err
	}
	if user := callerOf(r); user != app.User && !s.isAdmin(user) && !s.rm.Administers(user, app.Queue) {
		return api.App{}, api.Errorf(api.Forbidden, "%s may not %s %s: only its owner %s, those in yarn.admin.acl, and with yarn.acl.enable the administrators of %s may",
			user, deed, id, app.User, app.Queue)
	}
	app, err = do(id)
	return s.shownTo(r, app), err
}
