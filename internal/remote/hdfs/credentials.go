package hdfs

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"net"
	"slices"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/ipc"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/sasl"
	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
)

// caller is one identity on one cluster. Connections and open files are never shared between callers.
type caller struct {
	authority string
	user      string
	tokens    [sha256.Size]byte // a hash that includes the passwords, since anyone may know a token's identifier
	ownLogin  bool
}

// credentials is an Identity, as HDFS sees it.
type credentials struct {
	caller caller
	tokens []tokenfile.Token // for HDFS only
	damage error             // why Identity.Tokens could not be read
}

func newCredentials(c cluster, who remote.Identity) credentials {
	cr := credentials{caller: caller{authority: c.authority, user: who.User, ownLogin: who.OwnLogin}}
	if len(who.Tokens) > 0 {
		cr.tokens, cr.damage = who.HDFSTokens()
		cr.caller.tokens = sha256.Sum256(tokenfile.Marshal(cr.tokens))
	}
	return cr
}

// token picks the one for a NameNode. By default Hadoop files a token under the IP address.
func (h *hdfsFS) token(address string, peer net.Addr) (tokenfile.Token, bool) {
	for _, service := range []string{h.tokenService(), address, peer.String()} {
		if i := slices.IndexFunc(h.tokens, func(t tokenfile.Token) bool { return t.Service == service }); i >= 0 {
			return h.tokens[i], true
		}
	}
	return tokenfile.Token{}, false
}

// logIn makes a NameNode connection of a socket. Permanent errors match ErrCredentials.
func (h *hdfsFS) logIn(ctx context.Context, socket net.Conn, address string) (*ipc.Conn, error) {
	backend := h.backend
	if token, ok := h.token(address, socket.RemoteAddr()); ok {
		conn, err := ipc.Login(socket, ipc.Token(token.Identifier, token.Password), backend.rpcProtection)
		return conn, loginError(err, "the delegation token has expired, was cancelled or is not this cluster's; get a new one")
	}
	switch {
	case !backend.kerberos && h.caller.user == "":
		return nil, fmt.Errorf("%w: no Hadoop user is named", remote.ErrCredentials)
	case !backend.kerberos:
		return ipc.Simple(socket, h.caller.user)
	case h.damage != nil:
		return nil, fmt.Errorf("%w: %w; check HADOOP_TOKEN_FILE_LOCATION", remote.ErrCredentials, h.damage)
	case !h.caller.ownLogin:
		return nil, fmt.Errorf("%w: no delegation token for %s (there are %v); name a file that has one in HADOOP_TOKEN_FILE_LOCATION",
			remote.ErrCredentials, h.tokenService(), h.tokens)
	}
	service, err := h.servicePrincipal(ctx, address)
	if err != nil {
		return nil, err
	}
	mechanism, err := backend.login.mechanism(ctx, service)
	if err != nil {
		return nil, err
	}
	conn, err := ipc.Login(socket, mechanism, backend.rpcProtection)
	return conn, loginError(err, "check the Kerberos ticket, the clock and dfs.namenode.kerberos.principal")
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
