package archive

import (
	"archive/tar"
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"path"
	"strings"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	tarBlockSize = 512
	// maxTarHeader bounds all the header blocks of one member.
	maxTarHeader = 4 << 20
	// packedExtentBytes is about what an extent and its checksum take during the pass.
	packedExtentBytes = 12

	typeGNUDumpDir     = 'D'
	typeGNUMultiVolume = 'M'
	typeGNUVolumeLabel = 'V'
	typeSolarisHeader  = 'X'
)

// tarStream is the bytes of a tar. Its errors are final: the walk passes them on.
type tarStream interface {
	io.Reader
	position() int64
	skip(length int64) error
	// content passes over one extent of a file, copying it to w if that is not nil.
	content(file inodeID, offset, length int64, w io.WriterAt) error
}

func truncatedTar() error { return corruptf("the archive is truncated") }

// tarWalk applies the members of a tar to a builder. It leaves headers to
// archive/tar, but keeps their bytes and takes the content itself: that package
// hides sparse maps, and does not tell the end of a tar from a cut between members.
type tarWalk struct {
	stream tarStream
	format Format
	warnf  func(format string, args ...any)
	// A census has none of these.
	b      *builder
	unpack Unpacker
	admit  func(Addition) error

	raw     []byte // the header blocks of the current member
	failure error  // of the stream
	headers int
	last    string // the name of the previous member

	admittedDirs int
}

func walkTar(stream tarStream, b *builder, unpack Unpacker, admit func(Addition) error) error {
	w := &tarWalk{stream: stream, format: b.ix.format, warnf: b.warnf, b: b, unpack: unpack, admit: admit}
	// At its end the tar is known to be within the limits.
	defer func() { b.meter.census = nil }()
	if unpack != nil {
		b.onReplace = unpack.Remove
	}
	for {
		header, err := w.nextHeader()
		if err != nil && w.headers > 0 {
			return fmt.Errorf("after %w", inMember(w.last, err))
		}
		if err != nil || header == nil {
			return err
		}
		if err := w.apply(header); err != nil {
			return inMember(header.Name, err)
		}
		w.headers++
		w.last = header.Name
	}
}

// Read gives archive/tar the header blocks.
func (w *tarWalk) Read(p []byte) (int, error) {
	if len(w.raw) > maxTarHeader {
		w.failure = failf(ErrLimit, "a tar header is longer than %d bytes", maxTarHeader)
		return 0, w.failure
	}
	n, err := w.stream.Read(p)
	w.raw = append(w.raw, p[:n]...)
	if err != nil && err != io.EOF { //nolint:errorlint // a wrapped EOF is a failure of the source
		w.failure = err
	}
	return n, err
}

// nextHeader returns nil at the end of the archive.
func (w *tarWalk) nextHeader() (*tar.Header, error) {
	if err := w.stream.skip(tarPadding(w.stream.position())); err != nil {
		return nil, err
	}
	w.raw = w.raw[:0]
	header, err := tar.NewReader(w).Next()
	switch {
	case w.failure != nil:
		return nil, w.failure
	case err == nil, errors.Is(err, tar.ErrInsecurePath):
		return header, nil
	case w.isAtEnd():
		return nil, nil
	case errors.Is(err, tar.ErrFieldTooLong):
		return nil, failf(ErrLimit, "a tar header is too long")
	case w.headers == 0 && len(w.raw) <= tarBlockSize && errors.Is(err, tar.ErrHeader):
		return nil, corruptf("not a tar archive%s", w.describeStart())
	case w.headers == 0 && len(w.raw) < tarBlockSize:
		return nil, corruptf("not a tar archive, or a truncated one%s", w.describeStart())
	case errors.Is(err, io.EOF), errors.Is(err, io.ErrUnexpectedEOF):
		return nil, truncatedTar()
	}
	return nil, corruptf("bad tar header before byte %d: %v", w.stream.position(), err)
}

// isAtEnd reports whether the blocks that gave no header end the tar, as they do for GNU tar. It warns of an
// end that may be a cut, unless the gzip CRC will show that it is none.
func (w *tarWalk) isAtEnd() bool {
	hasChecksum := w.format == TarGzip
	switch {
	case len(w.raw) < tarBlockSize:
		if w.headers == 0 || !isZeros(w.raw) {
			return false
		}
		if !hasChecksum {
			w.warnf("the tar has no end marker, so members may be missing after %.300q", w.last)
		}
	case !isZeros(w.raw):
		// Without a checksum, a lone zero block may be a header that was wiped.
		if w.headers == 0 || !hasChecksum || !isZeros(w.raw[:tarBlockSize]) {
			return false
		}
		w.warnf("ignored what follows a lone zero block in the tar")
	case len(w.raw) < 2*tarBlockSize && !hasChecksum:
		w.warnf("the tar ends with one zero block instead of two")
	}
	return true
}

