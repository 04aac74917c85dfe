package archive

import (
	"io"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

const (
	zipCentralMagic = "PK\x01\x02"
	zipLocalMagic   = "PK\x03\x04"
	zipCentralSize  = 46
	zipLocalSize    = 30
	// maxZipLocalHeader has a name and an extra field of the greatest length.
	maxZipLocalHeader = zipLocalSize + 2*0xffff

	zipEncrypted     = 1 << 0
	zipHasDescriptor = 1 << 3
	zipUTF8          = 1 << 11

	hostDOS  = 0
	hostUnix = 3

	unixTypeMask = 0o170000
	unixSymlink  = 0o120000

	extraZip64       = 0x0001
	extraPKWareUnix  = 0x000d
	extraTimestamp   = 0x5455
	extraOldUnix     = 0x5855
	extraUnicodePath = 0x7075

	// dosTime2038 is 18 January 2038, from when unzip takes a 32-bit Unix time as unsigned.
	dosTime2038 = 0x74320000
)

// zipMember is a record of the central directory, which archive/zip reads but
// does not show in full: it hides the offset of the local header.
type zipMember struct {
	name, target string
	// offset is that of the local header, and end is where the member must have ended.
	offset, end      int64
	size, packedSize int64
	seconds          int64
	crc              uint32
	node             nodeID
	inode            inodeID
	nameLength       uint16 // as it is stored
	method           uint16
	kind             filetree.Kind
	encrypted        bool
	hasDescriptor    bool
	wanted           bool
}

// readCentralHeader reads the record at the cursor.
func (c *cursor) readCentralHeader(naming zipNaming) (zipMember, error) {
	header := c.scratch[:zipCentralSize]
	if _, err := io.ReadFull(c, header); err != nil {
		return zipMember{}, err
	}
	if string(header[:4]) != zipCentralMagic {
		return zipMember{}, corruptf("bad signature")
	}
	nameLength, extraLength := int(le.Uint16(header[28:])), int(le.Uint16(header[30:]))
	variable := c.scratch[zipCentralSize:][:nameLength+extraLength+int(le.Uint16(header[32:]))]
	if _, err := io.ReadFull(c, variable); err != nil {
		return zipMember{}, err
	}
	name, extra := variable[:nameLength], variable[nameLength:][:extraLength]

	host, flags, mode := header[5], le.Uint16(header[8:]), le.Uint16(header[40:])
	m := zipMember{
		name:          naming(name, extra, le.Uint16(header[6:]), flags),
		nameLength:    uint16(nameLength),
		hasDescriptor: flags&zipHasDescriptor != 0,
		encrypted:     flags&zipEncrypted != 0,
		method:        le.Uint16(header[10:]),
		seconds:       c.zipSeconds(le.Uint32(header[12:]), extra),
		crc:           le.Uint32(header[16:]),
		packedSize:    int64(le.Uint32(header[20:])),
		size:          int64(le.Uint32(header[24:])),
		offset:        int64(le.Uint32(header[42:])),
	}
	wide := extraField(extra, extraZip64)
	for _, value := range []*int64{&m.size, &m.packedSize, &m.offset} {
		if *value == inZip64 && len(wide) >= 8 {
			*value, wide = int64(min(le.Uint64(wide), maxOffset)), wide[8:]
		}
	}
	switch {
	case strings.HasSuffix(m.name, "/"):
		m.kind = filetree.Directory
	case host == hostUnix && mode&unixTypeMask == unixSymlink && m.size > 0 && m.size <= maxPath:
		m.kind = filetree.Symlink
	}
	return m, nil
}

func extraField(extra []byte, tag uint16) []byte {
	for len(extra) >= 4 {
		end := 4 + int(le.Uint16(extra[2:]))
		if end > len(extra) {
			break
		}
		if le.Uint16(extra) == tag {
			return extra[4:end]
		}
		extra = extra[end:]
	}
	return nil
}

// zipSeconds chooses a member's modification time as unzip does.
func (c *cursor) zipSeconds(dos uint32, extra []byte) int64 {
	var unix []byte
	if field := extraField(extra, extraTimestamp); len(field) >= 5 && field[0]&1 != 0 {
		unix = field[1:]
	} else if field := extraField(extra, extraOldUnix); len(field) >= 8 {
		unix = field[4:]
	} else if field := extraField(extra, extraPKWareUnix); len(field) >= 8 {
		unix = field[4:]
	}
	if unix != nil && (le.Uint32(unix) < 1<<31 || dos >= dosTime2038) {
		return int64(le.Uint32(unix))
	}
	if c.lastSeconds == 0 || dos != c.lastDOSTime {
		c.lastDOSTime, c.lastSeconds = dos, dosSeconds(dos)
	}
	return c.lastSeconds
}

func dosSeconds(dos uint32) int64 {
	bits := func(shift, width int) int { return int(dos>>shift) & (1<<width - 1) }
	return time.Date(1980+bits(25, 7), time.Month(bits(21, 4)), bits(16, 5),
		bits(11, 5), bits(5, 6), 2*bits(0, 5), 0, time.Local).Unix()
}

// readLocalHeader returns the offset of a member's data, and its flags. The lengths
// of name and extra field often differ from those in the central directory.
func (c *cursor) readLocalHeader(offset int64) (data int64, flags uint16, err error) {
	if err := c.skipTo(offset); err != nil {
		return 0, 0, err
	}
	header, err := c.Peek(zipLocalSize)
	if err != nil {
		return 0, 0, err
	}
	if string(header[:4]) != zipLocalMagic {
		return 0, 0, corruptf("no local header at byte %d", offset)
	}
	return offset + zipLocalSize + int64(le.Uint16(header[26:])) + int64(le.Uint16(header[28:])), le.Uint16(header[6:]), nil
}
