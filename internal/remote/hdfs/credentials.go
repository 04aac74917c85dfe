package hdfs

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"slices"
	"strings"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/ipc"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/kerberos"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/sasl"
	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
)

// maxTokenLookups bounds the host names that one login looks up for a user's tokens.
const maxTokenLookups = 16

// caller is one identity on one cluster. Connections, open files and keys are never shared between callers.
type caller struct {
	authority string
	user      string
	tokens    [sha256.Size]byte // a hash that includes the passwords, since anyone may know a token's identifier
	ownLogin  bool
	// addressFromUser is set where a daemon logs in, as itself, at an address that a user has chosen. The server there could
	// advertise a real NameNode's principal and pass the login on, so its principal must be that of its own host.
	addressFromUser bool
}

// credentials is an Identity, as HDFS sees it.
type credentials struct {
	caller    caller
	tokens    []tokenfile.Token // for NameNodes
	kmsTokens []tokenfile.Token
	damage    error // why Identity.Tokens could not be read
}

func newCredentials(c cluster, who remote.Identity) credentials {
	cr := credentials{caller: caller{authority: c.authority, user: who.User, ownLogin: who.OwnLogin}}
	if len(who.Tokens) == 0 {
		return cr
	}
	tokens, err := who.SourceTokens()
	cr.damage = err
	cr.caller.tokens = sha256.Sum256(tokenfile.Marshal(tokens))
	for _, t := range tokens {
		if t.Kind == tokenfile.KindKMS {
			cr.kmsTokens = append(cr.kmsTokens, t)
		} else {
			cr.tokens = append(cr.tokens, t)
		}
	}
	return cr
}

// token picks the one for a NameNode. By default Hadoop files a token under the IP address.
func (h *hdfsFS) token(ctx context.Context, address string, peer net.Addr) (tokenfile.Token, bool) {
	for _, service := range []string{h.tokenService(), address, strings.ToLower(address), peer.String()} {
		if i := slices.IndexFunc(h.tokens, func(t tokenfile.Token) bool { return t.Service == service }); i >= 0 {
			return h.tokens[i], true
		}
	}
	// With hadoop.security.token.service.use_ip=false it is filed under the host's full name, which the URL may shorten.
	peerIP, peerPort, _ := net.SplitHostPort(peer.String())
	lookups := 0
	for _, t := range h.tokens {
		host, port, _ := net.SplitHostPort(t.Service)
		if port != peerPort || lookups == maxTokenLookups {
			continue
		}
		lookups++
		if ips, _ := net.DefaultResolver.LookupHost(ctx, host); slices.Contains(ips, peerIP) {
			return t, true
		}
	}
	return tokenfile.Token{}, false
}

// logIn makes a NameNode connection of a socket. Permanent errors match ErrCredentials.
func (h *hdfsFS) logIn(ctx context.Context, socket net.Conn, address string) (*ipc.Conn, error) {
	backend := h.backend
	token, hasToken := h.token(ctx, address, socket.RemoteAddr())
	if !hasToken && !backend.kerberos {
		return h.logInByName(ctx, func(user string) (*ipc.Conn, error) { return ipc.Simple(socket, user) })
	}
	offer, err := ipc.Negotiate(socket)
	if err != nil {
		return nil, loginError(err, "the NameNode refuses to negotiate a login")
	}
	switch {
	case hasToken && (offer.HasToken() || !offer.HasSimple()):
		conn, err := offer.Login(ipc.Token(token.Identifier, token.Password), backend.rpcProtection)
		return conn, loginError(err, "the delegation token has expired, was cancelled or is not this cluster's; get a new one")
	case offer.HasSimple() && backend.kerberos && (!backend.fallBackToSimple || h.caller.addressFromUser):
		return nil, fmt.Errorf("%w: the NameNode does not use Kerberos; check hadoop.security.authentication, "+
			"or set ipc.client.fallback-to-simple-auth-allowed", remote.ErrCredentials)
	case offer.HasSimple():
		backend.withoutKerberos.Store(h.authority, true)
		return h.logInByName(ctx, offer.Simple)
	case h.damage != nil:
		return nil, fmt.Errorf("%w: %w; check %s", remote.ErrCredentials, h.damage, remote.TokenFileEnv)
	case !h.caller.ownLogin:
		return nil, h.noTokenError()
	}
	backend.withoutKerberos.Delete(h.authority)
	ticket, err := h.serviceTicket(ctx, offer.Service(), address)
	if err != nil {
		return nil, err
	}
	conn, err := offer.Login(ipc.Kerberos(ticket), backend.rpcProtection)
	return conn, loginError(err, "check the Kerberos ticket and the clock")
}

