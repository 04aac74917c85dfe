package hdfs

import (
	"context"
	"fmt"
	"net/url"
	"slices"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/block"
)

// storageNames has the values of StorageTypeProto other than DISK.
var storageNames = map[uint64]string{2: "SSD", 3: "ARCHIVE", 4: "RAM_DISK", 5: "PROVIDED", 6: "NVDIMM"}

// DescribeSetup lists, in words for an operator, how the way to a file or directory differs from that on a plain HDFS.
func (b *Backend) DescribeSetup(ctx context.Context, u *url.URL, who remote.Identity) ([]string, error) {
	h, err := b.open(u, who)
	if err != nil {
		return nil, err
	}
	file, err := h.Stat(ctx, u.Path)
	if err != nil {
		return nil, err
	}
	var facts []string
	err = h.operate(ctx, "examine", u.Path, func(ctx context.Context, retries *retrier, _ string) error {
		facts, err = h.describeCluster(ctx, retries)
		if err != nil || file.Mode.IsDir() {
			return err
		}
		known, err := h.locate(ctx, retries, file)
		if err == nil {
			facts = append(facts, known.describe()...)
		}
		return err
	})
	return facts, err
}

func (h *hdfsFS) describeCluster(ctx context.Context, retries *retrier) (facts []string, _ error) {
	router, err := h.isRouter(ctx, retries)
	if err != nil {
		return nil, err
	}
	if router {
		facts = append(facts, "a Router")
	}
	nodes, err := h.dataNodes(ctx, retries)
	if nodes.login.Key != nil {
		facts = append(facts, "wire encryption that the cluster announces")
	} else if nodes.login.SASL {
		facts = append(facts, fmt.Sprintf("DataNode SASL (%s)", protectionNames[nodes.login.Protection]))
	}
	return facts, err
}

func (l *location) describe() (facts []string) {
	if l.zone != nil {
		facts = append(facts, fmt.Sprintf("an encryption zone (the %d-bit key %q)", l.zone.keyBits, l.zone.keyName))
	}
	if len(l.blocks) == 0 {
		return facts
	}
	first := l.blocks[0]
	if first.Policy != nil {
		facts = append(facts, fmt.Sprintf("erasure coding (%v)", first.Policy))
	}
	return append(facts, describeStorage(first)...)
}

func describeStorage(b *block.Block) (facts []string) {
	for _, replica := range b.Replicas {
		if name, special := storageNames[replica.Storage]; special {
			facts = append(facts, name+" storage")
		}
	}
	slices.Sort(facts)
	return slices.Compact(facts)
}
