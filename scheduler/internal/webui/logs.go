package webui

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"slices"

	"github.com/yarnfs/yarnfs/internal/cluster/applog"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	logNodes = 50
	// logsPerNode and logsPerRow bound what is kept of a node's list, and shown of a container's.
	logsPerNode = 3000
	logsPerRow  = 8
	tailBytes   = 256 << 10
	// maxStoredLog bounds the time to reach the end of an aggregated log, which is one gzip stream.
	maxStoredLog = 256 << 20
)

type containerTable struct {
	Containers        []*containerRow
	Pager, NodesPager pager
	Missing           []missing
}

type containerRow struct {
	// Container has a Size only while it runs.
	api.Container
	Master, Running bool
	Logs            []api.LogFile
	MoreLogs        int
}

// containers joins those that the resource manager knows with those that have left logs.
func (s *Site) containers(v *visit, app api.App) (t containerTable) {
	var nodes []string
	nodes, t.NodesPager = cut(v, nodesParam, "Nodes", logNodes, slices.Sorted(maps.Keys(app.Nodes)))
	rows := map[api.ContainerID]*containerRow{}
	for _, a := range app.Attempts {
		if slices.Contains(nodes, a.Node) {
			rows[a.Container] = &containerRow{Container: api.Container{ID: a.Container, Node: a.Node}, Master: true}
		}
	}
	for _, c := range s.RM.Containers(app.ID) {
		if slices.Contains(nodes, c.Node) {
			rows[c.ID] = &containerRow{Container: c, Master: rows[c.ID] != nil, Running: true}
		}
	}
	if v.owns(app) {
		t.Missing = askEach(v.Context(), s.Nodes, nodes, func(ctx context.Context, node string) ([]api.LogFile, error) {
			logs, _, err := s.listLogs(ctx, v, app, node)
			if len(logs) > logsPerNode {
				logs, err = logs[:logsPerNode], fmt.Errorf("only the first %d of its %d logs are listed", logsPerNode, len(logs))
			}
			return logs, err
		}, func(node string, logs []api.LogFile) {
			for _, log := range logs {
				row := rows[log.Container]
				if row == nil {
					row = &containerRow{Container: api.Container{ID: log.Container, Node: node, RequestID: log.RequestID}, Master: log.Master}
					rows[log.Container] = row
				}
				if len(row.Logs) < logsPerRow || log.Name == "stdout" || log.Name == "stderr" {
					row.Logs = append(row.Logs, log)
				} else {
					row.MoreLogs++
				}
			}
		})
	}
	sorted := slices.SortedFunc(maps.Values(rows), func(a, b *containerRow) int { return cmp.Compare(a.ID, b.ID) })
	t.Containers, t.Pager = cut(v, rowsParam, "Containers", rowsPerPage, sorted)
	return t
}

// listLogs asks the node first, since that deletes its logs only after it has aggregated them.
func (s *Site) listLogs(ctx context.Context, v *visit, app api.App, node string) (logs []api.LogFile, live bool, err error) {
	logs, nodeErr := v.client.Node(app.Nodes[node]).Logs(ctx, app.ID)
	if nodeErr == nil {
		return logs, true, nil
	}
	err = s.readStored(ctx, app, node, func(log api.LogFile) bool {
		logs = append(logs, log)
		return false
	}, nil)
	if err == nil && len(logs) == 0 && !api.Refused(nodeErr, api.NotFound) {
		err = nodeErr
	}
	return logs, false, err
}

func (s *Site) readStored(ctx context.Context, app api.App, node string, want func(api.LogFile) bool, each func(api.LogFile, io.Reader) error) error {
	app.Nodes = map[string]string{node: ""} // without a URL, only its file is read
	err := applog.Reader{Files: s.LogFiles(app.User), MaxTable: maxReplyBytes}.Each(ctx, app, want, each)
	if errors.Is(err, fs.ErrPermission) {
		err = fmt.Errorf("the resource manager may not read the aggregated logs, but `yarnfs logs %s` has your own rights: %w", app.ID, err)
	}
	return err
}

