package resolve

import (
	"context"
	"fmt"
	"io/fs"
	"testing"

	"github.com/yarnfs/yarnfs/internal/archive"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/testing/check"
)

// endless has so many directories in each directory.
type endless struct {
	remote.Reader
	width, listings int
}

func (e *endless) List(_ context.Context, dir string) (map[string]remote.Info, error) {
	e.listings++
	children := map[string]remote.Info{}
	for n := range e.width {
		children[fmt.Sprint(n)] = remote.Info{Path: fmt.Sprint(dir, "/", n), Mode: fs.ModeDir}
	}
	return children, nil
}

func TestAListingIsRefusedAtTheDirectoryThatPassesTheLimit(t *testing.T) {
	source := &endless{width: 40}
	_, err := List(t.Context(), remote.FS{Reader: source}, remote.Info{Path: "/top", Mode: fs.ModeDir}, 100)
	check.Error(t, err, archive.ErrLimit)
	check.Equal(t, "directories listed", source.listings, 3)
}
