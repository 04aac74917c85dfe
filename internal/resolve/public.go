package resolve

import (
	"context"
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
	const otherRead, otherEnter fs.FileMode = 0o004, 0o001
	entered := map[string]bool{}
	// The path as given and as its symlinks resolve must both be open.
	paths := []string{name}
	for _, p := range parts {
		need := otherRead
		if p.Info.Mode.IsDir() {
			need |= otherEnter
			entered[p.Info.Path] = true
		}
		if p.Info.Encrypted {
			return p.Info.Path + " is in an encryption zone", nil
		}
		if p.Info.Mode&need != need {
			return fmt.Sprintf("%s has mode %04o", p.Info.Path, p.Info.Mode.Perm()), nil
		}
		paths = append(paths, p.Info.Path)
	}
	for _, p := range paths {
		// Each entered directory has its own ancestors checked, here or in its turn.
		for dir := path.Dir(p); !entered[dir]; dir = path.Dir(dir) {
			entered[dir] = true
			stat, _ := r.ancestors.LoadOrStore(src.URL(dir), sync.OnceValues(func() (remote.Info, error) { return src.Stat(ctx, dir) }))
			info, err := stat.(func() (remote.Info, error))()
			if err != nil {
				return "", err
			}
			if info.Mode&otherEnter == 0 {
				return fmt.Sprintf("%s has mode %04o", dir, info.Mode.Perm()), nil
			}
		}
	}
	return "", nil
}
