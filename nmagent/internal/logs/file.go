package logs

import (
	"io"
	"math"
	"os"

	"github.com/yarnfs/yarnfs/internal/diskhealth"
)

// logFile is an open log, whose reader does not wait for a disk that hangs.
type logFile struct {
	file *os.File
	gate *diskhealth.Gate
	// size is its length when it was opened.
	size int64
}

// ReadAt does not lend p to the read, which may outlast this call.
func (f *logFile) ReadAt(p []byte, offset int64) (int, error) {
	length := len(p)
	data, err := diskhealth.Ask(f.gate, func() ([]byte, error) {
		buffer := make([]byte, length)
		n, err := f.file.ReadAt(buffer, offset)
		return buffer[:n], err
	})
	return copy(p, data), err
}

func (f *logFile) Close() error { return f.file.Close() }

// stream reads from the start to the end.
func (f *logFile) stream() io.ReadCloser {
	return struct {
		io.Reader
		io.Closer
	}{io.NewSectionReader(f, 0, math.MaxInt64), f}
}
