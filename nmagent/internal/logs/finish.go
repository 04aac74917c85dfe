package logs

import (
	"context"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/cenkalti/backoff/v5"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/cluster/applog"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/workdir"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// uploadPatience is how long an upload is tried. By default the application's tokens are cancelled then.
	uploadPatience = 10 * time.Minute
	// followerPatience is how long deletion waits for those who are still reading.
	followerPatience = 10 * time.Second
)

// Finish is for an application whose last container has ended. It aggregates the logs with who's
// rights, and deletes them. Where that is off or fails, they stay for yarn.nodemanager.log.retain-seconds.
// It errs only if ctx ends, and is then to be called again.
func (s *Store) Finish(ctx context.Context, id api.AppID, who remote.Identity) error {
	s.mu.Lock()
	app := s.apps[id]
	if app == nil || app.expiry != nil {
		s.mu.Unlock()
		return nil
	}
	app.ended = true
	containers := slices.Clone(app.containers)
	for _, c := range containers {
		s.end(c)
	}
	for f := range app.followers {
		background.Wake(f.wake)
	}
	s.mu.Unlock()

	if s.aggregation.Enabled {
		_, err := backoff.Retry(ctx, func() (struct{}, error) {
			err := s.aggregate(ctx, app, containers, who)
			if errors.Is(err, fs.ErrPermission) || errors.Is(err, remote.ErrCredentials) || errors.Is(err, fs.ErrInvalid) {
				err = backoff.Permanent(err)
			}
			return struct{}{}, err
		}, backoff.WithMaxElapsedTime(uploadPatience), backoff.WithMaxTries(10))
		switch {
		case err == nil:
			s.awaitFollowers(ctx, app)
			s.remove(app)
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		}
		s.opt.Log.Error("logs were not aggregated, and stay on this node for a while", "app", id, "for", s.retain, "error", err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if app.ended {
		for _, dir := range app.dirs {
			_ = os.WriteFile(filepath.Join(dir, finishedName), nil, 0o600) // without it, a restart only begins the wait anew
		}
		s.expireAt(app, time.Now().Add(s.retain))
	}
	return nil
}

func (s *Store) aggregate(ctx context.Context, app *application, containers []*container, who remote.Identity) error {
	if err := s.uploads.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.uploads.Release(1)
	var logs []applog.Log
	for _, c := range containers {
		found, err := c.list()
		if err != nil {
			return err
		}
		for _, log := range found {
			logs = append(logs, applog.Log{LogFile: log, Open: func() (io.ReadCloser, error) {
				file, _, err := c.open(log.Name)
				if errors.Is(err, fs.ErrNotExist) {
					return io.NopCloser(io.MultiReader()), nil
				}
				return file, err
			}})
		}
	}
	self, err := remote.Self()
	if err == nil {
		err = s.aggregation.Prepare(ctx, s.opt.Files.As(self))
	}
	if err != nil { // the root may be there all the same
		s.opt.Log.Debug("cannot check the folder for aggregated logs", "error", err)
	}
	return s.aggregation.Write(ctx, s.opt.Files.As(who), app.user, app.id, s.opt.Node, logs)
}

func (s *Store) awaitFollowers(ctx context.Context, app *application) {
	ctx, cancel := context.WithTimeout(ctx, followerPatience)
	defer cancel()
	s.mu.Lock()
	followers := slices.Collect(maps.Keys(app.followers))
	s.mu.Unlock()
	for _, f := range followers {
		_ = background.Wait(ctx, f.gone) // one that takes too long is cut off
	}
}

// expireAt needs mu.
func (s *Store) expireAt(app *application, when time.Time) {
	if app.expiry != nil {
		app.expiry.Stop()
	}
	app.expiry = time.AfterFunc(time.Until(when), func() {
		s.awaitFollowers(context.Background(), app)
		s.remove(app)
	})
}

func (s *Store) remove(app *application) {
	s.mu.Lock()
	if s.apps[app.id] != app || !app.ended {
		s.mu.Unlock()
		return
	}
	delete(s.apps, app.id)
	for _, c := range app.containers {
		delete(s.containers, c.ID)
	}
	s.mu.Unlock()
	// The journal goes last, so that a restart finds what is left.
	var failure error
	for _, c := range app.containers {
		if err := workdir.Remove(c.dir); err != nil {
			failure = err
		}
	}
	for _, dir := range app.dirs {
		if failure == nil {
			failure = os.RemoveAll(dir)
		}
	}
	if failure != nil {
		s.opt.Log.Warn("logs were not deleted", "app", app.id, "error", failure)
	}
}
