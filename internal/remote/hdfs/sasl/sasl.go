// Package sasl has what the logins to NameNodes and to DataNodes share: the levels of protection, and DIGEST-MD5.
package sasl

import (
	"errors"
	"fmt"
)

// Protection is a level of hadoop.rpc.protection or dfs.data.transfer.protection.
type Protection int

// The levels, from weakest to strongest.
const (
	Authentication Protection = iota
	Integrity
	Privacy
)

// ErrLogin means that the two sides cannot agree on a login, so that trying again is of no use.
var ErrLogin = errors.New("login failed")

// The ways in which a server can fail a login, or the traffic that follows it.
var (
	ErrTooWeak  = fmt.Errorf("%w: the server offers less protection than the configuration asks for", ErrLogin)
	ErrImpostor = fmt.Errorf("%w: the server did not prove its identity", ErrLogin)
	ErrTampered = errors.New("a message from the server failed its integrity check")
)

// Layer signs or seals the traffic that follows a login. One goroutine may wrap while another unwraps.
type Layer interface {
	Wrap(plain []byte) ([]byte, error)
	// Unwrap may overwrite its argument.
	Unwrap(wrapped []byte) ([]byte, error)
}
