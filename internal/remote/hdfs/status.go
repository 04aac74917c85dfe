package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

var errSymlink = fmt.Errorf("HDFS symlinks are %w", remote.ErrUnsupported)

// The fields of HdfsFileStatusProto.
const (
	statusType, statusName, statusSize, statusPermission, statusOwner, statusGroup, statusModTime = 1, 2, 3, 4, 5, 6, 7

	statusReplication, statusBlockSize, statusLocations, statusFileID = 10, 11, 12, 13
	statusEncryption, statusPolicy, statusFlags                       = 15, 17, 18
)

func (h *hdfsFS) Stat(ctx context.Context, name string) (remote.Info, error) {
	status, err := h.stat(ctx, name)
	if err != nil {
		return remote.Info{}, err
	}
	info, err := infoOf(path.Clean(name), status)
	return info, remote.OpError("stat", h.url(name), err)
}

// stat returns an HdfsFileStatusProto.
func (h *hdfsFS) stat(ctx context.Context, name string) (status wire.Message, err error) {
	err = h.operate(ctx, "stat", name, func(ctx context.Context, retries *retrier, name string) error {
		status, err = h.getStatus(ctx, retries, "getFileInfo", name)
		return err
	})
	return status, err
}

func (h *hdfsFS) getStatus(ctx context.Context, retries *retrier, method, name string) (wire.Message, error) {
	status, err := h.call(ctx, retries, method, wire.Message{}.WithText(1, name))
	if err == nil && status == nil {
		return nil, fs.ErrNotExist
	}
	return status, err
}

func (h *hdfsFS) List(ctx context.Context, name string) (map[string]remote.Info, error) {
	children := map[string]remote.Info{}
	err := h.operate(ctx, "list", name, func(ctx context.Context, retries *retrier, name string) error {
		last, more, err := h.listPage(ctx, retries, name, "", children)
		for more && err == nil {
			last, more, err = h.listPage(ctx, h.fullRetrier(name), name, last, children)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	return children, nil
}

// listPage adds some of the children whose names come after a name.
func (h *hdfsFS) listPage(ctx context.Context, retries *retrier, dir, after string, children map[string]remote.Info) (last string, more bool, err error) {
	const withLocationsField, entriesField, remainingField = 3, 1, 2
	page, err := h.call(ctx, retries, "getListing", wire.Message{}.WithText(1, dir).WithText(2, after).WithUint(withLocationsField, 0))
	if err != nil {
		return "", false, err
	}
	if page == nil {
		return "", false, fs.ErrNotExist
	}
	for _, status := range page.All(entriesField) {
		last = status.Text(statusName)
		if last == "" { // a file is listed as itself
			return "", false, remote.ErrNotDirectory
		}
		if last == "." || last == ".." || strings.Contains(last, "/") {
			return "", false, fmt.Errorf("the NameNode listed a child named %q", last)
		}
		if children[last], err = infoOf(path.Join(dir, last), status); err != nil {
			return "", false, fmt.Errorf("%s: %w", last, err)
		}
	}
	more = page.Uint(remainingField) > 0
	if more && (last == "" || last == after) {
		return "", false, errors.New("the NameNode's listing makes no progress")
	}
	return last, more, nil
}

func modeOf(status wire.Message) fs.FileMode {
	return fs.FileMode(status.Bytes(statusPermission).Uint(1)).Perm()
}

func infoOf(name string, status wire.Message) (remote.Info, error) {
	const typeDir, typeSymlink = 1, 3
	// Hadoop 3 has flags for these. Hadoop 2 sets bits above the permissions.
	const flagACL, flagEncrypted, bitACL, bitEncrypted = 1, 2, 1 << 12, 1 << 13
	flags, bits := status.Uint(statusFlags), status.Bytes(statusPermission).Uint(1)
	mode := modeOf(status)
	switch status.Uint(statusType) {
	case typeSymlink:
		return remote.Info{}, errSymlink
	case typeDir:
		mode |= fs.ModeDir
	}
	return remote.Info{
		Path:      name,
		Size:      int64(status.Uint(statusSize)),
		ModTime:   time.UnixMilli(int64(status.Uint(statusModTime))),
		Mode:      mode,
		Owner:     status.Text(statusOwner),
		Group:     status.Text(statusGroup),
		FileID:    status.Uint(statusFileID),
		Encrypted: status.Bytes(statusEncryption) != nil || flags&flagEncrypted != 0 || bits&bitEncrypted != 0,
		HasACL:    flags&flagACL != 0 || bits&bitACL != 0,
	}, nil
}
