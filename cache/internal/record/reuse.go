package record

import (
	"strings"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/resolve"
)

// MayReuse reports whether an item may take bytes from another. The checksums that match them up stop accidents
// and not forgery, so both must be in one scope, and their sources must be files of one owner.
func (s *Spec) MayReuse(other *Spec) bool {
	return s.Visibility == other.Visibility && s.User == other.User && s.App == other.App && s.Reader == other.Reader &&
		s.Source.Owner == other.Source.Owner && s.Source.Owner != "" && s.fileSystem() == other.fileSystem() &&
		!s.Source.Mode.IsDir() && !other.Source.Mode.IsDir()
}

// fileSystem returns the real URL without its path. An owner's name means nothing on another file system.
func (s *Spec) fileSystem() string {
	url := s.SourceURL()
	_, rest, _ := strings.Cut(url, "://")
	host, _, _ := strings.Cut(rest, "/")
	return url[:len(url)-len(rest)+len(host)]
}

// MayBeTwin reports whether two items would have the same tree, if their sources had the same checksum.
func (s *Spec) MayBeTwin(other *Spec) bool {
	switch {
	case s.Source.Size != other.Source.Size || s.Format() != other.Format():
		return false
	case s.Format() == archive.Plain:
		return true
	case s.IsPatternJar() || other.IsPatternJar():
		return s.Type == other.Type && s.Pattern == other.Pattern && s.Name == other.Name
	}
	return resolve.IsJar(s.Name) == resolve.IsJar(other.Name) // a jar's members are named by other rules
}

// IsPatternJar reports whether the tree has the members that match a pattern, and the whole jar.
func (s *Spec) IsPatternJar() bool { return s.Type == resource.Pattern && resolve.IsJar(s.Name) }
