// Package unixsock binds and dials Unix sockets whose paths may be too long for a socket address. It also
// reads what only such a socket carries: the identity of its peer, and descriptors.
package unixsock

import (
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"path/filepath"
	"syscall"
	"time"
)

const (
	maxAddressLength = 107
	fullQueueWait    = 10 * time.Millisecond
)

// withAddress calls use with a short name for path.
func withAddress[T any](path string, use func(address string) (T, error)) (result T, err error) {
	if len(path) > maxAddressLength {
		dir, err := os.Open(filepath.Dir(path))
		if err != nil {
			return result, err
		}
		defer dir.Close()
		path = fmt.Sprintf("/proc/self/fd/%d/%s", dir.Fd(), filepath.Base(path))
	}
	result, err = use(path)
	if op, ok := errors.AsType[*net.OpError](err); ok {
		err = op.Err // callers name the real path
	}
	return result, err
}

// Dial connects to the socket at path. Like a blocking connect, and unlike Go's, it waits while the
// listener's queue is full: before Linux 5.4 that holds only 128.
func Dial(ctx context.Context, path string) (net.Conn, error) {
	return withAddress(path, func(address string) (net.Conn, error) {
		for {
			conn, err := new(net.Dialer).DialContext(ctx, "unix", address)
			if !errors.Is(err, syscall.EAGAIN) {
				return conn, err
			}
			time.Sleep(fullQueueWait) // the next try fails if ctx has ended
		}
	})
}

// Listen makes a listening socket at path, which stays there when the file is closed.
func Listen(path string) (*os.File, error) {
	return withAddress(path, func(address string) (*os.File, error) {
		l, err := net.ListenUnix("unix", &net.UnixAddr{Net: "unix", Name: address})
		if err != nil {
			return nil, err
		}
		l.SetUnlinkOnClose(false)
		defer l.Close()
		return l.File()
	})
}
