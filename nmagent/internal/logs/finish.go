package logs

import (
	"context"
	"errors"
	"fmt"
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
	"github.com/yarnfs/yarnfs/internal/diskhealth"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	// uploadPatience is how long an upload is tried. By default the application's tokens are cancelled then.
	uploadPatience = 10 * time.Minute
	// diskPatience is how long an upload waits for logs on a disk that hangs, before it goes without them.
	diskPatience = 2 * time.Minute
	// followerPatience is how long deletion waits for those who are still reading.
	followerPatience = 10 * time.Second
)

// Finish is for an application whose last container has ended. It aggregates the logs with who's
// rights, and deletes them. Where that is off or fails, they stay for yarn.nodemanager.log.retain-seconds.
// It errs only if ctx ends, and is then to be called again.
func (s *Store) Finish(ctx context.Context, id api.AppID, who remote.Identity) error {
	if s.aggregation.Enabled {
		if err := s.awaitUnread(ctx); err != nil {
			return err
		}
	}
	s.mu.Lock()
	if s.unread > 0 {
		s.finishedEarly[id] = true
	}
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
		err := s.upload(ctx, app, containers, who)
		if err == nil {
			s.awaitFollowers(ctx, app)
			err = s.removeUploaded(app, len(containers))
		}
		switch {
		case err == nil:
			return nil
		case ctx.Err() != nil:
			return context.Cause(ctx)
		}
		s.opts.Log.Error("logs were not aggregated, and stay on this node for a while", "app", id, "for", s.retain, "error", err)
	}
	for _, dir := range s.foldersIfEnded(app) {
		// Without the mark, a restart only begins the wait anew.
		_ = s.gateOf(dir).Do(func() error { return os.WriteFile(filepath.Join(dir, finishedName), nil, 0o600) })
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if app.ended {
		s.expireAt(app, time.Now().Add(s.retain))
	}
	return nil
}

// awaitUnread waits for the dirs that have hung since Recover, which may have logs of any application.
// It errs only if ctx ends.
func (s *Store) awaitUnread(ctx context.Context) error {
	waiting, cancel := context.WithDeadline(ctx, s.opened.Add(diskPatience))
	defer cancel()
	err := diskhealth.Insist(waiting, func() error {
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.unread > 0 {
			return diskhealth.ErrHung
		}
		return nil
	})
	if err != nil {
		return context.Cause(ctx)
	}
	return nil
}

// foldersIfEnded is empty for an application that has come back.
func (s *Store) foldersIfEnded(app *application) []string {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !app.ended {
		return nil
	}
	return slices.Clone(app.dirs)
}

// upload fails with diskhealth.ErrHung if it has gone without some of the logs.
func (s *Store) upload(ctx context.Context, app *application, containers []*container, who remote.Identity) error {
	_, err := backoff.Retry(ctx, func() (struct{}, error) {
		some, missing := awaitReachable(ctx, containers)
		err := s.aggregate(ctx, app, some, who)
		if errors.Is(err, fs.ErrPermission) || errors.Is(err, remote.ErrCredentials) || errors.Is(err, fs.ErrInvalid) {
			err = backoff.Permanent(err)
		} else if err == nil && missing != nil {
			err = backoff.Permanent(missing)
		}
		return struct{}{}, err
	}, backoff.WithMaxElapsedTime(uploadPatience), backoff.WithMaxTries(10))
	return err
}

// awaitReachable is reachable, once no disk hangs or diskPatience has passed.
func awaitReachable(ctx context.Context, containers []*container) (some []*container, missing error) {
	ctx, cancel := context.WithTimeout(ctx, diskPatience)
	defer cancel()
	missing = diskhealth.Insist(ctx, func() (err error) {
		some, err = reachable(containers)
		return err
	})
	return some, missing
}

// reachable leaves out the containers whose disks hang. The error names one of them.
func reachable(containers []*container) (some []*container, missing error) {
	for _, c := range containers {
		if c.gate.Hung() {
			missing = fmt.Errorf("%s is left out: %w", c.dir, diskhealth.ErrHung)
		} else {
			some = append(some, c)
		}
	}
	return some, missing
}

func (s *Store) aggregate(ctx context.Context, app *application, containers []*container, who remote.Identity) error {
	if err := s.uploads.Acquire(ctx, 1); err != nil {
		return err
	}
	defer s.uploads.Release(1)
	var logs []applog.Log
	for _, c := range containers {
		found, err := s.list(c)
		if err != nil {
			return err
		}
		for _, log := range found {
			logs = append(logs, applog.Log{LogFile: log, Open: func() (io.ReadCloser, error) {
				file, err := c.open(log.Name)
				if errors.Is(err, fs.ErrNotExist) {
					return io.NopCloser(io.MultiReader()), nil
				} else if err != nil {
					return nil, err
				}
				return file.stream(), nil
			}})
		}
	}
	self, err := remote.Self()
	if err == nil {
		err = s.aggregation.Prepare(ctx, s.opts.Files.As(self))
	}
	if err != nil { // the root may be there all the same
		s.opts.Log.Debug("cannot check the folder for aggregated logs", "error", err)
	}
	return s.aggregation.Write(ctx, s.opts.Files.As(who), app.user, app.id, s.opts.Node, logs)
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
		s.removeExpired(app)
	})
}
