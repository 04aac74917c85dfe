package archive

import (
	"compress/bzip2"
	"errors"
	"io"

	"github.com/yarnfs/yarnfs/internal/archive/zipmethod"
)

const (
	zipStore     = 0
	zipShrink    = 1
	zipImplode   = 6
	zipDeflate   = 8
	zipDeflate64 = 9
	zipBzip2     = 12
)

// zipFramings has the compression methods that can be read.
var zipFramings = map[uint16]framing{
	zipStore:     framedZipStored,
	zipShrink:    framedZipShrunk,
	zipImplode:   framedZipImploded,
	zipDeflate:   framedZipDeflated,
	zipDeflate64: framedZipDeflate64,
	zipBzip2:     framedZipBzip2,
}

// framing is framedRaw for a method that cannot be read.
func (m *zipMember) framing() framing { return zipFramings[m.method] }

// openZipMember returns a reader that starts with the content of the member at offset.
func (c *cursor) openZipMember(kind framing, offset, size int64) (io.Reader, error) {
	data, flags, err := c.readLocalHeader(offset)
	if err != nil {
		return nil, err
	}
	err = c.skipTo(data)
	if err != nil {
		return nil, err
	}
	switch kind {
	case framedZipDeflated:
		return c.inflate(nil, 0), nil
	case framedZipBzip2:
		return bzip2.NewReader(c), nil
	case framedZipDeflate64:
		return zipmethod.NewDeflate64(c.Reader), nil
	case framedZipShrunk:
		return zipmethod.NewShrink(c.Reader, size), nil
	case framedZipImploded:
		return zipmethod.NewImplode(c.Reader, flags, size), nil
	default:
		return c, nil
	}
}

// endZipMember checks that a member is over once its stated size has been read. A bzip2 reader cannot be
// asked, as it would take what follows for another stream.
func (c *cursor) endZipMember(kind framing, content io.Reader, end int64) error {
	if kind != framedZipStored && kind != framedZipBzip2 {
		n, err := content.Read(c.scratch[:1])
		if n > 0 {
			return corruptf("it inflates past its stated size")
		}
		if !errors.Is(err, io.EOF) {
			return err
		}
	}
	if c.position() > end {
		return overlapsNext()
	}
	return nil
}

func overlapsNext() error { return corruptf("it overlaps what follows it in the zip") }
