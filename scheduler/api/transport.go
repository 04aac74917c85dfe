package api

import (
	"bytes"
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"time"

	"github.com/yarnfs/yarnfs/internal/background"
)

const (
	dialTimeout = 10 * time.Second
	// replyTimeout is well above the longest wait for news.
	replyTimeout = 15 * time.Minute
	// masterPatience is YARN's yarn.resourcemanager.connect.max-wait.ms.
	masterPatience = 15 * time.Minute
	maxErrorBytes  = 1 << 20
	maxRedirects   = 10
)

// ErrUnreachable means that a daemon did not answer.
var ErrUnreachable = errors.New("no answer")

// Client speaks to a resource manager, or to the active one of several. Set its fields before the first
// call; it is then safe for concurrent use.
type Client struct {
	// URL is the resource manager's, or the first one's.
	URL string
	// Token is a bearer token. Where the cluster has no authentication, User is believed instead.
	Token, User string
	// AppToken, if set, is shown to nodes in place of Token.
	AppToken string
	// Patience is how long a call is repeated while the daemon is down or Unavailable. Every call can be.
	Patience time.Duration
	HTTP     *http.Client

	managers *managers
}

// NewClient takes host:port or a URL, or several with commas between. caFile, if not empty, replaces the
// system's certificates.
func NewClient(address, caFile string) (*Client, error) {
	urls, err := parseURLs(address)
	if err != nil {
		return nil, err
	}
	transport := &http.Transport{
		DialContext:         (&net.Dialer{Timeout: dialTimeout}).DialContext,
		TLSHandshakeTimeout: dialTimeout, ResponseHeaderTimeout: replyTimeout,
		MaxIdleConnsPerHost: 32, IdleConnTimeout: 30 * time.Second,
	}
	if caFile != "" {
		text, err := os.ReadFile(caFile)
		if err != nil {
			return nil, fmt.Errorf("the CA file: %w", err)
		}
		transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
		if !transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(bytes.TrimPrefix(text, []byte("\ufeff"))) {
			return nil, fmt.Errorf("%s holds no PEM certificate", caFile)
		}
	}
	return &Client{URL: urls[0], HTTP: &http.Client{Transport: transport}, managers: newManagers(urls)}, nil
}

// checkRedirect leaves a standby's redirect to callActive, since net/http would drop the token on the way.
func checkRedirect(next *http.Request, earlier []*http.Request) error {
	if next.Response.Header.Get(GroupHeader) != "" || len(earlier) >= maxRedirects {
		return http.ErrUseLastResponse
	}
	return nil
}

// MasterClient returns the client for the container that this process runs in. It rides out a restart
// or a change of the resource manager. In a container other than the master it serves for Node alone.
func MasterClient() (*Client, error) {
	if os.Getenv(AppTokenEnv) == "" {
		return nil, fmt.Errorf("$%s is not set: this program is for a node agent to start", AppTokenEnv)
	}
	c, err := NewClient(EnvAddress(), os.Getenv(CAFileEnv))
	if err != nil {
		return nil, err
	}
	c.Token, c.AppToken, c.Patience = os.Getenv(MasterTokenEnv), os.Getenv(AppTokenEnv), masterPatience
	return c, nil
}

// Call sends JSON to a route below Prefix, and decodes the answer into reply. request may be nil.
func (c *Client) Call(ctx context.Context, method, path string, request, reply any) error {
	exchange := func(ctx context.Context, base string) error {
		return c.exchange(ctx, base, method, path, request, reply)
	}
	_, err := retry(ctx, c.Patience, func() (struct{}, error) {
		if c.group() == nil {
			return struct{}{}, exchange(ctx, c.URL)
		}
		return struct{}{}, c.callActive(ctx, exchange)
	})
	return err
}

func (c *Client) exchange(ctx context.Context, base, method, path string, request, reply any) error {
	body, err := c.send(ctx, base, method, path, request)
	if err != nil {
		return err
	}
	defer body.Close()
	text, err := io.ReadAll(body)
	if err != nil {
		return unreachable(base, err)
	}
	if err := json.Unmarshal(text, reply); err != nil {
		return fmt.Errorf("%s does not answer as yarnfs does: %w", base, err)
	}
	return nil
}

func call[T any](ctx context.Context, c *Client, method, path string, request any) (reply T, err error) {
	err = c.Call(ctx, method, path, request, &reply)
	return reply, err
}

