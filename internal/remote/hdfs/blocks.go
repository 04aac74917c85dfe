package hdfs

import (
	"fmt"
	"net"
	"sort"
	"strconv"

	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

const locateMethod = "getBlockLocations"

// The fields of the reply to locateMethod, and of the messages within it.
const (
	replyLocations = 1

	locationsLength, locationsBlocks, locationsOpen, locationsComplete, locationsEncryption = 1, 2, 3, 5, 6

	blockID, blockOffset, blockReplicas, blockCorrupt, blockToken, blockStorageTypes = 1, 2, 3, 4, 5, 7

	idPool, encryptionKeyName         = 1, 5
	replicaID, replicaIP, replicaPort = 1, 1, 4
)

// route is all that can make the way to one block's bytes differ from the way to another's, apart from the
// DataNodes that hold them.
type route struct {
	caller caller
	// pool tells the clusters behind a router apart.
	pool string
	// key is that of the encryption zone.
	key string
	// storage has a bit for each type, such as SSD, that a replica lies on. A block's token names them.
	storage uint64
}

// block is what the NameNode says of one block of a file.
type block struct {
	message  wire.Message
	offset   int64
	replicas []wire.Message
	route    route
}

// blocksIn lists the blocks that hold the first size bytes of a file.
func blocksIn(reply wire.Message, who caller, size int64) (blocks []block) {
	locations := reply.Bytes(replyLocations)
	key := locations.Bytes(locationsEncryption).Text(encryptionKeyName)
	locations.Each(locationsBlocks, func(m wire.Message) {
		b := block{message: m, offset: int64(m.Uint(blockOffset)), route: route{caller: who, pool: m.Bytes(blockID).Text(idPool), key: key}}
		m.Each(blockReplicas, func(replica wire.Message) { b.replicas = append(b.replicas, replica) })
		m.EachUint(blockStorageTypes, func(kind uint64) { b.route.storage |= 1 << kind })
		if b.offset < size {
			blocks = append(blocks, b)
		}
	})
	return blocks
}

// blockAt gives nil if the NameNode has listed no block for this offset.
func (l *location) blockAt(offset int64) *block {
	n := sort.Search(len(l.blocks), func(n int) bool { return l.blocks[n].offset > offset })
	if n == 0 {
		return nil
	}
	return &l.blocks[n-1]
}

// checkReplicas fails if the NameNode knows that the block cannot be read.
func (b *block) checkReplicas() error {
	switch {
	case b.message.Uint(blockCorrupt) != 0:
		return fmt.Errorf("every replica of the block at offset %d is corrupt; run hdfs fsck", b.offset)
	case len(b.replicas) == 0:
		return fmt.Errorf("no live DataNode has the block at offset %d; run hdfs fsck", b.offset)
	}
	return nil
}

// replyFor is the NameNode's reply, had it known only this block and this replica of it.
func (b *block) replyFor(replica wire.Message, fileSize int64) wire.Message {
	only := wire.Message{}.WithBytes(blockID, b.message.Bytes(blockID)).WithUint(blockOffset, uint64(b.offset)).
		WithBytes(blockReplicas, replica).WithUint(blockCorrupt, 0).WithBytes(blockToken, b.message.Bytes(blockToken))
	locations := wire.Message{}.WithUint(locationsLength, uint64(fileSize)).WithBytes(locationsBlocks, only).
		WithUint(locationsOpen, 0).WithUint(locationsComplete, 1)
	return wire.Message{}.WithBytes(replyLocations, locations)
}

func replicaAddress(replica wire.Message) string {
	id := replica.Bytes(replicaID)
	return net.JoinHostPort(id.Text(replicaIP), strconv.FormatUint(id.Uint(replicaPort), 10))
}
