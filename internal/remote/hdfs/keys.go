package hdfs

import (
	"context"
	"fmt"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

func (h *hdfsFS) decryptKey(ctx context.Context, retries *retrier, encryption wire.Message) ([]byte, error) {
	return nil, fmt.Errorf("encryption zones are %w", remote.ErrUnsupported)
}
