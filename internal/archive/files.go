package archive

import (
	"errors"
	"fmt"
	"time"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

// File is a plain file, or a file or directory within a source directory.
type File struct {
	Path    string // relative to the top
	Dir     bool
	Size    int64
	ModTime time.Time
}

// FromFiles indexes a source that is not unpacked. The first element is the
// top, with the Path "": a plain file, which stands alone, or a directory. The
// Part of a chunk is the position of its file in files.
func FromFiles(files []File, limits Limits) (*Index, error) {
	if len(files) == 0 || files[0].Path != "" || (!files[0].Dir && len(files) > 1) {
		return nil, errors.New("the list of files is neither one file nor a directory and its contents")
	}
	b := newBuilder(Plain, 0, limits, files[0].ModTime)
	if top := files[0]; !top.Dir {
		b.inode(0).kind, b.inode(0).size = filetree.Regular, top.Size
		if err := b.countMember(*b.inode(0)); err != nil {
			return nil, err
		}
	}
	if err := b.meter.take(plainBytes(files, b.limits)); err != nil {
		return nil, err
	}
	inodes := make([]inodeID, 1, len(files))
	for _, file := range files[1:] {
		member := newInode(filetree.Regular, file.Size, file.ModTime)
		if file.Dir {
			member = newInode(filetree.Directory, 0, file.ModTime)
		}
		id, err := b.add(file.Path, member)
		if err != nil {
			return nil, fmt.Errorf("file %.300q: %w", file.Path, err)
		}
		inodes = append(inodes, b.node(id).inode)
	}
	for part, file := range inodes {
		if b.isLive(file) {
			b.addRawFile(file, part, 0)
		}
	}
	return b.finish()
}

// plainBytes is the memory for the files' chunks.
func plainBytes(files []File, limits Limits) int64 {
	var bytes int64
	for _, file := range files {
		bytes = min(bytes+min(max(file.Size, 0), limits.Bytes), limits.Bytes)
	}
	return sizeOf[chunk](len(files) + int(bytes/rawChunkSize))
}
