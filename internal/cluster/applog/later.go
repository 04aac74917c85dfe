package applog

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/scheduler/api"
)

// clockSlack is how far a file system's clock may be behind the resource manager's.
const clockSlack = time.Second

// laterLogs tells whether a node that does not answer may have more logs than its file. It has if its
// agent was stopped, which wrote the file, and has then run again and died.
type laterLogs struct {
	Reader
	once    sync.Once
	stopped map[string]bool
}

// check errs if the node may have more. nodeErr is why it gave no logs itself.
func (l *laterLogs) check(ctx context.Context, app api.App, node string, nodeErr error) error {
	if errors.As(nodeErr, new(*api.Error)) { // it has answered
		return nil
	}
	if app.State.Ended() {
		file, err := l.Files.Stat(ctx, nodeFile(app.LogDir, node))
		if err != nil || file.ModTime.Add(clockSlack).After(time.UnixMilli(app.FinishedAt)) {
			return nil
		}
	}
	l.once.Do(func() { l.stopped = l.stoppedNodes(ctx) })
	if l.stopped[node] {
		return nil
	}
	return fmt.Errorf("the node does not answer, and has aggregated only the logs from before its agent's last start: %w", nodeErr)
}

// stoppedNodes has the ids of those whose agents have left in good order, and so have aggregated all.
func (r Reader) stoppedNodes(ctx context.Context) map[string]bool {
	stopped := map[string]bool{}
	for _, n := range r.listNodes(ctx) {
		stopped[n.ID] = n.State == api.NodeShutdown || n.State == api.NodeDecommissioned
	}
	return stopped
}

// listNodes gives none if the resource manager does not answer soon.
func (r Reader) listNodes(ctx context.Context) []api.Node {
	if r.Nodes != nil {
		return r.Nodes()
	}
	ctx, cancel := context.WithTimeout(ctx, nodePatience)
	defer cancel()
	nodes, _ := r.Client.Nodes(ctx)
	return nodes
}
