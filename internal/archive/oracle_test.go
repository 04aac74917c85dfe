package archive

import (
	"bytes"
	"flag"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/yarnfs/yarnfs/internal/filetree"
)

var seed = flag.Uint64("seed", 1, "seed of the random trees and ranges")

const (
	gitArchive = `export GIT_DIR=$A.git GIT_WORK_TREE=. GIT_CONFIG_GLOBAL=/dev/null GIT_COMMITTER_DATE='1500000001 +0000'
		git init -q; git add -A; git -c user.name=t -c user.email=t@example.com commit -qm t; git archive -o $A HEAD`
	pythonTar = `python3 -c 'import sys, tarfile
with tarfile.open(sys.argv[1], "w:gz", compresslevel=1) as t: t.add(".")' $A`
	// pythonZip stores symlinks as conda-pack does, and no directories.
	pythonZip = `python3 -c 'import os, sys, zipfile
with zipfile.ZipFile(sys.argv[1], "w", zipfile.ZIP_DEFLATED) as z:
  z.comment = b"a comment"
  for top, _, names in os.walk("."):
    for path in (os.path.join(top, name)[2:] for name in names):
      if os.path.islink(path):
        link = zipfile.ZipInfo(path); link.external_attr = 0o120777 << 16
        z.writestr(link, os.readlink(path), zipfile.ZIP_DEFLATED)
      else: z.write(path)' $A`
	withShebang = `; { printf '#!/usr/bin/env python3\n'; cat $A; } > $A.new; mv $A $A.bare; mv $A.new $A`
)

func TestArchivesOfRealTools(t *testing.T) {
	t.Parallel()
	short, large, sparse := treeTraits{shortNames: true}, treeTraits{large: maxWholeStored + 1}, treeTraits{sparse: true}
	// A zip's names follow YARN and not unzip where they are not UTF-8, or have backslashes.
	largeUTF8 := treeTraits{large: large.large, utf8Only: true}
	utf8, spans := treeTraits{utf8Only: true}, treeTraits{large: 2 * spanTarget}
	for n, tc := range []struct {
		name, tools, script string
		traits              treeTraits
	}{
		{"gnu.tar", "tar", "tar --format=gnu -cf $A .", large},
		{"gnu.tgz", "tar", "tar --format=gnu -czf $A .", spans},
		{"pax.tgz", "tar", "tar --format=pax -czf $A .", treeTraits{}},
		{"ustar.tar", "tar", "tar --format=ustar -cf $A .", short},
		{"v7.tar", "tar", "tar --format=v7 -cf $A .", short},
		{"label.tar", "tar", "tar -V label -cf $A .", short},
		{"incremental.tar", "tar", "tar -g $A.snar -cf $A .", short},
		{"twice.tgz", "tar", "tar -cf $A.tar .; tar -rf $A.tar .; gzip -1 < $A.tar > $A", treeTraits{}},
		{"sparse-gnu.tgz", "tar", "tar --format=gnu -Sczf $A .", sparse},
		{"sparse-oldgnu.tar", "tar", "tar --format=oldgnu -Scf $A .", sparse},
		{"sparse-0.0.tar", "tar", "tar --format=pax --sparse-version=0.0 -Scf $A .", sparse},
		{"sparse-0.1.tar", "tar", "tar --format=pax --sparse-version=0.1 -Scf $A .", sparse},
		{"sparse-1.0.tgz", "tar", "tar --format=pax --sparse-version=1.0 -Sczf $A .", sparse},
		{"bsdtar-padded.tgz", "bsdtar", "bsdtar -czf - . | cat > $A", treeTraits{sparse: true, utf8Only: true}},
		{"pigz.tgz", "pigz", "tar -c . > $A.tar; pigz -C comment -c $A.tar > $A", spans},
		{"pigz-independent.tgz", "pigz", "tar -c . | pigz -i > $A", spans},
		{"pigz-stored.tgz", "pigz", "tar -c . | pigz -0 > $A", spans},
		{"small-members.tgz", "tar", "{ gzip < /dev/null; tar -c . | split -b 65000 --filter 'gzip -1; gzip < /dev/null'; } > $A", spans},
		{"large-members.tgz", "tar", "{ tar -c . | split -b 400001 --filter 'gzip -1'; head -c 5000 /dev/zero; } > $A", spans},
		{"git.tar.gz", "git", gitArchive, treeTraits{}},
		{"python.tgz", "python3", pythonTar, treeTraits{}},

		{"info.zip", "zip", "zip -qry $A .", largeUTF8},
		{"stored.zip", "zip", "zip -qry0 $A .", largeUTF8},
		{"dos-times.zip", "zip", "zip -qryXD $A .", utf8},
		{"zip64.zip", "zip", "zip -qry -fz $A .", utf8},
		{"streamed.zip", "zip", "zip -qr - . | cat > $A", treeTraits{utf8Only: true, noSymlinks: true}},
		{"standard-input.zip", "zip", "seq 9999 | zip -q | cat > $A", utf8},
		{"shebang.zip", "zip", "zip -qry0 $A ." + withShebang, largeUTF8},
		{"shebang-zip64.zip", "zip", "zip -qry -fz $A ." + withShebang, utf8},
		{"shebang-adjusted.zip", "zip", "zip -qry $A ." + withShebang + "; zip -qA $A", utf8},
		{"bsdtar.zip", "bsdtar", "bsdtar --format zip -cf - . | cat > $A", utf8},
		{"git.zip", "git", gitArchive, utf8},
		{"python.zip", "python3", pythonZip, utf8},
		// unzip garbles a jar's UTF-8 names, which it takes for a DOS code page.
		{"jdk.jar", "jar", "find . -depth -name 'Ü*' -exec rm -r {} +; jar cfM $A .", treeTraits{utf8Only: true, noSymlinks: true}},
	} {
		t.Run(tc.name, func(t *testing.T) {
			t.Parallel()
			needTools(t, tc.tools)
			archive := filepath.Join(t.TempDir(), tc.name)
			shell(t, randomTree(t, seeded(*seed<<8+uint64(n)), tc.traits), archive, tc.script)
			ix := compareWithTool(t, archive)
			if hole, ok := ix.Lookup(0, "hole"); ok {
				if first, end := ix.Covering(hole, 0, maxOffset); first != end {
					t.Errorf("a hole needs the chunks [%d, %d)", first, end)
				}
			}
		})
	}
}

