package applog

import (
	"context"
	"errors"
	"io/fs"
	"log/slog"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// Retain prepares the root, and then removes old logs at each check interval until ctx ends.
func (c Config) Retain(ctx context.Context, own remote.Files, live func(api.AppID) bool, log *slog.Logger) {
	if !c.Enabled {
		return
	}
	if err := c.Prepare(ctx, own); err != nil && ctx.Err() == nil {
		log.Warn("cannot make the folder for aggregated logs", "error", err)
	}
	for c.retain >= 0 && ctx.Err() == nil {
		if err := c.removeOlder(ctx, own, time.Now().Add(-c.retain), live); err != nil && ctx.Err() == nil {
			log.Warn("some old logs were not removed", "error", err)
		}
		_ = background.Sleep(ctx, c.checkEvery) // the loop sees ctx end
	}
}

// removeOlder goes by a folder's time, which is that of the last node's upload. Like YARN it leaves
// the buckets, into which a node may be about to write.
func (c Config) removeOlder(ctx context.Context, own remote.Files, cutoff time.Time, live func(api.AppID) bool) error {
	root, err := own.Stat(ctx, c.root)
	if err != nil {
		return err
	}
	var first error
	note := func(err error) {
		if first == nil && !errors.Is(err, fs.ErrNotExist) {
			first = err
		}
	}
	folders := func(dir remote.File) map[string]remote.File {
		children, err := own.List(ctx, dir.URL)
		note(err)
		for name, child := range children {
			if symlink := !dir.Holds(name, child.Info); symlink || !child.Mode.IsDir() {
				delete(children, name)
			}
		}
		return children
	}
	for _, user := range folders(root) {
		ours, found := folders(user)[c.folder]
		if !found {
			continue
		}
		for _, bucket := range folders(ours) {
			for name, dir := range folders(bucket) {
				if app, err := api.ParseAppID(name); err == nil && dir.ModTime.Before(cutoff) && !live(app) {
					note(own.RemoveAll(ctx, dir.URL))
				}
			}
		}
	}
	return first
}
