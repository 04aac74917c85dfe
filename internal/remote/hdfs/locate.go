package hdfs

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"slices"
	"sort"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/block"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/erasure"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/ipc"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// The fields of LocatedBlocksProto.
const locatedBlocks, locatedOpen, locatedEncryption, locatedPolicy = 2, 3, 6, 7

var errChanging = errors.New("the file's blocks are changing")

type fileVersion struct {
	authority     string
	id            uint64
	size, modTime int64
	path          string // a file shares its id with its snapshots, and with files of a Router's other nameservices
}

type fileKey struct {
	caller caller
	fileVersion
}

func (h *hdfsFS) fileKey(file remote.Info) fileKey {
	return fileKey{h.caller, fileVersion{h.authority, file.FileID, file.Size, file.ModTime.UnixNano(), file.Path}}
}

// location is all that one caller needs to read one version of a file without the NameNode. It never changes.
type location struct {
	blocks []*block.Block // those that hold the version's bytes
	open   bool           // the file is still being written
	nodes  dataNodes
	zone   *zoneCipher // nil outside an encryption zone
}

// blockAt needs an offset within the file.
func (l *location) blockAt(offset int64) *block.Block {
	return l.blocks[sort.Search(len(l.blocks), func(n int) bool { return l.blocks[n].Offset > offset })-1]
}

// locate asks the NameNode only if it has not lately done so.
func (h *hdfsFS) locate(ctx context.Context, retries *retrier, file remote.Info) (*location, error) {
	if known, ok := h.backend.locations.Get(h.fileKey(file)); ok {
		return known, nil
	}
	return h.locateAfresh(ctx, retries, file)
}

// locateAfresh proves the right to read the file.
func (h *hdfsFS) locateAfresh(ctx context.Context, retries *retrier, file remote.Info) (*location, error) {
	found, err := h.askLocation(ctx, retries, file)
	for errors.Is(err, errChanging) {
		if err = retries.pause(ctx, err); err == nil {
			found, err = h.askLocation(ctx, retries, file)
		}
	}
	switch {
	case err == nil:
		h.backend.locations.Put(h.fileKey(file), found)
	// A refusal shows that the known location is outdated. But if the NameNode was only out of reach,
	// other readers can still use it.
	case ctx.Err() == nil && !errors.Is(err, remote.ErrUnavailable):
		h.backend.locations.Remove(h.fileKey(file))
	}
	return found, err
}

func (h *hdfsFS) askLocation(ctx context.Context, retries *retrier, file remote.Info) (*location, error) {
	name, located, err := h.open(ctx, retries, file)
	if err != nil {
		return nil, err
	}
	found := &location{open: located.Uint(locatedOpen) != 0}
	if found.blocks, err = h.blocksIn(located, file.Size); err != nil {
		return nil, err
	}
	if err := h.checkPool(file, name, found.blocks); err != nil {
		return nil, err
	}
	if found.nodes, err = h.dataNodes(ctx, retries); err != nil {
		return nil, err
	}
	found.zone, err = h.zoneCipher(ctx, retries, located.Bytes(locatedEncryption))
	return found, err
}

// open returns the path at which it has found this version of a file, and its LocatedBlocksProto. It takes two calls.
// getBlockLocations checks the right to read and is audited as an open, but does not say whose blocks it gives.
// getLocatedFileInfo says that, and checks nothing.
func (h *hdfsFS) open(ctx context.Context, retries *retrier, file remote.Info) (string, wire.Message, error) {
	if file.Mode.IsDir() {
		return "", nil, remote.ErrIsDirectory
	}
	name, status, err := h.find(ctx, retries, "getLocatedFileInfo", file)
	if refusal, ok := errors.AsType[*ipc.RemoteError](err); ok && refusal.Class == "RpcNoSuchMethodException" {
		return h.openOnHadoop2(ctx, retries, file)
	}
	if err != nil {
		return "", nil, err
	}
	located, err := h.getBlockLocations(ctx, retries, name, file.Size)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !sameBlocks(status.Bytes(statusLocations), located) {
		err = errChanging
	}
	return name, located, err
}

func sameBlocks(a, b wire.Message) bool {
	return slices.EqualFunc(a.All(locatedBlocks), b.All(locatedBlocks), func(a, b wire.Message) bool { return block.IDOf(a) == block.IDOf(b) })
}

// openOnHadoop2 can only see that the file is at the same path before and after its blocks are asked for.
func (h *hdfsFS) openOnHadoop2(ctx context.Context, retries *retrier, file remote.Info) (string, wire.Message, error) {
	before, _, err := h.find(ctx, retries, "getFileInfo", file)
	if err != nil {
		return "", nil, err
	}
	located, refusal := h.getBlockLocations(ctx, retries, before, file.Size)
	after, _, err := h.find(ctx, retries, "getFileInfo", file)
	if err == nil && after != before {
		err = errChanging
	}
	return before, located, cmp.Or(err, refusal)
}

func (h *hdfsFS) getBlockLocations(ctx context.Context, retries *retrier, name string, size int64) (wire.Message, error) {
	return h.call(ctx, retries, "getBlockLocations", wire.Message{}.WithText(1, name).WithUint(2, 0).WithUint(3, uint64(size)))
}

// blocksIn lists the blocks that hold the first size bytes of a file.
func (h *hdfsFS) blocksIn(located wire.Message, size int64) ([]*block.Block, error) {
	var policy *erasure.Policy
	if message := located.Bytes(locatedPolicy); message != nil {
		parsed, err := erasure.Parse(message)
		if err != nil {
			return nil, err
		}
		policy = &parsed
	}
	var blocks []*block.Block
	var covered int64
	for _, message := range located.All(locatedBlocks) {
		b, err := block.Parse(message, policy, h.backend.dataNodeHostnames)
		if err != nil {
			return nil, err
		}
		if covered < size && b.Offset == covered && b.Size > 0 {
			blocks = append(blocks, b)
			covered += b.Size
		}
	}
	if covered < size {
		return nil, fmt.Errorf("the NameNode lists blocks for only %d of its %d bytes; run hdfs fsck", covered, size)
	}
	return blocks, nil
}
