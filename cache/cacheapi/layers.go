package cacheapi

import (
	"errors"
	"os"

	"github.com/yarnfs/yarnfs/cache/resource"
)

// ErrNoLayer means that a job would get a resource read-only, which it may change under YARN.
var ErrNoLayer = errors.New("no writable layer can be made")

// LayersDir is the folder, in a disk's root, that the cache leaves to the mount's layers.
const LayersDir = "layers"

// Job is one user's application, or a lease that names none. It is what a layer belongs to.
type Job struct {
	User   string `json:"user"`
	Reader uint32 `json:"reader"`
	App    string `json:"app,omitempty"`
	Lease  string `json:"lease,omitempty"`
}

// Owner is the Unix user and group of a resource's files.
type Owner struct {
	UID uint32 `json:"uid"`
	GID uint32 `json:"gid"`
}

// MountOwner is this process's user, who has the public files that are nobody else's.
func MountOwner() Owner { return mountOwner }

var mountOwner = Owner{UID: uint32(os.Geteuid()), GID: uint32(os.Getegid())}

// Writes says which of a lease's resources lie under layers.
type Writes string

// Under YARN a job owns its private resources. It owns the public ones too if it runs as the NodeManager's user.
const (
	WritesNone    Writes = ""
	WritesPrivate Writes = "private"
	WritesAll     Writes = "all"
)

// Covers reports whether resources of this visibility are among them.
func (w Writes) Covers(v resource.Visibility) bool {
	return w == WritesAll || w == WritesPrivate && v != resource.Public
}

// Lower is a resource that is to lie under a layer. Its files are the job's, unless the job is root's.
type Lower struct {
	ID          uint64
	Scope, Name string
	// LocalDir has the resource's complete tree. It is empty if the layer must lie on the mount.
	LocalDir string
	// Epoch differs for each tree that the resource has had.
	Epoch int64
}

// Cover puts layers on resources, unless the job has them already, and returns the path of each in its layer.
type Cover func(job Job, owner Owner, lowers []Lower) (paths []string, err error)
