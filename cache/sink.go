package cache

import (
	"context"
	"encoding/binary"
	"errors"
	"fmt"
	"os"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/filetree"
)

const sumBytes = 4

// sink writes a flight's chunks into their files.
type sink struct {
	*flight
	writer   *disk.Writer
	file     *os.File
	fileID   filetree.ID
	unsummed []chunkSum // written, but not yet known to be of the right version
}

type chunkSum struct {
	chunk int
	sum   uint32
}

func newSink(f *flight) (*sink, error) {
	w, err := f.rep.copy.Writer()
	if err != nil {
		return nil, diskError{err}
	}
	if f.rep.retired.Load() { // the folder that was opened may be its successor's
		w.Close()
		return nil, errRetired
	}
	return &sink{flight: f, writer: w}, nil
}

func (s *sink) close() {
	_ = s.closeFile() // only after a failure can one still be open
	s.writer.Close()
}

func (s *sink) closeFile() error {
	if s.file == nil {
		return nil
	}
	err := s.file.Close()
	s.file = nil
	return onDisk(err)
}

// claimed needs no lock: only the flight's own goroutine changes its chunks.
func (s *sink) claimed(chunk int) bool { return s.chunks[chunk] != nil }

func (s *sink) Write(chunk int, file filetree.ID, offset int64, p []byte) (err error) {
	if !s.claimed(chunk) {
		return nil
	}
	if s.file == nil || s.fileID != file {
		if err := s.closeFile(); err != nil {
			return err
		}
		if s.file, err = s.open(file, int64(len(p))); err != nil {
			return diskError{err}
		}
		s.fileID = file
	}
	_, err = s.file.WriteAt(p, offset)
	return onDisk(err)
}

// open makes or opens a file, at its full length. A file that several chunks fill is made only
// once: if it were lost and made again, the other chunks' bytes would read as zeros.
func (s *sink) open(id filetree.ID, firstWrite int64) (*os.File, error) {
	path, size := s.lay.Path(id), s.lay.Entry(id).Size
	if firstWrite == size {
		return s.writer.Open(path, true)
	}
	rep := s.rep
	rep.creating.Lock()
	defer rep.creating.Unlock()
	first, end := s.lay.Covering(id, 0, size)
	known := end-first > 1 && (rep.created[id] || rep.count(s.lay.Index, first, end) > 0)
	f, err := s.writer.Open(path, !known)
	if err != nil {
		return nil, err
	}
	if known {
		err = checkLength(f, size)
	} else {
		err = f.Truncate(size)
	}
	if err != nil {
		return nil, errors.Join(err, f.Close())
	}
	if end-first > 1 {
		if rep.created == nil {
			rep.created = map[filetree.ID]bool{}
		}
		rep.created[id] = true
	}
	return f, nil
}

func checkLength(f *os.File, size int64) error {
	info, err := f.Stat()
	if err == nil && info.Size() != size {
		err = fmt.Errorf("%s has %d bytes, and should have %d", f.Name(), info.Size(), size)
	}
	return err
}

func (s *sink) Done(chunk int, sum uint32) error {
	if !s.claimed(chunk) {
		return nil
	}
	if !s.lay.Chunk(chunk).HasSum {
		s.unsummed = append(s.unsummed, chunkSum{chunk, sum})
		return nil
	}
	s.arrive(chunk)
	return nil
}

func (s *sink) arrive(chunk int) {
	s.rep.mu.Lock()
	defer s.rep.mu.Unlock()
	s.rep.set(s.lay.Index, chunk, true)
	s.land(chunk, nil)
}

// commitUnsummed releases the chunks that have no checksum, once the source is seen to be unchanged.
func (s *sink) commitUnsummed(ctx context.Context, src *meteredFS) error {
	if err := s.closeFile(); err != nil {
		return err
	}
	return s.rep.storeSums(ctx, src, s.lay, s.unsummed, s.arrive)
}

// storeSums records each chunk's checksum if its source is unchanged, and then calls stored.
func (r *replica) storeSums(ctx context.Context, src *meteredFS, lay *layout, sums []chunkSum, stored func(chunk int)) error {
	if len(sums) == 0 {
		return nil
	}
	f, err := r.copy.OpenMeta(disk.Sums, os.O_WRONLY|os.O_CREATE)
	if err != nil {
		return diskError{err}
	}
	defer f.Close()
	if r.retired.Load() {
		return errRetired
	}
	verified := -1
	for _, s := range sums {
		if part := lay.Chunk(s.chunk).Part; part != verified {
			if err := src.Verify(ctx, lay.parts[part].Info); err != nil {
				return err
			}
			verified = part
		}
		if _, err := f.WriteAt(binary.LittleEndian.AppendUint32(nil, s.sum), int64(s.chunk)*sumBytes); err != nil {
			return diskError{err}
		}
		stored(s.chunk)
	}
	return nil
}

// sums returns the checksum that each resident chunk had when it was fetched.
func (r *replica) sums(lay *layout) func(chunk int) uint32 {
	stored, _ := r.copy.ReadMeta(disk.Sums) // a sum that is lost shows as damage
	return func(n int) uint32 {
		if c := lay.Chunk(n); c.HasSum || (n+1)*sumBytes > len(stored) {
			return c.Sum
		}
		return binary.LittleEndian.Uint32(stored[n*sumBytes:])
	}
}
