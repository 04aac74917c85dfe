// Package record has what the cache stores: in the store, and in the manifest beside each copy. The
// JSON names are a released format.
package record

import (
	"cmp"
	"net/url"
	"path"
	"strconv"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// FormatVersion is that of a Spec.
const FormatVersion = 1

// Key is YARN's identity of a resource, within its visibility's scope. A private resource has one
// Unix reader, since that is what the kernel's permission check can hold it to.
type Key struct {
	URL        string              `json:"url"`
	Timestamp  int64               `json:"timestamp"`
	Type       resource.Type       `json:"type"`
	Pattern    string              `json:"pattern,omitempty"`
	Visibility resource.Visibility `json:"visibility"`
	User       string              `json:"user,omitempty"`
	App        string              `json:"app,omitempty"`
	Reader     uint32              `json:"reader,omitempty"`
}

// Scope is cacheapi.Scope.
func (k Key) Scope() string { return cacheapi.Scope(k.Visibility, k.User, k.App) }

// Spec says what an item is. It never changes.
type Spec struct {
	FormatVersion int    `json:"format"`
	ID            uint64 `json:"id"`
	Key
	Name    string      `json:"name"`
	Source  remote.Info `json:"source"`
	Version string      `json:"version"` // of the source, and for a directory of all that is in it
	// Creator, without tokens, is whose rights serve a read while nobody holds a lease.
	Creator remote.Identity `json:"creator"`
	// CreatorOwns says that a public item's files are the creator's, who is a NodeManager that runs
	// containers as itself.
	CreatorOwns bool `json:"creator_owns,omitempty"`
}

// Owner returns whose the item's files are.
func (s *Spec) Owner() cacheapi.Owner {
	if s.Visibility != resource.Public || s.CreatorOwns {
		return cacheapi.Owner{UID: s.Creator.UID, GID: s.Creator.GID}
	}
	return cacheapi.MountOwner()
}

// SourceURL returns where the source really lay when the item was made, behind any mount table.
func (s *Spec) SourceURL() string { return cmp.Or(s.Source.Target, s.URL) }

// Dir returns the item's folder, relative to the mount or to a disk's root.
func (s *Spec) Dir() string { return path.Join(s.Scope(), strconv.FormatUint(s.ID, 10)) }

// Format returns how the item is unpacked.
func (s *Spec) Format() archive.Format {
	if s.Type == resource.File || s.Source.Mode.IsDir() {
		return archive.Plain
	}
	return archive.FormatOf(s.Name)
}

// Valid reports whether a Spec that was read back can be used.
func (s *Spec) Valid() bool {
	_, err := url.Parse(s.Source.Target)
	return s.FormatVersion == FormatVersion && s.Name != "" && err == nil &&
		resource.Resource{URL: s.URL, Type: s.Type, Visibility: s.Visibility, Pattern: s.Pattern}.Validate() == nil
}

// Totals is how much an item holds, which is known once it has been indexed.
type Totals struct {
	Size    int64 `json:"size"`
	Entries int   `json:"entries"`
	// DiskBytes estimates the blocks of a complete copy. The first release did not record it.
	DiskBytes int64 `json:"whole_disk_bytes,omitempty"`
}

// Indexed is an item that has been indexed.
type Indexed struct {
	Spec
	Totals
	// Checksum is the source's, if that is known. See remote.Summer.
	Checksum string `json:"checksum,omitempty"`
}

// Faults is what is known to be wrong with a copy. It lies in the manifest as well as in the store, so
// that it outlasts the loss of the store.
type Faults struct {
	// BadSplit says which split member has failed its CRC.
	BadSplit string `json:"broken,omitempty"`
	// Damaged lists the files of a sealed copy that must be repaired before they are read.
	Damaged []filetree.ID `json:"damaged,omitempty"`
}

// Manifest is the file beside a copy, from which the store can be rebuilt.
type Manifest struct {
	Indexed
	BootID string `json:"boot_id"`
	// Epoch tells this copy from an earlier one at its path, whose progress the store may still hold.
	Epoch int64 `json:"epoch"`
	// Aside says that the tree does not have the resource's name. See disk.Folder.Aside.
	Aside bool `json:"aside,omitempty"`
	Faults
}

// Item is an item in the store.
type Item struct {
	Indexed Indexed `json:"manifest"`
	Use
	Progress
}

// Use is what the catalog knows of an item.
type Use struct {
	LastUsed time.Time `json:"last_used"`
	// Proven lists those whose right to read the source has been checked.
	Proven []Lessee `json:"proven,omitempty"`
	// Retired items take no new lease, and are evicted with their last one.
	Retired bool `json:"doomed,omitempty"`
	// Jobs counts the first few that have leased it.
	Jobs int `json:"jobs,omitempty"`
	// Family is the same for items that have mostly the same content, and is 0 for an item that is alone.
	Family uint64 `json:"family,omitempty"`
}

// Lessee is a user who has leased an item.
type Lessee struct {
	User string `json:"user"`
	UID  uint32 `json:"uid"`
}

// Progress is how far an item's copy has come. It is empty if the copy is lost.
type Progress struct {
	LocalDir string `json:"local_dir"`
	Sealed   bool   `json:"sealed,omitempty"`
	Epoch    int64  `json:"epoch,omitempty"`
	// Present has a bit for each chunk.
	Present  []byte `json:"have,omitempty"`
	Resident int64  `json:"resident,omitempty"`
	Aside    bool   `json:"aside,omitempty"`
	// DiskBytes and Inodes are what the copy takes, by an estimate unless Measured.
	DiskBytes int64 `json:"disk_bytes,omitempty"`
	Inodes    int64 `json:"inodes,omitempty"`
	Measured  bool  `json:"measured,omitempty"`
	// Scrubbed is when the scrub last read all of it, in Unix nanoseconds.
	Scrubbed int64 `json:"scrubbed,omitempty"`
	Faults
}

// Terms is a lease without its items.
type Terms struct {
	Caller  uint32           `json:"caller"`
	Who     remote.Identity  `json:"who"`
	App     string           `json:"app,omitempty"`
	EndsApp bool             `json:"ends_app,omitempty"`
	Fill    resource.Fill    `json:"fill"`
	Binding cacheapi.Binding `json:"holder"`
	Created time.Time        `json:"created"`
	LogDirs []string         `json:"log_dirs,omitempty"`
	// Writes is settled by the request that takes the lease.
	Writes cacheapi.Writes `json:"writes,omitempty"`
}

// Job returns the job of the lease with these terms.
func (t *Terms) Job(lease string) cacheapi.Job {
	job := cacheapi.Job{User: t.Who.User, Reader: t.Who.UID, App: t.App}
	if t.App == "" {
		job.Lease = lease
	}
	return job
}

// Lessee returns whose lease it is.
func (t *Terms) Lessee() Lessee { return Lessee{t.Who.User, t.Who.UID} }

// KeyOf returns the key that a resource has under these terms.
func (t *Terms) KeyOf(r resource.Resource) Key {
	k := Key{URL: r.URL, Timestamp: r.Timestamp, Type: r.Type, Pattern: r.Pattern, Visibility: r.Visibility}
	if r.Visibility != resource.Public {
		k.User, k.Reader = t.Who.User, t.Who.UID
	}
	if r.Visibility == resource.Application {
		k.App = t.App
	}
	return k
}

// Lease is a lease in the store.
type Lease struct {
	Terms
	Failures []string `json:"failures,omitempty"`
	Items    []uint64 `json:"items"`
	// InMount lists the items for which it was given a path in the mount.
	InMount []uint64 `json:"in_mount,omitempty"`
}

// Application is one user's application, while the node knows of it.
type Application struct {
	Job    cacheapi.Job `json:"job"`
	Caller uint32       `json:"caller"`
	// Who has the last tokens that any of its leases brought.
	Who       remote.Identity `json:"who"`
	LastUsed  time.Time       `json:"last_used"`
	LastLease string          `json:"last_lease"`
	// Ended applications go with their last lease.
	Ended bool `json:"ended,omitempty"`
}

// StoredApplication is an application in the store.
type StoredApplication struct {
	Application
	// Items says, for each item that it has leased, whether the unread rest was wanted.
	Items map[uint64]bool `json:"items"`
}

// Node is the store's one record about the whole cache.
type Node struct {
	// BootID dates the leases, and all progress that is not durable.
	BootID string `json:"boot_id"`
	// GraceUntil ends the time after the loss of a store, in which nothing is evicted.
	GraceUntil time.Time `json:"hold_until"`
}
