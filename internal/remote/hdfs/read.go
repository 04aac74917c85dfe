package hdfs

import (
	"cmp"
	"context"
	"crypto/cipher"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/block"
)

// corruptTries is how often every replica must fail its checksum before that counts as permanent.
const corruptTries = 3

func (h *hdfsFS) CheckRead(ctx context.Context, file remote.Info) error {
	ctx, cancel := h.backend.bind(ctx)
	defer cancel(nil)
	_, err := h.locateAfresh(ctx, h.checkRetrier(file.Path), file)
	return remote.OpError("read", h.url(file.Path), err)
}

func (h *hdfsFS) ReadRange(ctx context.Context, file remote.Info, offset, length int64) (io.ReadCloser, error) {
	// This also keeps reads of a file that is still growing within the version's size.
	err := remote.CheckRange(file, offset, length)
	r := &hdfsRange{fs: h, file: file, next: offset, end: offset + length}
	r.ctx, r.cancel = h.backend.bind(ctx)
	err = cmp.Or(err, context.Cause(r.ctx))
	if err == nil {
		r.location, err = h.locate(r.ctx, h.fullRetrier(file.Path), file)
	}
	if err != nil {
		r.cancel(nil)
		return nil, remote.OpError("read", h.url(file.Path), err)
	}
	if zone := r.location.zone; zone != nil {
		r.keyStream = zone.streamAt(offset)
	}
	return r, nil
}

// hdfsRange streams one range, block by block. When a block's DataNodes have all failed, it asks the NameNode again.
type hdfsRange struct {
	fs     *hdfsFS
	file   remote.Info
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu        sync.Mutex // lets Close wait for a Read that it has interrupted
	location  *location
	keyStream cipher.Stream // nil outside an encryption zone
	block     *block.Block
	stream    block.Stream // of block; nil between two
	next, end int64
	err       error
}

func (r *hdfsRange) Read(b []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.err != nil:
		return 0, r.err
	case r.next == r.end:
		return 0, io.EOF
	case len(b) == 0:
		return 0, nil
	}
	n, err := r.readBlock(b)
	if _, curable := errors.AsType[block.Error](err); curable {
		n, err = r.retry(b, err)
	}
	if err != nil {
		r.err = remote.OpError("read", fmt.Sprintf("%s at offset %d", r.fs.url(r.file.Path), r.next), err)
		return 0, r.err
	}
	if r.keyStream != nil {
		r.keyStream.XORKeyStream(b[:n], b[:n])
	}
	return n, nil
}

// readBlock counts a stream's first bytes as a proof of their route. A failure withdraws all of the cluster's proofs.
func (r *hdfsRange) readBlock(b []byte) (int, error) {
	if r.ctx.Err() != nil {
		return 0, context.Cause(r.ctx)
	}
	backend, first := r.fs.backend, r.stream == nil
	if first {
		r.block = r.location.blockAt(r.next)
		r.stream = backend.blocks.Open(r.ctx, r.location.nodes, r.block, r.next-r.block.Offset, r.streamEnd()-r.next)
	}
	n, err := r.stream.Read(b)
	r.next += int64(n)
	if err != nil || r.next == r.streamEnd() {
		r.closeStream()
	}
	switch {
	case err == nil && first:
		backend.proofs.confirm(r.location.routeOf(r.block, r.fs.caller))
	case err != nil && r.ctx.Err() == nil:
		backend.proofs.withdraw(r.fs.authority)
	}
	return n, err
}

func (r *hdfsRange) streamEnd() int64 { return min(r.end, r.block.Offset+r.block.Size) }

func (r *hdfsRange) retry(b []byte, err error) (n int, _ error) {
	retries, corrupt := r.fs.fullRetrier(r.file.Path), 0
	for {
		failures, curable := errors.AsType[block.Error](err)
		if !curable {
			return n, err
		}
		corrupt++
		if !failures.Corrupt() {
			corrupt = 0
		} else if corrupt == corruptTries {
			return 0, errors.New("too few replicas of the block pass their checksum; run hdfs fsck")
		}
		if err := retries.pause(r.ctx, failures); err != nil {
			return 0, err
		}
		// Locations, block tokens and the transfer key all grow stale.
		r.fs.backend.transferKeys.Remove(r.fs.caller)
		if r.location, err = r.fs.locateAfresh(r.ctx, retries, r.file); err != nil {
			return 0, err
		}
		n, err = r.readBlock(b)
	}
}

func (r *hdfsRange) closeStream() {
	if r.stream != nil {
		r.stream.Close()
		r.stream = nil
	}
}

func (r *hdfsRange) Close() error {
	r.cancel(fs.ErrClosed)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closeStream()
	r.err = fs.ErrClosed
	return nil
}
