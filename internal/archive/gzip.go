package archive

import (
	"bufio"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io"
)

const (
	gzipMagic = "\x1f\x8b"

	gzipDeflate       = 8
	gzipHasHeaderCRC  = 1 << 1
	gzipHasExtra      = 1 << 2
	gzipHasName       = 1 << 3
	gzipHasComment    = 1 << 4
	gzipReservedFlags = 0xe0
)

var le = binary.LittleEndian

// gzipReader joins the members of a gzip file. The gzip package can neither
// report its blocks' starts nor resume from one, and refuses trailing padding.
type gzipReader struct {
	source *bufio.Reader
	// startMember returns an inflater of source, which is just past a header.
	startMember func() io.Reader
	// beforeMember, if set, is called with source at a header.
	beforeMember func()
	// verify checks trailers, which takes having read each member from its start.
	verify bool

	member      io.Reader // nil between members
	crc, length uint32
}

// Read returns io.EOF where a member could start and none does, and leaves what follows in source.
func (g *gzipReader) Read(p []byte) (int, error) {
	for {
		if g.member == nil {
			if err := g.nextMember(); err != nil {
				return 0, err
			}
		}
		n, err := g.member.Read(p)
		if g.verify {
			g.crc = crc32.Update(g.crc, crc32.IEEETable, p[:n])
			g.length += uint32(n)
		}
		if errors.Is(err, io.EOF) {
			err = g.endMember()
		}
		if n > 0 || err != nil {
			return n, err
		}
	}
}

func (g *gzipReader) nextMember() error {
	magic, err := g.source.Peek(len(gzipMagic))
	if err != nil {
		return err
	}
	if string(magic) != gzipMagic {
		return io.EOF
	}
	if g.beforeMember != nil {
		g.beforeMember()
	}
	if err := skipGzipHeader(g.source); err != nil {
		return asCorrupt(err)
	}
	g.crc, g.length = 0, 0
	g.member = g.startMember()
	return nil
}

func (g *gzipReader) endMember() error {
	g.member = nil
	var trailer [8]byte
	if _, err := io.ReadFull(g.source, trailer[:]); err != nil {
		return asCorrupt(err)
	}
	switch crc, length := le.Uint32(trailer[:]), le.Uint32(trailer[4:]); {
	case g.verify && crc != g.crc:
		return corruptf("the gzip CRC is %08x, expected %08x", g.crc, crc)
	case g.verify && length != g.length:
		return corruptf("the gzip length is %d, expected %d", g.length, length)
	}
	return nil
}

func skipGzipHeader(r *bufio.Reader) error {
	var header [10]byte
	if _, err := io.ReadFull(r, header[:]); err != nil {
		return err
	}
	method, flags := header[2], header[3]
	if method != gzipDeflate || flags&gzipReservedFlags != 0 {
		return corruptf("a gzip header has the unknown method %d or flags %#x", method, flags)
	}
	if flags&gzipHasExtra != 0 {
		if _, err := io.ReadFull(r, header[:2]); err != nil {
			return err
		}
		if _, err := r.Discard(int(le.Uint16(header[:]))); err != nil {
			return err
		}
	}
	for _, text := range []byte{gzipHasName, gzipHasComment} {
		for more := flags&text != 0; more; {
			c, err := r.ReadByte()
			if err != nil {
				return err
			}
			more = c != 0
		}
	}
	if flags&gzipHasHeaderCRC != 0 {
		_, err := r.Discard(2)
		return err
	}
	return nil
}
