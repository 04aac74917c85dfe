package controld

import (
	"encoding/json"
	"fmt"
	"net"
	"net/http"
	"sync"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/unixsock"
	"github.com/yarnfs/yarnfs/mount/control"
)

// quota counts something for each user, up to a limit.
type quota struct {
	limit int64
	mu    sync.Mutex
	used  map[uint32]int64
}

func newQuota(limit int64) *quota { return &quota{limit: limit, used: map[uint32]int64{}} }

func (q *quota) take(uid uint32, n int64) (giveBack func(), ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.used[uid]+n > q.limit {
		return nil, false
	}
	q.used[uid] += n
	return sync.OnceFunc(func() {
		q.mu.Lock()
		defer q.mu.Unlock()
		q.used[uid] -= n
		if q.used[uid] == 0 {
			delete(q.used, uid)
		}
	}), true
}

// peerListener learns who each connection is from, and refuses a user who has too many.
type peerListener struct {
	net.Listener
	connections *quota
	refused     func(p unixsock.Peer, err error)
}

type peerConn struct {
	net.Conn
	peer     unixsock.Peer
	giveBack func()
}

func (c *peerConn) Close() error {
	c.giveBack()
	return c.Conn.Close()
}

func (l *peerListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		if err != nil {
			return nil, err
		}
		p, err := unixsock.PeerOf(conn.(*net.UnixConn))
		if err == nil {
			if giveBack, ok := l.connections.take(p.UID, 1); ok {
				return &peerConn{conn, p, giveBack}, nil
			}
			err = fmt.Errorf("%w connections: uid %d has %d open", cacheapi.ErrTooMany, p.UID, maxConnectionsPerUser)
		}
		l.refused(p, err)
		refuseConnection(conn, err)
	}
}

// lingering bounds the refused connections that are kept open for their request to arrive.
var lingering = make(chan struct{}, 256)

func refuseConnection(conn net.Conn, cause error) {
	status := statusOf(cause)
	body, _ := json.Marshal(control.Error{Status: status, Message: cause.Error()})
	reply := func() {
		_, _ = fmt.Fprintf(conn, "HTTP/1.1 %d %s\r\nContent-Type: application/json\r\nConnection: close\r\nContent-Length: %d\r\n\r\n%s",
			status, http.StatusText(status), len(body), body)
		_ = conn.Close()
	}
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	select {
	case lingering <- struct{}{}:
		go func() {
			// A client takes a reply that comes before its request for a broken connection.
			_, _ = conn.Read(make([]byte, 64<<10))
			_ = conn.SetDeadline(time.Now().Add(time.Second))
			reply()
			<-lingering
		}()
	default:
		reply()
	}
}
