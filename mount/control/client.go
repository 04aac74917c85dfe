package control

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"strconv"
	"time"

	"github.com/yarnfs/yarnfs/cache/resource"
	"github.com/yarnfs/yarnfs/internal/unixsock"
)

// ErrUnreachable means that no mount listens on the socket.
var ErrUnreachable = errors.New("no yarnfs mount answers")

const (
	// A request that its server dies under is sent to the next one, this many times. That is for
	// kills and reloads: after two crashes the mount itself refuses the request.
	maxAttempts = 100
	retryWait   = 10 * time.Millisecond
)

// Client is safe for concurrent use. Its calls ride out restarts of the mount's server.
type Client struct {
	http  *http.Client
	stuck *stuckWatch // nil in the client that stuckWatch asks through
}

// NewClient connects to nothing yet.
func NewClient(socket string) *Client {
	dial := func(ctx context.Context, _, _ string) (net.Conn, error) {
		conn, err := unixsock.Dial(ctx, socket)
		if err != nil && ctx.Err() == nil {
			return nil, fmt.Errorf("%w at %s: %w", ErrUnreachable, socket, err)
		} else if err != nil {
			return nil, err
		}
		return &datedConn{conn, time.Now()}, nil
	}
	fresh := &Client{http: &http.Client{Transport: &http.Transport{DialContext: dial, DisableKeepAlives: true}}}
	return &Client{
		http:  &http.Client{Transport: &http.Transport{DialContext: dial, IdleConnTimeout: 5 * time.Second}},
		stuck: &stuckWatch{stats: fresh.Stats},
	}
}

// Close drops idle connections.
func (c *Client) Close() { c.http.CloseIdleConnections() }

// Lease returns once every resource can be read. The caller chooses id, which no other lease on the
// node may have.
func (c *Client) Lease(ctx context.Context, id string, req LeaseRequest) (Lease, error) {
	return call[Lease](ctx, c, http.MethodPut, "/leases/"+url.PathEscape(id), req)
}

// Holding describes a lease, with the reads that have failed under it.
func (c *Client) Holding(ctx context.Context, id string) (resource.Holding, error) {
	return call[resource.Holding](ctx, c, http.MethodGet, "/leases/"+url.PathEscape(id), nil)
}

// Release ends a lease, which no process may use any longer. An unknown id is no error.
func (c *Client) Release(ctx context.Context, id string) (resource.Holding, error) {
	return call[resource.Holding](ctx, c, http.MethodDelete, "/leases/"+url.PathEscape(id), nil)
}

// PublishPacks publishes what has been read under a lease with RecordStart, as its archives' start packs.
func (c *Client) PublishPacks(ctx context.Context, id string) ([]resource.Pack, error) {
	return call[[]resource.Pack](ctx, c, http.MethodPost, "/leases/"+url.PathEscape(id)+"/packs", nil)
}

// Leases lists the leases that the caller may see.
func (c *Client) Leases(ctx context.Context) ([]resource.Holding, error) {
	return call[[]resource.Holding](ctx, c, http.MethodGet, "/leases", nil)
}

// Applications lists those that the mount knows of, and that the caller may see.
func (c *Client) Applications(ctx context.Context) ([]resource.App, error) {
	return call[[]resource.App](ctx, c, http.MethodGet, "/apps", nil)
}

// EndApplication removes an application's resources and layers, as soon as it has no lease.
func (c *Client) EndApplication(ctx context.Context, app string) error {
	_, err := call[struct{}](ctx, c, http.MethodDelete, "/apps/"+url.PathEscape(app), nil)
	return err
}

// Resources lists the resources that the caller may see.
func (c *Client) Resources(ctx context.Context) ([]resource.Status, error) {
	return call[[]resource.Status](ctx, c, http.MethodGet, "/resources", nil)
}

func resourcePath(id uint64) string { return "/resources/" + strconv.FormatUint(id, 10) }

// Explain says where a member of a resource comes from. The empty member is the whole resource.
func (c *Client) Explain(ctx context.Context, id uint64, member string) (resource.Explanation, error) {
	return call[resource.Explanation](ctx, c, http.MethodGet, resourcePath(id)+"?member="+url.QueryEscape(member), nil)
}

// Map says which parts of a resource are resident.
func (c *Client) Map(ctx context.Context, id uint64) (resource.Map, error) {
	return call[resource.Map](ctx, c, http.MethodGet, resourcePath(id)+"/map", nil)
}

// Evict removes a resource that is not leased, and returns its last status.
func (c *Client) Evict(ctx context.Context, id uint64) (resource.Status, error) {
	return call[resource.Status](ctx, c, http.MethodDelete, resourcePath(id), nil)
}

// Verify checks a resource's bytes on disk, and has the damaged ones fetched again.
func (c *Client) Verify(ctx context.Context, id uint64, req VerifyRequest) (resource.Verification, error) {
	return call[resource.Verification](ctx, c, http.MethodPost, resourcePath(id)+"/verify", req)
}

// Clean evicts down to the cache's target now, and waits for the deletions that are due.
func (c *Client) Clean(ctx context.Context) (Cleaned, error) {
	return call[Cleaned](ctx, c, http.MethodPost, "/gc", nil)
}

// Stats describes the mount.
func (c *Client) Stats(ctx context.Context) (Stats, error) {
	return call[Stats](ctx, c, http.MethodGet, "/stats", nil)
}

func call[T any](ctx context.Context, c *Client, method, path string, request any) (result T, err error) {
	var body []byte
	if request != nil {
		if body, err = json.Marshal(request); err != nil {
			return result, err
		}
	}
	for attempt := 1; ; attempt++ {
		status, reply, err := c.send(ctx, method, path, body)
		switch {
		case err == nil && status == http.StatusOK:
			err = json.Unmarshal(reply, &result)
			return result, err
		case err == nil:
			refusal := &Error{Status: status}
			_ = json.Unmarshal(reply, refusal) // the status alone is an answer too
			return result, refusal
		case ctx.Err() != nil:
			return result, context.Cause(ctx)
		case errors.Is(err, ErrUnreachable):
			return result, errors.Unwrap(err) // without the made-up URL
		case attempt == maxAttempts:
			return result, fmt.Errorf("the mount's server ended %d times under one request: %w", attempt, err)
		}
		time.Sleep(retryWait)
	}
}

func (c *Client) send(ctx context.Context, method, path string, body []byte) (status int, reply []byte, err error) {
	if c.stuck != nil {
		var stop func()
		ctx, stop = c.stuck.guard(ctx, c.Close)
		defer stop()
	}
	req, err := http.NewRequestWithContext(ctx, method, "http://yarnfs"+Prefix+path, bytes.NewReader(body))
	if err != nil {
		return 0, nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := c.http.Do(req)
	if err != nil {
		return 0, nil, err
	}
	defer resp.Body.Close()
	reply, err = io.ReadAll(resp.Body)
	return resp.StatusCode, reply, err
}
