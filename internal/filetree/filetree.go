// Package filetree describes the files of a resource, whatever format they came in. It is all that the
// mount knows of an archive.
package filetree

import (
	"strings"
	"time"
)

// MaxEntries bounds the entries of any tree.
const MaxEntries = 1 << 26

// ID numbers an entry. Entry 0 is the resource's top: a Directory for an
// archive, a Regular for a single file.
type ID uint32

// Kind is the type of an entry.
type Kind uint8

// The kinds of entry. Devices and FIFOs are left out of an index.
const (
	Regular Kind = iota
	Directory
	Symlink
)

// Entry is a file, directory or symbolic link.
type Entry struct {
	Name    string
	Parent  ID
	Kind    Kind
	Size    int64 // of a symlink, len(Target)
	ModTime time.Time
	Target  string
	// Inode is the lowest id among the entry's hard links.
	Inode ID
	// Links is st_nlink.
	Links uint32
	// A directory's children are contiguous and sorted bytewise by name.
	FirstChild ID
	Children   uint32
}

// Tree is the names and attributes within a resource. It never changes.
type Tree interface {
	// Len returns the number of entries, the top included.
	Len() int
	Entry(id ID) Entry
	Lookup(dir ID, name string) (ID, bool)
}

// Find follows a path from the top. It does not follow symlinks.
func Find(tree Tree, path string) (at ID, found bool) {
	for name := range strings.SplitSeq(path, "/") {
		if at, found = tree.Lookup(at, name); !found {
			break
		}
	}
	return at, found
}
