package archive

import (
	"hash/crc32"
	"path"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
)

// zipNaming gives a member the name that it has under YARN, which unpacks zips and jars with different
// libraries. needed is the header's "version needed to extract".
type zipNaming func(raw, extra []byte, needed, flags uint16) string

func (opt Options) zipNaming() zipNaming {
	if opt.JarName != "" || strings.EqualFold(path.Ext(opt.Name), ".jar") {
		return nameInJar
	}
	return nameInZip
}

func nameInJar(raw, _ []byte, _, _ uint16) string { return string(raw) }

func nameInZip(raw, extra []byte, needed, flags uint16) string {
	// The field holds a version, the CRC of the name that it translates, and the UTF-8.
	field := extraField(extra, extraUnicodePath)
	if flags&zipUTF8 == 0 && len(field) > 5 && field[0] == 1 && le.Uint32(field[1:]) == crc32.ChecksumIEEE(raw) {
		raw = field[5:]
	}
	name := string(raw)
	if !utf8.ValidString(name) {
		name, _ = unicode.UTF8.NewDecoder().String(name) // it replaces, and never fails
		name = strings.ReplaceAll(name, string(utf8.RuneError), "?")
	}
	// Hadoop never sees the host that made the zip. It takes this byte for it, which most writers leave 0.
	if needed>>8&0xf == hostDOS && !strings.Contains(name, "/") {
		return strings.ReplaceAll(name, `\`, "/")
	}
	return name
}

// withoutDetours turns "a/../b" into "b". A name that leads out of the archive keeps a "..", and is refused.
func withoutDetours(name string) string {
	if !strings.Contains(name, "..") {
		return name
	}
	return path.Clean(strings.TrimLeft(name, "/"))
}
