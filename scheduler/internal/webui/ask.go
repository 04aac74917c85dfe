package webui

import (
	"cmp"
	"context"
	"crypto/ed25519"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/yarnfs/yarnfs/internal/background"
	"github.com/yarnfs/yarnfs/internal/httpd"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

// These bound what viewers can cost the resource manager, however many and whatever the nodes do.
const (
	parallelViews = 4
	parallelNodes = 128
	nodeTimeout   = 3 * time.Second
	viewTimeout   = 8 * time.Second
	maxReplyBytes = 4 << 20

	// tokenLife is far longer than a call takes, since a node's clock may be ahead.
	tokenLife = 5 * time.Minute
)

// Nodes is the page's way to the node agents. Scheduling never uses it.
type Nodes struct {
	http  *http.Client
	turns *semaphore.Weighted
	// limit is the time that one view may take.
	limit time.Duration
}

// NewNodes connects to nothing yet. caFile, if not empty, replaces the system's certificates.
func NewNodes(caFile string) (*Nodes, error) {
	client, err := api.NewClient("localhost", caFile)
	if err != nil {
		return nil, err
	}
	transport := client.HTTP.Transport.(*http.Transport)
	transport.DisableKeepAlives = true // or a walk through the nodes would leave a socket open to each
	return &Nodes{
		http: &http.Client{
			Transport: boundedReplies{transport}, Timeout: nodeTimeout,
			CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		},
		turns: semaphore.NewWeighted(parallelViews), limit: viewTimeout,
	}, nil
}

type boundedReplies struct{ http.RoundTripper }

func (b boundedReplies) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := b.RoundTripper.RoundTrip(r)
	if err == nil {
		resp.Body = http.MaxBytesReader(nil, resp.Body, maxReplyBytes)
	}
	return resp, err
}

// as is for calling nodes in a viewer's name, so that they apply their own rules. The token that they
// get to see can change nothing.
func (n *Nodes) as(user string, key ed25519.PrivateKey) (client *api.Client, err error) {
	client = &api.Client{User: user, HTTP: n.http}
	if key != nil {
		client.Token, err = httpd.MintReadOnly(key, user, tokenLife)
	}
	return client, err
}

// turn waits until fewer than parallelViews are asking, and gives the context to ask in.
func (n *Nodes) turn(ctx context.Context) (_ context.Context, done func(), err error) {
	ctx, cancel := context.WithTimeout(ctx, n.limit)
	if n.turns.Acquire(ctx, 1) != nil {
		cancel()
		return nil, nil, api.Errorf(api.Unavailable, "too many pages are being made at once; try again")
	}
	return ctx, func() { cancel(); n.turns.Release(1) }, nil
}

// missing is a node whose part of a page is not there.
type missing struct{ Node, Cause string }

// askEach passes use each node's answer, one at a time, and even where that comes with an error.
func askEach[T any](ctx context.Context, n *Nodes, nodes []string, ask func(context.Context, string) (T, error), use func(string, T)) (absent []missing) {
	ctx, done, err := n.turn(ctx)
	if err != nil {
		return []missing{{"every node", err.Error()}}
	}
	defer done()
	var mu sync.Mutex
	// The loop goes on after ctx has ended, so that each node which has not answered is named.
	_ = background.ForEach(context.Background(), len(nodes), parallelNodes, func(_ context.Context, i int) error {
		answer, err := ask(ctx, nodes[i])
		mu.Lock()
		defer mu.Unlock()
		use(nodes[i], answer)
		if err != nil {
			absent = append(absent, missing{nodes[i], cause(err)})
		}
		return nil
	})
	slices.SortFunc(absent, func(a, b missing) int { return cmp.Compare(a.Node, b.Node) })
	return absent
}

func cause(err error) string {
	switch {
	case errors.Is(err, context.DeadlineExceeded):
		return "no answer in time"
	case errors.As(err, new(*http.MaxBytesError)):
		return "its answer is over the limit of " + byteSize(maxReplyBytes)
	}
	return fmt.Sprintf("%.500s", err)
}
