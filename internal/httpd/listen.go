package httpd

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/scheduler/api"
)

const (
	certKey    = "yarnfs.tls.cert-file"
	certKeyKey = "yarnfs.tls.key-file"

	stopGrace = 2 * time.Second
)

// ErrOpenAddress is why a daemon that authenticates nobody does not listen on the network.
var ErrOpenAddress = errors.New("is not a loopback address, and without authentication anyone could run programs as anyone")

// Listener is a daemon's socket.
type Listener struct {
	net.Listener
	// Scheme is http or https.
	Scheme        string
	authenticated bool
}

// ListenTCP refuses an address other than loopback unless callers are authenticated.
func ListenTCP(address string, authenticated bool) (*net.TCPListener, error) {
	at, err := resolveAllowed(address, authenticated)
	if err != nil {
		return nil, err
	}
	return net.ListenTCP("tcp", at)
}

func resolveAllowed(address string, authenticated bool) (*net.TCPAddr, error) {
	at, err := net.ResolveTCPAddr("tcp", address)
	if err != nil {
		return nil, fmt.Errorf("listen on %q: %w", address, err)
	}
	if !at.IP.IsLoopback() && !authenticated {
		return nil, fmt.Errorf("%s %w; listen on 127.0.0.1, or set %s on the resource manager and %s on the nodes",
			address, ErrOpenAddress, SigningKeyKey, TokenFileKey)
	}
	return at, nil
}

// BindAddress replaces an address's host by the value of key, which is one of YARN's bind-host keys. Many stock
// files have 0.0.0.0 there, which must neither stop a daemon without authentication nor open it to the network.
// So until authKey has turned authentication on, only a loopback address counts.
func BindAddress(conf *hadoopconf.Config, address, key, authKey string, authenticated bool) string {
	host := strings.Trim(conf.Get(key), "[]")
	_, port, err := net.SplitHostPort(address)
	if host == "" || err != nil { // listening reports a wrong address
		return address
	}
	moved := net.JoinHostPort(host, port)
	if errors.Is(CheckAddress(moved, authenticated), ErrOpenAddress) {
		conf.Warn(key, "it has no effect until %s is set, since anyone could run programs as anyone", authKey)
		return address
	}
	return moved
}

// Listen is ListenTCP for HTTP, with TLS where that is configured.
func Listen(address string, conf *hadoopconf.Config, authenticated bool, log *slog.Logger) (*Listener, error) {
	secure, err := serverTLS(conf)
	if err != nil {
		return nil, err
	}
	socket, err := ListenTCP(address, authenticated)
	if err != nil {
		return nil, err
	}
	if secure != nil {
		return &Listener{tls.NewListener(socket, secure), "https", authenticated}, nil
	}
	if !socket.Addr().(*net.TCPAddr).IP.IsLoopback() {
		log.Warn("tokens cross the network in the clear; set " + certKey + " and " + certKeyKey)
	}
	return &Listener{socket, "http", authenticated}, nil
}

func serverTLS(conf *hadoopconf.Config) (*tls.Config, error) {
	if conf.Get(certKey) == "" && conf.Get(certKeyKey) == "" {
		return nil, nil
	}
	chain, certErr := readText(conf, certKey)
	key, keyErr := readText(conf, certKeyKey)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	cert, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s: %w", certKey, certKeyKey, err)
	}
	return &tls.Config{Certificates: []tls.Certificate{cert}}, nil
}

// Serve answers until ctx ends, which also ends the context of each request. A handler's panic ends the process.
func (l *Listener) Serve(ctx context.Context, routes http.Handler, log *slog.Logger) error {
	crossOrigin := http.NewCrossOriginProtection()
	server := &http.Server{
		Handler: CrashOnPanic(Handler(func(w http.ResponseWriter, r *http.Request) error {
			if err := crossOrigin.Check(r); err != nil {
				return api.Errorf(api.Forbidden, "%v", err)
			}
			if !l.authenticated {
				if !namesLoopback(r.Host) {
					return api.Errorf(api.Forbidden, "without authentication this daemon answers only to localhost and loopback addresses, not to %.100q", r.Host)
				}
				rememberUser(w, r)
			}
			routes.ServeHTTP(w, r)
			return nil
		})),
		BaseContext:       func(net.Listener) context.Context { return ctx },
		ReadHeaderTimeout: 30 * time.Second, IdleTimeout: 2 * time.Minute, MaxHeaderBytes: 64 << 10,
		ErrorLog: slog.NewLogLogger(log.Handler(), slog.LevelWarn),
	}
	failed := make(chan error, 1)
	go func() { failed <- server.Serve(l.Listener) }()
	select {
	case err := <-failed:
		return err
	case <-ctx.Done():
	}
	grace, cancel := context.WithTimeout(context.Background(), stopGrace)
	defer cancel()
	_ = server.Shutdown(grace) // Close ends what is left
	return server.Close()
}

// namesLoopback guards against DNS rebinding, in which a web site points its own name at 127.0.0.1.
func namesLoopback(authority string) bool {
	host, _, err := net.SplitHostPort(authority)
	if err != nil {
		host = strings.Trim(authority, "[]")
	}
	return strings.EqualFold(host, "localhost") || net.ParseIP(host).IsLoopback()
}
