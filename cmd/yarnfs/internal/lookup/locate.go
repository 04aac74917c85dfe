package lookup

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/mount"
	"github.com/yarnfs/yarnfs/mount/control"
)

const maxSymlinks = 40 // as in the kernel

var (
	resourceFolder = regexp.MustCompile(`/filecache/[0-9]+(/|$)`)
	// layerTop matches a path up to a layer's name, which ends with what the layer lies on.
	layerTop = regexp.MustCompile(`^.*?-rw/[0-9a-f]+-[a-z0-9]+-(mount|disk)\b`)
)

// Location says where a path leads.
type Location struct {
	Path string `json:"path"`
	// Target is the path with its symlinks followed, as far as they lead.
	Target string `json:"target"`
	// Dangling is set if nothing is there, and Reason then says why.
	Dangling bool   `json:"dangling"`
	Reason   string `json:"reason,omitempty"`
	// ServedFrom is "mount" or "disk". It and Explanation are empty outside any cached resource.
	ServedFrom string `json:"served_from,omitempty"`
	// InLayer says that a job's changes lie on top of that.
	InLayer bool `json:"in_layer,omitempty"`
	*resource.Explanation
}

// Locate follows a path to the resource that it lies in.
func Locate(ctx context.Context, client *control.Client, path string) (*Location, error) {
	abs, err := filepath.Abs(path)
	if err != nil {
		return nil, err
	}
	all, err := client.Resources(ctx)
	if err != nil {
		return nil, err
	}
	loc := &Location{Path: abs}
	target, linked, missing := follow(abs)
	if errors.Is(missing, fs.ErrPermission) { // we cannot tell whether the path dangles
		return nil, missing
	}
	loc.Target, loc.Dangling = target, missing != nil
	for _, r := range all {
		member, from := within(r, target)
		if from == "" {
			continue
		}
		if missing != nil {
			loc.Reason, member = fmt.Sprintf("%s has no %q", r.URL, member), ""
		}
		if _, err := os.Lstat(layerTop.FindString(target)); layerTop.MatchString(target) && err != nil {
			loc.Reason = "its job has ended, and the job's writable layer has gone with it"
		}
		loc.InLayer = layerTop.MatchString(target)
		e, err := client.Explain(ctx, r.ID, member)
		if err != nil && loc.InLayer { // the job may have added it
			e, err = client.Explain(ctx, r.ID, "")
		}
		loc.ServedFrom, loc.Explanation = from, &e
		return loc, err
	}
	stats, err := client.Stats(ctx)
	if err != nil {
		return nil, err
	}
	inCache := resourceFolder.MatchString(target)
	switch {
	// The kernel remembers an evicted resource's names for a second more.
	case inCache && (errors.Is(missing, fs.ErrNotExist) || strings.HasPrefix(target, stats.MountPoint+"/")):
		loc.Dangling, loc.Reason = true, "the resource is no longer in the cache; it was evicted after its last lease ended"
	case missing == nil:
		return nil, fmt.Errorf("%s is not within a resource of this mount: it leads to %s", path, target)
	case !linked:
		return nil, missing
	default:
		loc.Reason = missing.Error()
	}
	return loc, nil
}

// within returns the path below a resource's top, and whether that is in the mount or on disk.
func within(r resource.Status, path string) (member, from string) {
	if !strings.Contains(path+"/", fmt.Sprintf("/filecache/%d/", r.ID)) {
		return "", ""
	}
	tops := map[string]string{r.Path: "mount"}
	if layer := layerTop.FindStringSubmatch(path); layer != nil {
		tops[layer[0]+mount.BelowRoot(r)] = layer[1]
	}
	if r.DiskPath != "" {
		for _, top := range []string{r.DiskPath, mount.ThroughView(r)} {
			resolved, _, _ := follow(top)
			tops[resolved] = "disk"
		}
	}
	for top, from := range tops {
		if rest, ok := strings.CutPrefix(path+"/", top+"/"); ok {
			return strings.TrimSuffix(rest, "/"), from
		} else if path == filepath.Dir(top) {
			return "", from
		}
	}
	return "", ""
}

// follow resolves symlinks. Unlike filepath.EvalSymlinks, it also says where a broken path points.
func follow(path string) (target string, linked bool, missing error) {
	target = "/"
	rest := strings.Split(path, "/")
	links := 0
	for len(rest) > 0 {
		next := filepath.Join(target, rest[0])
		rest = rest[1:]
		link, err := os.Readlink(next)
		switch {
		case errors.Is(err, syscall.EINVAL): // no symlink
			target = next
			continue
		case err == nil && links == maxSymlinks:
			err = syscall.ELOOP
		}
		if err != nil {
			if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
				err = pathErr.Err
			}
			return filepath.Join(append([]string{next}, rest...)...), links > 0, fmt.Errorf("%s: %w", next, err)
		}
		links++
		if filepath.IsAbs(link) {
			target = "/"
		}
		rest = slices.Concat(strings.Split(link, "/"), rest)
	}
	return target, links > 0, nil
}