// compareWithTool holds every way of reading an archive to what tar or unzip makes of it.
func compareWithTool(t *testing.T, archive string) *Index {
	t.Helper()
	format := FormatOf(archive)
	script := map[Format]string{
		Tar:     "tar --delay-directory-restore -xf $A",
		TarGzip: "gzip -dc $A | tar --delay-directory-restore -x",
		// A prefix stops some builds of unzip. Status 1 is a warning.
		Zip: "if [ -e $A.bare ]; then A=$A.bare; fi; unzip -qo $A || [ $? = 1 ]",
	}[format]
	needTools(t, "tar", "unzip")
	oracle, unpacked := t.TempDir(), t.TempDir()
	shell(t, oracle, archive, script)
	want := listDisk(t, oracle)

	data, err := os.ReadFile(archive)
	check(t, err)
	in := inputOf(data)
	var unpack Unpacker
	if format.HasWindows() {
		unpack = diskUnpacker{unpacked}
	}
	built, err := build(format, in, Options{}, unpack)
	check(t, err)
	ix, err := decode(in.index, len(data), Limits{})
	check(t, err)
	sameIndex(t, ix, built)

	got := list(t, ix, in)
	for path, it := range want {
		// The tools leave the present time on implied directories, and unzip on symlinks.
		if it.kind != filetree.Regular && time.Since(time.Unix(0, it.modTime)).Abs() < time.Hour {
			it.modTime = got[path].modTime
		}
		if it.kind == filetree.Directory { // some file systems do not count their links
			it.links = got[path].links
		}
		if format == Zip && it.kind == filetree.Symlink && !exists(filepath.Join(oracle, path)) {
			it.kind = filetree.Regular
		}
		want[path] = it
	}
	sameListing(t, got, want)
	checkRanges(t, seeded(*seed), ix, in, want)

	if format.HasWindows() {
		sameListing(t, regularFiles(listDisk(t, unpacked)), regularFiles(want))
		if _, again := mustBuild(t, format, data); !bytes.Equal(again.index, in.index) {
			t.Error("a second scan gave another index")
		}
	}
	return built
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

func regularFiles(l listing) listing {
	l = maps.Clone(l)
	for path, it := range l {
		it.modTime = 0
		l[path] = it
		if it.kind != filetree.Regular {
			delete(l, path)
		}
	}
	return l
}

func sameIndex(t testing.TB, got, want *Index) {
	t.Helper()
	if got.Len() != want.Len() || got.Chunks() != want.Chunks() || got.Size() != want.Size() || got.Format() != want.Format() {
		t.Fatal("the indexes differ in size or format")
	}
	for id := range filetree.ID(want.Len()) {
		if got.Entry(id) != want.Entry(id) {
			t.Fatalf("got %+v, want %+v", got.Entry(id), want.Entry(id))
		}
	}
	for n := range want.Chunks() {
		if got.Chunk(n) != want.Chunk(n) {
			t.Fatalf("got %+v, want %+v", got.Chunk(n), want.Chunk(n))
		}
	}
}

func compareBytesWithTool(t *testing.T, name string, data []byte) *Index {
	t.Helper()
	archive := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(archive, data, 0o644))
	return compareWithTool(t, archive)
}

func wantWarning(t *testing.T, ix *Index, words string) {
	t.Helper()
	if all := strings.Join(ix.Warnings(), "\n"); !strings.Contains(all, words) {
		t.Errorf("the warnings %q do not mention %q", all, words)
	}
}
