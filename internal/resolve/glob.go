package resolve

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"net/url"
	"path"
	"slices"
	"strings"

	"github.com/bmatcuk/doublestar/v4"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/sidecar"
)

// Glob returns the files and directories that a URL stands for, in the order of their paths, and fails if there
// is none. Each element of the path may have Hadoop's * ? [a-z] [^a] {a,b} and \. An element that is the very name
// of a file stands for that file alone. As in a shell, a name that starts with a dot needs a glob that does.
func Glob(ctx context.Context, files remote.Files, location string) ([]remote.File, error) {
	u, err := url.Parse(remote.Join(location))
	if err != nil {
		return nil, err
	}
	// Ask for the whole path first, since the working directory's may look like a glob.
	file, err := files.Stat(ctx, u.String())
	if err == nil {
		return []remote.File{file}, nil
	}
	if !errors.Is(err, fs.ErrNotExist) || !remote.IsGlob(u.Path) {
		return nil, err
	}
	dirs, err := Glob(ctx, files, remote.Join(location, ".."))
	if err != nil {
		return nil, err
	}
	var found []remote.File
	pattern := path.Base(u.Path)
	for _, dir := range dirs {
		if !dir.Mode.IsDir() {
			continue
		}
		matches, err := matchIn(ctx, files, dir.URL, pattern)
		if err != nil {
			return nil, err
		}
		found = append(found, matches...)
		if len(found) > resource.MaxPerLease {
			return nil, fmt.Errorf("%s: %w: it matches more than %d files; name their folder, or pack them in an archive",
				asTyped(u), archive.ErrLimit, resource.MaxPerLease)
		}
	}
	switch {
	case len(found) > 0:
		return found, nil
	case !doublestar.ValidatePattern(pattern):
		return nil, noMatch(asTyped(u) + ": no such file, and as a glob it is malformed: a [ or { is not closed")
	}
	return nil, noMatch(asTyped(u) + ": no such file, and as a glob it matches nothing")
}

// matchIn returns the children of dir that one element of a path stands for.
func matchIn(ctx context.Context, files remote.Files, dir, pattern string) (found []remote.File, err error) {
	file, err := files.Stat(ctx, remote.Join(dir, pattern))
	switch {
	case err == nil:
		return []remote.File{file}, nil
	case !errors.Is(err, fs.ErrNotExist):
		return nil, err
	case !remote.IsGlob(pattern):
		return nil, nil
	case hasTooManyChoices(pattern):
		return nil, fmt.Errorf("the glob %s: %w: its braces give more than %d choices; use several globs", pattern, archive.ErrLimit, maxChoices)
	}
	children, err := files.List(ctx, dir)
	if err != nil {
		return nil, err
	}
	for _, name := range slices.Sorted(maps.Keys(children)) {
		if ctx.Err() != nil {
			return nil, context.Cause(ctx)
		}
		child := children[name]
		hidden := strings.HasPrefix(name, ".") && !strings.HasPrefix(pattern, ".")
		// A URL that ends in * would stand for all of its siblings.
		if hidden || name == "*" || remote.IsTemporary(name, child.Info) || sidecar.Is(name, child.Info) {
			continue
		}
		if matched, _ := doublestar.Match(pattern, name); matched { // Glob reports a malformed one
			found = append(found, child)
		}
	}
	return found, nil
}

// maxChoices bounds the work of a match, which tries each combination of the alternatives in braces.
const maxChoices = 256

// hasTooManyChoices counts somewhat too many where braces are nested.
func hasTooManyChoices(pattern string) bool {
	choices := 1
	for _, group := range strings.Split(pattern, "{")[1:] {
		choices *= strings.Count(group, ",") + 1
		if choices > maxChoices {
			return true
		}
	}
	return false
}

// asTyped spells a URL without percent-encoding, which would hide a glob's characters.
func asTyped(u *url.URL) string { return u.Scheme + "://" + u.Host + u.Path }

// noMatch is fs.ErrNotExist, in other words.
type noMatch string

func (e noMatch) Error() string { return string(e) }
func (noMatch) Unwrap() error   { return fs.ErrNotExist }
