package cache

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	source "github.com/yarnfs/yarnfs/internal/remote"
)

const (
	maxPlacements = 6
	// gzipRatio guesses the unpacked size of a tar.gz that has no index yet.
	gzipRatio = 4
	// entryOverhead is the mean waste in a file's last block.
	entryOverhead = 2 * kib
)

// built is a new replica, and what was learnt in making it.
type built struct {
	*replica
	scanned  bool // the index is ours, and others could use it
	warnings []string
}

// prepare gives a new item its first replica, or takes the item out of the cache again.
func (c *Cache) prepare(it *item, parts []part) {
	defer close(it.ready)
	it.mending.Lock()
	defer it.mending.Unlock()
	pack := c.requestPack(it)
	b, err := c.build(it, parts, nil)
	if err == nil {
		if pack != nil {
			c.adoptPack(it, b, pack)
		}
		err = c.install(it, b)
	}
	if err != nil {
		it.buildErr = fmt.Errorf("localize %s: %w", it.URL, err)
		c.mu.Lock()
		c.retire(it)
		c.remove(it)
		c.mu.Unlock()
		return
	}
	it.warnings = b.warnings
}

// install makes b the item's replica, unless the item has left the cache meanwhile.
func (c *Cache) install(it *item, b *built) error {
	c.mu.Lock()
	if it.ctx.Err() == nil {
		it.replica.Store(b.replica)
		c.dirtyItems[it.ID] = struct{}{}
		c.touchCatalog()
		it.promise()
		unshared := b.scanned && !c.startPublishing(it, b.replica)
		c.mu.Unlock()
		if unshared {
			b.settleWindows(it.format(), false)
		}
		return nil
	}
	c.mu.Unlock()
	c.discardReplica(b.replica)
	return context.Cause(it.ctx)
}

// build makes a replica, in place of old if there is one. It needs item.mending.
func (c *Cache) build(it *item, parts []part, old *replica) (b *built, err error) {
	why := forJob
	if it.format().NeedsPass() {
		why = forPass
	}
	release, err := c.acquire(it.ctx, it, passSlots, why)
	if err != nil {
		return nil, err
	}
	defer release()
	err = c.withSource(it.ctx, it, func(src *meteredFS) error {
		b = &built{}
		lay, err := c.findLayout(it, src, parts, old, b)
		if err != nil {
			return err
		}
		return c.placeAndWrite(it, src, lay, old, b)
	})
	return b, err
}

// findLayout gets the layout where that needs no pass over the archive, and returns nil otherwise.
func (c *Cache) findLayout(it *item, src *meteredFS, parts []part, old *replica, b *built) (*layout, error) {
	limits := c.limitsFor(it)
	if old != nil {
		// What the old copy has is worth more than a new one that cannot be filled.
		if !old.sealed.Load() && old.intact() && !it.Source.Mode.IsDir() {
			if err := src.CheckRead(it.ctx, it.Source); err != nil {
				return nil, err
			}
		}
		if lay := old.layout.Load(); lay != nil {
			return lay, nil
		}
		var err error
		if parts, err = c.listAgain(it, src); err != nil {
			return nil, err
		}
	}
	switch format := it.format(); {
	case format == archive.Plain:
		return plainLayout(parts, limits)
	case format.NeedsPass():
		ix, err := c.loadPublished(it.ctx, src, it.Source, format, limits)
		if ix != nil {
			return &layout{ix, parts}, nil
		}
		if err != nil && it.ctx.Err() == nil {
			c.log.Warn("index ignored", "url", it.URL, "error", err)
			b.warnings = append(b.warnings, fmt.Sprintf("the index of %s is ignored: %v", it.URL, err))
		}
		return nil, context.Cause(it.ctx)
	}
	opt := archive.Options{Limits: limits, ModTime: it.Source.ModTime}
	if it.Type == resource.Pattern && isJar(it.Name) {
		opt.Pattern, opt.JarName = wholeNamePattern(it.Pattern), it.Name
	}
	ix, err := archive.Zip.Index(it.ctx, &input{src: src, parts: parts}, it.Source.Size, opt)
	if err := explainWithVersion(it.ctx, src, it.Source, err); err != nil {
		return nil, err
	}
	return &layout{ix, parts}, nil
}

func (c *Cache) limitsFor(it *item) archive.Limits {
	if it.replica.Load() != nil {
		return noLimits
	}
	return c.limits
}

func wholeNamePattern(pattern string) *regexp.Regexp {
	if pattern == "" {
		return regexp.MustCompile(``)
	}
	return regexp.MustCompile(`\A(?:` + pattern + `)\z`) // Resource.Validate has compiled this
}

// listAgain recovers an item's parts from its source.
func (c *Cache) listAgain(it *item, src *meteredFS) ([]part, error) {
	parts, err := listParts(it.ctx, src, it.Source, noLimits)
	if err == nil && versionOf(parts) != it.Version {
		err = fmt.Errorf("%s: %w", it.URL, source.ErrChanged)
	}
	return parts, err
}

// explainWithVersion follows a read of unchecksummed bytes that ended with err. If the file has
// changed meanwhile, that is the error, also where the bytes looked damaged.
func explainWithVersion(ctx context.Context, src *meteredFS, file source.Info, err error) error {
	if err != nil && !errors.Is(err, archive.ErrCorrupt) {
		return err
	}
	if changed := src.Verify(ctx, file); changed != nil {
		return changed
	}
	return err
}

