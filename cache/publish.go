package cache

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"log/slog"
	"os"
	"path"
	"slices"
	"time"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	source "github.com/yarnfs/yarnfs/internal/remote"
)

const (
	cleanupTimeout = 10 * time.Second
	// stagedIndexWait bounds how long an upload that is of use only to other nodes delays a container.
	stagedIndexWait = 3 * time.Second
)

// besideArchive returns where a file about an archive is published. Hadoop's input formats skip dot names.
func besideArchive(archivePath, suffix string) string {
	dir, name := path.Split(archivePath)
	return dir + "." + name + suffix
}

func indexPath(archivePath string) string { return besideArchive(archivePath, ".yarnfs-index") }

// trusts reports whether an index that belongs to owner may speak for file.
func (r *Remote) trusts(src *meteredFS, file source.Info, owner string) bool {
	return owner == file.Owner || slices.Contains(r.serviceUsers, owner) || src.url.Scheme == "file" && owner == "root"
}

type untrusted struct{ error }

// checkTrust says why the index or start pack in info must not be used for file.
func (r *Remote) checkTrust(src *meteredFS, file, info source.Info) error {
	switch url := src.urlOf(info.Path); {
	case !r.trusts(src, file, info.Owner):
		return untrusted{fmt.Errorf("%s belongs to %s, who neither owns the archive nor is in %s", url, info.Owner, ServiceUsersKey)}
	case info.Mode&0o022 != 0: // the group bits also cap what an ACL grants
		return untrusted{fmt.Errorf("%s has mode %04o, so others than its owner could have written it", url, info.Mode.Perm())}
	case info.Mode&0o044&^indexPerm(file, info.Group) != 0: // the archive was closed later; a new one will be too
		return untrusted{fmt.Errorf("%s is more readable than its archive; `yarnfs index` replaces it", url)}
	}
	return nil
}

// loadPublished reads the index beside an archive. It gives nil, nil if there is none, and an error
// if there is one that must not be used.
func (r *Remote) loadPublished(ctx context.Context, src *meteredFS, file source.Info, format archive.Format, limits archive.Limits) (*archive.Index, error) {
	info, err := src.Stat(ctx, indexPath(file.Path))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	if err := r.checkTrust(src, file, info); err != nil {
		return nil, err
	}
	ix, err := archive.Decode(remoteFile{ctx, src, info}, info.Size, file.Version(), file.Size, limits)
	if err == nil && ix.Format() != format {
		err = errors.New("it is for another format")
	}
	if err != nil {
		return nil, fmt.Errorf("%s: %w", src.urlOf(info.Path), err)
	}
	return ix, nil
}

type remoteFile struct {
	ctx  context.Context
	src  *meteredFS
	info source.Info
}

func (f remoteFile) ReadAt(p []byte, offset int64) (int, error) {
	if err := f.src.readAt(f.ctx, f.info, p, offset); err != nil {
		return 0, err
	}
	return len(p), nil
}

// publisherOf returns a lease whose files other nodes would trust, or nil. It needs Cache.mu.
func (c *Cache) publisherOf(it *item) *lease {
	i := slices.IndexFunc(it.leases, func(l *lease) bool {
		return l.Who.MayBe(it.Source.Owner) || slices.ContainsFunc(c.serviceUsers, l.Who.MayBe)
	})
	if i < 0 || it.location().Scheme != "hdfs" {
		return nil
	}
	return it.leases[i]
}

// startPublishing uploads the index that this node has made, behind the job, and reports whether it
// will try. It needs Cache.mu.
func (c *Cache) startPublishing(it *item, rep *replica) bool {
	l := c.publisherOf(it)
	if !c.publishIndexes || l == nil {
		return false
	}
	who, done := l.Who, make(chan struct{})
	started := c.spawn(func() {
		defer close(done)
		err := c.publishCopy(it, rep, who)
		rep.settleWindows(it.format(), err == nil)
		if err != nil {
			c.log.Log(c.ctx, levelOf(err), "the index was not published", "url", it.URL, "error", err)
		} else {
			c.log.Info("index published", "url", it.URL, "user", who.User)
		}
	})
	if started {
		it.published, it.publisher = done, who.User
	}
	return started
}

// levelOf spares a warning where work behind a job finds its source deleted: jobs remove their
// staging folders as they end, and their leases last a little longer.
func levelOf(err error) slog.Level {
	if errors.Is(err, fs.ErrNotExist) {
		return slog.LevelDebug
	}
	return slog.LevelWarn
}

