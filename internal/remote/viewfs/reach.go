package viewfs

import (
	"context"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/scheme"
)

// Reach returns the real URLs that the use of these may touch: their own, those of the mount points above and
// below them, and that of the stored tables. A path that leads nowhere adds none, since its use will say why.
func (b *Backend) Reach(ctx context.Context, urls []string, who remote.Identity) ([]string, error) {
	r := reach{backend: b, who: who, seen: map[string]bool{}}
	for _, text := range urls {
		u, err := url.Parse(text)
		if err != nil {
			return nil, err
		}
		if u.Scheme != scheme.ViewFS.Name && (u.Scheme != scheme.HDFS.Name || !b.overloads()) {
			r.urls = append(r.urls, text)
			continue
		}
		top := cleaned(u)
		top.Path = remote.AboveGlob(top.Path)
		if err := r.add(ctx, top, 0); err != nil {
			return nil, err
		}
	}
	slices.Sort(r.urls)
	return slices.Compact(r.urls), nil
}

// reach gathers the answer of Reach.
type reach struct {
	backend *Backend
	who     remote.Identity
	seen    map[string]bool
	urls    []string
}

// add fails only if the stored tables cannot be read.
func (r *reach) add(ctx context.Context, u *url.URL, hops int) error {
	if r.seen[u.String()] || hops > maxHops {
		return nil
	}
	r.seen[u.String()] = true
	if u.Scheme == scheme.HDFS.Name && r.backend.overloads() {
		if _, err := r.backend.stored.get(ctx, r.who); err != nil {
			return err
		}
	}
	var views []*url.URL
	_, _ = r.backend.locate(ctx, u, r.who, func(in *url.URL, ts *tables, t *table) {
		if stored, _ := r.backend.stored.location(); stored != nil && in.Scheme == scheme.HDFS.Name {
			r.urls = append(r.urls, stored.String())
		}
		for _, target := range linksAround(ts, t, in.Path) {
			if leavesTables(in, target) {
				r.urls = append(r.urls, target.String())
			} else {
				views = append(views, target)
			}
		}
	})
	if at, err := r.backend.locateReal(ctx, u, r.who); err == nil && at.folder == nil {
		r.urls = append(r.urls, at.url.String())
	}
	for _, other := range views {
		if err := r.add(ctx, other, hops+1); err != nil {
			return err
		}
	}
	return nil
}

// linksAround returns the targets of the links below a path, which may be a directory, and of the others above it,
// which the rule for PUBLIC looks at.
func linksAround(ts *tables, t *table, name string) (targets []*url.URL) {
	links := t.linksBelow(name)
	own, _ := t.find(name)
	for dir := path.Dir(name); dir != "/"; dir = path.Dir(dir) {
		above, _ := t.find(dir)
		if above.link != nil && (own.link == nil || above.link.key != own.link.key) {
			links = append(links, above.link)
		}
	}
	for _, l := range links {
		u, err := ts.urlAt(l, "/")
		if err == nil && !strings.Contains(u.Host, "$") { // a regex link may take its host from the path
			targets = append(targets, u)
		}
	}
	return targets
}
