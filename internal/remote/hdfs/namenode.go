package hdfs

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"regexp"
	"strings"
	"syscall"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/ipc"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

var errInvalidToken = fmt.Errorf("%w: the delegation token is no longer valid", remote.ErrCredentials)

// nameNodeConn is a logged-in connection, shared in turn by every session of its caller.
type nameNodeConn struct {
	*ipc.Conn
	socket  net.Conn
	caller  caller
	address string
	opened  time.Time
}

// callNameNode sends a request to the active NameNode, until it has an answer or the retries end.
func (h *hdfsFS) callNameNode(ctx context.Context, retries *retrier, request ipc.Request) (wire.Message, error) {
	failover, callTimeout := h.backend.failover, h.backend.stallTimeout
	for {
		var faults []string
		addresses, unknownHosts, stalled := failover.order(ctx, h.cluster), 0, false
		for _, address := range addresses {
			reply, err := h.callOnce(ctx, min(callTimeout, max(retries.left(), time.Second)), address, request)
			refusal, answered := errors.AsType[*ipc.RemoteError](err)
			_, queued := errors.AsType[stallError](err)
			if err == nil || answered {
				failover.noteAnswer(h.cluster, address)
			}
			// Something listens at this address, so it is not mistyped. Lift the short limit that firstRetrier may have set.
			if (err == nil || answered || queued) && retries.limit > 0 {
				retries.limit = h.backend.timeout
			}
			switch {
			case err == nil:
				return reply, nil
			case ctx.Err() != nil:
				return nil, context.Cause(ctx)
			case answered && !isTransient(refusal):
				return nil, permanentError(refusal)
			case errors.Is(err, remote.ErrCredentials):
				return nil, err
			}
			if dns, ok := errors.AsType[*net.DNSError](err); ok && dns.IsNotFound {
				unknownHosts++
			}
			stalled = stalled || queued
			faults = append(faults, fmt.Sprintf("NameNode %s: %v", address, err))
		}
		fault := errors.New(strings.Join(faults, "; "))
		if unknownHosts == len(addresses) && !failover.hasAnswered(h.cluster) {
			return nil, h.unknownHostError(fault)
		}
		if err := retries.pause(ctx, fault); err != nil {
			return nil, err
		}
		// A repeated call joins the end of the NameNode's queue, so a long queue needs a longer wait.
		if stalled {
			callTimeout = min(2*callTimeout, h.backend.timeout)
		}
	}
}

func (h *hdfsFS) unknownHostError(fault error) error {
	if h.nameservice {
		return fault
	}
	host, _, _ := net.SplitHostPort(h.authority)
	return fmt.Errorf("%q is neither a known host nor in dfs.nameservices; check the URL, and --conf or HADOOP_CONF_DIR", host)
}

// callOnce makes one attempt, which takes at most limit.
func (h *hdfsFS) callOnce(ctx context.Context, limit time.Duration, address string, request ipc.Request) (reply wire.Message, err error) {
	backend := h.backend
	ctx, cancel := context.WithTimeoutCause(ctx, limit, stallError(limit))
	defer cancel()
	release, err := backend.calls.acquire(ctx, h.caller)
	if err != nil {
		return nil, err
	}
	defer release()

	sameServer := func(c *nameNodeConn) bool { return c.caller == h.caller && c.address == address }
	backend.nameNodeConns.Drop(func(c *nameNodeConn) bool { return time.Since(c.opened) > backend.connLifetime })
	conn, ok := backend.nameNodeConns.Take(sameServer)
	if !ok {
		socket, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		conn = &nameNodeConn{socket: socket, caller: h.caller, address: address, opened: time.Now()}
	}
	stop := context.AfterFunc(ctx, func() { _ = conn.socket.Close() })
	if conn.Conn == nil {
		conn.Conn, err = h.logIn(ctx, conn.socket, address)
	}
	loggedIn := err == nil
	if loggedIn {
		backend.nameNodeCalls.Add(1)
		reply, err = conn.Call(request)
	}
	refusal, answered := errors.AsType[*ipc.RemoteError](err)
	if stop() && loggedIn && (err == nil || answered && !refusal.Fatal) {
		backend.nameNodeConns.Put(conn)
		return reply, err
	}
	_ = conn.socket.Close()
	if err != nil && !answered {
		// What broke this connection has most likely broken the idle ones.
		backend.nameNodeConns.Drop(sameServer)
		if ctx.Err() != nil {
			err = context.Cause(ctx)
		}
	}
	return reply, err
}

type stallError time.Duration

func (e stallError) Error() string {
	return fmt.Sprintf("no answer for %v", time.Duration(e).Round(time.Millisecond))
}

// isTransient reports whether an exception may go away by waiting, or by asking another NameNode.
func isTransient(e *ipc.RemoteError) bool {
	switch e.Class {
	case "StandbyException", "RetriableException", "SafeModeException", "ObserverRetryOnActiveException",
		"NotReplicatedYetException":
		return true
	// A Router passes on its own failures to reach a NameNode.
	case "NoNamenodesAvailableException", "SubClusterTimeoutException", "ConnectException", "ConnectTimeoutException",
		"SocketException", "SocketTimeoutException", "NoRouteToHostException", "EOFException", "ConnectionNullException":
		return true
	}
	return e.Class == "IOException" && transientMessage.MatchString(e.Message)
}

// transientMessage matches a NameNode that has yet to hear from its DataNodes, and a Router that has lost a nameservice.
var transientMessage = regexp.MustCompile(`There are 0 datanode\(s\) running|Cannot locate a registered namenode|No namenodes? (available|to invoke)`)

func permanentError(e *ipc.RemoteError) error {
	var kind error
	switch e.Class {
	case "FileNotFoundException", "ParentNotDirectoryException", "NoLocationException":
		kind = fs.ErrNotExist
	case "AccessControlException", "AuthorizationException", "SnapshotAccessControlException":
		kind = fs.ErrPermission
		if strings.Contains(e.Message, "(is not a directory)") {
			kind = fs.ErrNotExist
		} else if strings.Contains(e.Message, "authentication is not enabled") {
			return fmt.Errorf("%w: the cluster uses Kerberos; give --conf or HADOOP_CONF_DIR with hadoop.security.authentication=kerberos (%s)", remote.ErrCredentials, e.Message)
		}
	case "InvalidToken":
		kind = errInvalidToken
	case "FileAlreadyExistsException", "AlreadyBeingCreatedException":
		kind = fs.ErrExist
	case "PathIsNotEmptyDirectoryException":
		kind = syscall.ENOTEMPTY
	case "InvalidPathException", "HadoopIllegalArgumentException":
		kind = fs.ErrInvalid
	case "UnresolvedPathException", "UnresolvedLinkException":
		return errSymlink
	default:
		return e
	}
	return fmt.Errorf("%w (%s)", kind, e.Message)
}
