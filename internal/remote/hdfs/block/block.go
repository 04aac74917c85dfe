// Package block reads one block of a file from whichever DataNodes can give it: a replica, or for an erasure-coded
// file the units of a group. It passes over DataNodes that fail or are slow. It never asks the NameNode, and
// gives up with an Error when it has tried all that it was told of.
package block

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/datanode"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/erasure"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// The fields of LocatedBlockProto, and of the messages within it.
const (
	blockID, blockOffset, blockNodes, blockCorrupt, blockToken = 1, 2, 3, 4, 5
	blockStorageTypes, blockUnits, blockUnitTokens             = 7, 9, 10

	idPool, idNumber, idGeneration, idSize = 1, 2, 3, 4
	nodeID, nodeIP, nodeHost, nodePort     = 1, 1, 2, 4
)

// ID names one content of one block, among all clusters.
type ID struct {
	Pool               string
	Number, Generation uint64
}

// IDOf reads the ID in a LocatedBlockProto.
func IDOf(message wire.Message) ID {
	id := message.Bytes(blockID)
	return ID{id.Text(idPool), id.Uint(idNumber), id.Uint(idGeneration)}
}

// Block is what the NameNode says of one block. It never changes.
type Block struct {
	ID
	Offset, Size int64 // in the file
	Replicas     []Replica
	// Policy is nil unless the block is a group of erasure-coded units.
	Policy  *erasure.Policy
	corrupt bool
}

// Replica is a copy of a block, or of one of its units.
type Replica struct {
	datanode.Replica
	// Node is the DatanodeInfoProto.
	Node wire.Message
	// Unit is 0 for a block that is replicated.
	Unit int
	// Storage is a StorageTypeProto, such as SSD.
	Storage uint64
}

// Parse reads a LocatedBlockProto. With byName, DataNodes are dialled by their host names.
func Parse(message wire.Message, policy *erasure.Policy, byName bool) (*Block, error) {
	id := message.Bytes(blockID)
	b := &Block{
		ID:      IDOf(message),
		Offset:  int64(message.Uint(blockOffset)),
		Size:    int64(id.Uint(idSize)),
		Policy:  policy,
		corrupt: message.Uint(blockCorrupt) != 0,
	}
	storage := message.Uints(blockStorageTypes)
	for i, node := range message.All(blockNodes) {
		replica := Replica{Replica: datanode.Replica{Address: Address(node, byName), Block: id, Token: message.Bytes(blockToken)}, Node: node}
		if i < len(storage) {
			replica.Storage = storage[i]
		}
		b.Replicas = append(b.Replicas, replica)
	}
	// Read as a replica, a unit would give the wrong bytes without any error.
	units := message.Bytes(blockUnits)
	if b.Size < 0 || policy == nil && len(units) > 0 {
		return nil, errMalformed
	}
	if policy != nil {
		return b, b.assignUnits(units, message.All(blockUnitTokens))
	}
	return b, nil
}

var errMalformed = errors.New("the NameNode's description of a block is malformed")

// assignUnits gives each replica the id and the token of the unit that it holds.
func (b *Block) assignUnits(units []byte, tokens []wire.Message) error {
	// When a DataNode's disk has failed, the NameNode leaves out the replica, and pads the other two lists.
	if len(units) < len(b.Replicas) || len(tokens) < len(b.Replicas) {
		return errMalformed
	}
	for i := range b.Replicas {
		replica := &b.Replicas[i]
		replica.Unit, replica.Token = int(units[i]), tokens[i]
		if replica.Unit >= b.Policy.Units() {
			return errMalformed
		}
		replica.Block = wire.Message{}.WithText(idPool, b.Pool).WithUint(idGeneration, b.Generation).
			WithUint(idNumber, b.Number+uint64(replica.Unit)).
			WithUint(idSize, uint64(b.unitSize(replica.Unit)))
	}
	return nil
}

// Address is where the DataNode of a DatanodeInfoProto serves blocks.
func Address(node wire.Message, byName bool) string {
	id := node.Bytes(nodeID)
	host := id.Text(nodeIP)
	if byName {
		host = id.Text(nodeHost)
	}
	return net.JoinHostPort(host, strconv.FormatUint(id.Uint(nodePort), 10))
}

func (b *Block) unitSize(unit int) int64 {
	if b.Policy == nil {
		return b.Size
	}
	return b.Policy.UnitSize(b.Size, unit)
}

// unitsNeeded is how many units hold data. Any that many, of those that are not empty, give the whole block.
func (b *Block) unitsNeeded() int {
	if b.Policy == nil {
		return 1
	}
	return int(min((b.Size+b.Policy.CellSize-1)/b.Policy.CellSize, int64(b.Policy.Data)))
}

func (b *Block) replicasOf(unit int) []Replica {
	return slices.DeleteFunc(slices.Clone(b.Replicas), func(r Replica) bool { return r.Unit != unit })
}

// filled lists the replicas that have any bytes.
func (b *Block) filled() []Replica {
	return slices.DeleteFunc(slices.Clone(b.Replicas), func(r Replica) bool { return b.unitSize(r.Unit) == 0 })
}

// Check fails if the NameNode knows that the block cannot be read.
func (b *Block) Check() error {
	units := map[int]bool{}
	for _, replica := range b.filled() {
		units[replica.Unit] = true
	}
	switch {
	case b.corrupt && b.Policy == nil:
		return fmt.Errorf("every replica of the block at offset %d is corrupt; run hdfs fsck", b.Offset)
	case len(units) == 0:
		return fmt.Errorf("no live DataNode has the block at offset %d; run hdfs fsck", b.Offset)
	case b.corrupt || len(units) < b.unitsNeeded():
		return fmt.Errorf("too much of the erasure-coded block at offset %d is lost or corrupt for %v; run hdfs fsck", b.Offset, b.Policy)
	}
	return nil
}

// Error lists why each DataNode has failed. Fresh locations or time may cure it.
type Error []error

func (e Error) Error() string {
	var causes []string
	for _, cause := range e {
		causes = append(causes, cause.Error())
	}
	slices.Sort(causes)
	return cmp.Or(strings.Join(slices.Compact(causes), "; "), "too few live DataNodes have the block")
}

// Corrupt reports that every DataNode has answered, and with bytes that fail their checksum.
func (e Error) Corrupt() bool {
	return len(e) > 0 && !slices.ContainsFunc(e, func(cause error) bool { return !errors.Is(cause, datanode.ErrChecksum) })
}

// with adds a cause, or all those of another Error.
func (e Error) with(cause error) Error {
	if causes, ok := errors.AsType[Error](cause); ok {
		return append(e, causes...)
	}
	return append(e, cause)
}
