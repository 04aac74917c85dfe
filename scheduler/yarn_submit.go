package scheduler

import (
	"fmt"
	"net/http"
	"strings"

	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
	"github.com/yarnfs/yarnfs/scheduler/internal/yarnjson"
)

func (s *server) yarnNewApplication(r *http.Request) (object, error) {
	app, err := s.newApplication(r)
	return object{"application-id": app.ID, "maximum-resource-capability": app.MaxAllocation}, err
}

func (s *server) yarnSubmit(w http.ResponseWriter, r *http.Request) error {
	var body yarnjson.Submission
	if err := httpd.Decode(w, r, &body); err != nil {
		return err
	}
	id, err := api.ParseAppID(strings.TrimSpace(body.ID))
	if err != nil {
		return fmt.Errorf("application-id: %w", err)
	}
	submission, err := body.Convert(s.cluster(r).DefaultFS)
	if err == nil {
		_, err = s.submit(r, id, submission)
	}
	if api.Refused(err, api.InvalidResourceRequest) {
		return api.Errorf(api.BadRequest, "%v", err) // YARN's name for it on this route
	} else if err != nil {
		return err
	}
	w.Header().Set("Location", yarnURL(r, r.Host, yarnPrefix+"/apps/"+string(id)))
	w.WriteHeader(http.StatusAccepted)
	return nil
}

// yarnKill never needs YARN's 202, which is for a kill that has yet to take effect.
func (s *server) yarnKill(r *http.Request, body struct{ State api.AppState }) (object, error) {
	app, err := s.findApp(r)
	switch {
	case err != nil:
		return nil, err
	case body.State == api.AppKilled:
		app, err = s.kill(r)
	case body.State != app.State:
		err = api.Errorf(api.BadRequest, "an application's state can be set to KILLED, not to %.100q", body.State)
	}
	return object{"state": app.State}, err
}

func (s *server) yarnMove(r *http.Request, to api.Move) (object, error) {
	app, err := s.move(r, to)
	return object{"queue": app.Queue}, err
}

func (s *server) yarnPrioritize(r *http.Request, to yarnjson.Priority) (object, error) {
	app, err := s.prioritize(r, to.Convert())
	return object{"priority": app.Priority}, err
}
