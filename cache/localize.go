package cache

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"slices"
	"sync/atomic"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/internal/catalog"
	"github.com/yarnfs/yarnfs/cache/internal/item"
	"github.com/yarnfs/yarnfs/cache/internal/record"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/resolve"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

// tableWait is how long a secured item waits for a mount table that lies in a file on the cluster.
const tableWait = 2 * time.Second

// localizer serves one request for a lease.
type localizer struct {
	cache    *Cache
	req      *cacheapi.Request
	change   *catalog.Change[*item.Item]
	resolver *resolve.Resolver

	grant cacheapi.Grant
	// items and warnings go with grant.Resources, one for one.
	items    []*item.Item
	warnings [][]string
	// checked is set once a source has been asked, and so an item may be new.
	checked atomic.Bool
	// tablesAway is set once a mount table has not come in time, so that each further resource does not wait for it too.
	tablesAway atomic.Bool
}

// run fills the grant in, and returns the ids of the items that the lease is to keep.
func (l *localizer) run(ctx context.Context) (ids []uint64, err error) {
	held := l.change.Renew(l.req.Renew)
	if err := l.list(ctx); err != nil {
		return nil, err
	}
	asked := len(l.grant.Resources)
	if asked > resource.MaxPerLease || asked+held > 2*resource.MaxPerLease { // twice, for a repeated request
		return nil, fmt.Errorf("%w: the lease would pass its limit of %d resources", cacheapi.ErrInvalid, resource.MaxPerLease)
	}
	l.items, l.warnings = make([]*item.Item, asked), make([][]string, asked)
	if err := l.forEach(ctx, l.hold); err != nil {
		return nil, err
	}
	if l.req.BestEffort { // the caller has another way to what is refused
		if err := l.forEach(ctx, l.refuseIncomplete); err != nil {
			return nil, err
		}
	}
	if l.checked.Load() {
		// Evict only now that all are held, or an item might go just before this lease asks for it.
		l.cache.trim()
	}
	if l.change.Terms.Fill == resource.FillEager {
		if err := l.forEach(ctx, l.fill); err != nil {
			return nil, err
		}
	}
	l.awaitStagedIndexes(ctx)
	for _, it := range l.items {
		if it != nil {
			l.change.BeginLinking(it.Spec().ID)
		}
	}
	if err := l.cover(ctx); err != nil {
		return nil, err
	}
	ids = slices.Clone(l.req.Renew)
	for i, it := range l.items {
		if l.grant.Refused[i] == nil {
			l.answer(i)
			ids = append(ids, it.Spec().ID)
		}
	}
	return ids, nil
}

// list starts the grant, with the resources that the request stands for.
func (l *localizer) list(ctx context.Context) (err error) {
	all := l.req.Resources
	if !l.req.BestEffort {
		if all, l.grant.Warnings, err = l.resolver.Expand(ctx, all); err != nil {
			return err
		}
	}
	l.grant.Resources, l.grant.Refused = make([]resource.Localized, len(all)), make([]error, len(all))
	for i, res := range all {
		if l.req.BestEffort {
			res, l.grant.Refused[i] = validateAlone(l.req, res)
		}
		l.grant.Resources[i].Resource = res
	}
	return nil
}

// forEach works on the resources that have not been refused, several at once.
func (l *localizer) forEach(ctx context.Context, work func(ctx context.Context, i int) error) error {
	return background.ForEach(ctx, len(l.items), resolve.ParallelResources, func(ctx context.Context, i int) error {
		if l.grant.Refused[i] != nil {
			return nil
		}
		err := work(ctx, i)
		if l.req.BestEffort && ctx.Err() == nil {
			l.grant.Refused[i] = err
			return nil
		}
		return err
	})
}

// hold finds or makes a resource's item. As under YARN, the source is not asked if the request gives the
// timestamp, and either the lease holds the item already or this user has leased it before and it is secured.
// For a wildcard's file, the listing stands in for the timestamp.
func (l *localizer) hold(ctx context.Context, i int) error {
	if l.holdListed(i) {
		return nil
	}
	keys := l.possibleKeys(l.grant.Resources[i].Resource)
	for _, key := range keys {
		if it, found := l.change.Earlier[key]; found {
			l.items[i] = it
			return nil
		}
	}
	for _, key := range keys {
		if it, _, proven := l.change.Current(key); proven && !l.isRedirected(ctx, it) && l.holdSecured(it, i) {
			return nil
		}
	}
	l.checked.Store(true)
	err := l.holdChecked(ctx, i)
	// Anyone can read a public item in the mount. So when its source has gone, YARN's rule holds for all users.
	if gone := errors.Is(err, fs.ErrNotExist) || errors.Is(err, remote.ErrChanged); gone && len(keys) == 1 {
		it, found, _ := l.change.Current(keys[0])
		if found && keys[0].Visibility == resource.Public && !l.isRedirected(ctx, it) && l.holdSecured(it, i) {
			return nil
		}
	}
	return err
}

// holdListed holds a secured item that this user has shown the right to read, if a wildcard's listing shows
// the same version with the same permissions.
func (l *localizer) holdListed(i int) bool {
	res := l.grant.Resources[i].Resource
	now, listed := l.resolver.Listed(res.URL)
	if !listed || res.Timestamp != 0 {
		return false
	}
	res.Timestamp = now.ModTime.UnixMilli()
	for _, key := range l.possibleKeys(res) {
		it, _, proven := l.change.Current(key)
		if proven && isSameSource(it.Spec(), now.Version(), now) && sameReaders(it.Spec().Source, now) && l.holdSecured(it, i) {
			return true
		}
	}
	return false
}

