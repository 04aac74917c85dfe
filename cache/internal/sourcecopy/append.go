package sourcecopy

import (
	"context"
	"encoding/binary"
	"hash/crc32"
	"io"
	"os"

	"github.com/yarnfs/yarnfs/cache/internal/disk"
	"github.com/yarnfs/yarnfs/internal/remote"
)

// Appender adds the archive's bytes, in order. They count only after Confirm. Its errors are faults of the disk.
type Appender struct {
	file     *File
	opened   *os.File
	position int64
	sum      uint32 // of the block that position is in
	sums     []byte // of the full blocks since the last Confirm
}

// Append goes on from what is confirmed. It waits until the last Appender is closed.
func (f *File) Append() (*Appender, error) {
	f.appending.Lock()
	opened, err := f.folder.OpenMeta(disk.Source, os.O_WRONLY)
	if err != nil {
		f.appending.Unlock()
		return nil, err
	}
	return &Appender{file: f, opened: opened, position: f.confirmed.Load()}, nil
}

// Position returns the offset in the archive of the next byte to write.
func (a *Appender) Position() int64 { return a.position }

func (a *Appender) Write(p []byte) (int, error) {
	if _, err := a.opened.WriteAt(p, a.position); err != nil {
		return 0, disk.Fault(err)
	}
	for rest := p; len(rest) > 0; {
		n := min(int64(len(rest)), blockBytes-a.position%blockBytes)
		a.sum = crc32.Update(a.sum, castagnoli, rest[:n])
		a.position += n
		rest = rest[n:]
		if a.position%blockBytes == 0 || a.position == a.file.size {
			a.sums = binary.LittleEndian.AppendUint32(a.sums, a.sum)
			a.sum = 0
		}
	}
	return len(p), nil
}

// Confirm lets the full blocks so far be read. Call it once the source has been seen unchanged.
func (a *Appender) Confirm() error {
	f := a.file
	before := f.confirmed.Load()
	if _, err := a.opened.WriteAt(a.sums, f.sumOffset(before/blockBytes)); err != nil {
		return disk.Fault(err)
	}
	confirmed := min(before+int64(len(a.sums)/sumBytes)*blockBytes, f.size)
	if _, err := a.opened.WriteAt(binary.LittleEndian.AppendUint64(nil, uint64(confirmed)), f.countOffset()); err != nil {
		return disk.Fault(err)
	}
	f.confirmed.Store(confirmed)
	a.sums = a.sums[:0]
	return nil
}

// Close drops what has not been confirmed.
func (a *Appender) Close() {
	_ = a.opened.Close()
	a.file.appending.Unlock()
}

// Tee returns src with its reads of the archive appended, as far as they follow each other. Only one of
// them may be open at a time.
func (a *Appender) Tee(src remote.FS) remote.FS {
	src.Reader = teeSource{src.Reader, a}
	return src
}

type teeSource struct {
	remote.Reader
	to *Appender
}

func (t teeSource) ReadRange(ctx context.Context, file remote.Info, offset, length int64) (io.ReadCloser, error) {
	body, err := t.Reader.ReadRange(ctx, file, offset, length)
	if err != nil || offset != t.to.position {
		return body, err
	}
	return struct {
		io.Reader
		io.Closer
	}{io.TeeReader(body, t.to), body}, nil
}
