package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"path"
	"strconv"
	"strings"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/remote"
)

var (
	errSymlink      = fmt.Errorf("HDFS symlinks are %w", remote.ErrUnsupported)
	errErasureCoded = fmt.Errorf("erasure-coded files are %w; copy the file to a directory with replication", remote.ErrUnsupported)
)

// hdfsFS is one cluster, as one caller sees it.
type hdfsFS struct {
	backend *Backend
	cluster
	credentials
}

// Open returns the cluster that u names, as who sees it.
func (b *Backend) Open(u *url.URL, who remote.Identity) (remote.ReadWriter, error) {
	c, err := resolveCluster(b.conf, u)
	if err != nil {
		return nil, err
	}
	return &hdfsFS{backend: b, cluster: c, credentials: newCredentials(c, who)}, nil
}

func (h *hdfsFS) UserName() string {
	if h.backend.kerberos || len(h.tokens) > 0 {
		return ""
	}
	return h.caller.user
}

func (h *hdfsFS) url(name string) string { return "hdfs://" + h.authority + name }

// fullRetrier retries for the whole timeout. It is for the reads of a running job, which would fail otherwise.
func (h *hdfsFS) fullRetrier(name string) *retrier {
	return newRetrier(h.backend.log, h.url(name), h.backend.timeout)
}

// firstRetrier gives up sooner on a single NameNode that has never answered, since its address may be mistyped.
func (h *hdfsFS) firstRetrier(name string) *retrier {
	retries := h.fullRetrier(name)
	if _, known := h.lastAnswering(); !known && len(h.nameNodes) == 1 {
		retries.limit = min(retries.limit, max(h.backend.firstContact, 1))
	}
	return retries
}

// checkRetrier is for a lease, which is better refused than kept waiting for DataNodes or the KMS.
func (h *hdfsFS) checkRetrier(name string) *retrier {
	retries := h.firstRetrier(name)
	retries.patience = h.backend.patience
	return retries
}

// ask runs calls that need only the NameNode. f gets the cleaned name.
func (h *hdfsFS) ask(ctx context.Context, op, name string, f func(client *hdfs.Client, name string) error) error {
	if !path.IsAbs(name) {
		return remote.OpError(op, h.url("/")+" "+strconv.Quote(name), remote.ErrNotAbsolute)
	}
	return remote.OpError(op, h.url(name), h.withClient(ctx, h.firstRetrier(name), func(client *hdfs.Client) error {
		return f(client, path.Clean(name))
	}))
}

func (h *hdfsFS) withClient(ctx context.Context, retries *retrier, f func(*hdfs.Client) error) error {
	ctx, cancel := h.backend.bind(ctx)
	defer cancel(nil)
	s, err := h.newSession(ctx, retries, false)
	if err != nil {
		return err
	}
	defer s.close()
	return s.trueCause(f(s.client))
}

func (h *hdfsFS) Stat(ctx context.Context, name string) (info remote.Info, err error) {
	err = h.ask(ctx, "stat", name, func(client *hdfs.Client, name string) error {
		status, err := client.Stat(name)
		if err == nil {
			info, err = hdfsInfo(name, status)
		}
		return err
	})
	return info, err
}

func (h *hdfsFS) List(ctx context.Context, name string) (map[string]remote.Info, error) {
	children := map[string]remote.Info{}
	err := h.ask(ctx, "list", name, func(client *hdfs.Client, name string) error {
		dir, err := client.Open(name)
		if err != nil {
			return err
		}
		if !dir.Stat().IsDir() {
			return remote.ErrNotDirectory
		}
		statuses, err := dir.Readdir(0)
		if err != nil {
			return err
		}
		for _, status := range statuses {
			child := status.Name()
			if child == "." || child == ".." || child == "/" {
				return fmt.Errorf("the NameNode listed a child named %q", child)
			}
			if children[child], err = hdfsInfo(path.Join(name, child), status); err != nil {
				return fmt.Errorf("%s: %w", child, err)
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return children, nil
}

func (h *hdfsFS) Verify(ctx context.Context, file remote.Info) error {
	err := h.withClient(ctx, h.fullRetrier(file.Path), func(client *hdfs.Client) error {
		status, err := client.Stat(inodePath(file))
		if err != nil {
			return err
		}
		return checkVersion(file, status)
	})
	err = remote.GoneIfMissing(err)
	if errors.Is(err, remote.ErrChanged) {
		for _, key := range h.backend.locations.Keys() {
			if key.fileVersion == h.fileKey(file).fileVersion {
				h.backend.locations.Remove(key)
			}
		}
	}
	return remote.OpError("verify", h.url(file.Path), err)
}

// inodePath names the file itself, whatever has since taken its path. A snapshot cannot change,
// and its files have no inode path once the live file is deleted.
func inodePath(file remote.Info) string {
	if strings.Contains(file.Path+"/", "/.snapshot/") || strings.HasPrefix(file.Path, "/.reserved/") || file.FileID == 0 {
		return file.Path
	}
	return "/.reserved/.inodes/" + strconv.FormatUint(file.FileID, 10)
}

func checkVersion(file remote.Info, status fs.FileInfo) error {
	now, err := hdfsInfo(file.Path, status)
	if err != nil {
		return err
	}
	return remote.SameContent(file, now)
}

func hdfsStatus(info fs.FileInfo) *hdfs.FileStatus {
	status, _ := info.Sys().(*hdfs.FileStatus)
	return status
}

func hdfsInfo(name string, info fs.FileInfo) (remote.Info, error) {
	if info.Mode()&fs.ModeSymlink != 0 {
		return remote.Info{}, errSymlink
	}
	// Hadoop 3 has flags for these. Hadoop 2 sets bits above the permissions.
	const flagACL, flagEncrypted, bitACL, bitEncrypted = 1, 2, 1 << 12, 1 << 13
	status := hdfsStatus(info)
	flags, bits := status.GetFlags(), status.GetPermission().GetPerm()
	return remote.Info{
		Path:      name,
		Size:      info.Size(),
		ModTime:   info.ModTime(),
		Mode:      info.Mode() & (fs.ModePerm | fs.ModeDir),
		Owner:     status.GetOwner(),
		Group:     status.GetGroup(),
		FileID:    status.GetFileId(),
		Encrypted: status.GetFileEncryptionInfo() != nil || flags&flagEncrypted != 0 || bits&bitEncrypted != 0,
		HasACL:    flags&flagACL != 0 || bits&bitACL != 0,
	}, nil
}
