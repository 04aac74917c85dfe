package scheduler

import (
	"net/http"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/internal/webui"
)

// page gives the web page the API's own rules.
func (s *server) page() http.Handler {
	site := webui.Site{
		RM: s.rm, Version: s.version, Key: s.signingKey, Nodes: s.agents,
		IsAdmin: s.isAdmin, Withhold: s.withhold, LogFiles: s.logFiles, ReloadError: s.reloadError,
		Audit: func(r *http.Request, user, operation, target string, err error) {
			s.record(user, remoteAddress(r), operation, target, err)
		},
	}
	return site.Handler()
}

// logFiles has the rights of the logs' owner, who can put anything in their folder. Without
// authentication no node runs containers as their users, so local logs are not theirs.
func (s *server) logFiles(owner string) remote.Files {
	who := remote.Identity{User: owner, OwnLogin: true}
	if s.key != nil {
		user, err := account.Lookup(owner)
		if err != nil {
			user = account.Account{UID: account.Nobody, GID: account.Nobody}
		}
		who.UID, who.GID, who.Groups = user.UID, user.GID, user.Groups
	}
	return s.storage.fs.As(who)
}
