package scheduler

import (
	"net/http"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/internal/webui"
)

// page serves the web page, with the same rules of access as the API.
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

// logFiles reads with the rights of the logs' owner, who could have put a link to any file in their folder.
// Without authentication containers run as the daemons' user, so that user's rights apply to local files.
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
