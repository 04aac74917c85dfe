package resolve

import (
	"context"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// Expand replaces each wildcard, which is a URL that ends in "/*", and each glob with the files that it stands for.
// A URL with a timestamp names one version of one file, and so is no glob. The resources must be valid.
func (r *Resolver) Expand(ctx context.Context, asked []resource.Resource) (all []resource.Resource, warnings []string, err error) {
	for _, res := range asked {
		u, _ := res.Location()
		res.URL = u.String()
		var files []remote.File
		switch {
		case path.Base(u.Path) == "*":
			files, err = r.wildcard(ctx, res)
		case remote.IsGlob(u.Path) && res.Timestamp == 0:
			files, err = Glob(ctx, r.Files, res.URL)
		default:
			res.Link = res.LinkName()
			all = append(all, res)
			continue
		}
		switch {
		case err != nil:
			return nil, nil, err
		case len(files) == 0: // MapReduce too lets a wildcard's folder be empty
			warnings = append(warnings, asTyped(u)+" matches nothing")
		case len(files) > 1 && res.Link != "":
			return nil, nil, fmt.Errorf("%s matches %d files, and the link name %q can be given to only one", asTyped(u), len(files), res.Link)
		}
		for _, file := range files {
			match := res
			match.URL, match.Timestamp = file.URL, 0
			match.Link = match.LinkName()
			all = append(all, match)
			r.noteListed(file)
		}
		if len(all) > resource.MaxPerLease {
			break
		}
	}
	return all, warnings, nil
}

// wildcard returns the children that DIR/* stands for. On the class path those are the jars, as in Java.
func (r *Resolver) wildcard(ctx context.Context, res resource.Resource) (files []remote.File, err error) {
	dirs := []remote.File{{URL: remote.Join(res.URL, "..")}}
	if u, _ := res.Location(); remote.IsGlob(path.Dir(u.Path)) {
		dirs, err = Glob(ctx, r.Files, dirs[0].URL)
		if err != nil {
			return nil, err
		}
		dirs = slices.DeleteFunc(dirs, func(dir remote.File) bool { return !dir.Mode.IsDir() })
	}
	for _, dir := range dirs {
		children, err := r.Files.List(ctx, dir.URL)
		if err != nil {
			return nil, err
		}
		for _, name := range slices.Sorted(maps.Keys(children)) {
			if !strings.HasPrefix(name, ".") && name != "*" && (!res.ClassPath || IsJar(name)) {
				files = append(files, children[name])
			}
		}
		if len(files) > resource.MaxPerLease {
			break
		}
	}
	return files, nil
}

func (r *Resolver) noteListed(file remote.File) {
	if r.listed == nil {
		r.listed = map[string]remote.Info{}
	}
	if !file.Mode.IsDir() {
		r.listed[file.URL] = file.Info
	}
}

// Listed describes a file as Expand has found it. That does not prove the right to read it.
func (r *Resolver) Listed(url string) (remote.Info, bool) {
	info, found := r.listed[url]
	return info, found
}