func (c *Client) open(ctx context.Context, method, path string, request any) (io.ReadCloser, error) {
	return retry(ctx, c.Patience, func() (body io.ReadCloser, err error) {
		if c.group() == nil {
			return c.send(ctx, c.URL, method, path, request)
		}
		err = c.callActive(ctx, func(untilAnswer context.Context, base string) error {
			// The body outlasts this function, and with it the watch for a takeover.
			reading, cancel := context.WithCancel(ctx)
			defer context.AfterFunc(untilAnswer, cancel)()
			answer, err := c.send(reading, base, method, path, request)
			if err != nil {
				cancel()
				return err
			}
			body = stream{answer, cancel}
			return nil
		})
		return body, err
	})
}

// stream is a body with a context of its own.
type stream struct {
	io.ReadCloser
	cancel context.CancelFunc
}

func (s stream) Close() error {
	defer s.cancel()
	return s.ReadCloser.Close()
}

func retry[T any](ctx context.Context, patience time.Duration, try func() (T, error)) (T, error) {
	pauses := background.Backoff(20*time.Millisecond, time.Second)
	pauses.Multiplier = 1.5    // less than doubling, so that a caller finds a restarted daemon sooner
	var firstFailure time.Time // a call that was waiting for news has used none of the patience
	for {
		result, err := try()
		if !mayPass(err) {
			return result, err
		}
		if patience > 0 && errors.Is(err, errElection) {
			patience = max(patience, electionPatience)
		}
		firstFailure = cmp.Or(firstFailure, time.Now())
		if ctx.Err() == nil && time.Since(firstFailure) >= patience {
			return result, err
		}
		if err := background.Sleep(ctx, pauses.NextBackOff()); err != nil {
			return result, err
		}
	}
}

// mayPass reports whether a later try could succeed.
func mayPass(err error) bool {
	return errors.Is(err, ErrUnreachable) || Refused(err, Unavailable) || Refused(err, Standby)
}

func unreachable(base string, err error) error {
	return fmt.Errorf("%w from %s: %w", ErrUnreachable, base, err)
}

func (c *Client) send(ctx context.Context, base, method, path string, request any) (_ io.ReadCloser, err error) {
	var body []byte
	if request != nil {
		if body, err = json.Marshal(request); err != nil {
			return nil, err
		}
	}
	req, err := http.NewRequestWithContext(ctx, method, base+Prefix+path, bytes.NewReader(body))
	if err != nil {
		return nil, err
	}
	req.Header.Set("Content-Type", "application/json")
	if c.Token != "" {
		req.Header.Set("Authorization", "Bearer "+c.Token)
	} else if c.User != "" {
		query := req.URL.Query()
		query.Set("user.name", c.User)
		req.URL.RawQuery = query.Encode()
	}
	client := *cmp.Or(c.HTTP, http.DefaultClient)
	if c.group() != nil && client.CheckRedirect == nil {
		client.CheckRedirect = checkRedirect
	}
	resp, err := client.Do(req)
	if err == nil && c.group() != nil {
		c.managers.learn(base, resp.Header.Get(GroupHeader))
	}
	switch {
	case errors.As(err, new(*tls.CertificateVerificationError)), errors.Is(err, http.ErrSchemeMismatch):
		return nil, fmt.Errorf("%s: %w", base, errors.Unwrap(err))
	case err != nil:
		return nil, unreachable(base, errors.Unwrap(err))
	case resp.StatusCode == http.StatusOK:
		return resp.Body, nil
	}
	defer resp.Body.Close()
	text, _ := io.ReadAll(io.LimitReader(resp.Body, maxErrorBytes)) // the status alone is an answer too
	var refusal struct{ RemoteException *Error }
	if json.Unmarshal(text, &refusal) != nil || refusal.RemoteException == nil {
		switch resp.StatusCode {
		case http.StatusBadGateway, http.StatusServiceUnavailable, http.StatusGatewayTimeout: // from a proxy, as the daemon restarts
			return nil, unreachable(base, errors.New(resp.Status))
		}
		return nil, &Error{Status: resp.StatusCode, Message: fmt.Sprintf("%s answered %s: %.200q", base, resp.Status, bytes.TrimSpace(text))}
	}
	refusal.RemoteException.Status = resp.StatusCode
	return nil, refusal.RemoteException
}
