package hdfs

import (
	"context"
	"errors"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/ipc"
	"github.com/yarnfs/yarnfs/internal/remote/hdfs/kms"
	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
	"github.com/yarnfs/yarnfs/internal/remote/wire"
)

// issuedToken is a delegation token of a NameNode's or a KMS's, which this process manages with its own login.
type issuedToken struct {
	tokenfile.Token
	issuer   *hdfsFS
	provider kms.Provider // for a token of the KMS's
}

func (b *Backend) issuer(c cluster) *hdfsFS {
	return &hdfsFS{backend: b, cluster: c, credentials: newCredentials(c, remote.Identity{OwnLogin: true})}
}

// callForToken makes one of the NameNode's three calls about tokens.
func (h *hdfsFS) callForToken(ctx context.Context, method string, body wire.Message) (wire.Message, error) {
	ctx, cancel := h.backend.bind(ctx)
	defer cancel(nil)
	return h.callNameNode(ctx, h.firstRetrier("/"), ipc.NewRequest(method, body))
}

// kmsRetrier is for renewing and cancelling at the KMS. It gives up early, because other tokens wait their turn.
func (h *hdfsFS) kmsRetrier() *retrier {
	return newRetrier(h.backend.log, h.url("/"), h.backend.checkTimeout)
}

func (h *hdfsFS) getToken(ctx context.Context, renewer string) (issuedToken, error) {
	reply, err := h.callForToken(ctx, "getDelegationToken", wire.Message{}.WithText(1, renewer))
	if err != nil {
		return issuedToken{}, err
	}
	token := tokenfile.FromProto(reply.Bytes(1))
	if len(token.Identifier) == 0 {
		return issuedToken{}, errors.New("the NameNode issues no tokens")
	}
	token.Service = h.tokenService()
	return issuedToken{Token: token, issuer: h}, nil
}

// getKMSToken asks each host only once, so that a KMS that is down does not hold up the jobs that need no key.
func (h *hdfsFS) getKMSToken(ctx context.Context, provider kms.Provider, renewer string) (issuedToken, error) {
	session := h.kmsSession(ctx, provider)
	session.Timeout = h.kmsTimeout(provider, h.backend.checkTimeout)
	token, err := session.GetToken(ctx, renewer)
	return issuedToken{token, h, provider}, err
}

func (t issuedToken) renew(ctx context.Context) (expiry time.Time, err error) {
	if t.Kind == tokenfile.KindKMS {
		err = t.issuer.callKMS(ctx, t.issuer.kmsRetrier(), t.provider, func(ctx context.Context, session kms.Session) (err error) {
			expiry, err = session.Renew(ctx, t.Token)
			return err
		})
		return expiry, remote.OpError("renew the delegation token for", t.provider.URI, err)
	}
	reply, err := t.issuer.callForToken(ctx, "renewDelegationToken", wire.Message{}.WithBytes(1, t.Proto()))
	if err != nil {
		return time.Time{}, remote.OpError("renew the delegation token for", t.issuer.url("/"), err)
	}
	return time.UnixMilli(int64(reply.Uint(1))), nil
}

func (t issuedToken) cancel(ctx context.Context) (err error) {
	issuer := t.issuer.url("/")
	if t.Kind == tokenfile.KindKMS {
		issuer = t.provider.URI
		err = t.issuer.callKMS(ctx, t.issuer.kmsRetrier(), t.provider, func(ctx context.Context, session kms.Session) error {
			return session.Cancel(ctx, t.Token)
		})
	} else {
		_, err = t.issuer.callForToken(ctx, "cancelDelegationToken", wire.Message{}.WithBytes(1, t.Proto()))
	}
	if hasEnded(err) {
		return nil
	}
	return remote.OpError("cancel the delegation token for", issuer, err)
}

// hasEnded reports whether a call failed because its token has expired or is cancelled already.
func hasEnded(err error) bool {
	return errors.Is(err, errInvalidToken) || errors.Is(err, kms.ErrInvalidToken)
}
