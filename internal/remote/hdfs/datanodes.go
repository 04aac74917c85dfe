package hdfs

import (
	"context"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/block"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/datanode"
)

// dataNodes is those of one cluster, with one caller's login. It is a block.Nodes.
type dataNodes struct {
	client *datanode.Client
	login  datanode.Login
}

// dataNodes follows Hadoop's client: the server decides on encryption, and otherwise the configuration on SASL.
func (h *hdfsFS) dataNodes(ctx context.Context, retries *retrier) (dataNodes, error) {
	backend := h.backend
	defaults, err := h.serverDefaults(ctx, retries) // first, as its login may find a cluster without Kerberos
	login := datanode.Login{
		Owner:      h.caller,
		SASL:       backend.dataSASL && (backend.kerberos || len(h.tokens) > 0) && !h.hasFallenBack(),
		Protection: backend.dataProtection,
	}
	if err == nil && defaults.Uint(defaultsEncryptTransfer) != 0 {
		login.Key, err = h.transferKey(ctx, retries)
	}
	return dataNodes{backend.dataNodes, login}, err
}

func (d dataNodes) Read(ctx context.Context, from datanode.Replica, offset, length int64) (block.Stream, error) {
	stream, err := d.client.Read(ctx, d.login, from, offset, length)
	if err != nil {
		return nil, err
	}
	return stream, nil
}

func (d dataNodes) Checksum(ctx context.Context, of datanode.Replica) ([]byte, error) {
	return d.client.Checksum(ctx, d.login, of)
}
