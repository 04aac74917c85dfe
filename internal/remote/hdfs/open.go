package hdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

type fileVersion struct {
	authority     string
	id            uint64
	size, modTime int64
}

type fileKey struct {
	caller caller
	fileVersion
	path string // a file shares its id with its snapshots, but not its permissions
}

func (h *hdfsFS) fileKey(file remote.Info) fileKey {
	return fileKey{h.caller, fileVersion{h.authority, file.FileID, file.Size, file.ModTime.UnixNano()}, file.Path}
}

// location holds the NameNode's replies to opening a file, from which any number of readers can
// be made without asking again. It never changes.
type location struct {
	replies map[string]wire.Message
	blocks  []block
}

// blockReader is an open file. It serves one range at a time.
type blockReader struct {
	*session
	file     *hdfs.FileReader
	location *location
	next     int64 // where the last read ended, or -1
	flowing  bool  // the library stands at next, on a stream that goes on
}

// reader returns a reader of the file. With useKnown it reuses an idle reader or a remembered location.
// An error that is worth another try is a dataNodeFault.
func (h *hdfsFS) reader(ctx context.Context, retries *retrier, file remote.Info, offset int64, useKnown bool) (*blockReader, error) {
	backend, key := h.backend, h.fileKey(file)
	known, ok := backend.locations.Get(key)
	if !ok || !useKnown {
		r, err := h.open(ctx, retries, file, nil)
		// A failure shows that the known location is outdated. But if the NameNode was only out of
		// reach, other readers can still use it.
		if err != nil && ctx.Err() == nil && !errors.Is(err, remote.ErrUnavailable) {
			backend.locations.Remove(key)
		}
		return r, err
	}
	r, ok := backend.readers.Take(func(r *blockReader) bool { return r.location == known && r.next == offset })
	if !ok {
		r, ok = backend.readers.Take(func(r *blockReader) bool { return r.location == known })
	}
	if !ok {
		return h.open(ctx, retries, file, known)
	}
	r.begin(ctx, retries)
	return r, nil
}

func (h *hdfsFS) open(ctx context.Context, retries *retrier, file remote.Info, known *location) (*blockReader, error) {
	s, err := h.newSession(ctx, retries, false)
	if err != nil {
		return nil, err
	}
	r := &blockReader{session: s, location: known, next: -1}
	if known == nil {
		r.location = &location{replies: map[string]wire.Message{}}
	}
	s.useReplies(r.location.replies, known == nil)
	if err := r.open(ctx, file); err != nil {
		s.close()
		return nil, remote.GoneIfMissing(err)
	}
	s.useReplies(nil, false)
	if known == nil {
		r.location.blocks = blocksIn(r.location.replies[locateMethod], h.caller, file.Size)
		h.backend.locations.Put(h.fileKey(file), r.location)
	}
	return r, nil
}

func (s *session) useReplies(replies map[string]wire.Message, record bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.replies, s.record = replies, record
}

func (r *blockReader) open(ctx context.Context, file remote.Info) (err error) {
	open := func() (*hdfs.FileReader, error) { return r.client.Open(inodePath(file)) }
	if file.Encrypted {
		// The library asks the KMS for the key, with no timeout.
		_, retries := r.current()
		limit := cmp.Or(retries.patience, r.fs.backend.timeout)
		ctx, cancel := context.WithTimeoutCause(ctx, limit, fmt.Errorf("%w: no key from the KMS for %v", remote.ErrUnavailable, limit))
		defer cancel()
		r.file, err = remote.Detach(ctx, open, nil)
	} else {
		r.file, err = open()
	}
	if err != nil {
		return r.trueCause(err)
	}
	status := r.file.Stat()
	if status.IsDir() {
		return remote.ErrIsDirectory
	}
	if hdfsStatus(status).GetEcPolicy() != nil {
		return errErasureCoded
	}
	if err := checkVersion(file, status); err != nil {
		return err
	}
	// An empty read fetches the block locations, and only that checks the right to read.
	// For a file that is still being written it also asks a DataNode.
	if _, err := r.file.Read(nil); err != nil && !errors.Is(err, io.EOF) {
		return r.fault(err)
	}
	return nil
}

// dataNodeFault is a failure that fresh locations, another replica or time may cure.
type dataNodeFault struct {
	error
	corrupt bool // every replica answered, and the last with a bad checksum
}

func (r *blockReader) fault(err error) error {
	if final := r.finalError(); final != nil {
		return final
	}
	return dataNodeFault{error: err, corrupt: !r.anyUnreachable && err.Error() == "invalid checksum"}
}

// read fills some of b from offset, on behalf of a range that lacks wanted bytes.
// After an error the reader is of no further use.
func (r *blockReader) read(b []byte, offset, wanted int64) (int, error) {
	if !r.flowing || r.next != offset {
		r.dropStream()
		if _, err := r.file.Seek(offset, io.SeekStart); err != nil {
			return 0, fmt.Errorf("%w: %w", fs.ErrInvalid, err)
		}
	}
	r.wanted, r.dials, r.anyUnreachable, r.passedOver = wanted, 0, false, nil
	n, err := r.file.Read(b)
	switch {
	case r.cut != nil:
		// The library hands out the part of a packet that came before the cut, unchecked.
		return 0, r.fault(r.cut)
	case errors.Is(err, io.EOF):
		return 0, r.fault(errors.New("the blocks end before the file does"))
	case err != nil:
		return 0, r.fault(err)
	}
	r.wanted -= int64(n)
	r.next, r.flowing = offset+int64(n), true
	return n, nil
}

// dropStream makes the library close its stream, by a seek to offset 0. After a seek to any other offset it
// may read on in the wrong block.
func (r *blockReader) dropStream() {
	_, _ = r.file.Seek(0, io.SeekStart)
	r.flowing = false
}

// release keeps a reader whose range is complete, for the next range.
func (r *blockReader) release() {
	if r.bounded {
		r.dropStream()
	}
	if r.end() {
		r.fs.backend.readers.Put(r)
	} else {
		r.close()
	}
}
