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

	"github.com/colinmarc/hdfs/v2"

	"github.com/yarnfs/yarnfs/internal/remote"
)

// Renewer is the name that others give to let this process renew their tokens. Without Kerberos it is empty.
func (b *Backend) Renewer(ctx context.Context) (string, error) {
	if !b.kerberos {
		return "", nil
	}
	return remote.Detach(ctx, b.login.name, nil)
}

// GetTokens is Delegate for tokens that another process, logged in as renewer, keeps alive.
func (b *Backend) GetTokens(ctx context.Context, urls []string, renewer string) ([]byte, error) {
	d, err := b.issue(ctx, urls, renewer)
	return d.Tokens(), err
}

// RenewTokens renews the HDFS tokens in a credentials file with this process's own login, and
// returns the earliest expiry. That is zero if none was renewed. One failure does not stop the others.
func (b *Backend) RenewTokens(ctx context.Context, tokens []byte) (earliest time.Time, err error) {
	err = b.eachToken(tokens, func(t issuedToken) error {
		expiry, err := t.renew(ctx)
		if err == nil && (earliest.IsZero() || expiry.Before(earliest)) {
			earliest = expiry
		}
		return err
	})
	return earliest, err
}

// CancelTokens ends the HDFS tokens in a credentials file as their renewer, but for those that are
// also in one of the files inUse.
func (b *Backend) CancelTokens(ctx context.Context, tokens []byte, inUse [][]byte) error {
	return b.eachToken(tokens, func(t issuedToken) error {
		// Both formats hold an identifier as it is.
		if slices.ContainsFunc(inUse, func(file []byte) bool { return bytes.Contains(file, t.token.Identifier) }) {
			return nil
		}
		// Renew first, which checks the token's password. Cancelling checks only the identifier, so a user could
		// otherwise have us cancel someone else's token.
		if _, err := t.renew(ctx); errors.Is(err, errInvalidToken) {
			return nil
		} else if err != nil {
			return err
		}
		return t.cancel(ctx)
	})
}

func (b *Backend) eachToken(file []byte, do func(issuedToken) error) error {
	if !b.kerberos {
		return nil
	}
	held := newCredentials(cluster{}, remote.Identity{Tokens: file})
	if held.damage != nil {
		return fmt.Errorf("%w: %w", remote.ErrCredentials, held.damage)
	}
	var failures []error
	for _, t := range held.tokens {
		c, err := resolveCluster(b.conf, &url.URL{Scheme: "hdfs", Host: strings.TrimPrefix(t.Service, "ha-hdfs:")})
		if err == nil {
			err = do(issuedToken{b.issuer(c), &hdfs.Token{Identifier: t.Identifier, Password: t.Password, Kind: t.Kind, Service: t.Service}})
		}
		failures = append(failures, err)
	}
	return errors.Join(failures...)
}
