package hdfs

import (
	"bytes"
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"sync"
	"time"

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/remote/hdfs/ipc"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// session is a library client that serves one operation at a time, and owns no NameNode connection.
//
// The library takes no contexts, and its dial functions cannot tell for whom they dial. With a
// client for each operation they can. Its NameNode calls go to a relay, which carries them over
// pooled connections, with the retries, failover and logins that the library lacks.
type session struct {
	fs        *hdfsFS
	ctx       context.Context
	client    *hdfs.Client
	pipelines pipelines
	unwatch   func() bool

	// mu guards the rest, against the library's own goroutines.
	mu      sync.Mutex
	retries *retrier
	failure error // the true error of the last NameNode call
	// created is the HdfsFileStatusProto of the file that the session writes, and lastBlock that file's last block.
	created, lastBlock wire.Message
}

// newSession returns a session that stops waiting for anything when ctx ends.
func (h *hdfsFS) newSession(ctx context.Context, retries *retrier) (*session, error) {
	s := &session{fs: h, ctx: ctx, retries: retries}
	s.pipelines.fs = h
	var err error
	s.client, err = hdfs.NewClient(hdfs.ClientOptions{
		Addresses: []string{h.authority},
		User:      "unnamed", // the library insists on a name, which no server sees
		NamenodeDialFunc: func(context.Context, string, string) (net.Conn, error) {
			return &relay{session: s, renewed: time.Now()}, nil
		},
		DatanodeDialFunc: s.pipelines.dial,
	})
	if err != nil {
		return nil, err
	}
	s.unwatch = context.AfterFunc(ctx, s.pipelines.interrupt)
	return s, nil
}

// step gives the next part of an operation its own retries.
func (s *session) step(retries *retrier) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retries, s.failure = retries, nil
}

func (s *session) currentRetries() *retrier {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.retries
}

func (s *session) createdFile() wire.Message {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.created
}

// close must be called only once.
func (s *session) close() {
	s.unwatch()
	s.pipelines.interrupt()
	_ = s.client.Close()
}

// finalError is the reason why the last step cannot succeed by being tried again, if there is one.
func (s *session) finalError() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.ctx.Err() != nil {
		return context.Cause(s.ctx)
	}
	return s.failure
}

// trueCause replaces an error of the library with its true cause.
func (s *session) trueCause(err error) error {
	if err == nil {
		return nil
	}
	if final := s.finalError(); final != nil {
		return final
	}
	if pathErr, ok := errors.AsType[*fs.PathError](err); ok {
		return pathErr.Err
	}
	return err
}

// call answers one of the library's requests.
func (s *session) call(request ipc.Request) (wire.Message, error) {
	reply, err := s.answer(s.currentRetries(), request)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = err
	return reply, err
}

// answer hides all encryption from the library. Its own logins to DataNodes and to the KMS fail on secure clusters.
func (s *session) answer(retries *retrier, request ipc.Request) (wire.Message, error) {
	switch request.Method() {
	case "getServerDefaults":
		defaults, err := s.fs.serverDefaults(s.ctx, retries)
		return wire.Message{}.WithBytes(1, defaults.Without(defaultsEncryptTransfer)), err
	case "create":
		return s.create(retries, request)
	case "addBlock":
		located, err := s.pipelines.add(s.ctx, retries, request.Body)
		return wire.Message{}.WithBytes(1, located), err
	case "complete":
		request.Body = s.withLastBlock(request.Body)
	}
	return s.fs.callNameNode(s.ctx, retries, request)
}

func (s *session) create(retries *retrier, request ipc.Request) (wire.Message, error) {
	// The library cannot write erasure-coded files, so ask for replicas even in such a directory.
	const flagsField, shouldReplicate = 4, 0x80
	request.Body = request.Body.WithUint(flagsField, request.Body.Uint(flagsField)|shouldReplicate)
	reply, err := s.fs.callNameNode(s.ctx, retries, request)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.created = reply.Bytes(1)
	return wire.Message{}.WithBytes(1, s.created.Without(statusEncryption)), err
}

// withLastBlock names a file's last block in each request to complete it. The library does so only in the first,
// which the NameNode ignores while the block before has no replica. The file could then never be closed.
func (s *session) withLastBlock(request wire.Message) wire.Message {
	const lastField = 3
	s.mu.Lock()
	defer s.mu.Unlock()
	if last := request.Bytes(lastField); last != nil {
		s.lastBlock = slices.Clone(last)
	} else if s.lastBlock != nil {
		return slices.Clone(request).WithBytes(lastField, s.lastBlock)
	}
	return request
}

// leaseRenewal is a third of the time after which HDFS lets another writer take a file.
const leaseRenewal = 20 * time.Second

// relay stands in for the library's NameNode connection. The library writes one whole packet at a
// time, under its own lock. The relay never fails, since the library would then avoid it for seconds.
type relay struct {
	net.Conn // nil: with no timeouts set, the library calls only the methods below
	session  *session
	writes   int
	renewed  time.Time
	replies  bytes.Buffer
}

func (r *relay) Write(packet []byte) (int, error) {
	const handshakeWrites = 2 // pooled connections have made their own
	r.writes++
	if r.writes <= handshakeWrites {
		return len(packet), nil
	}
	request, err := ipc.ParseRequest(packet)
	if err != nil {
		return 0, err
	}
	var reply wire.Message
	if request.Method() == "renewLease" {
		r.renewLease(request)
	} else if reply, err = r.session.call(request); err != nil {
		r.replies.Write(request.Failure())
		return len(packet), nil
	}
	r.replies.Write(request.Success(reply))
	return len(packet), nil
}

// renewLease thins out a call that the library makes every second, even with nothing to write.
func (r *relay) renewLease(request ipc.Request) {
	if r.session.createdFile() == nil || time.Since(r.renewed) < leaseRenewal {
		return
	}
	r.renewed = time.Now()
	h := r.session.fs
	// One try is enough: the next renewal is still in time.
	_, _ = h.callNameNode(r.session.ctx, newRetrier(h.backend.log, h.url(""), 0), request)
}

func (r *relay) Read(b []byte) (int, error) { return r.replies.Read(b) }

func (*relay) Close() error { return nil }
