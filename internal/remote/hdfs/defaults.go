package hdfs

import (
	"context"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/ipc"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// serverDefaults returns the FsServerDefaultsProto, in which a cluster announces what clients need not configure.
func (h *hdfsFS) serverDefaults(ctx context.Context, retries *retrier) (wire.Message, error) {
	const defaultsField = 1
	reply, known := h.backend.defaults.Get(h.caller)
	if known {
		return reply.Bytes(defaultsField), nil
	}
	reply, err := h.callNameNode(ctx, retries, ipc.NewRequest("getServerDefaults", nil))
	if err != nil {
		return nil, err
	}
	h.backend.defaults.Put(h.caller, reply)
	return reply.Bytes(defaultsField), nil
}
