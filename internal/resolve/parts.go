package resolve

import (
	"context"
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

const (
	maxDirectoryDepth = 256
	// maxListingBytes bounds a source directory's parts in memory: a few symlinks can make millions.
	maxListingBytes = 128 << 20
	partBytes       = 200 // besides its names
)

// Part is a file or directory at the source.
type Part struct {
	Name string // relative to the resource's top
	Info remote.Info
}

// Parts is what a resource is made of. The first is its top, and only a directory has more.
type Parts []Part

func (p Part) memory() int64 {
	return int64(partBytes + len(p.Name) + len(p.Info.Path) + len(p.Info.Target))
}

// Memory returns about how many bytes the parts take.
func (parts Parts) Memory() (bytes int64) {
	for _, p := range parts {
		bytes += p.memory()
	}
	return bytes
}

// List returns top, and all below it if it is a directory. With an error it returns what it has found so far.
func List(ctx context.Context, src remote.FS, top remote.Info, maxEntries int) (Parts, error) {
	var parts Parts
	var bytes int64
	checkSize := func(entries, depth int, bytes int64) error {
		if entries > maxEntries || depth > maxDirectoryDepth {
			return fmt.Errorf("%s: %w: more than %d entries (%s), or %d levels",
				src.URL(top.Path), archive.ErrLimit, maxEntries, archive.EntriesKey, maxDirectoryDepth)
		}
		if bytes > maxListingBytes {
			return fmt.Errorf("%s: %w: its listing, with symlinks followed, takes more than %d MiB; ship it as an archive",
				src.URL(top.Path), archive.ErrLimit, maxListingBytes>>20)
		}
		return nil
	}
	// listed counts the children that the walk has yet to come to, too. Each level holds all of its own.
	listed := 1
	var walk func(p Part, above []string) error
	walk = func(p Part, above []string) error {
		parts = append(parts, p)
		bytes += p.memory()
		if err := checkSize(len(parts), len(above), bytes); err != nil {
			return err
		}
		if !p.Info.Mode.IsDir() {
			return nil
		}
		if slices.Contains(above, p.Info.Place()) {
			return fmt.Errorf("%s: the symlink %q leads back to a directory that holds it", src.URL(top.Path), p.Name)
		}
		children, err := src.List(ctx, p.Info.Path)
		if err != nil {
			return err
		}
		maps.DeleteFunc(children, remote.IsTemporary)
		maps.DeleteFunc(children, sidecar.Is) // they come and go while the content stays, and are of no use in a copy
		listed += len(children)
		if err := checkSize(listed, len(above), bytes+int64(listed-len(parts))*partBytes); err != nil {
			return err
		}
		for _, name := range slices.Sorted(maps.Keys(children)) {
			if err := walk(Part{strings.TrimPrefix(p.Name+"/"+name, "/"), children[name]}, append(above, p.Info.Place())); err != nil {
				return err
			}
		}
		return nil
	}
	err := walk(Part{Info: top}, nil)
	return parts, err
}

// Version differs between any two contents. YARN's key does not: it sees only the top's mtime.
func (parts Parts) Version() string {
	if !parts[0].Info.Mode.IsDir() {
		return parts[0].Info.Version()
	}
	digest := sha256.New()
	for _, p := range parts {
		fmt.Fprintf(digest, "%s\x00%s%s\x00", p.Name, p.Info.Version(), p.Info.Target)
	}
	return fmt.Sprintf("%x", digest.Sum(nil))
}
