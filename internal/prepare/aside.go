package prepare

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

// keepOldKey says how long a push keeps the file that it replaces.
const keepOldKey = "yarnfs.push.keep-old"

// handover passes a name from one version of a file to the next, and keeps the old one for the jobs that read it.
type handover struct {
	dst  remote.FS
	name string
	keep time.Duration
	// aside is where the old version may lie by now, or empty.
	aside string
}

// setAside is the last step before uploaded takes the name. The name is missing from then on, unless the file
// system has hard links.
func (h *handover) setAside(ctx context.Context, uploaded remote.Info) error {
	if h.keep == 0 {
		return nil
	}
	old, err := h.dst.Stat(ctx, h.name)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil
	case err != nil:
		return err
	case old.Mode.IsDir(), old.Path != path.Join(path.Dir(uploaded.Path), path.Base(h.name)):
		return nil // no file is lost if a symlink is replaced
	}
	aside := remote.AsidePath(old)
	if err := h.makeFolder(ctx, path.Dir(aside), uploaded.Owner); err != nil {
		return fmt.Errorf("cannot keep the old version for running jobs (%s=0 does without): %w", keepOldKey, err)
	}
	h.aside = aside
	ctx = context.WithoutCancel(ctx) // undo must not overtake a step that is still under way
	linker, canLink := h.dst.Writer.(remote.Linker)
	if canLink && linker.Link(ctx, old.Path, aside) == nil {
		return nil
	}
	return h.dst.Rename(ctx, old.Path, aside)
}

// makeFolder lets anyone in, so that the file's own permissions decide, as they did before.
func (h *handover) makeFolder(ctx context.Context, folder, owner string) error {
	if err := h.dst.MkdirAll(ctx, folder, 0o755); err != nil {
		return err
	}
	info, err := h.dst.Stat(ctx, folder)
	if err != nil {
		return err
	}
	if info.Path != folder || info.Owner != owner {
		return fmt.Errorf("%s is a symlink, or belongs to another user", h.dst.URL(folder))
	}
	return h.dst.SetAccess(ctx, folder, 0o755, "", "")
}

// undo gives the name back to the old version.
func (h *handover) undo(ctx context.Context) error {
	if h.aside == "" {
		return nil
	}
	ctx = context.WithoutCancel(ctx)
	if _, err := h.dst.Stat(ctx, h.aside); !errors.Is(err, fs.ErrNotExist) {
		if err := h.dst.Rename(ctx, h.aside, h.name); err != nil {
			return fmt.Errorf("the old version may be left at %s: %w", h.dst.URL(h.aside), err)
		}
	}
	h.dst.Discard(ctx, path.Dir(h.aside))
	return nil
}

// dropSidecars takes those of the old version away from the name. The new file is in place, so a failure is
// only a warning.
func (h *handover) dropSidecars(ctx context.Context, siblings map[string]remote.Info) (warnings []string) {
	for _, kind := range sidecar.Kinds {
		stale := kind.Path(h.name)
		if _, found := siblings[path.Base(stale)]; !found {
			continue
		}
		if h.aside != "" && h.dst.Rename(ctx, stale, kind.Path(h.aside)) == nil {
			continue
		}
		if err := h.dst.RemoveAll(ctx, stale); err != nil {
			warnings = append(warnings, fmt.Sprintf("the old %v stays, and nodes will ignore it: %v", kind, err))
		}
	}
	return warnings
}

// expire removes the old versions beside a new file whose time is up. It takes the present from that file, since
// this machine's clock may differ from the file system's.
func (h *handover) expire(ctx context.Context, stored remote.Info, siblings map[string]remote.Info) (err error) {
	if h.keep == 0 {
		return nil // this push keeps nothing, which says nothing of what others have kept
	}
	for name, child := range siblings {
		if remote.IsAsideFolder(name, child) && child.Owner == stored.Owner && stored.ModTime.Sub(child.ModTime) > h.keep {
			err = errors.Join(err, h.dst.RemoveAll(ctx, path.Join(path.Dir(h.name), name)))
		}
	}
	return err
}
