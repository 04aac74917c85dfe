package cache

import (
	"context"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"path"
	"slices"
	"strings"
	"sync"
	"time"
	"unicode/utf8"

	"golang.org/x/sync/errgroup"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	source "github.com/yarnfs/yarnfs/internal/remote"
)

const (
	parallelChecks    = 8
	maxDirectoryDepth = 256
	// maxListingBytes bounds a source directory's parts in memory: a few symlinks can make millions.
	maxListingBytes = 128 * mib
	partBytes       = 200 // beside its names
)

// part is a file or directory at the source that a resource is made of. The first is its top.
type part struct {
	Name string      `json:"name"` // relative to the top
	Info source.Info `json:"info"`
}

// resolved is a resource whose source has been checked, with its timestamp and visibility settled.
type resolved struct {
	resource.Resource
	parts []part
}

// resolver checks the sources of one request, with one identity.
type resolver struct {
	*Remote
	who       Identity
	ancestors sync.Map // URL to func() (source.Info, error)
}

// list starts the answer to a request, with the resources that it stands for.
func (r *resolver) list(ctx context.Context, req *Request) (*Grant, error) {
	if req.BestEffort {
		return req.sift(), nil
	}
	all, warnings, err := r.expand(ctx, req.Resources)
	g := newGrant(all)
	g.Warnings = warnings
	return g, err
}

// expand replaces each URL that ends in "/*" with the directory's children.
func (r *resolver) expand(ctx context.Context, asked []resource.Resource) (all []resource.Resource, warnings []string, err error) {
	for _, res := range asked {
		u, _ := res.Location()
		res.URL = u.String()
		if path.Base(u.Path) != "*" {
			res.Link = res.LinkName()
			all = append(all, res)
			continue
		}
		src, err := r.open(u, r.who)
		if err != nil {
			return nil, nil, err
		}
		dir := path.Dir(u.Path)
		children, err := src.List(ctx, dir)
		if err != nil {
			return nil, nil, err
		}
		before := len(all)
		for _, name := range slices.Sorted(maps.Keys(children)) {
			if strings.HasPrefix(name, ".") || name == "*" || res.ClassPath && !isJar(name) {
				continue
			}
			child := res
			child.URL, child.Link, child.Timestamp = src.urlOf(path.Join(dir, name)), name, 0
			all = append(all, child)
		}
		if len(all) == before {
			warnings = append(warnings, fmt.Sprintf("%s/* matches nothing", src.urlOf(dir)))
		}
		if len(all) > resource.MaxPerLease {
			break
		}
	}
	return all, warnings, nil
}

// resolve makes YARN's checks: the timestamp, the rule for PUBLIC, and the right to read.
func (r *resolver) resolve(ctx context.Context, res resource.Resource) (*resolved, error) {
	// The request was valid, but a wildcard's child is new, and a URL grows when it is escaped.
	if err := res.Validate(); err != nil {
		return nil, err
	}
	u, _ := res.Location()
	src, err := r.open(u, r.who)
	if err != nil {
		return nil, err
	}
	top, err := src.Stat(ctx, u.Path)
	if err != nil {
		return nil, err
	}
	if !utf8.ValidString(top.Path) { // the manifest is JSON, so a restarted server would seek another file
		return nil, fmt.Errorf("%s leads to %q, a path that is not UTF-8", res.URL, top.Path)
	}
	if res.Timestamp != 0 && res.Timestamp != top.ModTime.UnixMilli() {
		const layout = "2006-01-02T15:04:05.000-0700"
		// YARN's own words, which its users search for.
		return nil, fmt.Errorf("Resource %s changed on src filesystem - expected: %q, was: %q, current time: %q", //nolint:staticcheck // as above
			res.URL, time.UnixMilli(res.Timestamp).Format(layout), top.ModTime.Format(layout), time.Now().Format(layout))
	}
	res.Timestamp = top.ModTime.UnixMilli()
	parts, err := listParts(ctx, src, top, r.limits)
	if err != nil {
		return nil, err
	}
	readable := make(chan error, 1)
	checking, stop := context.WithCancel(ctx)
	defer stop()
	go func() { readable <- checkReads(checking, src, parts) }()
	if res.Visibility, err = r.visibility(ctx, src, res, parts); err != nil {
		stop()
		<-readable // the first refusal is the one to report
		return nil, err
	}
	return &resolved{Resource: res, parts: parts}, <-readable
}

