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
	return h.backend.defaults.GetOrAsk(h.authority, func() (wire.Message, error) {
		return h.call(ctx, retries, "getServerDefaults", nil)
	})
}

// keyAnswer is what a server says when it is asked for the key of wire encryption. No call names the kind of
// server, but every NameNode answers this one and no Router does.
type keyAnswer struct {
	key    wire.Message // the DataEncryptionKeyProto; nil if the cluster does not encrypt its transfers
	router bool
}

func (h *hdfsFS) askForTransferKey(ctx context.Context, retries *retrier) (keyAnswer, error) {
	return h.backend.transferKeys.GetOrAsk(h.caller, func() (keyAnswer, error) {
		key, err := h.call(ctx, retries, "getDataEncryptionKey", nil)
		if refusal, ok := errors.AsType[*ipc.RemoteError](err); ok && refusal.Class == "UnsupportedOperationException" {
			return keyAnswer{router: true}, nil
		}
		return keyAnswer{key: key}, err
	})
}

func (h *hdfsFS) transferKey(ctx context.Context, retries *retrier) (wire.Message, error) {
	answer, err := h.askForTransferKey(ctx, retries)
	if answer.router {
		return nil, errRouterHasNoKey
	}
	return answer.key, err
}

func (h *hdfsFS) isRouter(ctx context.Context, retries *retrier) (bool, error) {
	answer, err := h.askForTransferKey(ctx, retries)
	return answer.router, err
}
