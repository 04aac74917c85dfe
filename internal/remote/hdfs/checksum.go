package hdfs

import (
	"bytes"
	"context"
	"crypto/md5"
	"crypto/sha256"
	"fmt"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/block"
)

// parallelSums is how many blocks of one file are summed at once.
const parallelSums = 8

// Checksum digests what `hadoop fs -checksum` does: for each block, the MD5 of the CRCs that its DataNode keeps.
// So it differs with the block size, the type of CRC and the striping.
func (h *hdfsFS) Checksum(ctx context.Context, file remote.Info) (string, error) {
	ctx, cancel := h.backend.bind(ctx)
	defer cancel(nil)
	sum, err := h.checksum(ctx, file)
	if err != nil {
		return "", remote.OpError("sum", h.url(file.Path), err)
	}
	// A DataNode finds a block by its id alone, so it would sum one that has been truncated and written again.
	if err := h.Verify(ctx, file); err != nil {
		return "", err
	}
	return sum, nil
}

func (h *hdfsFS) checksum(ctx context.Context, file remote.Info) (string, error) {
	if file.Encrypted { // the CRCs are those of the ciphertext
		return "", remote.ErrNoChecksum
	}
	known, err := h.locate(ctx, h.checkRetrier(file.Path), file)
	if err != nil {
		return "", err
	}
	if !known.isFinal(file.Size) {
		return "", remote.ErrNoChecksum
	}
	lines := make([]string, len(known.blocks))
	err = background.ForEach(ctx, len(lines), parallelSums, func(ctx context.Context, i int) error {
		b := known.blocks[i]
		sums, err := block.Checksums(ctx, known.nodes, b)
		if slices.ContainsFunc(sums, isSumOfNoCRCs) {
			return remote.ErrNoChecksum
		}
		lines[i] = fmt.Sprintf("%d %v %x\n", b.Offset, b.Policy, sums)
		return err
	})
	return fmt.Sprintf("hdfs-2:%x", sha256.Sum256([]byte(strings.Join(lines, "")))), err
}

// isFinal reports whether the file is closed, and its blocks hold exactly size bytes.
func (l *location) isFinal(size int64) bool {
	for _, b := range l.blocks {
		size -= b.Size
	}
	return size == 0 && !l.open
}

// isSumOfNoCRCs recognises any block that was written with dfs.checksum.type NULL.
func isSumOfNoCRCs(sum []byte) bool {
	ofNothing := md5.Sum(nil)
	return len(sum) == 0 || bytes.Equal(sum, ofNothing[:])
}
