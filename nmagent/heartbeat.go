package nmagent

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cenkalti/backoff/v5"
	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/internal/cluster/inventory"
	"github.com/yarnfs/yarnfs/internal/cluster/nodeapi"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// callTimeout is far above a heartbeat's wait. It ends a call to a machine that has vanished.
	callTimeout = time.Minute
	// maxNews keeps a heartbeat with the longest diagnostics below the limit of a body.
	maxNews = 128
	// maxListedText does the same for a registration.
	maxListedText = 1 << 20
)

// errDismissed means that the resource manager will not have this node.
var errDismissed = errors.New("the resource manager refuses this node")

// track stays in touch with the resource manager until ctx ends, or it is of no use to try.
func (a *agent) track(ctx context.Context) error {
	pauses := &backoff.ExponentialBackOff{InitialInterval: 20 * time.Millisecond, RandomizationFactor: 0.5, Multiplier: 1.5, MaxInterval: time.Second}
	for first := true; ; {
		terms, err := a.register(ctx)
		switch {
		case api.Refused(err, api.Forbidden):
			return fmt.Errorf("%w: %w", errDismissed, err)
		case first && (api.Refused(err, api.Unauthorized) || api.Refused(err, api.BadRequest)):
			return fmt.Errorf("register with %s: %w", a.rm.URL, err)
		case errors.Is(err, errNoAuthentication):
			return err
		case err == nil:
			if a.log.Info("registered", "rm", a.rm.URL, "node", a.id); first {
				a.ready()
			}
			first = false
			a.noteContact(nil)
			began := time.Now()
			if err = a.converse(ctx, terms.Session); time.Since(began) > time.Second {
				pauses.Reset()
			}
		}
		if ctx.Err() != nil {
			return nil
		}
		a.noteContact(err)
		select {
		case <-time.After(pauses.NextBackOff()):
		case <-ctx.Done():
		}
	}
}

// noteContact logs each new kind of failure to reach the resource manager, but not each try.
func (a *agent) noteContact(err error) {
	var failure string
	if err == nil {
		a.metrics.connected.Set(1)
	} else if a.metrics.connected.Set(0); errors.Is(err, api.ErrUnreachable) {
		failure = api.ErrUnreachable.Error()
	} else {
		failure = err.Error()
	}
	if a.lastFailure.Swap(failure) != failure && err != nil {
		a.log.Warn("out of touch with the resource manager; containers go on", "error", err)
	}
}

var errNoAuthentication = errors.New("the resource manager has no authentication, which a node that is root or off loopback needs; set " + httpd.SigningKeyKey + " there")

func (a *agent) call(ctx context.Context, path string, request, reply any) error {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	return a.rm.Call(ctx, http.MethodPost, path, request, reply)
}

func (a *agent) healthNow() nodeapi.Health {
	problem, _ := a.health.report()
	return nodeapi.Health{Problem: problem}
}

// register holds off starts meanwhile, so that what it lists is the whole truth.
func (a *agent) register(ctx context.Context) (terms nodeapi.Registered, err error) {
	req := nodeapi.Registration{ID: a.id, URL: a.url, Rack: a.rack, Total: a.size, Version: a.opts.Version, Health: a.healthNow()}
	a.mu.Lock()
	a.registering = true
	room := maxListedText
	for _, c := range a.containers {
		if r := c.Report; !c.Forgotten {
			if room -= len(r.Diagnostics); room < 0 {
				r.Diagnostics = fmt.Sprintf("%.100s", r.Diagnostics)
			}
			req.Containers = append(req.Containers, r)
		}
	}
	for id, app := range a.apps {
		if !app.ended() {
			req.Apps = append(req.Apps, id)
		}
	}
	a.mu.Unlock()

	if err = a.call(ctx, nodeapi.RegisterPath, req, &terms); err == nil && terms.UserKey == nil && a.needsAuthentication {
		err = errNoAuthentication
	}

	a.mu.Lock()
	defer a.mu.Unlock()
	if a.registering = false; err == nil {
		kept := terms
		a.terms = &kept
		a.delivered(req.Containers)
	}
	return terms, err
}

// converse carries one session. Containers go in only one of its two lines, so that news stays in order.
func (a *agent) converse(ctx context.Context, session string) error {
	lines, ctx := errgroup.WithContext(ctx)
	beat := func(ctx context.Context, h nodeapi.Heartbeat) (orders nodeapi.Orders, err error) {
		h.Node, h.Session = a.id, session
		// A session rides out a lost call. A resource manager that has restarted ends it.
		for pause := 10 * time.Millisecond; ; pause = min(2*pause, time.Second/2) {
			h.Health = a.healthNow()
			err = a.call(ctx, nodeapi.HeartbeatPath, h, &orders)
			if ctx.Err() == nil {
				a.noteContact(err)
			}
			if !errors.Is(err, api.ErrUnreachable) && !api.Refused(err, api.Unavailable) && !errors.Is(err, context.DeadlineExceeded) {
				return orders, err
			}
			select {
			case <-time.After(pause):
			case <-ctx.Done():
				return orders, err
			}
		}
	}
	lines.Go(func() error {
		var told *inventory.Summary
		for done := int64(0); ; {
			h := nodeapi.Heartbeat{Wait: true, Done: done}
			if held := a.held.Load(); held != told {
				h.Cache, told = held, held
			}
			orders, err := beat(ctx, h)
			if err != nil {
				return err
			}
			done = a.obey(orders.Commands, done)
		}
	})
	lines.Go(func() error {
		for {
			select {
			case <-a.hasNews:
			case <-ctx.Done():
				return nil
			}
			news := a.gatherNews()
			if _, err := beat(ctx, nodeapi.Heartbeat{Containers: news}); err != nil {
				return err
			}
			a.mu.Lock()
			a.delivered(news)
			a.mu.Unlock()
		}
	})
	return lines.Wait()
}

// leave is the last word of an agent that has ended its containers.
func (a *agent) leave() {
	a.mu.Lock()
	terms := a.terms
	a.mu.Unlock()
	if terms == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	for last := false; !last; {
		news := a.gatherNews()
		last = len(news) < maxNews
		h := nodeapi.Heartbeat{Node: a.id, Session: terms.Session, Health: a.healthNow(), Containers: news, Leaving: last}
		if err := a.call(ctx, nodeapi.HeartbeatPath, h, new(nodeapi.Orders)); err != nil {
			a.log.Warn("the resource manager was not told that this node has stopped", "error", err)
			return
		}
		a.mu.Lock()
		a.delivered(news)
		a.mu.Unlock()
	}
}
