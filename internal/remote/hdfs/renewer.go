package hdfs

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/yarnfs/yarnfs/internal/remote"
	"github.com/yarnfs/yarnfs/internal/remote/tokenfile"
)

// Renewer is the name that others give to let this process renew their tokens. Without Kerberos it is empty.
func (b *Backend) Renewer(ctx context.Context) (string, error) {
	if !b.kerberos {
		return "", nil
	}
	return b.login.Name(ctx)
}

// GetTokens is Delegate for tokens that another process, logged in as renewer, keeps alive.
func (b *Backend) GetTokens(ctx context.Context, urls []string, renewer string) ([]byte, error) {
	d, err := b.issue(ctx, urls, renewer)
	return d.Tokens(), err
}

// RenewTokens renews the HDFS and KMS tokens in a credentials file with this process's own login, and
// returns the earliest expiry. That is zero if none was renewed. One failure does not stop the others.
func (b *Backend) RenewTokens(ctx context.Context, tokens []byte) (earliest time.Time, err error) {
	err = b.eachToken(ctx, tokens, func(t issuedToken) error {
		expiry, err := t.renew(ctx)
		if err == nil && (earliest.IsZero() || expiry.Before(earliest)) {
			earliest = expiry
		}
		return err
	})
	return earliest, err
}

// CancelTokens ends the HDFS and KMS tokens in a credentials file as their renewer, but for those that are
// also in one of the files inUse.
func (b *Backend) CancelTokens(ctx context.Context, tokens []byte, inUse [][]byte) error {
	return b.eachToken(ctx, tokens, func(t issuedToken) error {
		// Both formats hold an identifier as it is.
		if slices.ContainsFunc(inUse, func(file []byte) bool { return bytes.Contains(file, t.Identifier) }) {
			return nil
		}
		// Renew first, which checks the token's password. Cancelling checks only the identifier, so a user could
		// otherwise have us cancel someone else's token.
		if _, err := t.renew(ctx); hasEnded(err) {
			return nil
		} else if err != nil {
			return err
		}
		return t.cancel(ctx)
	})
}

func (b *Backend) eachToken(ctx context.Context, file []byte, do func(issuedToken) error) error {
	if !b.kerberos {
		return nil
	}
	held := newCredentials(cluster{}, remote.Identity{Tokens: file})
	if held.damage != nil {
		return fmt.Errorf("%w: %w", remote.ErrCredentials, held.damage)
	}
	ctx, cancel := b.bind(ctx)
	defer cancel(nil)
	var failures []error
	var issuers []*hdfsFS
	for _, t := range held.tokens {
		c, err := resolveCluster(b.conf, &url.URL{Scheme: "hdfs", Host: strings.TrimPrefix(t.Service, "ha-hdfs:")})
		if err != nil {
			failures = append(failures, err)
			continue
		}
		issuer := b.issuer(c)
		issuer.caller.addressFromUser = !c.isConfigured(b.conf)
		err = do(issuedToken{Token: t, issuer: issuer})
		if !errors.Is(err, remote.ErrUnavailable) {
			issuers = append(issuers, issuer)
		}
		failures = append(failures, err)
	}
	return errors.Join(append(failures, eachKMSToken(ctx, issuers, held.kmsTokens, do))...)
}

// eachKMSToken takes the tokens for the KMSes of those clusters. It never goes by the address in a token, which a
// user has written, so that this process's login is shown to no other web server.
func eachKMSToken(ctx context.Context, issuers []*hdfsFS, tokens []tokenfile.Token, do func(issuedToken) error) error {
	if len(tokens) == 0 {
		return nil
	}
	var failures []error
	done := map[*tokenfile.Token]bool{}
	for _, issuer := range issuers {
		provider, err := issuer.keyProvider(ctx, issuer.firstRetrier("/"))
		if errors.Is(err, remote.ErrUnsupported) {
			continue
		} else if err != nil {
			failures = append(failures, err)
			continue
		}
		if token := provider.SelectToken(ctx, tokens); token != nil && !done[token] {
			done[token] = true
			failures = append(failures, do(issuedToken{*token, issuer, provider}))
		}
	}
	return errors.Join(failures...)
}
