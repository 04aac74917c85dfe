// Package kms is the client of Hadoop's key management server, which decrypts the keys of the files in
// encryption zones. It asks each of a KMS's hosts once, and leaves it to its caller to try again.
package kms

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"math/rand/v2"
	"net/http"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/hadoopconf"
	"github.com/yarnfs/yarnfs/internal/recent"
	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/kerberos"
	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
)

// ErrNoAnswer means a fault that may pass, such as a KMS that is starting again.
var ErrNoAnswer = errors.New("no answer from the KMS")

// Client keeps the connections to every KMS. They carry no identity: each request names its own, and
// no cookie is kept. It is safe for concurrent use.
type Client struct {
	conf      *hadoopconf.Config
	transport *http.Transport
	answering recent.Table[string, int] // a provider's URI to the index of the host that last answered
}

// NewClient does no I/O.
func NewClient(conf *hadoopconf.Config) *Client {
	c := &Client{conf: conf, answering: recent.New[string, int](64, 10*time.Minute)}
	c.transport = &http.Transport{
		DialTLSContext:         c.dialTLS,
		IdleConnTimeout:        5 * time.Second,
		MaxResponseHeaderBytes: maxReply,
	}
	return c
}

// Close closes the idle connections.
func (c *Client) Close() { c.transport.CloseIdleConnections() }

// Session is one caller's use of one KMS. Its refusals match fs.ErrPermission or remote.ErrCredentials.
type Session struct {
	Client   *Client
	Provider Provider
	// Timeout bounds the wait for each host.
	Timeout time.Duration

	// Token, if set, is the only credential that is used.
	Token *tokenfile.Token
	// User is for a KMS without Kerberos.
	User string
	// Login is for a KMS with Kerberos. It is nil for a caller who may not use this process's own.
	Login *kerberos.Login
}

// call asks one host after the other, until one gives the result.
func (s Session) call(ctx context.Context, r request, result any) error {
	hosts := s.Provider.hosts
	first, known := s.Client.answering.Get(s.Provider.URI)
	if !known {
		first = rand.IntN(len(hosts)) // spreads a cluster's nodes over the hosts
	}
	var faults []string
	var refusal error
	for i := range hosts {
		index := (first + i) % len(hosts)
		err := s.callHost(ctx, hosts[index], r, result)
		if err == nil {
			s.Client.answering.Put(s.Provider.URI, index)
			return nil
		}
		if ctx.Err() != nil {
			return context.Cause(ctx)
		}
		err = fmt.Errorf("KMS %s:%s: %w", hosts[index], s.Provider.port, err)
		if errors.Is(err, fs.ErrPermission) {
			return err // all hosts have the same ACLs
		}
		// Any other refusal may be this host's alone, such as of a token that it has yet to hear of.
		if _, transient := errors.AsType[fault](err); transient {
			faults = append(faults, err.Error())
		} else {
			refusal = cmp.Or(refusal, err)
		}
	}
	return cmp.Or(refusal, fmt.Errorf("%w: %s", ErrNoAnswer, strings.Join(faults, "; ")))
}

// callHost logs in as Hadoop's client does: with the token, or else by name unless the KMS asks for Kerberos.
func (s Session) callHost(ctx context.Context, host string, r request, result any) error {
	ctx, cancel := context.WithTimeoutCause(ctx, s.Timeout, fmt.Errorf("silent for %v", s.Timeout.Round(time.Millisecond)))
	defer cancel()
	header := http.Header{}
	if s.Token != nil {
		header.Set("X-Hadoop-Delegation-Token", s.Token.URLString())
	}
	answer, err := s.send(ctx, host, r, header)
	if err == nil && s.Token == nil && answer.asksForKerberos() {
		if err := s.authorize(ctx, host, header); err != nil {
			return err
		}
		answer, err = s.send(ctx, host, r, header)
	}
	if err != nil {
		return err
	}
	return answer.decode(result)
}

func (s Session) authorize(ctx context.Context, host string, header http.Header) error {
	if s.Login == nil {
		return fmt.Errorf("%w: no %s delegation token for %s; get the job's tokens while the KMS is up",
			remote.ErrCredentials, tokenfile.KindKMS, s.Provider.URI)
	}
	ticket, err := s.Login.Ticket(ctx, "HTTP/"+strings.ToLower(host))
	if errors.Is(err, remote.ErrCredentials) {
		return err
	} else if err != nil {
		return fault(err.Error())
	}
	value, err := ticket.Authorization()
	header.Set("Authorization", value)
	return err
}