func checkReads(ctx context.Context, src *meteredFS, parts []part) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(parallelChecks)
	for _, p := range parts {
		if !p.Info.Mode.IsDir() && ctx.Err() == nil {
			group.Go(func() error { return src.CheckRead(ctx, p.Info) })
		}
	}
	return group.Wait()
}

// listParts returns top, and all below it if it is a directory.
func listParts(ctx context.Context, src *meteredFS, top source.Info, limits archive.Limits) ([]part, error) {
	var parts []part
	var bytes int
	var walk func(p part, above []string) error
	walk = func(p part, above []string) error {
		if parts = append(parts, p); len(parts) > limits.Entries || len(above) > maxDirectoryDepth {
			return fmt.Errorf("%s: %w: more than %d entries (%s), or %d levels",
				src.url, archive.ErrLimit, limits.Entries, archive.EntriesKey, maxDirectoryDepth)
		}
		if bytes += partBytes + len(p.Name) + len(p.Info.Path); bytes > maxListingBytes {
			return fmt.Errorf("%s: %w: its listing, with symlinks followed, takes more than %d MiB; ship it as an archive",
				src.url, archive.ErrLimit, maxListingBytes/mib)
		}
		if !p.Info.Mode.IsDir() {
			return nil
		}
		if slices.Contains(above, p.Info.Path) {
			return fmt.Errorf("%s: the symlink %q leads back to a directory that holds it", src.url, p.Name)
		}
		children, err := src.List(ctx, p.Info.Path)
		if err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(children)) {
			if err := walk(part{strings.TrimPrefix(p.Name+"/"+name, "/"), children[name]}, append(above, p.Info.Path)); err != nil {
				return err
			}
		}
		return nil
	}
	err := walk(part{Info: top}, nil)
	return parts, err
}

// versionOf differs between any two contents. YARN's key does not: it sees only the top's mtime.
func versionOf(parts []part) string {
	if !parts[0].Info.Mode.IsDir() {
		return parts[0].Info.Version()
	}
	digest := sha256.New()
	for _, p := range parts {
		fmt.Fprintf(digest, "%s\x00%s\x00", p.Name, p.Info.Version())
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}

func (r *resolver) visibility(ctx context.Context, src *meteredFS, res resource.Resource, parts []part) (resource.Visibility, error) {
	if res.Visibility != "" && res.Visibility != resource.Public {
		return res.Visibility, nil
	}
	obstacle, err := r.notPublic(ctx, src, parts)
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
func (r *resolver) notPublic(ctx context.Context, src *meteredFS, parts []part) (string, error) {
	const otherRead, otherEnter fs.FileMode = 0o004, 0o001
	entered := map[string]bool{}
	// The path as given and as its symlinks resolve must both be open.
	paths := []string{src.url.Path}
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
			stat, _ := r.ancestors.LoadOrStore(src.urlOf(dir), sync.OnceValues(func() (source.Info, error) { return src.Stat(ctx, dir) }))
			info, err := stat.(func() (source.Info, error))()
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

// packingWarning says when a resource is not unpacked as its type suggests.
func packingWarning(m *manifest) string {
	switch {
	case m.Type == resource.File || m.Source.Mode.IsDir():
		return ""
	case m.format() == archive.Plain:
		return m.URL + " stays packed: its name ends in none of .zip, .jar, .tar, .tar.gz and .tgz"
	case m.Type == resource.Pattern && !isJar(m.Name):
		return m.URL + " is unpacked whole: a pattern applies only to a .jar"
	}
	return ""
}
