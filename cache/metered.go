package cache

import (
	"context"
	"io"
	"net/url"
	"sync"

	"golang.org/x/time/rate"

	source "github.com/yarnfs/yarnfs/internal/remote"
)

// meteredFS is a source whose reads are counted and held to the bandwidth budget.
type meteredFS struct {
	source.ReadWriter
	writer   source.Writer
	remote   *Remote
	url      *url.URL
	who      Identity
	received func(n int) // may be nil
}

func (r *Remote) open(u *url.URL, who Identity) (*meteredFS, error) {
	opened, err := r.pool.Open(u, who)
	if err != nil {
		return nil, err
	}
	var fs source.ReadWriter = opened
	if r.wrapFS != nil {
		fs = r.wrapFS(fs, who)
	}
	return &meteredFS{ReadWriter: fs, writer: opened.Writer, remote: r, url: u, who: who}, nil
}

// urlOf returns the URL of a path on this file system.
func (m *meteredFS) urlOf(path string) string {
	return (&url.URL{Scheme: m.url.Scheme, Host: m.url.Host, Path: path}).String()
}

func (m *meteredFS) ReadRange(ctx context.Context, file source.Info, offset, length int64) (io.ReadCloser, error) {
	body, err := m.ReadWriter.ReadRange(ctx, file, offset, length)
	if err != nil {
		return nil, err
	}
	return &meteredBody{ReadCloser: body, ctx: ctx, fs: m}, nil
}

func (m *meteredFS) readAt(ctx context.Context, file source.Info, p []byte, offset int64) error {
	body, err := m.ReadRange(ctx, file, offset, int64(len(p)))
	if err != nil {
		return err
	}
	defer body.Close()
	_, err = io.ReadFull(body, p)
	return err
}

type meteredBody struct {
	io.ReadCloser
	ctx context.Context
	fs  *meteredFS
}

func (b *meteredBody) Read(p []byte) (int, error) {
	link := b.fs.remote.link
	n, err := b.ReadCloser.Read(p[:link.portion(len(p))])
	b.fs.remote.sourceBytes.Add(int64(n))
	if b.fs.received != nil {
		b.fs.received(n)
	}
	if waitErr := link.pay(b.ctx, b.fs.who.User, n); waitErr != nil {
		return n, waitErr
	}
	return n, err
}

// link is the bandwidth budget. Each user has at most one place in the limiter's queue, so users
// take turns, however many fetches each has.
type link struct {
	limiter *rate.Limiter // nil without a limit
	turns   sync.Map      // user to chan struct{} of capacity 1
}

const turnBytes = 64 * kib

func newLink(bytesPerSecond int64) *link {
	if bytesPerSecond <= 0 {
		return &link{}
	}
	// The burst absorbs the lateness of timers, which would otherwise be lost from the rate.
	return &link{limiter: rate.NewLimiter(rate.Limit(bytesPerSecond), max(turnBytes, int(bytesPerSecond/100)))}
}

// portion returns how much of n bytes may be read in one turn.
func (l *link) portion(n int) int {
	if l.limiter == nil {
		return n
	}
	return min(n, turnBytes)
}

func (l *link) pay(ctx context.Context, user string, n int) error {
	if l.limiter == nil {
		return nil
	}
	entry, _ := l.turns.LoadOrStore(user, make(chan struct{}, 1))
	turn := entry.(chan struct{})
	select {
	case turn <- struct{}{}:
		defer func() { <-turn }()
		return l.limiter.WaitN(ctx, n)
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}
