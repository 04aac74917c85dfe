package sidecar

import (
	"context"

	"github.com/yarnfs/yarnfs/internal/remote"
)

// FindWindows describes the published index of an archive that is being read, also after a push has set both
// aside. It need not be trusted, since the reader has each window's checksum.
func FindWindows(ctx context.Context, src remote.FS, archive remote.Info) (remote.Info, error) {
	// Both are asked for at once, because a job waits.
	aside := make(chan *remote.Info, 1)
	go func() {
		defer close(aside)
		info, err := src.Stat(ctx, Index.Path(remote.AsidePath(archive)))
		if err == nil {
			aside <- &info
		}
	}()
	beside, err := src.Stat(ctx, Index.Path(archive.Path))
	if found := <-aside; found != nil {
		return *found, nil
	}
	return beside, err
}
