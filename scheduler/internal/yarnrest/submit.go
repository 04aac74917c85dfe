package yarnrest

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/yarnjson"
)

func (s *Service) newApplication(r *http.Request) (object, error) {
	app, err := s.Daemon.NewApplication(r)
	return object{"application-id": app.ID, "maximum-resource-capability": app.MaxAllocation}, err
}

func (s *Service) submit(w http.ResponseWriter, r *http.Request) error {
	var body yarnjson.Submission
	if err := httpd.Decode(w, r, &body); err != nil {
		return err
	}
	id, err := api.ParseAppID(strings.TrimSpace(body.ID))
	if err != nil {
		return fmt.Errorf("application-id: %w", err)
	}
	submission, err := body.Convert(s.DefaultFS)
	if err == nil {
		_, err = s.Daemon.Submit(r, id, submission)
	}
	if api.Refused(err, api.InvalidResourceRequest) {
		return api.Errorf(api.BadRequest, "%v", err) // YARN's name for it on this route
	} else if err != nil {
		return err
	}
	w.Header().Set("Location", daemonURL(r, r.Host, Prefix+"/apps/"+string(id)))
	w.WriteHeader(http.StatusAccepted)
	return nil
}

// kill never needs YARN's 202, which is for a kill that has yet to take effect.
func (s *Service) kill(r *http.Request, body struct{ State api.AppState }) (object, error) {
	app, err := s.Daemon.App(r)
	switch {
	case err != nil:
		return nil, err
	case body.State == api.AppKilled:
		app, err = s.Daemon.Kill(r)
	case body.State != app.State:
		err = api.Errorf(api.BadRequest, "an application's state can be set to KILLED, not to %.100q", body.State)
	}
	return object{"state": app.State}, err
}

func (s *Service) move(r *http.Request, to api.Move) (object, error) {
	app, err := s.Daemon.Move(r, to)
	return object{"queue": app.Queue}, err
}

func (s *Service) prioritize(r *http.Request, to yarnjson.Priority) (object, error) {
	app, err := s.Daemon.Prioritize(r, to.Convert())
	return object{"priority": app.Priority}, err
}
