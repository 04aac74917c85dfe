package prepare

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// cleanupTime bounds the removal of one hidden upload, since the NameNode may be why the push failed.
const cleanupTime = 10 * time.Second

// rollback takes back a failed push. It gives up on a file system only once that is unavailable.
type rollback struct {
	down sync.Map // has the URL of each such file system's root
}

// takeBack leaves the target as it was, as far as the old files have been kept. Its error names all that is left.
func (pl *plan) takeBack(ctx context.Context) error {
	ctx = context.WithoutCancel(ctx)
	var r rollback
	entries := pl.pick(needsName)
	// Names come first, because jobs see them.
	return errors.Join(tryEach(ctx, entries, r.restoreName), tryEach(ctx, entries, r.removeUpload))
}

// tryEach is each, but goes on after a failure.
func tryEach(ctx context.Context, entries []*entry, do func(context.Context, *entry) error) error {
	failures := make([]error, len(entries))
	_ = background.ForEach(ctx, len(entries), parallelFiles, func(ctx context.Context, i int) error {
		failures[i] = do(ctx, entries[i])
		return nil
	})
	return errors.Join(failures...)
}

// restoreName waits for as long as any call to the file system does.
func (r *rollback) restoreName(ctx context.Context, e *entry) error {
	switch {
	case e.aside != "":
		if err := r.try(e, func() error { return e.undo(ctx) }); err != nil {
			return fmt.Errorf("%s: the old version may be left at %s: %w", e.url, e.dst.URL(e.aside), err)
		}
	case e.named && e.replaces:
		return fmt.Errorf("%s has been replaced", e.url)
	case e.named:
		if err := r.try(e, func() error { return e.dst.RemoveAll(ctx, e.name) }); err != nil {
			return fmt.Errorf("the new %s may be left: %w", e.url, err)
		}
	}
	return nil
}

func (r *rollback) removeUpload(ctx context.Context, e *entry) error {
	if !e.begun || e.named {
		return nil
	}
	if err := r.try(e, func() error { return e.removeTemp(ctx) }); err != nil {
		return fmt.Errorf("%s may be left, and can be deleted: %w", e.dst.URL(e.temp), err)
	}
	return nil
}

// try runs a step, unless an earlier one has found the entry's file system unavailable.
func (r *rollback) try(e *entry, step func() error) error {
	root := e.dst.URL("/")
	if _, isDown := r.down.Load(root); isDown {
		return remote.ErrUnavailable
	}
	err := step()
	if errors.Is(err, remote.ErrUnavailable) {
		r.down.Store(root, true)
	}
	return err
}

func (e *entry) removeTemp(ctx context.Context) error {
	removing, cancel := context.WithTimeout(ctx, cleanupTime)
	defer cancel()
	err := e.dst.RemoveAll(removing, e.temp)
	if err == nil {
		return nil
	}
	// A look tells a slow removal from a silent file system, and a leftover from an upload that was refused.
	looking, cancel := context.WithTimeout(ctx, cleanupTime)
	defer cancel()
	switch _, statErr := e.dst.Stat(looking, e.temp); {
	case errors.Is(statErr, fs.ErrNotExist):
		return nil
	case looking.Err() != nil:
		return remote.ErrUnavailable
	}
	return err
}
