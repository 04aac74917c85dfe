package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/block"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// routerTries bounds the search for a file on a mount point whose order is RANDOM. Each nameservice may have a copy of
// its own there, and each call goes to any of them.
const routerTries = 40

var (
	errMovedAway = fmt.Errorf("%w: it was moved into a folder that is closed to this user", remote.ErrChanged)
	errReplaced  = fmt.Errorf("another file has its path (%w)", fs.ErrNotExist)
)

func (h *hdfsFS) Verify(ctx context.Context, file remote.Info) error {
	ctx, cancel := h.backend.bind(ctx)
	defer cancel(nil)
	_, _, err := h.find(ctx, h.fullRetrier(file.Path), "getFileInfo", file)
	if errors.Is(err, remote.ErrChanged) {
		for _, key := range h.backend.locations.Keys() {
			if key.fileVersion == h.fileKey(file).fileVersion {
				h.backend.locations.Remove(key)
			}
		}
	}
	return remote.OpError("verify", h.url(file.Path), err)
}

// find returns the path at which this version of a file is now, and what method says of it there. That is the file's own
// path, which a Router can resolve and the audit log can show, unless the file has been renamed.
func (h *hdfsFS) find(ctx context.Context, retries *retrier, method string, file remote.Info) (string, wire.Message, error) {
	name := file.Path
	status, err := h.statusAt(ctx, retries, method, name, file)
	if closed := errors.Is(err, fs.ErrPermission); closed || errors.Is(err, fs.ErrNotExist) {
		refusal := err
		name, status, err = h.findElsewhere(ctx, retries, method, file)
		if closed && (errors.Is(err, fs.ErrNotExist) || errors.Is(err, errMovedAway)) {
			err = refusal
		}
	}
	if err != nil {
		return "", nil, remote.GoneIfMissing(err)
	}
	now, err := infoOf(file.Path, status)
	if err != nil {
		return "", nil, err
	}
	return name, status, remote.SameContent(file, now)
}

// statusAt gives errReplaced if name is another file's.
func (h *hdfsFS) statusAt(ctx context.Context, retries *retrier, method, name string, file remote.Info) (wire.Message, error) {
	status, err := h.getStatus(ctx, retries, method, name)
	if err == nil && status.Uint(statusFileID) != file.FileID {
		return nil, errReplaced
	}
	return status, err
}

func (h *hdfsFS) findElsewhere(ctx context.Context, retries *retrier, method string, file remote.Info) (string, wire.Message, error) {
	router, err := h.isRouter(ctx, retries)
	if err != nil {
		return "", nil, err
	}
	if router {
		return h.findBehindRouter(ctx, retries, file)
	}
	// A snapshot's file shares its inode with the live one, and a raw path gives other bytes than the inode does.
	if strings.Contains(file.Path+"/", "/.snapshot/") || strings.HasPrefix(file.Path, "/.reserved/") || file.FileID == 0 {
		return "", nil, fs.ErrNotExist
	}
	name := "/.reserved/.inodes/" + strconv.FormatUint(file.FileID, 10)
	status, err := h.getStatus(ctx, retries, method, name)
	if errors.Is(err, fs.ErrPermission) {
		err = errMovedAway
	}
	return name, status, err
}

// findBehindRouter can follow only the rename that a push makes. A Router sends every inode path to its default
// nameservice, where the same number is another file's.
func (h *hdfsFS) findBehindRouter(ctx context.Context, retries *retrier, file remote.Info) (string, wire.Message, error) {
	// Where a path has several nameservices and one is down, getFileInfo says that the file is missing. This call does not.
	const method = "getLocatedFileInfo"
	aside := remote.AsidePath(file)
	status, err := h.statusAt(ctx, retries, method, aside, file)
	if !errors.Is(err, fs.ErrNotExist) {
		return aside, status, err
	}
	for range routerTries {
		if status, err = h.statusAt(ctx, retries, method, file.Path, file); !errors.Is(err, errReplaced) {
			break
		}
	}
	return file.Path, status, err
}

// checkPool guards against a proxy for several nameservices that isRouter does not recognise.
// A file that has been renamed must lie in the block pool in which it was seen at its own path.
func (h *hdfsFS) checkPool(file remote.Info, foundAt string, blocks []*block.Block) error {
	if len(blocks) == 0 {
		return nil
	}
	version, pool := h.fileKey(file).fileVersion, blocks[0].Pool
	if foundAt == file.Path {
		h.backend.pools.Put(version, pool)
	} else if seen, known := h.backend.pools.Get(version); known && seen != pool {
		return remote.GoneIfMissing(fs.ErrNotExist)
	}
	return nil
}
