package hadoopconf

import (
	"errors"
	"io/fs"
	"os"
	"slices"
)

// FileSet remembers how files looked just before they were read.
type FileSet []fileState

type fileState struct {
	path string
	info fs.FileInfo // nil if there was no such file
}

// Add remembers a file, or its absence. A file that cannot be examined counts as existing.
func (s *FileSet) Add(path string) (exists bool) {
	info, err := os.Stat(path)
	*s = append(*s, fileState{path, info})
	return !errors.Is(err, fs.ErrNotExist)
}

// Found lists the files that exist.
func (s FileSet) Found() (paths []string) {
	for _, file := range s {
		if file.info != nil && !slices.Contains(paths, file.path) {
			paths = append(paths, file.path)
		}
	}
	return paths
}

// Changed tells whether one of the files has since been written, replaced, created or removed.
func (s FileSet) Changed() bool {
	return slices.ContainsFunc(s, func(old fileState) bool {
		now, _ := os.Stat(old.path)
		if now == nil || old.info == nil {
			return (now == nil) != (old.info == nil)
		}
		return !os.SameFile(now, old.info) || now.Size() != old.info.Size() || !now.ModTime().Equal(old.info.ModTime())
	})
}
