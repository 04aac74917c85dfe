package archive

import (
	"archive/tar"
	"archive/zip"
	"bytes"
	"fmt"
	"hash/crc32"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

// This file has the archives of TestSameFilesAsHadoop.

var script = []byte("#!/bin/sh\n# This script is longer than a local header.\nexec java -jar $0\n")

// madeBy returns what a script writes to $A, in a folder with the files f and d/g.
func madeBy(t *testing.T, commands string) []byte {
	archive := filepath.Join(t.TempDir(), "a.out")
	shell(t, t.TempDir(), archive, "mkdir d; seq 2000 > f; echo g > d/g; "+commands)
	data, err := os.ReadFile(archive)
	check(t, err)
	return data
}

func oddZipNames(t *testing.T) []oddArchive {
	unix := func(h *zip.FileHeader) { h.SetMode(0o644) }
	unicodePath := func(of, name string) func(*zip.FileHeader) {
		return withExtra(extraUnicodePath, append(le.AppendUint32([]byte{1}, crc32.ChecksumIEEE([]byte(of))), name...))
	}
	return []oddArchive{
		{name: "dos-backslashes.zip", data: zipOf(t, file(`d\`, ""), file(`d\e\f`, "f"), file(`g/h\i`, "i"))},
		{name: "unix-backslashes.zip", data: zipWith(t, unix, file(`pkg\m.py`, "m"), file(`g/h\i`, "i"))},
		{name: "unix-reader.zip", data: zipWith(t, func(h *zip.FileHeader) { h.ReaderVersion = hostUnix<<8 | 20 }, file(`a\b`, "b"))},
		{name: "unflagged-utf8.zip", data: zipOf(t, file("Üñï/日本", "a"), file("tab\tand\nline", "b"))},
		{name: "code-pages.zip", data: zipOf(t, file("caf\xe9.txt", "a"), file("\x8e\x99/x", "b"), file("\xe6\x97x\xf0\x9f\x98", "c"), file("\xd6\xd0\xce\xc4", "d"))},
		{name: "unicode-path.zip", data: zipWith(t, unicodePath("\x84", `ä\b`), file("\x84", "a"))},
		{name: "stale-unicode-path.zip", data: zipWith(t, unicodePath("other", "ä"), file("a", "a"))},
		{name: "absolute.zip", data: zipOf(t, directory("/"), file("/etc/a", "a"), file("//b", "b"), file(`C:\c`, "c"))},
		{name: "dots.zip", data: zipOf(t, directory("./"), file("./a//./x", "x"), file("a/../b", "b"), file("..c/d..", "d"))},
		{name: "outside.zip", data: zipOf(t, file("a/x", ""), file("/a/../../b", "b")), hadoopRefuses: true, refusal: "unsafe"},
		{name: "duplicates.zip", data: zipOf(t, file("a", "old"), file("./a", "newer"), symlink("b", "a"), file("b", "b"))},
		{name: "odd-directories.zip", data: zipOf(t, directory("../"), file("a", "a"), directory("a/"), directory("a/b/"), directory("c/"), file("c", "c"))},
		{name: "good-links.zip", links: []string{"lib64", "so", "bin/python", "bin/python3"}, data: zipOf(t,
			symlink("so", "lib64/../lib/x.so"), file("lib/x.so", "x"), symlink("lib64", "lib/"),
			symlink("bin/python", "/usr/bin/python3"), symlink("bin/python3", "python"))},
		{name: "bad-links.zip", data: zipOf(t, file("f", "f"),
			symlink("dangling.z", "nowhere"), symlink("chain", "dangling.z"), symlink("loop", "loop"), symlink("d/up", ".."),
			symlink("out", "../f"), symlink("absolute", "/home/me/f"), symlink("through", "f/"),
			symlink("nul", "a\x00b"), symlink("long", strings.Repeat("n", 5000)), symlink("blank", ""))},
	}
}

// relisted gives a zip another central directory, made from the records of its own.
func relisted(data []byte, order ...int) []byte {
	end := bytes.Clone(data[len(data)-zipEndSize:])
	start := le.Uint32(end[16:])
	records := bytes.Split(data[start:len(data)-zipEndSize], []byte(zipCentralMagic))[1:]
	out := bytes.Clone(data[:start])
	for _, n := range order {
		out = append(append(out, zipCentralMagic...), records[n]...)
	}
	le.PutUint16(end[8:], uint16(len(order)))
	le.PutUint16(end[10:], uint16(len(order)))
	le.PutUint32(end[12:], uint32(len(out))-start)
	return append(out, end...)
}

func oddZipLayouts(t *testing.T) []oddArchive {
	plain := zipOf(t, file("a", "a"), file("d/b.z", "b"))
	// far keeps the members before it out of the tail, where every local header is checked.
	far := file("far", strings.Repeat("x", 2*zipTailSize))
	// Hadoop skips a record's least length for each member that it has met, and must then find the end record.
	comment := strings.Repeat("c", zipCentralSize)
	three := zipWith(t, func(h *zip.FileHeader) { h.Comment = comment }, file("a", "a"), file("hidden", "h"), far)
	var streamed bytes.Buffer
	w := zip.NewWriter(&streamed)
	for _, m := range []member{file("a", "a"), file("empty", ""), file("c", "c")} {
		body, err := w.CreateHeader(&zip.FileHeader{Name: m.name, Method: zip.Deflate, Comment: comment})
		check(t, err)
		_, err = io.WriteString(body, m.content)
		check(t, err)
	}
	check(t, w.Close())
	padded := withExtra(0xd935, make([]byte, 100))
	return []oddArchive{
		{name: "empty.zip", data: zipOf(t)},
		{name: "between.zip", data: slices.Concat(script, plain, []byte("\n"))},
		{name: "large-between.zip", data: slices.Concat(script, zipOf(t, file("a", "a"), far), script)},
		{name: "padded.zip", data: slices.Concat(plain, make([]byte, 1<<20))},
		{name: "zip64-between.zip", data: slices.Concat(script, madeBy(t, "zip -qr -fz $A ."), script)},
		{name: "descriptors.zip", data: streamed.Bytes()},
		{name: "zip64-descriptor.zip", data: madeBy(t, "zip -q < f | cat > $A")},
		{name: "aligned.zip", data: zipWith(t, padded, file("a", "a"), file("b", "b"), far)},
		{name: "reordered.zip", data: relisted(zipOf(t, file("a", "old"), file("a", "new")), 1, 0)},
		{name: "joined.zip", data: slices.Concat(plain, zipOf(t, file("c", "c"))), refusal: "joined"},
		{name: "unlisted-first.zip", data: relisted(three, 1, 2), refusal: "does not list"},
		{name: "unlisted.zip", data: relisted(three, 0, 2), refusal: "does not list"},
		{name: "unlisted-last.zip", data: relisted(streamed.Bytes(), 0, 1), refusal: "does not list"},
		{name: "renamed.zip", data: bytes.Replace(plain, []byte("d/b.z"), []byte("d/c.z"), 1), refusal: `calls it "d/c.z"`},
		{name: "resized.zip", data: flipped(plain, bytes.LastIndex(plain, []byte(zipCentralMagic))+24), refusal: "another size"},
		{name: "cut-directory.zip", data: plain[:len(plain)-zipEndSize], hadoopRefuses: true, refusal: "truncated"},
	}
}

func oddZipMethods(t *testing.T) []oddArchive {
	deflate64, _ := sevenZip(t)
	python := func(method string) []byte {
		return madeBy(t, `seq 200000 > f; : > e; python3 -c 'import sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w", zipfile.`+method+`, compresslevel=1) as z:
  for name in "f", "e", "d", "d/g": z.write(name)' $A`)
	}
	return []oddArchive{
		{name: "bzip2.zip", data: python("ZIP_BZIP2")},
		{name: "lzma.zip", data: python("ZIP_LZMA"), hadoopRefuses: true, refusal: "method 14"},
		{name: "deflate64.zip", data: deflate64},
		{name: "small-methods.zip", data: packedZip(t, smallMembers(t)...)},
		{name: "large-methods.zip", data: packedZip(t, largeMembers()...)},
	}
}

func oddJars(t *testing.T) []oddArchive {
	jar := zipOf(t, file("META-INF/MANIFEST.MF", "Manifest-Version: 1.0\n"), file("lib/a.z", "a"), file("other", "o"),
		file(`conf\b`, "b"), file("lib/../c", "c"), symlink("lib/link", "../other"), file("lib/Üñï", "u"))
	return []oddArchive{
		{name: "names.jar", data: jar, links: []string{"lib/link"}},
		{name: "unicode-path.jar", data: zipWith(t,
			withExtra(extraUnicodePath, append(le.AppendUint32([]byte{1}, crc32.ChecksumIEEE([]byte("a"))), "ä"...)), file("a", "a"))},
		{name: "pattern.jar", data: jar},
		{name: "pattern-trailer.jar", data: slices.Concat(jar, script)},
		{name: "pattern-unmatched.jar", data: slices.Concat(script, zipOf(t, file("other", "o")))},
		{name: "text.jar", data: script, refusal: "not a zip"},
	}
}

// reheaded changes the first header of a tar, and mends its checksum.
func reheaded(data []byte, at int, text string) []byte {
	data = bytes.Clone(data)
	copy(data[at:], text)
	copy(data[148:], "        ")
	sum := 0
	for _, c := range data[:tarBlockSize] {
		sum += int(c)
	}
	copy(data[148:], fmt.Sprintf("%06o\x00", sum))
	return data
}

func oddTars(t *testing.T) []oddArchive {
	const ownerAt, typeAt, magicAt = 108, 156, 257
	plain := tarOf(t, file("a", "a"), file("d/b", "b"))
	bare, packed := plain[:len(plain)-2*tarBlockSize], gzipOf(t, plain)
	lone := slices.Concat(bare, make([]byte, tarBlockSize), plain)
	pax := madeBy(t, "mv f Ü; tar --format=pax -cf $A Ü")
	return []oddArchive{
		{name: "empty.tar", data: tarOf(t)},
		{name: "no-end.tar", data: bare},
		{name: "no-end.tgz", data: gzipOf(t, bare)},
		{name: "short-end.tar", data: plain[:len(bare)+100]},
		{name: "half-end.tgz", data: gzipOf(t, plain[:len(bare)+700])},
		{name: "lone-zero-block.tgz", data: gzipOf(t, lone)},
		{name: "lone-zero-block.tar", data: lone, refusal: "bad tar header"},
		{name: "cut-header.tar", data: plain[:1100], refusal: "truncated"},
		{name: "cut-padding.tgz", data: gzipOf(t, bare[:len(bare)-100]), hadoopRefuses: true, refusal: "truncated"},
		{name: "joined.tar", data: slices.Concat(plain, tarOf(t, file("c", "c")))},
		{name: "joined.tgz", data: slices.Concat(gzipOf(t, bare), gzipOf(t, tarOf(t, file("c", "c"))))},
		{name: "trailer.tar", data: slices.Concat(plain, script)},
		{name: "trailer.tgz", data: slices.Concat(packed, script)},
		{name: "one-byte-trailer.tgz", data: slices.Concat(gzipOf(t, bare), []byte("\n"))},
		{name: "zeros.tgz", data: slices.Concat(packed, make([]byte, 10_000))},
		{name: "bad-crc.tgz", data: flipped(packed, len(packed)-5), refusal: "gzip CRC"},
		{name: "gzip.tar", data: packed, hadoopRefuses: true, refusal: "suffix .tar.gz"},
		{name: "bzip2.tar", data: madeBy(t, "tar -cjf $A ."), hadoopRefuses: true, refusal: "not a tar"},
		{name: "bzip2.tgz", data: madeBy(t, "tar -cjf $A ."), hadoopRefuses: true, refusal: "not a gzip"},
		{name: "plain.tgz", data: plain, hadoopRefuses: true, refusal: "suffix .tar"},
		{name: "twice.tgz", data: gzipOf(t, packed), hadoopRefuses: true, refusal: "not a tar"},
		{name: "zip.tgz", data: zipOf(t, file("a.tar.z", string(plain))), refusal: "it is a zip"},
		{name: "names.tar", data: tarOf(t, file("/etc/a", "a"), file("./b//c", "c"), file(`d\e`, "e"), file("caf\xe9", "f"), file("b/c", "new"))},
		{name: "links.tar", data: tarOf(t, file("a", "a"), hardLink("h", "a"), symlink("s", "nowhere"), symlink("t", "/etc"))},
		{name: "dots.tar", data: tarOf(t, file("a/x", ""), file("a/../b", "")), hadoopRefuses: true, refusal: "unsafe"},
		{name: "v7.tar", data: madeBy(t, "ln -s f s; tar --format=v7 -cf $A .")},
		{name: "oldgnu.tgz", data: madeBy(t, "mv f $(printf %0200d 1); tar --format=oldgnu -czf $A .")},
		{name: "v7-directory.tar", data: reheaded(tarOf(t, directory("d/"), file("d/a", "a")), typeAt, "\x00")},
		{name: "unknown-magic.tar", data: reheaded(plain, magicAt, "other")},
		{name: "blank-owner.tar", data: reheaded(plain, ownerAt, "\x00\x00\x00\x00\x00\x00\x00\x00")},
		{name: "wide-owner.tar", data: reheaded(plain, ownerAt, "\x80\x00\x00\x00\x7f\xff\xff\xff")},
		{name: "contiguous.tar", data: tarOf(t, member{tar.TypeCont, "c", "c"})},
		{name: "global-header.tar", data: madeBy(t, "tar --format=pax --pax-option=comment=c -cf $A .")},
		{name: "global-name.tar", data: reheaded(pax, typeAt, "g"), refusal: "global header"},
		{name: "solaris.tar", data: reheaded(pax, typeAt, "X"), refusal: "Solaris"},
	}
}
