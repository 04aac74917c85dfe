package archive

import (
	"context"
	"slices"
	"strings"
)

// Format is how a source is packed. Its values are part of the encoded index.
type Format uint8

// The formats. Plain is anything that is not an archive.
const (
	Plain Format = iota
	Zip
	Tar
	TarGzip
)

// traits is what the code outside a format's own files needs to know of it.
type traits struct {
	// suffixes are the endings of its names, in lower case.
	suffixes []string
	// index reads an archive.
	index func(ctx context.Context, in Input, size int64, opt Options) (*builder, error)
	// needsPass says that index reads through the archive, since it has no directory of its own.
	needsPass bool
	// hasWindows says that the archive is one compressed stream, which can be entered in the middle
	// only with a window from the index.
	hasWindows bool
}

// formats is the one list of archive formats.
var formats = [...]traits{
	Plain:   {},
	Zip:     {suffixes: []string{".zip", ".jar"}, index: readZip},
	Tar:     {suffixes: []string{".tar"}, index: scanTar, needsPass: true},
	TarGzip: {suffixes: []string{".tar.gz", ".tgz"}, index: scanTarGzip, needsPass: true, hasWindows: true},
}

// FormatOf applies YARN's rule, which looks at the name and never at the bytes.
func FormatOf(basename string) Format {
	name := strings.ToLower(basename)
	for format, t := range formats {
		if slices.ContainsFunc(t.suffixes, func(suffix string) bool { return strings.HasSuffix(name, suffix) }) {
			return Format(format)
		}
	}
	return Plain
}

// Suffixes lists the endings of archives' names, for a message.
func Suffixes() string {
	var all []string
	for _, t := range formats {
		all = append(all, t.suffixes...)
	}
	last := len(all) - 1
	return strings.Join(all[:last], ", ") + " and " + all[last]
}

// NeedsPass reports whether indexing reads through the archive, which makes the index worth publishing.
func (f Format) NeedsPass() bool { return formats[f].needsPass }

// HasWindows reports whether reading from the middle of an archive needs a window from its whole
// index. The pass over such an archive decompresses all of it, and so can unpack it on the way.
func (f Format) HasWindows() bool { return formats[f].hasWindows }

// Index reads an archive of this size, and makes its index. The same input gives the same index.
func (f Format) Index(ctx context.Context, in Input, size int64, opt Options) (*Index, error) {
	if size <= 0 {
		return nil, corruptf("the file is empty")
	}
	b, err := formats[f].index(ctx, in, size, opt)
	if err != nil {
		return nil, err
	}
	ix, err := b.finish()
	if err != nil || !f.NeedsPass() {
		return ix, err
	}
	return ix, ix.EncodeTable(opt.Encoded, opt.Version)
}