type logPage struct {
	App  api.App
	Node string
	api.LogFile
	// Beside has the container's logs, this one too.
	Beside []api.LogFile
	Live   bool
	Text   string
}

// Shown counts the bytes of Text.
func (p logPage) Shown() int64 { return int64(len(p.Text)) }

func (s *Site) log(v *visit) (_ any, err error) {
	query := v.URL.Query() // a log's name may end in a space
	p := logPage{Node: query.Get("node")}
	container, name := api.ContainerID(query.Get("container")), query.Get("name")
	if p.App, err = s.findApp(v); err != nil {
		return nil, err
	}
	defer func() { s.Audit(v.Request, v.User, "read-log", string(container)+"/"+name, err) }()
	if !v.owns(p.App) {
		return nil, api.Errorf(api.Forbidden, "only %s and those in yarn.admin.acl may read the logs of %s", p.App.User, p.App.ID)
	}
	if owner, _ := container.Owner(); owner != p.App.ID || p.App.Nodes[p.Node] == "" {
		return nil, api.Errorf(api.NotFound, "%s has had no container %.100q on the node %.300q", p.App.ID, container, p.Node)
	}
	ctx, done, err := s.Nodes.turn(v.Context())
	if err != nil {
		return nil, err
	}
	defer done()
	unavailable := func(err error) error {
		return api.Errorf(api.Unavailable, "the logs from %s cannot be had: %s", p.Node, cause(err))
	}
	if p.Beside, p.Live, err = s.listLogs(ctx, v, p.App, p.Node); err != nil {
		return nil, unavailable(err)
	}
	p.Beside = slices.DeleteFunc(p.Beside, func(log api.LogFile) bool { return log.Container != container })
	i := slices.IndexFunc(p.Beside, func(log api.LogFile) bool { return log.Name == name })
	if i < 0 {
		return nil, api.Errorf(api.NotFound, "%s has no log %.300q, or its time of retention is over", container, name)
	}
	p.LogFile = p.Beside[i]
	if p.Live {
		err = liveTail(ctx, v, &p)
		p.Live = !api.Refused(err, api.NotFound) // or it has just been aggregated
	}
	if !p.Live {
		err = s.storedTail(ctx, &p)
	}
	if err != nil && !errors.As(err, new(*api.Error)) {
		err = unavailable(err)
	}
	return p, err
}

func liveTail(ctx context.Context, v *visit, p *logPage) error {
	body, err := v.client.Node(p.App.Nodes[p.Node]).LogTail(ctx, p.Container, p.Name, tailBytes)
	if err != nil {
		return err
	}
	defer body.Close()
	text, err := io.ReadAll(io.LimitReader(body, tailBytes))
	p.Text = string(text)
	return err
}

func (s *Site) storedTail(ctx context.Context, p *logPage) error {
	found := false
	err := s.readStored(ctx, p.App, p.Node, func(log api.LogFile) bool {
		return !found && log.Container == p.Container && log.Name == p.Name
	}, func(log api.LogFile, body io.Reader) error {
		p.LogFile, found = log, true
		if log.Size > maxStoredLog {
			return api.Errorf(api.TooLarge, "this log has %s, and the page reads aggregated ones of up to %s; use `yarnfs logs %s --container %s`",
				byteSize(log.Size), byteSize(maxStoredLog), p.App.ID, log.Container)
		}
		if _, err := io.CopyN(io.Discard, body, max(log.Size-tailBytes, 0)); err != nil {
			return err
		}
		text, err := io.ReadAll(body) // it fails past Size
		p.Text = string(text)
		return err
	})
	if err == nil && !found {
		err = api.Errorf(api.NotFound, "the log %.300q of %s has just been deleted", p.Name, p.Container)
	}
	return err
}
