package hdfs

import (
	"cmp"
	"context"
	"crypto/cipher"
	"fmt"
	"io"
	"io/fs"
	"path"
	"slices"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/remote"
)

func (h *hdfsFS) SetAccess(ctx context.Context, name string, perm fs.FileMode, owner, group string) error {
	return h.ask(ctx, "set access to", name, func(client *hdfs.Client, name string) error {
		// The group comes first, so that the old one never has the new permissions.
		if owner != "" || group != "" {
			if err := client.Chown(name, owner, group); err != nil {
				return err
			}
		}
		info, err := h.Stat(ctx, name)
		if err != nil {
			return err
		}
		if info.HasACL {
			// An ACL of only these three entries is no ACL, and replaces the old one in one step.
			err := client.SetAcl(name, []hdfs.AclEntry{
				{Type: hdfs.AclUserEntry, Permissions: perm >> 6 & 7},
				{Type: hdfs.AclGroupEntry, Permissions: perm >> 3 & 7},
				{Type: hdfs.AclOtherEntry, Permissions: perm & 7},
			})
			if err != nil {
				return err
			}
		}
		bits := perm.Perm()
		if perm&fs.ModeSticky != 0 {
			bits |= 0o1000 // the library sends the number as it is
		}
		return client.Chmod(name, bits)
	})
}

func (h *hdfsFS) Rename(ctx context.Context, oldPath, newPath string) error {
	return h.ask(ctx, "rename", oldPath, func(client *hdfs.Client, oldPath string) error {
		if !path.IsAbs(newPath) {
			return remote.ErrNotAbsolute
		}
		return client.Rename(oldPath, path.Clean(newPath))
	})
}

func (h *hdfsFS) RemoveAll(ctx context.Context, name string) error {
	return h.ask(ctx, "remove", name, (*hdfs.Client).RemoveAll)
}

func (h *hdfsFS) MkdirAll(ctx context.Context, name string, perm fs.FileMode) error {
	return h.ask(ctx, "make directory", name, func(client *hdfs.Client, name string) error {
		return client.MkdirAll(name, perm.Perm())
	})
}

func (h *hdfsFS) Create(ctx context.Context, name string, perm fs.FileMode) (io.WriteCloser, error) {
	if !path.IsAbs(name) {
		return nil, remote.OpError("create", name, remote.ErrNotAbsolute)
	}
	w := &hdfsWriter{name: path.Clean(name)}
	w.ctx, w.cancel = h.backend.bind(ctx)
	var err error
	if w.session, err = h.newSession(w.ctx, h.firstRetrier(name)); err != nil {
		w.cancel(nil)
		return nil, remote.OpError("create", h.url(name), err)
	}
	if err := w.session.trueCause(w.create(perm.Perm())); err != nil {
		w.release()
		if w.file != nil {
			remote.FS{Writer: h}.Discard(ctx, w.name)
		}
		return nil, remote.OpError("create", h.url(name), err)
	}
	return w, nil
}

// hdfsWriter is a new file. After a failure the part that was written stays, for the caller to remove.
type hdfsWriter struct {
	name    string
	ctx     context.Context
	cancel  context.CancelCauseFunc
	session *session
	file    *hdfs.FileWriter
	// plain is file, or encrypts for it.
	plain  io.Writer
	err    error
	closed bool
}

func (w *hdfsWriter) create(perm fs.FileMode) error {
	client, backend := w.session.client, w.session.fs.backend
	defaults, err := client.ServerDefaults()
	if err != nil {
		return err
	}
	w.file, err = client.CreateFile(w.name, cmp.Or(backend.replication, defaults.Replication), cmp.Or(backend.blockSize, defaults.BlockSize), perm)
	if err != nil {
		return err
	}
	w.plain = w.file
	zone, err := w.session.fs.zoneCipher(w.ctx, w.session.currentRetries(), w.session.createdFile().Bytes(statusEncryption))
	if err != nil {
		return err
	}
	if zone != nil {
		w.plain = cipher.StreamWriter{S: zone.streamAt(0), W: w.file}
	}
	// The directory's default ACL may have taken some of the permissions away.
	return client.Chmod(w.name, perm)
}

func (w *hdfsWriter) Write(b []byte) (written int, err error) {
	if w.closed {
		return 0, fs.ErrClosed
	}
	// An empty write must not reach the library, where it starts a block that never completes.
	// Chunk yields nothing for it.
	for piece := range slices.Chunk(b, 1<<20) {
		w.step(func(*retrier) error {
			n, err := w.plain.Write(piece)
			written += n
			return err
		})
	}
	return written, w.err
}

func (w *hdfsWriter) Close() error {
	if w.closed {
		return cmp.Or(w.err, fs.ErrClosed)
	}
	w.closed = true
	w.step(func(retries *retrier) error {
		for {
			err := w.file.Close()
			if !hdfs.IsErrReplicating(err) {
				return err
			}
			if err := retries.pause(w.ctx, hdfs.ErrReplicating); err != nil {
				return err
			}
		}
	})
	w.release()
	return w.err
}

// step runs f unless an earlier step has failed, and interrupts it if DataNodes keep it waiting.
func (w *hdfsWriter) step(f func(*retrier) error) {
	if w.err != nil {
		return
	}
	h := w.session.fs
	retries := h.fullRetrier(w.name)
	w.session.step(retries)
	// The margin lets a NameNode call give up first, with its own cause.
	watchdog := time.AfterFunc(h.backend.timeout+h.backend.stallTimeout, func() {
		w.cancel(fmt.Errorf("%w: no progress for %v: the DataNodes do not answer", remote.ErrUnavailable, h.backend.timeout))
	})
	defer watchdog.Stop()
	err := context.Cause(w.ctx)
	if err == nil {
		err = w.session.trueCause(f(retries))
	}
	w.err = remote.OpError("write", h.url(w.name), err)
}

func (w *hdfsWriter) release() {
	w.cancel(fs.ErrClosed)
	if w.err != nil {
		// This ends the library's goroutines for the block in flight.
		w.session.pipelines.interrupt()
		_ = w.file.Abandon()
	}
	w.session.close()
}
