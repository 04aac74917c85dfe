package prepare

import (
	"fmt"
	"os"
	"path"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

const maxSymlinkHops = 40 // as in the kernel

var (
	// otherArchiveSuffixes end the names of the archives that YARN does not unpack.
	otherArchiveSuffixes = []string{
		".tar.bz2", ".tbz", ".tbz2", ".tar.xz", ".txz", ".tar.zst", ".tar.zstd", ".tzst", ".tar.lz4", ".tar.lzma", ".tar.z", ".7z", ".rar",
	}
	// systemDirs hold what the operating system installs, and so what the nodes are likely to have too.
	systemDirs = []string{"/bin/", "/dev/", "/etc/", "/lib", "/sbin/", "/usr/bin/", "/usr/lib", "/usr/sbin/", "/usr/share/"}
)

// looksLikeArchive reports whether a user is likely to expect a file of this name to be unpacked.
func looksLikeArchive(name string) bool {
	endsIn := func(suffix string) bool { return strings.HasSuffix(strings.ToLower(name), suffix) }
	return archive.FormatOf(name) != archive.Plain || slices.ContainsFunc(otherArchiveSuffixes, endsIn)
}

// warningsOf tells what a job will not find in an archive.
func warningsOf(ix *archive.Index) []string { return append(ix.Warnings(), linkWarning(ix)...) }

// linkWarning tells of symlinks that lead to files which were left behind on the packer's machine: a virtual
// environment's Python, or the blobs of a model's snapshot. Many sound archives have a stray one, so it speaks only
// if half of the symlinks dangle, or one that stands for a program.
func linkWarning(tree *archive.Index) []string {
	var links, dangling int
	var example filetree.ID
	isProgram := func(id filetree.ID) bool { return tree.Entry(tree.Entry(id).Parent).Name == "bin" }
	for id := range filetree.ID(tree.Len()) {
		if tree.Entry(id).Kind != filetree.Symlink {
			continue
		}
		links++
		if _, dangles := endOfLink(tree, id); dangles {
			dangling++
			if dangling == 1 || isProgram(id) && !isProgram(example) {
				example = id
			}
		}
	}
	if dangling == 0 || 2*dangling < links && !isProgram(example) {
		return nil
	}
	end, _ := endOfLink(tree, example)
	return []string{fmt.Sprintf("the archive has symlinks to files that it does not hold (%d of %d), such as %.300q to %.300q. "+
		"They dangle on a node that lacks those files; pack the files too, or install them on every node",
		dangling, links, tree.Path(example), end)}
}

// endOfLink follows a symlink within the tree. If it dangles, end is the last target on the way.
func endOfLink(tree filetree.Tree, link filetree.ID) (end string, dangles bool) {
	at, rest := tree.Entry(link).Parent, tree.Entry(link).Name
	for hops := 0; rest != ""; {
		var name string
		name, rest, _ = strings.Cut(rest, "/")
		child, found := tree.Lookup(at, name)
		switch {
		case name == "" || name == ".":
		case name == ".." && at != 0:
			at = tree.Entry(at).Parent
		case !found || hops == maxSymlinkHops:
			return end, true
		case tree.Entry(child).Kind != filetree.Symlink:
			at = child
		default:
			hops++
			end = tree.Entry(child).Target
			rest = end + "/" + rest
			if path.IsAbs(end) {
				return end, !isSystemFile(path.Clean(rest))
			}
		}
	}
	return "", false
}

// isSystemFile takes this machine for an example of the nodes.
func isSystemFile(name string) bool {
	if !slices.ContainsFunc(systemDirs, func(dir string) bool { return strings.HasPrefix(name, dir) }) {
		return false
	}
	_, err := os.Stat(name)
	return err == nil
}
