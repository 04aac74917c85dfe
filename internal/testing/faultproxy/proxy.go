// Package faultproxy is a loopback TCP proxy that cuts, stalls, refuses or delays connections, for tests.
package faultproxy

import (
	"context"
	"fmt"
	"net"
	"sync"
	"sync/atomic"
	"time"
)

type fault int

const (
	healthy fault = iota
	cut
	stall
	refuse
)

// Proxy forwards connections to one server. Faults apply to what the server sends, on open and
// new connections alike, and last until the next fault or Heal.
type Proxy struct {
	listener net.Listener
	target   string
	ctx      context.Context
	cancel   context.CancelFunc
	running  sync.WaitGroup

	accepted, open, forwarded, faults atomic.Int64
	delay                             atomic.Int64 // a time.Duration

	mu      sync.Mutex
	fault   fault
	after   int64
	changed chan struct{} // closed and replaced when the fault changes
}

// Start listens on a loopback address, such as "127.0.0.1:0", and forwards to target.
func Start(listen, target string) (*Proxy, error) {
	for _, address := range []string{listen, target} {
		host, _, err := net.SplitHostPort(address)
		if err != nil || !net.ParseIP(host).IsLoopback() {
			return nil, fmt.Errorf("fault proxy: %q is not a loopback address with a port", address)
		}
	}
	listener, err := new(net.ListenConfig).Listen(context.Background(), "tcp", listen)
	if err != nil {
		return nil, fmt.Errorf("fault proxy: %w", err)
	}
	p := &Proxy{listener: listener, target: target, changed: make(chan struct{})}
	p.ctx, p.cancel = context.WithCancel(context.Background())
	p.running.Go(p.accept)
	return p, nil
}

// Addr is the address that clients dial.
func (p *Proxy) Addr() string { return p.listener.Addr().String() }

// CutAfter closes each connection once it has carried n more bytes from the server.
func (p *Proxy) CutAfter(n int64) { p.set(cut, n) }

// StallAfter holds back, on each connection, everything after n more bytes from the server.
func (p *Proxy) StallAfter(n int64) { p.set(stall, n) }

// Refuse closes new connections at once, and open ones when the server next sends.
func (p *Proxy) Refuse() { p.set(refuse, 0) }

// Heal ends the fault. Stalled connections go on.
func (p *Proxy) Heal() { p.set(healthy, 0) }

// Accepted counts the connections made so far.
func (p *Proxy) Accepted() int64 { return p.accepted.Load() }

// Open counts the connections that neither side has closed.
func (p *Proxy) Open() int64 { return p.open.Load() }

// Forwarded counts the bytes passed from the server to clients.
func (p *Proxy) Forwarded() int64 { return p.forwarded.Load() }

// Faults counts the times that a connection was cut, stalled or refused.
func (p *Proxy) Faults() int64 { return p.faults.Load() }

// Close stops listening and closes every connection.
func (p *Proxy) Close() {
	p.cancel()
	_ = p.listener.Close()
	p.running.Wait()
}

func (p *Proxy) set(f fault, after int64) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.fault, p.after = f, after
	close(p.changed)
	p.changed = make(chan struct{})
}

func (p *Proxy) current() (f fault, after int64, changed <-chan struct{}) {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.fault, p.after, p.changed
}

func (p *Proxy) accept() {
	for {
		client, err := p.listener.Accept()
		if err != nil {
			return
		}
		p.accepted.Add(1)
		p.running.Go(func() { p.serve(client) })
	}
}

func (p *Proxy) serve(client net.Conn) {
	p.open.Add(1)
	defer p.open.Add(-1)
	ctx, cancel := context.WithCancel(p.ctx)
	defer cancel()
	context.AfterFunc(ctx, func() { _ = client.Close() })
	if f, _, _ := p.current(); f == refuse {
		p.faults.Add(1)
		return
	}
	delay := time.Duration(p.delay.Load())
	sleepUntil(time.Now().Add(2 * delay)) // TCP's handshake, which loopback has answered at once
	server, err := new(net.Dialer).DialContext(ctx, "tcp", p.target)
	if err != nil {
		return
	}
	context.AfterFunc(ctx, func() { _ = server.Close() })
	p.running.Go(func() {
		p.forward(server, client, delay)
		cancel()
	})
	p.forward(&faultyWriter{proxy: p, client: client, done: ctx.Done()}, server, delay)
}

// faultyWriter passes the server's bytes to one client.
type faultyWriter struct {
	proxy  *Proxy
	client net.Conn
	done   <-chan struct{}
	epoch  <-chan struct{} // the fault under which sent was counted
	sent   int64
}

func (w *faultyWriter) Write(b []byte) (int, error) {
	written := 0
	for written < len(b) {
		f, after, changed := w.proxy.current()
		if changed != w.epoch {
			w.epoch, w.sent = changed, 0
		}
		allowed := b[written:]
		if f != healthy {
			allowed = allowed[:min(int64(len(allowed)), after-w.sent)]
		}
		if len(allowed) == 0 {
			w.proxy.faults.Add(1)
			if f == stall {
				select {
				case <-changed:
					continue
				case <-w.done:
				}
			}
			return written, net.ErrClosed
		}
		w.proxy.forwarded.Add(int64(len(allowed)))
		n, err := w.client.Write(allowed)
		written += n
		w.sent += int64(n)
		if err != nil {
			return written, err
		}
	}
	return written, nil
}
