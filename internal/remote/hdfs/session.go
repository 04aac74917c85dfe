package hdfs

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"io/fs"
	"net"
	"slices"
	"sync"
	"sync/atomic"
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
	fs      *hdfsFS
	client  *hdfs.Client
	writing bool

	// mu guards the rest, against cancellation and the library's own goroutines.
	mu      sync.Mutex
	ctx     context.Context
	retries *retrier
	unwatch func() bool
	failure error                   // the true error of the last NameNode call
	replies map[string]wire.Message // by method; answered without the NameNode
	record  bool                    // add to replies
	conns   map[*dataConn]struct{}
	// lastBlock is that of the file which the session is closing.
	lastBlock wire.Message

	dataNode atomic.Pointer[visit] // where a read is now

	transfer // of a session that reads
}

func (h *hdfsFS) newSession(ctx context.Context, retries *retrier, writing bool) (*session, error) {
	s := &session{fs: h, writing: writing, conns: map[*dataConn]struct{}{}}
	s.dataNode.Store(newVisit(""))
	s.begin(ctx, retries)
	var err error
	s.client, err = hdfs.NewClient(hdfs.ClientOptions{
		Addresses: []string{h.authority},
		User:      cmp.Or(h.caller.user, "unnamed"), // only a KMS sees this name
		NamenodeDialFunc: func(context.Context, string, string) (net.Conn, error) {
			return &relay{session: s, renewed: time.Now()}, nil
		},
		DatanodeDialFunc:                   func(_ context.Context, _, address string) (net.Conn, error) { return s.dialDataNode(address) },
		DatanodeRecovery:                   true,
		UseDatanodeHostname:                h.backend.dataNodeHostnames,
		DataTransferProtection:             h.backend.dataProtection,
		SkipSaslForPrivilegedDatanodePorts: !h.backend.encryptTransfer,
	})
	if err != nil {
		s.end()
		return nil, err
	}
	return s, nil
}

// begin starts an operation. When ctx ends, so does whatever the library is waiting for.
func (s *session) begin(ctx context.Context, retries *retrier) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.ctx, s.retries, s.failure = ctx, retries, nil
	s.unwatch = context.AfterFunc(ctx, s.closeConns)
}

// end reports whether the operation ended before its context, which leaves the session fit for another.
func (s *session) end() bool { return s.unwatch() }

// step gives the next part of an operation its own retries.
func (s *session) step(retries *retrier) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retries, s.failure = retries, nil
}

func (s *session) current() (context.Context, *retrier) {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.ctx, s.retries
}

// close must be called only once.
func (s *session) close() {
	s.end()
	s.closeConns()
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
func (s *session) call(request ipc.Request) (reply wire.Message, err error) {
	h, method := s.fs, request.Method()
	s.mu.Lock()
	reply, known := s.replies[method]
	s.mu.Unlock()
	switch method {
	case "getServerDefaults":
		reply, known = h.backend.defaults.Get(h.caller)
	case "create":
		// The library cannot write erasure-coded files, so ask for replicas even in such a directory.
		const flagsField, shouldReplicate = 4, 0x80
		request.Body = request.Body.WithUint(flagsField, request.Body.Uint(flagsField)|shouldReplicate)
	case "complete":
		request.Body = s.withLastBlock(request.Body)
	}
	if !known {
		ctx, retries := s.current()
		reply, err = h.callNameNode(ctx, retries, request)
		if err == nil && method == "getServerDefaults" {
			h.backend.defaults.Put(h.caller, reply)
		}
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	s.failure = err
	if err == nil && s.record {
		s.replies[method] = reply
	}
	return reply, err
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
	if !r.session.writing || time.Since(r.renewed) < leaseRenewal {
		return
	}
	r.renewed = time.Now()
	h := r.session.fs
	ctx, _ := r.session.current()
	// One try is enough: the next renewal is still in time.
	_, _ = h.callNameNode(ctx, newRetrier(h.backend.log, h.url(""), 0), request)
}

func (r *relay) Read(b []byte) (int, error) { return r.replies.Read(b) }

func (*relay) Close() error { return nil }