func (h *hdfsFS) noTokenError() error {
	if len(h.tokens) == 0 {
		return fmt.Errorf("%w: no delegation token for %s; name a file that has one in %s",
			remote.ErrCredentials, h.tokenService(), remote.TokenFileEnv)
	}
	var services []string
	for _, t := range h.tokens {
		services = append(services, t.Service)
	}
	return fmt.Errorf("%w: no delegation token for %s, only for %s; get one for each cluster that is read, under the name in its URLs",
		remote.ErrCredentials, h.tokenService(), strings.Join(services, ", "))
}

// usesKerberos is false without Kerberos in the configuration, and once this cluster's NameNode has had a
// client fall back to simple authentication.
func (h *hdfsFS) usesKerberos() bool {
	return h.backend.kerberos && !h.hasFallenBack()
}

func (h *hdfsFS) hasFallenBack() bool {
	_, fellBack := h.backend.withoutKerberos.Load(h.authority)
	return fellBack
}

func (h *hdfsFS) logInByName(ctx context.Context, logIn func(user string) (*ipc.Conn, error)) (*ipc.Conn, error) {
	user := h.claimedName(ctx)
	if user == "" {
		return nil, fmt.Errorf("%w: no Hadoop user is named", remote.ErrCredentials)
	}
	return logIn(user)
}

// claimedName is the caller's name for a server without Kerberos. As in Java, a Kerberos login goes by its principal.
func (h *hdfsFS) claimedName(ctx context.Context) string {
	if !h.backend.kerberos || !h.caller.ownLogin {
		return h.caller.user
	}
	principal, err := h.backend.login.Name(ctx)
	if err != nil {
		return h.caller.user
	}
	return remote.ShortName(principal)
}

// serviceTicket gets a ticket for the principal that a NameNode advertises, if the configuration accepts it.
func (h *hdfsFS) serviceTicket(ctx context.Context, advertised, address string) (kerberos.Ticket, error) {
	const key = "dfs.namenode.kerberos.principal"
	if advertised == "" {
		return kerberos.Ticket{}, fmt.Errorf("%w: the NameNode offers no Kerberos login with a principal of the form service/host",
			remote.ErrCredentials)
	}
	ticket, err := h.backend.login.Ticket(ctx, advertised)
	if err != nil {
		return kerberos.Ticket{}, err
	}
	pattern := h.backend.principalPattern
	if pattern != nil && !pattern.MatchString(ticket.Service) {
		return kerberos.Ticket{}, fmt.Errorf("%w: the NameNode's principal %s does not match %s.pattern", remote.ErrCredentials, ticket.Service, key)
	}
	host, _, _ := net.SplitHostPort(address)
	service, _, _ := strings.Cut(advertised, "/")
	if pattern != nil && (!h.caller.addressFromUser || advertised == kerberos.ExpandHost(ctx, service+"/_HOST", host)) {
		return ticket, nil
	}
	expected := kerberos.ExpandHost(ctx, cmp.Or(h.backend.conf.Get(key+"."+h.authority), h.backend.conf.Get(key)), host)
	if expected != ticket.Service && expected != advertised {
		return kerberos.Ticket{}, fmt.Errorf("%w: the NameNode's principal is %s, and %s says %q", remote.ErrCredentials, ticket.Service, key, expected)
	}
	return ticket, nil
}

func loginError(err error, remedy string) error {
	if refusal, ok := errors.AsType[*ipc.RemoteError](err); ok && !isTransient(refusal) {
		return fmt.Errorf("%w: %s (%s)", remote.ErrCredentials, remedy, refusal.Error())
	}
	if errors.Is(err, sasl.ErrTooWeak) {
		return fmt.Errorf("%w: %w; check hadoop.rpc.protection", remote.ErrCredentials, err)
	}
	if errors.Is(err, sasl.ErrLogin) {
		return fmt.Errorf("%w: %w", remote.ErrCredentials, err)
	}
	return err
}