func sameReaders(was, now remote.Info) bool {
	const readBits = 0o444
	return was.Owner == now.Owner && was.Group == now.Group && was.HasACL == now.HasACL && (was.Mode^now.Mode)&readBits == 0
}

// isSameSource looks at the place too, since files on two clusters may have one version.
func isSameSource(spec *record.Spec, version string, top remote.Info) bool {
	return spec.Version == version && spec.SourceURL() == cmp.Or(top.Target, spec.URL)
}

// isRedirected reports whether mount tables now lead an item's URL to another place than it came from.
func (l *localizer) isRedirected(ctx context.Context, it *item.Item) bool {
	if l.tablesAway.Load() {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, tableWait)
	defer cancel()
	on, name, err := l.resolver.Files.Follow(ctx, it.Spec().URL)
	if err != nil && ctx.Err() != nil {
		l.tablesAway.Store(true)
	}
	return err == nil && on.URL(name) != it.Spec().SourceURL()
}

func (l *localizer) holdSecured(it *item.Item, i int) bool {
	if !it.Sound(l.change.IsFirst(it.Spec().ID)) || !l.suits(it) || !l.change.Hold(it) {
		return false
	}
	l.items[i] = it
	l.cache.hits.Add(1)
	return true
}

// cached tells the resolver whether there is an item for a source, and whether that can do without it.
func (l *localizer) cached(res resolve.Resolved) (known, whole bool) {
	it, found, _ := l.change.Current(l.change.Terms.KeyOf(res.Resource))
	known = found && isSameSource(it.Spec(), res.Parts.Version(), res.Parts[0].Info) && l.suits(it)
	return known, known && it.Usable()
}

// possibleKeys returns the keys that res may have, or none if only its source can tell.
func (l *localizer) possibleKeys(res resource.Resource) []record.Key {
	terms := &l.change.Terms
	switch {
	case res.Timestamp == 0:
		return nil
	case res.Visibility != "":
		return []record.Key{terms.KeyOf(res)}
	}
	public, private := res, res
	public.Visibility, private.Visibility = resource.Public, resource.Private
	return []record.Key{terms.KeyOf(public), terms.KeyOf(private)}
}

// holdChecked checks the source, and then holds the item for that version, which it may have to make.
func (l *localizer) holdChecked(ctx context.Context, i int) error {
	found, err := l.resolver.Check(ctx, l.grant.Resources[i].Resource)
	if err != nil {
		return err
	}
	c, terms := l.cache, &l.change.Terms
	key, version := terms.KeyOf(found.Resource), found.Parts.Version()
	old, exists, _ := l.change.Current(key)
	if exists && old.Spec().Version == version && (!l.suits(old) || !isSameSource(old.Spec(), version, found.Parts[0].Info)) {
		c.catalog.Retire(old.Spec().ID)
	}
	it, created, err := l.change.HoldVersion(key, version, func() *item.Item {
		u, _ := found.Location() // it is valid
		spec := &record.Spec{FormatVersion: record.FormatVersion, ID: c.opts.LastID.Add(1), Key: key,
			Name: path.Base(u.Path), Source: found.Parts[0].Info, Version: version, Creator: terms.Who, CreatorOwns: l.ownsPublic(key)}
		spec.Creator.Tokens = nil
		return c.items.New(spec)
	})
	if err != nil {
		return err
	}
	l.items[i] = it
	if created {
		if l.req.RecordStart {
			it.Pack.RecordFor(l.req.ID)
		}
		it.Prepare(found.Parts, terms.Fill != resource.FillEager)
	}
	warnings, err := it.AwaitPrepared(ctx)
	if err != nil {
		return err
	}
	if !created {
		c.hits.Add(1)
		return it.AwaitSound(ctx, l.change.IsFirst(it.Spec().ID))
	}
	c.misses.Add(1)
	l.warnings[i] = warnings
	return nil
}

func (l *localizer) refuseIncomplete(_ context.Context, i int) error {
	lacks, err := l.items[i].LacksSpecials()
	if lacks {
		return fmt.Errorf("%s has devices or FIFOs, which yarnfs leaves out", l.items[i].Spec().URL)
	}
	return err
}

func (l *localizer) fill(ctx context.Context, i int) error {
	return remote.OpError("fetch", l.items[i].Spec().URL, l.items[i].AwaitComplete(ctx))
}

// awaitStagedIndexes keeps an application's container waiting until the indexes of its new private archives
// are out. Such an archive is often uploaded for this application alone, whose master is about to ask for
// containers on other nodes. Each of those would otherwise make the pass again.
func (l *localizer) awaitStagedIndexes(ctx context.Context) {
	if !l.checked.Load() || l.req.App == "" {
		return
	}
	staged := slices.DeleteFunc(slices.Clone(l.items), func(it *item.Item) bool {
		return it == nil || it.Spec().Visibility == resource.Public || l.change.Earlier[it.Spec().Key] == it
	})
	awaitUploads(ctx, staged, sidecar.Index, l.req.Who.User, twinIndexWait)
	awaitUploads(ctx, slices.DeleteFunc(staged, (*item.Item).HasTwinIndex), sidecar.Index, l.req.Who.User, stagedIndexWait-twinIndexWait)
}

// answer completes the grant of one resource.
func (l *localizer) answer(i int) {
	res, spec := &l.grant.Resources[i], l.items[i].Spec()
	res.ID, res.Timestamp, res.Visibility = spec.ID, spec.Timestamp, spec.Visibility
	res.Target = spec.Source.Target
	if res.Path == "" {
		res.Path = l.readOnlyPath(l.items[i])
	}
	l.grant.Warnings = append(l.grant.Warnings, l.warnings[i]...)
	if w := resolve.Warning(res.Resource, spec.Source.Mode.IsDir()); w != "" {
		l.grant.Warnings = append(l.grant.Warnings, w)
	}
}
