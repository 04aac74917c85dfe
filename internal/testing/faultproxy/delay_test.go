package faultproxy

import (
	"bytes"
	"io"
	"math/rand/v2"
	"net"
	"testing"
	"time"
)

func TestDelayHoldsBytesBackButNotTheirRate(t *testing.T) {
	const delay, size = 200 * time.Millisecond, 2 * chunksInFlight * chunkSize
	server, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	defer server.Close()
	go func() {
		if conn, err := server.Accept(); err == nil {
			_, _ = io.CopyN(conn, conn, size)
			conn.Close()
		}
	}()
	p, err := Start("127.0.0.1:0", server.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer p.Close()
	p.Delay(delay)
	sent := make([]byte, size)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)

	start := time.Now()
	conn, err := net.Dial("tcp", p.Addr())
	if err != nil {
		t.Fatal(err)
	}
	defer conn.Close()
	go func() { _, _ = conn.Write(sent) }()
	first := make([]byte, 1)
	if _, err := conn.Read(first); err != nil || time.Since(start) < 4*delay {
		t.Errorf("the handshake and an echo took %v, want two round trips; error: %v", time.Since(start), err)
	}
	rest, err := io.ReadAll(conn)
	if err != nil || !bytes.Equal(append(first, rest...), sent) {
		t.Errorf("got %d bytes that are not the %d sent; error: %v", 1+len(rest), size, err)
	}
	if oneByOne := size / chunkSize * delay; time.Since(start) >= oneByOne {
		t.Errorf("took %v, as if each chunk waited for the one before", time.Since(start))
	}
}