func (w *tarWalk) describeStart() string {
	if w.format == TarGzip {
		return " inside the gzip data"
	}
	if bytes.HasPrefix(w.raw, []byte(gzipMagic)) || bytes.HasPrefix(w.raw, []byte("PK")) {
		return describeContent(w.raw)
	}
	return ""
}

func tarPadding(length int64) int64 { return -length & (tarBlockSize - 1) }

func (w *tarWalk) apply(h *tar.Header) error {
	var err error
	switch h.Typeflag {
	case tar.TypeXGlobalHeader:
		if h.PAXRecords["path"]+h.PAXRecords["linkpath"]+h.PAXRecords["size"] != "" {
			err = corruptf("it is a global header that sets the name or size of later members")
		}
	case typeSolarisHeader:
		err = corruptf("it is an extended header of Solaris's tar; pack the archive in the pax or GNU format")
	case typeGNUVolumeLabel:
		err = w.skipContent(h, &w.b.tally)
	case typeGNUMultiVolume:
		err = corruptf("it continues from another volume")
	case tar.TypeLink:
		err = w.addLink(h)
	case tar.TypeSymlink:
		if _, err = w.b.addSymlink(h.Name, h.Linkname, h.ModTime); err == nil {
			err = w.announce(path.Base(h.Name), 0)
		}
	case tar.TypeChar, tar.TypeBlock, tar.TypeFifo:
		w.warnf("skipped the device or FIFO %.300q", h.Name)
		_, err = w.b.add(h.Name, inode{kind: special})
	case tar.TypeDir:
		err = w.addDirectory(h)
	default: // tar takes an unknown type for a regular file
		if h.Typeflag != typeGNUDumpDir && !strings.HasSuffix(h.Name, "/") {
			return w.addFile(h)
		}
		if err = w.addDirectory(h); err == nil {
			err = w.skipContent(h, &w.b.tally)
		}
	}
	return err
}

// skipContent passes over data that belongs to no file, but costs as much to inflate.
func (w *tarWalk) skipContent(h *tar.Header, counts *tally) error {
	if err := counts.addBytes(h.Size); err != nil {
		return err
	}
	return w.stream.skip(h.Size)
}

func (w *tarWalk) addDirectory(h *tar.Header) error {
	if _, err := w.b.add(h.Name, newInode(filetree.Directory, 0, h.ModTime)); err != nil {
		return err
	}
	return w.announce("", 0)
}

// announce follows the adding of a member to the tree.
func (w *tarWalk) announce(name string, contentBytes int64) error {
	if w.admit == nil {
		return nil
	}
	newDirs := w.b.dirs - w.admittedDirs
	w.admittedDirs = w.b.dirs
	return w.admit(Addition{Name: name, ContentBytes: contentBytes, Dirs: newDirs})
}

func (w *tarWalk) addLink(h *tar.Header) error {
	from, to, err := w.b.link(h.Name, h.Linkname)
	if err != nil || from == to || w.unpack == nil || w.b.inodeOf(to).kind != filetree.Regular {
		return err
	}
	return w.unpack.Link(w.b.path(from), w.b.path(to))
}

func (w *tarWalk) addFile(h *tar.Header) error {
	regions, err := dataRegions(h, w.raw)
	if err != nil {
		return err
	}
	if w.b.extents.len()+len(regions) > w.b.limits.fragments() {
		return tooManyFragments(w.b.limits)
	}
	if err := w.b.meter.take(int64(len(regions)) * packedExtentBytes); err != nil {
		return err
	}
	id, err := w.b.add(h.Name, newInode(filetree.Regular, h.Size, h.ModTime))
	if err != nil {
		return err
	}
	var contentBytes int64
	for _, r := range regions {
		contentBytes += r.length
	}
	if err := w.announce(path.Base(h.Name), contentBytes); err != nil {
		return err
	}
	file := w.b.node(id).inode
	if w.unpack == nil {
		return w.copyRegions(file, regions, nil)
	}
	out, err := w.unpack.Create(w.b.path(id), h.Size)
	if err != nil {
		return err
	}
	return cmp.Or(w.copyRegions(file, regions, out), out.Close())
}

func (w *tarWalk) copyRegions(file inodeID, regions []region, out io.WriterAt) error {
	for _, r := range regions {
		w.b.addExtent(file, w.stream.position(), r.offset, r.length)
		if err := w.stream.content(file, r.offset, r.length, out); err != nil {
			return err
		}
	}
	return nil
}
