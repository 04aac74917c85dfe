// Package sidecar is about the files that lie beside an archive at its source: its index and its
// start pack. It says where they are, when they may be believed, and how they are published.
package sidecar

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/account"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// Kind is the ending of a sidecar's name.
type Kind string

// The kinds of sidecar. Each starts with Marker.
const (
	Marker = ".yarnfs-"

	Index Kind = Marker + "index"
	Pack  Kind = Marker + "pack"
)

// Kinds lists them.
var Kinds = []Kind{Index, Pack}

// AuthoriserKey names the NameNode's plug-in for permissions, such as Ranger's.
const AuthoriserKey = "dfs.namenode.inode.attributes.provider.class"

// AuthorisedByPath reports whether policies on paths may overrule modes and ACLs. A sidecar cannot copy those,
// so it may be open to someone who is denied its archive.
func AuthorisedByPath(conf *hadoopconf.Config) bool { return conf.Get(AuthoriserKey) != "" }

func (k Kind) String() string { return map[Kind]string{Index: "index", Pack: "start pack"}[k] }

// Path returns where an archive's sidecar lies. Its name starts with a dot, so Hadoop's input formats skip it.
func (k Kind) Path(archivePath string) string {
	dir, name := path.Split(archivePath)
	return dir + "." + name + string(k)
}

// Is reports whether a directory's child is a sidecar.
func Is(name string, info remote.Info) bool {
	endsIn := func(kind Kind) bool { return strings.HasSuffix(name, string(kind)) }
	return !info.Mode.IsDir() && strings.HasPrefix(name, ".") && slices.ContainsFunc(Kinds, endsIn)
}

// Untrusted is the error for a sidecar that someone else than the archive's owner may have written,
// or that shows the archive to more readers than it has.
type Untrusted struct{ error }

// Trust says whose sidecars are believed, besides those of an archive's owner.
type Trust struct{ ServiceUsers []string }

func (t Trust) believes(src remote.FS, archive remote.Info, owner string) bool {
	return owner == archive.Owner || slices.Contains(t.ServiceUsers, owner) || src.Scheme.Local && owner == "root"
}

// MayPublish reports whether other nodes are likely to believe what who publishes beside an archive.
func (t Trust) MayPublish(who remote.Identity, archive remote.Info) bool {
	return who.MayBe(archive.Owner) || slices.ContainsFunc(t.ServiceUsers, who.MayBe)
}

// Find describes an archive's sidecar, or gives nil if there is none. One that must not be used comes
// with an Untrusted error.
func (t Trust) Find(ctx context.Context, src remote.FS, archive remote.Info, kind Kind) (*remote.Info, error) {
	info, err := src.Stat(ctx, kind.Path(archive.Path))
	url := src.URL(info.Path)
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, nil
	case err != nil:
		return nil, err
	case !t.believes(src, archive, info.Owner):
		err = fmt.Errorf("%s belongs to %s, who neither owns the archive nor is in %s", url, info.Owner, account.ServiceUsersKey)
	case info.Mode&0o022 != 0: // the group bits also cap what an ACL grants
		err = fmt.Errorf("%s has mode %04o, so others than its owner could have written it", url, info.Mode.Perm())
	case info.Mode&0o044&^widestMode(archive, info.Group) != 0: // the archive's mode was narrowed since
		err = fmt.Errorf("%s is more readable than its archive; `yarnfs index` replaces it", url)
	default:
		return &info, nil
	}
	return &info, Untrusted{err}
}

// widestMode returns the widest mode that shows a sidecar of this group to none but the archive's readers.
func widestMode(archive remote.Info, group string) fs.FileMode {
	perm := archive.Mode.Perm() & 0o644
	if archive.HasACL || group != archive.Group && perm&0o044 != 0o044 { // an ACL may deny what the mode bits allow
		perm &= 0o600
	}
	return perm
}

// Publish puts content beside its archive, in one step, and no more readable than the archive.
// lastCheck, unless it is nil, may still call that off just before the step.
func (t Trust) Publish(ctx context.Context, src remote.FS, archive remote.Info, kind Kind, content io.Reader, lastCheck func() error) error {
	err := src.Replace(ctx, kind.Path(archive.Path), 0o600, content, func(temp string) error {
		if err := t.shareLike(ctx, src, temp, archive); err != nil {
			return err
		}
		if err := checkInPlace(ctx, src, archive); err != nil || lastCheck == nil {
			return err
		}
		return lastCheck()
	})
	if err != nil && !errors.Is(err, remote.ErrUnavailable) {
		// HDFS has several ways to fail a write whose folder has been deleted. Name the real cause.
		if gone := src.Verify(ctx, archive); errors.Is(gone, fs.ErrNotExist) {
			return gone
		}
	}
	return err
}

// checkInPlace fails unless the archive still has its path. Verify alone would pass one that a push has set aside,
// whose sidecar would then replace its successor's.
func checkInPlace(ctx context.Context, src remote.FS, archive remote.Info) error {
	now, err := src.Stat(ctx, archive.Path)
	if err != nil {
		return remote.GoneIfMissing(err)
	}
	if err := remote.SameContent(archive, now); err != nil {
		return remote.OpError("verify", src.URL(archive.Path), err)
	}
	return src.Verify(ctx, archive)
}

// shareLike gives a new sidecar the archive's owner, group and mode, and at least its replication, as far as it may.
func (t Trust) shareLike(ctx context.Context, src remote.FS, name string, archive remote.Info) error {
	info, err := src.Stat(ctx, name)
	if err != nil {
		return err
	}
	if info.Owner != archive.Owner {
		// Only a superuser can give a file away. A service user's sidecar is believed as it is.
		if err := src.SetAccess(ctx, name, 0o600, archive.Owner, ""); err != nil && !t.believes(src, archive, info.Owner) {
			return fmt.Errorf("nodes trust an index or start pack only from the archive's owner (%s) or a user in %s, and not from %s",
				archive.Owner, account.ServiceUsersKey, info.Owner)
		}
	}
	if info.Group != archive.Group && src.SetAccess(ctx, name, 0o600, "", archive.Group) == nil {
		info.Group = archive.Group
	}
	if replicator, ok := src.Writer.(remote.Replicator); ok {
		// A sidecar with fewer replicas is still of use.
		_, _ = replicator.Replicate(ctx, name)
		_ = replicator.ReplicateLike(ctx, name, archive.Path)
	}
	return src.SetAccess(ctx, name, widestMode(archive, info.Group), "", "")
}
