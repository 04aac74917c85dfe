// Package uplink is the agent's link to the resource manager. It registers the node, sends
// heartbeats, and carries out the commands that come back.
package uplink

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"net/http"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/nmagent/internal/containers"
	"github.com/yarnfs/yarnfs/nmagent/internal/health"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// callTimeout is far above a heartbeat's wait. It ends a call to a machine that has vanished.
	callTimeout  = time.Minute
	leaveTimeout = 5 * time.Second
	// hungPause is between the heartbeats whose commands cannot be stored, since those are answered at once.
	hungPause = 500 * time.Millisecond
	// maxNews keeps a heartbeat with the longest diagnostics below the limit of a body.
	maxNews = 128
)

var (
	// ErrDismissed means that the resource manager will not have this node.
	ErrDismissed = errors.New("the resource manager refuses this node")

	errNoAuthentication = errors.New("the resource manager has no authentication, which a node agent needs if it is root or listens on the network; set " + httpd.SigningKeyKey + " there")
)

// Link connects one node to its resource manager. Set its fields before Run.
type Link struct {
	RM *api.Client
	// Node has the parts of a registration that never change.
	Node nodeapi.Registration
	// NeedsAuthentication refuses a resource manager that takes callers at their word.
	NeedsAuthentication bool

	Containers *containers.Table
	Health     *health.Monitor
	// Inventory says what the cache has. It is sent whenever the pointer changes.
	Inventory func() *inventory.Summary
	// Audit logs the start of a master, and Ready is called after the first registration.
	Audit func(op, caller string, err error, details ...any)
	Ready func()
	Log   *slog.Logger

	// contact is nil before the first call. It is then empty, or says why the last call failed.
	contact atomic.Value
}

// Run stays in touch with the resource manager until ctx ends, or it is of no use to try.
func (l *Link) Run(ctx context.Context) error {
	pauses := background.Backoff(20*time.Millisecond, time.Second)
	for first := true; ; {
		err := l.register(ctx)
		switch {
		case api.Refused(err, api.Forbidden):
			return fmt.Errorf("%w: %w", ErrDismissed, err)
		case first && (api.Refused(err, api.Unauthorized) || api.Refused(err, api.BadRequest)):
			return fmt.Errorf("register with %s: %w", l.RM.Active(), err)
		case errors.Is(err, errNoAuthentication):
			return err
		case err == nil:
			l.Log.Info("registered", "rm", l.RM.Active(), "node", l.Node.ID)
			if first {
				l.Ready()
			}
			first = false
			l.noteContact(nil)
			began := time.Now()
			err = l.runSession(ctx)
			if time.Since(began) > time.Second {
				pauses.Reset()
			}
		}
		if ctx.Err() != nil {
			return nil
		}
		l.noteContact(err)
		if background.Sleep(ctx, pauses.NextBackOff()) != nil {
			return nil
		}
	}
}

// Connected reports whether the resource manager answered the last call.
func (l *Link) Connected() bool { return l.contact.Load() == "" }

// noteContact logs each new kind of failure to reach the resource manager, but not each try.
func (l *Link) noteContact(err error) {
	var failure string
	if errors.Is(err, api.ErrUnreachable) {
		failure = api.ErrUnreachable.Error()
	} else if err != nil {
		failure = err.Error()
	}
	if l.contact.Swap(failure) != failure && err != nil {
		l.Log.Warn("out of touch with the resource manager; containers go on", "error", err)
	}
}

func (l *Link) call(ctx context.Context, path string, request, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return l.RM.Call(ctx, http.MethodPost, path, request, reply)
}

func (l *Link) register(ctx context.Context) error {
	req := l.Node
	req.Health.Problem, _ = l.Health.Report()
	return l.Containers.Register(req, func(req nodeapi.Registration) (registered nodeapi.Registered, err error) {
		err = l.call(ctx, nodeapi.RegisterPath, req, &registered)
		if err == nil {
			err = l.checkManager(registered)
		}
		return registered, err
	})
}

// checkManager refuses a resource manager whose commands this node must not obey.
func (l *Link) checkManager(answer nodeapi.Registered) error {
	if answer.UserKey == nil && l.NeedsAuthentication {
		return errNoAuthentication
	}
	last := l.Containers.Registered()
	if last != nil && answer.Group != "" && answer.Group == last.Group && answer.Epoch < last.Epoch {
		return fmt.Errorf("%s is in epoch %d, and this node has seen its group in epoch %d; if the group was restored from a backup, restart this agent",
			l.RM.Active(), answer.Epoch, last.Epoch)
	}
	return nil
}

// runSession keeps two kinds of heartbeat going: one waits for commands, and the other carries news as
// soon as there is any. Only the second reports containers, so that their reports stay in order.
func (l *Link) runSession(ctx context.Context) error {
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return l.awaitCommands(ctx) })
	both.Go(func() error { return l.sendNews(ctx) })
	return both.Wait()
}

func (l *Link) awaitCommands(ctx context.Context) error {
	var told *inventory.Summary
	for done := int64(0); ; {
		h := nodeapi.Heartbeat{Wait: true, Done: done}
		if summary := l.Inventory(); summary != told {
			h.Cache, told = summary, summary
		}
		orders, err := l.beatUntilAnswered(ctx, h)
		if err != nil {
			return err
		}
		if last, err := l.obey(orders.Commands, done); err == nil {
			done = last
		} else if err := background.Sleep(ctx, hungPause); err != nil {
			return err
		}
	}
}

func (l *Link) sendNews(ctx context.Context) error {
	for {
		select {
		case <-l.Containers.HasNews():
		case <-l.Health.Changed():
		case <-ctx.Done():
			return nil
		}
		if _, err := l.beatUntilAnswered(ctx, nodeapi.Heartbeat{Containers: l.Containers.News(maxNews)}); err != nil {
			return err
		}
	}
}

// beat sends one heartbeat of the present session, with the node's health.
func (l *Link) beat(ctx context.Context, h nodeapi.Heartbeat) (orders nodeapi.Orders, err error) {
	h.Node, h.Session = l.Node.ID, l.Containers.Registered().Session
	h.Health.Problem, _ = l.Health.Report()
	err = l.call(ctx, nodeapi.HeartbeatPath, h, &orders)
	if err == nil && len(h.Containers) > 0 {
		l.Containers.Delivered(h.Containers)
	}
	return orders, err
}

// beatUntilAnswered repeats a heartbeat that was lost. A resource manager that has restarted refuses it, which
// ends the session.
func (l *Link) beatUntilAnswered(ctx context.Context, h nodeapi.Heartbeat) (nodeapi.Orders, error) {
	for pauses := background.Backoff(10*time.Millisecond, time.Second/2); ; {
		orders, err := l.beat(ctx, h)
		if ctx.Err() == nil {
			l.noteContact(err)
		}
		lost := errors.Is(err, api.ErrUnreachable) || api.Refused(err, api.Unavailable) || errors.Is(err, context.DeadlineExceeded)
		if !lost || background.Sleep(ctx, pauses.NextBackOff()) != nil {
			return orders, err
		}
	}
}

// Leave reports the last ends, and that the node is stopping. It comes after Run.
func (l *Link) Leave() {
	if l.Containers.Registered() == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), leaveTimeout)
	defer cancel()
	for last := false; !last; {
		news := l.Containers.News(maxNews)
		last = len(news) < maxNews
		if _, err := l.beat(ctx, nodeapi.Heartbeat{Containers: news, Leaving: last}); err != nil {
			l.Log.Warn("the resource manager was not told that this node has stopped", "error", err)
			return
		}
	}
}
