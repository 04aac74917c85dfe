package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote"
)

// corruptTries is how often every replica must fail its checksum before that counts as permanent.
const corruptTries = 3

func (h *hdfsFS) CheckRead(ctx context.Context, file remote.Info) error {
	r := h.newRange(ctx, file, 0, 0)
	defer r.Close()
	r.useKnown = false
	return remote.OpError("read", h.url(file.Path), r.open(h.checkRetrier(file.Path)))
}

func (h *hdfsFS) ReadRange(ctx context.Context, file remote.Info, offset, length int64) (io.ReadCloser, error) {
	// This also keeps reads of a file that is still growing within the version's size.
	if err := remote.CheckRange(file, offset, length); err != nil {
		return nil, remote.OpError("read", h.url(file.Path), err)
	}
	r := h.newRange(ctx, file, offset, length)
	if err := r.open(h.fullRetrier(file.Path)); err != nil {
		_ = r.Close()
		return nil, remote.OpError("read", h.url(file.Path), err)
	}
	return r, nil
}

// hdfsRange streams one range. After a fault it goes on with a new reader.
type hdfsRange struct {
	fs     *hdfsFS
	file   remote.Info
	ctx    context.Context
	cancel context.CancelCauseFunc

	mu           sync.Mutex // lets Close wait for a Read that it has interrupted
	reader       *blockReader
	stopReader   context.CancelFunc
	waited       time.Duration // for the DataNode, within the last stretch of hedgeStretch bytes
	stretch      int
	offset, left int64
	useKnown     bool // until a fault puts the known locations in doubt
	err          error
}

func (h *hdfsFS) newRange(ctx context.Context, file remote.Info, offset, length int64) *hdfsRange {
	r := &hdfsRange{fs: h, file: file, offset: offset, left: length, useKnown: true}
	r.ctx, r.cancel = h.backend.bind(ctx)
	return r
}

func (r *hdfsRange) open(retries *retrier) error {
	var ctx context.Context
	ctx, r.stopReader = context.WithCancel(r.ctx)
	for r.ctx.Err() == nil {
		var err error
		if r.reader, err = r.fs.reader(ctx, retries, r.file, r.offset, r.useKnown); err == nil {
			r.reader.sequential = r.reader.next == r.offset
			r.releaseIfDone()
			return nil
		}
		if _, transient := errors.AsType[dataNodeFault](err); !transient {
			return err
		}
		r.useKnown = false
		if retries.patience > 0 {
			retries.limit = retries.patience // an answer of the NameNode has lifted it
		}
		if err := retries.pause(r.ctx, err); err != nil {
			return err
		}
	}
	return context.Cause(r.ctx)
}

func (r *hdfsRange) Read(b []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	switch {
	case r.err != nil:
		return 0, r.err
	case r.left == 0:
		return 0, io.EOF
	case len(b) == 0:
		return 0, nil
	}
	n, err := r.read(b[:min(int64(len(b)), r.left)])
	if err != nil {
		r.err = remote.OpError("read", fmt.Sprintf("%s at offset %d", r.fs.url(r.file.Path), r.offset), err)
		r.closeReader()
		return 0, r.err
	}
	r.offset += int64(n)
	r.left -= int64(n)
	r.releaseIfDone()
	return n, nil
}

func (r *hdfsRange) read(b []byte) (int, error) {
	retries, corrupt := r.fs.fullRetrier(r.file.Path), 0
	for r.ctx.Err() == nil {
		if r.reader == nil {
			if err := r.open(retries); err != nil {
				return 0, err
			}
		}
		r.reader.step(retries)
		known := r.reader.location
		n, err := r.readHedged(b)
		r.noteOutcome(known, err)
		fault, transient := errors.AsType[dataNodeFault](err)
		if !transient {
			return n, err
		}
		corrupt++
		if !fault.corrupt {
			corrupt = 0
		} else if corrupt == corruptTries {
			return 0, errors.New("no replica of the block passes its checksum; run hdfs fsck")
		}
		// A slow replica is better than none.
		for _, address := range r.reader.passedOver {
			r.fs.backend.slowNodes.Remove(address)
		}
		// The library never refreshes its locations or block tokens, so start from the NameNode.
		r.closeReader()
		r.useKnown = false
		if err := retries.pause(r.ctx, fault); err != nil {
			return 0, err
		}
	}
	return 0, context.Cause(r.ctx)
}

// noteOutcome makes each read a proof of its route, or the end of the proofs that there are.
func (r *hdfsRange) noteOutcome(known *location, err error) {
	switch proofs, b := &r.fs.backend.proofs, known.blockAt(r.offset); {
	case err == nil && b != nil:
		proofs.confirm(b.route)
	case err != nil && r.ctx.Err() == nil:
		proofs.withdraw(r.fs.authority)
	}
}

func (r *hdfsRange) releaseIfDone() {
	if r.left == 0 && r.reader != nil {
		r.reader.release()
		r.reader = nil
	}
}

func (r *hdfsRange) closeReader() {
	if r.reader != nil {
		r.reader.close()
		r.stopReader()
		r.reader = nil
	}
}

func (r *hdfsRange) Close() error {
	r.cancel(fs.ErrClosed)
	r.mu.Lock()
	defer r.mu.Unlock()
	r.closeReader()
	r.err = fs.ErrClosed
	return nil
}
