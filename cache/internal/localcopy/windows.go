package localcopy

import (
	"context"

	"github.com/yarnfs/yarnfs/internal/archive"
)

const (
	// windowBlockBytes of an index hold the windows of about a dozen neighbouring spans.
	windowBlockBytes = 32 << 10
	// windowsChunk stands for the index among the chunks whose segments are in memory.
	windowsChunk = -1
)

// nearWindows is an input that keeps the gzip windows around those that it is asked for. A job that reads one
// span mostly reads others near it, and each window would otherwise cost a request of its own.
type nearWindows struct {
	input
	copy *Copy
	ix   *archive.Index
}

func (in nearWindows) ReadIndex(ctx context.Context, offset, length int64) ([]byte, error) {
	block := offset / windowBlockBytes
	start := block * windowBlockBytes
	key := segmentKey{in.copy.keyOf(windowsChunk), int(block)}
	kept, _ := in.copy.parent.segments.Get(key)
	if start+int64(len(kept)) < offset+length {
		const usualWindowBytes = 8 << 10 // so that the last window that begins in the block is whole too
		end := max(offset+length, min(start+windowBlockBytes+usualWindowBytes, in.ix.WindowBytes()))
		var err error
		if kept, err = in.input.ReadIndex(ctx, start, end-start); err != nil {
			return nil, err
		}
		in.copy.keepSegment(key, kept)
	}
	return kept[offset-start:][:length], nil
}
