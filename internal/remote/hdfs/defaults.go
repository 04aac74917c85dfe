package hdfs

import (
	"context"
	"errors"
	"fmt"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/ipc"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// defaultsEncryptTransfer is the field of FsServerDefaultsProto that has dfs.encrypt.data.transfer.
const defaultsEncryptTransfer = 6

var errRouterHasNoKey = fmt.Errorf("dfs.encrypt.data.transfer through a Router, which hands out no keys for it, is %w", remote.ErrUnsupported)

// serverDefaults returns the FsServerDefaultsProto, in which a cluster announces what clients need not configure.
func (h *hdfsFS) serverDefaults(ctx context.Context, retries *retrier) (wire.Message, error) {
	if defaults, known := h.backend.defaults.Get(h.authority); known {
		return defaults, nil
	}
	defaults, err := h.call(ctx, retries, "getServerDefaults", nil)
	if err == nil {
		h.backend.defaults.Put(h.authority, defaults)
	}
	return defaults, err
}

// transferKey returns the DataEncryptionKeyProto, or nil if the cluster does not encrypt its transfers.
func (h *hdfsFS) transferKey(ctx context.Context, retries *retrier) (wire.Message, error) {
	if key, known := h.backend.transferKeys.Get(h.caller); known {
		return key, nil
	}
	key, err := h.call(ctx, retries, "getDataEncryptionKey", nil)
	if refusal, ok := errors.AsType[*ipc.RemoteError](err); ok && refusal.Class == "UnsupportedOperationException" {
		return nil, errRouterHasNoKey
	}
	if err == nil {
		h.backend.transferKeys.Put(h.caller, key)
	}
	return key, err
}

// isRouter goes by a call that every NameNode answers and no Router does, since no call names the kind of server.
func (h *hdfsFS) isRouter(ctx context.Context, retries *retrier) (bool, error) {
	_, err := h.transferKey(ctx, retries)
	if errors.Is(err, errRouterHasNoKey) {
		return true, nil
	}
	return false, err
}
