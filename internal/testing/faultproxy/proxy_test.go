package faultproxy

import (
	"io"
	"net"
	"testing"
	"time"
)

const greeting = "0123456789"

func startBeforeGreeter(t *testing.T) *Proxy {
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { server.Close() })
	go func() {
		for conn, err := server.Accept(); err == nil; conn, err = server.Accept() {
			_, _ = io.WriteString(conn, greeting)
			conn.Close()
		}
	}()
	p, err := Start("127.0.0.1:0", server.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(p.Close)
	return p
}

func wantGreeting(t *testing.T, p *Proxy, want string) {
	t.Helper()
	conn, err := net.Dial("tcp", p.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	if got, _ := io.ReadAll(conn); string(got) != want {
		t.Errorf("got %q, want %q", got, want)
	}
}

func TestFaults(t *testing.T) {
	p := startBeforeGreeter(t)
	wantGreeting(t, p, greeting)
	p.CutAfter(3)
	wantGreeting(t, p, "012")
	p.Refuse()
	wantGreeting(t, p, "")

	p.StallAfter(4)
	go func() {
		for p.Faults() < 3 {
			time.Sleep(time.Millisecond)
		}
		p.CutAfter(1)
	}()
	wantGreeting(t, p, "01234")
	p.Heal()
	wantGreeting(t, p, greeting)
	if p.Accepted() != 5 || p.Forwarded() != 28 {
		t.Errorf("counted %d connections and %d bytes", p.Accepted(), p.Forwarded())
	}
}

func TestOnlyLoopback(t *testing.T) {
	if p, err := Start("127.0.0.1:0", "not an address"); err == nil {
		p.Close()
		t.Error("the target was accepted")
	}
}
