package controld

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"time"

	"github.com/yarnfs/yarnfs/cache/cacheapi"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/internal/unixsock"
	"github.com/yarnfs/yarnfs/mount/control"
)

const (
	maxBodyBytes = 4 << 20
	// A node starts a few hundred containers at once, at the most.
	maxConnectionsPerUser = 1024
	// maxBodyBytesPerUser bounds the requests that one user has in the server's memory.
	maxBodyBytesPerUser = 8 * maxBodyBytes
	requestTimeout      = 10 * time.Second
	idleTimeout         = time.Minute
)

var (
	errTooLarge = errors.New("too large")
	errDraining = errors.New("the mount is draining, and takes no new leases")
	errCrashes  = errors.New("the mount's server has crashed twice while it served this request; the mount's log has the cause")
)

type peerKey struct{}

// Serve answers on the control socket, until the listener fails. After HangUp it returns nil.
func (s *Server) Serve(listener net.Listener) error {
	s.http.Handler = httpd.CrashOnPanic(s.routes())
	refused := func(p unixsock.Peer, err error) { s.auditRefusal("connect", caller{Peer: p}, "", err) }
	err := s.http.Serve(&peerListener{listener, newQuota(maxConnectionsPerUser), refused})
	if errors.Is(err, http.ErrServerClosed) {
		return nil
	}
	return err
}

func newHTTPServer(log *slog.Logger) *http.Server {
	return &http.Server{
		ReadHeaderTimeout: requestTimeout, IdleTimeout: idleTimeout, MaxHeaderBytes: 32 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, peerKey{}, conn.(*peerConn).peer)
		},
	}
}

// HangUp closes the connections and the metrics' port. The end of the process does not, while a thread of it
// waits for a disk.
func (s *Server) HangUp() {
	if scrapes := s.scrapes.Load(); scrapes != nil {
		_ = scrapes.Close()
	}
	_ = s.http.Close()
}

// request is one call of a route.
type request struct {
	*http.Request
	caller caller
	body   []byte
	// about is what the route has learnt of the request, for the audit line of a refusal.
	about []any
}

// endpoint adapts a route: it identifies the caller, reads the body within limits, and writes the
// result or the refusal as JSON.
func (s *Server) endpoint(op string, bodies *quota, handle func(*request) (any, error)) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		req := &request{Request: r}
		result, err := s.call(w, req, bodies, handle)
		if errors.Is(err, cacheapi.ErrClosed) {
			panic(http.ErrAbortHandler) // the client will ask the next server, or learn that there is none
		}
		status := http.StatusOK
		if err != nil {
			s.auditRefusal(op, req.caller, r.URL.Path, err, req.about...)
			status = statusOf(err)
			result = control.Error{Status: status, Message: err.Error()}
		}
		w.Header().Set("Content-Type", "application/json")
		_ = http.NewResponseController(w).SetWriteDeadline(time.Now().Add(idleTimeout))
		w.WriteHeader(status)
		_ = json.NewEncoder(w).Encode(result)
	}
}

func (s *Server) call(w http.ResponseWriter, req *request, bodies *quota, handle func(*request) (any, error)) (result any, err error) {
	if req.caller, err = s.identify(req.Context().Value(peerKey{}).(unixsock.Peer)); err != nil {
		return nil, err
	}
	size := req.ContentLength
	if size < 0 {
		size = maxBodyBytes
	} else if size > maxBodyBytes {
		return nil, bodyTooLarge()
	}
	giveBack, ok := bodies.take(req.caller.UID, size)
	if !ok {
		return nil, fmt.Errorf("%w large requests at once from uid %d", cacheapi.ErrTooMany, req.caller.UID)
	}
	defer giveBack()
	if req.body, err = readBody(w, req.Request); err != nil {
		return nil, err
	}
	end, ok := s.Memory.Calls.Begin(fmt.Sprint(req.caller.UID, req.Method, req.URL.Path))
	if !ok {
		return nil, errCrashes
	}
	result, err = handle(req)
	end()
	return result, err
}

func bodyTooLarge() error {
	return fmt.Errorf("%w: a request may have %d MiB", errTooLarge, maxBodyBytes>>20)
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	if r.ContentLength == 0 {
		return nil, nil
	}
	rc := http.NewResponseController(w)
	_ = rc.SetReadDeadline(time.Now().Add(requestTimeout))
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxBodyBytes))
	if errors.As(err, new(*http.MaxBytesError)) {
		return nil, bodyTooLarge()
	} else if err != nil {
		return nil, fmt.Errorf("%w: the body: %w", cacheapi.ErrInvalid, err)
	}
	// A deadline that passed later would cancel the request, and a lease may take minutes.
	return body, rc.SetReadDeadline(time.Time{})
}

var refusalKinds = []struct {
	err    error
	status int
}{
	{cacheapi.ErrInvalid, http.StatusBadRequest},
	{errForbidden, http.StatusForbidden},
	{cacheapi.ErrNotFound, http.StatusNotFound},
	{cacheapi.ErrConflict, http.StatusConflict},
	{errTooLarge, http.StatusRequestEntityTooLarge},
	{cacheapi.ErrTooMany, http.StatusTooManyRequests},
	{errCrashes, http.StatusInternalServerError},
	{cacheapi.ErrNoLayer, http.StatusNotImplemented},
	{errDraining, http.StatusServiceUnavailable},
	{cacheapi.ErrNoRoom, http.StatusInsufficientStorage},
}

// sourceRefusal is the status of any other error, which is taken for a source that cannot be served.
const sourceRefusal = http.StatusUnprocessableEntity

func statusOf(err error) int {
	for _, kind := range refusalKinds {
		if errors.Is(err, kind.err) {
			return kind.status
		}
	}
	return sourceRefusal
}