// awaitIndexes waits for the uploads, with the rights of l's user, of the indexes of its matching items.
func (c *Cache) awaitIndexes(ctx context.Context, l *lease, match func(*item) bool) {
	var uploads []chan struct{}
	c.mu.Lock()
	for _, it := range l.items {
		if it.published != nil && it.publisher == l.Who.User && match(it) {
			uploads = append(uploads, it.published)
		}
	}
	c.mu.Unlock()
	for _, done := range uploads {
		_ = wait(ctx, done)
	}
}

// awaitStagedIndexes holds an application's container until the indexes of the private archives that
// are new to its lease are out. Such an archive is often uploaded for this application alone, whose
// master is about to ask for containers on other nodes.
func (c *Cache) awaitStagedIndexes(ctx context.Context, l *lease, before map[key]*item) {
	ctx, cancel := context.WithTimeout(ctx, stagedIndexWait)
	defer cancel()
	c.awaitIndexes(ctx, l, func(it *item) bool { return it.Visibility != resource.Public && before[it.key] != it })
}

// settleWindows deletes the whole index that a scan wrote, unless a repair would need it: without
// windows, here or at the source, each damaged file of a tar.gz takes a pass over the archive.
func (r *replica) settleWindows(format archive.Format, published bool) {
	if (published || format != archive.TarGzip) && !r.retired.Load() && r.copy.RemoveMeta(disk.Windows) == nil {
		r.windowBytes.Store(0)
	}
}

func (c *Cache) publishCopy(it *item, rep *replica, who Identity) error {
	f, err := rep.copy.OpenMeta(disk.Windows, os.O_RDONLY)
	if err != nil {
		return err
	}
	defer f.Close()
	src, err := c.open(it.location(), who)
	if err != nil {
		return err
	}
	return c.publish(c.ctx, src, it.Source, f)
}

// indexPerm returns the widest mode that shows an index of this group to none but file's readers.
func indexPerm(file source.Info, group string) fs.FileMode {
	perm := file.Mode.Perm() & 0o644
	if file.HasACL || group != file.Group && perm&0o044 != 0o044 { // an ACL may deny what the mode bits allow
		perm &= 0o600
	}
	return perm
}

func (r *Remote) publish(ctx context.Context, src *meteredFS, file source.Info, index io.Reader) error {
	return r.publishAs(ctx, src, file, indexPath(file.Path), index, func() error { return nil })
}

// publishAs puts content beside its archive, in one step, and no more readable than the archive.
// lastCheck may still call it off.
func (r *Remote) publishAs(ctx context.Context, src *meteredFS, file source.Info, target string, content io.Reader, lastCheck func() error) error {
	err := upload(ctx, src, target, 0o600, content, func(temp string) error {
		info, err := src.Stat(ctx, temp)
		if err != nil {
			return err
		}
		if info.Owner != file.Owner {
			// Only a superuser can give a file away. A service user's index is trusted as it is.
			if err := src.SetAccess(ctx, temp, 0o600, file.Owner, ""); err != nil && !r.trusts(src, file, info.Owner) {
				return fmt.Errorf("nodes trust an index or start pack only from the archive's owner (%s) or a user in %s, and not from %s",
					file.Owner, ServiceUsersKey, info.Owner)
			}
		}
		if info.Group != file.Group && src.SetAccess(ctx, temp, 0o600, "", file.Group) == nil {
			info.Group = file.Group
		}
		if err := src.SetAccess(ctx, temp, indexPerm(file, info.Group), "", ""); err != nil {
			return err
		}
		if r, ok := src.writer.(source.Replicator); ok {
			_ = r.ReplicateLike(ctx, temp, file.Path)
		} // as many nodes read it; but fewer replicas beat none
		return errors.Join(src.Verify(ctx, file), lastCheck())
	})
	if err != nil && !errors.Is(err, source.ErrUnavailable) {
		// HDFS has several ways to fail a write whose folder has been deleted.
		if gone := src.Verify(ctx, file); errors.Is(gone, fs.ErrNotExist) {
			return gone
		}
	}
	return err
}

// upload writes content under a temporary name, calls check, and then gives it its own.
func upload(ctx context.Context, dst *meteredFS, target string, perm fs.FileMode, content io.Reader, check func(temp string) error) (err error) {
	temp := path.Join(path.Dir(target), ".yarnfs-upload-"+rand.Text())
	w, err := dst.Create(ctx, temp, perm)
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), cleanupTimeout)
			defer cancel()
			_ = dst.Remove(ctx, temp)
		}
	}()
	_, err = io.CopyBuffer(struct{ io.Writer }{w}, struct{ io.Reader }{content}, make([]byte, mib))
	if err = errors.Join(err, w.Close()); err != nil {
		return err
	}
	if err := check(temp); err != nil {
		return err
	}
	return dst.Rename(ctx, temp, target)
}
