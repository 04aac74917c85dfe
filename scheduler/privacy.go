package scheduler

import (
	"net/http"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

const withheld = "Only the application's owner and those in yarn.admin.acl may see its diagnostics."

// withhold takes diagnostics, which quote a job's output, from a user who may not read its logs.
// Without authentication anyone can claim to be the owner, so nothing is withheld.
func (s *server) withhold(user string, apps []api.App) []api.App {
	if s.key == nil || s.isAdmin(user) {
		return apps
	}
	replace := func(diagnostics *string) {
		if *diagnostics != "" {
			*diagnostics = withheld
		}
	}
	for i := range apps {
		if app := &apps[i]; app.User != user {
			replace(&app.Diagnostics)
			for j := range app.Attempts {
				replace(&app.Attempts[j].Diagnostics)
			}
		}
	}
	return apps
}

func (s *server) shownTo(r *http.Request, app api.App) api.App {
	return s.withhold(callerOf(r), []api.App{app})[0]
}
