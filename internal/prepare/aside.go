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
	// replaces says that setAside found the name in use.
	replaces bool
	// aside is where the old version may lie by now, or empty.
	aside string
}

// setAside is the last step before the file at temp takes the name. The name is missing from then on, unless the
// file system has hard links.
func (h *handover) setAside(ctx context.Context, temp string) error {
	old, err := h.dst.Stat(ctx, h.name)
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	} else if err != nil {
		return err
	}
	h.replaces = true
	if h.keep == 0 || old.Mode.IsDir() {
		return nil
	}
	uploaded, err := h.dst.Stat(ctx, temp)
	if err != nil {
		return err
	}
	if old.Path != path.Join(path.Dir(uploaded.Path), path.Base(h.name)) {
		return nil // no file is lost if a symlink is replaced
	}
	aside := remote.AsidePath(old)
	if err := h.makeFolder(ctx, path.Dir(aside), uploaded.Owner); err != nil {
		return fmt.Errorf("cannot keep the old version for running jobs (%s=0 does without): %w", keepOldKey, err)
	}
	h.aside = aside
	ctx = context.WithoutCancel(ctx) // undo must not overtake a step that is still under way
	if h.link(ctx, old.Path, aside) {
		return nil
	}
	return h.dst.Rename(ctx, old.Path, aside)
}

// link reports whether it could give a file a second name.
func (h *handover) link(ctx context.Context, from, to string) bool {
	linker, canLink := h.dst.Writer.(remote.Linker)
	return canLink && linker.Link(ctx, from, to) == nil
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

// undo gives the name back to the version that was set aside. Where it can, it leaves that aside too: a local file
// has a new change time by now, and only the folder vouches for the one that running jobs know.
func (h *handover) undo(ctx context.Context) error {
	if second := remote.UploadPath(h.aside); h.link(ctx, h.aside, second) {
		defer h.dst.Discard(ctx, second) // a rename leaves it if the name is still the same file's
		return h.dst.Rename(ctx, second, h.name)
	}
	_, err := h.dst.Stat(ctx, h.aside)
	if err == nil {
		err = h.dst.Rename(ctx, h.aside, h.name)
	} else if errors.Is(err, fs.ErrNotExist) {
		err = nil // it never left
	}
	if err == nil {
		h.dst.Discard(ctx, path.Dir(h.aside))
	}
	return err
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
		folder := path.Join(path.Dir(h.name), name)
		isDue := remote.IsAsideFolder(name, child) && child.Owner == stored.Owner && stored.ModTime.Sub(child.ModTime) > h.keep
		if isDue && !h.holdsCurrent(ctx, folder, siblings) {
			err = errors.Join(err, h.dst.RemoveAll(ctx, folder))
		}
	}
	return err
}

// holdsCurrent reports whether undo has left a link in folder to a file that still has its name. Removing that
// would give the file a new change time under its readers.
func (h *handover) holdsCurrent(ctx context.Context, folder string, siblings map[string]remote.Info) bool {
	if _, canLink := h.dst.Writer.(remote.Linker); !canLink {
		return false
	}
	kept, _ := h.dst.List(ctx, folder) // if this fails, so does the removal
	for name, file := range kept {
		if current, found := siblings[name]; found && current.FileID == file.FileID {
			return true
		}
	}
	return false
}
