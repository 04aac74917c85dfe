package archive

import (
	"archive/tar"
	"context"
	"errors"
	"io"
	"strings"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

// newTarBuilder returns a builder that reads the tar a second time, only to count, if it turns out very large.
func newTarBuilder(ctx context.Context, format Format, in Input, size int64, opt Options) *builder {
	b := newBuilder(format, size, opt.Limits, opt.ModTime)
	if opt.Again != nil {
		in = opt.Again
	}
	if !opt.Limits.Admitted {
		b.meter.census = func() error {
			err := countTar(ctx, format, in, size, newCensus(b.limits, b.meter))
			if errors.Is(err, ErrCorrupt) {
				return nil // the pass will come to it, within the limits, and say where it is
			}
			return err
		}
	}
	return b
}

func countTar(ctx context.Context, format Format, in Input, size int64, c *census) error {
	var stream tarStream
	if format == TarGzip {
		source, err := openCursor(ctx, in, 0, 0, size)
		if err != nil {
			return err
		}
		defer source.close()
		gzip := &gzipReader{source: source.Reader, startMember: func() io.Reader { return source.inflate(nil, 0) }}
		stream = &inflatingStream{source: source, gzip: gzip}
	} else {
		seeking := &seekingStream{ctx: ctx, in: in, size: size}
		defer seeking.close()
		stream = seeking
	}
	w := &tarWalk{stream: stream, format: format, warnf: func(string, ...any) {}}
	for {
		h, err := w.nextHeader()
		if h == nil {
			return err
		}
		w.headers++
		if err := w.count(h, c); err != nil {
			return err
		}
	}
}

// count is apply for a census.
func (w *tarWalk) count(h *tar.Header, c *census) error {
	kind, size := filetree.Regular, h.Size
	switch h.Typeflag {
	case tar.TypeXGlobalHeader:
		return nil
	case typeGNUVolumeLabel:
		return w.skipContent(h, &c.tally)
	case tar.TypeSymlink, tar.TypeLink: // a hard link may be one to a symlink
		kind, size = filetree.Symlink, 0
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		size = 0
	case tar.TypeDir:
		kind, size = filetree.Directory, 0
	default:
		if h.Typeflag == typeGNUDumpDir || strings.HasSuffix(h.Name, "/") {
			kind = filetree.Directory
		}
	}
	err := c.addMember()
	if err == nil && h.Typeflag == tar.TypeSymlink {
		err = c.addText(len(h.Linkname))
	}
	if err == nil {
		err = c.addPath(h.Name, kind)
	}
	switch {
	case err != nil || size == 0:
		return err
	case kind == filetree.Directory:
		return w.skipContent(h, &c.tally)
	}
	return w.skipFile(h, c)
}

func (w *tarWalk) skipFile(h *tar.Header, c *census) error {
	regions, err := dataRegions(h, w.raw)
	if err != nil {
		return err
	}
	if err := c.addBytes(h.Size); err != nil {
		return err
	}
	var stored int64
	for _, r := range regions {
		stored += r.length
	}
	return w.stream.skip(stored)
}

// inflatingStream is a tar.gz of which nothing is kept.
type inflatingStream struct {
	source *cursor
	gzip   *gzipReader
	offset int64
}

func (s *inflatingStream) position() int64 { return s.offset }

func (s *inflatingStream) Read(p []byte) (int, error) {
	n, err := s.gzip.Read(p)
	s.offset += int64(n)
	if err != nil && (err != io.EOF || s.source.source.failure != nil) { //nolint:errorlint // a wrapped EOF is a failure of the source
		err = s.source.classify(err)
	}
	return n, err
}

func (s *inflatingStream) skip(length int64) error {
	for end := s.offset + length; s.offset < end; {
		if _, err := io.ReadFull(s, s.source.scratch[:min(end-s.offset, copySize)]); err != nil {
			return s.source.classify(err)
		}
	}
	return nil
}

func (s *inflatingStream) content(_ inodeID, _, length int64, _ io.WriterAt) error {
	return s.skip(length)
}
