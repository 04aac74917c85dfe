// Package remote is the way to the file systems that resources come from, and that logs and staged
// files go to. It defines what such a file system must do, and holds no client of any: those are in
// the packages below, and package backends puts them together.
//
// An FS is one file system, addressed by path. Files is all of them, addressed by URL.
package remote

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"net/url"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

// Permanent errors, beside fs.ErrNotExist and fs.ErrPermission. None of them is retried.
var (
	// ErrChanged means that a file is no longer the version that its Info describes.
	// For a deleted file the error matches fs.ErrNotExist too.
	ErrChanged = errors.New("changed on the source file system")
	// ErrUnsupported means a file that cannot be served, such as an HDFS symlink or a device.
	ErrUnsupported = errors.New("not supported")
	// ErrCredentials means a missing, expired or cancelled token or ticket.
	ErrCredentials = errors.New("credentials refused")
)

// ErrUnavailable means that retries made no progress for yarnfs.source.timeout.
var ErrUnavailable = errors.New("source unavailable")

// Info describes one version of a file or directory.
type Info struct {
	// Path is absolute. For local files its symlinks are resolved.
	Path    string      `json:"path"`
	Size    int64       `json:"size"`
	ModTime time.Time   `json:"mod_time"`
	Mode    fs.FileMode `json:"mode"` // permission bits and fs.ModeDir
	Owner   string      `json:"owner"`
	Group   string      `json:"group"`
	FileID  uint64      `json:"file_id"`
	// ChangeTime is a local file's ctime in nanoseconds, which shows a rewrite that restored ModTime.
	ChangeTime int64 `json:"change_time,omitempty"`
	// Encrypted is set inside an HDFS encryption zone.
	Encrypted bool `json:"encrypted,omitempty"`
	// HasACL is set when an ACL may grant or deny more than Mode shows.
	HasACL bool `json:"has_acl,omitempty"`
	// Target is the URL that a mount table has led Path to. The file is read there, whatever the table
	// says later. A folder of the table itself has a viewfs URL.
	Target string `json:"target,omitempty"`
}

// Version differs between any two contents that a path has had.
func (i Info) Version() string {
	return fmt.Sprintf("%d:%d:%d:%d", i.FileID, i.Size, i.ModTime.UnixNano(), i.ChangeTime)
}

// Reader reads one file system with one Identity's rights. It is safe for concurrent use. Every call
// retries transient faults itself, and ends when its context does. Errors name the URL.
type Reader interface {
	// Stat follows symlinks. It does not prove the right to read.
	Stat(ctx context.Context, path string) (Info, error)
	// List describes a directory's children by their names in it, following symlinks.
	List(ctx context.Context, path string) (map[string]Info, error)
	// CheckRead proves that the identity may read the file now, and that it can be served.
	CheckRead(ctx context.Context, file Info) error
	// ReadRange streams exactly length bytes from offset, or fails: it never ends early with io.EOF.
	// The bytes are those of the file that Info names, even if another has taken its path.
	ReadRange(ctx context.Context, file Info, offset, length int64) (io.ReadCloser, error)
	// Verify gives ErrChanged unless the file still has this Version. A file can be rewritten in
	// place, so bytes without a checksum are trusted only after a Verify that follows their read.
	Verify(ctx context.Context, file Info) error
}

// Writer changes one file system, under the same rules as a Reader.
type Writer interface {
	// Create makes a new file with exactly these permissions. Close reports whether it is stored.
	Create(ctx context.Context, path string, perm fs.FileMode) (io.WriteCloser, error)
	// SetAccess changes a file's permissions, and its owner and group where they are not empty.
	// It drops ACL entries that the file inherited. perm may have fs.ModeSticky.
	SetAccess(ctx context.Context, path string, perm fs.FileMode, owner, group string) error
	// Rename replaces a file or an empty directory at newPath.
	Rename(ctx context.Context, oldPath, newPath string) error
	// RemoveAll deletes a tree, if it is there. It follows no symlink at or below path.
	RemoveAll(ctx context.Context, path string) error
	MkdirAll(ctx context.Context, path string, perm fs.FileMode) error
}

// Linker is a Writer that has hard links.
type Linker interface {
	// Link gives a file a second name, which must be free.
	Link(ctx context.Context, oldPath, newPath string) error
}

// Prover is a Reader whose bytes come by another way than its answers to CheckRead.
type Prover interface {
	// ProveData follows CheckRead, and fails within seconds unless the file's bytes can be had. A recent
	// read of a like file is proof enough, unless afresh is set.
	ProveData(ctx context.Context, file Info, afresh bool) error
}

// Namer is a Reader that may know the name under which its file system sees the identity.
type Namer interface {
	// UserName is empty where a ticket or a token decides the name.
	UserName() string
}

// ReadWriter is what a Backend hands out.
type ReadWriter interface {
	Reader
	Writer
}

// Backend is the client of one kind of file system. It keeps what its users share, such as connections.
type Backend interface {
	// Open returns the file system that u lies on. It does no I/O, and the result needs no closing.
	Open(u *url.URL, who Identity) (ReadWriter, error)
}

// Timeout reads how long a call may make no progress. The default outlasts a NameNode's failover.
func Timeout(r *hadoopconf.Reader) time.Duration {
	return r.Duration("yarnfs.source.timeout", 3*time.Minute, time.Second)
}
