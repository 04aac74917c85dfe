package archive

import (
	"context"
	"errors"
	"fmt"
	"io"
	"regexp"
	"time"

	"github.com/dustin/go-humanize"

	"github.com/yarnfs/yarnfs/internal/filetree"
	"github.com/yarnfs/yarnfs/internal/hadoopconf"
)

var (
	// ErrCorrupt means that the bytes of an archive or an index are bad. A
	// failure of an Input, Sink or Unpacker is never reported as ErrCorrupt.
	ErrCorrupt = errors.New("corrupt or unsupported data")
	// ErrLimit means that an archive or an index is past one of the Limits.
	ErrLimit = errors.New("limit exceeded")
	// ErrUnsafe means that a member would land outside the archive's folder.
	ErrUnsafe = errors.New("unsafe path")
	// ErrWindow means that Extract could not get a sound window for its first
	// chunk, and wrote nothing. Chunk 0 needs no window.
	ErrWindow = errors.New("gzip window unavailable")
	// ErrStale means that an index is bound to another version of the source,
	// or is of an unknown format version.
	ErrStale = errors.New("stale index")
	// ErrOtherVersion is the first kind of ErrStale.
	ErrOtherVersion = fmt.Errorf("%w: the archive has been replaced or changed since it was indexed", ErrStale)
)

func failf(class error, format string, args ...any) error {
	return fmt.Errorf("%w: %s", class, fmt.Sprintf(format, args...))
}

func corruptf(format string, args ...any) error { return failf(ErrCorrupt, format, args...) }

// inMember names the member in an error. A refused name can be a megabyte long.
func inMember(name string, err error) error { return fmt.Errorf("member %.300q: %w", name, err) }

// Input supplies the bytes of a source. It must be safe for concurrent use.
type Input interface {
	// ReadRange returns a reader of exactly length bytes. Part is 0 except for
	// an index made by FromFiles.
	ReadRange(ctx context.Context, part int, offset, length int64) (io.ReadCloser, error)
}

// IndexedInput also supplies the source's whole encoded index, for the gzip windows in it.
type IndexedInput interface {
	Input
	ReadIndex(ctx context.Context, offset, length int64) ([]byte, error)
}

// Options adjust how an archive is indexed.
type Options struct {
	Limits Limits
	// Name is the archive's. It tells a jar from a zip, whose members YARN names by other rules.
	Name string
	// Pattern keeps only the members of a zip whose names it matches.
	Pattern *regexp.Regexp
	// JarName, if set, adds the whole zip to the top under this name.
	JarName string
	// ModTime is the archive's. The top, implied directories and the whole jar get it.
	ModTime time.Time

	// Encoded receives the whole index of a format that needs a pass, bound to Version.
	Encoded io.Writer
	Version string
	// Unpack, if set, receives the files of a format that has windows, during the pass. They are not
	// known to be sound until that has succeeded.
	Unpack Unpacker
	// Admit, if set, is asked at each header of a tar, before the member's content is read. An error ends the pass.
	Admit func(Addition) error
	// Again, if set, takes the input's place for the second reading of a very large tar, which only counts.
	Again Input
}

// Addition is what a member of a tar adds to the tree.
type Addition struct {
	// Name is the last element of a file's or symlink's path, and empty for a directory.
	Name         string
	ContentBytes int64
	// Dirs counts the new directories, with those that are only implied.
	Dirs int
}

// The configuration keys of the Limits, which a refusal names.
const (
	EntriesKey = "yarnfs.limit.entries"
	BytesKey   = "yarnfs.limit.unpacked-bytes"
)

// Limits bound what is accepted from outside. Zero fields mean the defaults.
type Limits struct {
	// Entries counts implied directories and replaced members, but not the top.
	Entries int
	// Bytes is the apparent size of all files, holes included.
	Bytes int64
	// Admitted says that the input has been within the limits before, which spares a very large one its census.
	Admitted bool
	// Reserve, if set, is told how much memory the work is about to take in all. It may wait, or end the work.
	Reserve func(total int64) error
}

// The defaults of Limits.
const (
	DefaultEntries = 5_000_000
	DefaultBytes   = 1 << 40
)

const (
	// maxOffset bounds every size and position, so that a few can be added without overflow.
	maxOffset = 1 << 60

	maxName  = 255
	maxPath  = 4095
	maxDepth = 256
	// maxText bounds all names and link targets together.
	maxText = 512 << 20
)

// ReadLimits reads the keys of the Limits.
func ReadLimits(r *hadoopconf.Reader) Limits {
	return Limits{Entries: int(r.Int(EntriesKey, DefaultEntries, 1, filetree.MaxEntries)), Bytes: r.Bytes(BytesKey, DefaultBytes)}
}

func (l Limits) withDefaults() Limits {
	if l.Entries <= 0 {
		l.Entries = DefaultEntries
	}
	if l.Bytes <= 0 {
		l.Bytes = DefaultBytes
	}
	l.Entries, l.Bytes = min(l.Entries, filetree.MaxEntries), min(l.Bytes, maxOffset)
	return l
}

// fragments bounds the number of chunks, and that of extents.
func (l Limits) fragments() int {
	return int(min(int64(l.Entries)+l.Bytes>>18+1<<16, 1<<30))
}

func (l Limits) tooManyEntries() error {
	return failf(ErrLimit, "more than %d entries (%s)", l.Entries, EntriesKey)
}

func (l Limits) tooManyBytes() error {
	return failf(ErrLimit, "more than %s unpacked (%s)", humanize.IBytes(uint64(l.Bytes)), BytesKey)
}

func tooMuchText() error {
	return failf(ErrLimit, "more than %d MiB of names and link targets", maxText>>20)
}
