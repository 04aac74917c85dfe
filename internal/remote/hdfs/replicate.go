package hdfs

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"path"
	"regexp"
	"strconv"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/block"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/ipc"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// replicationLimit finds the NameNode's dfs.replication.max or dfs.namenode.replication.min in its refusal.
// A client's own configuration need not have them.
var replicationLimit = regexp.MustCompile(`^Requested replication factor of \d+ (?:exceeds|is less than the required) m..imum of (\d+)`)

var errLeftWritable = errors.New("its owner has been left with the right to write")

// Replicate changes a finished file, as MapReduce does. A pipeline of ten DataNodes would be as slow as
// the slowest of them, and would fail the upload on a quota that has room for the usual number.
func (h *hdfsFS) Replicate(ctx context.Context, name string) (int, error) {
	file, err := h.stat(ctx, name)
	if err != nil {
		return 0, err
	}
	now, wanted := replicasOf(file), h.backend.sharedReplication
	if file.Uint(statusSize) == 0 {
		return now, nil
	}
	if wanted > now {
		wanted, err = h.backend.placeable.GetOrAsk(h.caller, func() (int, error) { return h.countPlaceable(ctx, name, file) })
		wanted = max(wanted, now)
	}
	if err == nil && wanted != now {
		wanted, err = withinLimits(wanted, func(replicas int) error { return h.setReplication(ctx, name, file, replicas) })
	}
	if err != nil && ctx.Err() == nil && !errors.Is(err, errLeftWritable) { // by a quota, most likely
		h.backend.log.Debug("the replication stays as it is", "url", h.url(name), "error", err)
		return now, nil
	}
	return wanted, err
}

func (h *hdfsFS) ReplicateLike(ctx context.Context, name, model string) error {
	wanted, err := h.stat(ctx, model)
	if err != nil {
		return err
	}
	// An erasure-coded file is spread by its stripes, and has no replication to copy.
	if wanted.Bytes(statusPolicy) != nil {
		_, err := h.Replicate(ctx, name)
		return err
	}
	file, err := h.stat(ctx, name)
	if err != nil || replicasOf(file) >= replicasOf(wanted) {
		return err
	}
	return h.setReplication(ctx, name, file, replicasOf(wanted))
}

func replicasOf(file wire.Message) int { return int(file.Uint(statusReplication)) }

func (h *hdfsFS) setReplication(ctx context.Context, name string, file wire.Message, replicas int) (err error) {
	const ownerWrites = 0o200
	chmod := func(perm fs.FileMode) error {
		return h.ask(ctx, "replicate", name, func(client *hdfs.Client, name string) error { return client.Chmod(name, perm) })
	}
	// Even the owner needs the right to write for this.
	if perm := modeOf(file); perm&ownerWrites == 0 {
		if err := chmod(perm | ownerWrites); err != nil {
			return err
		}
		defer func() {
			if failure := chmod(perm); failure != nil {
				err = fmt.Errorf("%w: %w", errLeftWritable, failure)
			}
		}()
	}
	return h.ask(ctx, "replicate", name, func(client *hdfs.Client, name string) error {
		return client.SetReplication(name, uint16(replicas))
	})
}

// withinLimits tries again with the NameNode's limit if replicas is past that. It returns the number last tried.
func withinLimits(replicas int, try func(replicas int) error) (int, error) {
	err := try(replicas)
	refusal, refused := errors.AsType[*ipc.RemoteError](err)
	if !refused {
		return replicas, err
	}
	found := replicationLimit.FindStringSubmatch(refusal.Message)
	if found == nil {
		return replicas, err
	}
	limit, _ := strconv.Atoi(found[1]) // these are digits
	return limit, try(limit)
}

// countPlaceable returns how many of the wanted replicas the cluster can place. Only a superuser may list the
// DataNodes, but anyone can count those that the NameNode offers for a block of an empty file.
func (h *hdfsFS) countPlaceable(ctx context.Context, beside string, like wire.Message) (int, error) {
	// The NameNode offers no DataNode that is busier than the others, as those just written to may be.
	found, err := h.holders(ctx, beside)
	if err != nil {
		return 0, err
	}
	probe := path.Join(path.Dir(beside), remote.ProbePrefix+rand.Text())
	allowed, err := withinLimits(h.backend.sharedReplication, func(replicas int) error {
		return h.ask(ctx, "count the DataNodes for", beside, func(client *hdfs.Client, _ string) error {
			_, err := client.CreateFile(probe, replicas, int64(like.Uint(statusBlockSize)), 0o600)
			if err == nil {
				err = h.addOffered(ctx, probe, client.Name(), found)
			}
			return err
		})
	})
	remote.FS{Writer: h}.Discard(ctx, probe)
	return min(len(found), allowed), err
}

// holders returns the addresses of the DataNodes that have a file's first block.
func (h *hdfsFS) holders(ctx context.Context, name string) (map[string]bool, error) {
	located, err := h.getBlockLocations(ctx, h.fullRetrier(name), name, 1)
	if err != nil {
		return nil, err
	}
	found := map[string]bool{}
	return found, addReplicas(found, located.Bytes(locatedBlocks))
}

func addReplicas(found map[string]bool, located wire.Message) error {
	b, err := block.Parse(located, nil, false)
	if err != nil {
		return err
	}
	for _, replica := range b.Replicas {
		found[replica.Address] = true
	}
	return nil
}

// addOffered asks for a block of an open file, notes its DataNodes, and gives it back. None of them hears of it.
func (h *hdfsFS) addOffered(ctx context.Context, name, holder string, found map[string]bool) error {
	retries, request := h.fullRetrier(name), wire.Message{}.WithText(addPath, name).WithText(addHolder, holder)
	located, err := h.call(ctx, retries, "addBlock", request)
	if err != nil {
		return err
	}
	return cmp.Or(h.abandonBlock(ctx, retries, request, located), addReplicas(found, located))
}
