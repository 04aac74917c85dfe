package remote

import (
	"crypto/sha256"
	"fmt"
	"path"
	"strings"
)

// These start the names that yarnfs makes at a source. The dot makes Hadoop's input formats and our wildcards skip them.
const (
	asidePrefix  = ".yarnfs-old-"
	uploadPrefix = ".yarnfs-upload-"
	// ProbePrefix is for an empty file that is made only to learn something, and is removed at once.
	ProbePrefix = ".yarnfs-probe-"
)

const asideDigestBytes = 12

// AsidePath is where this version of a file lies once a push has replaced it. It follows from the version,
// so that a reader can find it. It has a folder to itself, whose time says when it was set aside: the file's
// own time is part of its version.
func AsidePath(file Info) string {
	dir, name := path.Split(file.Path)
	digest := sha256.Sum256([]byte(name + "/" + file.Version()))
	return fmt.Sprintf("%s%s%x/%s", dir, asidePrefix, digest[:asideDigestBytes], name)
}

// IsTemporary reports whether a directory's child is no part of its content: an old version, or something that
// yarnfs is about to rename or remove.
func IsTemporary(name string, info Info) bool {
	return IsAsideFolder(name, info) || strings.HasPrefix(name, uploadPrefix) || strings.HasPrefix(name, ProbePrefix)
}

// IsAsideFolder reports whether a directory's child is the folder of an AsidePath.
func IsAsideFolder(name string, info Info) bool {
	digest, found := strings.CutPrefix(name, asidePrefix)
	return found && len(digest) == 2*asideDigestBytes && info.Mode.IsDir()
}
