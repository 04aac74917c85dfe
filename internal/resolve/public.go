package resolve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"sync"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// visibility settles that of a resource whose path on src is name.
func (r *Resolver) visibility(ctx context.Context, src remote.FS, name string, res resource.Resource, parts Parts) (resource.Visibility, error) {
	if res.Visibility != "" && res.Visibility != resource.Public {
		return res.Visibility, nil
	}
	obstacle, err := r.notPublic(ctx, src, name, parts)
	switch {
	case err != nil:
		return "", err
	case obstacle == "":
		return resource.Public, nil
	case res.Visibility == "":
		return resource.Private, nil
	}
	return "", fmt.Errorf("Resource %s is not publicly accessible and as such cannot be part of the public cache: %s", res.URL, obstacle) //nolint:staticcheck // YARN's own words
}

// notPublic says what keeps others from reading the parts, judging by mode bits as YARN does.
func (r *Resolver) notPublic(ctx context.Context, src remote.FS, name string, parts Parts) (string, error) {
	const otherRead fs.FileMode = 0o004
	// The path as given must be open, and so must the one that symlinks or a mount table lead to. YARN looks only
	// at the first, but then reads with the NodeManager's rights, where we read with a user's.
	type way struct {
		on   remote.FS
		path string
	}
	ways := []way{{src, name}}
	// A view and the cluster behind it may have the same URLs.
	type folder struct {
		url    string
		inView bool
	}
	folderAt := func(on remote.FS, dir string) folder {
		_, inView := on.Reader.(remote.View)
		return folder{on.URL(dir), inView}
	}
	entered := map[folder]bool{}
	for _, p := range parts {
		need := otherRead
		if p.Info.Mode.IsDir() {
			need |= otherEnter
		}
		if p.Info.Encrypted {
			return p.Info.Path + " is in an encryption zone", nil
		}
		if p.Info.Mode&need != need {
			return fmt.Sprintf("%s has mode %04o", p.Info.Path, p.Info.Mode.Perm()), nil
		}
		on, info, err := src.Behind(p.Info)
		if err != nil {
			continue // a folder of the table itself
		}
		entered[folderAt(on, info.Path)] = info.Mode.IsDir()
		ways = append(ways, way{on, info.Path})
	}
	for _, w := range ways {
		// Each entered directory has its own ancestors checked, here or in its turn.
		for dir := path.Dir(w.path); !entered[folderAt(w.on, dir)]; dir = path.Dir(dir) {
			entered[folderAt(w.on, dir)] = true
			if obstacle, err := r.notOpen(ctx, w.on, dir); obstacle != "" || err != nil {
				return obstacle, err
			}
		}
	}
	return "", nil
}

const otherEnter fs.FileMode = 0o001

// notOpen says what keeps others from entering a directory.
func (r *Resolver) notOpen(ctx context.Context, on remote.FS, dir string) (string, error) {
	view, inView := on.Reader.(remote.View)
	if inView {
		own, err := view.IsOwnFolder(ctx, dir)
		if own {
			return "", nil
		}
		if err == nil {
			on, dir, err = view.Follow(ctx, dir)
		}
		if err != nil { // above a regex link, or a nested one, the table may lead nowhere
			return err.Error(), context.Cause(ctx)
		}
	}
	stat, _ := r.ancestors.LoadOrStore(on.URL(dir), sync.OnceValues(func() (remote.Info, error) { return on.Stat(ctx, dir) }))
	info, err := stat.(func() (remote.Info, error))()
	if inView && errors.Is(err, fs.ErrNotExist) {
		return err.Error(), nil
	}
	if err != nil {
		return "", err
	}
	if info.Mode&otherEnter == 0 {
		return fmt.Sprintf("%s has mode %04o", dir, info.Mode.Perm()), nil
	}
	return "", nil
}