// placeAndWrite tries disks until one takes the replica.
func (c *Cache) placeAndWrite(it *item, src *meteredFS, lay *layout, old *replica, b *built) (err error) {
	need, wish := it.Source.Size, it.Source.Size
	if lay != nil {
		need = lay.Size() + int64(lay.Len())*entryOverhead
		wish = need
	} else if it.format() == archive.TarGzip {
		wish *= gzipRatio
	}
	var avoid *volume
	if old != nil {
		avoid = old.volume
	}
	for range maxPlacements {
		v, d, placeErr := c.place(need, wish, avoid)
		if placeErr != nil {
			return errors.Join(placeErr, err)
		}
		b.replica = newReplica(v, d.Copy(it.dir(), it.Name))
		if old != nil && !c.vacate(it, old, b.replica) {
			err = c.revive(it, src, lay, b)
			v.building.Add(-wish)
			if !isDiskError(err) || avoid == v {
				return err
			}
			avoid = v
			continue
		}
		err = c.writeReplica(it, src, lay, b)
		v.building.Add(-wish)
		if err == nil {
			return nil
		}
		c.discardReplica(b.replica)
		if !isDiskError(err) {
			return err
		}
		c.log.Warn("a disk could not take a resource", "dir", v.dir, "url", it.URL, "error", err)
		c.checkVolume(v)
		if avoid = v; disk.IsFull(err) {
			need, wish = 2*wish, 2*wish
		}
	}
	return err
}

// writeReplica makes the folder and the files beside it.
func (c *Cache) writeReplica(it *item, src *meteredFS, lay *layout, b *built) (err error) {
	if err := b.copy.Discard(); err != nil { // what an earlier replica left at this path
		return diskError{err}
	}
	if err := b.copy.Create(it.Reader); err != nil {
		return diskError{err}
	}
	if lay == nil {
		if lay, err = c.scan(it, src, b, it.format() == archive.TarGzip); err != nil {
			return err
		}
	}
	if err := c.describeCopy(it, lay, b); err != nil {
		return err
	}
	if b.scanned && it.format() == archive.TarGzip || lay.Size() == 0 {
		return c.sealReplica(b.replica, lay)
	}
	return nil
}

// describeCopy writes the index and then the manifest beside a copy.
func (c *Cache) describeCopy(it *item, lay *layout, b *built) (err error) {
	switch {
	case it.Source.Mode.IsDir():
		err = writeJSON(b.copy, disk.Index, storeParts(lay.parts))
	case it.format() != archive.Plain:
		err = onDisk(b.copy.WriteMeta(disk.Index, func(w io.Writer) error { return lay.EncodeTable(w, it.Version) }))
	}
	if err != nil {
		return err
	}
	b.layout.Store(lay)
	for _, w := range lay.Warnings() {
		b.warnings = append(b.warnings, it.URL+": "+w)
	}
	if it.replica.Load() == nil {
		c.mu.Lock()
		it.Size, it.Entries = lay.Size(), lay.Len()
		c.mu.Unlock()
	} else if it.Size != lay.Size() || it.Entries != lay.Len() {
		return fmt.Errorf("%s: %w", it.URL, source.ErrChanged)
	}
	return c.writeManifest(it, b.replica)
}

// writeManifest needs item.mending.
func (c *Cache) writeManifest(it *item, rep *replica) error {
	return writeJSON(rep.copy, disk.Manifest, copyManifest{it.manifest, c.opts.bootID, rep.epoch, it.faults(rep)})
}

func writeJSON(copied *disk.Copy, meta disk.Meta, value any) error {
	return onDisk(copied.WriteMeta(meta, func(w io.Writer) error { return json.NewEncoder(w).Encode(value) }))
}

// scan makes the index of a tar, or of a tar.gz, which can be unpacked in the same pass.
func (c *Cache) scan(it *item, src *meteredFS, b *built, unpacking bool) (_ *layout, failure error) {
	var unpack archive.Unpacker
	if unpacking {
		w, err := b.copy.Unpacker()
		if err != nil {
			return nil, diskError{err}
		}
		defer func() {
			if err := w.Close(); failure == nil {
				failure = onDisk(err)
			}
		}()
		unpack = diskUnpacker{w}
	}
	lay := &layout{parts: []part{{Info: it.Source}}}
	opt := archive.Options{Limits: c.limitsFor(it), ModTime: it.Source.ModTime}
	var scanErr error
	err := b.copy.WriteMeta(disk.Windows, func(f io.Writer) error {
		w := bufio.NewWriterSize(diskWriter{f}, 256*kib)
		opt.Version, opt.Unpack, opt.Encoded = it.Version, unpack, w
		lay.Index, scanErr = it.format().Index(it.ctx, &input{src: src, parts: lay.parts}, it.Source.Size, opt)
		return errors.Join(scanErr, w.Flush())
	})
	if scanErr = explainWithVersion(it.ctx, src, it.Source, scanErr); scanErr != nil {
		return nil, scanErr
	}
	b.scanned = true
	b.windowBytes.Store(b.copy.MetaSize(disk.Windows))
	return lay, onDisk(err)
}
