package hdfs

import (
	"context"
	"net/url"
	"path"
	"strconv"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/ipc"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// hdfsFS is one cluster, as one caller sees it.
type hdfsFS struct {
	backend *Backend
	cluster
	credentials
}

// Open returns the cluster that u names, as who sees it.
func (b *Backend) Open(u *url.URL, who remote.Identity) (remote.ReadWriter, error) {
	h, err := b.open(u, who)
	if err != nil {
		return nil, err
	}
	return h, nil
}

func (b *Backend) open(u *url.URL, who remote.Identity) (*hdfsFS, error) {
	c, err := resolveCluster(b.conf, u)
	if err != nil {
		return nil, err
	}
	return &hdfsFS{backend: b, cluster: c, credentials: newCredentials(c, who)}, nil
}

func (h *hdfsFS) UserName() string {
	if h.backend.kerberos || len(h.tokens) > 0 {
		return ""
	}
	return h.caller.user
}

func (h *hdfsFS) url(name string) string { return "hdfs://" + h.authority + name }

// fullRetrier retries for the whole timeout. It is for the reads of a running job, which would fail otherwise.
func (h *hdfsFS) fullRetrier(name string) *retrier {
	return newRetrier(h.backend.log, h.url(name), h.backend.timeout)
}

// firstRetrier gives up sooner on a single NameNode that has never answered, since its address may be mistyped.
func (h *hdfsFS) firstRetrier(name string) *retrier {
	retries := h.fullRetrier(name)
	if len(h.nameNodes) == 1 && !h.resolveNeeded && !h.backend.failover.hasAnswered(h.cluster) {
		retries.limit = min(retries.limit, max(h.backend.firstContact, 1))
	}
	return retries
}

// checkRetrier is for a lease, which is better refused than kept waiting for the KMS.
func (h *hdfsFS) checkRetrier(name string) *retrier {
	retries := h.firstRetrier(name)
	retries.kmsLimit = h.backend.checkTimeout
	return retries
}

// operate runs the calls of one operation, and names it in their error. f gets the cleaned name.
func (h *hdfsFS) operate(ctx context.Context, op, name string, f func(ctx context.Context, retries *retrier, name string) error) error {
	if !path.IsAbs(name) {
		return remote.OpError(op, h.url("/")+" "+strconv.Quote(name), remote.ErrNotAbsolute)
	}
	ctx, cancel := h.backend.bind(ctx)
	defer cancel(nil)
	return remote.OpError(op, h.url(name), f(ctx, h.firstRetrier(name), path.Clean(name)))
}

// ask is operate for calls that the library makes.
func (h *hdfsFS) ask(ctx context.Context, op, name string, f func(client *hdfs.Client, name string) error) error {
	return h.operate(ctx, op, name, func(ctx context.Context, retries *retrier, name string) error {
		s, err := h.newSession(ctx, retries)
		if err != nil {
			return err
		}
		defer s.close()
		return s.trueCause(f(s.client, name))
	})
}

// call returns the first field of the reply, which is the whole result of most methods. It is nil for a Java null.
func (h *hdfsFS) call(ctx context.Context, retries *retrier, method string, body wire.Message) (wire.Message, error) {
	reply, err := h.callNameNode(ctx, retries, ipc.NewRequest(method, body))
	return reply.Bytes(1), err
}
