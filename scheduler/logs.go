package scheduler

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"net/http"
	"slices"
	"strconv"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/cluster/applog"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// These bound what users' files of logs can take of the resource manager's memory.
const (
	maxLogTable       = 8 << 20
	parallelLogTables = 16
)

// logReader reads an application's aggregated logs with the rights of whoever wrote them, since that user
// could have put a link to any file in their folder. On an HDFS with Kerberos it has only the daemon's login.
func (s *server) logReader(ctx context.Context, app api.App) applog.Reader {
	who := remote.Identity{User: app.User, OwnLogin: true}
	// Without authentication containers run as the daemons' user, so that user's rights apply to local files.
	if s.key != nil {
		writer, err := account.Lookup(applog.LocalWriter(ctx, s.storage.fs, app))
		if err != nil {
			writer = account.Account{UID: account.Nobody, GID: account.Nobody}
		}
		who.UID, who.GID, who.Groups = writer.UID, writer.GID, writer.Groups
	}
	return applog.Reader{Files: s.storage.fs.As(who), MaxTable: maxLogTable, Turns: s.storage.logTables, Nodes: s.rm.Nodes}
}

// aggregated lists the logs of the application and the node in the path, if the caller may read them.
func (s *server) aggregated(r *http.Request) ([]applog.Log, error) {
	app, err := s.App(r)
	if err != nil {
		return nil, err
	}
	if user := callerOf(r); user != app.User && !s.isAdmin(user) {
		return nil, api.Errorf(api.Forbidden, "only %s and those in yarn.admin.acl may read the logs of %s", app.User, app.ID)
	}
	node := r.PathValue("node")
	if app.Nodes[node] == "" {
		return nil, api.Errorf(api.NotFound, "%s has had no container on the node %.300q", app.ID, node)
	}
	logs, err := s.logReader(r.Context(), app).Stored(r.Context(), app, node)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case applog.Refused(err):
		return nil, api.Errorf(api.Forbidden, "the resource manager may not read the aggregated logs: %v", err)
	}
	return logs, err
}

func (s *server) listAggregated(r *http.Request) (files []api.LogFile, err error) {
	defer s.audit(r, "list-logs", r.PathValue("app"), &err)
	logs, err := s.aggregated(r)
	return applog.Describe(logs), err
}

func (s *server) serveAggregated(w http.ResponseWriter, r *http.Request) (err error) {
	container, name := api.ContainerID(r.PathValue("container")), r.PathValue("name")
	defer s.audit(r, "read-log", string(container)+"/"+name, &err)
	logs, err := s.aggregated(r)
	if err != nil {
		return err
	}
	i := slices.IndexFunc(logs, func(log applog.Log) bool { return log.Container == container && log.Name == name })
	if i < 0 {
		return api.Errorf(api.NotFound, "%.100s has no aggregated log %.300q", container, name)
	}
	body, err := logs[i].Open()
	if err != nil {
		return err
	}
	defer body.Close()
	w.Header().Set("Content-Type", "text/plain; charset=utf-8")
	w.Header().Set("Content-Length", strconv.FormatInt(logs[i].Size, 10))
	copyChecked(w, body, logs[i].Size)
	return nil
}

// copyChecked holds the last byte back until the checksum behind it has matched. So after any failure the
// reply is shorter than its Content-Length, which the caller notices.
func copyChecked(w io.Writer, body io.Reader, size int64) {
	if _, err := io.CopyN(w, body, max(size-1, 0)); err != nil {
		return
	}
	if last, err := io.ReadAll(body); err == nil {
		_, _ = w.Write(last)
	}
}
