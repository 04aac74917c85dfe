package archive

import (
	"context"
	"io"
)

// Unpacker receives the regular files of a tar.gz during its pass, from one
// goroutine and in archive order. Paths are clean, relative, and never pass
// through a symlink. The Unpacker makes missing parents; directories, symlinks
// and times are left to be taken from the Index.
type Unpacker interface {
	// Create makes a file of the given size, which reads as zeros where nothing is written.
	Create(path string, size int64) (FileWriter, error)
	// Link makes a hard link to a regular file.
	Link(oldPath, newPath string) error
	// Remove precedes the replacement of a regular file or an empty directory,
	// which may not have been made.
	Remove(path string) error
}

// FileWriter is a file that is being unpacked.
type FileWriter interface {
	io.WriterAt
	io.Closer
}

func scanTar(ctx context.Context, in Input, size int64, opt Options) (*builder, error) {
	b := newTarBuilder(ctx, Tar, in, size, opt)
	stream := &seekingStream{ctx: ctx, in: in, size: size}
	defer stream.close()
	if err := walkTar(stream, b, nil, opt.Admit); err != nil {
		return nil, err
	}
	if err := b.meter.take(sizeOf[chunk](int(stream.offset / rawChunkSize))); err != nil {
		return nil, err
	}
	b.ix.appendRaw(0, 0, stream.offset)
	return b, nil
}

// seekingStream is an uncompressed tar, of which only the headers are needed.
type seekingStream struct {
	ctx          context.Context
	in           Input
	size, offset int64
	cursor       *cursor
}

func (s *seekingStream) position() int64 { return s.offset }

func (s *seekingStream) Read(p []byte) (n int, err error) {
	if s.offset == s.size {
		return 0, io.EOF
	}
	if s.cursor != nil && s.offset-s.cursor.source.position > maxGap {
		s.close()
	}
	if s.cursor == nil {
		if s.cursor, err = openCursor(s.ctx, s.in, 0, s.offset, s.size); err != nil {
			return 0, err
		}
	}
	if err := s.cursor.skipTo(s.offset); err != nil {
		return 0, err
	}
	n, err = s.cursor.Read(p)
	s.offset += int64(n)
	return n, err
}

func (s *seekingStream) skip(length int64) error {
	if length > s.size-s.offset {
		return truncatedTar()
	}
	s.offset += length
	return nil
}

func (s *seekingStream) content(_ inodeID, _, length int64, _ io.WriterAt) error {
	return s.skip(length)
}

func (s *seekingStream) close() {
	if s.cursor != nil {
		s.cursor.close()
		s.cursor = nil
	}
}
